/* Reading a feed's counters and gaps. */
#include "feed/state.h"

static uint64_t count_unique(const tw_feed_lane *lane) {
    uint64_t unique = 0;
    for (uint32_t line = 0; line < lane->line_count; line++)
        unique += TW_PEEK(lane->lines[line].shown.wins);
    return unique;
}

uint64_t tw_feed_session_count_missing(const tw_feed_session *session) {
    uint64_t missing = tw_sequence_missing_below(session->sequence, TW_PEEK(session->true_end));
    return missing - tw_min(missing, TW_PEEK(session->inherited));
}

tw_status tw_feed_read_channel(const tw_feed *feed, uint32_t channel,
                               tw_feed_channel_health *health) {
    if (!feed || !health || channel >= feed->channel_count)
        return TW_INVALID_ARGUMENT;
    const tw_feed_lane *lane = &feed->lanes[channel];
    *health = (tw_feed_channel_health){.sessions = TW_PEEK(lane->sessions),
                                       .unique = count_unique(lane),
                                       .missing = TW_PEEK(lane->missing),
                                       .held = TW_PEEK(lane->held),
                                       .too_old = TW_PEEK(lane->too_old),
                                       .rejected = TW_PEEK(lane->rejected),
                                       .line_count = lane->line_count,
                                       .conflicts = TW_PEEK(lane->conflicts)};
    for (uint32_t index = 0; index < lane->session_count; index++) {
        tw_sequence_counters counters;
        if (!TW_PEEK(lane->session_slots[index].is_counted))
            continue;
        tw_sequence_read_counters(lane->session_slots[index].sequence, &counters);
        health->missing += tw_feed_session_count_missing(&lane->session_slots[index]);
        health->rejected += counters.retracted_jumps;
    }
    return TW_OK;
}

tw_status tw_feed_read_line(const tw_feed *feed, uint32_t channel, uint32_t index, int64_t now_ns,
                            tw_feed_line_health *health) {
    if (!feed || !health || channel >= feed->channel_count ||
        index >= feed->lanes[channel].line_count || now_ns < 0)
        return TW_INVALID_ARGUMENT;
    const tw_feed_line *line = &feed->lanes[channel].lines[index];
    uint64_t unique = count_unique(line->lane);
    int64_t last_ns = TW_PEEK(line->shown.last_receipt_ns);
    health->last_receipt_ns = last_ns;
    int64_t alive_ns = tw_line_alive_ns(line, last_ns);
    bool is_silent = alive_ns == TW_NO_TIME || tw_distance((uint64_t)alive_ns, (uint64_t)now_ns) >
                                                   (uint64_t)feed->silence_threshold_ns;
    health->status = last_ns == TW_NO_TIME ? TW_REGION_NEVER_SEEN
                     : is_silent           ? TW_REGION_SILENT
                                           : TW_REGION_ACTIVE;
    health->wins = TW_PEEK(line->shown.wins);
    health->packets = TW_PEEK(line->shown.packets);
    health->heartbeats = TW_PEEK(line->shown.heartbeats);
    health->received = tw_max(TW_PEEK(line->shown.received), health->wins);
    health->missed = unique - tw_min(unique, TW_PEEK(line->shown.distinct));
    tw_histogram_read(line->lead, &health->lead, NULL);
    return TW_OK;
}

tw_status tw_feed_read_counters(const tw_feed *feed, tw_feed_counters *counters) {
    if (!feed || !counters)
        return TW_INVALID_ARGUMENT;
    for (size_t status = 0; status < TW_FEED_STATUS_COUNT; status++)
        counters->refused[status] = TW_PEEK(feed->refused[status]);
    counters->refused_bursts = TW_PEEK(feed->refused_bursts);
    return TW_OK;
}

size_t tw_feed_gaps(tw_feed *feed, uint32_t channel, tw_gap *gaps, uint32_t *sessions,
                    size_t capacity) {
    if (!feed || channel >= feed->channel_count)
        return 0;
    tw_feed_lane *lane = &feed->lanes[channel];
    size_t count = 0;
    capacity = gaps ? capacity : 0;
    tw_lock_acquire(&lane->lock);
    for (size_t age = TW_LIVE_SESSIONS; age-- > 0;) {
        const tw_feed_session *session = lane->live[age];
        size_t start = tw_min(count, capacity);
        if (session)
            count += tw_sequence_gaps_between(
                session->sequence, TW_PEEK(session->true_start), TW_PEEK(session->true_end),
                start < capacity ? gaps + start : NULL, capacity - start);
        for (size_t index = start; sessions && index < tw_min(count, capacity); index++)
            sessions[index] = (uint32_t)session->ordinal;
    }
    tw_lock_release(&lane->lock);
    return count;
}
