/* A symbol's figures as floating-point prices, for the batch calls. */
#ifndef TW_VWAP_PRICES_H
#define TW_VWAP_PRICES_H

#include "vwap/state.h"

/* The notional is split so that both parts are signed, and a small negative one loses nothing.
 * With no volume there is no notional either, and 0 / 0 is NaN. */
TW_INLINE double tw_sums_price(tw_sums sums) {
    int64_t high = (int64_t)(sums.notional_high + (sums.notional_low >> 63));
    double notional = (double)high * 0x1p64 + (double)(int64_t)sums.notional_low;
    return notional / ((double)(int64_t)sums.volume * 1e9);
}

/* Since the open, then each window. Returns the place after them. */
TW_INLINE double *tw_vwap_write_prices(const tw_vwap *vwap, uint32_t symbol, double *prices) {
    *prices++ = tw_sums_price(vwap->totals[symbol].sums);
    for (uint32_t index = 0; index < vwap->window_count; index++)
        *prices++ = tw_sums_price(tw_vwap_window_sums(vwap, symbol, index));
    return prices;
}

/* The sums that a reader is shown, for a window or for TW_VWAP_SINCE_OPEN. */
tw_sums tw_vwap_shown_sums(const tw_vwap *vwap, uint32_t symbol, uint32_t window);

/* The same as tw_vwap_write_prices, after a trade that may not have been usual. */
TW_INLINE double *tw_vwap_write_any_prices(const tw_vwap *vwap, uint32_t symbol, double *prices) {
    if (TW_LIKELY(vwap->time.footing != TW_FOOTING_OUTLIER))
        return tw_vwap_write_prices(vwap, symbol, prices);
    for (uint32_t window = TW_VWAP_SINCE_OPEN; window != vwap->window_count; window++)
        *prices++ = tw_sums_price(tw_vwap_shown_sums(vwap, symbol, window));
    return prices;
}

#endif
