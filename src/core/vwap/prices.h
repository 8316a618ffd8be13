/* A symbol's figures as floating-point prices, for the batch calls. */
#ifndef TW_VWAP_PRICES_H
#define TW_VWAP_PRICES_H

#include <math.h>

#include "vwap/state.h"

/* The notional is split so that both parts are signed, and a small negative one loses nothing. */
TW_INLINE double tw_sums_price(tw_sums sums) {
    int64_t high = (int64_t)(sums.notional_high + (sums.notional_low >> 63));
    double notional = (double)high * 0x1p64 + (double)(int64_t)sums.notional_low;
    return sums.volume ? notional / ((double)(int64_t)sums.volume * 1e9) : (double)NAN;
}

/* Since the open, then each window. Returns the place after them. */
TW_INLINE double *tw_vwap_write_prices(const tw_vwap *vwap, uint32_t symbol, double *prices) {
    tw_sums total = vwap->totals[symbol].sums;
    *prices++ = tw_sums_price(tw_sums_less(total, vwap->standings[symbol].before_open));
    for (uint32_t index = 0; index < vwap->window_count; index++)
        *prices++ = tw_sums_price(tw_sums_less(total, vwap->windows[index].expired[symbol]));
    return prices;
}

#endif
