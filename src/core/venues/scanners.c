#include "venues/scanners.h"

#include <string.h>

tw_trade_scanner tw_scan_coinbase_match, tw_scan_binance_trade, tw_scan_binance_aggregate;

const tw_scanner_row tw_scanners[] = {
    {"coinbase", "matches", tw_scan_coinbase_match},
    {"binance", "trade", tw_scan_binance_trade},
    {"binance", "aggTrade", tw_scan_binance_aggregate},
    {NULL},
};

tw_trade_scanner *tw_scanner_find(const char *venue, const char *stream) {
    const tw_scanner_row *row = tw_scanners;
    while (row->scan && (strcmp(row->venue, venue) != 0 || strcmp(row->stream, stream) != 0))
        row++;
    return row->scan;
}
