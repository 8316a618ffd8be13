/* Nasdaq's market recovery: one GLIMPSE snapshot, over SoupBinTCP. */
#include "handler/state.h"
#include "venues/moldudp64/soup.h"

void tw_glimpse_swap_orders(tw_handler *handler) {
    tw_orders spare = handler->spare_orders;
    handler->spare_orders = handler->decoding.orders;
    handler->decoding.orders = spare;
}

/* A server that was behind is given time to catch up before it is asked again. */
void tw_glimpse_begin(tw_handler *handler) {
    if (handler->has_spare_orders)
        tw_glimpse_swap_orders(handler);
    handler->has_spare_orders = false;
    tw_orders_init(&handler->spare_orders);
    int64_t delay_ns = handler->attempt > 1 ? handler->config.reply_timeout_ns : 0;
    handler->market.send_at_ns = handler->now_ns + delay_ns;
    handler->timeout_ns += delay_ns;
}

static void send(tw_handler *handler, const void *bytes, size_t length) {
    tw_send(handler, TW_REQUEST_SEND, TW_FROM_SNAPSHOTS, 0, bytes, length);
    handler->market.send_at_ns = handler->now_ns + TW_SECOND_NS;
}

static void take_message(tw_handler *handler, tw_bytes message, int64_t ts_recv) {
    handler->progress_ns = handler->now_ns;
    if (message.length && message.start[0] == 'G') {
        if (!(handler->market.resume_at = tw_glimpse_end(message)))
            tw_fail(handler, "the snapshot's last message holds no number");
        return;
    }
    tw_records_begin_aside(handler, 0, ts_recv);
    tw_glimpse_swap_orders(handler);
    tw_decoded outcome = tw_itch_decode(&handler->decoding, message.start, message.length);
    tw_glimpse_swap_orders(handler);
    const char *failure = tw_records_take_failure(handler, 0);
    if (failure || (outcome != TW_DECODED && outcome != TW_IGNORED))
        tw_fail(handler, "%s", failure ? failure : handler->decoding.fault);
    uint64_t orders = handler->order_books.orders.count;
    tw_follow_rows(handler);
    tw_hand_on(handler);
    if (outcome == TW_DECODED && memchr("AF", message.start[0], 2) &&
        orders == handler->order_books.orders.count)
        tw_fail(handler, "an order is repeated, has no side, or is one more than max_orders");
}

/* A stream that starts after its first message would leave orders out of the book. */
static void take_login(tw_handler *handler, tw_bytes frame) {
    handler->market.is_logged_in = true;
    if (tw_soup_first_number(frame) != 1)
        tw_fail(handler, "the server would not send the snapshot from its first message");
    else if (!tw_soup_is_of_session(frame, (const uint8_t *)&handler->engine->releasing->id))
        tw_fail(handler, "the server's session is not that of the lines");
}

void tw_glimpse_take(tw_handler *handler, tw_bytes bytes, int64_t ts_recv) {
    tw_bytes frame;
    while (!handler->failure[0] && !handler->market.resume_at &&
           tw_stream_take(&handler->stream_buffer, &bytes, true, &frame)) {
        uint8_t type = frame.length ? frame.start[0] : 0;
        if (type == 'S' && handler->market.is_logged_in)
            take_message(handler, (tw_bytes){frame.start + 1, frame.length - 1}, ts_recv);
        else if (type == 'A' && !handler->market.is_logged_in)
            take_login(handler, frame);
        else if (type == 'J')
            tw_fail(handler, "%s",
                    frame.length > 1 && frame.start[1] == 'A'
                        ? "the login was refused: wrong user or password"
                        : "the login was refused: there is no such session");
        else if (type == 'Z')
            tw_fail(handler, "the session ended before the snapshot did");
        else if (type != 'H' && type != '+')
            tw_fail(handler, "the server does not speak SoupBinTCP");
        tw_extend_timeout(handler);
    }
}

/* Half a snapshot is no book. */
static void discard(tw_handler *handler) {
    if (handler->order_books.orders.count == 0)
        return;
    tw_clear_books(handler);
    tw_records_clear(handler);
}

static void finish(tw_handler *handler) {
    const tw_market_attempt *market = &handler->market;
    const char *too_old = "the snapshot is older than the queue";
    send(handler, TW_SOUP_LOGOUT, TW_SOUP_BARE_SIZE);
    handler->event_last = market->resume_at - 1;
    if (market->resume_at > market->least_through) {
        handler->covered_through = market->resume_at - 1;
        handler->has_spare_orders = true;
        tw_make_view_whole(handler, TW_PRICES);
        tw_market_is_whole(handler);
        tw_move(handler, TW_ON_LAST_ATTEMPT_OVER, TW_RECOVERY_SUCCEEDED, "%u orders",
                handler->order_books.orders.count);
    } else if (handler->attempt < handler->config.attempts) {
        tw_move(handler, TW_ON_ANOTHER_ATTEMPT, TW_RECOVERY_INCOMPLETE, "%s", too_old);
    } else {
        discard(handler);
        tw_put_off(handler, &handler->market_need, TW_RECOVERY_INCOMPLETE, too_old);
    }
}

/* A snapshot of another session or feed would hide every update below its number. So one that is
 * ahead counts only once the lines have got as far, if only by a heartbeat. */
static bool wait_for_lines(tw_handler *handler) {
    if (!tw_wait_for_lines(handler))
        return false;
    discard(handler);
    return true;
}

bool tw_glimpse_review(tw_handler *handler) {
    char login[TW_SOUP_LOGIN_SIZE + 1];
    const tw_session *session = handler->engine->releasing;
    if (handler->market.resume_at > tw_max(session->all.frontier, session->announced))
        return wait_for_lines(handler);
    if (handler->market.resume_at) {
        finish(handler);
    } else if (tw_put_off_if_failed(handler, &handler->market_need)) {
        discard(handler);
    } else if (handler->market.send_at_ns > handler->now_ns) {
        return tw_has_come(handler, handler->market.send_at_ns);
    } else if (tw_handler_has_open(handler, TW_FROM_SNAPSHOTS)) {
        send(handler, TW_SOUP_HEARTBEAT, TW_SOUP_BARE_SIZE);
    } else {
        tw_open_origin(handler, TW_FROM_SNAPSHOTS,
                       handler->market_need.failures + handler->attempt - 1);
        tw_soup_login(login, handler->user, handler->password);
        send(handler, login, TW_SOUP_LOGIN_SIZE);
    }
    return true;
}
