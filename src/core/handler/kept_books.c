/* Gives each instrument a book, and takes it back when the instrument or the session ends. */
#include "handler/state.h"

static tw_kept_book *book_at(tw_handler *handler, uint32_t book_after) {
    return tw_books_at(&handler->books, book_after);
}

static void release_memory(tw_handler *handler, tw_kept_book *book) {
    tw_books_release(&handler->books, &book->book);
    tw_vector_release(&book->chunks, &handler->config.allocator);
}

void tw_drop_books(tw_handler *handler) {
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++) {
        release_memory(handler, book);
        if (book->symbol != TW_NO_SYMBOL)
            handler->books.by_symbol[book->symbol] = 0;
    }
    handler->books.count = handler->books.free_after = 0;
}

/* ---- Instruments that go by id ---- */

/* The book is still found by its instrument's id. */
static void forget_name(tw_handler *handler, const tw_instrument *instrument) {
    tw_kept_book *book = book_at(handler, instrument->book_after);
    if (book->symbol != instrument->id_symbol &&
        handler->books.by_symbol[book->symbol] == instrument->book_after)
        handler->books.by_symbol[book->symbol] = 0;
    book->symbol = instrument->id_symbol;
}

void tw_describe_book(tw_handler *handler, const tw_instrument *instrument, uint32_t symbol,
                      double display_factor) {
    tw_kept_book *book = book_at(handler, instrument->book_after);
    forget_name(handler, instrument);
    if (symbol != TW_NO_SYMBOL && !instrument->has_ended)
        handler->books.by_symbol[book->symbol = symbol] = instrument->book_after;
    handler->books.by_symbol[instrument->id_symbol] = instrument->book_after;
    book->display_factor = instrument->has_ended ? 0 : display_factor;
    book->is_definition_in_doubt = false;
    tw_book_set_depths(&book->book, instrument->depth, instrument->implied_depth);
}

TW_NOINLINE bool tw_add_instrument_book(tw_handler *handler, tw_instrument *instrument) {
    if (!(instrument->book_after = tw_books_add(&handler->books, instrument->id_symbol)))
        return false;
    book_at(handler, instrument->book_after)->rpt_seq = instrument->final_rpt_seq;
    book_at(handler, instrument->book_after)->instrument_id = instrument->id;
    tw_describe_book(handler, instrument, instrument->symbol, instrument->display_factor);
    return true;
}

/* A free book stays in the array as an empty one, so the loops over all books need not skip it. */
void tw_free_book(tw_handler *handler, tw_instrument *instrument) {
    tw_kept_book *book = book_at(handler, instrument->book_after);
    forget_name(handler, instrument);
    release_memory(handler, book);
    *book = (tw_kept_book){.symbol = TW_NO_SYMBOL, .next_free_after = handler->books.free_after};
    for (size_t view = 0; view < TW_VIEWS; view++)
        book->views[view].epoch = handler->books.whole_epochs[view];
    handler->books.free_after = instrument->book_after;
    handler->books.by_symbol[instrument->id_symbol] = instrument->book_after = 0;
}

/* A view whose snapshot is later than the deletion already belongs to the id's next instrument. */
static void end_book(tw_handler *handler, tw_instrument *instrument, const tw_row *row) {
    tw_kept_book *book = book_at(handler, instrument->book_after);
    bool is_live = !(row->flags & TW_FLAG(SNAPSHOT));
    bool keeps_prices = is_live && book->views[TW_PRICES].through > row->seq,
         keeps_orders = is_live && book->views[TW_ORDERS].through > row->seq;
    forget_name(handler, instrument);
    if (!keeps_orders)
        tw_books_clear_orders(&handler->books, &book->book);
    if (!keeps_prices) {
        instrument->final_rpt_seq = book->rpt_seq;
        tw_book_clear_prices(&book->book);
        book->read_ahead_through = book->rpt_seq = book->restored_rpt_seq = 0;
    }
    if (!keeps_prices && !keeps_orders)
        tw_free_book(handler, instrument);
}

/* An instrument has two names. Counting them makes even a full table be searched again. */
static void note_end(tw_handler *handler, tw_instrument *instrument, const tw_row *row) {
    int64_t time_ns = tw_later(tw_later(row->ts_event, handler->driver.event_ns), 0);
    instrument->has_ended = true;
    handler->free_at_count -= (uint32_t)tw_min(handler->free_at_count, 2);
    instrument->ended_second = (uint32_t)tw_min((uint64_t)(time_ns / TW_SECOND_NS), UINT32_MAX);
}

/* The definition loop also lists the week's deletions, in no order. One of those ends only a book
 * of its own name, since the id may have been given to another instrument since. */
void tw_follow_definition(tw_handler *handler, const tw_row *row) {
    tw_instrument *instrument =
        tw_instruments_open(&handler->decoding.instruments, row->instrument_id);
    bool is_live = !(row->flags & TW_FLAG(SNAPSHOT));
    instrument->defined_in_session = (uint32_t)tw_max(handler->session_count, 1);
    if (row->action != TW_ACTION_DELETE) {
        if (instrument->has_ended && instrument->book_after && is_live)
            end_book(handler, instrument, row);
        instrument->has_ended = false;
        instrument->final_rpt_seq = 0;
        if (instrument->book_after)
            tw_describe_book(handler, instrument, row->symbol, row->display_factor);
    } else if (!instrument->book_after) {
        note_end(handler, instrument, row);
    } else if (is_live || book_at(handler, instrument->book_after)->symbol == row->symbol) {
        note_end(handler, instrument, row);
        end_book(handler, instrument, row);
    }
}

/* No snapshot mends a wrong definition. Until the instrument is defined again its book is stale,
 * since the name may be another instrument's. */
void tw_doubt_definition(void *context, const tw_instrument *instrument) {
    tw_handler *handler = context;
    tw_kept_book *book =
        instrument->has_ended ? NULL : tw_book_of_instrument(handler, instrument->id);
    if (book) {
        tw_describe_book(handler, instrument, book->symbol, 0);
        book->is_definition_in_doubt = true;
    }
    handler->instrument_need.is_wanted = tw_handler_has(handler, TW_FROM_DEFINITIONS);
}
