/* Reads the usual WebSocket frame of a venue: one trade, as compact ASCII JSON.
 *
 * A scanner is only a short way. It returns false for any frame that is not plainly such a trade,
 * and the venue's general parser then reads or refuses it. For a frame that it takes, the two must
 * agree. Scanners are pure functions. */
#ifndef TW_MERGE_SCAN_H
#define TW_MERGE_SCAN_H

#include "tickweave/base.h"

/* The names point into the frame. */
typedef struct tw_venue_trade {
    tw_name symbol, price, size;
    int64_t trade_id, ts_event;
    bool buyer_is_aggressor;
} tw_venue_trade;

typedef bool (*tw_trade_scanner)(const char *frame, size_t length, tw_venue_trade *trade);

bool tw_scan_coinbase_match(const char *frame, size_t length, tw_venue_trade *trade);
bool tw_scan_binance_trade(const char *frame, size_t length, tw_venue_trade *trade);
bool tw_scan_binance_aggregate(const char *frame, size_t length, tw_venue_trade *trade);

#endif
