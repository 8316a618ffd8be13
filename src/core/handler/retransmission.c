/* Asks for a gap again: by datagram from Nasdaq and IEX, and over TCP from CME.
 *
 * A reply is not taken at its word: the gap is closed when the engine has got past it. */
#include "handler/state.h"
#include "venues/mdp3/recovery.h"
#include "venues/relay/wire.h"

/* On joining late, a snapshot is quicker. CME's server knows only its current numbering. And a
 * server that has just failed is not waited for over a hole that the snapshot covers anyway. */
bool tw_retransmission_suits(const tw_handler *handler, const tw_wait *hole) {
    const tw_engine *engine = handler->engine;
    bool is_covered = hole->last <= handler->covered_through &&
                      engine->releasing->ordinal + 1 == handler->session_count;
    return tw_handler_has(handler, TW_FROM_RETRANSMISSION) &&
           hole->last - hole->first < handler->config.longest_replay &&
           !(handler->session_count == 0 && tw_handler_has_snapshots(handler)) &&
           !(is_covered && handler->request.is_down) &&
           (engine->releasing == tw_engine_newest(engine) || !tw_handler_is_cme(handler));
}

static void send(tw_handler *handler, const void *bytes, size_t length) {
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
    if (tw_handler_is_cme(handler)) {
        char logon[TW_FIX_ROOM];
        send(handler, logon, tw_fix_logon(logon, handler->user, handler->password));
        return;
    }
    uint8_t datagram[TW_REQUEST_ROOM];
    tw_packet wanted = {.first = hole->first,
                        .stream = handler->engine->releasing->stream,
                        .session = handler->engine->releasing->id,
                        .count = (uint16_t)(request->asked_last - hole->first + 1)};
    wanted.count |= handler->is_relay ? TW_RELAY_TRAIN : 0;
    send(handler, datagram, handler->framing->write_request(datagram, &wanted));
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
        tw_handler_is_cme(handler) ? last_to_ask(handler, &hole) : tw_min(hole.last, request->last);
}

/* ---- Replies ---- */

/* A reply may overlap numbers that the lines have brought. If it differs there, none of it is
 * believed. */
static bool contradicts_lines(const tw_handler *handler, const tw_packet *packet) {
    size_t offset = tw_first_unit(handler->framing);
    for (uint64_t number = packet->first; number < packet->first + packet->count; number++)
        if (tw_ledger_compare(&handler->engine->releasing->ledger, number,
                              tw_checksum_unit(handler->framing, packet, &offset)) ==
            TW_OTHER_BYTES)
            return true;
    return false;
}

static void fill(tw_handler *handler, const tw_packet *packet, int64_t ts_recv) {
    tw_engine *engine = handler->engine;
    tw_gap_request *request = &handler->request;
    tw_engine_poll(engine, handler->now_ns);
    if (packet->kind != TW_PACKET_DATA || packet->stream != engine->releasing->stream ||
        !tw_same_id(packet->session, engine->releasing->id) || packet->first > request->last ||
        packet->first + packet->count <= engine->releasing->next)
        return;
    /* The last attempt takes what it can get, since some of the packet may be readable. */
    if (engine->config.is_readable && request->failures + 1 < handler->config.attempts &&
        !engine->config.is_readable(handler, packet)) {
        tw_fail(handler, "a reply holds a message that cannot be read");
        return;
    }
    if (contradicts_lines(handler, packet)) {
        tw_fail(handler, "a reply differs from what the lines brought under the same numbers");
        return;
    }
    uint64_t before = engine->counters.unique;
    tw_engine_fill(engine,
                   &(tw_arrival){*packet, ts_recv, .line = (uint8_t)handler->config.line_count});
    if (engine->counters.unique == before)
        return;
    request->brought += engine->counters.unique - before;
    request->has_reply = true;
    handler->timeout_ns = handler->now_ns + handler->config.reply_timeout_ns;
}

static void note_logout(tw_handler *handler, const tw_packet *packet) {
    const uint8_t *message = packet->bytes + TW_MDP3_HEADER_SIZE;
    int length = tw_load_le16(message) - TW_MDP3_MESSAGE_HEADER_SIZE;
    const char *text = (const char *)message + TW_MDP3_MESSAGE_HEADER_SIZE;
    tw_fail(handler, "the server logged out%s%.*s", length && *text ? ": " : "", length, text);
}

/* A packet of this numbering was sent after those before the hole, and before those beyond it. The
 * earlier of two times is taken, so that one wild time shuts out no reply. In the core schema, a
 * heartbeat of the connection can be told from a replayed one only by its time. */
static bool fits_in_time(const tw_handler *handler, const tw_packet *packet, uint16_t template_id) {
    uint64_t latest_ns = handler->engine->releasing->all.top_send_ns;
    if (template_id == TW_MDP3_HEARTBEAT && !handler->request.has_own_schema)
        return packet->send_ns > handler->last_send_ns && packet->send_ns < latest_ns;
    return packet->send_ns >= tw_min(handler->last_send_ns, handler->previous_send_ns) &&
           packet->send_ns <= latest_ns;
}

static void take_cme_packet(tw_handler *handler, const tw_packet *packet, int64_t ts_recv) {
    tw_gap_request *request = &handler->request;
    const uint8_t *message = packet->bytes + TW_MDP3_HEADER_SIZE;
    bool has_message = packet->length > TW_MDP3_HEADER_SIZE;
    uint16_t template_id = has_message ? tw_load_le16(message + 4) : 0;
    bool is_servers_own = has_message && tw_load_le16(message + 6) == TW_MDP3_REPLAY_SCHEMA;
    char text[TW_FIX_ROOM];
    if (template_id == (is_servers_own ? TW_MDP3_REPLAY_LOGOUT : TW_MDP3_LOGOUT)) {
        note_logout(handler, packet);
    } else if (template_id == (is_servers_own ? TW_MDP3_REPLAY_LOGIN : TW_MDP3_LOGIN)) {
        if (!request->is_logged_on)
            send(handler, text,
                 tw_fix_replay_request(text, handler->config.cme_channel, request->asked_first,
                                       request->asked_first, request->asked_last));
        request->is_logged_on = true;
        request->has_own_schema = is_servers_own;
    } else if (!is_servers_own && request->is_logged_on &&
               fits_in_time(handler, packet, template_id)) {
        fill(handler, packet, ts_recv);
    }
}

/* A loader answers for what it has forgotten with a heartbeat, which says where to go on from. */
void tw_retransmission_take(tw_handler *handler, tw_bytes bytes, int64_t ts_recv) {
    tw_packet packet;
    tw_bytes frame;
    if (!tw_handler_is_cme(handler)) {
        if (bytes.length > TW_MAX_DATAGRAM ||
            handler->framing->parse(bytes.start, bytes.length, &packet))
            handler->malformed++;
        else if (handler->is_relay && packet.kind == TW_PACKET_HEARTBEAT)
            tw_handler_skip_to(handler, packet.session, packet.first);
        else
            fill(handler, &packet, ts_recv);
        return;
    }
    while (!handler->failure[0] && tw_stream_take(&handler->stream_buffer, &bytes, false, &frame)) {
        const char *fault = tw_mdp3_parse(frame.start, frame.length, &packet);
        if (fault)
            tw_fail(handler, "a reply is no packet: %s", fault);
        else
            take_cme_packet(handler, &packet, ts_recv);
    }
}

/* ---- Reviewing ---- */

static void end_attempt(tw_handler *handler, tw_trigger trigger, tw_recovery_result result,
                        const char *cause) {
    char text[TW_FIX_ROOM];
    if (handler->request.is_logged_on && tw_handler_has_open(handler, TW_FROM_RETRANSMISSION))
        send(handler, text, tw_fix_logout(text));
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

/* MoldUDP64 answers with one datagram, so the rest is asked for at once. IEX and a loader send all
 * they were asked. */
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
    else if (has_all_asked && tw_handler_is_cme(handler))
        end_attempt(handler, TW_ON_ANOTHER_ATTEMPT, TW_RECOVERY_SUCCEEDED,
                    "more of the gap remains");
    else if (has_all_asked || (request->has_reply && session->next > request->asked_first &&
                               handler->framing == &tw_framing_moldudp64 && !handler->is_relay))
        ask(handler, &wait);
    else if (handler->failure[0] || tw_has_come(handler, handler->timeout_ns))
        fail_attempt(handler, session->next);
    else
        return false;
    return true;
}
