/* Applies rows to books in their turn, and flags the rows that cannot be trusted.
 *
 * In books by level, each instrument's updates are numbered by RptSeq. If the first after a loss
 * carries straight on from the last before it, the loss did not touch that instrument's prices. */
#include "handler/state.h"

/* It is reported only if the book was thought to be whole. */
TW_COLD static void mark_broken(tw_handler *handler, tw_kept_book *book, const tw_row *row,
                                tw_issue issue, const char *cause) {
    bool was_whole = tw_view_is_whole(handler, book, TW_PRICES) ||
                     (issue == TW_ISSUE_PROCESSING_FAILURE && tw_has_level_books(handler) &&
                      tw_view_is_whole(handler, book, TW_ORDERS));
    book->views[TW_PRICES].epoch = book->proven_at = 0;
    if (was_whole || issue == TW_ISSUE_PROCESSING_FAILURE)
        book->views[TW_ORDERS].epoch = 0;
    book->is_broken = true;
    if (!was_whole)
        return;
    tw_name symbol = tw_handler_symbol_name(handler, row->symbol);
    tw_raise(handler, issue, row->seq, row->seq, "%.*s: %s", (int)symbol.length, symbol.text,
             cause);
    tw_want_recovery(handler);
}

TW_INLINE void check_applied(tw_handler *handler, tw_kept_book *book, const tw_row *row,
                             tw_status status) {
    if (TW_UNLIKELY(status != TW_OK))
        mark_broken(handler, book, row, TW_ISSUE_PROCESSING_FAILURE,
                    status == TW_MISSING_VALUE  ? "an update names an order that its book lacks"
                    : status == TW_DAMAGED      ? "an order is added that its book has already"
                    : status == TW_OUT_OF_RANGE ? "an update takes more than its order has"
                    : status == TW_FULL
                        ? "more orders are live than max_orders, or a level is too large"
                        : tw_status_text(status));
}

/* ---- Books by level ---- */

/* A snapshot may reflect only some of the events in its last packet. For prices, RptSeq says
 * which; for a row that has none, the time does. */
TW_NOINLINE static bool is_in_snapshot(tw_handler *handler, tw_kept_book *book, const tw_row *row) {
    const tw_view *view = &book->views[TW_PRICES];
    if (row->seq == view->through)
        return row->rpt_seq ? row->rpt_seq <= book->restored_rpt_seq
                            : row->ts_event <= view->event_ns;
    if (row->seq < view->through && row->rpt_seq == book->restored_rpt_seq + 1 &&
        row->seq >= handler->hidden_reset)
        mark_broken(handler, book, row, TW_ISSUE_SEQUENCE_ERROR,
                    "its snapshot lacks an update that it claims to reflect");
    return true;
}

/* The update's RptSeq has followed on from the last, unless the book is broken. */
TW_NOINLINE static void prove_prices(tw_handler *handler, tw_kept_book *book, tw_row *row) {
    tw_check_for_conflict(handler, book);
    if (!book->is_broken)
        book->views[TW_PRICES].epoch = handler->books.epochs[TW_PRICES];
    if ((!tw_view_is_whole(handler, book, TW_PRICES) || handler->rows_lack_prices) &&
        row->kind == TW_ROW_BOOK)
        row->flags |= TW_FLAG(STALE);
}

TW_INLINE void follow_prices(tw_handler *handler, tw_kept_book *book, tw_row *row) {
    bool is_level = row->kind == TW_ROW_BOOK;
    if (TW_UNLIKELY(row->seq <= book->views[TW_PRICES].through ||
                    row->rpt_seq - 1 < book->restored_rpt_seq) &&
        is_in_snapshot(handler, book, row)) {
        row->flags |= is_level ? TW_FLAG(SUPERSEDED) : 0;
        return;
    }
    book->restored_rpt_seq = 0;
    if (TW_LIKELY(row->seq > book->read_ahead_through)) {
        if (TW_UNLIKELY(!row->rpt_seq))
            book->is_broken = true; /* nothing can be proved of it, though it may be whole */
        else if (TW_UNLIKELY(row->rpt_seq != book->rpt_seq + 1))
            mark_broken(handler, book, row, TW_ISSUE_SEQUENCE_ERROR,
                        "its RptSeq does not follow the last");
        book->rpt_seq = row->rpt_seq ? row->rpt_seq : book->rpt_seq;
        if (is_level)
            tw_book_apply_level(&book->book, row);
    }
    if (TW_UNLIKELY(!tw_view_is_whole(handler, book, TW_PRICES) || handler->rows_lack_prices))
        prove_prices(handler, book, row);
    book->last_applied = row->seq;
}

/* Each update carries its whole order, so applying all of a snapshot's last packet again leaves the
 * right book, however much of that packet the snapshot reflects. */
TW_INLINE void follow_orders(tw_handler *handler, tw_kept_book *book, tw_row *row) {
    const tw_view *view = &book->views[TW_ORDERS];
    if (TW_UNLIKELY(row->seq <= view->through)) {
        if (row->seq < view->through || row->ts_event <= view->event_ns)
            row->flags |= TW_FLAG(SUPERSEDED);
        if (row->seq < view->through)
            return;
    }
    check_applied(handler, book, row, tw_apply_whole_order(handler, book, row));
    if (TW_UNLIKELY(!tw_view_is_whole(handler, book, TW_ORDERS)))
        row->flags |= TW_FLAG(STALE);
}

TW_NOINLINE static void follow_unusual_level_book_row(tw_handler *handler, tw_row *row) {
    if (row->kind == TW_ROW_REFERENCE) {
        tw_follow_definition(handler, row);
    } else if (tw_is_channel_reset(row) && row->seq <= handler->covered_through) {
        row->flags |= TW_FLAG(SUPERSEDED);
    } else if (tw_is_channel_reset(row)) {
        tw_reset_books(handler);
    }
}

TW_INLINE void follow_level_book_row(tw_handler *handler, tw_row *row) {
    if (tw_is_about_prices(row))
        follow_prices(handler, tw_book_of_row(handler, row), row);
    else if (row->kind == TW_ROW_BOOK && row->symbol != TW_NO_SYMBOL)
        follow_orders(handler, tw_book_of_row(handler, row), row);
    else
        follow_unusual_level_book_row(handler, row);
}

void tw_mark_open_event(tw_handler *handler) {
    const tw_decoding *decoding = &handler->decoding;
    for (const tw_row *row = decoding->stages + decoding->open_event_row;
         row < decoding->stages + decoding->staged[0]; row++)
        if (row->kind == TW_ROW_BOOK && row->symbol != TW_NO_SYMBOL)
            tw_book_of_row(handler, row)->open_event = decoding->event;
}

/* ---- Books by order and by price ---- */

/* A quote is the whole of its book, whatever was lost before it. A snapshot's own rows have
 * the number 0, so they are never superseded. The decoder has already applied a change to an order,
 * and `applied` says how that went; for any other row it is null. */
TW_INLINE void follow_other_row(tw_handler *handler, tw_row *row, const int8_t *applied) {
    tw_books *books = &handler->books;
    if (TW_UNLIKELY(row->seq - 1 < handler->covered_through)) {
        /* A delete takes its size from an order that the loss may have changed. */
        bool may_be_wrong = row->action == TW_ACTION_DELETE && handler->doubted_through;
        row->flags |= TW_FLAG(SUPERSEDED) | (may_be_wrong ? TW_FLAG(STALE) : 0);
        return;
    }
    tw_kept_book *book = tw_books_at(books, tw_books_open(books, row->symbol));
    bool is_quote = !applied && row->kind == TW_ROW_QUOTE;
    if (is_quote)
        book->views[TW_PRICES].epoch = handler->books.epochs[TW_PRICES];
    check_applied(handler, book, row,
                  applied    ? (tw_status)*applied
                  : is_quote ? tw_books_apply_quote(books, &book->book, row)
                             : tw_books_apply_price(books, &book->book, row));
    if (TW_UNLIKELY(!tw_view_is_whole(handler, book, TW_PRICES)) &&
        !(row->flags & TW_FLAG(SNAPSHOT)))
        row->flags |= TW_FLAG(STALE);
}

/* ---- Any kind of book ---- */

void tw_follow_row(tw_handler *handler, tw_row *row, tw_status applied) {
    if (tw_has_level_books(handler))
        follow_level_book_row(handler, row);
    else
        follow_other_row(handler, row,
                         handler->venue.books == TW_BOOKS_BY_ORDER ? &(int8_t){(int8_t)applied}
                                                                   : NULL);
}

void tw_follow_rows(tw_handler *handler) {
    tw_row *row = handler->decoding.stages, *end = row + handler->decoding.staged[0];
    const int8_t *applied = handler->decoding.order_statuses;
    if (tw_has_level_books(handler)) {
        for (; row < end; row++)
            follow_level_book_row(handler, row);
    } else if (handler->venue.books == TW_BOOKS_BY_ORDER) {
        for (; row < end; row++, applied++)
            if (TW_LIKELY(row->kind == TW_ROW_BOOK))
                follow_other_row(handler, row, applied);
            else if (row->kind == TW_ROW_QUOTE)
                follow_other_row(handler, row, NULL);
    } else {
        for (; row < end; row++)
            if (row->kind == TW_ROW_BOOK || row->kind == TW_ROW_QUOTE)
                follow_other_row(handler, row, NULL);
    }
}
