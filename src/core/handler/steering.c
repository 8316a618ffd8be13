/* Decides what to do next, moves between phases, and gives the events and requests that follow. */
#include <stdarg.h>
#include <stdio.h>

#include "handler/state.h"

#define LONGEST_BACK_OFF_NS (60 * TW_SECOND_NS)

static void note_deadline(tw_handler *handler, int64_t time_ns) {
    if (time_ns < handler->deadline_ns)
        handler->deadline_ns = time_ns;
}

bool tw_has_come(tw_handler *handler, int64_t time_ns) {
    if (handler->is_polling && time_ns <= handler->now_ns)
        return true;
    note_deadline(handler, time_ns);
    return false;
}

static bool has_reached(const tw_handler *handler, tw_mark mark) {
    const tw_session *session = handler->engine->releasing;
    return !session || session->ordinal > mark.session ||
           (session->ordinal == mark.session && session->next >= mark.end);
}

static tw_mark frontier(const tw_handler *handler) {
    const tw_session *newest = tw_engine_newest(handler->engine);
    return newest ? (tw_mark){newest->ordinal, newest->all.frontier} : (tw_mark){0};
}

static bool is_overflowing(const tw_handler *handler) {
    return tw_hold_count(&handler->engine->hold) > handler->config.queue_packets ||
           handler->engine->hold.held_bytes > handler->config.queue_bytes;
}

/* Past its limit the queue must shrink, whatever this call has done already. */
static bool may_work(tw_handler *handler) {
    if (handler->allowance == 0 && !is_overflowing(handler)) {
        note_deadline(handler, handler->now_ns);
        return false;
    }
    handler->allowance -= handler->allowance > 0;
    return true;
}

bool tw_release_one(tw_handler *handler) {
    return may_work(handler) && tw_release_next(handler->engine);
}

/* ---- Events and requests ---- */

void tw_announce(tw_handler *handler, tw_handler_event *event) {
    event->phase = handler->phase;
    event->channel = handler->config.channel;
    event->time_ns = handler->now_ns;
    if (handler->sink.event)
        handler->sink.event(handler->sink.context, event);
}

void tw_raise(tw_handler *handler, tw_issue issue, uint64_t first, uint64_t last,
              const char *detail, ...) {
    tw_handler_event event = {TW_ISSUE_ARISES, .issue = issue, .first = first, .last = last};
    va_list values;
    va_start(values, detail);
    vsnprintf(event.detail, sizeof event.detail, detail, values);
    va_end(values);
    handler->processing_failures += issue == TW_ISSUE_PROCESSING_FAILURE;
    handler->queue_overflows += issue == TW_ISSUE_QUEUE_OVERFLOW;
    tw_announce(handler, &event);
}

void tw_send(tw_handler *handler, tw_request_kind kind, tw_origin origin, uint32_t server,
             const void *bytes, size_t length) {
    if (handler->sink.request)
        handler->sink.request(handler->sink.context,
                              &(tw_request){kind, origin, server, bytes, length});
}

void tw_open_origin(tw_handler *handler, tw_origin origin, uint32_t server) {
    if (tw_handler_has_open(handler, origin) || !tw_handler_has(handler, origin))
        return;
    handler->open_origins |= 1u << origin;
    handler->stream_buffer.used = 0;
    tw_send(handler, TW_REQUEST_OPEN, origin, server, NULL, 0);
}

void tw_close_origin(tw_handler *handler, tw_origin origin) {
    if (!tw_handler_has_open(handler, origin))
        return;
    handler->open_origins &= ~(1u << origin);
    tw_send(handler, TW_REQUEST_CLOSE, origin, 0, NULL, 0);
}

/* ---- Moving ---- */

static void begin_market_recovery(tw_handler *handler) {
    uint64_t next = handler->engine->releasing->next;
    handler->market = (tw_market_attempt){handler->market.id + 1, next - (next > 0), UINT64_MAX};
    handler->progress_ns = handler->now_ns;
    handler->timeout_ns = handler->now_ns + handler->config.recovery_timeout_ns;
    tw_clear_books(handler);
    tw_records_clear(handler);
    (handler->venue.loops ? tw_snapshot_loops_begin : tw_snapshot_server_begin)(handler);
}

static void abandon_market_recovery(tw_handler *handler, bool is_last) {
    if (handler->venue.loops)
        tw_snapshot_loops_discard_unconfirmed(handler);
    else
        tw_snapshot_server_abandon(handler, is_last);
}

static void begin_phase(tw_handler *handler, bool is_repeat) {
    handler->attempt = is_repeat ? handler->attempt + 1 : 1;
    handler->event_first = handler->event_last = 0;
    handler->failure[0] = '\0';
    tw_twins_forget(handler);
    tw_engine_set_paused(handler->engine, tw_phase_pauses(handler->phase));
    if (handler->engine->is_paused)
        tw_close_gap(handler);
    if (handler->phase == TW_PHASE_RETRANSMISSION)
        tw_retransmission_begin(handler, !is_repeat);
    if (tw_phase_is_announced(handler->phase))
        tw_announce(handler,
                    &(tw_handler_event){TW_PHASE_BEGINS, .attempt = handler->attempt,
                                        .first = handler->event_first, handler->event_last});
    if (handler->phase == TW_PHASE_MARKET_RECOVERY)
        begin_market_recovery(handler);
    if (handler->phase == TW_PHASE_INSTRUMENT_RECOVERY)
        tw_instruments_begin(handler);
}

/* A connection belongs to one attempt. A loop stays joined for as long as it is needed. */
static void close_streams(tw_handler *handler) {
    tw_close_origin(handler, TW_FROM_RETRANSMISSION);
    tw_close_origin(handler, TW_FROM_CACHE);
    if (!handler->venue.loops)
        tw_close_origin(handler, TW_FROM_SNAPSHOTS);
}

void tw_move(tw_handler *handler, tw_trigger trigger, tw_recovery_result result, const char *detail,
             ...) {
    tw_phase next;
    if (!tw_phase_after(handler->phase, trigger, &next))
        return;
    tw_handler_event event = {TW_PHASE_ENDS, .result = result, .attempt = handler->attempt,
                              .first = handler->event_first, handler->event_last};
    va_list values;
    va_start(values, detail);
    vsnprintf(event.detail, sizeof event.detail, detail, values);
    va_end(values);
    bool is_repeat = next == handler->phase;
    close_streams(handler);
    if (handler->phase == TW_PHASE_MARKET_RECOVERY && result != TW_RECOVERY_SUCCEEDED)
        abandon_market_recovery(handler, !is_repeat);
    if (tw_phase_is_announced(handler->phase))
        tw_announce(handler, &event);
    handler->phase = next;
    begin_phase(handler, is_repeat);
}

void tw_fail(tw_handler *handler, const char *cause, ...) {
    va_list values;
    va_start(values, cause);
    vsnprintf(handler->failure, sizeof handler->failure, cause, values);
    va_end(values);
}

/* ---- What is owed ---- */

void tw_want_recovery(tw_handler *handler) {
    bool is_late_join = !handler->engine->has_delivered;
    if (handler->config.policy == TW_CONTINUE_STALE && !is_late_join)
        return;
    handler->market_need.is_wanted = tw_handler_has_snapshots(handler);
    if (handler->config.policy == TW_RECOVER_INSTRUMENTS_AND_MARKET && !is_late_join)
        handler->instrument_need.is_wanted = tw_handler_has(handler, TW_FROM_DEFINITIONS);
}

void tw_market_is_whole(tw_handler *handler) {
    handler->market_need = (tw_need){0};
    tw_close_origin(handler, TW_FROM_SNAPSHOTS);
    tw_close_origin(handler, TW_FROM_ORDER_SNAPSHOTS);
}

void tw_put_off(tw_handler *handler, tw_need *need, tw_recovery_result result, const char *detail) {
    tw_uint128 delay_ns = (tw_uint128)handler->config.reply_timeout_ns
                          << tw_min(need->failures++, 40);
    need->not_before_ns = handler->now_ns + (delay_ns < LONGEST_BACK_OFF_NS ? (int64_t)delay_ns
                                                                            : LONGEST_BACK_OFF_NS);
    handler->recover_from = frontier(handler);
    tw_move(handler, TW_ON_LAST_ATTEMPT_OVER, result, "%s", detail);
}

/* Queueing the feed for a silent loop would only delay it, so that loop must be heard first. */
bool tw_put_off_if_failed(tw_handler *handler, tw_need *need) {
    bool is_silent = !handler->failure[0];
    if (is_silent && !tw_has_come(handler, handler->timeout_ns))
        return false;
    tw_put_off(handler, need, TW_RECOVERY_FAILED,
               is_silent ? "nothing came in time" : handler->failure);
    if (is_silent && handler->venue.loops)
        need->not_before_ns = TW_NEVER;
    return true;
}

void tw_extend_timeout(tw_handler *handler) {
    int64_t timeout_ns = handler->config.recovery_timeout_ns;
    if ((handler->now_ns - handler->progress_ns) / TW_MOST_TIMEOUTS < timeout_ns)
        handler->timeout_ns = handler->now_ns + timeout_ns;
}

bool tw_wait_for_lines(tw_handler *handler) {
    if (!handler->market.awaits_lines)
        handler->timeout_ns = handler->now_ns + 2 * handler->config.reply_timeout_ns;
    handler->market.awaits_lines = true;
    if (!tw_has_come(handler, handler->timeout_ns))
        return false;
    tw_put_off(handler, &handler->market_need, TW_RECOVERY_FAILED,
               "the lines did not reach the snapshot's number; it may be of another session");
    return true;
}

static bool is_due(tw_handler *handler, const tw_need *need) {
    if (!need->is_wanted || !has_reached(handler, handler->recover_from))
        return false;
    if (need->not_before_ns > handler->now_ns)
        note_deadline(handler, need->not_before_ns);
    return need->not_before_ns <= handler->now_ns;
}

/* Null, or why no snapshot would be of use to the queue as it stands. */
static const char *what_overtakes_snapshots(const tw_handler *handler) {
    const tw_session *session = handler->engine->releasing;
    if (session != tw_engine_newest(handler->engine))
        return "the numbering has started again";
    return handler->held_reset && handler->held_reset >= session->next
               ? "a channel reset has come, which empties every book"
               : NULL;
}

/* ---- Steps. Each returns whether it changed anything. ---- */

static bool begin_what_is_owed(tw_handler *handler) {
    if (is_due(handler, &handler->instrument_need))
        tw_move(handler, TW_ON_NEED_OF_INSTRUMENTS, TW_RECOVERY_SUCCEEDED,
                "instruments must be recovered");
    else if (is_due(handler, &handler->market_need) && !what_overtakes_snapshots(handler))
        tw_move(handler, TW_ON_NEED_OF_MARKET, TW_RECOVERY_SUCCEEDED,
                "the market must be recovered");
    return tw_phase_pauses(handler->phase);
}

static bool stop_waiting_if_due(tw_handler *handler, const tw_wait *wait) {
    bool is_given_up = !has_reached(handler, handler->give_up_before);
    if (!is_given_up &&
        tw_hold_count(&handler->engine->hold) <= handler->config.hole_wait_packets &&
        !tw_has_come(handler, wait->since_ns + handler->config.hole_wait_ns))
        return false;
    if (!may_work(handler))
        return false;
    if (wait->kind == TW_WAIT_HOLE && !is_given_up && tw_retransmission_suits(handler, wait))
        tw_move(handler, TW_ON_HOLE_TO_REQUEST, TW_RECOVERY_SUCCEEDED,
                "no line brought number %llu", (unsigned long long)wait->first);
    else
        tw_engine_stop_waiting(handler->engine, wait);
    return true;
}

void tw_handler_skip_to(tw_handler *handler, tw_words session, uint64_t next) {
    handler->skipped_session = session;
    handler->skipped_before = next;
}

static bool skip(tw_handler *handler, tw_wait hole) {
    hole.last = tw_min(hole.last, handler->skipped_before - 1);
    tw_engine_stop_waiting(handler->engine, &hole);
    return true;
}

static bool flow(tw_handler *handler) {
    if (begin_what_is_owed(handler))
        return true;
    tw_wait wait = tw_engine_wait(handler->engine);
    if (wait.kind == TW_WAIT_READY)
        return tw_release_one(handler);
    if (wait.kind == TW_WAIT_HOLE && tw_handler_skips_next(handler))
        return skip(handler, wait);
    if (wait.kind != TW_WAIT_NONE)
        return stop_waiting_if_due(handler, &wait);
    if (handler->phase == TW_PHASE_CATCHING_UP && handler->market.id)
        tw_give_note(handler, TW_NOTE_CAUGHT_UP, TW_PRICES, (tw_row){0});
    if (handler->engine->releasing)
        tw_move(handler, TW_ON_QUEUE_EMPTY, TW_RECOVERY_SUCCEEDED, "%s", "");
    return false;
}

/* Nothing is thrown away: the holes are given up, and all that is queued is delivered. */
static void overflow(tw_handler *handler) {
    const char *cause = "the queue overflowed";
    tw_raise(handler, TW_ISSUE_QUEUE_OVERFLOW, handler->engine->releasing->next,
             frontier(handler).end - 1,
             "%zu packets of %zu bytes are waiting; raise queue_packets or queue_bytes",
             tw_hold_count(&handler->engine->hold), handler->engine->hold.held_bytes);
    handler->give_up_before = handler->recover_from = frontier(handler);
    if (tw_phase_pauses(handler->phase))
        tw_put_off(handler,
                   handler->phase == TW_PHASE_MARKET_RECOVERY ? &handler->market_need
                                                              : &handler->instrument_need,
                   TW_RECOVERY_FAILED, cause);
    else
        tw_move(handler, TW_ON_LAST_ATTEMPT_OVER, TW_RECOVERY_FAILED, "%s", cause);
}

static bool review_market_recovery(tw_handler *handler) {
    const char *cause = what_overtakes_snapshots(handler);
    if (!cause)
        return handler->venue.loops ? tw_snapshot_loops_review(handler)
                                    : tw_snapshot_server_review(handler);
    tw_move(handler, TW_ON_LAST_ATTEMPT_OVER, TW_RECOVERY_INCOMPLETE, "%s", cause);
    return true;
}

static bool step(tw_handler *handler) {
    if (is_overflowing(handler) && has_reached(handler, handler->give_up_before) &&
        (handler->engine->is_paused || tw_engine_wait(handler->engine).kind != TW_WAIT_READY))
        overflow(handler);
    switch (handler->phase) {
    case TW_PHASE_RETRANSMISSION:
        return tw_retransmission_review(handler);
    case TW_PHASE_INSTRUMENT_RECOVERY:
        return tw_instruments_review(handler);
    case TW_PHASE_MARKET_RECOVERY:
        return review_market_recovery(handler);
    default:
        return flow(handler);
    }
}

void tw_steer(tw_handler *handler) {
    do
        handler->deadline_ns = TW_NEVER;
    while (step(handler));
    if (!tw_handler_needs_no_recovery(handler) || handler->deadline_ns != TW_NEVER)
        tw_short_path_close(handler->engine);
}
