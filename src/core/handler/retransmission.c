/* Asks for a gap again: by datagram, or over TCP from a replay server.
 *
 * A reply is not taken at its word: the gap is closed when the engine has got past it. */
#include "handler/state.h"

/* On joining late, a snapshot is quicker. A replay server knows only its current numbering. And a
 * server that has just failed is not waited for over a hole that the snapshot covers anyway. */
bool tw_retransmission_suits(const tw_handler *handler, const tw_wait *hole) {
    const tw_engine *engine = handler->engine;
    bool is_covered = hole->last <= handler->covered_through &&
                      engine->releasing->ordinal + 1 == handler->session_count;
    return tw_handler_has(handler, TW_FROM_RETRANSMISSION) &&
           hole->last - hole->first < handler->config.longest_replay &&
           !(handler->session_count == 0 && tw_handler_has_snapshots(handler)) &&
           !(is_covered && handler->request.is_down) &&
           (engine->releasing == tw_engine_newest(engine) || !handler->venue.replay);
}

void tw_retransmission_send(tw_handler *handler, const void *bytes, size_t length) {
    tw_send(handler, TW_REQUEST_SEND, TW_FROM_RETRANSMISSION, handler->request.server, bytes,
            length);
}

static uint64_t last_to_ask(const tw_handler *handler, const tw_wait *hole) {
    return tw_min(tw_min(hole->last, handler->request.last),
                  hole->first + handler->config.request_size - 1);
}

static void ask(tw_handler *handler, const tw_wait *hole) {
    tw_gap_request *request = &handler->request;
    request->asked_first = hole->first;
    request->asked_last = last_to_ask(handler, hole);
    request->has_reply = false;
    handler->timeout_ns = handler->now_ns + handler->config.reply_timeout_ns;
    if (handler->venue.replay) {
        char logon[TW_SERVER_TEXT_ROOM];
        tw_retransmission_send(
            handler, logon,
            handler->venue.replay->write_logon(logon, handler->user, handler->password));
        return;
    }
    uint8_t datagram[TW_REQUEST_ROOM];
    tw_packet wanted = {.first = hole->first,
                        .stream = handler->engine->releasing->stream,
                        .session = handler->engine->releasing->id,
                        .count = (uint16_t)(request->asked_last - hole->first + 1)};
    wanted.count |= handler->venue.request_flags;
    tw_retransmission_send(handler, datagram,
                           handler->venue.framing->write_request(datagram, &wanted));
}

static void open_and_ask(tw_handler *handler, const tw_wait *hole) {
    handler->request.rest_ns = 0;
    tw_open_origin(handler, TW_FROM_RETRANSMISSION, handler->request.server);
    ask(handler, hole);
}

void tw_retransmission_begin(tw_handler *handler, bool is_new_gap) {
    tw_gap_request *request = &handler->request;
    tw_wait hole = tw_engine_wait(handler->engine);
    if (is_new_gap)
        *request = (tw_gap_request){handler->engine->releasing->ordinal, hole.last,
                                    .server = request->server};
    request->began_at = hole.first;
    request->brought = 0;
    request->is_logged_on = false;
    if (request->rest_ns)
        handler->timeout_ns = handler->now_ns + request->rest_ns;
    else
        open_and_ask(handler, &hole);
    handler->event_first = hole.first;
    handler->event_last =
        handler->venue.replay ? last_to_ask(handler, &hole) : tw_min(hole.last, request->last);
}

/* ---- Reviewing ---- */

static void end_attempt(tw_handler *handler, tw_trigger trigger, tw_recovery_result result,
                        const char *cause) {
    char text[TW_SERVER_TEXT_ROOM];
    if (handler->request.is_logged_on && tw_handler_has_open(handler, TW_FROM_RETRANSMISSION))
        tw_retransmission_send(handler, text, handler->venue.replay->write_logout(text));
    handler->request.server += result != TW_RECOVERY_SUCCEEDED;
    tw_move(handler, trigger, result, "%s; the server brought %llu", cause,
            (unsigned long long)handler->request.brought);
}

/* A refusal comes at once, so without a rest a server that is restarting would use up every
 * attempt. The second attempt does not rest, since it may go to another server. The third rests for
 * an eighth of the time allowed for a reply, which then doubles up to the whole. */
static int64_t rest_after_refusal(const tw_handler *handler) {
    uint32_t failures = handler->request.failures;
    return failures < 2 ? 0 : handler->config.reply_timeout_ns >> (3 - tw_min(failures - 2, 3));
}

static bool ask_once_rested(tw_handler *handler, const tw_wait *hole) {
    if (!tw_has_come(handler, handler->timeout_ns))
        return false;
    open_and_ask(handler, hole);
    return true;
}

/* An attempt that moved the gap's start is not held against the limit. */
static void fail_attempt(tw_handler *handler, uint64_t next) {
    tw_gap_request *request = &handler->request;
    bool is_stuck = next == request->began_at;
    request->failures += is_stuck;
    request->rest_ns = is_stuck && handler->failure[0] ? rest_after_refusal(handler) : 0;
    request->is_down = request->failures >= handler->config.attempts;
    if (request->is_down)
        handler->give_up_before = handler->recover_from =
            (tw_mark){request->session, request->last + 1};
    end_attempt(handler, request->is_down ? TW_ON_LAST_ATTEMPT_OVER : TW_ON_ANOTHER_ATTEMPT,
                request->brought ? TW_RECOVERY_INCOMPLETE : TW_RECOVERY_FAILED,
                handler->failure[0] ? handler->failure : "no reply came in time");
}

/* Where a request brings only one datagram, the rest is asked for at once. Other servers send all
 * that they were asked for. */
bool tw_retransmission_review(tw_handler *handler) {
    tw_gap_request *request = &handler->request;
    const tw_session *session = handler->engine->releasing;
    tw_wait wait = tw_engine_wait(handler->engine);
    bool has_all_asked = session->next > request->asked_last;
    bool has_hole = wait.kind == TW_WAIT_HOLE || wait.kind == TW_WAIT_READY;
    if (!has_hole || session->next > request->last || session->ordinal != request->session)
        end_attempt(handler, TW_ON_LAST_ATTEMPT_OVER, TW_RECOVERY_SUCCEEDED, "the gap is closed");
    else if (wait.kind == TW_WAIT_READY)
        return tw_release_one(handler);
    else if (tw_handler_skips_next(handler))
        end_attempt(handler, TW_ON_LAST_ATTEMPT_OVER, TW_RECOVERY_INCOMPLETE,
                    "the gap's start is no longer kept");
    else if (request->rest_ns)
        return ask_once_rested(handler, &wait);
    else if (has_all_asked && handler->venue.replay)
        end_attempt(handler, TW_ON_ANOTHER_ATTEMPT, TW_RECOVERY_SUCCEEDED,
                    "more of the gap remains");
    else if (has_all_asked || (request->has_reply && session->next > request->asked_first &&
                               handler->venue.replies_once))
        ask(handler, &wait);
    else if (handler->failure[0] || tw_has_come(handler, handler->timeout_ns))
        fail_attempt(handler, session->next);
    else
        return false;
    return true;
}
