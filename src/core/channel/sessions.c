/* Opening sessions, and admitting packets to them. */
#include <inttypes.h>
#include <stdio.h>

#include "channel/state.h"

/* The tracker's gap set takes over behind this window, so it need only suit the usual case. */
enum {
    TRACKER_WINDOW = 4096,
    SPARE_GAPS = 65536,
    SPARE_GAPS_LAID_OUT = 1024,
    UNITS_PER_CLAIM = 1024
};

/* The open holes are at most the packets held; the rest is room for those given up on. */
static tw_sequence_config sequence_config(const tw_engine_config *config) {
    uint32_t spare = config->allocator.allocate ? SPARE_GAPS : SPARE_GAPS_LAID_OUT;
    return (tw_sequence_config){TRACKER_WINDOW, config->hold_packets + spare, .trust_jumps = true,
                                .allocator = config->allocator};
}

/* With a null base it only measures. */
static tw_session *lay_out_session(tw_layout *layout, const tw_engine_config *engine_config) {
    tw_sequence_config config = sequence_config(engine_config);
    size_t size = tw_sequence_size(&config);
    tw_session *session = tw_layout_take(layout, 1, sizeof *session);
    tw_record *records = tw_layout_take(layout, TW_LEDGER_LEAST, sizeof *records);
    void *memory = tw_layout_take(layout, size, 1);
    if (session) {
        *session = (tw_session){.ledger = {records, .mask = TW_LEDGER_LEAST - 1}};
        memset(records, 0, TW_LEDGER_LEAST * sizeof *records);
        tw_sequence_init(memory, size, &config, &session->sequence);
    }
    return session;
}

size_t tw_session_size(const tw_engine_config *config) {
    tw_layout layout = {0};
    lay_out_session(&layout, config);
    return layout.used;
}

void tw_session_destroy(tw_engine *engine, tw_session *session) {
    tw_sequence_destroy(session->sequence);
    if (session->ledger.has_grown)
        tw_release(&engine->config.allocator, session->ledger.records);
}

/* A session is known by its id or, if it has none or shares it, also by its place in the input. */
static void label(const tw_engine *engine, tw_session *session) {
    const tw_session *earlier;
    bool id_is_shared = false;
    if (engine->config.framing->label_session)
        engine->config.framing->label_session(session->id, session->label);
    for (size_t age = 0; (earlier = engine->live.by_age[age]); age++)
        id_is_shared |= tw_same_id(earlier->id, session->id);
    size_t length = strlen(session->label);
    if (length == 0 || id_is_shared)
        snprintf(session->label + length, sizeof session->label - length, "%s%" PRIu64,
                 length ? "#" : "", session->ordinal + 1);
}

tw_session *tw_session_open(tw_engine *engine, const tw_packet *packet) {
    size_t room = engine->counters.sessions % (TW_LIVE_SESSIONS + 1);
    tw_session *session = lay_out_session(
        &(tw_layout){engine->session_rooms + room * engine->session_size}, &engine->config);
    session->id = packet->session;
    session->ordinal = engine->counters.sessions;
    session->lowest = session->all.frontier = packet->first;
    session->first_send_ns = packet->send_ns;
    session->opened_ns = session->awaited_since_ns = engine->waiting_since_ns;
    /* An owner that can recover wants the session from its start: what lies before is a hole. */
    session->started = engine->config.is_steered;
    session->next = session->started ? tw_min(packet->first, 1) : 0;
    label(engine, session);

    tw_session *oldest = engine->live.by_age[TW_LIVE_SESSIONS - 1];
    if (oldest) {
        tw_release_through(engine, oldest);
        tw_session_destroy(engine, oldest);
    }
    tw_sessions_add(&engine->live, session);
    engine->counters.sessions++;
    if (!engine->releasing)
        engine->releasing = session;
    return session;
}

/* The ledger must reach back to the slowest line that is still alive. */
TW_NOINLINE static void review_ledger(tw_engine *engine, tw_session *session, uint64_t end) {
    uint64_t lag = 0, capacity = session->ledger.mask + 1;
    for (uint32_t line = 0; line < engine->counters.line_count; line++) {
        int64_t heard_ns = engine->line_heard_ns[line];
        if (heard_ns == TW_NO_TIME)
            heard_ns = engine->line_heard_ns[line] = engine->now_ns;
        if (engine->now_ns - heard_ns <= engine->config.hold_ns)
            lag = tw_max(lag, end - tw_min(end, session->by_line[line].frontier));
    }
    uint64_t wanted = tw_power_of_two(tw_min(2 * tw_min(lag, session->unique), TW_LEDGER_MOST));
    if (wanted > capacity && engine->config.allocator.allocate &&
        tw_ledger_grow(&session->ledger, wanted, &engine->config.allocator) != TW_OK)
        engine->failure = TW_NO_MEMORY;
    session->review_ledger_at = end + capacity / 4;
}

/* A walk over a packet's numbered units. */
typedef struct cursor {
    tw_engine *engine;
    tw_session *session;
    const tw_arrival *arrival;
    uint64_t number;
    size_t offset;
    uint64_t line_frontier, frontier; /* before this packet */
} cursor;

TW_INLINE uint32_t step(cursor *at) {
    at->number++;
    return tw_checksum_unit(at->engine->config.framing, &at->arrival->packet, &at->offset);
}

TW_NOINLINE static void credit_aloud(tw_engine *engine, tw_record *record,
                                     const tw_arrival *arrival) {
    tw_record before = *record;
    tw_record_credit(record, arrival, engine->counters.lines);
    if (record->lines != before.lines)
        engine->config.sink.credited(engine->config.sink.context, arrival, &before, record);
}

TW_INLINE void pass_duplicates(cursor *at, uint64_t end) {
    tw_engine_counters *counters = &at->engine->counters;
    const tw_engine_sink *sink = &at->engine->config.sink;
    counters->duplicates += end - at->number;
    while (at->number < end) {
        tw_record *record = tw_ledger_find(&at->session->ledger, at->number);
        uint32_t checksum = step(at);
        if (TW_UNLIKELY(!record)) {
            counters->uncompared++;
            counters->lines[at->arrival->line].distinct += at->number > at->line_frontier;
            if (sink->credited && at->number > at->line_frontier)
                sink->credited(sink->context, at->arrival, NULL, NULL);
            continue;
        }
        if (TW_UNLIKELY(sink->credited))
            credit_aloud(at->engine, record, at->arrival);
        else
            tw_record_credit(record, at->arrival, counters->lines);
        /* The repeats of a reset carry the time at which each was sent. */
        if (TW_UNLIKELY(checksum != record->checksum) && !record->conflicted &&
            !at->arrival->packet.marks_reset) {
            record->conflicted = true;
            counters->conflicts++;
            tw_engine_notify(at->engine, TW_NOTICE_CONFLICT, at->arrival, at->number - 1);
        }
    }
}

/* Its record names every line, so that other copies earn no credit for it either. */
TW_NOINLINE static void pass_late(cursor *at, uint64_t end) {
    at->engine->finding.is_late |= at->arrival == at->engine->pushed;
    at->engine->counters.late += end - at->number;
    tw_engine_notify(at->engine, TW_NOTICE_LATE, at->arrival, at->number);
    while (at->number < end) {
        uint64_t number = at->number;
        tw_ledger_write(&at->session->ledger, number, step(at), at->arrival);
        tw_record *record = tw_ledger_find(&at->session->ledger, number);
        if (record)
            record->lines = UINT16_MAX;
    }
}

TW_INLINE void note_finding(const cursor *at, tw_range part) {
    tw_engine_finding *finding = &at->engine->finding;
    if (finding->count == 0) {
        finding->first = part.first;
        finding->offset = (uint32_t)at->offset;
        finding->fills_hole = part.first < at->frontier;
        finding->is_early = part.first > at->frontier;
    }
    finding->count += (uint32_t)part.count;
}

TW_INLINE void pass_new(cursor *at, uint64_t end) {
    uint64_t floor = tw_release_floor(at->engine, at->session);
    if (TW_UNLIKELY(at->number < floor)) {
        pass_late(at, tw_min(end, floor));
        if (at->number == end)
            return;
    }
    tw_range part = {at->number, end - at->number};
    size_t start = at->offset;
    if (at->engine->config.is_live && at->arrival == at->engine->pushed)
        note_finding(at, part);
    tw_line_counters *line = &at->engine->counters.lines[at->arrival->line];
    while (at->number < end) {
        uint64_t number = at->number;
        tw_ledger_write(&at->session->ledger, number, step(at), at->arrival);
    }
    at->engine->counters.unique += part.count;
    at->session->unique += part.count;
    line->wins += part.count;
    line->distinct += part.count;
    const tw_engine_sink *sink = &at->engine->config.sink;
    if (TW_UNLIKELY(sink->first))
        sink->first(sink->context, at->arrival, (uint32_t)part.count);
    tw_release_part(at->engine, at->session, at->arrival, part, start, at->offset);
}

TW_INLINE void claim_up_to(cursor *at, uint64_t end) {
    tw_range parts[UNITS_PER_CLAIM / 2];
    size_t part_count = TW_COUNT_OF(parts);
    if (TW_UNLIKELY(end >= at->session->review_ledger_at))
        review_ledger(at->engine, at->session, end);
    tw_sequence_claim(at->session->sequence, at->number, (uint32_t)(end - at->number),
                      at->arrival->ts_recv, parts, &part_count);
    for (size_t index = 0; index <= part_count; index++) {
        pass_duplicates(at, index < part_count ? parts[index].first : end);
        if (index < part_count)
            pass_new(at, parts[index].first + parts[index].count);
    }
}

static void admit_heartbeat(const tw_engine *engine, tw_session *session,
                            const tw_arrival *arrival) {
    if (arrival->packet.first <= tw_max(session->all.frontier, session->announced))
        return;
    if (session->announced <= session->all.frontier) {
        session->announced_from = session->all.frontier;
        session->announced_ns = arrival->ts_recv;
        session->awaited_since_ns = engine->waiting_since_ns;
    }
    session->announced = arrival->packet.first;
}

/* If a heartbeat opened the session, the numbers before it are still awaited. */
static void reach_back(tw_session *session, const tw_arrival *arrival) {
    if (session->started && session->all.packets == 0 && session->announced < session->lowest) {
        session->announced = session->lowest;
        session->announced_ns = arrival->ts_recv;
    }
    session->lowest = arrival->packet.first;
    session->first_send_ns = arrival->packet.send_ns;
}

void tw_session_admit(tw_engine *engine, tw_session *session, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    if (arrival == engine->pushed) {
        engine->finding.is_admitted = true;
        engine->finding.session = session->ordinal;
    }
    if (TW_UNLIKELY(packet->kind != TW_PACKET_DATA)) {
        admit_heartbeat(engine, session, arrival);
        return;
    }
    tw_progress *progress = &session->by_line[arrival->line];
    cursor at = {engine,
                 session,
                 arrival,
                 packet->first,
                 tw_first_unit(engine->config.framing),
                 progress->frontier,
                 tw_max(session->all.frontier, session->announced)};
    tw_sessions_note_line(&engine->live, session, arrival->line);
    if (TW_UNLIKELY(packet->first < session->lowest) &&
        (!session->started || (engine->config.is_steered && session->next <= 1)))
        reach_back(session, arrival);
    tw_progress_advance(&session->all, packet);
    if (tw_progress_advance(progress, packet) && packet->first <= tw_release_floor(engine, session))
        engine->progress_ns = engine->now_ns;
    for (uint64_t end = packet->first + packet->count; at.number < end;)
        claim_up_to(&at, tw_min(end, at.number + UNITS_PER_CLAIM));
}
