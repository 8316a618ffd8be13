/* Knows which books are whole, after what befalls the whole channel: a loss, a conflict, a reset, a
 * new numbering or the start of a recovery. */
#include "handler/state.h"

/* A decoder of books by order still needs its orders when the books have lost them. */
static void clear_orders(tw_handler *handler, bool keeps_table) {
    tw_books *books = &handler->books;
    books->cleared_at = books->arrivals;
    if (books->orders.used && !keeps_table)
        tw_orders_init(&books->orders);
}

void tw_make_view_whole(tw_handler *handler, tw_view_kind view) {
    handler->books.whole_epochs[view] = ++handler->books.epochs[view];
    for (uint32_t index = 0; index < handler->books.count; index++)
        handler->books.all[index].views[view].epoch = handler->books.epochs[view];
    handler->rows_lack_prices &= view != TW_PRICES;
}

/* A snapshot covers a loss only in the view that it restored. */
void tw_note_loss(tw_handler *handler, uint64_t last) {
    bool is_covered = last <= handler->covered_through;
    handler->books.epochs[TW_PRICES] += !is_covered || !tw_handler_has(handler, TW_FROM_SNAPSHOTS);
    handler->books.epochs[TW_ORDERS] +=
        !is_covered || !tw_handler_has(handler, TW_FROM_ORDER_SNAPSHOTS);
    if (!is_covered)
        tw_want_recovery(handler);
}

void tw_doubt_early_prices(tw_handler *handler, uint64_t first) {
    handler->conflict_from = tw_min(handler->conflict_from, first);
    handler->books.conflict_count++;
    handler->books.indirect_doubts++;
    handler->holes_seen++;
}

/* No snapshot of a book by level is taken to cover a conflict, because prices that RptSeq had
 * proved were kept in place of the snapshot's. */
void tw_note_conflict(tw_handler *handler, uint64_t first, uint64_t last) {
    handler->doubted_through = tw_max(handler->doubted_through, last);
    if (!tw_has_level_books(handler)) {
        tw_note_loss(handler, last);
        return;
    }
    tw_doubt_early_prices(handler, first);
    if (handler->market.restored[TW_PRICES])
        handler->market.why_again = "a conflict has put the restored books in doubt";
    tw_note_loss(handler, UINT64_MAX);
}

void tw_clear_books(tw_handler *handler) {
    clear_orders(handler, handler->venue.books == TW_BOOKS_BY_ORDER);
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++) {
        tw_check_for_conflict(handler, book);
        book->book.newest_order = 0;
        book->views[TW_ORDERS] = (tw_view){0};
        if (book->is_broken || !tw_has_level_books(handler))
            tw_book_clear_prices(&book->book);
    }
    handler->books.epochs[TW_PRICES]++;
    handler->books.epochs[TW_ORDERS]++;
    handler->rows_lack_prices = true;
    handler->conflict_from = UINT64_MAX;
}

static void forget_numbers(tw_handler *handler) {
    handler->covered_through = 0;
    handler->holes_seen++;
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++) {
        tw_check_for_conflict(handler, book);
        book->views[TW_PRICES].through = book->views[TW_ORDERS].through = 0;
        book->read_ahead_through = book->restored_rpt_seq = 0;
        book->last_applied = book->open_event = book->early_open_event = 0;
    }
    handler->conflict_from = UINT64_MAX;
}

void tw_reset_books(tw_handler *handler) {
    forget_numbers(handler);
    clear_orders(handler, false);
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++) {
        tw_book_clear_prices(&book->book);
        book->book.newest_order = book->rpt_seq = 0;
        book->is_broken = false;
    }
    tw_make_view_whole(handler, TW_PRICES);
    tw_make_view_whole(handler, TW_ORDERS);
    tw_market_is_whole(handler);
}

/* If the last session ended with a channel reset, the books are still rightly empty. */
void tw_doubt_books(tw_handler *handler) {
    forget_numbers(handler);
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++) {
        book->last_queued = book->first_numbered = book->last_numbered = book->last_rpt_seq = 0;
        book->is_broken |= !handler->driver.has_ended;
    }
    if (!handler->driver.has_ended)
        tw_note_loss(handler, UINT64_MAX);
}

/* Order ids are given out afresh in each session. */
void tw_start_books_again(tw_handler *handler) {
    tw_end_session_symbols(handler);
    if (tw_has_level_books(handler)) {
        tw_doubt_books(handler);
    } else if (handler->venue.books != TW_NO_BOOKS) {
        handler->decoding.orders = &handler->books.orders;
        tw_drop_books(handler);
        tw_reset_books(handler);
    }
}

/* ---- The steps of a market recovery ---- */

void tw_mark_restored(tw_handler *handler, tw_kept_book *book, tw_view_kind view, uint64_t through,
                      uint32_t rpt_seq, int64_t event_ns) {
    book->views[view] = (tw_view){book->views[view].epoch, handler->market.id, through, event_ns};
    if (view == TW_PRICES)
        book->restored_rpt_seq = rpt_seq;
    tw_give_note(handler, TW_NOTE_RESTORED, view,
                 (tw_row){event_ns, .seq = through, .rpt_seq = rpt_seq,
                          .instrument_id = book->instrument_id});
}

void tw_restart_prices(tw_handler *handler, tw_kept_book *book) {
    tw_check_for_conflict(handler, book);
    if (book->is_broken || book->rpt_seq != book->restored_rpt_seq)
        book->proven_at = 0;
    book->is_broken = false;
    book->rpt_seq = book->restored_rpt_seq;
    book->read_ahead_through = book->last_applied = 0;
    tw_book_clear_prices(&book->book);
}

void tw_discard_view(tw_handler *handler, tw_kept_book *book, tw_view_kind view) {
    book->views[view] = (tw_view){0};
    if (view == TW_PRICES) {
        book->is_broken = true;
        book->read_ahead_through = book->restored_rpt_seq = book->proven_at = 0;
        tw_book_clear_prices(&book->book);
    }
    tw_give_note(handler, TW_NOTE_DISCARDED, view, (tw_row){.instrument_id = book->instrument_id});
}

/* An instrument that no snapshot has named is empty, unless it is known to lack one. */
void tw_complete_view(tw_handler *handler, tw_view_kind view) {
    tw_make_view_whole(handler, view);
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++) {
        if (book->lacks_snapshot)
            book->views[view].epoch = 0;
        if (view == TW_PRICES && book->views[view].restored_in != handler->market.id) {
            tw_book_clear_prices(&book->book);
            book->views[view].through = book->read_ahead_through = 0;
            book->rpt_seq = book->restored_rpt_seq = book->proven_at = 0;
            book->is_broken = book->lacks_snapshot;
        }
        book->lacks_snapshot = false;
    }
    tw_give_note(handler, TW_NOTE_LOOP_COMPLETE, view, (tw_row){0});
}

void tw_cover_through(tw_handler *handler, uint64_t seq) {
    handler->covered_through = seq;
    if (!tw_has_level_books(handler))
        tw_make_view_whole(handler, TW_PRICES);
    tw_give_note(handler, TW_NOTE_COVERED, TW_PRICES, (tw_row){.seq = seq});
}
