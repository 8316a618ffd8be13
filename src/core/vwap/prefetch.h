/* For an owner that knows which symbols are about to trade: each symbol first, then each bucket. */
#ifndef TW_VWAP_PREFETCH_H
#define TW_VWAP_PREFETCH_H

#include "vwap/state.h"

TW_INLINE void tw_vwap_fetch_symbol(const tw_vwap *vwap, uint32_t symbol) {
    __builtin_prefetch(&vwap->totals[symbol]);
}

TW_INLINE void tw_vwap_fetch_bucket(const tw_vwap *vwap, uint32_t symbol) {
    __builtin_prefetch(vwap->totals[symbol].current.bucket);
}

#endif
