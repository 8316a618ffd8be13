/* The slow way through a first-copy channel: which session a packet belongs to.
 *
 * The evidence is weighed as in the engine, but here no packet can wait for a witness. So a
 * doubtful one is granted at once, and only its effect on later packets waits: a session that one
 * line has opened is tentative until another joins it or stays silent, and a step ahead moves no
 * progress until a second packet agrees. */
#include "feed/state.h"

/* The quick way checks no range, so it is entered far enough below the limit never to reach it. */
#define HIGHEST_NUMBER ((uint64_t)TW_MAX_SEQUENCE_NUMBER - (UINT64_C(1) << 56))

static tw_era *era_of(tw_session *session) {
    return (tw_era *)(void *)session;
}

static bool is_in_use(const tw_feed_lane *lane, const tw_era *era) {
    bool is_used = false;
    for (size_t age = 0; lane->live.by_age[age]; age++)
        is_used |= lane->live.by_age[age] == &era->session;
    for (uint32_t line = 0; line < lane->line_count; line++)
        is_used |= lane->lines[line].era == era || lane->tentatives[line].era == era;
    return is_used;
}

static void end_era(tw_feed_lane *lane, tw_era *era) {
    tw_sequence_counters counters;
    tw_sequence_read_counters(era->session.sequence, &counters);
    bool was_counted = TW_PEEK(era->is_counted);
    TW_POKE(era->is_counted, false);
    if (was_counted)
        tw_counter_add(&lane->missing,
                       tw_sequence_missing_below(era->sequence, TW_PEEK(era->true_end)));
    tw_counter_add(&lane->rejected, counters.retracted_jumps);
}

/* Whether the channel's only session so far is a few packets of one line, and so may be false. */
static bool began_doubtfully(const tw_feed_lane *lane) {
    const tw_session *first = lane->live.by_age[0];
    return first && !lane->live.by_age[1] && lane->line_count > 1 &&
           first->all.packets <= TW_REORDER_DEPTH / 4 && !tw_two_lines_have_passed(first, 0);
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
                                .stream = packet->stream,
                                .ordinal = lane->eras_opened++,
                                .sequence = sequence,
                                .lowest = packet->first,
                                .first_send_ns = packet->send_ns,
                                .all.frontier = packet->first};
    for (size_t index = 0; index < TW_LEAD_SAMPLES; index++)
        TW_POKE(era->samples[index], 0);
    TW_POKE(era->true_end, UINT64_MAX);
    era->has_false_leap = false;
    era->step_count = 0;
    memset(era->leaps, 0, sizeof era->leaps);
    if (lane->live.by_age[0] && (!began_doubtfully(lane) || packet->first <= TW_NEAR) &&
        !lane->live.framing->sessions_start_anywhere)
        tw_sequence_heartbeat(sequence, 1, arrival->ts_recv);
    return era;
}

static void confirm_era(tw_feed_lane *lane, tw_era *era) {
    tw_session *oldest = lane->live.by_age[TW_LIVE_SESSIONS - 1];
    uint32_t lines = 0;
    for (uint32_t line = 0; line < lane->line_count; line++) {
        if (lane->tentatives[line].era != era)
            continue;
        lane->tentatives[line].era = NULL;
        lane->live.of_line[line] = &era->session;
        lane->live.joined_ns[line] = lane->tentatives[line].opened_ns;
        lines++;
    }
    if (lines > 1 && began_doubtfully(lane))
        TW_POKE(era_of(lane->live.by_age[0])->is_counted, false);
    if (oldest)
        end_era(lane, era_of(oldest));
    tw_sessions_add(&lane->live, &era->session);
    TW_POKE(era->is_counted, true);
    if (!lane->has_given_stream)
        TW_POKE(lane->stream, (uint32_t)era->session.stream);
    tw_counter_add(&lane->sessions, 1);
    /* Relaxed: it only sends the other lines the slow way, where they take the lock. */
    tw_counter_add(&lane->generation, 1);
}

/* ---- Tentative sessions ---- */

static void drop_tentative(tw_feed_line *line) {
    tw_tentative *tentative = &line->lane->tentatives[line->index];
    tw_counter_add(&line->lane->rejected, tentative->era != NULL);
    tentative->era = NULL;
}

/* A new id vouches for itself when it comes again. A restart must be near, in number and time. */
static bool fits(const tw_feed_lane *lane, const tw_era *era, const tw_packet *packet,
                 tw_doubt doubt) {
    const tw_session *session = era ? &era->session : NULL, *newest = lane->live.by_age[0];
    return session && tw_same_id(session->id, packet->session) &&
           (doubt == TW_DOUBT_NEW_ID ||
            (tw_distance(session->lowest, packet->first) <= TW_NEAR &&
             tw_predates(packet, newest) ==
                 tw_predates(&(tw_packet){.send_ns = session->first_send_ns}, newest) &&
             tw_session_compare(&lane->live, session, packet, packet->first) != TW_OTHER_BYTES));
}

/* The packet follows on in its line's tentative session, even if its number would fit elsewhere. */
static bool continues_tentative(const tw_feed_line *line, const tw_packet *packet,
                                tw_placement placement) {
    const tw_feed_lane *lane = line->lane;
    const tw_tentative *tentative = &lane->tentatives[line->index];
    if (!tentative->era || !fits(lane, tentative->era, packet, placement.doubt))
        return false;
    if (!placement.session)
        return true;
    const tw_progress *progress = &placement.session->by_line[line->index];
    uint64_t due = tw_max(progress->frontier, progress->announced);
    tw_likeness likeness =
        tw_session_compare(&lane->live, placement.session, packet, packet->first);
    if (likeness == TW_SAME_BYTES)
        return false;
    if (packet->first == due)
        return packet->first == tentative->next && !tentative->contradictions &&
               tentative->packets > 1 && tentative->era->session.lowest <= 1;
    return packet->first == tentative->next ||
           ((!tentative->contradictions || likeness == TW_OTHER_BYTES) &&
            tw_distance(packet->first, tentative->next) < tw_distance(packet->first, due));
}

/* One line is enough only if no other has kept up with it, or once it has gone on for a while. */
static bool is_borne_out(const tw_feed_line *line, const tw_arrival *arrival) {
    const tw_feed_lane *lane = line->lane;
    const tw_tentative *tentative = &lane->tentatives[line->index];
    bool has_witness = false, is_joined = false;
    for (uint32_t other = 0; other < lane->line_count; other++) {
        int64_t heard_ns = TW_PEEK(lane->lines[other].shown.last_receipt_ns);
        if (other == line->index)
            continue;
        is_joined |= lane->tentatives[other].era == tentative->era;
        has_witness |= heard_ns != TW_NO_TIME && heard_ns >= tentative->left_ns - TW_LONG_WAIT_NS;
    }
    if (arrival->packet.first == tentative->era->session.lowest && arrival->packet.count)
        return false;
    return is_joined || (tentative->packets > 1 && !tentative->contradictions &&
                         (!has_witness || tentative->packets > TW_REORDER_DEPTH ||
                          arrival->ts_recv - TW_LONG_WAIT_NS > tentative->opened_ns));
}

/* A line whose first packets all differ from the session's has no stake in it. */
static bool sides_with_tentative(const tw_feed_line *line, const tw_arrival *arrival,
                                 const tw_session *session) {
    const tw_feed_lane *lane = line->lane;
    const tw_packet *packet = &arrival->packet;
    bool is_offered = false;
    for (uint32_t other = 0; other < lane->line_count; other++)
        is_offered |= other != line->index &&
                      fits(lane, lane->tentatives[other].era, packet, TW_DOUBT_RESTART);
    return is_offered && session->by_line[line->index].packets <= 1 &&
           tw_session_compare(&lane->live, session, packet, packet->first) == TW_OTHER_BYTES;
}

/* A tentative session is none if another line goes on in the live one with the very same bytes. */
static void drop_copies(tw_feed_line *line, const tw_packet *packet, const tw_session *session) {
    tw_feed_lane *lane = line->lane;
    for (uint32_t other = 0; other < lane->line_count; other++) {
        const tw_era *era = lane->tentatives[other].era;
        if (other != line->index && era &&
            packet->first == session->by_line[line->index].frontier &&
            tw_session_compare(&lane->live, &era->session, packet, packet->first) == TW_SAME_BYTES)
            drop_tentative(&lane->lines[other]);
    }
}

/* Finds or opens the session of a packet that fits none of the channel's. */
static tw_era *enter_tentative(tw_feed_line *line, const tw_arrival *arrival, tw_doubt doubt,
                               bool continues) {
    tw_feed_lane *lane = line->lane;
    tw_tentative *tentative = &lane->tentatives[line->index];
    const tw_packet *packet = &arrival->packet;
    tw_era *era = continues ? tentative->era : NULL;
    for (uint32_t other = 0; !era && other < lane->line_count; other++)
        if (other != line->index && fits(lane, lane->tentatives[other].era, packet, doubt))
            era = lane->tentatives[other].era;
    if (!era && fits(lane, tentative->era, packet, doubt))
        era = tentative->era;
    if (!era && !packet->count && doubt != TW_DOUBT_NEW_ID)
        return NULL;
    if (!era || era != tentative->era) {
        drop_tentative(line);
        int64_t left_ns = tw_later(TW_PEEK(line->shown.last_receipt_ns), 0);
        *tentative = (tw_tentative){era ? era : open_era(lane, arrival), arrival->ts_recv, left_ns};
    }
    era = tentative->era;
    /* Packets that come out of order around a restart are soon outnumbered. */
    tentative->contradictions -=
        tentative->contradictions > 0 && tentative->packets > TW_REORDER_DEPTH / 4;
    tentative->packets++;
    tentative->next = tw_max(tentative->next, packet->first + packet->count);
    if (is_borne_out(line, arrival))
        confirm_era(lane, era);
    return era;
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
    if (placement.session && packet->count && tw_predates(packet, placement.session) &&
        packet->first != placement.session->by_line[arrival->line].frontier &&
        packet->first >= placement.session->lowest &&
        tw_session_compare(&lane->live, placement.session, packet, packet->first) != TW_SAME_BYTES)
        placement.doubt = TW_DOUBT_RESTART;
    return placement;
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
    if (line->lane->tentatives[line->index].era != era_of(session))
        tw_sessions_note_line(&line->lane->live, session, arrival);
    tw_progress_advance(&session->all, packet);
    tw_progress_advance(progress, packet);
}

/* Only in the newest session, and past the numbers whose bytes are remembered. */
static void open_quick_way(tw_feed_line *line, tw_era *era, uint64_t wrapped) {
    const tw_feed_lane *lane = line->lane;
    uint64_t frontier = era->session.by_line[line->index].frontier;
    if (&era->session != lane->live.by_age[0] || line->step_end || frontier < TW_NEAR ||
        lane->tentatives[line->index].era || !tw_leaps_are_settled(line, era))
        return;
    line->due = frontier;
    line->wrapped = wrapped;
    line->id = era->session.id;
    line->generation = TW_PEEK(lane->generation);
}

/* Several PITCH units or IEX channels may share a destination. A channel that was given none keeps
 * to the one that two lines, or this line, have brought, for as long as that one is alive. */
static bool is_of_other_stream(const tw_feed_line *line, const tw_arrival *arrival) {
    const tw_feed_lane *lane = line->lane;
    const tw_session *newest = lane->live.by_age[0];
    bool is_alive = false, is_proposed = false;
    if (!newest || lane->has_given_stream || arrival->packet.stream == newest->stream)
        return false;
    for (const tw_feed_line *each = lane->lines; each < lane->lines + lane->line_count; each++) {
        const tw_era *era = lane->tentatives[each->index].era;
        is_proposed |= era && era->session.stream == arrival->packet.stream;
        is_alive |= tw_line_alive_ns(each, TW_PEEK(each->shown.last_receipt_ns)) >
                    arrival->ts_recv - TW_STREAM_SILENCE_NS;
    }
    return is_alive && !is_proposed &&
           (line->era == (const void *)newest ||
            (newest->all.packets && tw_two_lines_have_passed(newest, 0)));
}

/* Returns the era of a packet that has a number, or null for a heartbeat that fits none. */
static tw_era *find_era(tw_feed_line *line, const tw_arrival *arrival, tw_doubt *doubt) {
    tw_feed_lane *lane = line->lane;
    tw_tentative *tentative = &lane->tentatives[line->index];
    if (!lane->live.by_age[0]) {
        confirm_era(lane, open_era(lane, arrival));
        *doubt = TW_DOUBT_NEW_ID;
        return era_of(lane->live.by_age[0]);
    }
    tw_placement placement = place(lane, arrival);
    bool continues = continues_tentative(line, &arrival->packet, placement);
    if (!continues && placement.session && !tw_predates(&arrival->packet, placement.session) &&
        tw_leaps_explain(line, era_of(placement.session), arrival) &&
        placement.doubt == TW_DOUBT_RESTART)
        placement.doubt = TW_NO_DOUBT;
    if (!continues && placement.doubt == TW_NO_DOUBT &&
        sides_with_tentative(line, arrival, placement.session))
        placement.doubt = TW_DOUBT_RESTART;
    *doubt = continues ? TW_NO_DOUBT : placement.doubt;
    if (continues || tw_opens_session(placement))
        return enter_tentative(line, arrival, placement.doubt, continues);
    drop_copies(line, &arrival->packet, placement.session);
    if (tentative->era && ++tentative->contradictions > TW_REORDER_DEPTH)
        drop_tentative(line);
    return era_of(placement.session);
}

typedef struct finding {
    tw_era *era;
    uint32_t conflicts;
    bool is_progress, is_of_other_stream;
} finding;

static finding examine(tw_feed_line *line, tw_arrival *arrival) {
    tw_feed_lane *lane = line->lane;
    tw_packet *packet = &arrival->packet;
    uint64_t on_wire = packet->first;
    tw_doubt doubt;
    catch_up(line);
    if (is_of_other_stream(line, arrival))
        return (finding){.is_of_other_stream = true};
    refresh_frontiers(lane);
    if (lane->live.by_age[0])
        packet->first =
            tw_framing_unwrap(line->framing, on_wire, lane->live.by_age[0]->all.frontier);
    tw_era *era = find_era(line, arrival, &doubt);
    if (!era)
        return (finding){0};
    tw_progress *progress = &era->session.by_line[line->index];
    bool moves_on = packet->first + packet->count - (packet->count > 0) >= progress->frontier &&
                    (!packet->count || packet->first + packet->count != line->step_end);
    finding found = {era, tw_leaps_count_conflicts(era, line->framing, packet),
                     moves_on && &era->session == lane->live.by_age[0]};
    line->era = era;
    line->sequence = era->session.sequence;
    tw_leaps_note(line, era, packet);
    if (packet->count)
        note_progress(line, &era->session, arrival, doubt);
    else
        progress->announced = packet->first;
    if (era->has_false_leap)
        tw_leaps_show_end(lane, era, packet);
    if (found.is_progress && (packet->count || doubt == TW_NO_DOUBT))
        open_quick_way(line, era, packet->first - on_wire);
    tw_counter_add(&lane->conflicts, found.conflicts);
    return found;
}

static void note_life(tw_feed_line *line, bool is_progress, int64_t ts_recv, int64_t before_ns) {
    if (is_progress)
        TW_POKE(line->shown.stalled_at_ns, TW_NO_TIME);
    else
        tw_line_note_stall(line, tw_line_alive_ns(line, before_ns), ts_recv);
    TW_POKE(line->shown.last_receipt_ns, ts_recv);
}

void tw_eras_judge(tw_burst *burst, tw_feed_line *line, tw_packet *packet,
                   tw_feed_verdict *verdict) {
    tw_arrival arrival = {*packet, burst->packets[verdict->index].ts_recv, .line = line->index};
    bool is_data = packet->kind == TW_PACKET_DATA;
    verdict->first = packet->first;
    verdict->count = 0;
    verdict->status = packet->kind == TW_PACKET_HEARTBEAT ? TW_FEED_HEARTBEAT : TW_FEED_UNSEQUENCED;
    line->tally.heartbeats += packet->kind == TW_PACKET_HEARTBEAT;
    finding found = {0};
    if (packet->first > HIGHEST_NUMBER) {
        tw_feed_refuse(burst->feed, verdict, TW_FEED_MALFORMED);
    } else if (is_data || (packet->kind == TW_PACKET_HEARTBEAT && packet->first)) {
        tw_lock_acquire(&line->lane->lock);
        found = examine(line, &arrival);
        tw_lock_release(&line->lane->lock);
    }
    note_life(line, found.is_progress, arrival.ts_recv, TW_PEEK(line->shown.last_receipt_ns));
    if (found.is_of_other_stream)
        tw_feed_refuse(burst->feed, verdict, TW_FEED_NO_CHANNEL);
    tw_era *era = found.era;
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
    if (found.conflicts && !verdict->count)
        tw_feed_refuse(burst->feed, verdict, TW_FEED_CONFLICT);
}
