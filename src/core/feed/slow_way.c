/* Judges a packet that does not follow the last on its line, under its channel's lock. */
#include "feed/sessions.h"

/* The quick way checks no range, so it is entered far enough below the limit never to reach it. */
#define HIGHEST_NUMBER ((uint64_t)TW_MAX_SEQUENCE_NUMBER - (UINT64_C(1) << 56))

/* The quick way can tell what has been granted only while the window is nearer than this. */
#define WILD_DISTANCE (UINT64_C(1) << 32)

/* Only past the numbers and the line's first packets whose bytes are remembered, and while nothing
 * hangs on the line's next packets, because the quick way tells the session nothing. */
static void open_quick_way(tw_feed_line *line, tw_feed_session *session, uint64_t wrapped) {
    tw_course *course = &session->courses[line->index];
    bool is_far_step =
        course->step_to > (course->packets_before || course->step_to == course->lowest
                               ? course->before.end
                               : course->lowest) +
                              TW_REORDER_DEPTH;
    if (course->latest.end < TW_NEAR || course->packets < TW_REORDER_DEPTH ||
        course->latest.end != course->top.end || line->lane->slow_packets_due ||
        tw_feed_sessions_await(line) ||
        tw_feed_session_frontier(session) > course->top.end + WILD_DISTANCE ||
        TW_PEEK(session->true_end) != UINT64_MAX ||
        (is_far_step && tw_course_is_in_doubt(line, session)))
        return;
    course->quick_from = line->tally.packets;
    line->due = course->latest.end;
    line->wrapped = wrapped;
    line->id = session->id;
    line->generation = TW_PEEK(line->lane->generation);
}

/* Several streams may share a destination. A channel that was given none keeps
 * to the one that two lines, or this line, have brought, for as long as that one is alive. */
static bool is_of_other_stream(const tw_feed_line *line, const tw_arrival *arrival) {
    const tw_feed_lane *lane = line->lane;
    const tw_feed_session *newest = lane->live[0];
    bool is_alive = false, is_proposed = false;
    if (!newest || lane->has_given_stream || arrival->packet.stream == newest->stream)
        return false;
    for (const tw_feed_session *session = lane->session_slots;
         session < lane->session_slots + lane->session_count; session++)
        is_proposed |= session->state == TW_FEED_SESSION_TENTATIVE &&
                       session->stream == arrival->packet.stream;
    for (const tw_feed_line *each = lane->lines; each < lane->lines + lane->line_count; each++)
        is_alive |= tw_line_alive_ns(each, TW_PEEK(each->shown.last_receipt_ns)) >
                    arrival->ts_recv - TW_STREAM_SILENCE_NS;
    return is_alive && !is_proposed &&
           (line->session == newest || tw_feed_session_count_lines(lane, newest) > 1);
}

static void claim(tw_burst *burst, tw_feed_line *line, const tw_arrival *arrival,
                  tw_feed_verdict *verdict) {
    const tw_packet *packet = &arrival->packet;
    verdict->first = packet->first;
    verdict->session = (uint32_t)line->session->ordinal;
    if (packet->kind != TW_PACKET_DATA) {
        tw_sequence_heartbeat(line->sequence, packet->first, arrival->ts_recv);
        return;
    }
    if (packet->first > tw_feed_session_frontier(line->session) + WILD_DISTANCE)
        tw_close_quick_ways(line->lane);
    verdict->count = packet->count;
    line->tally.received += packet->count;
    tw_feed_session_sample(line->session, line, packet->first, packet->count, arrival->ts_recv);
    tw_burst_claim_alone(burst, line, line->sequence, verdict);
}

/* Returns whether the packet shows that the line is making progress. */
static bool admit(tw_burst *burst, tw_feed_line *line, tw_feed_session *session,
                  const tw_arrival *arrival, tw_feed_verdict *verdict) {
    const tw_feed_lane *lane = line->lane;
    tw_splits_follow(line, session, &arrival->packet);
    bool moves_on = tw_course_follow(line, session, arrival);
    line->session = session;
    line->sequence = session->sequence;
    claim(burst, line, arrival, verdict);
    tw_reach_review(line, session, arrival, moves_on);
    tw_feed_sessions_review(line, session, arrival, moves_on);
    tw_splits_review(line, &arrival->packet);
    return moves_on && session->state == TW_FEED_SESSION_LIVE &&
           (session == lane->live[0] || lane->live[0]->contradictions);
}

/* Needs the channel's lock. Returns whether the packet shows progress. */
static bool judge_numbered(tw_burst *burst, tw_feed_line *line, tw_arrival *arrival,
                           tw_feed_verdict *verdict) {
    tw_feed_lane *lane = line->lane;
    tw_packet *packet = &arrival->packet;
    uint64_t on_wire = packet->first;
    tw_course_catch_up(line);
    if (is_of_other_stream(line, arrival)) {
        tw_feed_refuse(burst->feed, verdict, TW_FEED_NO_CHANNEL);
        return false;
    }
    /* A false number just below the wrap must not carry true numbers past it. */
    if (lane->live[0] && line->framing->wraps_after)
        packet->first = tw_framing_unwrap(line->framing, on_wire,
                                          tw_feed_session_sure_end(lane, lane->live[0]));
    tw_feed_session *session = tw_feed_session_choose(line, arrival);
    if (!session)
        session = tw_feed_session_open(lane, arrival);
    uint32_t conflicts = tw_copies_note(line, session, arrival);
    bool is_progress = admit(burst, line, session, arrival, verdict);
    lane->slow_packets_due -= lane->slow_packets_due > 0;
    tw_counter_add(&lane->conflicts, conflicts);
    if (conflicts && !verdict->count)
        tw_feed_refuse(burst->feed, verdict, TW_FEED_CONFLICT);
    if (is_progress && session == lane->live[0])
        open_quick_way(line, session, packet->first - on_wire);
    return is_progress;
}

static void note_life(tw_feed_line *line, bool is_progress, int64_t ts_recv, int64_t before_ns) {
    if (is_progress)
        TW_POKE(line->shown.stalled_at_ns, TW_NO_TIME);
    else
        tw_line_note_stall(line, tw_line_alive_ns(line, before_ns), ts_recv);
    TW_POKE(line->shown.last_receipt_ns, ts_recv);
}

void tw_judge_slowly(tw_burst *burst, tw_feed_line *line, tw_packet *packet,
                     tw_feed_verdict *verdict) {
    tw_arrival arrival = {*packet, burst->packets[verdict->index].ts_recv, .line = line->index};
    bool is_heartbeat = packet->kind == TW_PACKET_HEARTBEAT, is_progress = false;
    verdict->first = packet->first;
    verdict->count = 0;
    verdict->status = is_heartbeat ? TW_FEED_HEARTBEAT : TW_FEED_UNSEQUENCED;
    line->tally.heartbeats += is_heartbeat;
    if (packet->first > HIGHEST_NUMBER) {
        tw_feed_refuse(burst->feed, verdict, TW_FEED_MALFORMED);
    } else if (packet->kind == TW_PACKET_DATA || (is_heartbeat && packet->first)) {
        tw_lock_acquire(&line->lane->lock);
        is_progress = judge_numbered(burst, line, &arrival, verdict);
        tw_lock_release(&line->lane->lock);
    }
    note_life(line, is_progress, arrival.ts_recv, TW_PEEK(line->shown.last_receipt_ns));
}
