#include "channel/state.h"

/* A number this close to the wrap, seen from the other side of it, has wrapped. */
#define WRAP_REACH (UINT64_C(1) << 24)

static void lay_out(tw_engine *engine, tw_layout *layout) {
    tw_layout_take(layout, 1, sizeof *engine);
    engine->excerpt = tw_layout_take(layout, TW_MAX_DATAGRAM, 1);
}

size_t tw_engine_size(void) {
    tw_engine measured;
    tw_layout layout = {0};
    lay_out(&measured, &layout);
    return layout.used;
}

tw_status tw_engine_init(void *memory, size_t size, const tw_engine_config *config,
                         tw_engine **made) {
    bool is_valid =
        config->framing && config->hold_ns >= 0 && config->hold_packets <= TW_MAX_GAPS / 2;
    tw_status status = tw_memory_check(memory, size, is_valid ? tw_engine_size() : 0);
    if (status != TW_OK)
        return status;
    tw_engine *engine = memset(memory, 0, sizeof *engine);
    engine->config = *config;
    lay_out(engine, &(tw_layout){.base = memory});
    *made = engine;
    return TW_OK;
}

void tw_engine_destroy(tw_engine *engine) {
    const tw_allocator *allocator = &engine->config.allocator;
    for (size_t index = 0; index < TW_LIVE_SESSIONS; index++)
        tw_session_destroy(engine, engine->sessions[index]);
    for (size_t index = 0; index < engine->suspect_count; index++)
        tw_release(allocator, (void *)engine->suspects[index].arrival.packet.bytes);
    for (size_t line = 0; line < engine->counters.line_count; line++)
        tw_release(allocator, engine->counters.lines[line].lead);
    tw_hold_destroy(&engine->hold, allocator);
}

tw_status tw_engine_add_line(tw_engine *engine, uint8_t *line) {
    if (engine->counters.line_count == TW_MAX_LINES)
        return TW_FULL;
    tw_histogram *lead = tw_allocate_zeroed(&engine->config.allocator, sizeof *lead);
    if (!lead)
        return TW_NO_MEMORY;
    *line = (uint8_t)engine->counters.line_count++;
    engine->counters.lines[*line].lead = lead;
    engine->line_heard_ns[*line] = TW_NO_TIME;
    return TW_OK;
}

TW_INLINE void pass_time(tw_engine *engine, int64_t now_ns) {
    engine->now_ns = tw_later(engine->now_ns, now_ns);
    if (TW_UNLIKELY(tw_hold_count(&engine->hold)))
        tw_release_due(engine);
}

void tw_engine_poll(tw_engine *engine, int64_t now_ns) {
    pass_time(engine, now_ns);
}

/* Counts on past the wrap, so that a session's numbers only ever rise. */
static uint64_t unwrap(const tw_engine *engine, uint64_t number) {
    uint64_t period = engine->config.framing->wraps_after;
    uint64_t frontier = engine->newest->all.frontier;
    if (frontier + WRAP_REACH < period)
        return number;
    uint64_t nearest = number + (frontier + period / 2 - number) / period * period;
    return tw_distance(nearest, frontier) < WRAP_REACH ? nearest : number;
}

/* Most packets are just what their line was due to bring. */
TW_INLINE bool is_expected(const tw_engine *engine, const tw_arrival *arrival) {
    const tw_session *session = engine->newest;
    return session && engine->line_sessions[arrival->line] == session &&
           arrival->packet.first == session->by_line[arrival->line].frontier &&
           tw_same_id(arrival->packet.session, session->id) &&
           !(engine->suspect_lines >> arrival->line & 1);
}

tw_status tw_engine_push(tw_engine *engine, tw_arrival *arrival, int64_t now_ns) {
    tw_packet *packet = &arrival->packet;
    if (TW_UNLIKELY(arrival->line >= engine->counters.line_count || arrival->ts_recv < 0))
        return TW_INVALID_ARGUMENT;
    tw_line_counters *line = &engine->counters.lines[arrival->line];
    pass_time(engine, now_ns);
    engine->line_heard_ns[arrival->line] = engine->now_ns;
    if (TW_LIKELY(packet->kind == TW_PACKET_DATA)) {
        line->received += packet->count;
    } else {
        ++*(packet->kind == TW_PACKET_HEARTBEAT ? &line->heartbeats : &line->unsequenced);
        if (packet->kind == TW_PACKET_UNSEQUENCED || packet->first == 0)
            return TW_OK;
    }
    if (engine->config.framing->wraps_after && engine->newest)
        packet->first = unwrap(engine, packet->first);

    if (TW_UNLIKELY(packet->first > (uint64_t)TW_MAX_SEQUENCE_NUMBER - packet->count))
        tw_engine_reject(engine, arrival);
    else if (TW_LIKELY(is_expected(engine, arrival)))
        tw_session_admit(engine, engine->newest, arrival);
    else
        tw_suspects_screen(engine, arrival);
    return engine->failure;
}

tw_status tw_engine_finish(tw_engine *engine) {
    engine->has_ended = true;
    tw_suspects_settle_all(engine);
    if (engine->newest)
        tw_release_through(engine, engine->newest);
    return engine->failure;
}

const tw_engine_counters *tw_engine_read_counters(const tw_engine *engine) {
    return &engine->counters;
}

tw_likeness tw_engine_compare(const tw_engine *engine, uint64_t number, uint32_t checksum) {
    tw_likeness best = TW_NOT_REMEMBERED;
    const tw_session *session;
    for (uint64_t age = 0; best != TW_SAME_BYTES && (session = tw_engine_session(engine, age));
         age++) {
        tw_likeness likeness = tw_ledger_compare(&session->ledger, number, checksum);
        best = likeness == TW_NOT_REMEMBERED ? best : likeness;
    }
    return best;
}
