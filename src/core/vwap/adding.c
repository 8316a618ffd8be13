/* The ways in for trades: one, a batch, or a decoder's row. */
#include <math.h>

#include "vwap/posting.h"
#include "vwap/prices.h"

tw_status tw_vwap_add(tw_vwap *vwap, const tw_vwap_trade *trade) {
    return tw_vwap_add_inline(vwap, trade);
}

static double *write_no_prices(const tw_vwap *vwap, double *prices) {
    for (uint32_t index = 0; index <= vwap->window_count; index++)
        *prices++ = (double)NAN;
    return prices;
}

tw_status tw_vwap_add_batch(tw_vwap *vwap, const tw_vwap_trade *trades, size_t count,
                            double *prices, size_t *failed) {
    tw_status first_failure = TW_OK;
    for (size_t index = 0; index < count; index++) {
        if (index + TW_TRADES_AHEAD < count &&
            trades[index + TW_TRADES_AHEAD].symbol < vwap->names.count)
            __builtin_prefetch(&vwap->totals[trades[index + TW_TRADES_AHEAD].symbol]);
        tw_status status = tw_vwap_add_inline(vwap, &trades[index]);
        if (TW_UNLIKELY(status != TW_OK) && first_failure == TW_OK) {
            first_failure = status;
            if (failed)
                *failed = index;
        }
        if (prices)
            prices = trades[index].symbol < vwap->names.count
                         ? tw_vwap_write_prices(vwap, trades[index].symbol, prices)
                         : write_no_prices(vwap, prices);
    }
    return first_failure;
}

/* A row spells its kind of cross with a letter, where the settings have a bit for each. */
TW_INLINE uint32_t condition_bits(uint32_t conditions) {
    uint32_t letter = conditions >> TW_CROSS_TYPE_SHIFT;
    if (TW_LIKELY(letter == 0))
        return conditions;
    return (conditions & ((1u << TW_CROSS_TYPE_SHIFT) - 1)) |
           (letter == 'O' ? TW_VWAP_OPENING_CROSS : 0) |
           (letter == 'C' ? TW_VWAP_CLOSING_CROSS : 0) | (letter == 'H' ? TW_VWAP_HALT_CROSS : 0) |
           (letter == 'I' ? TW_VWAP_INTRADAY_CROSS : 0);
}

static tw_status amend(tw_vwap *vwap, uint8_t action, tw_vwap_trade trade) {
    int changed;
    if (action == TW_ACTION_CANCEL && trade.has_id)
        changed = tw_vwap_cancel(vwap, trade.symbol, trade.venue, trade.id);
    else if (action == TW_ACTION_CORRECT && trade.has_id && trade.price != TW_NULL)
        changed =
            tw_vwap_correct(vwap, trade.symbol, trade.venue, trade.id, trade.price, trade.size);
    else
        changed = tw_vwap_refuse(vwap, trade.symbol, TW_MISSING_VALUE);
    return changed < 0 ? (tw_status)changed : TW_OK;
}

/* A trade with no price still moves the time, so that the doubt covers its own second. */
tw_status tw_vwap_apply_unusual(tw_vwap *vwap, uint8_t action, tw_vwap_trade trade) {
    if (action != TW_ACTION_NEW)
        return amend(vwap, action, trade);
    trade.price = trade.size = 0;
    tw_status status = tw_vwap_add_unusual(vwap, &trade);
    if (status != TW_OK || trade.is_excluded)
        return status;
    return tw_vwap_refuse(vwap, trade.symbol, TW_MISSING_VALUE);
}

tw_status tw_vwap_apply_row(tw_vwap *vwap, uint32_t symbol, uint8_t venue, const tw_row *row) {
    if (TW_UNLIKELY(symbol >= vwap->names.count || row->kind != TW_ROW_TRADE))
        return TW_INVALID_ARGUMENT;
    tw_vwap_trade trade = {
        .ts_event = row->ts_event,
        .price = row->price,
        .size = row->size,
        .id = row->trade.id,
        .symbol = symbol,
        .venue = venue,
        .has_id = row->trade.id != 0,
        .is_excluded = (condition_bits(row->trade.conditions) & vwap->excluded_conditions) != 0};
    return tw_vwap_apply_inline(vwap, row->action, &trade);
}
