/* The top levels of a book as they last stood between two events, and the Arrow columns that they
 * are written to. */
#ifndef TW_DEPTH_SHOWN_BOOK_H
#define TW_DEPTH_SHOWN_BOOK_H

#include "book/books.h"

typedef int64_t tw_number; /* an integer, or the bits of a double */

/* A float is an integer times `above`, divided by `below`. All three are exact for an ordinary
 * price, so it is rounded only once. */
typedef struct tw_units {
    double price_above, price_below, size_below;
} tw_units;

typedef struct tw_shown_level {
    int64_t price, size;
    tw_number written_price, written_size; /* in the form that the columns have */
    int32_t order_count;
    bool is_set;
} tw_shown_level;

typedef struct tw_shown_book {
    struct tw_shown_book *next_due, *next_open;    /* see sampler.h */
    int64_t ts_event, ts_recv, seq;                /* of the row that last changed what is shown */
    int64_t open_ts_event, open_ts_recv, open_seq; /* of the last row of an unfinished event */
    double display_factor;
    tw_units units;
    uint32_t symbol, index; /* as the rows name it; and its place among its replica's books */
    uint16_t channel;
    uint16_t used[2];   /* on each side, no level from here on is set */
    uint16_t filled[2]; /* every level before this one is set, and has a count of orders */
    bool is_stale, is_unscaled, is_open;
    bool has_hidden_rows;    /* the book has had rows that are not shown yet */
    bool is_listed;          /* it has had a row, and its instrument has not ended since */
    tw_shown_level levels[]; /* `depth` bids, and then as many asks */
} tw_shown_book;

/* A bit of a null map is 1 where the value is present. */
typedef struct tw_level_columns {
    tw_number *prices, *sizes;
    int32_t *order_counts;
    uint8_t *has_level, *has_order_count;
} tw_level_columns;

/* The null maps must start as all ones, and the two bit maps of flags as all zeros. */
typedef struct tw_depth_columns {
    size_t count, capacity;
    int64_t *ts_event, *ts_recv, *seq;
    double *display_factor;
    uint32_t *symbol;
    uint16_t *channel;
    uint8_t *has_ts_recv, *has_seq, *is_stale, *is_unscaled;
    tw_level_columns *levels; /* in the order of a book's `levels` */
} tw_depth_columns;

/* What all the books of one sampler share. */
typedef struct tw_depth_format {
    uint32_t depth;
    bool as_floats; /* otherwise prices and sizes stay integers */
} tw_depth_format;

/* Call it whenever the display factor has changed. A factor of 0 leaves prices as they are. */
void tw_shown_set_units(tw_shown_book *shown, tw_depth_format format, int price_decimals,
                        int size_decimals);

/* Copies the levels of one side, 0 for the bids or 1 for the asks. Returns whether they differ. */
bool tw_shown_copy_side(tw_shown_book *shown, tw_depth_format format, const tw_book *book,
                        size_t side, bool sums_orders);

/* Adds a row, which must have room. */
void tw_shown_write(const tw_shown_book *shown, uint32_t depth, int64_t ts_event, bool is_stale,
                    tw_depth_columns *columns);

#endif
