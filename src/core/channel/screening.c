/* A packet that is not what its line was due to bring may be corrupt, or of another session, and to
 * believe it could silence the packets that follow. So it waits here, as a suspect, until there is
 * a ruling on it. A packet that skips numbers loses no time by this, since it could not be
 * released yet. */
#include "channel/rulings.h"

/* However small the hold, a line's suspects may be this many. */
enum {
    LEAST_SUSPECTS = 4096
};

void tw_engine_reject(tw_engine *engine, const tw_arrival *arrival) {
    engine->counters.rejected += arrival->packet.count;
    /* While only one line has vouched for the session's id, it may be that id that is wrong. */
    const tw_session *newest = tw_engine_newest(engine);
    if (!newest || tw_same_id(arrival->packet.session, newest->id) || tw_two_lines_have_passed(newest, newest->lowest) || tw_sounder_lines(engine, arrival->line))
        tw_line_blame(engine, arrival->line);
    tw_engine_notify(engine, TW_NOTICE_REJECTED, arrival, arrival->packet.first);
}

static bool leaves_session(tw_doubt doubt) {
    return doubt == TW_DOUBT_NEW_ID || doubt == TW_DOUBT_RESTART || doubt == TW_DOUBT_RESUME ||
           doubt == TW_DOUBT_UNDERCUT;
}

/* ---- Acting on a ruling ---- */

/* Remembers a step ahead, in case it was wrong. A large one is not forgotten for a smaller one that
 * comes straight after it. */
static void note_leap(const tw_case *at, tw_session *session) {
    tw_leap *leap = &session->leap;
    uint64_t from = tw_max(session->all.frontier, session->announced), to = at->packet->first;
    if (to <= from || (to - from < leap->to - leap->from &&
                       session->all.packets - leap->packets_before <= TW_REORDER_DEPTH))
        return;
    *leap = (tw_leap){from, to, at->packet->send_ns, session->all.packets,
                      tw_find_witness(at->engine, at->line).is_level &&
                          tw_find_support(at) == TW_NO_SUPPORT};
}

/* Whether a whole line goes from an earlier session straight on to the next, although one other line
 * alone has brought a session between them. */
static bool passes_over_newest(const tw_case *at) {
    const tw_session *newest = tw_engine_newest(at->engine), *own = at->engine->live.of_line[at->line];
    return own && own != newest && !newest->by_line[at->line].announced &&
           tw_line_soundness(at->engine, at->line) == TW_LINE_WHOLE &&
           !tw_two_lines_have_passed(newest, newest->lowest);
}

/* Whether the only line that has carried the newest session goes on with its numbers under the run's
 * id, so that the id was wrong and no session has ended. */
static bool corrects_id(const tw_case *at) {
    tw_engine *engine = at->engine;
    const tw_session *newest = tw_engine_newest(engine);
    if (!newest || at->run->placement.doubt != TW_DOUBT_NEW_ID)
        return false;
    if (newest->has_false_id || tw_two_lines_have_passed(newest, newest->lowest))
        return newest->has_false_id && tw_same_id(newest->true_id, at->packet->session);
    for (uint32_t line = 0; line < engine->counters.line_count; line++)
        for (uint32_t index = 0; engine->live.of_line[line] == newest && index < engine->suspects[line].run_count; index++) {
            tw_case other = tw_case_of(engine, line, index);
            if (tw_same_id(other.packet->session, at->packet->session) && other.packet->first == other.head->due)
                return true;
        }
    return false;
}

/* The newest session gives way to the run's, and is in doubt if only one line ever carried it. */
static tw_session *change_session(const tw_case *at) {
    tw_engine *engine = at->engine;
    tw_session *newest = tw_engine_newest(engine), *earlier = at->run->placement.session;
    switch (at->run->placement.doubt) {
    case TW_DOUBT_RESUME:
        if (!tw_two_lines_have_passed(newest, newest->lowest))
            tw_conflicts_doubt_from(engine, newest, newest->lowest);
        newest->is_displaced = true;
        return tw_session_resume(engine, earlier, earlier->id, tw_max(earlier->next, earlier->lowest));
    case TW_DOUBT_UNDERCUT: {
        bool undercuts_leap = at->packet->first >= newest->lowest;
        tw_conflicts_doubt_from(engine, newest, undercuts_leap ? newest->leap.to : newest->lowest);
        newest->is_displaced = true;
        return tw_session_resume(engine, newest, newest->id,
                                 undercuts_leap ? newest->leap.from : at->packet->first);
    }
    default:
        if (corrects_id(at)) {
            newest->has_false_id = true;
            newest->true_id = at->packet->session;
            if (at->packet->first < newest->all.frontier)
                return newest;
            tw_conflicts_doubt_from(engine, newest, newest->lowest);
            newest->is_displaced = true;
            return tw_session_resume(engine, newest, at->packet->session, newest->all.frontier);
        }
        if (newest && at->run->began_ns - newest->opened_ns < TW_LONG_WAIT_NS &&
            ((tw_is_rival(at) && tw_find_support(at) == TW_NO_SUPPORT) || passes_over_newest(at))) {
            tw_conflicts_doubt_from(engine, newest, newest->lowest);
            newest->is_displaced = true;
        }
        return tw_session_open(engine, at->packet);
    }
}

/* Two lines have each kept to a session of their own, and nothing shows which is the live one. */
static void note_lasting_rival(const tw_case *at) {
    tw_engine *engine = at->engine;
    tw_session *newest = tw_engine_newest(engine);
    if (at->run->contradictions || at->run->last_ns - at->run->began_ns < TW_LONG_WAIT_NS ||
        engine->now_ns < engine->rival_reported_ns + TW_LONG_WAIT_NS || !tw_is_rival(at) ||
        at->packet->stream != newest->stream || tw_is_old(&at->head->arrival, newest))
        return;
    engine->rival_reported_ns = engine->now_ns;
    tw_conflicts_doubt_from(engine, newest, newest->lowest);
}

/* What only looked like a new numbering is a repeat, a conflict or a very late fill. */
static void dismiss(const tw_case *at) {
    tw_engine *engine = at->engine;
    const tw_arrival *arrival = &at->head->arrival;
    tw_session *session = at->run->placement.session;
    tw_doubt doubt = at->run->placement.doubt;
    if (doubt == TW_DOUBT_SKIP && at->packet->count == 0)
        return;
    if (tw_is_mislabelled(engine, at->head, at->run->placement)) {
        tw_engine_reject(engine, arrival);
        return;
    }
    if (tw_engine_newest(engine) && (doubt == TW_DOUBT_NEW_ID || doubt == TW_DOUBT_JUMP))
        note_lasting_rival(at);
    bool is_late = session && session->started &&
                   (doubt == TW_DOUBT_EARLIER || doubt == TW_DOUBT_UNDERCUT) &&
                   at->packet->first + at->packet->count <= session->next;
    bool is_within = session && at->packet->first >= session->lowest &&
                     (doubt == TW_DOUBT_RESTART || doubt == TW_DOUBT_OTHER_BYTES);
    if (is_late || (doubt == TW_DOUBT_RESUME && tw_release_floor(engine, session) == UINT64_MAX &&
                    at->packet->first <= session->all.frontier + TW_NEAR))
        tw_session_admit(engine, session, arrival);
    else if (!is_within || at->head->is_unreadable || tw_is_old(arrival, session))
        tw_engine_reject(engine, arrival);
    else if (doubt == TW_DOUBT_RESTART && tw_session_compare(&engine->live, session, at->packet,
                                                             at->packet->first) != TW_OTHER_BYTES)
        tw_session_admit(engine, session, arrival);
    else
        tw_conflicts_compare_only(engine, session, arrival);
}

static void note_doubted(tw_session *session, const tw_suspect *suspect);

/* If nothing shows which of two twins has the right number, both are delivered and flagged. */
static void admit(tw_engine *engine, tw_session *session, const tw_suspect *suspect, tw_twin twin) {
    const tw_arrival *arrival = &suspect->arrival;
    /* Another line's wild time must not make this line look old for good. */
    if (arrival->packet.send_ns && tw_predates(&arrival->packet, session) && tw_follows_in_time(arrival, session))
        session->first_send_ns = session->by_line[arrival->line].top_send_ns;
    tw_session_admit(engine, session, arrival);
    if (!suspect->is_in_turn)
        note_doubted(session, suspect);
    if (twin.verdict != TW_NO_TWIN)
        tw_conflicts_flag(engine, twin.session, arrival, twin.number);
    if (twin.verdict != TW_NO_TWIN && twin.verdict != TW_TWIN_IS_WRONG)
        tw_conflicts_flag(engine, session, arrival, arrival->packet.first);
}

static void note_doubted(tw_session *session, const tw_suspect *suspect) {
    const tw_packet *packet = &suspect->arrival.packet;
    for (uint64_t number = packet->first; number < packet->first + packet->count; number++) {
        tw_record *record = tw_ledger_find(&session->ledger, number);
        if (record && record->lines == 1u << suspect->arrival.line)
            record->was_out_of_turn = true;
    }
}

/* The line has gone on without the sessions that it seemed to open before this packet. */
static void contradict_earlier_openings(const tw_case *at) {
    for (uint32_t index = 0; &at->queue->runs[index] != at->run; index++) {
        tw_case earlier = tw_case_of(at->engine, at->line, index);
        earlier.run->contradictions += !earlier.run->contradictions && tw_opens_session(tw_find_doubt(at->engine, earlier.head));
    }
}

/* Carries out a ruling on the run's first packet. Returns whether the run has more. */
static bool resolve(const tw_case *at, tw_ruling ruling) {
    tw_engine *engine = at->engine;
    tw_session *session = at->run->placement.session;
    /* What is admitted counts as life at the time when it came, which later news must outlast. */
    int64_t *times[] = {&engine->counters.fresh_ns, &engine->counters.lines[at->line].alive_ns,
                        session ? &session->grown_ns : &engine->counters.fresh_ns};
    int64_t before_ns[] = {*times[0], *times[1], *times[2]};
    engine->waiting_since_ns = at->head->since_ns;
    at->run->is_trusted = ruling == TW_RULING_BELIEVE;
    bool taints_run = !at->head->is_unreadable && at->packet->count && at->run->placement.doubt != TW_DOUBT_RESUME && !at->run->is_only_copy;
    at->run->is_discredited = !at->run->is_trusted && (taints_run || (at->run->is_discredited && at->run->contradictions));
    tw_twin twin = tw_find_twin(engine, at->head, at->run->placement);
    if (ruling == TW_RULING_BELIEVE) {
        if (leaves_session(at->run->placement.doubt))
            session = change_session(at);
        else
            note_leap(at, session);
        at->run->is_only_copy = false;
        uint64_t conflicts = engine->counters.conflicts;
        admit(engine, session, at->head, twin);
        contradict_earlier_openings(at);
        if (engine->counters.conflicts != conflicts && tw_sounder_lines(engine, at->line)) {
            at->run->is_trusted = false;
            at->run->is_discredited = true;
        }
        if (engine->counters.conflicts == conflicts && engine->histories[at->line].due == at->packet->first + at->packet->count)
            engine->histories[at->line].was_in_turn = true;
    } else {
        dismiss(at);
        if (twin.verdict > TW_TWIN_IS_RIGHT)
            tw_conflicts_flag(engine, twin.session, &at->head->arrival, twin.number);
    }
    for (size_t index = 0; index < TW_COUNT_OF(times); index++)
        *times[index] = tw_later(*times[index], before_ns[index]);
    engine->waiting_since_ns = engine->now_ns;
    engine->suspect_count--;
    return tw_suspects_remove_head(at->queue, at->run);
}

/* ---- Reviews ---- */

static void place_runs(tw_engine *engine) {
    for (uint32_t line = 0; line < engine->counters.line_count; line++)
        for (uint32_t index = 0; index < engine->suspects[line].run_count; index++) {
            tw_case at = tw_case_of(engine, line, index);
            at.run->placement = tw_find_doubt(engine, at.head);
        }
}

/* Before there is any session: whether the run is the end of one that came before the chosen run's.
 */
static bool precedes_first(const tw_case *at, const tw_case *chosen) {
    tw_engine *engine = at->engine;
    for (uint32_t line = 0; line < engine->counters.line_count; line++)
        if (engine->suspects[line].run_count &&
            engine->suspects[line].runs[0].began_ns < at->run->began_ns)
            return false;
    uint64_t send_ns = at->packet->send_ns;
    bool was_just_before = send_ns && chosen->packet->send_ns - send_ns <= TW_SECOND_NS &&
                           at->line == chosen->line && at->run->contradictions;
    return tw_is_followed(at) && chosen->packet->first <= 1 &&
           (at->packet->first > 1 || was_just_before) &&
           at->run->began_ns < chosen->run->began_ns && !tw_runs_agree(at, chosen);
}

/* What a line brought before a new session must be settled before that session opens. Returns true,
 * having settled one such packet, or false if there is none. */
static bool settle_earlier(const tw_case *chosen) {
    tw_engine *engine = chosen->engine;
    for (uint32_t line = 0; line < engine->counters.line_count; line++) {
        for (uint32_t index = 0; index < engine->suspects[line].run_count; index++) {
            tw_case at = tw_case_of(engine, line, index);
            tw_doubt doubt = at.run->placement.doubt;
            bool opens = tw_opens_session(at.run->placement);
            if (at.run == chosen->run || (tw_sounder_lines(engine, at.line) >> chosen->line & 1 && tw_line_soundness(engine, at.line) == TW_LINE_FALSE))
                break;
            /* It has some of the chosen run's bytes, so it is of the new session too. */
            if (!opens && at.run->is_echoed && chosen->run->is_echoed && at.run->began_ns >= chosen->run->began_ns)
                break;
            if (doubt == TW_DOUBT_SKIP || doubt == TW_DOUBT_JUMP || doubt == TW_NO_DOUBT ||
                doubt == TW_DOUBT_UNREADABLE) {
                bool is_lone_jump = doubt == TW_DOUBT_JUMP && !tw_is_followed(&at) &&
                                    tw_find_support(&at) == TW_NO_SUPPORT;
                resolve(&at, is_lone_jump ? TW_RULING_DISMISS : tw_rule(&at, TW_LAST_CHANCE));
                return true;
            }
            if (!opens || tw_sounder_lines(engine, at.line) >> chosen->line & 1 || at.run->has_twin || at.head->is_unreadable ||
                (at.run->contradictions && tw_engine_newest(engine)))
                continue;
            if (at.run->began_ns <= chosen->run->began_ns &&
                (tw_engine_newest(engine) ? tw_rule(&at, TW_LAST_CHANCE) == TW_RULING_BELIEVE
                                          : precedes_first(&at, chosen))) {
                resolve(&at, TW_RULING_BELIEVE);
                return true;
            }
            if (tw_runs_agree(&at, chosen))
                break;
        }
    }
    return false;
}

/* Once a packet is believed, so are those of its run that are then in no doubt. */
static void act(tw_case at, tw_ruling ruling) {
    if (ruling == TW_RULING_BELIEVE && tw_opens_session(at.run->placement) && settle_earlier(&at))
        return;
    while (resolve(&at, ruling) && at.run->is_trusted) {
        at = tw_case_of(at.engine, at.line, (uint32_t)(at.run - at.queue->runs));
        at.run->placement = tw_find_doubt(at.engine, at.head);
        if (at.run->placement.doubt != TW_NO_DOUBT ||
            tw_is_mislabelled(at.engine, at.head, at.run->placement))
            break;
    }
}

/* What is in no doubt goes first, and then what is believed, since each is evidence about the rest.
 */
static int rank(const tw_case *at, tw_ruling ruling) {
    return ruling == TW_RULING_BELIEVE ? 1 + (at->run->placement.doubt == TW_NO_DOUBT) : 0;
}

static bool goes_before(const tw_case *at, tw_ruling ruling, const tw_case *other,
                        tw_ruling other_ruling) {
    int lead = rank(at, ruling) - rank(other, other_ruling);
    if (ruling == other_ruling && at->line != other->line && tw_line_soundness(at->engine, at->line) != tw_line_soundness(at->engine, other->line))
        return tw_line_soundness(at->engine, at->line) > tw_line_soundness(at->engine, other->line);
    return lead ? lead > 0 : at->head->since_ns < other->head->since_ns;
}

/* Returns false if no run has a ruling. */
static bool act_on_one(tw_engine *engine, tw_urgency urgency) {
    tw_case best = {0};
    tw_ruling best_ruling = TW_RULING_WAIT;
    place_runs(engine);
    engine->review_ns = INT64_MAX;
    engine->suspects_loss = false;
    for (uint32_t line = 0; line < engine->counters.line_count; line++) {
        for (uint32_t index = 0; index < engine->suspects[line].run_count; index++) {
            tw_case at = tw_case_of(engine, line, index);
            tw_ruling ruling = tw_rule(&at, urgency);
            if (ruling == TW_RULING_WAIT)
                continue;
            if (!best.run || goes_before(&at, ruling, &best, best_ruling)) {
                best = at;
                best_ruling = ruling;
            }
        }
    }
    if (best.run)
        act(best, best_ruling);
    return best.run != NULL;
}

void tw_suspects_review(tw_engine *engine) {
    while (act_on_one(engine, TW_CAN_WAIT))
        continue;
}

void tw_suspects_settle_all(tw_engine *engine) {
    do
        tw_suspects_review(engine);
    while (act_on_one(engine, TW_LAST_CHANCE));
}

/* ---- Arrivals ---- */

static tw_suspect describe(const tw_engine *engine, const tw_arrival *arrival) {
    const tw_session *session = engine->live.of_line[arrival->line];
    return (tw_suspect){*arrival, engine->now_ns,
                        session ? session->by_line[arrival->line].frontier : 0,
                        session ? session->ordinal : 0,
                        arrival->packet.count ? tw_checksum_first_unit(engine->config.framing, &arrival->packet) : 0,
                        .is_unreadable = !tw_engine_can_read(engine, &arrival->packet)};
}

static tw_likeness likeness_of(const tw_engine *engine, const tw_packet *packet,
                               tw_placement placement) {
    return placement.session
               ? tw_session_compare(&engine->live, placement.session, packet, packet->first)
               : TW_NOT_REMEMBERED;
}

/* A packet that follows on from a suspect shares its doubt, wherever its number would fit. */
static bool continues_last_run(tw_engine *engine, const tw_arrival *arrival,
                               tw_placement placement) {
    uint32_t runs = engine->suspects[arrival->line].run_count;
    if (runs == 0)
        return false;
    tw_case last = tw_case_of(engine, arrival->line, runs - 1);
    const tw_session *session = last.run->placement.session;
    uint64_t first = arrival->packet.first;
    if (last.run->placement.doubt == TW_DOUBT_OTHER_BYTES && first == session->by_line[arrival->line].frontier)
        return false;
    /* Nothing yet sets a run of mere copies apart from a repeat, so it holds up no new number. */
    if (last.run->is_only_copy && session && first >= session->lowest && first < TW_NEAR && likeness_of(engine, &arrival->packet, placement) == TW_NOT_REMEMBERED)
        return false;
    /* A restart that its sending times bear out goes on across a loss. */
    bool may_skip = last.run->placement.doubt == TW_DOUBT_RESTART && last.run->packets > 1 &&
                    last.packet->send_ns > last.run->placement.session->all.top_send_ns && !last.run->is_only_copy;
    return !last.run->contradictions && (arrival->packet.first == last.run->end_number || (may_skip && arrival->packet.first > last.run->end_number)) &&
           tw_same_id(arrival->packet.session, last.packet->session) &&
           (last.run->placement.doubt == TW_DOUBT_RESTART || last.run->placement.doubt == TW_DOUBT_OTHER_BYTES ||
            likeness_of(engine, &arrival->packet, placement) != TW_SAME_BYTES);
}

/* Before there is a session, a line contradicts itself by going back, or by changing its id. */
static void note_first_contradictions(tw_engine *engine, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    for (uint32_t index = 0; index < engine->suspects[arrival->line].run_count; index++) {
        tw_case at = tw_case_of(engine, arrival->line, index);
        at.run->contradictions +=
            packet->first < at.run->end_number || !tw_same_id(packet->session, at.packet->session);
    }
}

/* A step ahead is contradicted when its line goes on below it; anything else, when its line goes on
 * in the newest session. */
static void note_contradictions(tw_engine *engine, const tw_arrival *arrival,
                                tw_placement placement) {
    const tw_session *session = placement.session;
    const tw_packet *packet = &arrival->packet;
    if (!tw_engine_newest(engine)) {
        note_first_contradictions(engine, arrival);
        return;
    }
    if (!session || leaves_session(placement.doubt))
        return;
    bool fills_hole = packet->count && placement.doubt == TW_NO_DOUBT &&
                      packet->first >= tw_release_floor(engine, session) &&
                      !tw_ledger_find(&session->ledger, packet->first);
    if (packet->first < session->by_line[arrival->line].frontier && !fills_hole)
        return;
    bool goes_on = placement.doubt != TW_DOUBT_JUMP && placement.doubt != TW_DOUBT_OTHER_BYTES &&
                   (session == tw_engine_newest(engine) || packet->count);
    for (uint32_t index = 0; index < engine->suspects[arrival->line].run_count; index++) {
        tw_case at = tw_case_of(engine, arrival->line, index);
        tw_doubt doubt = at.run->placement.doubt;
        if (doubt == TW_DOUBT_RESTART && packet->first == at.run->end_number && packet->first != session->by_line[arrival->line].frontier)
            continue;
        if (doubt == TW_DOUBT_SKIP || doubt == TW_DOUBT_JUMP || doubt == TW_NO_DOUBT)
            at.run->contradictions += packet->first < (packet->count ? at.packet->first : at.run->end_number);
        else if (doubt == TW_DOUBT_RESUME || doubt == TW_DOUBT_UNDERCUT)
            at.run->contradictions +=
                session == tw_engine_newest(engine) && goes_on && packet->first >= session->lowest;
        else
            at.run->contradictions += goes_on;
        /* Packets may be reordered, but a heartbeat says that nothing higher has been sent. */
        at.run->is_discredited |= !packet->count && at.run->contradictions && packet->first < at.run->end_number && packet->first >= session->all.frontier;
        if (at.run->contradictions && doubt != TW_DOUBT_SKIP && doubt != TW_NO_DOUBT)
            tw_line_distrust(engine, arrival->line);
    }
}

static void keep(tw_engine *engine, const tw_suspect *suspect, tw_placement placement,
                 bool starts_run) {
    tw_suspect_queue *queue = &engine->suspects[suspect->arrival.line];
    tw_suspect *copy = tw_suspects_add(queue, suspect, starts_run, &engine->config.allocator);
    if (!copy) {
        engine->failure = TW_NO_MEMORY;
        return;
    }
    engine->suspect_count++;
    engine->pushed = &copy->arrival;
    tw_case at = tw_case_of(engine, suspect->arrival.line, queue->run_count - 1);
    tw_likeness likeness = likeness_of(engine, &copy->arrival.packet, placement);
    if (starts_run) {
        at.run->placement = placement;
        at.run->sessions_before = engine->counters.sessions;
        at.run->unique_before = engine->counters.unique;
        at.run->is_only_copy = placement.doubt == TW_DOUBT_RESTART && likeness == TW_SAME_BYTES;
    }
    at.run->is_only_copy &= likeness != TW_OTHER_BYTES || tw_ledger_has_rival(&placement.session->ledger, copy->arrival.packet.first, copy->checksum);
    at.run->is_echoed |= likeness == TW_SAME_BYTES && at.run->placement.doubt == TW_DOUBT_OTHER_BYTES;
    if (likeness != TW_SAME_BYTES)
        tw_compare_suspects(&at, copy);
    if (tw_opens_session(at.run->placement) || at.run->placement.doubt == TW_DOUBT_OTHER_BYTES)
        tw_compare_openings(&at, &copy->arrival.packet);
}

static bool has_room(const tw_engine *engine, const tw_arrival *arrival, bool starts_run) {
    const tw_engine_config *config = &engine->config;
    const tw_suspect_queue *queue = &engine->suspects[arrival->line];
    size_t most_bytes =
        tw_max(config->allocator.allocate ? config->hold_bytes : 0, TW_SUSPECT_ROOM / 2);
    return queue->run_count + starts_run <= TW_MOST_RUNS &&
           queue->packets < tw_max(config->hold_packets, LEAST_SUSPECTS) &&
           tw_suspects_have_room(queue, &arrival->packet, most_bytes);
}

/* The line's oldest run is settled. But if that seems to open a session, and was only reordered, a
 * later one may open the session for it. */
static void make_room(tw_engine *engine, uint8_t line) {
    if (!tw_engine_newest(engine)) {
        act_on_one(engine, TW_LAST_CHANCE);
        tw_suspects_review(engine);
        return;
    }
    place_runs(engine);
    tw_case oldest = tw_case_of(engine, line, 0), at = oldest;
    for (uint32_t index = 1; (at.run->contradictions || !tw_opens_session(at.run->placement)) &&
                             tw_opens_session(oldest.run->placement) && index < at.queue->run_count;
         index++)
        at = tw_case_of(engine, line, index);
    if (tw_opens_session(at.run->placement) && tw_rule(&at, TW_OUT_OF_ROOM) == TW_RULING_BELIEVE)
        act(at, TW_RULING_BELIEVE);
    else
        act(oldest, tw_rule(&oldest, TW_OUT_OF_ROOM));
    tw_suspects_review(engine);
}

/* Several PITCH units or IEX channels may share a destination. The engine keeps to the one that it
 * is sure of, for as long as that one is alive. */
static bool is_of_other_stream(const tw_engine *engine, const tw_packet *packet) {
    const tw_session *newest = tw_engine_newest(engine);
    return newest && packet->stream != newest->stream &&
           engine->counters.fresh_ns + TW_STREAM_SILENCE_NS > engine->now_ns &&
           (newest->all.packets > TW_REORDER_DEPTH ||
            tw_two_lines_have_passed(newest, newest->lowest));
}

void tw_suspects_screen(tw_engine *engine, const tw_arrival *arrival) {
    engine->finding.is_of_other_stream = is_of_other_stream(engine, &arrival->packet);
    /* Every feed numbers its messages from 1. */
    if (engine->finding.is_of_other_stream || arrival->packet.first == 0) {
        tw_engine_reject(engine, arrival);
        return;
    }
    tw_suspect suspect = describe(engine, arrival);
    tw_line_follow(engine, &suspect);
    for (uint32_t line = 0; engine->distrusted_lines >> line; line++)
        if (engine->histories[line].distrusted_until_ns <= engine->now_ns)
            engine->distrusted_lines &= ~(1u << line);
    tw_placement placement;
    bool starts_run;
    for (;; make_room(engine, arrival->line)) {
        placement = tw_find_doubt(engine, &suspect);
        starts_run = !continues_last_run(engine, arrival, placement);
        if ((starts_run && placement.doubt == TW_NO_DOUBT) || has_room(engine, arrival, starts_run))
            break;
    }
    tw_twin twin = starts_run ? tw_find_twin(engine, &suspect, placement) : (tw_twin){0};
    if (twin.verdict == TW_TWIN_IS_RIGHT && !(placement.doubt == TW_DOUBT_SKIP && suspect.is_first_flaw)) {
        tw_engine_reject(engine, arrival);
        return;
    }
    if (starts_run) {
        note_contradictions(engine, arrival, placement);
        /* That may have put the line on probation. */
        if (placement.doubt == TW_NO_DOUBT && engine->distrusted_lines && has_room(engine, arrival, true))
            placement = tw_find_doubt(engine, &suspect);
    }
    if (starts_run && placement.doubt == TW_NO_DOUBT) {
        engine->pushed = engine->pushed == arrival ? &suspect.arrival : engine->pushed;
        admit(engine, placement.session, &suspect, twin);
        engine->histories[arrival->line].was_in_turn = twin.verdict == TW_NO_TWIN;
    } else
        keep(engine, &suspect, placement, starts_run);
    if (engine->suspect_count)
        tw_suspects_review(engine);
}
