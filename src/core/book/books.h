/* The books of one channel, built from rows. They hold what they are told; whether that is the
 * whole truth is for the handler to know. One thread at a time. */
#ifndef TW_BOOK_BOOKS_H
#define TW_BOOK_BOOKS_H

#include "book/levels.h"
#include "book/orders.h"

#define TW_BOOK_SIDES 4 /* from TW_SIDE_BID */

/* All zeros is an empty one. */
typedef struct tw_book {
    uint32_t first_order; /* its orders are a list through the table's places */
    uint8_t depths[2];    /* of the outright and implied levels, if they are known */
    bool is_mid_event;
    int64_t ts_event;
    tw_ladder ladders[2];
    tw_slots slots[TW_BOOK_SIDES];
} tw_book;

typedef struct tw_order_links {
    uint64_t priority;
    tw_book *book;
    uint32_t previous, next;
} tw_order_links;

typedef struct tw_books {
    tw_orders orders;      /* the channel's one table of orders by id */
    tw_order_links *links; /* beside each of the table's places */
    /* Orders that come with no priority are given the count of arrivals. Such an order is in a book
     * only if it arrived after `cleared_at`. */
    uint64_t arrivals, cleared_at;
    tw_allocator allocator;
} tw_books;

void tw_books_lay_out(tw_books *books, tw_layout *layout, uint32_t most_orders);

/* These return TW_FULL or TW_NO_MEMORY, TW_MISSING_VALUE for an order that is not in the book,
 * TW_DAMAGED for one that is added twice, or TW_OUT_OF_RANGE if more is taken than it has. */
tw_status tw_books_apply_order_change(tw_books *books, tw_book *book, const tw_row *row,
                                      const tw_order_change *change);
tw_status tw_books_apply_price(tw_books *books, tw_book *book, const tw_row *row);
tw_status tw_books_apply_quote(tw_books *books, tw_book *book, const tw_row *row);

/* Takes an order out of the table, and out of its book if it is in one. */
void tw_books_forget_order(tw_books *books, uint64_t id);

/* For a feed whose rows each carry a whole order, and whose levels come in other rows. Here it is
 * the books that change the table. The first returns TW_FULL if the table is. */
tw_status tw_books_apply_whole_order(tw_books *books, tw_book *book, const tw_row *row);
void tw_books_clear_orders(tw_books *books, tw_book *book);

void tw_book_clear_prices(tw_book *book);
void tw_books_release(tw_books *books, tw_book *book);

size_t tw_books_read_orders(const tw_books *books, const tw_book *book, tw_resting_order *orders,
                            size_t room);

/* Without a definition, a book has ten outright levels and two implied. */
TW_INLINE size_t tw_book_depth(const tw_book *book, size_t side_index) {
    size_t depth = book->depths[side_index / 2];
    return depth - 1 < TW_MOST_DEPTH ? depth : side_index < 2 ? TW_MOST_DEPTH : 2;
}

TW_INLINE void tw_book_apply_level(tw_book *book, const tw_row *row) {
    size_t side_index = (size_t)row->side - TW_SIDE_BID;
    if (TW_UNLIKELY(row->action == TW_ACTION_CLEAR))
        tw_book_clear_prices(book);
    else if (TW_LIKELY(side_index < TW_BOOK_SIDES))
        tw_slots_apply(&book->slots[side_index], tw_book_depth(book, side_index), row);
    book->ts_event = row->ts_event;
}

#endif
