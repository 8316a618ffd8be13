/* The books of one channel. They hold what they are told. Whether that is the whole truth is for
 * the handler to decide, and it keeps its notes on that beside each book. One thread at a time. */
#ifndef TW_BOOK_BOOKS_H
#define TW_BOOK_BOOKS_H

#include "book/ladder.h"
#include "book/orders.h"
#include "book/slots.h"

#define TW_BOOK_SIDES 4 /* from TW_SIDE_BID */

/* It fills one cache line. */
typedef struct tw_book {
    _Alignas(TW_ALIGNMENT) tw_ladder ladders[2];
    int64_t ts_event;
    uint32_t newest_order; /* its orders are a list through the table's places */
    uint8_t depths[2];     /* of the outright and implied levels; up to TW_MOST_DEPTH */
    bool is_mid_event;
    tw_slots *slots; /* TW_BOOK_SIDES of them, if books are by level; otherwise null */
} tw_book;

/* A book by level has two views, which are lost and restored apart. Others have only the first. */
typedef enum tw_view_kind {
    TW_PRICES,
    TW_ORDERS,
    TW_VIEWS
} tw_view_kind;

/* A view is whole while its epoch is the channel's, so a loss makes every book stale at once. */
typedef struct tw_view {
    uint32_t epoch;
    uint32_t restored_in; /* the market recovery that gave it a snapshot */
    uint64_t through;     /* the last packet that the snapshot reflects, perhaps only in part */
    int64_t event_ns;     /* the last event that it reflects */
} tw_view;

typedef struct tw_kept_book {
    tw_view views[TW_VIEWS];
    uint32_t symbol;          /* TW_NO_SYMBOL if the book is free */
    uint32_t next_free_after; /* an index + 1, or 0 */
    /* For books by level. Unless it is broken, its prices are right as of `rpt_seq`. */
    bool is_broken;
    bool is_definition_in_doubt;
    uint32_t rpt_seq, restored_rpt_seq;
    uint64_t last_applied;   /* the last packet that changed its prices since their snapshot */
    uint32_t conflicts_seen; /* the books' `conflict_count` when it was last checked */
    /* The counts of events, in turn and early, when an event that had not ended last changed it. */
    uint64_t open_event, early_open_event;
    uint32_t proven_at; /* the handler's `holes_seen` when an early packet last proved it */
    uint64_t read_ahead_through; /* early packets up to this one are in its prices already */
    uint64_t last_queued, first_numbered; /* packets: of an early update, and of RptSeq 1 */
    uint64_t last_numbered; /* the highest early packet with an RptSeq, and that RptSeq */
    uint32_t last_rpt_seq;
    uint32_t chunks_in, chunks_left; /* a recovery, and what its order snapshot lacks */
    tw_vector chunks;                /* a flag for each */
    double display_factor;
    uint32_t instrument_id;
    bool lacks_snapshot; /* the loop that is being completed had none for it */
    /* A replica's own. */
    bool has_skipped_row;
    uint32_t copied_in;
    /* If its depths were not recorded: the deepest outright and implied levels that an update has
     * named, and that have ever been filled. */
    uint8_t deepest_named[2], deepest_filled[2];
    tw_book book;
} tw_kept_book;

/* With an even number of cache lines each, all books would compete for a few of the cache's sets.
 */
_Static_assert(sizeof(tw_kept_book) / TW_ALIGNMENT % 2, "pad a book by one cache line");

typedef struct tw_books {
    tw_orders orders; /* the channel's one table of orders by id */
    tw_kept_book *all;
    tw_slots *slots;     /* those of every book, or null */
    uint32_t *by_symbol; /* an index + 1, or 0 */
    uint32_t count, capacity, free_after;
    uint32_t epochs[TW_VIEWS];
    uint32_t whole_epochs[TW_VIEWS]; /* when an unseen instrument was last known to be empty */
    uint32_t conflict_count;
    /* Counts the times that books may have turned stale with no row of their own and no new epoch.
     */
    uint32_t indirect_doubts;
    bool are_by_level; /* then orders come whole, with a priority */
    /* Otherwise an order's priority is the count of arrivals, and it is in a book only if it
     * arrived after `cleared_at`. */
    uint64_t arrivals, cleared_at;
    bool has_ids_per_book; /* for order_changes.h: an id names an order only within its book */
    tw_allocator allocator;
} tw_books;

/* The book is stale until a snapshot restores it. */
TW_INLINE void tw_break_book(tw_kept_book *book) {
    book->views[TW_PRICES].epoch = book->views[TW_ORDERS].epoch = 0;
    book->is_broken = true;
}

/* Set `are_by_level` and `allocator` first. */
void tw_books_lay_out(tw_books *books, tw_layout *layout, uint32_t most_orders,
                      uint32_t most_symbols);

/* Returns the new book's index + 1, or 0 if there is no room. */
uint32_t tw_books_add(tw_books *books, uint32_t symbol);

/* These return TW_NO_MEMORY if a ladder cannot grow. */
tw_status tw_books_apply_price(tw_books *books, tw_book *book, const tw_row *row);
tw_status tw_books_apply_quote(tw_books *books, tw_book *book, const tw_row *row);

void tw_book_clear_prices(tw_book *book);
void tw_books_release(tw_books *books, tw_book *book);

/* For a venue that does not go by instrument ids. There are as many books as symbols. Returns the
 * book's index + 1. */
TW_INLINE uint32_t tw_books_open(tw_books *books, uint32_t symbol) {
    if (TW_UNLIKELY(!books->by_symbol[symbol]))
        books->by_symbol[symbol] = tw_books_add(books, symbol);
    return books->by_symbol[symbol];
}

TW_INLINE tw_kept_book *tw_books_at(const tw_books *books, uint32_t book_after) {
    return books->all + book_after - 1;
}

/* Where a definition gives no depth, a book has ten outright levels and two implied. */
static inline void tw_book_set_depths(tw_book *book, uint8_t outright, uint8_t implied) {
    book->depths[0] = outright - 1u < TW_MOST_DEPTH ? outright : TW_MOST_DEPTH;
    book->depths[1] = implied - 1u < TW_MOST_DEPTH ? implied : 2;
}

TW_INLINE size_t tw_book_depth(const tw_book *book, size_t side_index) {
    return book->depths[side_index / 2];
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
