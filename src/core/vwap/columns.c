/* Applying a batch that has been checked. */
#include "vwap/columns.h"

#include "cache/column_values.h"
#include "vwap/posting.h"
#include "vwap/prices.h"

/* A run of rows, with every column as a plain array. */
typedef struct run {
    const int64_t *numbers[TW_TRADE_COLUMNS];
    bool has_id[TW_ROWS_PER_RUN];
    int64_t storage[TW_TRADE_COLUMNS][TW_ROWS_PER_RUN];
} run;

static void read_numbers(run *rows, const tw_column *column, tw_trade_column field, size_t start,
                         size_t count) {
    if (tw_column_is_plain(column, TW_COLUMN_INTEGER) ||
        tw_column_is_plain(column, TW_COLUMN_UNSIGNED)) {
        rows->numbers[field] = (const int64_t *)column->data + start;
        if (field == TW_TRADE_ID)
            memset(rows->has_id, true, count);
        return;
    }
    rows->numbers[field] = rows->storage[field];
    if (field == TW_TRADE_ID && tw_column_is_absent(column)) {
        memset(rows->storage[field], 0, count * sizeof(int64_t));
        memset(rows->has_id, false, count);
        return;
    }
    for (size_t index = 0; index < count; index++) {
        tw_value value = tw_column_value(column, start + index);
        if (value.kind == TW_VALUE_TEXT)
            value.as.unsigned_integer =
                tw_vwap_id_from_text((tw_name){value.as.text, value.length});
        rows->storage[field][index] = value.kind == TW_VALUE_NONE ? TW_NULL : value.as.integer;
        if (field == TW_TRADE_ID)
            rows->has_id[index] = value.kind != TW_VALUE_NONE;
    }
}

TW_INLINE void prefetch_symbol(const tw_vwap *vwap, uint32_t symbol, bool will_be_read) {
    __builtin_prefetch(&vwap->totals[symbol]);
    if (will_be_read) {
        __builtin_prefetch(&vwap->standings[symbol]);
        __builtin_prefetch(&vwap->windows[0].expired[symbol]);
    }
}

/* The caller's constant `has_actions` gives the usual batch a loop without them. */
TW_INLINE tw_status apply_run(tw_vwap *vwap, tw_trade_columns *columns, const run *rows,
                              size_t start, size_t count, double *prices, bool has_actions) {
    const uint32_t *symbols = columns->symbols + start;
    tw_status first_failure = TW_OK;
    for (size_t index = 0, row = start; index < count; index++, row++) {
        if (TW_LIKELY(row + TW_TRADES_AHEAD < columns->row_count))
            prefetch_symbol(vwap, symbols[index + TW_TRADES_AHEAD], prices != NULL);
        tw_vwap_trade trade = {.ts_event = rows->numbers[TW_TRADE_TIME][index],
                               .price = rows->numbers[TW_TRADE_PRICE][index],
                               .size = rows->numbers[TW_TRADE_SIZE][index],
                               .id = (uint64_t)rows->numbers[TW_TRADE_ID][index],
                               .symbol = symbols[index],
                               .venue = columns->venues ? columns->venues[row] : columns->venue,
                               .has_id = rows->has_id[index],
                               .is_excluded = columns->is_excluded && columns->is_excluded[row]};
        tw_status status = has_actions ? tw_vwap_apply_inline(vwap, columns->actions[row], &trade)
                                       : tw_vwap_add_inline(vwap, &trade);
        if (TW_UNLIKELY(status != TW_OK) && first_failure == TW_OK) {
            first_failure = status;
            columns->bad_row = tw_min(columns->bad_row, row);
        }
        if (prices)
            prices = tw_vwap_write_prices(vwap, trade.symbol, prices);
    }
    return first_failure;
}

tw_status tw_trade_columns_apply(tw_vwap *vwap, tw_trade_columns *columns, size_t start,
                                 size_t stop, double *prices) {
    tw_status first_failure = TW_OK;
    run rows;
    columns->bad_row = SIZE_MAX;
    for (size_t count; start < stop; start += count) {
        count = tw_min(stop - start, TW_ROWS_PER_RUN);
        for (int field = TW_TRADE_TIME; field < TW_TRADE_COLUMNS; field++)
            read_numbers(&rows, &columns->fields[field], (tw_trade_column)field, start, count);
        tw_status status = columns->actions
                               ? apply_run(vwap, columns, &rows, start, count, prices, true)
                               : apply_run(vwap, columns, &rows, start, count, prices, false);
        first_failure = first_failure == TW_OK ? status : first_failure;
        prices = prices ? prices + count * (1 + vwap->window_count) : NULL;
    }
    return first_failure;
}
