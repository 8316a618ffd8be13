/* The orders in a channel's books. Each book has a list of its own through the order table. */
#ifndef TW_BOOK_BOOK_ORDERS_H
#define TW_BOOK_BOOK_ORDERS_H

#include "book/books.h"

size_t tw_books_read_orders(const tw_books *books, const tw_book *book, tw_resting_order *orders,
                            size_t room);

TW_INLINE bool tw_is_bid_or_ask(uint8_t side) {
    return (uint8_t)(side - TW_SIDE_BID) < 2;
}

/* Place 0 is no order's, so it can take the writes that the ends of a list make. */
TW_INLINE void tw_books_list_order(tw_books *books, uint32_t book_after, uint32_t place,
                                   uint8_t side) {
    tw_book *book = &tw_books_at(books, book_after)->book;
    tw_order *places = books->orders.places;
    places[place].owner_and_side = tw_owner_and_side(book_after, side);
    places[place].newer = 0;
    places[place].older = book->newest_order;
    places[book->newest_order].newer = place;
    book->newest_order = place;
}

TW_INLINE void tw_books_unlist_order(tw_books *books, tw_book *book, const tw_order *order) {
    tw_order *places = books->orders.places;
    uint32_t newer = order->newer, older = order->older, is_newest = 0u - (newer == 0);
    book->newest_order ^= (book->newest_order ^ older) & is_newest; /* a branch would be a guess */
    places[newer].older = older;
    places[older].newer = newer;
}

/* ---- Orders that make the levels. The decoder keeps the table, and calls these beside it. ---- */

/* Half of the count is enough, since no order outlives four billion others. */
TW_INLINE uint64_t tw_books_arrival_of(const tw_books *books, const tw_order *order) {
    return books->arrivals - (uint32_t)((uint32_t)books->arrivals - order->arrival);
}

TW_INLINE bool tw_books_is_resting(const tw_books *books, const tw_order *order) {
    return tw_order_owner(order) && tw_books_arrival_of(books, order) > books->cleared_at;
}

/* Puts the table's new order in a book. Returns TW_MISSING_VALUE if it has no side. */
TW_INLINE tw_status tw_books_add_order(tw_books *books, uint32_t book_after, uint32_t place,
                                       const tw_row *row) {
    tw_book *book = &tw_books_at(books, book_after)->book;
    if (TW_UNLIKELY(!tw_is_bid_or_ask(row->side) || (uint64_t)row->size > UINT32_MAX))
        return TW_MISSING_VALUE;
    tw_status status =
        tw_ladder_add_order(&book->ladders[row->side - TW_SIDE_BID], tw_rank(row->side, row->price),
                            row->size, &books->allocator);
    if (TW_UNLIKELY(status != TW_OK))
        return status;
    books->orders.places[place].arrival = (uint32_t)++books->arrivals;
    tw_books_list_order(books, book_after, place, row->side);
    return TW_OK;
}

/* A message under one symbol has named an order of another. Nothing says which of the two was
 * meant, so the order's book is no longer trusted. */
TW_COLD void tw_books_doubt_owner(tw_books *books, const tw_order *order);

/* Call it before the table's order loses the shares. TW_NULL takes them all. Returns
 * TW_MISSING_VALUE if the order is not in the book that the message names, or TW_OUT_OF_RANGE if it
 * has fewer shares. */
TW_INLINE tw_status tw_books_take_from_order(tw_books *books, uint32_t book_after,
                                             const tw_order *order, int64_t shares) {
    uint32_t owner = tw_order_owner(order);
    if (TW_UNLIKELY(!tw_books_is_resting(books, order)))
        return TW_MISSING_VALUE;
    tw_book *book = &tw_books_at(books, owner)->book;
    uint8_t side = tw_order_side(order);
    int64_t size = order->size;
    bool is_gone = (uint64_t)shares >= (uint64_t)size;
    tw_ladder_take(&book->ladders[side - TW_SIDE_BID], tw_rank(side, order->price),
                   is_gone ? size : shares, is_gone);
    if (is_gone)
        tw_books_unlist_order(books, book, order);
    if (TW_UNLIKELY(owner != book_after)) {
        tw_books_doubt_owner(books, order);
        return TW_MISSING_VALUE;
    }
    return shares > size ? TW_OUT_OF_RANGE : TW_OK;
}

/* Takes an order out of the table, and out of its book if it is in one. */
void tw_books_forget_order(tw_books *books, uint64_t id);

/* ---- Orders that come whole, on a feed whose levels come in other rows. Here it is the books that
 * keep the table. ---- */

void tw_books_clear_orders(tw_books *books, tw_book *book);

/* An id names an order only within its instrument. The link holds 0 if there is no such order. */
TW_INLINE uint32_t *tw_books_find_whole_order(const tw_books *books, uint32_t book_after,
                                              uint64_t id) {
    tw_order *places = books->orders.places;
    uint32_t *link = tw_orders_bucket(&books->orders, 0, id);
    while (TW_LIKELY(*link) &&
           TW_UNLIKELY(places[*link].id != id || tw_order_owner(&places[*link]) != book_after))
        link = &places[*link].next_in_chain;
    return link;
}

TW_INLINE void tw_books_remove_whole_order(tw_books *books, uint32_t book_after, uint64_t id) {
    uint32_t *link = tw_books_find_whole_order(books, book_after, id);
    if (TW_UNLIKELY(!*link))
        return;
    tw_books_unlist_order(books, &tw_books_at(books, book_after)->book,
                          &books->orders.places[*link]);
    tw_orders_remove(&books->orders, link);
}

/* An update of an order that is not there adds it. */
TW_INLINE tw_status tw_books_put_whole_order(tw_books *books, uint32_t book_after,
                                             const tw_row *row) {
    tw_orders *orders = &books->orders;
    uint64_t id = row->book.order_id;
    uint32_t place =
        tw_orders_may_have(orders, id) ? *tw_books_find_whole_order(books, book_after, id) : 0;
    if (place) {
        orders->places[place].owner_and_side = tw_owner_and_side(book_after, row->side);
    } else {
        if (TW_UNLIKELY(!(place = tw_orders_insert(orders, 0, id, row->side))))
            return TW_FULL;
        tw_books_list_order(books, book_after, place, row->side);
    }
    orders->places[place].price = row->price;
    orders->places[place].size = (uint32_t)row->size;
    orders->places[place].priority = row->book.priority;
    return TW_OK;
}

/* An order with no side or size cannot rest. Returns TW_FULL if the table is. */
TW_INLINE tw_status tw_books_apply_whole_order(tw_books *books, uint32_t book_after,
                                               const tw_row *row) {
    tw_book *book = &tw_books_at(books, book_after)->book;
    book->ts_event = row->ts_event;
    if (TW_UNLIKELY(row->action >= TW_ACTION_CLEAR)) {
        if (row->action == TW_ACTION_CLEAR)
            tw_books_clear_orders(books, book);
    } else if (row->action != TW_ACTION_DELETE &&
               TW_LIKELY(tw_is_bid_or_ask(row->side) && (uint64_t)row->size <= UINT32_MAX)) {
        return tw_books_put_whole_order(books, book_after, row);
    } else {
        tw_books_remove_whole_order(books, book_after, row->book.order_id);
    }
    return TW_OK;
}

#endif
