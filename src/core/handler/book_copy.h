/* Copies one book out of a handler or a replica, all at one moment. */
#ifndef TW_HANDLER_BOOK_COPY_H
#define TW_HANDLER_BOOK_COPY_H

#include "handler/replica.h"

#define TW_COPIED_SIDES 4 /* bids, asks, implied bids and implied asks */

/* Which book to copy, and where to. `depth` limits each side. */
typedef struct tw_book_query {
    tw_name symbol;
    int64_t now_ns;
    size_t depth;
    bool with_orders;
    tw_book_level *levels;
    size_t level_room;
    tw_resting_order *orders;
    size_t order_room;
} tw_book_query;

/* The sides lie one after another in the query's `levels`. The last start is their total. */
typedef struct tw_book_copy {
    tw_book_state state;
    size_t side_starts[TW_COPIED_SIDES + 1], order_count;
    int64_t seq, seq_index; /* of the record that it is as of, or TW_NULL */
    bool is_ahead;          /* it holds updates or a snapshot beyond the rows given so far */
} tw_book_copy;

/* These return TW_MISSING_VALUE if there is no such symbol. After TW_FULL, the counts in `copy` say
 * how much room is needed. */
tw_status tw_copy_handler_book(const tw_handler *handler, const tw_book_query *query,
                               tw_book_copy *copy);
tw_status tw_copy_replica_book(const tw_replica *replica, const tw_book_query *query,
                               tw_book_copy *copy);

#endif
