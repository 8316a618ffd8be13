#include "book/order_changes.h"

/* An order keeps its place in the queue unless its price changes or its size grows. */
static tw_status change(tw_books *books, uint32_t book_after, const tw_row *row) {
    uint64_t id = row->book.order_id;
    uint32_t place = *tw_books_find_order(books, book_after, id);
    const tw_order *order = &books->orders.places[place];
    if (place && order->price == row->price && tw_order_side(order) == row->side &&
        (uint64_t)row->size <= order->size)
        return tw_books_reduce_order(books, book_after, id, order->size - row->size);
    tw_books_reduce_order(books, book_after, id, TW_NULL);
    return tw_books_insert_order(books, book_after, row);
}

tw_status tw_books_apply_rarer_change(tw_books *books, uint32_t book_after, const tw_row *row) {
    tw_book *book = &tw_books_at(books, book_after)->book;
    tw_status status;
    switch (row->action) {
    case TW_ACTION_CHANGE:
        return change(books, book_after, row);
    case TW_ACTION_REPLACE:
        status = tw_books_reduce_order(books, book_after, row->book.previous_order_id, TW_NULL);
        return status == TW_OK ? tw_books_put_order(books, book_after, row) : status;
    case TW_ACTION_CLEAR:
        tw_books_clear_orders(books, book);
        tw_book_clear_prices(book);
        return TW_OK;
    default:
        return TW_INVALID_ARGUMENT;
    }
}
