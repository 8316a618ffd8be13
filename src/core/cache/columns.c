/* Turns the number columns of a batch into ticks, and judges them. */
#include "base/memory.h"
#include "cache/column_values.h"
#include "cache/form.h"

tw_status tw_seconds_to_ns(double seconds, int64_t *ns) {
    if (!tw_is_finite(seconds))
        return TW_NOT_FINITE;
    if (seconds < 0 || seconds >= (double)(INT64_MAX / TW_SECOND_NS))
        return TW_OUT_OF_RANGE;
    /* Scaling the fraction alone keeps all the precision that the double has. */
    int64_t whole = (int64_t)seconds;
    *ns = whole * TW_SECOND_NS + (int64_t)((seconds - (double)whole) * 1e9 + 0.5);
    return TW_OK;
}

static tw_status read_receipt(const tw_columns *columns, size_t row, int64_t *receipt_ns) {
    tw_value value = tw_column_value(&columns->fields[TW_FIELD_RECEIPT], row);
    *receipt_ns = value.kind == TW_VALUE_NONE ? columns->default_receipt_ns : value.as.integer;
    if (value.kind == TW_VALUE_FLOAT && columns->receipt_in_seconds)
        return tw_seconds_to_ns(value.as.real, receipt_ns);
    if (value.kind == TW_VALUE_FLOAT || value.kind == TW_VALUE_TEXT)
        return TW_WRONG_TYPE;
    if (value.kind != TW_VALUE_NONE && columns->receipt_in_seconds && value.as.integer >= 0)
        return tw_seconds_to_ns((double)value.as.integer, receipt_ns);
    return *receipt_ns < 0 ? TW_OUT_OF_RANGE : TW_OK;
}

static tw_status read_row(tw_columns *columns, size_t row, tw_tick *tick) {
    tw_value id = tw_column_value(&columns->fields[TW_FIELD_SEQUENCE_ID], row);
    tw_value price = tw_column_value(&columns->fields[TW_FIELD_PRICE], row);
    tw_value volume = tw_column_value(&columns->fields[TW_FIELD_VOLUME], row);
    tw_value previous = tw_column_value(&columns->fields[TW_FIELD_PREVIOUS_ID], row);
    tw_field field;
    tw_status status = tw_tick_set_signature(tick, &id, &price, &volume, &field);
    if (status != TW_OK)
        return tw_columns_fail(columns, row, field, status);
    if ((status = read_receipt(columns, row, &tick->receipt_ns)) != TW_OK)
        return tw_columns_fail(columns, row, TW_FIELD_RECEIPT, status);
    if ((status = tw_tick_set_previous_id(tick, &previous)) != TW_OK)
        return tw_columns_fail(columns, row, TW_FIELD_PREVIOUS_ID, status);
    return TW_OK;
}

/* ---- Plain numeric columns, which need no thought row by row ---- */

static bool holds_naturals(const tw_column *column, size_t count) {
    const int64_t *values = column->data;
    int64_t signs = 0;
    if (!tw_column_is_plain(column, TW_COLUMN_INTEGER) &&
        !tw_column_is_plain(column, TW_COLUMN_UNSIGNED))
        return false;
    for (size_t row = 0; row < count; row++)
        signs |= values[row];
    return signs >= 0;
}

static bool holds_amounts(const tw_column *column, size_t count) {
    if (!tw_column_is_plain(column, TW_COLUMN_FLOAT))
        return tw_column_is_absent(column) || tw_column_is_plain(column, TW_COLUMN_INTEGER) ||
               holds_naturals(column, count);
    /* Adding one to an exponent of all ones, and only to that, carries into the top bit. */
    const double *values = column->data;
    uint64_t carries = 0;
    for (size_t row = 0; row < count; row++)
        carries |= (tw_load_le64(&values[row]) & INT64_MAX) + (UINT64_C(1) << 52);
    return carries >> 63 == 0;
}

static bool is_plain_and_valid(const tw_columns *columns) {
    const tw_column *fields = columns->fields;
    size_t count = columns->row_count;
    return tw_column_is_absent(&fields[TW_FIELD_PREVIOUS_ID]) &&
           (tw_column_is_absent(&fields[TW_FIELD_RECEIPT]) ||
            (!columns->receipt_in_seconds && holds_naturals(&fields[TW_FIELD_RECEIPT], count))) &&
           holds_naturals(&fields[TW_FIELD_SEQUENCE_ID], count) &&
           holds_amounts(&fields[TW_FIELD_PRICE], count) &&
           holds_amounts(&fields[TW_FIELD_VOLUME], count);
}

TW_INLINE tw_encoding read_amount(tw_column_kind kind, const void *data, size_t row,
                                  int64_t *word) {
    if (kind == TW_COLUMN_FLOAT)
        return tw_encode_double(((const double *)data)[row], word);
    *word = kind == TW_COLUMN_CONSTANT ? 0 : ((const int64_t *)data)[row];
    return kind == TW_COLUMN_CONSTANT ? TW_AS_ABSENT : TW_AS_INTEGER;
}

static void read_plain_rows(const tw_columns *columns, size_t start, size_t count,
                            tw_tick *restrict ticks) {
    const tw_column price = columns->fields[TW_FIELD_PRICE];
    const tw_column volume = columns->fields[TW_FIELD_VOLUME];
    const uint64_t *ids = columns->fields[TW_FIELD_SEQUENCE_ID].data;
    const int64_t *receipts = columns->fields[TW_FIELD_RECEIPT].data;
    for (size_t row = start; row < start + count; row++, ticks++) {
        ticks->sequence_id = ids[row];
        ticks->receipt_ns = receipts ? receipts[row] : columns->default_receipt_ns;
        ticks->form = (uint8_t)(read_amount(price.kind, price.data, row, &ticks->price) |
                                read_amount(volume.kind, volume.data, row, &ticks->volume)
                                    << TW_FORM_VOLUME_SHIFT);
        ticks->chained = false;
    }
}

/* ---- The whole batch ---- */

typedef struct batch {
    tw_columns *columns;
    bool plain;
    uint32_t *series;
    uint8_t *regions;
    uint8_t region_ids[TW_MAX_REGIONS];
} batch;

static tw_status check_numbers(batch *rows) {
    tw_status status = TW_OK;
    tw_tick tick;
    rows->plain = is_plain_and_valid(rows->columns);
    for (size_t row = 0; !rows->plain && row < rows->columns->row_count && status == TW_OK; row++)
        status = read_row(rows->columns, row, &tick);
    return status;
}

/* A row can fail here only if another thread changed the arrays after they were checked. */
static tw_status judge_run(tw_arbiter *arbiter, const batch *rows, size_t start, uint8_t *outcomes,
                           tw_verdict *verdicts) {
    tw_tick ticks[TW_ROWS_PER_RUN];
    size_t count = tw_min(rows->columns->row_count - start, TW_ROWS_PER_RUN);
    tw_status status = TW_OK;
    if (rows->plain)
        read_plain_rows(rows->columns, start, count, ticks);
    for (size_t index = 0; !rows->plain && index < count; index++)
        if ((status = read_row(rows->columns, start + index, &ticks[index])) != TW_OK)
            return status;
    for (size_t index = 0; index < count; index++) {
        ticks[index].series = rows->series[start + index];
        ticks[index].region = rows->region_ids[rows->regions[start + index]];
    }
    size_t judged = tw_arbiter_ingest_batch(arbiter, ticks, count, outcomes + start,
                                            verdicts ? verdicts + start : NULL);
    if (judged < count)
        return tw_columns_fail(rows->columns, start + judged, TW_FIELD_RECEIPT, TW_OUT_OF_RANGE);
    return TW_OK;
}

tw_status tw_columns_ingest(tw_arbiter *arbiter, tw_columns *columns, const tw_allocator *allocator,
                            uint8_t *outcomes, tw_verdict *verdicts) {
    size_t count = columns->row_count;
    batch rows = {.columns = columns};
    tw_status status = check_numbers(&rows);
    if (status != TW_OK || count == 0)
        return status;
    if (!(rows.series = tw_allocate(allocator, count * (sizeof *rows.series + 1))))
        return TW_NO_MEMORY;
    rows.regions = (uint8_t *)(rows.series + count);

    tw_arbiter_hold_series(arbiter);
    status = tw_columns_resolve_names(arbiter, columns, allocator, rows.series, rows.regions,
                                      rows.region_ids);
    for (size_t row = 0; row < count && status == TW_OK; row += TW_ROWS_PER_RUN)
        status = judge_run(arbiter, &rows, row, outcomes, verdicts);
    tw_arbiter_release_series(arbiter);
    tw_release(allocator, rows.series);
    return status;
}
