/* The calls that drive a handler. */
#include "channel/short_path.h"
#include "handler/state.h"

/* How many queued packets one call replays. A push replays more than it adds, so that the queue
 * shrinks even if nothing polls; a poll is short enough for the sockets to wait for. */
enum {
    PACKETS_PER_PUSH = 4,
    PACKETS_PER_POLL = 256
};

/* Waiting for a clock that has been set back would stop every timer for as long as the step. */
TW_COLD static void follow_clock_back(tw_handler *handler, int64_t now_ns) {
    if (handler->now_ns - now_ns > TW_SECOND_NS)
        handler->clock_steps_ns += handler->now_ns - now_ns;
}

TW_INLINE tw_status enter(tw_handler *handler, int64_t now_ns, uint32_t allowance) {
    if (TW_UNLIKELY(handler->phase == TW_PHASE_STOPPED))
        return TW_STOPPED;
    if (TW_UNLIKELY((uint64_t)now_ns > INT64_MAX / 2))
        return TW_INVALID_ARGUMENT;
    now_ns = tw_steady_time(handler, now_ns);
    if (TW_LIKELY(now_ns >= handler->now_ns))
        handler->now_ns = now_ns;
    else
        follow_clock_back(handler, now_ns);
    handler->allowance = allowance;
    return TW_OK;
}

tw_status tw_handler_start(tw_handler *handler, int64_t now_ns) {
    if (handler->has_run || (uint64_t)now_ns > INT64_MAX / 2)
        return TW_INVALID_ARGUMENT;
    handler->has_run = true;
    handler->now_ns = now_ns;
    handler->instrument_need.is_wanted =
        tw_handler_has(handler, TW_FROM_DEFINITIONS) || tw_handler_has(handler, TW_FROM_CACHE);
    tw_move(handler, TW_ON_START, TW_RECOVERY_SUCCEEDED, "%s", "");
    tw_announce(handler, &(tw_handler_event){TW_HANDLER_STARTED});
    tw_steer(handler);
    return TW_OK;
}

tw_status tw_handler_stop(tw_handler *handler, int64_t now_ns) {
    tw_status status = enter(handler, now_ns, 0);
    if (status != TW_OK)
        return status;
    tw_move(handler, TW_ON_LAST_ATTEMPT_OVER, TW_RECOVERY_INCOMPLETE, "the handler was stopped");
    tw_engine_finish(handler->engine);
    tw_close_gap(handler);
    if (handler->is_cut)
        tw_report_gap(handler, (tw_gap){tw_max(handler->next, 1)}, TW_GAP_CUT, TW_NULL);
    for (tw_origin origin = 0; origin < TW_ORIGINS; origin++)
        tw_close_origin(handler, origin);
    tw_move(handler, TW_ON_STOP, TW_RECOVERY_SUCCEEDED, "the handler was stopped");
    tw_announce(handler, &(tw_handler_event){TW_HANDLER_STOPPED});
    handler->deadline_ns = TW_NEVER;
    return TW_OK;
}

static bool parse(tw_handler *handler, tw_bytes bytes, tw_packet *packet) {
    if (bytes.length <= TW_MAX_DATAGRAM &&
        !handler->venue.framing->parse(bytes.start, bytes.length, packet))
        return true;
    handler->malformed++;
    if (tw_power_of_two(handler->malformed) == handler->malformed)
        tw_raise(handler, TW_ISSUE_PROCESSING_FAILURE, 0, 0,
                 "datagrams that are no %s packets of this channel: %llu",
                 handler->venue.framing->name, (unsigned long long)handler->malformed);
    return false;
}

/* The kernel has dropped any datagram whose checksum was bad. */
static void take_from_line(tw_handler *handler, uint32_t line, tw_bytes bytes, int64_t ts_recv) {
    tw_arrival arrival = {.ts_recv = ts_recv, .line = (uint8_t)line};
    if (!parse(handler, bytes, &arrival.packet))
        return;
    tw_note_receipt(handler, line, ts_recv);
    if (arrival.packet.kind == TW_PACKET_HEARTBEAT &&
        tw_ends_session(handler->venue.framing, &arrival.packet) &&
        !(handler->session_count && tw_session_has_ended(handler))) {
        handler->ended_id = arrival.packet.session;
        handler->ended_at = arrival.packet.first;
    }
    tw_engine_push_slowly(handler->engine, &arrival, handler->now_ns);
    if (handler->timeliness == TW_DELAYED)
        tw_reconsider_delay(handler, &arrival);
}

static tw_phase phase_that_uses(tw_origin origin) {
    return origin == TW_FROM_RETRANSMISSION ? TW_PHASE_RETRANSMISSION
           : origin >= TW_FROM_DEFINITIONS  ? TW_PHASE_INSTRUMENT_RECOVERY
                                            : TW_PHASE_MARKET_RECOVERY;
}

/* A loop's packets have numbers of their own, which never reach the engine. */
static void take_from_loop(tw_handler *handler, tw_origin origin, uint32_t line, tw_bytes bytes,
                           int64_t ts_recv) {
    tw_packet packet;
    if (!parse(handler, bytes, &packet))
        return;
    if (handler->phase == phase_that_uses(origin) &&
        tw_twins_differ(handler, origin, line, &packet))
        (origin == TW_FROM_DEFINITIONS ? tw_instruments_distrust
                                       : tw_snapshot_loops_distrust)(handler);
    else if (origin == TW_FROM_DEFINITIONS)
        tw_instruments_take_loop(handler, &packet, ts_recv);
    else
        tw_snapshot_loops_take(handler, origin == TW_FROM_SNAPSHOTS ? TW_PRICES : TW_ORDERS,
                               &packet, ts_recv);
}

static void take_for_recovery(tw_handler *handler, tw_origin origin, uint32_t line, tw_bytes bytes,
                              int64_t ts_recv) {
    if (!tw_handler_has_open(handler, origin))
        return;
    if (origin == TW_FROM_RETRANSMISSION)
        tw_retransmission_take(handler, bytes, ts_recv);
    else if (origin == TW_FROM_CACHE)
        tw_instruments_take_cache(handler, bytes);
    else if (handler->venue.loops)
        take_from_loop(handler, origin, line, bytes, ts_recv);
    else
        tw_snapshot_server_take(handler, bytes, ts_recv);
}

/* A delayed feed needs the engine's findings, which only the long way gives. */
TW_NOINLINE tw_status tw_end_push(tw_handler *handler) {
    handler->allowance = PACKETS_PER_PUSH;
    if (tw_handler_needs_no_recovery(handler) && tw_engine_is_clear(handler->engine))
        handler->deadline_ns = TW_NEVER;
    else
        tw_steer(handler);
    if (handler->timeliness == TW_DELAYED)
        tw_short_path_close(handler->engine);
    return handler->engine->failure;
}

TW_NOINLINE tw_status tw_push_from_line_slowly(tw_handler *handler, uint32_t line, tw_bytes bytes,
                                               int64_t ts_recv) {
    take_from_line(handler, line, bytes, ts_recv);
    return tw_end_push(handler);
}

TW_NOINLINE static tw_status push_slowly(tw_handler *handler, tw_origin origin, uint32_t line,
                                         const void *start, size_t length, int64_t ts_recv,
                                         int64_t now_ns) {
    tw_bytes bytes = {start, length};
    if (!start || ts_recv < 0 || (unsigned)origin >= TW_ORIGINS ||
        (origin == TW_FROM_LINE && line >= handler->config.line_count))
        return TW_INVALID_ARGUMENT;
    tw_status status = enter(handler, now_ns, PACKETS_PER_PUSH);
    if (status != TW_OK)
        return status;
    if (origin == TW_FROM_LINE)
        return tw_push_from_line_slowly(handler, line, bytes, ts_recv);
    take_for_recovery(handler, origin, line, bytes, ts_recv);
    return tw_end_push(handler);
}

/* The short path is open only while the handler runs, so that needs no check here. */
tw_status tw_handler_push(tw_handler *handler, tw_origin origin, uint32_t line, const void *bytes,
                          size_t length, int64_t ts_recv, int64_t now_ns) {
    uint64_t steady_ns = (uint64_t)now_ns + (uint64_t)handler->clock_steps_ns;
    if (TW_UNLIKELY(origin != TW_FROM_LINE) || TW_UNLIKELY(!bytes) ||
        TW_UNLIKELY(length > TW_MAX_DATAGRAM) || TW_UNLIKELY(line >= handler->config.line_count) ||
        TW_UNLIKELY(!(handler->engine->short_path.lines >> line & 1)) ||
        TW_UNLIKELY((steady_ns | (uint64_t)now_ns | (uint64_t)ts_recv) > INT64_MAX / 2))
        return push_slowly(handler, origin, line, bytes, length, ts_recv, now_ns);
    if (TW_LIKELY((int64_t)steady_ns >= handler->now_ns))
        handler->now_ns = (int64_t)steady_ns;
    else if (handler->now_ns - (int64_t)steady_ns > TW_SECOND_NS)
        return push_slowly(handler, origin, line, bytes, length, ts_recv, now_ns);
    tw_bytes datagram = {bytes, length};
    return tw_short_path_is_in_lead(handler->engine, line)
               ? handler->short_push.next(handler, line, datagram, ts_recv)
               : handler->short_push.duplicate(handler, line, datagram, ts_recv);
}

tw_status tw_handler_end(tw_handler *handler, tw_origin origin, const char *cause, int64_t now_ns) {
    tw_status status = (unsigned)origin < TW_ORIGINS ? enter(handler, now_ns, PACKETS_PER_PUSH)
                                                     : TW_INVALID_ARGUMENT;
    handler->is_cut |= status == TW_OK && origin == TW_FROM_LINE && cause;
    if (status != TW_OK || !tw_handler_has_open(handler, origin))
        return status;
    if (handler->phase != phase_that_uses(origin)) {
        /* It was only being listened to, so its recovery can no longer wait to hear it. */
        (origin == TW_FROM_DEFINITIONS ? &handler->instrument_need : &handler->market_need)
            ->not_before_ns = 0;
    } else if (origin == TW_FROM_CACHE && !cause) {
        handler->instruments.has_ended = true;
    } else if (!handler->failure[0]) {
        tw_fail(handler, "%s", cause && *cause ? cause : "the server closed the connection");
    }
    tw_close_origin(handler, origin);
    tw_steer(handler);
    return TW_OK;
}

tw_status tw_handler_poll(tw_handler *handler, int64_t now_ns) {
    tw_status status = enter(handler, now_ns, PACKETS_PER_POLL);
    if (status != TW_OK)
        return status;
    tw_engine_poll(handler->engine, handler->now_ns);
    handler->is_polling = true;
    tw_steer(handler);
    handler->is_polling = false;
    if (handler->gap_due_ns <= handler->now_ns)
        tw_close_gap(handler);
    return handler->engine->failure;
}

int64_t tw_handler_deadline(const tw_handler *handler) {
    int64_t deadline_ns = handler->deadline_ns;
    if (TW_UNLIKELY(handler->engine->quarantined_count))
        deadline_ns = (int64_t)tw_min((uint64_t)deadline_ns,
                                      (uint64_t)tw_engine_doubt_deadline(handler->engine));
    if (TW_UNLIKELY(handler->driver.has_gap) && handler->gap_due_ns < deadline_ns)
        deadline_ns = handler->gap_due_ns;
    return deadline_ns == TW_NEVER ? TW_NEVER : tw_later(deadline_ns - handler->clock_steps_ns, 0);
}
