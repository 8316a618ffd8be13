/* A feed that releases in order: each channel's engine, under that channel's lock. */
#include "channel/state.h"
#include "feed/unpack.h"
#include "transport/inlined.h"

static void deliver(void *context, const tw_delivery *delivery) {
    const tw_feed_lane *lane = context;
    if (lane->sink->deliver)
        lane->sink->deliver(
            lane->sink->context,
            &(tw_feed_delivery){delivery->bytes, delivery->first, delivery->ts_recv,
                                (uint32_t)delivery->length, (uint32_t)delivery->count,
                                (uint32_t)lane->engine->releasing->ordinal, lane->lines->channel});
}

static void report_gap(void *context, const char *label, tw_gap gap) {
    const tw_feed_lane *lane = context;
    (void)label;
    if (lane->sink->gap)
        lane->sink->gap(lane->sink->context, lane->lines->channel,
                        (uint32_t)lane->engine->releasing->ordinal, &gap);
}

/* A program that knows nothing of conflicts still hears of them, as gaps. */
static void report_conflict(void *context, const tw_conflict *conflict) {
    const tw_feed_lane *lane = context;
    const tw_feed_sink *sink = lane->sink;
    if (sink->conflict || sink->gap)
        (sink->conflict ? sink->conflict : sink->gap)(
            sink->context, lane->lines->channel, (uint32_t)conflict->ordinal,
            &(tw_gap){conflict->first, conflict->last, conflict->ts_recv});
}

tw_engine_sink tw_in_order_sink(tw_feed_lane *lane) {
    return (tw_engine_sink){
        .deliver = deliver, .gap = report_gap, .conflict = report_conflict, .context = lane};
}

static void enter(tw_feed_lane *lane, const tw_feed_sink *sink) {
    tw_lock_acquire(&lane->lock);
    lane->sink = sink;
}

/* The engine knows when the line last made progress, by the channel's clock. */
TW_INLINE void show_life(tw_feed_lane *lane, uint32_t index) {
    int64_t alive_ns = lane->engine->counters.lines[index].alive_ns;
    if (alive_ns != TW_NO_TIME)
        alive_ns = (int64_t)((uint64_t)alive_ns - lane->clock.offsets[index]);
    tw_line_note_stall(&lane->lines[index], alive_ns, lane->lines[index].tally.last_receipt_ns);
}

/* The lock, not the line's thread, guards the tallies here: one line's packet can change another's
 * wins. */
static void leave(tw_feed_lane *lane) {
    const tw_engine *engine = lane->engine;
    const tw_engine_counters *counters = &engine->counters;
    for (uint32_t index = 0; index < lane->line_count; index++) {
        tw_line_tally *tally = &lane->lines[index].tally;
        tally->heartbeats = counters->lines[index].heartbeats;
        tally->received = counters->lines[index].received;
        tally->wins = counters->lines[index].wins;
        tally->distinct = counters->lines[index].distinct;
        tw_line_show(&lane->lines[index]);
        show_life(lane, index);
    }
    size_t held = tw_hold_count(&engine->hold) + engine->quarantined_count;
    TW_POKE(lane->held, held);
    TW_POKE(lane->is_waiting, held || tw_release_awaits_tail(engine));
    TW_POKE(lane->missing, counters->missing);
    TW_POKE(lane->too_old, counters->late);
    TW_POKE(lane->rejected, counters->rejected);
    TW_POKE(lane->conflicts, counters->conflicts);
    if (TW_PEEK(lane->sessions) != counters->sessions) {
        TW_POKE(lane->sessions, counters->sessions);
        if (!lane->has_given_stream)
            TW_POKE(lane->stream, (uint32_t)tw_engine_newest(engine)->stream);
    }
    tw_lock_release(&lane->lock);
}

static tw_feed_status status_of(const tw_engine_finding *finding, const tw_packet *packet) {
    if (packet->kind != TW_PACKET_DATA)
        return packet->kind == TW_PACKET_HEARTBEAT ? TW_FEED_HEARTBEAT : TW_FEED_UNSEQUENCED;
    if (!finding->is_admitted)
        return TW_FEED_SET_ASIDE;
    if (finding->count == 0)
        return finding->is_late ? TW_FEED_TOO_OLD : TW_FEED_DUPLICATE;
    return finding->fills_hole ? TW_FEED_LATE_FILL
           : finding->is_early ? TW_FEED_AFTER_GAP
                               : TW_FEED_IN_ORDER;
}

/* A line's jump forward could cut short a wait for another line. */
TW_INLINE int64_t read_clock(tw_feed_lane *lane, uint32_t source, int64_t stamp_ns) {
    const tw_engine *engine = lane->engine;
    uint64_t time_ns = (uint64_t)stamp_ns + lane->clock.offsets[source];
    if (TW_LIKELY(time_ns - (uint64_t)engine->now_ns + TW_SECOND_NS <= 2 * TW_SECOND_NS &&
                  !lane->clock.readings_to_settle))
        return (int64_t)time_ns;
    return tw_feed_clock_follow_jump(
        &lane->clock, source, stamp_ns, engine->now_ns,
        source != TW_CLOCK_OF_POLLS && lane->line_count > 1 &&
            (engine->quarantined_count || tw_hold_count(&engine->hold)));
}

/* `start` is where the frame or payload begins. */
TW_INLINE void push(tw_feed *feed, tw_feed_lane *lane, const uint8_t *start, tw_arrival *arrival,
                    tw_feed_verdict *verdict) {
    tw_engine *engine = lane->engine;
    const tw_engine_finding *finding = &engine->finding;
    tw_engine_push(engine, arrival, read_clock(lane, arrival->line, arrival->ts_recv));
    verdict->status = (uint8_t)status_of(finding, &arrival->packet);
    verdict->first = finding->count ? finding->first : arrival->packet.first;
    verdict->count = (uint16_t)finding->count;
    verdict->session = (uint32_t)finding->session;
    if (finding->count)
        verdict->message_offset = (uint32_t)(arrival->packet.bytes - start) + finding->offset;
    if (TW_UNLIKELY(finding->is_of_other_stream || (finding->is_in_conflict && !finding->count)))
        tw_feed_refuse(feed, verdict,
                       finding->is_of_other_stream ? TW_FEED_NO_CHANNEL : TW_FEED_CONFLICT);
}

/* Pushes the packets after `index` that are like it, as streak.c describes, and returns the index
 * of the last. They need no routing, and their verdicts begin as copies of `like`. */
TW_INLINE size_t push_alike(tw_parse *parse, const tw_burst *burst, tw_feed_layer layer,
                            tw_feed_line *line, tw_feed_verdict like, size_t count) {
    tw_feed_lane *lane = line->lane;
    const tw_feed_packet *model = &burst->packets[like.index], *given = model + 1,
                         *end = burst->packets + count;
    tw_feed_verdict *verdict = &burst->verdicts[like.index];
    tw_arrival arrival = {.checksum = TW_CHECKSUM_UNKNOWN, .line = line->index};
    uint32_t stream = TW_PEEK(lane->stream), length;
    for (; given < end && tw_streak_is_alike(layer, model, given, &length); given++) {
        const uint8_t *start = given->bytes;
        if (TW_UNLIKELY(parse(start + (layer == TW_FEED_PAYLOAD ? 0 : TW_PLAIN_HEADERS_SIZE),
                              length, &arrival.packet) ||
                        arrival.packet.length != length ||
                        (uint32_t)arrival.packet.stream != stream))
            break;
        uint32_t index = verdict->index + 1;
        *++verdict = like;
        verdict->index = index;
        verdict->payload_length = (uint16_t)length;
        arrival.ts_recv = given->ts_recv;
        push(burst->feed, lane, start, &arrival, verdict);
    }
    line->tally.packets += (uint64_t)(given - model - 1);
    line->tally.last_receipt_ns = given[-1].ts_recv;
    return verdict->index;
}

TW_NOINLINE static size_t push_streak(const tw_burst *burst, tw_feed_layer layer,
                                      tw_feed_line *line, tw_feed_verdict like, size_t count) {
    if (layer == TW_FEED_PAYLOAD)
        return push_alike(line->framing->parse, burst, TW_FEED_PAYLOAD, line, like, count);
    return TW_WITH_PARSE(line->framing, push_alike, burst, TW_FEED_ETHERNET, line, like, count);
}

void tw_in_order_burst(tw_burst *burst, tw_feed_layer layer, size_t count,
                       const tw_feed_sink *sink) {
    tw_feed_lane *lane = NULL;
    for (size_t index = 0; index < count; index++) {
        const tw_feed_packet *given = &burst->packets[index];
        tw_feed_verdict *verdict = &burst->verdicts[index];
        tw_arrival arrival;
        tw_feed_line *line = tw_unpack(burst->feed, layer, given, index, &arrival.packet, verdict);
        if (!line)
            continue;
        if (arrival.packet.length != verdict->payload_length &&
            !tw_unpack_has_room(burst, line, verdict, &arrival.packet)) {
            verdict->first = verdict->session = 0;
            tw_feed_refuse(burst->feed, verdict, TW_FEED_NO_ROOM);
            continue;
        }
        if (line->lane != lane) {
            if (lane)
                leave(lane);
            enter(lane = line->lane, sink);
        }
        line->tally.packets++;
        line->tally.last_receipt_ns = arrival.ts_recv = given->ts_recv;
        arrival.place = 0;
        arrival.checksum = TW_CHECKSUM_UNKNOWN;
        arrival.line = line->index;
        tw_feed_verdict like = *verdict;
        do
            push(burst->feed, lane, given->bytes, &arrival, verdict);
        while (arrival.packet.length != verdict->payload_length &&
               (verdict = tw_unpack_next(burst, line, verdict, &arrival.packet)));
        uint32_t length;
        if (index + 1 < count && like.payload_offset <= TW_PLAIN_HEADERS_SIZE &&
            tw_streak_is_alike(layer, given, given + 1, &length))
            index = push_streak(burst, layer, line, like, count);
    }
    if (lane)
        leave(lane);
}

tw_status tw_feed_poll(tw_feed *feed, int64_t now_ns, const tw_feed_sink *sink) {
    if (!feed || !feed->in_order || !sink || now_ns < 0)
        return TW_INVALID_ARGUMENT;
    for (tw_feed_lane *lane = feed->lanes; lane < feed->lanes + feed->channel_count; lane++) {
        if (!TW_PEEK(lane->sessions))
            TW_POKE(lane->clock.early_poll_ns, now_ns);
        /* Relaxed: a poll that just misses the flag leaves the work to the next. */
        if (!TW_PEEK(lane->is_waiting))
            continue;
        enter(lane, sink);
        tw_engine_poll(lane->engine, read_clock(lane, TW_CLOCK_OF_POLLS, now_ns));
        leave(lane);
    }
    return TW_OK;
}

tw_status tw_feed_finish(tw_feed *feed, const tw_feed_sink *sink) {
    if (!feed || !feed->in_order || !sink)
        return TW_INVALID_ARGUMENT;
    for (tw_feed_lane *lane = feed->lanes; lane < feed->lanes + feed->channel_count; lane++) {
        enter(lane, sink);
        tw_engine_finish(lane->engine);
        leave(lane);
    }
    return TW_OK;
}
