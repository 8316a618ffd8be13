/* A whole line never skips a number, never goes back, and begins each session at its start. So a
 * line that does one of those things is damaged, or shares a loss with the others, and it is not
 * believed over a witness that says otherwise. A witness that stays silent is waited for briefly.
 */
#include "channel/rulings.h"

enum {
    /* A packet whose very bytes the session has is most likely a stray copy, and goes sooner. */
    CONTRADICTIONS_TO_DISMISS = 256,
    CONTRADICTIONS_TO_DISMISS_COPY = 16,
    /* More packets than this wait for a hole in the hold buffer, whose limits then apply. */
    MOST_BEHIND_SKIP = 1000
};

typedef struct hearing {
    const tw_case *at;
    tw_engine *engine;
    const tw_suspect_run *run;
    const tw_session *newest;
    tw_urgency urgency;
    tw_witness witness;
    int64_t since_ns, last_ns; /* when the packet came, and its line's latest doubtful one */
    int64_t hold_ns;
    uint32_t sounder_lines;
    bool is_old; /* it was sent before the newest session began */
} hearing;

/* If the time has not come, the run is reviewed again when it has. */
static bool has_come(const hearing *of, int64_t time_ns) {
    if (time_ns > of->engine->now_ns && time_ns < of->engine->review_ns)
        of->engine->review_ns = time_ns;
    return time_ns <= of->engine->now_ns;
}

static bool has_waited(const hearing *of, int64_t since_ns, int64_t wait_ns) {
    return of->urgency != TW_CAN_WAIT || has_come(of, since_ns + tw_later(wait_ns, of->hold_ns));
}

static tw_ruling believe_if(bool is_so) {
    return is_so ? TW_RULING_BELIEVE : TW_RULING_WAIT;
}

/* In a capture one packet alone proves nothing, since there is time to see the next. */
static bool lone_packet_has_waited(const hearing *of, int64_t wait_ns) {
    return of->urgency != TW_CAN_WAIT ||
           (of->engine->config.is_live && has_waited(of, of->since_ns, wait_ns));
}

static bool is_borne_out(const hearing *of) {
    tw_support support = tw_find_support(of->at);
    return support == TW_SECONDED || (support == TW_SAME_PACKET && lone_packet_has_waited(of, 0));
}

/* A contradicted packet is kept for a while, since its line may only have reordered it. */
static tw_ruling let_expire(const hearing *of) {
    uint32_t most =
        of->run->is_only_copy ? CONTRADICTIONS_TO_DISMISS_COPY : CONTRADICTIONS_TO_DISMISS;
    /* Files may be stamped by different clocks, so there the feed itself must move on too. */
    bool has_moved_on = of->engine->config.is_live || of->urgency != TW_CAN_WAIT || of->engine->counters.unique - of->run->unique_before > TW_REORDER_DEPTH;
    return of->run->contradictions >= most || (has_moved_on && has_waited(of, of->since_ns, TW_LONG_WAIT_NS))
               ? TW_RULING_DISMISS
               : TW_RULING_WAIT;
}

/* What a sounder line has in doubt is settled first, since it is evidence about this line. */
static bool defers_to_sounder_line(const hearing *of) {
    for (uint32_t line = 0; of->sounder_lines >> line; line++)
        if (of->sounder_lines >> line & 1 && of->engine->suspects[line].packets)
            return !has_waited(of, of->since_ns, TW_LONG_WAIT_NS);
    return false;
}

/* ---- Within the session ---- */

/* By an id or by a time, that is. */
static bool names_its_session(const tw_packet *packet) {
    return packet->session.low || packet->send_ns;
}

/* A true packet under a wrong number is found out as soon as its twin comes. A heartbeat has no
 * twin, and a packet with neither a session id nor a time may be another session's. */
static int64_t wait_for_skip(const hearing *of) {
    const tw_packet *packet = of->at->packet;
    if ((!packet->count && of->run->packets == 1) ||
        of->engine->histories[of->at->line].distrusted_until_ns > of->since_ns ||
        (of->sounder_lines && ((of->run->packets == 1 && of->witness.spoke_ns >= of->since_ns) || !of->at->head->due || tw_line_is_unreliable(of->engine, of->at->line))))
        return TW_LONG_WAIT_NS;
    return names_its_session(packet) ? 0 : TW_SHORT_WAIT_NS;
}

static tw_ruling rule_on_skip(const hearing *of) {
    const tw_suspect_run *run = of->run;
    const tw_witness *witness = &of->witness;
    bool is_heartbeat = of->at->packet->count == 0;
    if (is_heartbeat && run->contradictions)
        return TW_RULING_DISMISS;
    if (tw_judge_suspect_twin(of->engine, of->at->head) == TW_TWIN_IS_UNDECIDED && !has_waited(of, of->since_ns, TW_LONG_WAIT_NS))
        return TW_RULING_WAIT;
    if (is_borne_out(of))
        return TW_RULING_BELIEVE;
    if ((run->contradictions && run->is_discredited) || tw_find_twin(of->engine, of->at->head, run->placement).session)
        return let_expire(of);
    if (run->contradictions >= CONTRADICTIONS_TO_DISMISS)
        return TW_RULING_DISMISS;
    bool is_followed = tw_is_followed(of->at);
    if (!witness->exists && run->contradictions && of->engine->config.is_live && of->urgency == TW_CAN_WAIT && !is_followed)
        return let_expire(of);
    if (!witness->exists)
        return believe_if(is_followed || (run->contradictions <= TW_REORDER_DEPTH &&
                                          lone_packet_has_waited(of, 0)));
    bool is_denied = witness->says_no_more && witness->spoke_ns + of->hold_ns >= of->last_ns;
    if (is_heartbeat && is_denied && witness->spoke_ns > of->since_ns + TW_SHORT_WAIT_NS)
        return TW_RULING_DISMISS;
    if (of->is_old || run->is_discredited)
        return let_expire(of);
    if (of->urgency == TW_OUT_OF_ROOM ||
        (!run->contradictions &&
         of->at->queue->packets > tw_min(of->engine->config.hold_packets, MOST_BEHIND_SKIP)))
        return believe_if(run->contradictions <= TW_REORDER_DEPTH);
    if (of->urgency == TW_LAST_CHANCE)
        return believe_if(!witness->is_level ||
                          !(run->contradictions || is_denied || tw_is_on_probation(of->engine, of->at->line) ||
                            witness->spoke_ns > of->last_ns + TW_LONG_WAIT_NS));
    if (run->contradictions)
        return witness->is_level ? let_expire(of) : TW_RULING_WAIT;
    if (is_denied || witness->spoke_ns > of->last_ns + of->hold_ns)
        return TW_RULING_WAIT;
    return believe_if((is_followed || of->engine->config.is_live) &&
                      has_waited(of, tw_later(of->since_ns, witness->spoke_ns), wait_for_skip(of)));
}

/* The doubt has gone. But a packet that the numbering has only just reached could still displace
 * the true one, so that needs to have happened as promptly as the filling of a hole does. */
static tw_ruling rule_on_cleared(const hearing *of) {
    const tw_packet *packet = of->at->packet;
    if (of->run->is_discredited && of->run->contradictions && packet->first + packet->count > of->run->placement.session->all.frontier)
        return let_expire(of);
    if (of->run->is_trusted || (!of->witness.exists && !of->run->is_discredited) || of->run->placement.session != of->newest ||
        packet->first + packet->count <= of->newest->all.frontier)
        return TW_RULING_BELIEVE;
    bool waited_for_session =
        !of->run->contradictions && of->run->sessions_before <= of->newest->ordinal;
    if (!of->run->is_discredited && !(of->sounder_lines && (of->run->contradictions || !names_its_session(packet))) &&
        (of->engine->now_ns - of->since_ns <= of->hold_ns || waited_for_session))
        return TW_RULING_BELIEVE;
    return rule_on_skip(of);
}

/* It lies below the first number seen, while the session's start is still open. */
static tw_ruling rule_on_earlier(const hearing *of) {
    if (of->is_old && of->witness.exists)
        return TW_RULING_DISMISS;
    if (of->run->end_number >= of->newest->lowest &&
        !(of->run->contradictions && of->run->has_twin))
        return TW_RULING_BELIEVE;
    bool is_near = of->run->end_number + TW_NEAR >= of->newest->lowest;
    bool goes_on = tw_is_followed(of->at) && of->engine->now_ns - of->last_ns <= of->hold_ns;
    if (is_near || goes_on)
        return believe_if(has_waited(of, of->newest->opened_ns, 0));
    return has_waited(of, of->since_ns, 0) ? TW_RULING_DISMISS : TW_RULING_WAIT;
}

/* It waits in case its twin shows that only its number is wrong. A line's very first packet may
 * still be in its turn, and is then admitted like any other that is in conflict. */
static tw_ruling rule_on_other_bytes(const hearing *of) {
    const tw_session *session = of->run->placement.session;
    if (of->is_old || of->at->head->is_unreadable)
        return TW_RULING_DISMISS;
    bool opens_line = (!of->at->head->due || of->at->head->due_session < session->ordinal) && of->at->packet->first == session->lowest && !of->run->is_discredited &&
                      (of->run->is_echoed || !of->run->contradictions);
    if (!(opens_line && of->run->is_echoed) && !has_waited(of, of->since_ns, 0))
        return TW_RULING_WAIT;
    /* Unless something speaks against this line, it may be the other that is wrong. */
    bool is_as_good = !of->sounder_lines && !of->run->contradictions && !of->run->is_discredited;
    return opens_line || is_as_good ? TW_RULING_BELIEVE : TW_RULING_DISMISS;
}

/* ---- Leaving the numbering ---- */

bool tw_is_rival(const tw_case *at) {
    const tw_session *newest = tw_engine_newest(at->engine);
    const tw_progress *progress = &newest->by_line[at->line];
    return !at->engine->live.of_line[at->line] && !progress->announced &&
           !tw_two_lines_have_passed(newest, newest->lowest);
}

bool tw_is_clean_start(const tw_case *at) {
    return at->packet->first <= 1 || (at->engine->config.framing->sessions_start_anywhere &&
                                      at->packet->first != at->head->due);
}

/* Whether the run's line has sent more than there was to support what it would overturn. */
static bool outweighs(const hearing *of) {
    const tw_session *newest = of->newest;
    bool undercuts_leap =
        of->run->placement.doubt == TW_DOUBT_UNDERCUT && of->at->packet->first >= newest->lowest;
    return of->at->queue->packets >
           newest->all.packets - (undercuts_leap ? newest->leap.packets_before : 0);
}

/* Whether a whole line could have sent the run. */
static bool is_plausible(const hearing *of) {
    const tw_session *session = of->run->placement.session;
    const tw_packet *packet = of->at->packet;
    if (of->is_old || (of->witness.exists && of->sounder_lines && of->witness.is_level))
        return false;
    switch (of->run->placement.doubt) {
    case TW_DOUBT_RESUME:
        return outweighs(of) || (packet->first == session->next &&
                                 tw_two_lines_have_passed(session, session->lowest) &&
                                 !tw_two_lines_have_passed(of->newest, 0));
    case TW_DOUBT_UNDERCUT:
        return outweighs(of);
    case TW_DOUBT_JUMP:
        return tw_is_rival(of->at) && outweighs(of);
    default:
        if (packet->stream != of->newest->stream)
            return outweighs(of);
        /* A line that began together with the newest session brings no successor to it. */
        if (tw_is_rival(of->at) && of->run->began_ns < of->newest->opened_ns + of->hold_ns)
            return outweighs(of);
        return tw_is_clean_start(of->at) || (tw_is_rival(of->at) && outweighs(of));
    }
}

/* Of two runs with the same bytes, the one that its line keeps to is the true one. */
static bool yields_to_twin(const hearing *of) {
    for (uint32_t line = 0; of->run->has_twin && line < of->engine->counters.line_count; line++) {
        const tw_suspect_queue *queue = &of->engine->suspects[line];
        for (uint32_t index = 0; line != of->at->line && index < queue->run_count; index++) {
            const tw_suspect_run *twin = &queue->runs[index];
            if (twin->first_checksum == of->run->first_checksum &&
                (twin->packets > of->run->packets ||
                 (twin->packets == of->run->packets &&
                  !has_waited(of, of->since_ns, TW_LONG_WAIT_NS))))
                return true;
        }
    }
    return false;
}

/* Silence is no evidence for what a whole line would not send: its line must keep to it. */
static bool has_persisted(const hearing *of, int64_t denied_ns) {
    if (of->urgency == TW_OUT_OF_ROOM)
        return !of->is_old &&
               of->engine->now_ns - tw_later(of->run->began_ns, denied_ns) >= of->hold_ns;
    return of->last_ns - tw_later(of->run->began_ns, denied_ns) >= TW_LONG_WAIT_NS;
}

static tw_ruling rule_with_witness(const hearing *of, bool is_followed) {
    const tw_packet *packet = of->at->packet;
    tw_doubt doubt = of->run->placement.doubt;
    uint64_t top_send_ns = of->newest->all.top_send_ns;
    uint64_t ts_recv = (uint64_t)of->at->head->arrival.ts_recv;
    if (is_followed && top_send_ns && packet->send_ns > top_send_ns + TW_SECOND_NS &&
        tw_distance(packet->send_ns, ts_recv) < tw_distance(top_send_ns, ts_recv) &&
        tw_is_rival(of->at) && !of->run->has_twin)
        return believe_if(has_waited(of, of->since_ns, 0));
    /* A line that lags may still heartbeat in a session that has ended, but cannot add to it. */
    bool could_be_whole = is_plausible(of);
    int64_t denied_ns = could_be_whole ? of->newest->grown_ns : of->witness.spoke_ns;
    /* Nor does it deny anything while it works up to where the run's own line had got to. */
    if (of->urgency == TW_CAN_WAIT && !of->is_old && tw_is_clean_start(of->at) && of->newest->all.frontier <= of->at->head->line_had_reached && of->newest->grown_ns > of->since_ns)
        return believe_if(could_be_whole && is_followed && of->newest->all.frontier == of->at->head->line_had_reached && has_waited(of, denied_ns, TW_SHORT_WAIT_NS));
    bool is_denied = denied_ns > (of->sounder_lines ? of->since_ns : of->last_ns) + of->hold_ns;
    if (of->urgency == TW_OUT_OF_ROOM && denied_ns > of->run->began_ns + of->hold_ns)
        return TW_RULING_DISMISS;
    if (of->urgency == TW_OUT_OF_ROOM && doubt != TW_DOUBT_JUMP && !of->is_old &&
        packet->first <= TW_NEAR)
        return TW_RULING_BELIEVE;
    if (is_denied || denied_ns > of->since_ns + TW_LONG_WAIT_NS)
        return let_expire(of);
    if (could_be_whole && !is_followed)
        return believe_if(lone_packet_has_waited(of, doubt == TW_DOUBT_RESTART ? TW_LONG_WAIT_NS
                                                                               : TW_SHORT_WAIT_NS));
    if (could_be_whole)
        return believe_if(has_waited(of, tw_later(of->since_ns, denied_ns), TW_SHORT_WAIT_NS));
    /* At the very end, a loss that was flagged in vain is better than one that nothing shows. */
    if (of->urgency == TW_LAST_CHANCE && !of->is_old && !of->witness.says_no_more)
        return believe_if(doubt == TW_DOUBT_JUMP ? is_followed || denied_ns <= of->since_ns
                                                 : of->at->queue->packets > TW_REORDER_DEPTH);
    return believe_if(is_followed && has_persisted(of, denied_ns));
}

static tw_ruling rule_without_witness(const hearing *of, bool is_followed) {
    const tw_packet *packet = of->at->packet;
    tw_doubt doubt = of->run->placement.doubt;
    bool could_be_whole = is_plausible(of);
    bool is_unlikely = doubt == TW_DOUBT_RESUME || doubt == TW_DOUBT_UNDERCUT ||
                       packet->stream != of->newest->stream;
    if (of->newest->grown_ns > of->last_ns + of->hold_ns)
        return let_expire(of);
    if (is_unlikely && could_be_whole)
        return believe_if(has_waited(of, of->since_ns, TW_SHORT_WAIT_NS));
    if (is_unlikely || (of->is_old && of->urgency != TW_LAST_CHANCE))
        return believe_if(is_followed && has_persisted(of, of->newest->grown_ns));
    if (is_followed)
        return believe_if(could_be_whole || has_waited(of, of->since_ns, 0));
    if (of->urgency != TW_CAN_WAIT)
        return believe_if(could_be_whole ||
                          (of->urgency == TW_LAST_CHANCE &&
                           (doubt != TW_DOUBT_RESTART || packet->first <= TW_NEAR)));
    return believe_if(
        could_be_whole &&
        lone_packet_has_waited(of, doubt == TW_DOUBT_RESTART ? TW_LONG_WAIT_NS : TW_SHORT_WAIT_NS));
}

/* Whether the run has led on to new numbers that another line has brought with the same bytes. Then
 * it was a replay, and no restart. */
static bool has_rejoined(const hearing *of) {
    const tw_session *session = of->run->placement.session;
    return of->run->placement.doubt == TW_DOUBT_RESTART && of->run->last_checksum &&
           of->run->end_number > session->by_line[of->at->line].frontier &&
           tw_ledger_compare(&session->ledger, of->run->end_number - 1, of->run->last_checksum) ==
               TW_SAME_BYTES;
}

/* For a jump, a new session, or a return to what had been left. */
static tw_ruling rule_on_departure(const hearing *of) {
    tw_doubt doubt = of->run->placement.doubt;
    if (of->run->is_echoed && of->run->sessions_before > of->newest->ordinal && !has_rejoined(of) && tw_opens_session(of->run->placement) && !of->run->is_only_copy &&
        !of->is_old && (of->run->packets > 1 || of->run->contradictions) && tw_is_clean_start(of->at))
        return TW_RULING_BELIEVE;
    if (of->run->contradictions)
        return let_expire(of);
    if (has_rejoined(of))
        return TW_RULING_DISMISS;
    if (of->run->is_only_copy)
        return of->run->packets > 1 && has_waited(of, of->since_ns, 0) ? TW_RULING_DISMISS
                                                                       : TW_RULING_WAIT;
    if (doubt != TW_DOUBT_RESUME && doubt != TW_DOUBT_UNDERCUT) {
        if (is_borne_out(of))
            return TW_RULING_BELIEVE;
    } else if (tw_find_support(of->at) == TW_SECONDED && of->newest->grown_ns <= of->last_ns) {
        return believe_if(
            has_waited(of, tw_later(of->since_ns, of->newest->grown_ns), TW_SHORT_WAIT_NS));
    }
    if (yields_to_twin(of))
        return TW_RULING_WAIT;
    return (of->witness.exists ? rule_with_witness : rule_without_witness)(of,
                                                                           tw_is_followed(of->at));
}

/* ---- The channel's first packets ---- */

static bool is_likelier(const tw_case *one, const tw_case *other) {
    uint64_t send_ns = one->packet->send_ns, other_ns = other->packet->send_ns;
    if (one->head->is_unreadable != other->head->is_unreadable)
        return other->head->is_unreadable;
    tw_soundness own = tw_line_soundness(one->engine, one->line), theirs = tw_line_soundness(one->engine, other->line);
    if (own != theirs && tw_min(own, theirs) <= TW_LINE_FLAWED)
        return own > theirs;
    if (tw_is_followed(one) != tw_is_followed(other))
        return tw_is_followed(one);
    uint64_t age_ns = tw_distance(send_ns, (uint64_t)one->head->arrival.ts_recv), other_age_ns = tw_distance(other_ns, (uint64_t)other->head->arrival.ts_recv);
    if (send_ns && other_ns && tw_distance(send_ns, other_ns) > TW_SECOND_NS && tw_distance(age_ns, other_age_ns) > TW_SECOND_NS / 2)
        return age_ns < other_age_ns;
    if ((one->packet->first <= 1) != (other->packet->first <= 1))
        return one->packet->first <= 1;
    if (!one->run->contradictions != !other->run->contradictions)
        return !one->run->contradictions;
    if (one->run->packets != other->run->packets)
        return one->run->packets > other->run->packets;
    return one->run->began_ns < other->run->began_ns;
}

/* Until two lines agree, the likeliest run is believed once the others have had time to come. */
static tw_ruling rule_on_first(const hearing *of) {
    tw_engine *engine = of->engine;
    bool is_followed = tw_is_followed(of->at), is_disputed = false, is_beaten = false;
    tw_twin_verdict twin = tw_judge_suspect_twin(engine, of->at->head);
    if (twin == TW_TWIN_IS_RIGHT)
        return TW_RULING_DISMISS;
    if (twin == TW_TWIN_IS_UNDECIDED && !of->run->is_confirmed && !has_waited(of, of->since_ns, TW_LONG_WAIT_NS))
        return TW_RULING_WAIT;
    if (tw_find_support(of->at) != TW_NO_SUPPORT || ((of->run->is_confirmed || twin == TW_TWIN_IS_WRONG) && is_followed && tw_line_soundness(engine, of->at->line) > TW_LINE_FLAWED))
        return believe_if(!defers_to_sounder_line(of));
    int64_t began_ns = of->since_ns;
    for (uint32_t line = 0; line < engine->counters.line_count; line++) {
        for (uint32_t index = 0; index < engine->suspects[line].run_count; index++) {
            tw_case other = tw_case_of(engine, line, index);
            if (other.run == of->run)
                continue;
            began_ns = other.head->since_ns < began_ns ? other.head->since_ns : began_ns;
            is_beaten |= is_likelier(&other, of->at);
            is_disputed |= line != of->at->line && !tw_runs_agree(of->at, &other);
        }
    }
    if (is_beaten)
        return TW_RULING_WAIT;
    if (is_followed && tw_engine_real_lines(engine) == 1 && of->at->packet->first <= 1)
        return TW_RULING_BELIEVE;
    if (!is_followed && !engine->config.is_live && of->urgency == TW_CAN_WAIT)
        return TW_RULING_WAIT;
    return believe_if(has_waited(of, began_ns,
                                 !is_disputed  ? 0
                                 : is_followed ? TW_SHORT_WAIT_NS
                                               : TW_LONG_WAIT_NS));
}

/* A twin that fell into its line's turn by chance gives itself away when that line skips to where this
 * one has gone on. So a lone packet that may only follow a loss waits for its successor. */
static tw_ruling rule_on_mislabelled(const hearing *of) {
    const tw_suspect_run *run = of->run;
    if (run->placement.doubt != TW_DOUBT_SKIP || run->contradictions || run->is_discredited || !of->at->head->is_first_flaw)
        return TW_RULING_DISMISS;
    if (run->is_confirmed)
        return TW_RULING_BELIEVE;
    return has_waited(of, run->packets > 1 ? run->last_ns : of->since_ns, run->packets > 1 ? 0 : TW_LONG_WAIT_NS) || run->packets > 3 ? TW_RULING_DISMISS : TW_RULING_WAIT;
}

static tw_ruling rule(const hearing *of) {
    if (of->at->head->is_unreadable && (tw_opens_session(of->run->placement) || of->run->placement.doubt == TW_DOUBT_EARLIER) &&
        !has_waited(of, of->since_ns, 0))
        return TW_RULING_WAIT;
    if (!of->newest)
        return rule_on_first(of);
    if (tw_is_mislabelled(of->engine, of->at->head, of->run->placement))
        return rule_on_mislabelled(of);
    if (of->run->placement.doubt != TW_DOUBT_EARLIER && defers_to_sounder_line(of))
        return TW_RULING_WAIT;
    switch (of->run->placement.doubt) {
    case TW_NO_DOUBT:
        return rule_on_cleared(of);
    case TW_DOUBT_SKIP:
        return rule_on_skip(of);
    case TW_DOUBT_EARLIER:
        return rule_on_earlier(of);
    case TW_DOUBT_UNREADABLE:
        return believe_if(tw_find_support(of->at) != TW_NO_SUPPORT ||
                          has_waited(of, of->since_ns, 0));
    case TW_DOUBT_OTHER_BYTES:
        return rule_on_other_bytes(of);
    default:
        return rule_on_departure(of);
    }
}

/* Whether the stream may be missing something while the run waits. */
static bool may_mean_loss(const hearing *of) {
    tw_doubt doubt = of->run->placement.doubt;
    const tw_witness *witness = &of->witness;
    if (of->run->is_only_copy || (of->is_old && witness->exists) || (of->newest && tw_is_mislabelled(of->engine, of->at->head, of->run->placement)))
        return false;
    /* A witness that speaks soon afterwards may only be lagging. */
    bool is_outlasted =
        witness->is_level && witness->spoke_ns > of->run->began_ns + TW_SHORT_WAIT_NS;
    if (doubt != TW_DOUBT_SKIP && doubt != TW_NO_DOUBT)
        return !of->run->contradictions && !is_outlasted;
    return !(is_outlasted && (of->run->contradictions || witness->says_no_more));
}

tw_ruling tw_rule(const tw_case *at, tw_urgency urgency) {
    tw_engine *engine = at->engine;
    const tw_session *newest = tw_engine_newest(engine);
    hearing of = {.at = at,
                  .engine = engine,
                  .run = at->run,
                  .newest = newest,
                  .urgency = urgency,
                  .witness = tw_find_witness(engine, at->line),
                  .since_ns = at->head->since_ns,
                  .last_ns = at->queue->runs[at->queue->run_count - 1].last_ns,
                  .hold_ns = engine->config.hold_ns,
                  .sounder_lines = tw_sounder_lines(engine, at->line),
                  .is_old = newest && at->run->placement.doubt != TW_DOUBT_RESUME &&
                            tw_is_old(&at->head->arrival, newest)};
    tw_ruling ruling = rule(&of);
    if (ruling != TW_RULING_WAIT)
        return ruling;
    if (urgency != TW_CAN_WAIT)
        return TW_RULING_DISMISS;
    if (of.witness.exists)
        has_come(&of, of.witness.expires_ns);
    engine->suspects_loss |= may_mean_loss(&of);
    return ruling;
}
