/* The two sums behind a VWAP.
 *
 * They wrap, so that taking away is adding the negative. A volume is kept below 2^63 and a price is
 * 64 bits wide, so the notional of any figure fits its 128. */
#ifndef TW_VWAP_SUMS_H
#define TW_VWAP_SUMS_H

#include <stdbool.h>

#include "base/compiler.h"

__extension__ typedef __int128 tw_int128;

typedef struct tw_sums {
    uint64_t notional_low, notional_high, volume;
} tw_sums;

/* A negative size gives the sums that take a trade back. */
TW_INLINE tw_sums tw_sums_of(int64_t price, int64_t size) {
    tw_uint128 notional = (tw_uint128)((tw_int128)price * size);
    return (tw_sums){(uint64_t)notional, (uint64_t)(notional >> 64), (uint64_t)size};
}

TW_INLINE void tw_sums_add(tw_sums *sums, tw_sums more) {
    bool carry = __builtin_add_overflow(sums->notional_low, more.notional_low, &sums->notional_low);
    sums->notional_high += more.notional_high + carry;
    sums->volume += more.volume;
}

TW_INLINE tw_sums tw_sums_less(tw_sums sums, tw_sums part) {
    bool borrow = sums.notional_low < part.notional_low;
    return (tw_sums){sums.notional_low - part.notional_low,
                     sums.notional_high - part.notional_high - borrow, sums.volume - part.volume};
}

#endif
