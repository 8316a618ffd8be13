/* Applies rows to a replica, and tells how far a book can be trusted. */
#include "handler/replica.h"

#include "book/order_changes.h"
#include "handler/state.h"

static void make_whole(const tw_books *books, tw_kept_book *book) {
    for (size_t view = 0; view < TW_VIEWS; view++)
        book->views[view].epoch = books->epochs[view];
    book->is_broken = false;
}

static uint32_t own_symbol(const tw_replica *replica, const tw_row *row) {
    return row->symbol < replica->config.most_indexes
               ? (uint32_t)replica->symbols[row->symbol].own_after - 1
               : TW_NO_SYMBOL;
}

static bool is_selected(const tw_replica *replica, const tw_row *row) {
    return !replica->config.selection || row->symbol >= replica->config.most_indexes ||
           replica->symbols[row->symbol].is_selected;
}

/* Null if the row's symbol has no book, and none can be made. */
static tw_kept_book *book_of(tw_replica *replica, const tw_row *row) {
    uint32_t symbol = own_symbol(replica, row);
    if (symbol == TW_NO_SYMBOL)
        return NULL;
    if (replica->config.books != TW_BOOKS_BY_LEVEL)
        return tw_books_at(replica->books, tw_books_open(replica->books, symbol));
    return row->instrument_id ? tw_book_of_instrument(replica->handler, row->instrument_id) : NULL;
}

/* ---- What befalls the whole channel ---- */

static void doubt_numbers(tw_replica *replica, uint64_t first, uint64_t last) {
    tw_note_conflict(replica->handler, first, last);
    replica->doubted_through = tw_max(replica->doubted_through, last);
}

/* Returns whether another session has come before this one. One that is taken up again begins in
 * the middle, where books are not empty. */
TW_COLD static bool enter_session(tw_replica *replica, uint32_t session) {
    tw_handler *handler = replica->handler;
    bool follows_another = replica->session != TW_NO_SESSION && replica->config.venue;
    bool is_resumed = session == replica->previous_session;
    replica->previous_session = replica->session;
    replica->session = session;
    replica->doubted_through = handler->doubted_through = 0;
    handler->session_count++;
    if (follows_another)
        tw_start_books_again(handler);
    if (follows_another && is_resumed)
        tw_note_loss(handler, UINT64_MAX);
    if (session == replica->doubted_session)
        doubt_numbers(replica, 0, replica->doubted_later_through);
    return follows_another;
}

/* A store puts the gap of a conflict or of an unreadable message before the rows that it doubts. */
TW_COLD static void apply_gap(tw_replica *replica, const tw_row *row) {
    tw_handler *handler = replica->handler;
    uint64_t last = row->span.last ? row->span.last : UINT64_MAX;
    bool is_conflict = row->event == TW_GAP_CONFLICT;
    if (row->symbol != TW_NO_SYMBOL && replica->config.books != TW_BOOKS_BY_LEVEL) {
        tw_kept_book *book = book_of(replica, row);
        if (book)
            tw_break_book(book);
    } else if (row->event == TW_GAP_CUT && row->span.silent) {
        replica->owes_loss = true;
    } else if (!is_conflict) {
        tw_note_loss(handler, last);
        if (row->event == TW_GAP_UNREADABLE)
            replica->doubted_through = tw_max(replica->doubted_through, row->span.last);
    } else if (row->session == replica->session || row->session == TW_NO_SESSION) {
        doubt_numbers(replica, row->seq, last);
    } else {
        bool is_first = row->session != replica->doubted_session;
        replica->doubted_later_through =
            is_first ? last : tw_max(replica->doubted_later_through, last);
        replica->doubted_session = row->session;
    }
}

TW_COLD static void apply_book_note(tw_handler *handler, const tw_row *note) {
    tw_kept_book *book = tw_book_of_instrument(handler, note->instrument_id);
    if (!book)
        return;
    if (note->event == TW_NOTE_LACKS_SNAPSHOT) {
        book->lacks_snapshot = true;
    } else if (note->event == TW_NOTE_DISCARDED) {
        tw_discard_view(handler, book, note->level);
    } else {
        tw_mark_restored(handler, book, note->level, note->seq, note->rpt_seq, note->ts_event);
        if (note->level == TW_PRICES)
            tw_restart_prices(handler, book);
    }
}

TW_COLD static void apply_note(tw_replica *replica, const tw_row *note) {
    tw_handler *handler = replica->handler;
    if (note->event <= TW_NOTE_LACKS_SNAPSHOT) {
        apply_book_note(handler, note);
    } else if (note->event == TW_NOTE_LOOP_COMPLETE) {
        tw_complete_view(handler, note->level);
    } else if (note->event == TW_NOTE_COVERED) {
        tw_cover_through(handler, note->seq);
    } else if (note->event == TW_NOTE_CAUGHT_UP) {
        replica->unfinished_seq = UINT64_MAX;
    } else if (note->event == TW_NOTE_STALE) {
        replica->books->epochs[note->level]++;
    } else if (note->event == TW_NOTE_INPUT_ENDS) {
        replica->owes_loss = true;
    } else {
        replica->owes_copy = true;
        replica->has_begun_copy = false;
        replica->copy_round++;
    }
}

/* A market recovery begins by clearing every book. */
TW_COLD static void begin_recovery(tw_handler *handler) {
    handler->market.id++;
    tw_clear_books(handler);
    if (handler->venue.books == TW_BOOKS_BY_ORDER)
        tw_orders_init(&handler->books.orders);
}

/* ---- One book. The row has the replica's own symbol meanwhile. ---- */

static void apply_to_snapshot(tw_handler *handler, tw_kept_book *book, const tw_row *row) {
    if (tw_is_about_prices(row))
        tw_book_apply_level(&book->book, row);
    else if (tw_apply_whole_order(handler, book, row) != TW_OK)
        book->lacks_snapshot = true;
}

/* A level that has been pushed below any that the venue has named may have left the venue's book.
 */
static void follow_unrecorded_depth(tw_kept_book *book, const tw_row *row) {
    size_t side = (size_t)row->side - TW_SIDE_BID, kind = side / 2;
    if (side >= TW_BOOK_SIDES || row->level > TW_MOST_DEPTH)
        return;
    book->deepest_named[kind] = (uint8_t)tw_max(book->deepest_named[kind], row->level);
    for (uint8_t level = book->deepest_filled[kind]; level < TW_MOST_DEPTH; level++)
        if (book->book.slots[side].at[level].is_set)
            book->deepest_filled[kind] = level + 1;
}

static bool may_be_too_deep(const tw_kept_book *book) {
    return book->deepest_filled[0] > book->deepest_named[0] ||
           book->deepest_filled[1] > book->deepest_named[1];
}

static tw_kept_book *apply_by_level(tw_replica *replica, tw_row *row, bool *is_wanted) {
    tw_handler *handler = replica->handler;
    if (!row->instrument_id && row->kind == TW_ROW_STATUS) {
        *is_wanted = true; /* it is of a group, which may hold a selected instrument */
        return NULL;
    }
    tw_instrument *instrument =
        tw_instruments_open(&handler->decoding.instruments, row->instrument_id);
    if (TW_UNLIKELY(!instrument || !instrument->is_described || instrument->symbol != row->symbol ||
                    instrument->display_factor != row->display_factor) &&
        !(instrument = tw_replica_open_instrument(replica, row->instrument_id, row->symbol,
                                                  row->display_factor))) {
        tw_note_loss(handler, UINT64_MAX);
        return NULL;
    }
    *is_wanted |= instrument->is_selected;
    if (TW_UNLIKELY(row->kind == TW_ROW_REFERENCE)) {
        instrument->depth = row->event;
        instrument->implied_depth = row->side;
        tw_follow_definition(handler, row);
        return instrument->book_after ? tw_books_at(replica->books, instrument->book_after) : NULL;
    }
    bool has_book = row->kind == TW_ROW_BOOK || row->rpt_seq || instrument->book_after;
    tw_kept_book *book = has_book ? tw_book_of_row(handler, row) : NULL;
    if (!replica->config.venue || TW_UNLIKELY(row->flags & TW_FLAG(SNAPSHOT))) {
        if (row->kind == TW_ROW_BOOK)
            apply_to_snapshot(handler, book, row);
    } else {
        tw_follow_row(handler, row, TW_OK);
    }
    if (TW_UNLIKELY(instrument->depth == TW_UNRECORDED_DEPTH) && row->kind == TW_ROW_BOOK &&
        replica->config.venue)
        follow_unrecorded_depth(book, row);
    return book;
}

TW_INLINE tw_kept_book *apply_by_order_or_price(tw_replica *replica, tw_row *row) {
    tw_books *books = replica->books;
    bool is_by_order = replica->config.books == TW_BOOKS_BY_ORDER;
    if (row->kind != TW_ROW_BOOK && (is_by_order || row->kind != TW_ROW_QUOTE))
        return books->by_symbol[row->symbol] ? tw_books_at(books, books->by_symbol[row->symbol])
                                             : NULL;
    uint32_t book_after = tw_books_open(books, row->symbol);
    tw_kept_book *book = tw_books_at(books, book_after);
    tw_status status = TW_OK;
    if (is_by_order && TW_LIKELY(row->seq - 1 >= replica->handler->covered_through)) {
        status = tw_books_apply_order_change(books, book_after, row);
        if (TW_LIKELY(status == TW_OK && tw_view_is_whole(replica->handler, book, TW_PRICES)))
            return book;
    }
    if (!is_by_order && row->kind == TW_ROW_BOOK && row->action == TW_ACTION_CLEAR)
        tw_book_clear_prices(&book->book);
    else
        tw_follow_row(replica->handler, row, status);
    return book;
}

/* `given_flags` are those that the row came with. */
TW_INLINE void judge(tw_replica *replica, tw_kept_book *book, tw_row *row, uint16_t given_flags) {
    bool changes_book = row->kind == TW_ROW_BOOK || row->kind == TW_ROW_QUOTE;
    bool is_doubted = row->seq <= replica->doubted_through && replica->doubted_through &&
                      !(given_flags & TW_FLAG(SNAPSHOT));
    if (changes_book || given_flags & TW_FLAG(LAST_IN_EVENT)) {
        book->book.is_mid_event = !(given_flags & TW_FLAG(LAST_IN_EVENT));
        book->open_event = replica->event;
    }
    if (TW_UNLIKELY(!replica->config.venue) && changes_book) {
        if (row->kind == TW_ROW_BOOK && row->action == TW_ACTION_CLEAR) {
            make_whole(replica->books, book);
            row->flags = given_flags;
        }
        is_doubted |= (given_flags & TW_FLAG(STALE)) != 0;
    }
    if (TW_UNLIKELY(is_doubted || book->has_skipped_row) && (changes_book || row->rpt_seq)) {
        tw_break_book(book);
        book->has_skipped_row = false;
        row->flags |= changes_book ? TW_FLAG(STALE) : 0;
    }
}

/* ---- Rows ---- */

TW_INLINE void follow_event(tw_replica *replica, const tw_row *row) {
    bool ends = row->flags & TW_FLAG(END_OF_EVENT);
    replica->event += tw_replica_begins_event(replica, row) || (ends && row->kind != TW_ROW_BOOK);
    replica->numbers += row->seq != replica->applied_seq;
    replica->event_ns = row->ts_event;
    replica->applied_seq = row->seq;
    replica->unfinished_seq = row->flags & TW_FLAG(SNAPSHOT) || !row->seq ? UINT64_MAX : row->seq;
    replica->is_in_last_message = ends;
}

/* A new session of books by order or by price comes with a row that clears them, too. */
TW_NOINLINE static void apply_to_channel(tw_replica *replica, tw_row *row, bool is_new_session) {
    tw_handler *handler = replica->handler;
    if (!tw_is_channel_reset(row))
        return;
    if (!(row->flags & TW_FLAG(SNAPSHOT))) {
        handler->driver.has_ended = true;
        if (tw_has_level_books(handler))
            tw_follow_row(handler, row, TW_OK);
    } else if (replica->config.venue && (!is_new_session || tw_has_level_books(handler))) {
        begin_recovery(handler);
    }
}

bool tw_replica_apply(tw_replica *replica, tw_row *row, const tw_kept_book **changed) {
    tw_handler *handler = replica->handler;
    bool is_wanted = is_selected(replica, row), is_new_session = false;
    *changed = NULL;
    if (TW_UNLIKELY(row->session != replica->session) && row->session != TW_NO_SESSION &&
        !(row->kind == TW_ROW_GAP && row->event == TW_GAP_CONFLICT))
        is_new_session = enter_session(replica, row->session);
    if (TW_UNLIKELY(row->kind >= TW_ROW_GAP)) {
        replica->owes_loss &= !is_new_session;
        (row->kind == TW_ROW_GAP ? apply_gap : apply_note)(replica, row);
        return row->kind == TW_ROW_GAP && (is_wanted || tw_has_level_books(handler));
    }
    if (TW_UNLIKELY(replica->owes_loss) && !is_new_session)
        tw_note_loss(handler, UINT64_MAX);
    replica->owes_loss = handler->driver.has_ended = false;
    follow_event(replica, row);
    uint32_t given_symbol = row->symbol, symbol = own_symbol(replica, row);
    uint16_t given_flags = row->flags;
    if (TW_UNLIKELY(symbol == TW_NO_SYMBOL)) {
        if (given_symbol == TW_NO_SYMBOL)
            apply_to_channel(replica, row, is_new_session);
        else if (is_wanted || tw_has_level_books(handler))
            tw_note_loss(handler, UINT64_MAX); /* there was no room for its name */
        return is_wanted;
    }
    row->symbol = symbol;
    tw_kept_book *book = tw_has_level_books(handler) ? apply_by_level(replica, row, &is_wanted)
                                                     : apply_by_order_or_price(replica, row);
    row->symbol = given_symbol;
    if (TW_LIKELY(book))
        judge(replica, book, row, given_flags);
    *changed = book;
    return is_wanted;
}

void tw_replica_skip(tw_replica *replica, const tw_row *row) {
    bool changes_book = row->kind == TW_ROW_BOOK || row->kind == TW_ROW_QUOTE;
    tw_kept_book *book = changes_book ? book_of(replica, row) : NULL;
    if (book)
        book->has_skipped_row = true;
    else if (row->kind >= TW_ROW_GAP || tw_is_channel_reset(row))
        replica->owes_loss = true;
}

/* ---- Reading ---- */

/* While the records that a snapshot reflects are being given, the book is ahead of them. */
static bool is_current(const tw_replica *replica, const tw_kept_book *book, tw_view_kind view) {
    const tw_handler *handler = replica->handler;
    view = tw_has_level_books(handler) ? view : TW_PRICES;
    if (book && view == TW_PRICES && TW_UNLIKELY(may_be_too_deep(book)))
        return false;
    if (replica->owes_copy && !(book && book->copied_in == replica->copy_round))
        return false;
    return tw_book_is_whole(handler, book, view) && !(book && book->is_definition_in_doubt) &&
           tw_max(handler->covered_through, book ? book->views[view].through : 0) <
               replica->unfinished_seq;
}

tw_book_state tw_replica_book_state(const tw_replica *replica, const tw_kept_book *book) {
    bool has_books = replica->config.books != TW_NO_BOOKS;
    bool ends_by_time = !replica->config.venue || replica->config.books == TW_BOOKS_BY_LEVEL;
    return (tw_book_state){
        !has_books || !is_current(replica, book, TW_PRICES),
        !has_books || !is_current(replica, book, TW_ORDERS),
        book && book->book.is_mid_event && (!ends_by_time || book->open_event == replica->event),
        book ? book->book.ts_event : TW_NULL,
        book ? book->display_factor : 0,
        book && replica->handler->venue.needs_display_factor && book->display_factor == 0};
}

bool tw_replica_has_whole_books(const tw_replica *replica) {
    bool is_so = replica->config.books == TW_NO_BOOKS || is_current(replica, NULL, TW_PRICES);
    for (uint32_t index = 0; is_so && index < replica->books->count; index++)
        is_so = is_current(replica, &replica->books->all[index], TW_PRICES);
    return is_so;
}
