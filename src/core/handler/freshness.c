/* Applies rows to books, and knows which books are whole.
 *
 * CME numbers each instrument's updates. If the first after a loss carries straight on from the
 * last before it, the loss did not touch that instrument's prices. The same proof lets an early
 * packet be applied while it waits in the queue, so an untouched book stays current through a
 * recovery. */
#include "handler/state.h"

/* ---- Finding books ---- */

/* A row has been named, so the instrument table had room, and there are as many books as names. */
TW_INLINE tw_kept_book *book_of_cme_row(tw_handler *handler, const tw_row *row) {
    if (TW_LIKELY(row->instrument_id == handler->last_instrument_id && handler->last_book))
        return handler->last_book;
    return tw_book_of_instrument(handler, row->instrument_id);
}

TW_INLINE tw_kept_book *book_of_symbol(tw_handler *handler, uint32_t symbol) {
    if (TW_UNLIKELY(!handler->books_after[symbol]))
        handler->books_after[symbol] = tw_add_book(handler, symbol);
    return &handler->books[handler->books_after[symbol] - 1];
}

/* ---- The whole channel ---- */

static void empty_order_table(tw_handler *handler) {
    if (handler->order_books.orders.used)
        tw_orders_init(&handler->order_books.orders);
}

void tw_make_view_whole(tw_handler *handler, tw_view_kind view) {
    handler->whole_epochs[view] = ++handler->epochs[view];
    for (uint32_t index = 0; index < handler->book_count; index++)
        handler->books[index].views[view].epoch = handler->epochs[view];
    handler->rows_lack_prices &= view != TW_PRICES;
}

/* A snapshot covers a loss only in the view that it restored. */
void tw_note_loss(tw_handler *handler, uint64_t last) {
    bool is_covered = last <= handler->covered_through;
    handler->epochs[TW_PRICES] += !is_covered || !tw_handler_has(handler, TW_FROM_SNAPSHOTS);
    handler->epochs[TW_ORDERS] += !is_covered || !tw_handler_has(handler, TW_FROM_ORDER_SNAPSHOTS);
    if (!is_covered)
        tw_want_recovery(handler);
}

void tw_doubt_early_prices(tw_handler *handler, uint64_t first) {
    handler->conflict_from = tw_min(handler->conflict_from, first);
    handler->conflict_count++;
    handler->holes_seen++;
}

/* No CME snapshot is taken to cover a conflict, because prices that RptSeq had proved were kept in
 * place of the snapshot's. */
void tw_note_conflict(tw_handler *handler, uint64_t first, uint64_t last) {
    handler->doubted_through = tw_max(handler->doubted_through, last);
    if (!tw_handler_is_cme(handler)) {
        tw_note_loss(handler, last);
        return;
    }
    tw_doubt_early_prices(handler, first);
    tw_doubt_definitions(handler, first, last);
    if (handler->market.restored[TW_PRICES])
        handler->market.why_again = "a conflict has put the restored books in doubt";
    tw_note_loss(handler, UINT64_MAX);
}

void tw_clear_books(tw_handler *handler) {
    empty_order_table(handler);
    for (tw_kept_book *book = handler->books; book < handler->books + handler->book_count; book++) {
        tw_check_for_conflict(handler, book);
        book->book.first_order = 0;
        book->views[TW_ORDERS] = (tw_view){0};
        if (book->is_broken || !tw_handler_is_cme(handler))
            tw_book_clear_prices(&book->book);
    }
    handler->epochs[TW_PRICES]++;
    handler->epochs[TW_ORDERS]++;
    handler->rows_lack_prices = true;
    handler->conflict_from = UINT64_MAX;
}

static void forget_numbers(tw_handler *handler) {
    handler->covered_through = 0;
    handler->holes_seen++;
    for (tw_kept_book *book = handler->books; book < handler->books + handler->book_count; book++) {
        tw_check_for_conflict(handler, book);
        book->views[TW_PRICES].through = book->views[TW_ORDERS].through = 0;
        book->read_ahead_through = book->restored_rpt_seq = 0;
        book->last_applied = book->open_event = book->early_open_event = 0;
    }
    handler->conflict_from = UINT64_MAX;
}

void tw_reset_books(tw_handler *handler) {
    forget_numbers(handler);
    empty_order_table(handler);
    for (tw_kept_book *book = handler->books; book < handler->books + handler->book_count; book++) {
        tw_book_clear_prices(&book->book);
        book->book.first_order = book->rpt_seq = 0;
        book->is_broken = false;
    }
    tw_make_view_whole(handler, TW_PRICES);
    tw_make_view_whole(handler, TW_ORDERS);
    tw_market_is_whole(handler);
}

/* If the last session ended with a channel reset, the books are still rightly empty. */
void tw_doubt_books(tw_handler *handler) {
    forget_numbers(handler);
    for (tw_kept_book *book = handler->books; book < handler->books + handler->book_count; book++) {
        book->last_queued = book->first_numbered = book->last_numbered = book->last_rpt_seq = 0;
        book->is_broken |= !handler->last_row_ends;
    }
    if (!handler->last_row_ends)
        tw_note_loss(handler, UINT64_MAX);
}

/* ---- Rows in their turn ---- */

/* It is reported only if the book was thought to be whole. */
TW_COLD static void mark_broken(tw_handler *handler, tw_kept_book *book, const tw_row *row,
                                tw_issue issue, const char *cause) {
    bool was_whole = tw_view_is_whole(handler, book, TW_PRICES) ||
                     (issue == TW_ISSUE_PROCESSING_FAILURE && tw_handler_is_cme(handler) &&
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
                    : status == TW_FULL         ? "more orders are live than max_orders"
                                                : tw_status_text(status));
}

TW_INLINE bool is_about_prices(const tw_row *row) {
    return row->rpt_seq || (row->kind == TW_ROW_BOOK && row->level != TW_NULL_CODE);
}

/* CME's snapshot may reflect only some of the events in its last packet. For prices, RptSeq says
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
        book->views[TW_PRICES].epoch = handler->epochs[TW_PRICES];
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
    check_applied(handler, book, row,
                  tw_books_apply_order(&handler->order_books, &book->book, row));
    if (TW_UNLIKELY(!tw_view_is_whole(handler, book, TW_ORDERS)))
        row->flags |= TW_FLAG(STALE);
}

TW_INLINE bool is_reset(const tw_row *row) {
    return row->kind == TW_ROW_BOOK && row->action == TW_ACTION_CLEAR &&
           row->symbol == TW_NO_SYMBOL;
}

TW_NOINLINE static void follow_unusual_cme_row(tw_handler *handler, tw_row *row) {
    if (row->kind == TW_ROW_REFERENCE) {
        tw_follow_definition(handler, row);
    } else if (is_reset(row) && row->seq <= handler->covered_through) {
        row->flags |= TW_FLAG(SUPERSEDED);
    } else if (is_reset(row)) {
        tw_reset_books(handler);
    }
}

TW_INLINE void follow_cme_row(tw_handler *handler, tw_row *row) {
    if (is_about_prices(row))
        follow_prices(handler, book_of_cme_row(handler, row), row);
    else if (row->kind == TW_ROW_BOOK && row->symbol != TW_NO_SYMBOL)
        follow_orders(handler, book_of_cme_row(handler, row), row);
    else
        follow_unusual_cme_row(handler, row);
}

/* An IEX quote is the whole of its book, whatever was lost before it. A snapshot's own rows have
 * the number 0, so they are never superseded. */
TW_INLINE void follow_other_row(tw_handler *handler, tw_row *row) {
    tw_books *books = &handler->order_books;
    if (TW_UNLIKELY(row->seq - 1 < handler->covered_through)) {
        /* A delete takes its size from an order that the loss may have changed. */
        bool may_be_wrong = row->action == TW_ACTION_DELETE && handler->doubted_through;
        row->flags |= TW_FLAG(SUPERSEDED) | (may_be_wrong ? TW_FLAG(STALE) : 0);
        return;
    }
    tw_kept_book *book = book_of_symbol(handler, row->symbol);
    if (row->kind == TW_ROW_QUOTE)
        book->views[TW_PRICES].epoch = handler->epochs[TW_PRICES];
    check_applied(handler, book, row,
                  books->sums_orders          ? tw_books_apply_order(books, &book->book, row)
                  : row->kind == TW_ROW_QUOTE ? tw_books_apply_quote(books, &book->book, row)
                                              : tw_books_apply_price(books, &book->book, row));
    if (TW_UNLIKELY(!tw_view_is_whole(handler, book, TW_PRICES)) &&
        !(row->flags & TW_FLAG(SNAPSHOT)))
        row->flags |= TW_FLAG(STALE);
}

/* After a conflict, each execution must be looked at before it changes its order. */
TW_COLD static void follow_rows_in_doubt(tw_handler *handler, tw_row *row, const tw_row *end) {
    for (; row < end; row++) {
        if (row->kind == TW_ROW_BOOK && row->action == TW_ACTION_EXECUTE)
            tw_doubt_execution(handler, book_of_symbol(handler, row->symbol), row);
        if (row->kind == TW_ROW_BOOK || row->kind == TW_ROW_QUOTE)
            follow_other_row(handler, row);
    }
}

void tw_mark_open_event(tw_handler *handler) {
    const tw_decoding *decoding = &handler->decoding;
    for (const tw_row *row = decoding->stages + handler->open_event_row;
         row < decoding->stages + decoding->staged[0]; row++)
        if (row->kind == TW_ROW_BOOK && row->symbol != TW_NO_SYMBOL)
            book_of_cme_row(handler, row)->open_event = handler->event;
}

void tw_follow_rows(tw_handler *handler) {
    tw_row *row = handler->decoding.stages, *end = row + handler->decoding.staged[0];
    if (tw_handler_is_cme(handler)) {
        for (; row < end; row++)
            follow_cme_row(handler, row);
    } else if (TW_UNLIKELY(handler->doubtful.first)) {
        follow_rows_in_doubt(handler, row, end);
    } else {
        for (; row < end; row++)
            if (row->kind == TW_ROW_BOOK || row->kind == TW_ROW_QUOTE)
                follow_other_row(handler, row);
    }
}

/* ---- Early rows ---- */

/* An RptSeq that goes back shows that a hole hides a channel reset. After that, one that happens to
 * follow a book's own proves nothing. */
static void watch_for_hidden_reset(tw_handler *handler, tw_kept_book *book, const tw_row *row) {
    if (row->seq < book->last_numbered || !row->rpt_seq)
        return;
    if (row->rpt_seq <= book->last_rpt_seq) {
        handler->hidden_reset = tw_max(handler->hidden_reset, row->seq);
        handler->holes_seen++;
    }
    book->last_numbered = row->seq;
    book->last_rpt_seq = row->rpt_seq;
}

static void apply_early_prices(tw_handler *handler, tw_kept_book *book, const tw_row *row,
                               bool is_latest) {
    bool is_in_same_packet = row->seq == book->read_ahead_through;
    bool follows = row->rpt_seq ? row->rpt_seq == book->rpt_seq + 1 : is_in_same_packet;
    watch_for_hidden_reset(handler, book, row);
    tw_check_for_conflict(handler, book);
    if (row->rpt_seq == 1)
        book->first_numbered = row->seq;
    if (follows &&
        (is_in_same_packet || (!book->is_broken && row->seq > book->read_ahead_through &&
                               row->seq > book->views[TW_PRICES].through &&
                               tw_max(handler->held_reset, handler->hidden_reset) < handler->next &&
                               handler->held_deletion < handler->next))) {
        book->rpt_seq += row->rpt_seq != 0;
        book->read_ahead_through = row->seq;
        book->proven_at = is_latest ? handler->holes_seen : 0;
        if (row->kind == TW_ROW_BOOK) {
            tw_book_apply_level(&book->book, row);
            book->early_open_event = handler->early_event;
        }
    } else if (row->rpt_seq - 1 >= book->rpt_seq) {
        book->proven_at = 0;
    }
    book->is_broken |= !row->rpt_seq;
}

void tw_apply_early_rows(tw_handler *handler, bool is_latest) {
    const tw_row *row = handler->decoding.stages;
    for (const tw_row *end = row + handler->decoding.staged[0]; row < end; row++) {
        if (is_reset(row)) {
            handler->held_reset = tw_max(handler->held_reset, row->seq);
            handler->holes_seen++;
        } else if (row->symbol != TW_NO_SYMBOL && (row->kind == TW_ROW_BOOK || row->rpt_seq)) {
            tw_kept_book *book = book_of_cme_row(handler, row);
            if (row->kind == TW_ROW_BOOK)
                book->last_queued = tw_max(book->last_queued, row->seq);
            if (is_about_prices(row))
                apply_early_prices(handler, book, row, is_latest);
        }
    }
    handler->decoding.staged[0] = 0;
}
