#include "book/books.h"

void tw_books_lay_out(tw_books *books, tw_layout *layout, uint32_t most_orders,
                      uint32_t most_symbols) {
    tw_orders_lay_out(&books->orders, layout, most_orders);
    books->all = tw_layout_take(layout, most_symbols, sizeof *books->all);
    books->by_symbol = tw_layout_take(layout, most_symbols, sizeof *books->by_symbol);
    if (books->are_by_level)
        books->slots =
            tw_layout_take(layout, (size_t)most_symbols * TW_BOOK_SIDES, sizeof *books->slots);
    books->capacity = most_symbols;
}

TW_NOINLINE uint32_t tw_books_add(tw_books *books, uint32_t symbol) {
    uint32_t book_after = books->free_after;
    if (book_after)
        books->free_after = tw_books_at(books, book_after)->next_free_after;
    else if (books->count < books->capacity)
        book_after = ++books->count;
    else
        return 0;
    tw_kept_book *book = tw_books_at(books, book_after);
    *book = (tw_kept_book){.symbol = symbol, .book.ts_event = TW_NULL};
    if (books->slots)
        book->book.slots = books->slots + (size_t)(book_after - 1) * TW_BOOK_SIDES;
    tw_book_clear_prices(&book->book);
    for (size_t view = 0; view < TW_VIEWS; view++)
        book->views[view].epoch = books->whole_epochs[view];
    return book_after;
}

static tw_status set_price(tw_books *books, tw_book *book, tw_side side, int64_t price,
                           int64_t size) {
    tw_ladder *ladder = &book->ladders[side - TW_SIDE_BID];
    return tw_ladder_set(ladder, tw_rank(side, price), size, &books->allocator) ? TW_OK
                                                                                : TW_NO_MEMORY;
}

tw_status tw_books_apply_price(tw_books *books, tw_book *book, const tw_row *row) {
    book->ts_event = row->ts_event;
    book->is_mid_event = !(row->flags & TW_FLAG(END_OF_EVENT));
    return set_price(books, book, row->side, row->price, row->size);
}

tw_status tw_books_apply_quote(tw_books *books, tw_book *book, const tw_row *row) {
    book->ts_event = row->ts_event;
    book->ladders[0].count = book->ladders[1].count = 0;
    /* The size of an empty side is 0 or null. */
    tw_status status =
        row->size > 0 ? set_price(books, book, TW_SIDE_BID, row->price, row->size) : TW_OK;
    return status || row->quote.ask_size <= 0
               ? status
               : set_price(books, book, TW_SIDE_ASK, row->quote.ask_price, row->quote.ask_size);
}

void tw_book_clear_prices(tw_book *book) {
    book->ladders[0].count = book->ladders[1].count = 0;
    book->is_mid_event = false;
    if (book->slots)
        memset(book->slots, 0, TW_BOOK_SIDES * sizeof *book->slots);
}

void tw_books_release(tw_books *books, tw_book *book) {
    tw_ladder_release(&book->ladders[0], &books->allocator);
    tw_ladder_release(&book->ladders[1], &books->allocator);
}
