/* Gaps, and which figures they touch.
 *
 * Every figure runs up to the present. So a gap that has begun is recorded by its end alone. A gap
 * that starts after the present is kept whole until the time reaches it. A gap with no end is open:
 * it moves with the time until the feed is heard again. */
#ifndef TW_VWAP_GAPS_H
#define TW_VWAP_GAPS_H

#include "vwap/state.h"

/* Reads a gap row. Its symbol is open, or is TW_NO_SYMBOL. */
void tw_vwap_apply_gap(tw_vwap *vwap, uint32_t symbol, uint8_t venue, const tw_row *row);

/* Leaves the symbol in doubt until it next trades. */
void tw_vwap_open_symbol_gap(tw_vwap *vwap, uint32_t symbol);

/* Ends the open gaps of this symbol and this venue, at `heard_ns` or the present if that is later.
 * The symbol may be TW_NO_SYMBOL. */
void tw_vwap_close_gaps(tw_vwap *vwap, uint32_t symbol, uint8_t venue, int64_t heard_ns);

/* Whether any of these gaps touches the figure of a window, or of TW_VWAP_SINCE_OPEN. */
bool tw_vwap_gaps_touch(const tw_vwap *vwap, const tw_vwap_gaps *gaps, uint32_t window);

#endif
