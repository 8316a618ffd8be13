/* A step ahead in a first-copy channel is granted at once, and may turn out to have been false.
 * Its numbers cannot be taken back. But the hole before it is then no longer called missing, and
 * the true packet of those numbers is called a conflict when it comes. */
#include "feed/state.h"

/* A line that falls silent this soon after a leap has not borne it out. */
enum {
    THIN_LEAP_PACKETS = 16
};

static uint64_t reach_of(const tw_progress *progress) {
    return tw_max(progress->frontier, progress->announced);
}

static bool is_large(const tw_line_leap *leap) {
    return leap->to > leap->before.frontier + TW_REORDER_DEPTH;
}

bool tw_leaps_are_settled(const tw_feed_line *line, const tw_era *era) {
    const tw_line_leap *leap = &era->leaps[line->index];
    return !era->has_false_leap &&
           (!leap->to ||
            (era->session.by_line[line->index].frontier >= leap->end &&
             !(is_large(leap) && line->tally.packets - leap->line_packets <= THIN_LEAP_PACKETS)));
}

static void retract(tw_feed_lane *lane, tw_era *era, uint32_t line) {
    era->session.by_line[line] = era->leaps[line].before;
    era->leaps[line].to = 0;
    era->has_false_leap = true;
    tw_counter_add(&lane->rejected, era->leaps[line].end <= tw_window_frontier(era->sequence));
    /* Relaxed: it only sends the other lines the slow way, where they take the lock. */
    tw_counter_add(&lane->generation, 1);
}

/* A line's first number may be followed by any lower one, if another line is there or it is far. */
static bool goes_back(const tw_feed_line *line, const tw_era *era, const tw_packet *packet) {
    const tw_line_leap *leap = &era->leaps[line->index];
    const tw_session *session = &era->session;
    uint64_t first = packet->first;
    bool is_thin =
        leap->packets_below || line->tally.packets - leap->line_packets <= THIN_LEAP_PACKETS;
    if (!leap->to || first < leap->before.frontier ||
        first >= tw_max(leap->end, session->by_line[line->index].frontier))
        return false;
    if (leap->before.frontier)
        return first < leap->to || (is_thin && !(leap->packets_below && first >= leap->end));
    return is_thin && first < leap->to && !tw_two_lines_have_passed(session, leap->to) &&
           (session->lowest < leap->to || first + TW_REORDER_DEPTH < leap->to || !packet->send_ns);
}

bool tw_leaps_explain(tw_feed_line *line, tw_era *era, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    tw_feed_lane *lane = line->lane;
    for (uint32_t other = 0; other < lane->line_count; other++) {
        const tw_line_leap *leap = &era->leaps[other];
        if (other != line->index && leap->to && packet->first < leap->to &&
            (is_large(leap) || era->session.by_line[other].frontier < leap->end) &&
            packet->first >=
                tw_max(era->session.by_line[line->index].frontier, leap->before.frontier) &&
            TW_PEEK(lane->lines[other].shown.packets) - leap->line_packets <= THIN_LEAP_PACKETS &&
            arrival->ts_recv - TW_SHORT_WAIT_NS >
                TW_PEEK(lane->lines[other].shown.last_receipt_ns) &&
            (!packet->count || !packet->send_ns || packet->send_ns > leap->send_ns) &&
            (!packet->count || packet->send_ns || packet->first + TW_NEAR < leap->to))
            retract(lane, era, other);
    }
    tw_line_leap *leap = &era->leaps[line->index];
    if (!goes_back(line, era, packet))
        return false;
    /* Reordering also makes a line go back, but not for long, nor with packets sent later. */
    if (!packet->count || packet->send_ns > leap->send_ns ||
        ++leap->packets_below > TW_REORDER_DEPTH) {
        retract(lane, era, line->index);
        line->step_end = 0;
    }
    return true;
}

void tw_leaps_note(tw_feed_line *line, tw_era *era, const tw_packet *packet) {
    tw_line_leap *leap = &era->leaps[line->index];
    const tw_progress *progress = &era->session.by_line[line->index];
    bool is_recent = leap->to && line->tally.packets - leap->line_packets <= THIN_LEAP_PACKETS;
    bool is_open = leap->to && !tw_two_lines_have_passed(&era->session, leap->to) &&
                   (is_recent || leap->packets_below);
    if (is_recent && packet->first == leap->end) {
        leap->end += packet->count;
        leap->send_ns = packet->send_ns;
    } else if (packet->first > reach_of(progress) && !(is_open && packet->first < leap->end)) {
        *leap = (tw_line_leap){
            .before = is_open && leap->before.frontier && is_large(leap) ? leap->before : *progress,
            .to = packet->first,
            .end = packet->first + packet->count,
            .send_ns = packet->send_ns,
            .line_packets = line->tally.packets};
    } else {
        return;
    }
    if (packet->count && leap->end - leap->to <= TW_REORDER_DEPTH)
        era->steps[era->step_count++ % TW_STEPS_REMEMBERED] =
            (tw_step){packet->first, tw_checksum_first_unit(line->framing, packet)};
}

void tw_leaps_show_end(const tw_feed_lane *lane, tw_era *era, const tw_packet *latest) {
    uint64_t end = latest->first + latest->count;
    for (uint32_t line = 0; line < lane->line_count; line++)
        end = tw_max(end, tw_max(reach_of(&era->session.by_line[line]),
                                 era->leaps[line].to ? era->leaps[line].end : 0));
    era->has_false_leap &=
        end < tw_max(era->session.all.frontier, TW_PEEK(era->sequence->announced));
    TW_POKE(era->true_end, era->has_false_leap ? end : UINT64_MAX);
}

uint32_t tw_leaps_count_conflicts(tw_era *era, const tw_framing *framing, const tw_packet *packet) {
    tw_ledger *ledger = &era->session.ledger;
    uint64_t end = packet->first + packet->count;
    uint32_t conflicts = 0, steps = (uint32_t)tw_min(era->step_count, TW_STEPS_REMEMBERED);
    bool is_remembered = packet->first < TW_NEAR;
    for (uint32_t index = 0; index < steps; index++)
        is_remembered |= era->steps[index].number - packet->first < packet->count;
    if (!is_remembered || tw_repeats_reset(ledger, packet))
        return 0;
    if (packet->marks_reset && !ledger->opening[1])
        ledger->reset_send_ns = packet->send_ns;
    size_t offset = tw_first_unit(framing);
    for (uint64_t number = packet->first; number < end; number++) {
        uint32_t checksum = tw_checksum_unit(framing, packet, &offset), known = 0;
        for (uint32_t index = 0; index < steps && !known; index++)
            known = era->steps[index].number == number ? era->steps[index].checksum : 0;
        if (number < TW_NEAR)
            known = ledger->opening[number] =
                ledger->opening[number] ? ledger->opening[number] : checksum;
        conflicts += known && known != checksum;
    }
    return conflicts;
}
