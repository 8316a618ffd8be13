/* Frees symbols on which no figure depends. The others are numbered again, in the same order, so
 * the tables stay dense and the saved form needs no holes. Only an owner that can follow the new
 * numbers may do this, so it is no public call. */
#ifndef TW_VWAP_FREEING_H
#define TW_VWAP_FREEING_H

#include "vwap/state.h"

/* No figure reaches back before this time, even if a leap is undone. It is 0 with no session. */
int64_t tw_vwap_horizon(const tw_vwap *vwap);

/* `numbers` has a place for each symbol, which holds TW_NO_SYMBOL if the owner can do without it.
 * Such a symbol is freed if it has had no trade or doubt since `before_ns`, which must be no later
 * than the horizon. Each place then holds the symbol's new number, or TW_NO_SYMBOL. Names move.
 * Returns how many were freed. */
uint32_t tw_vwap_free_symbols(tw_vwap *vwap, int64_t before_ns, uint32_t *numbers);

#endif
