/* The ways in for trades: one, a batch, or a decoder's row. */
#include <math.h>

#include "vwap/posting.h"

tw_status tw_vwap_add(tw_vwap *vwap, const tw_vwap_trade *trade) {
    return tw_vwap_add_inline(vwap, trade);
}

/* The notional is split so that both parts are signed, and a small negative one loses nothing. */
TW_INLINE double price_of(tw_sums sums) {
    int64_t high = (int64_t)(sums.notional_high + (sums.notional_low >> 63));
    double notional = (double)high * 0x1p64 + (double)(int64_t)sums.notional_low;
    return sums.volume ? notional / ((double)(int64_t)sums.volume * 1e9) : (double)NAN;
}

TW_INLINE void write_prices(const tw_vwap *vwap, uint32_t symbol, double *prices) {
    bool is_open = symbol < vwap->names.count;
    for (uint32_t index = 0; TW_UNLIKELY(!is_open) && index <= vwap->window_count; index++)
        prices[index] = (double)NAN;
    if (TW_UNLIKELY(!is_open))
        return;
    tw_sums total = vwap->tallies[symbol].total;
    prices[0] = price_of(tw_sums_less(total, vwap->standings[symbol].before_open));
    for (uint32_t index = 0; index < vwap->window_count; index++)
        prices[1 + index] = price_of(tw_sums_less(total, vwap->windows[index].expired[symbol]));
}

tw_status tw_vwap_add_batch(tw_vwap *vwap, const tw_vwap_trade *trades, size_t count,
                            double *prices, size_t *failed) {
    tw_status first_failure = TW_OK;
    for (size_t index = 0; index < count; index++) {
        tw_status status = tw_vwap_add_inline(vwap, &trades[index]);
        if (TW_UNLIKELY(status != TW_OK) && first_failure == TW_OK) {
            first_failure = status;
            *failed = index;
        }
        if (prices)
            write_prices(vwap, trades[index].symbol, prices + index * (1 + vwap->window_count));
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

TW_COLD static tw_status amend(tw_vwap *vwap, uint32_t symbol, uint8_t venue, const tw_row *row) {
    int changed;
    if (row->action == TW_ACTION_CANCEL && row->trade.id)
        changed = tw_vwap_cancel(vwap, symbol, venue, row->trade.id);
    else if (row->action == TW_ACTION_CORRECT && row->trade.id && row->price != TW_NULL)
        changed = tw_vwap_correct(vwap, symbol, venue, row->trade.id, row->price, row->size);
    else
        changed = tw_vwap_refuse(vwap, symbol, TW_MISSING_VALUE);
    return changed < 0 ? (tw_status)changed : TW_OK;
}

/* The row's time is counted though its price is not, so the doubt covers the right second. */
TW_COLD static tw_status refuse_priceless(tw_vwap *vwap, tw_vwap_trade trade) {
    trade.size = 0;
    trade.has_id = false;
    tw_status status = tw_vwap_add_unusual(vwap, &trade);
    return status == TW_OK ? tw_vwap_refuse(vwap, trade.symbol, TW_MISSING_VALUE) : status;
}

tw_status tw_vwap_apply_row(tw_vwap *vwap, uint32_t symbol, uint8_t venue, const tw_row *row) {
    if (TW_UNLIKELY(symbol >= vwap->names.count || row->kind != TW_ROW_TRADE))
        return TW_INVALID_ARGUMENT;
    if (TW_UNLIKELY(row->action != TW_ACTION_NEW))
        return amend(vwap, symbol, venue, row);
    tw_vwap_trade trade = {
        .ts_event = row->ts_event,
        .price = row->price,
        .size = row->size,
        .id = row->trade.id,
        .symbol = symbol,
        .venue = venue,
        .has_id = row->trade.id != 0,
        .is_excluded = (condition_bits(row->trade.conditions) & vwap->excluded_conditions) != 0};
    if (TW_UNLIKELY(row->price == TW_NULL || row->size < 0) && !trade.is_excluded)
        return refuse_priceless(vwap, trade);
    return tw_vwap_add_inline(vwap, &trade);
}
