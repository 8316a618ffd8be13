/* Any bytes through each venue's scanner, which must stay inside them. */
#include <string.h>

#include "check.h"
#include "venues/scanners.h"

static void check_inside(tw_name part, const char *frame, size_t length) {
    CHECK(part.text > frame && part.text + part.length < frame + length);
    for (size_t index = 0; index < part.length; index++)
        CHECK((signed char)part.text[index] >= ' ' && !strchr("\"\\", part.text[index]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *frame = (const char *)data;
    for (const tw_scanner_row *row = tw_scanners; row->scan; row++) {
        tw_venue_trade trade;
        if (!row->scan(frame, size, &trade))
            continue;
        check_inside(trade.symbol, frame, size);
        check_inside(trade.price, frame, size);
        check_inside(trade.size, frame, size);
        CHECK(trade.trade_id >= 0 && trade.ts_event >= 0);
    }
    return 0;
}
