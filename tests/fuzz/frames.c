/* Any bytes through each venue's scanner, which must stay inside them. */
#include <string.h>

#include "check.h"
#include "merge/scan.h"

static void check_inside(tw_name part, const char *frame, size_t length) {
    CHECK(part.text > frame && part.text + part.length < frame + length);
    for (size_t index = 0; index < part.length; index++)
        CHECK((signed char)part.text[index] >= ' ' && !strchr("\"\\", part.text[index]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const tw_trade_scanner scanners[] = {tw_scan_coinbase_match, tw_scan_binance_trade,
                                         tw_scan_binance_aggregate};
    const char *frame = (const char *)data;
    for (size_t index = 0; index < sizeof scanners / sizeof *scanners; index++) {
        tw_venue_trade trade;
        if (!scanners[index](frame, size, &trade))
            continue;
        check_inside(trade.symbol, frame, size);
        check_inside(trade.price, frame, size);
        check_inside(trade.size, frame, size);
        CHECK(trade.trade_id >= 0 && trade.ts_event >= 0);
    }
    return 0;
}
