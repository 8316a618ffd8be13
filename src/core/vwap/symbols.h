/* The tables that have a place for each symbol. They start small and grow as symbols are opened. */
#ifndef TW_VWAP_SYMBOLS_H
#define TW_VWAP_SYMBOLS_H

#include "vwap/state.h"

/* Lays out the first tables. The windows and `max_symbols` must have been set. */
void tw_vwap_lay_out_symbols(tw_vwap *vwap, tw_layout *layout, uint64_t seed);
void tw_vwap_destroy_symbols(tw_vwap *vwap);

#endif
