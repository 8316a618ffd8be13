/* Market recovery from a server that sends one snapshot of every order, over TCP. The snapshot is
 * built in an empty order table, while the table that was in use is kept aside. */
#include "handler/state.h"

static void swap_orders(tw_handler *handler) {
    tw_orders earlier = handler->earlier_orders;
    handler->earlier_orders = handler->books.orders;
    handler->books.orders = earlier;
}

/* A server that was behind is given time to catch up before it is asked again. */
void tw_snapshot_server_begin(tw_handler *handler) {
    swap_orders(handler);
    tw_orders_init(handler->decoding.orders = &handler->books.orders);
    int64_t delay_ns = handler->attempt > 1 ? handler->config.reply_timeout_ns : 0;
    handler->market.send_at_ns = handler->now_ns + delay_ns;
    handler->timeout_ns += delay_ns;
}

static void send(tw_handler *handler, const void *bytes, size_t length) {
    tw_send(handler, TW_REQUEST_SEND, TW_FROM_SNAPSHOTS, 0, bytes, length);
    handler->market.send_at_ns = handler->now_ns + TW_SECOND_NS;
}

static void take_message(tw_handler *handler, tw_bytes message, int64_t ts_recv) {
    tw_decoding *decoding = &handler->decoding;
    const tw_row *row = decoding->stages;
    uint32_t orders_before = decoding->orders->count;
    handler->progress_ns = handler->now_ns;
    tw_free_symbols_if_due(handler);
    tw_records_begin_aside(handler, 0, ts_recv);
    decoding->order_log = NULL; /* the log is of numbered messages alone */
    tw_decoded outcome = handler->venue.decode_message(decoding, message.start, message.length);
    decoding->order_log = handler->driver.order_log;
    bool lacks_order = decoding->staged[0] && row->kind == TW_ROW_BOOK &&
                       row->action == TW_ACTION_NEW &&
                       (decoding->orders->count == orders_before || row->side == TW_SIDE_UNKNOWN);
    const char *failure = tw_records_take_failure(handler);
    if (lacks_order)
        tw_fail(handler, "an order is repeated, has no side, or is one more than max_orders");
    else if (failure || (outcome != TW_DECODED && outcome != TW_IGNORED))
        tw_fail(handler, "%s", failure ? failure : decoding->fault);
    tw_follow_rows(handler);
    tw_hand_on(handler);
}

void tw_snapshot_server_take(tw_handler *handler, tw_bytes bytes, int64_t ts_recv) {
    tw_snapshot_connection *connection = &handler->market.connection;
    tw_bytes frame;
    while (!handler->failure[0] && !connection->resume_at &&
           tw_stream_take(&handler->stream_buffer, &bytes, true, &frame)) {
        tw_bytes message = {0};
        const char *fault = handler->venue.snapshot_server->read_frame(
            frame, handler->engine->releasing->id, connection, &message);
        if (fault)
            tw_fail(handler, "%s", fault);
        else if (message.start)
            take_message(handler, message, ts_recv);
        tw_extend_timeout(handler);
    }
}

/* Half a snapshot is no book. A further attempt gives its own row that clears the books. */
void tw_snapshot_server_abandon(tw_handler *handler, bool is_last) {
    bool has_orders = handler->books.orders.count > 0;
    swap_orders(handler);
    tw_clear_books(handler);
    if (is_last && has_orders)
        tw_records_clear(handler);
}

static void finish(tw_handler *handler) {
    const char *too_old = "the snapshot is older than the queue";
    tw_name logout = handler->venue.snapshot_server->logout;
    send(handler, logout.text, logout.length);
    handler->event_last = handler->market.connection.resume_at - 1;
    if (handler->event_last >= handler->market.least_through) {
        handler->decoding.orders = &handler->earlier_orders;
        tw_cover_through(handler, handler->event_last);
        tw_market_is_whole(handler);
        tw_move(handler, TW_ON_LAST_ATTEMPT_OVER, TW_RECOVERY_SUCCEEDED, "%u orders",
                handler->books.orders.count);
    } else if (handler->attempt < handler->config.attempts) {
        tw_move(handler, TW_ON_ANOTHER_ATTEMPT, TW_RECOVERY_INCOMPLETE, "%s", too_old);
    } else {
        tw_put_off(handler, &handler->market_need, TW_RECOVERY_INCOMPLETE, too_old);
    }
}

/* A snapshot of another session or feed would hide every update below its number. So one that is
 * ahead counts only once the lines have got as far, if only by a heartbeat. */
bool tw_snapshot_server_review(tw_handler *handler) {
    const tw_snapshot_server *server = handler->venue.snapshot_server;
    const tw_session *session = handler->engine->releasing;
    uint64_t resume_at = handler->market.connection.resume_at;
    char login[TW_SERVER_TEXT_ROOM];
    if (resume_at > tw_max(session->all.frontier, session->announced))
        return tw_wait_for_lines(handler);
    if (resume_at) {
        finish(handler);
    } else if (tw_put_off_if_failed(handler, &handler->market_need)) {
        return true;
    } else if (handler->market.send_at_ns > handler->now_ns) {
        return tw_has_come(handler, handler->market.send_at_ns);
    } else if (tw_handler_has_open(handler, TW_FROM_SNAPSHOTS)) {
        send(handler, server->heartbeat.text, server->heartbeat.length);
    } else {
        tw_open_origin(handler, TW_FROM_SNAPSHOTS,
                       handler->market_need.failures + handler->attempt - 1);
        send(handler, login, server->write_login(login, handler->user, handler->password));
    }
    return true;
}
