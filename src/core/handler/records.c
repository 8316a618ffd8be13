/* Gives what the engine releases to the decode driver, and follows the ends and beginnings of
 * sessions. */
#include "handler/delivery.h"

#define YEAR_2000_NS (946684800 * TW_SECOND_NS)

void tw_records_begin_aside(tw_handler *handler, uint64_t seq, int64_t ts_recv) {
    tw_begin_rows(&handler->decoding, seq, ts_recv, handler->now_ns);
    handler->decoding.blank.flags = TW_FLAG(SNAPSHOT);
    handler->decoding.blank.message_type = 0;
    handler->decoding.sent_ns = 0;
}

void tw_records_clear(tw_handler *handler) {
    tw_records_begin_aside(handler, 0, TW_NULL);
    tw_row *row = tw_new_row(&handler->decoding, TW_ROW_BOOK);
    row->action = TW_ACTION_CLEAR;
    row->book.order_count = TW_NULL_COUNT;
    tw_hand_on(handler);
}

void tw_give_note(tw_handler *handler, tw_note kind, tw_view_kind view, tw_row note) {
    if (!handler->gives_notes)
        return;
    note.kind = TW_ROW_NOTE;
    note.event = (uint8_t)kind;
    note.level = (uint8_t)view;
    note.symbol = TW_NO_SYMBOL;
    note.channel = handler->decoding.blank.channel;
    note.session = handler->decoding.blank.session;
    note.ts_proc = handler->now_ns;
    handler->sink.rows(handler->sink.context, &note, 1);
}

/* ---- Sessions ---- */

/* Unless the venue said that it had ended, nothing shows whether a session's tail was lost. */
static void close_session(tw_handler *handler, int64_t next_event_ns) {
    tw_close_gap_at(handler, next_event_ns);
    if (handler->driver.has_ended || tw_session_has_ended(handler) ||
        handler->engine->releasing->corrects_id)
        return;
    tw_report_gap(handler, (tw_gap){handler->next}, TW_GAP_RESTART, next_event_ns);
    tw_raise(handler, TW_ISSUE_SEQUENCE_ERROR, handler->next, 0,
             "a new session began, and the last was not seen to end");
}

static void start_again(tw_handler *handler) {
    /* What was queued of this session before its turn was not read, and may hold a reset. */
    handler->held_frontier = handler->engine->releasing->all.frontier;
    handler->hidden_reset = handler->held_frontier - (handler->held_frontier > 0);
    handler->held_reset = handler->held_deletion = 0;
    handler->decoding.session_serial = ++handler->decoding.last_session_serial;
    memset(handler->decoding.state, 0, handler->venue.state_size);
    tw_start_books_again(handler);
    if (handler->venue.books == TW_NO_BOOKS || tw_has_level_books(handler))
        return;
    tw_records_clear(handler);
    /* A session that the engine has resumed begins in the middle, where books are not empty. */
    if (handler->engine->releasing->is_resumed) {
        tw_note_loss(handler, UINT64_MAX);
        tw_give_note(handler, TW_NOTE_STALE, TW_PRICES, (tw_row){0});
    }
}

void tw_open_session(tw_handler *handler, tw_bytes first) {
    const tw_session *session = handler->engine->releasing;
    bool follows_another = handler->session_count > 0;
    if (handler->venue.midnight)
        handler->decoding.midnight_ns = handler->venue.midnight(handler->last_receipt_ns);
    if (follows_another)
        close_session(handler, tw_first_event_time(handler, first));
    handler->decoding.blank.session = (uint32_t)handler->labels.count;
    char *label =
        tw_vector_append(&handler->labels, &handler->config.allocator, sizeof session->label);
    if (label)
        memcpy(label, session->label, sizeof session->label);
    handler->session_count = session->ordinal + 1;
    handler->session_id = session->id;
    handler->last_send_ns = handler->previous_send_ns = 0;
    handler->doubted_through = 0;
    tw_driver_open_session(&handler->driver);
    if (follows_another)
        start_again(handler);
}

/* ---- Messages ---- */

/* A message that cannot be read may still have made rows, which must not overtake an earlier gap.
 */
static bool would_overtake_gap(const tw_handler *handler) {
    const tw_row *gap = handler->waiting_gap_count ? handler->waiting_gaps : &handler->driver.gap;
    return handler->decoding.staged[0] && handler->decoding.stages[0].seq > gap->seq;
}

/* Books are stale at once. A numbered packet raises one issue, however many of its messages cannot
 * be read. */
static void refuse(void *context, tw_gap numbers, const char *what, const char *cause) {
    tw_handler *handler = context;
    if (would_overtake_gap(handler))
        tw_close_gap(handler);
    tw_follow_and_hand_on(handler);
    if (handler->driver.gap.seq == numbers.first)
        tw_time_new_gap(handler);
    if (numbers.last > handler->doubted_through) {
        handler->doubted_through = numbers.last;
        /* A whole foreign feed would otherwise raise an issue for each of its messages. */
        uint64_t count = handler->processing_failures + 1;
        if (numbers.first == handler->driver.unreadable_end && tw_power_of_two(count) != count)
            handler->processing_failures = count;
        else
            tw_raise(handler, TW_ISSUE_PROCESSING_FAILURE, numbers.first, numbers.last, "%s: %s",
                     what, cause);
    }
    tw_note_loss(handler, numbers.last);
}

static void follow(void *context, tw_decoded outcome) {
    tw_handler *handler = context;
    uint16_t type = handler->decoding.blank.message_type;
    if (outcome == TW_IGNORED && type && type == handler->venue.restates_orders) {
        if (tw_book_is_whole(handler, NULL, TW_ORDERS))
            tw_give_note(handler, TW_NOTE_STALE, TW_ORDERS, (tw_row){0});
        handler->books.epochs[TW_ORDERS]++;
    }
    if (handler->driver.has_gap && handler->decoding.staged[0])
        tw_close_gap(handler); /* no row may overtake it */
    if (handler->decoding.staged[0] > TW_ROWS_BEFORE_HANDING_ON)
        tw_follow_and_hand_on(handler);
}

tw_driver_sink tw_records_driver_sink(tw_handler *handler) {
    return (tw_driver_sink){refuse, follow, tw_take_gap, tw_forget_order, tw_doubt_definition,
                            handler};
}

/* ---- Packets ---- */

/* Messages that a snapshot reflects already are priced from the orders as they were before it. The
 * cursor is left at the rest of the packet. */
void tw_decode_before_snapshot(tw_handler *handler, tw_cursor *cursor) {
    tw_decoding *decoding = &handler->decoding;
    tw_cursor covered = {cursor->at};
    for (uint64_t seq = decoding->blank.seq;
         seq <= handler->covered_through && cursor->at < cursor->end; seq++) {
        tw_bytes message = handler->venue.message_at(cursor->at);
        cursor->at = message.start + message.length;
    }
    covered.end = cursor->at;
    tw_drive(&handler->driver, decoding, handler->venue.decode, &covered);
    if (cursor->at < cursor->end) {
        tw_follow_and_hand_on(handler);
        decoding->orders = &handler->books.orders;
    }
}

/* A test exchange plays old events in new packets. Their times cannot be held to the send time. */
void tw_allow_for_old_events(tw_handler *handler, tw_bytes packet) {
    int64_t event_ns = tw_first_event_time(handler, packet);
    if (event_ns > YEAR_2000_NS && event_ns < handler->decoding.sent_ns)
        handler->decoding.sent_ns = event_ns;
}

static void deliver(void *context, const tw_delivery *delivery) {
    tw_handler *handler = context;
    tw_deliver(handler, handler->venue.framing, delivery);
}

tw_engine_sink tw_records_sink(tw_handler *handler) {
    return (tw_engine_sink){deliver, tw_take_loss,  tw_take_notice,
                            handler, tw_read_ahead, .conflict = tw_take_conflict};
}
