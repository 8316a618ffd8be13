/* Once rows have been dropped, a replica's books are wrong and its handler's are not. So whenever
 * the reader has caught up, some of the handler's books are copied. They are in step at that
 * moment, and the rows keep them so. */
#include "book/order_changes.h"
#include "handler/replica.h"
#include "handler/state.h"

/* The feed waits while so many books and orders are copied, which takes about 100 microseconds. */
enum {
    WORK_PER_CALL = 2000
};

static void begin_copying(tw_replica *replica, const tw_handler *source) {
    tw_handler *handler = replica->handler;
    tw_instruments *table = &handler->decoding.instruments;
    tw_drop_books(handler);
    tw_orders_init(&handler->books.orders);
    for (uint32_t index = 0; index < table->ids.count; index++)
        table->by_id[index].book_after = 0;
    tw_note_loss(handler, UINT64_MAX);
    handler->covered_through = source->covered_through;
    handler->rows_lack_prices = source->rows_lack_prices;
    handler->driver.has_ended = source->driver.has_ended;
    handler->conflict_from = UINT64_MAX;
    replica->session = source->decoding.blank.session;
    replica->previous_session = TW_NO_SESSION;
    replica->unfinished_seq = UINT64_MAX;
    replica->doubted_through = 0;
    replica->has_begun_copy = true;
    replica->next_to_copy = 0;
}

/* The oldest goes first, so that they keep their priorities. Returns how many there were. */
static size_t copy_orders(tw_handler *handler, tw_kept_book *book, const tw_handler *source,
                          const tw_book *original) {
    const tw_order *places = source->books.orders.places;
    uint32_t book_after = (uint32_t)(book - handler->books.all) + 1, oldest = 0;
    size_t count = 0;
    for (uint32_t place = original->newest_order; place; place = places[place].older)
        oldest = place;
    for (uint32_t place = oldest; place; place = places[place].newer, count++) {
        const tw_order *order = &places[place];
        tw_row row = {.price = order->price,
                      .size = order->size,
                      .side = tw_order_side(order),
                      .book = {order->id, .priority = order->priority}};
        if ((tw_has_level_books(handler) ? tw_books_put_whole_order : tw_books_insert_order)(
                &handler->books, book_after, &row))
            book->views[TW_PRICES].epoch = book->views[TW_ORDERS].epoch = 0;
    }
    return count;
}

static size_t copy_prices(tw_handler *handler, tw_kept_book *book, const tw_book *original) {
    if (original->slots)
        memcpy(book->book.slots, original->slots, TW_BOOK_SIDES * sizeof *original->slots);
    if (handler->venue.books != TW_BOOKS_BY_PRICE)
        return 0;
    for (size_t side = 0; side < 2; side++) {
        const tw_ladder *ladder = &original->ladders[side];
        for (const tw_rung *rung = ladder->rungs; rung && rung < ladder->rungs + ladder->count;
             rung++)
            if (!tw_ladder_set(&book->book.ladders[side], rung->rank, rung->total,
                               &handler->books.allocator))
                book->views[TW_PRICES].epoch = 0;
    }
    return original->ladders[0].count + original->ladders[1].count;
}

static size_t copy_book(tw_replica *replica, tw_kept_book *book, const tw_handler *source,
                        uint32_t book_after) {
    tw_handler *handler = replica->handler;
    tw_kept_book original = *tw_books_at(&source->books, book_after);
    tw_check_for_conflict(source, &original);
    tw_books_clear_orders(&handler->books, &book->book);
    tw_book_clear_prices(&book->book);
    for (tw_view_kind view = 0; view < TW_VIEWS; view++) {
        book->views[view] = original.views[view];
        book->views[view].restored_in = 0;
        book->views[view].epoch =
            tw_view_is_whole(source, &original, view) ? handler->books.epochs[view] : 0;
    }
    book->is_broken = original.is_broken;
    book->is_definition_in_doubt = original.is_definition_in_doubt;
    book->rpt_seq = original.rpt_seq;
    book->restored_rpt_seq = original.restored_rpt_seq;
    book->last_applied = original.last_applied;
    book->conflicts_seen = handler->books.conflict_count;
    book->copied_in = replica->copy_round;
    book->open_event = replica->event;
    book->book.ts_event = original.book.ts_event;
    book->book.is_mid_event = tw_book_is_mid_event(source, &original);
    return copy_prices(handler, book, &original.book) +
           copy_orders(handler, book, source, &original.book);
}

static size_t copy_instrument(tw_replica *replica, const tw_handler *source, uint32_t index) {
    const tw_instrument *original = &source->decoding.instruments.by_id[index];
    uint32_t symbol =
        tw_replica_open_symbol(replica, tw_handler_symbol_name(source, original->symbol));
    tw_instrument *instrument =
        symbol == TW_NO_SYMBOL
            ? NULL
            : tw_replica_open_instrument(replica, original->id, symbol, original->display_factor);
    if (!instrument)
        return 0;
    instrument->depth = original->depth;
    instrument->implied_depth = original->implied_depth;
    instrument->has_ended = original->has_ended;
    instrument->ended_second = original->ended_second;
    instrument->final_rpt_seq = original->final_rpt_seq;
    instrument->defined_in_session = (uint32_t)replica->handler->session_count;
    tw_kept_book *book =
        original->book_after ? tw_book_of_instrument(replica->handler, original->id) : NULL;
    if (!book)
        return 0;
    tw_describe_book(replica->handler, instrument, symbol, original->display_factor);
    return copy_book(replica, book, source, original->book_after);
}

static size_t copy_symbol(tw_replica *replica, const tw_handler *source, uint32_t index) {
    tw_name name = tw_handler_symbol_name(source, index);
    uint32_t book_after = source->books.by_symbol[index];
    uint32_t symbol = book_after && tw_replica_selects(replica, name)
                          ? tw_replica_open_symbol(replica, name)
                          : TW_NO_SYMBOL;
    if (symbol == TW_NO_SYMBOL)
        return 0;
    return copy_book(replica, tw_books_at(replica->books, tw_books_open(replica->books, symbol)),
                     source, book_after);
}

/* While packets are queued, some books by level hold updates whose rows are still to come. */
bool tw_replica_copy_some(tw_replica *replica, const tw_handler *source) {
    bool goes_by_id = tw_has_level_books(source);
    const tw_instruments *table = &source->decoding.instruments;
    if (!replica->owes_copy || tw_hold_count(&source->engine->hold) || source->driver.has_gap ||
        (source->phase != TW_PHASE_REALTIME && source->phase != TW_PHASE_STOPPED))
        return false;
    if (!replica->has_begun_copy)
        begin_copying(replica, source);
    for (size_t work = 0; work < WORK_PER_CALL; work++) {
        if (replica->next_to_copy >= (goes_by_id ? table->ids.count : table->symbols.count)) {
            for (tw_view_kind view = 0; view < TW_VIEWS; view++)
                replica->books->whole_epochs[view] =
                    tw_book_is_whole(source, NULL, view) ? replica->books->epochs[view] : 0;
            replica->owes_copy = false;
            return false;
        }
        work +=
            (goes_by_id ? copy_instrument : copy_symbol)(replica, source, replica->next_to_copy++);
    }
    return true;
}
