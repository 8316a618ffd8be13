/* Applies finished rows to books whose levels are the sums of their orders. A decoder changes books
 * as it makes its rows; this is for those who have only the rows. */
#ifndef TW_BOOK_ORDER_CHANGES_H
#define TW_BOOK_ORDER_CHANGES_H

#include "book/book_orders.h"

TW_INLINE uint32_t *tw_books_find_order(const tw_books *books, uint32_t book_after, uint64_t id) {
    return books->has_ids_per_book ? tw_books_find_whole_order(books, book_after, id)
                                   : tw_orders_find(&books->orders, 0, id);
}

/* TW_NULL takes all of the shares. */
TW_INLINE tw_status tw_books_reduce_order(tw_books *books, uint32_t book_after, uint64_t id,
                                          int64_t shares) {
    uint32_t *link = tw_books_find_order(books, book_after, id);
    tw_order *order = &books->orders.places[*link];
    if (TW_UNLIKELY(!*link))
        return TW_MISSING_VALUE;
    tw_status status = tw_books_take_from_order(books, book_after, order, shares);
    if ((uint64_t)shares >= order->size)
        tw_orders_remove(&books->orders, link);
    else
        order->size -= (uint32_t)shares;
    return status;
}

/* The id must be new to the book. */
TW_INLINE tw_status tw_books_insert_order(tw_books *books, uint32_t book_after, const tw_row *row) {
    tw_orders *orders = &books->orders;
    uint32_t place = tw_orders_insert(orders, 0, row->book.order_id, row->side);
    if (TW_UNLIKELY(!place))
        return TW_FULL;
    orders->places[place].price = row->price;
    orders->places[place].size = (uint32_t)row->size;
    tw_status status = tw_books_add_order(books, book_after, place, row);
    if (TW_UNLIKELY(status != TW_OK))
        tw_orders_remove(orders, tw_orders_bucket(orders, 0, row->book.order_id));
    return status;
}

/* Returns TW_DAMAGED if the new order has taken the place of another with its id. */
TW_INLINE tw_status tw_books_put_order(tw_books *books, uint32_t book_after, const tw_row *row) {
    uint64_t id = row->book.order_id;
    bool has_displaced = false;
    if (TW_UNLIKELY(tw_orders_may_have(&books->orders, id))) {
        const tw_order *order = &books->orders.places[*tw_books_find_order(books, book_after, id)];
        has_displaced = tw_books_is_resting(books, order);
        tw_books_reduce_order(books, book_after, id, TW_NULL);
    }
    tw_status status = tw_books_insert_order(books, book_after, row);
    return status == TW_OK && has_displaced ? TW_DAMAGED : status;
}

/* For the actions other than those below. */
tw_status tw_books_apply_rarer_change(tw_books *books, uint32_t book_after, const tw_row *row);

TW_INLINE tw_status tw_books_apply_order_change(tw_books *books, uint32_t book_after,
                                                const tw_row *row) {
    tw_books_at(books, book_after)->book.ts_event = row->ts_event;
    if (row->action == TW_ACTION_NEW)
        return tw_books_put_order(books, book_after, row);
    if (row->action == TW_ACTION_DELETE || row->action == TW_ACTION_EXECUTE ||
        row->action == TW_ACTION_REDUCE)
        return tw_books_reduce_order(books, book_after, row->book.order_id,
                                     row->action == TW_ACTION_DELETE ? TW_NULL : row->size);
    return tw_books_apply_rarer_change(books, book_after, row);
}

#endif
