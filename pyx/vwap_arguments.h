/* The short way through Vwap.add, for positional arguments of the plainest types. */
#ifndef TW_PYX_VWAP_ARGUMENTS_H
#define TW_PYX_VWAP_ARGUMENTS_H

#include "plain_arguments.h"
#include "vwap/posting.h"

/* Returns false, having changed no figure, if the call must go the general way. */
TW_INLINE bool tw_py_add_plain_trade(tw_vwap *vwap, PyObject *const *given, Py_ssize_t count) {
    tw_vwap_trade trade = {.has_id = count == 5 && given[4] != Py_None};
    tw_name symbol;
    if (TW_UNLIKELY(!vwap || count < 4 || count > 5 || !tw_py_text(given[0], &symbol)))
        return false;
    /* The symbol most likely heads its chain, so its total can be fetched while that is checked. */
    tw_name_key key = tw_names_key(&vwap->names, 0, symbol);
    uint32_t likely = *tw_names_bucket(&vwap->names, &key);
    __builtin_prefetch(&vwap->totals[likely == TW_NO_NAME ? 0 : likely], 1);
    trade.symbol = tw_names_find(&vwap->names, 0, symbol);
    return trade.symbol != TW_NO_SYMBOL && tw_py_natural(given[1], &trade.ts_event) &&
           tw_py_natural(given[2], &trade.price) && tw_py_natural(given[3], &trade.size) &&
           (!trade.has_id || tw_py_natural(given[4], (int64_t *)&trade.id)) &&
           tw_vwap_add_usual(vwap, &trade);
}

#endif
