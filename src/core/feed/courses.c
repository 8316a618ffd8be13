/* Follows each line through each session of a first-copy channel. */
#include "feed/sessions.h"

/* The quick way does not tell the session of its packets, but the line's own count has them. */
static uint64_t count_since_step(const tw_feed_line *line, const tw_feed_session *session) {
    const tw_course *course = &session->courses[line->index];
    uint64_t shown = line->session == session ? TW_PEEK(line->shown.packets) : 0;
    return course->since_step +
           (course->quick_from ? shown - tw_min(shown, course->quick_from) : 0);
}

bool tw_course_is_in_doubt(const tw_feed_line *line, const tw_feed_session *session) {
    const tw_course *course = &session->courses[line->index];
    bool is_confirmed = false;
    for (uint32_t other = 0; other < line->lane->line_count; other++)
        is_confirmed |= other != line->index && session->courses[other].top.end >=
                                                    tw_min(course->step_to + 1, course->top.end);
    return course->step_to && !is_confirmed && count_since_step(line, session) <= TW_FEW_PACKETS;
}

uint64_t tw_feed_session_sure_end(const tw_feed_lane *lane, const tw_feed_session *session) {
    uint64_t end = 0;
    bool is_sure = TW_PEEK(session->true_end) == UINT64_MAX, has_quick_line = false;
    for (const tw_feed_line *line = lane->lines; line < lane->lines + lane->line_count; line++) {
        const tw_course *course = &session->courses[line->index];
        bool is_in_doubt = tw_course_is_in_doubt(line, session);
        end = tw_max(end, is_in_doubt ? course->before.end : course->reach);
        is_sure &= !is_in_doubt;
        has_quick_line |= course->quick_from != 0;
    }
    /* Only the tracker knows how far the quick way has got. */
    return is_sure && has_quick_line ? tw_max(end, tw_feed_session_frontier(session)) : end;
}

void tw_course_catch_up(tw_feed_line *line) {
    if (line->due) {
        tw_course *course = &line->session->courses[line->index];
        if (line->quick_packets) {
            course->top = course->latest =
                (tw_mark){line->due, line->top_send_ns, line->tally.received};
            course->reach = line->due;
            course->packets += line->quick_packets;
            course->since_step += line->quick_packets;
            course->denials = course->own_denials = 0;
            course->is_idle = false;
        }
        course->quick_from = 0;
    }
    line->due = line->quick_packets = 0;
}

/* A packet within the line's range is taken to be one that it skipped, while any are owed. */
static void count_distinct(tw_feed_line *line, tw_course *course, const tw_packet *packet) {
    uint64_t count = packet->count, end = tw_packet_end(packet);
    if (!course->packets) {
        course->lowest = packet->first;
    } else if (end <= course->lowest) {
        course->skipped += tw_min(course->lowest - end, TW_NEAR);
        course->lowest = tw_min(course->lowest, packet->first);
    } else if (packet->first < course->top.end) {
        count = tw_min(count, course->skipped);
        course->skipped -= count;
    } else {
        course->skipped += tw_min(packet->first - course->top.end, TW_NEAR);
    }
    line->tally.distinct += count;
}

/* Several steps in a row are doubted together, but a line that often loses packets is not doubted
 * for ever. */
static void note_step(const tw_feed_line *line, tw_feed_session *session, const tw_packet *packet) {
    tw_course *course = &session->courses[line->index];
    if (!tw_course_is_in_doubt(line, session) ||
        course->packets - course->packets_before > TW_REORDER_DEPTH) {
        course->before = course->packets ? course->top : (tw_mark){1, 0, line->tally.received};
        course->packets_before = course->packets;
    }
    course->step_to = packet->first;
    course->since_step = 0;
    /* Two lines do not take the same false step. */
    for (tw_course *other = session->courses; other < session->courses + line->lane->line_count;
         other++)
        if (other != course && other->step_to == packet->first)
            course->since_step = other->since_step = TW_FEW_PACKETS + 1;
}

/* Reordering also makes a line go back, but not for long, nor with packets sent later. */
static uint32_t deny_top(const tw_feed_line *line, const tw_course *course,
                         const tw_packet *packet) {
    uint64_t end = tw_packet_end(packet);
    if (end < course->before.end)
        return 0;
    if (tw_is_sent_after(packet, course->top) ||
        (course->since_step <= TW_FEW_PACKETS &&
         (tw_denies_step(packet, course) ||
          tw_is_due(packet, course->before, line->tally.received))))
        return TW_FLAT_DENIAL;
    return end <= course->step_to;
}

/* The packet that the line has gone back to may be false too, so it is doubted in its turn. */
static void take_back_step(tw_feed_lane *lane, tw_feed_session *session, tw_course *course,
                           const tw_packet *packet) {
    /* The tracker counts a jump that it never took in. */
    tw_counter_add(&lane->rejected,
                   (tw_denies_step(packet, course) || course->top.end > packet->first + TW_NEAR) &&
                       course->top.end <= tw_window_frontier(session->sequence));
    course->step_to = packet->first;
    course->since_step = 0;
    course->reach = tw_packet_end(packet);
    tw_reach_show_cut(lane, session);
}

bool tw_course_follow(tw_feed_line *line, tw_feed_session *session, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    tw_course *course = &session->courses[line->index];
    uint64_t end = tw_packet_end(packet);
    bool is_ahead = end > course->top.end || (!packet->count && end == course->top.end);
    bool moves_on =
        is_ahead || (packet->count && packet->first == course->latest.end &&
                     packet->first >= course->before.end && tw_course_is_in_doubt(line, session));
    count_distinct(line, course, packet);
    if (!course->packets)
        course->joined_ns = arrival->ts_recv;
    if (packet->first > course->top.end)
        note_step(line, session, packet);
    course->latest = (tw_mark){end, packet->send_ns, line->tally.received + packet->count};
    if (!is_ahead && end < course->top.end &&
        (course->own_denials += deny_top(line, course, packet)) >= TW_DENIED) {
        take_back_step(line->lane, session, course, packet);
        is_ahead = moves_on = true;
    }
    if (is_ahead) {
        course->top = course->latest;
        course->denials = course->own_denials = 0;
        course->is_idle = !packet->count;
        course->since_step++;
    }
    if (packet->first < session->lowest && course->packets <= TW_REORDER_DEPTH) {
        session->lowest = packet->first;
        session->first_send_ns = packet->send_ns;
    }
    course->packets++;
    return moves_on;
}
