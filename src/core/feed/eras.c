/* The slow way through a first-copy channel: which session a packet belongs to.
 *
 * The evidence is weighed as in the engine, but here no packet can wait for a witness. So a
 * doubtful one is granted at once, and only its effect on later packets waits: a session that one
 * packet has opened is tentative, and a step ahead moves no progress, until a second packet agrees.
 */
#include "feed/state.h"

/* The quick way checks no range, so it is entered far enough below the limit never to reach it. */
#define HIGHEST_NUMBER ((uint64_t)TW_MAX_SEQUENCE_NUMBER - (UINT64_C(1) << 56))

static tw_era *era_of(tw_session *session) {
    return (tw_era *)(void *)session;
}

static bool is_in_use(const tw_feed_lane *lane, const tw_era *era) {
    bool is_used = era == lane->tentative;
    for (size_t age = 0; lane->live.by_age[age]; age++)
        is_used |= lane->live.by_age[age] == &era->session;
    for (uint32_t line = 0; line < lane->line_count; line++)
        is_used |= lane->lines[line].era == era;
    return is_used;
}

static void end_era(tw_feed_lane *lane, tw_era *era) {
    tw_sequence_counters counters;
    tw_sequence_read_counters(era->session.sequence, &counters);
    TW_POKE(era->is_counted, false);
    tw_counter_add(&lane->missing, counters.missing);
    tw_counter_add(&lane->rejected, counters.retracted_jumps);
}

/* The input may begin anywhere in a session; but one that began during it began at 1. */
static tw_era *open_era(tw_feed_lane *lane, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    tw_era *era = lane->eras;
    while (is_in_use(lane, era))
        era++;
    tw_sequence *sequence = era->sequence;
    tw_sequence_clear(sequence);
    era->session = (tw_session){.id = packet->session,
                                .ordinal = lane->eras_opened++,
                                .sequence = sequence,
                                .lowest = packet->first,
                                .first_send_ns = packet->send_ns,
                                .all.frontier = packet->first};
    for (size_t index = 0; index < TW_LEAD_SAMPLES; index++)
        TW_POKE(era->samples[index], 0);
    if (lane->live.by_age[0] && !lane->live.framing->sessions_start_anywhere)
        tw_sequence_heartbeat(sequence, 1, arrival->ts_recv);
    return era;
}

static void confirm_era(tw_feed_lane *lane, tw_era *era) {
    tw_session *oldest = lane->live.by_age[TW_LIVE_SESSIONS - 1];
    if (oldest)
        end_era(lane, era_of(oldest));
    tw_sessions_add(&lane->live, &era->session);
    lane->tentative = NULL;
    TW_POKE(era->is_counted, true);
    /* Relaxed: it only sends the other lines the slow way, where they take the lock. */
    tw_counter_add(&lane->generation, 1);
}

/* A new id vouches for itself when it comes again. A restart must be near. */
static bool fits_tentative(const tw_feed_lane *lane, const tw_packet *packet, tw_doubt doubt) {
    const tw_session *session = lane->tentative ? &lane->tentative->session : NULL;
    return session && tw_same_id(session->id, packet->session) &&
           (doubt == TW_DOUBT_NEW_ID ||
            (tw_distance(session->lowest, packet->first) <= TW_NEAR &&
             tw_session_compare(&lane->live, session, packet, packet->first) != TW_OTHER_BYTES));
}

static void reject_tentative(tw_feed_lane *lane) {
    tw_counter_add(&lane->rejected, lane->tentative != NULL);
    lane->tentative = NULL;
}

static bool awaits_second_packet(const tw_feed_line *line) {
    return line->lane->tentative && line->lane->tentative_line == line->index;
}

/* A copy of the packet that opened a session does not confirm it. */
static tw_era *open_or_confirm(tw_feed_lane *lane, const tw_arrival *arrival, tw_doubt doubt) {
    if (!lane->live.by_age[0]) {
        confirm_era(lane, open_era(lane, arrival));
    } else if (!fits_tentative(lane, &arrival->packet, doubt)) {
        reject_tentative(lane);
        lane->tentative_line = arrival->line;
        lane->contradictions = 0;
        return lane->tentative = open_era(lane, arrival);
    } else if (arrival->packet.first == lane->tentative->session.lowest) {
        return lane->tentative;
    } else {
        confirm_era(lane, lane->tentative);
    }
    return era_of(lane->live.by_age[0]);
}

/* Tells the session how far the line got by the quick way, and closes that way. */
static void catch_up(tw_feed_line *line) {
    if (line->quick_packets) {
        tw_session *session = &line->era->session;
        tw_packet last = {.first = line->top_first,
                          .send_ns = line->top_send_ns,
                          .count = (uint16_t)(line->due - line->top_first)};
        tw_progress *progresses[] = {&session->all, &session->by_line[line->index]};
        for (size_t index = 0; index < TW_COUNT_OF(progresses); index++) {
            tw_progress_advance(progresses[index], &last);
            progresses[index]->packets += line->quick_packets - 1;
        }
    }
    line->due = line->quick_packets = 0;
}

/* Other lines have moved on without telling the sessions, but the trackers know. */
static void refresh_frontiers(tw_feed_lane *lane) {
    for (size_t age = 0; lane->live.by_age[age]; age++) {
        tw_session *session = lane->live.by_age[age];
        if (TW_PEEK(session->sequence->started))
            session->all.frontier = tw_window_frontier(session->sequence);
    }
}

/* Bytes seen before may be a replay, so the next packet decides. */
static tw_placement place(tw_feed_lane *lane, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    tw_placement placement = tw_place(&lane->live, arrival);
    if (placement.doubt == TW_DOUBT_RESTART &&
        tw_session_compare(&lane->live, placement.session, packet, packet->first) == TW_SAME_BYTES)
        placement.doubt = TW_NO_DOUBT;
    return placement;
}

static void remember_opening(tw_session *session, const tw_framing *framing,
                             const tw_packet *packet) {
    size_t offset = tw_first_unit(framing);
    uint64_t end = tw_min(packet->first + packet->count, TW_NEAR);
    for (uint64_t number = packet->first; number < end; number++) {
        uint32_t checksum = tw_checksum_unit(framing, packet, &offset);
        if (session->ledger.opening[number] == 0)
            session->ledger.opening[number] = checksum;
    }
}

/* A packet within the line's range is taken to be one that it skipped, while any are owed. */
static void count_distinct(tw_feed_line *line, const tw_progress *progress,
                           const tw_packet *packet) {
    uint64_t count = packet->count, reached = progress->frontier;
    if (line->step_end <= reached + TW_NEAR || progress->packets == 0)
        reached = tw_max(reached, line->step_end);
    if (progress->packets == 0 && line->step_end == 0) {
        line->lowest = packet->first;
    } else if (packet->first + count <= line->lowest) {
        line->skipped += tw_min(line->lowest - packet->first - count, TW_NEAR);
        line->lowest = packet->first;
    } else if (packet->first < reached) {
        count = tw_min(count, line->skipped);
        line->skipped -= count;
    } else {
        line->skipped += tw_min(packet->first - reached, TW_NEAR);
    }
    line->tally.distinct += count;
}

static void note_progress(tw_feed_line *line, tw_session *session, const tw_arrival *arrival,
                          tw_doubt doubt) {
    const tw_packet *packet = &arrival->packet;
    tw_progress *progress = &session->by_line[line->index];
    bool is_witness = line->step_end && packet->first - line->step_end <= TW_NEAR;
    count_distinct(line, progress, packet);
    if (!is_witness && (doubt != TW_NO_DOUBT || session->all.packets == 0)) {
        line->step_end = packet->first + packet->count;
        return;
    }
    line->step_end = 0;
    if (packet->first < session->lowest && session->all.packets <= TW_REORDER_DEPTH) {
        session->lowest = packet->first;
        session->first_send_ns = packet->send_ns;
    }
    tw_sessions_note_line(&line->lane->live, session, arrival);
    tw_progress_advance(&session->all, packet);
    tw_progress_advance(progress, packet);
}

/* Only in the newest session, and past the numbers whose bytes are remembered. */
static void open_quick_way(tw_feed_line *line, tw_era *era, uint64_t wrapped) {
    const tw_feed_lane *lane = line->lane;
    uint64_t frontier = era->session.by_line[line->index].frontier;
    if (&era->session != lane->live.by_age[0] || line->step_end || frontier < TW_NEAR ||
        awaits_second_packet(line))
        return;
    line->due = frontier;
    line->wrapped = wrapped;
    line->id = era->session.id;
    line->generation = TW_PEEK(lane->generation);
}

/* Returns the era of a packet that has a number, or null for a heartbeat that fits none. */
static tw_era *choose_era(tw_feed_line *line, tw_arrival *arrival) {
    tw_feed_lane *lane = line->lane;
    tw_packet *packet = &arrival->packet;
    uint64_t on_wire = packet->first;
    catch_up(line);
    refresh_frontiers(lane);
    if (lane->live.by_age[0])
        packet->first =
            tw_framing_unwrap(line->framing, on_wire, lane->live.by_age[0]->all.frontier);
    tw_placement placement = place(lane, arrival);
    if (tw_opens_session(placement) && packet->kind != TW_PACKET_DATA && lane->live.by_age[0])
        return NULL;
    tw_era *era = tw_opens_session(placement) ? open_or_confirm(lane, arrival, placement.doubt)
                                              : era_of(placement.session);
    line->era = era;
    line->sequence = era->session.sequence;
    if (packet->kind == TW_PACKET_DATA) {
        if (awaits_second_packet(line) && era != lane->tentative &&
            ++lane->contradictions > TW_REORDER_DEPTH)
            reject_tentative(lane);
        remember_opening(&era->session, line->framing, packet);
        note_progress(line, &era->session, arrival, placement.doubt);
    }
    if (packet->kind == TW_PACKET_DATA || placement.doubt == TW_NO_DOUBT)
        open_quick_way(line, era, packet->first - on_wire);
    return era;
}

void tw_eras_judge(tw_burst *burst, tw_feed_line *line, tw_packet *packet,
                   tw_feed_verdict *verdict) {
    tw_arrival arrival = {*packet, burst->packets[verdict->index].ts_recv, .line = line->index};
    bool is_data = packet->kind == TW_PACKET_DATA;
    verdict->first = packet->first;
    verdict->count = 0;
    verdict->status = packet->kind == TW_PACKET_HEARTBEAT ? TW_FEED_HEARTBEAT : TW_FEED_UNSEQUENCED;
    line->tally.heartbeats += packet->kind == TW_PACKET_HEARTBEAT;
    if (!is_data && (packet->kind == TW_PACKET_UNSEQUENCED || packet->first == 0))
        return;
    if (packet->first > HIGHEST_NUMBER) {
        tw_feed_refuse(burst->feed, verdict, TW_FEED_MALFORMED);
        return;
    }
    tw_lock_acquire(&line->lane->lock);
    tw_era *era = choose_era(line, &arrival);
    tw_lock_release(&line->lane->lock);
    if (!era)
        return;
    verdict->first = arrival.packet.first;
    verdict->session = (uint32_t)era->session.ordinal;
    if (!is_data) {
        tw_sequence_heartbeat(line->sequence, verdict->first, arrival.ts_recv);
        return;
    }
    verdict->count = packet->count;
    line->tally.received += packet->count;
    tw_era_sample(era, line, verdict->first, packet->count, arrival.ts_recv);
    tw_burst_claim_alone(burst, line, line->sequence, verdict);
}
