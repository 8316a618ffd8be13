/* Delivers in order, holds what is early, and declares what is lost. */
#include "channel/state.h"

static void deliver(tw_engine *engine, tw_session *session, tw_delivery delivery) {
    if (TW_UNLIKELY(!engine->has_delivered)) {
        engine->has_delivered = true;
        engine->counters.first = delivery.first;
    }
    session->next = delivery.first + delivery.count;
    engine->counters.last = session->next - 1;
    delivery.session = session->label;
    delivery.released_ns = engine->now_ns;
    if (engine->config.sink.deliver)
        engine->config.sink.deliver(engine->config.sink.context, &delivery);
}

/* Everything held lies beyond the hole, so the oldest of it is what brought the hole to light,
 * unless a heartbeat had already. */
void tw_release_declare_lost(tw_engine *engine, tw_session *session, uint64_t end) {
    if (end <= session->next)
        return;
    bool was_announced =
        session->announced_from <= session->next && session->next < session->announced;
    tw_gap gap = {session->next, end - 1,
                  was_announced || !tw_hold_count(&engine->hold)
                      ? session->announced_ns
                      : tw_hold_oldest(&engine->hold)->ts_recv};
    if (end == session->leap.to)
        session->leap.from = session->next;
    engine->counters.gaps++;
    engine->counters.missing += end - session->next;
    session->next = end;
    if (engine->config.sink.gap)
        engine->config.sink.gap(engine->config.sink.context, session->label, gap);
}

/* The input may begin anywhere in a session; but one that began during it began at 1. */
static void start(const tw_engine *engine, tw_session *session) {
    bool saw_it_begin = session->ordinal > 0 && !engine->config.framing->sessions_start_anywhere;
    session->started = true;
    session->next = saw_it_begin ? tw_min(session->lowest, 1) : session->lowest;
}

bool tw_release_next(tw_engine *engine) {
    tw_session *session = engine->releasing;
    if (!tw_release_holds_part_of(engine, session) ||
        tw_hold_lowest(&engine->hold)->first != session->next)
        return false;
    const tw_held *held = tw_hold_lowest(&engine->hold);
    deliver(engine, session,
            (tw_delivery){held->bytes, held->length, held->first, held->count, held->ts_recv});
    if (TW_UNLIKELY(held->first < session->held_conflicts_end))
        tw_conflicts_report_released(engine, session, held);
    tw_hold_remove_lowest(&engine->hold);
    return true;
}

/* Nothing can come before number 1, so there is no need to wait for it. */
static void drain(tw_engine *engine) {
    tw_session *session = engine->releasing;
    if (!session->started && session->lowest <= 1)
        start(engine, session);
    while (session->started && tw_release_next(engine))
        continue;
}

/* Stops waiting for one thing: a session's first number, a hole, or a session's tail. */
static void give_up(tw_engine *engine) {
    tw_session *session = engine->releasing;
    if (!session->started) {
        start(engine, session);
    } else if (tw_release_holds_part_of(engine, session)) {
        tw_release_declare_lost(engine, session, tw_hold_lowest(&engine->hold)->first);
    } else {
        tw_release_declare_lost(engine, session, session->announced);
        engine->releasing = tw_release_successor(engine);
    }
    if (engine->releasing)
        drain(engine);
}

/* The lines that have neither ended nor passed what the session being released waits for. */
static uint32_t lines_behind(const tw_engine *engine) {
    const tw_session *session = engine->releasing;
    uint32_t lines = 0;
    for (uint32_t line = 0; line < engine->counters.line_count; line++) {
        const tw_session *current = engine->live.of_line[line];
        const tw_progress *progress = &session->by_line[line];
        uint64_t reached = tw_max(progress->frontier, progress->announced);
        bool has_passed = (current && current->ordinal > session->ordinal) ||
                          reached > (session->started ? session->next : 0);
        lines |= (uint32_t)!has_passed << line;
    }
    return lines & ~engine->ended_lines;
}

void tw_engine_end_line(tw_engine *engine, uint8_t line) {
    engine->ended_lines |= 1u << line;
}

uint32_t tw_engine_awaited_lines(const tw_engine *engine) {
    bool is_half_full = tw_hold_count(&engine->hold) > engine->config.hold_packets / 2 ||
                        engine->hold.held_bytes > engine->config.hold_bytes / 2;
    return is_half_full ? lines_behind(engine) : 0;
}

/* The clock restarts while a slower line is still working up to the hole. */
static bool has_waited(const tw_engine *engine, int64_t since_ns) {
    return tw_engine_has_waited(engine, tw_later(since_ns, engine->progress_ns)) &&
           !(engine->config.waits_for_lines && lines_behind(engine));
}

/* In a capture, one packet alone is no proof of a hole: there is time to see the next. */
void tw_release_due(tw_engine *engine) {
    while (tw_hold_count(&engine->hold) > !engine->config.is_live &&
           has_waited(engine, tw_hold_oldest(&engine->hold)->held_since_ns))
        give_up(engine);
    if (!engine->config.is_live)
        return;
    while (!tw_hold_count(&engine->hold) && engine->releasing && tw_release_successor(engine) &&
           has_waited(engine, tw_release_successor(engine)->opened_ns))
        give_up(engine);
    tw_session *session = engine->releasing;
    if (!tw_hold_count(&engine->hold) && session == tw_engine_newest(engine) &&
        tw_release_awaits_tail(engine) && has_waited(engine, session->awaited_since_ns)) {
        if (!session->started)
            start(engine, session);
        tw_release_declare_lost(engine, session, session->announced);
    }
}

void tw_release_through(tw_engine *engine, const tw_session *session) {
    while (engine->releasing && engine->releasing->ordinal <= session->ordinal)
        give_up(engine);
}

TW_NOINLINE static void hold(tw_engine *engine, const tw_session *session, tw_delivery early) {
    tw_held held = {.session = session->ordinal,
                    .first = early.first,
                    .ts_recv = early.ts_recv,
                    .held_since_ns = engine->waiting_since_ns,
                    .count = (uint32_t)early.count,
                    .length = (uint32_t)early.length};
    if (tw_hold_add(&engine->hold, &held, early.bytes, &engine->config.allocator) != TW_OK)
        engine->failure = TW_NO_MEMORY;
    if (engine->config.sink.held)
        engine->config.sink.held(engine->config.sink.context, &early, session->ordinal);
    if (!engine->config.is_steered)
        drain(engine);
    while (tw_hold_count(&engine->hold) > engine->config.hold_packets ||
           engine->hold.held_bytes > engine->config.hold_bytes)
        give_up(engine);
}

void tw_release_part(tw_engine *engine, tw_session *session, const tw_arrival *arrival,
                     tw_range part, size_t start_offset, size_t end_offset) {
    const tw_packet *packet = &arrival->packet;
    tw_delivery delivery = {.first = part.first, .count = part.count, .ts_recv = arrival->ts_recv};
    if (engine->config.sink.deliver && part.count == packet->count) {
        delivery.bytes = packet->bytes;
        delivery.length = packet->length;
    } else if (engine->config.sink.deliver) {
        delivery.bytes = engine->excerpt;
        delivery.length =
            tw_framing_excerpt(engine->config.framing, packet, part.first, (uint16_t)part.count,
                               start_offset, end_offset, engine->excerpt);
    }
    if (TW_UNLIKELY(session != engine->releasing || !session->started ||
                    part.first != session->next || engine->is_paused)) {
        hold(engine, session, delivery);
        return;
    }
    deliver(engine, session, delivery);
    if (TW_UNLIKELY(tw_hold_count(&engine->hold)) && !engine->config.is_steered)
        drain(engine);
}
