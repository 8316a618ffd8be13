/* A scanner reads the usual WebSocket frame of a venue: one trade, as compact ASCII JSON.
 *
 * It is only a fast path. It returns false for any frame that is not plainly such a trade, and the
 * venue's parser then reads or refuses that frame. For a frame that it takes, the two must agree.
 * Scanners are pure functions. */
#ifndef TW_VENUES_SCANNERS_H
#define TW_VENUES_SCANNERS_H

#include "tickweave/base.h"

/* The names point into the frame. */
typedef struct tw_venue_trade {
    tw_name symbol, price, size;
    int64_t trade_id, ts_event;
    bool buyer_is_aggressor;
} tw_venue_trade;

typedef bool tw_trade_scanner(const char *frame, size_t length, tw_venue_trade *trade);

typedef struct tw_scanner_row {
    const char *venue, *stream;
    tw_trade_scanner *scan;
} tw_scanner_row;

/* The last row is all null. */
extern const tw_scanner_row tw_scanners[];

/* Returns NULL if this stream has no scanner. */
tw_trade_scanner *tw_scanner_find(const char *venue, const char *stream);

#endif
