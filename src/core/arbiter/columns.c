/* Turns the number columns of a batch into ticks, and judges them. */
#include "arbiter/column_values.h"
#include "arbiter/form.h"
#include "arbiter/judge.h"
#include "base/memory.h"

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

/* ---- The whole batch ---- */

typedef struct batch {
    tw_columns *columns;
    bool plain;
    uint32_t *series;
    uint8_t *regions;
    uint8_t region_ids[TW_MAX_REGIONS];
    /* How the arbiter stood when the batch began. */
    uint64_t head;
    uint32_t born, callers;
    bool was_alone;
} batch;

static void begin_batch(tw_arbiter *arbiter, batch *rows) {
    tw_series_table *table = &arbiter->series;
    tw_lock_acquire(&arbiter->lock);
    tw_arbiter_sweep_if_due(arbiter);
    rows->was_alone = table->batches++ == 0;
    rows->callers = ++table->callers;
    rows->born = table->born;
    rows->head = arbiter->ring.head;
    tw_lock_release(&arbiter->lock);
}

/* A refused batch takes back the names that it added, unless another thread may be using them. */
static void end_batch(tw_arbiter *arbiter, const batch *rows, bool is_refused) {
    tw_series_table *table = &arbiter->series;
    tw_lock_acquire(&arbiter->lock);
    table->batches--;
    if (is_refused && rows->was_alone && rows->callers == table->callers &&
        rows->head == arbiter->ring.head)
        tw_series_remove_since(table, rows->born, rows->head);
    tw_lock_release(&arbiter->lock);
}

static tw_status check_numbers(batch *rows) {
    tw_status status = TW_OK;
    tw_tick tick;
    rows->plain = is_plain_and_valid(rows->columns);
    for (size_t row = 0; !rows->plain && row < rows->columns->row_count && status == TW_OK; row++)
        status = read_row(rows->columns, row, &tick);
    return status;
}

TW_INLINE tw_tick plain_row(const batch *rows, size_t row, tw_column_kind price_kind,
                            tw_column_kind volume_kind) {
    const tw_column *fields = rows->columns->fields;
    const int64_t *receipts = fields[TW_FIELD_RECEIPT].data;
    tw_tick tick = {.sequence_id = ((const uint64_t *)fields[TW_FIELD_SEQUENCE_ID].data)[row],
                    /* The mask matters only if another thread changed the array since its check. */
                    .receipt_ns =
                        receipts ? receipts[row] & INT64_MAX : rows->columns->default_receipt_ns,
                    .series = rows->series[row],
                    .region = rows->region_ids[rows->regions[row]]};
    tw_encoding price = read_amount(price_kind, fields[TW_FIELD_PRICE].data, row, &tick.price);
    tw_encoding volume = read_amount(volume_kind, fields[TW_FIELD_VOLUME].data, row, &tick.volume);
    tick.form = (uint8_t)(price | volume << TW_FORM_VOLUME_SHIFT);
    return tick;
}

TW_INLINE void judge_plain_rows(tw_arbiter *arbiter, const batch *rows, size_t row, size_t end,
                                uint8_t *outcomes, tw_column_kind price_kind,
                                tw_column_kind volume_kind) {
    for (; row < end; row++) {
        tw_tick tick = plain_row(rows, row, price_kind, volume_kind);
        outcomes[row] = (uint8_t)tw_judge(arbiter, &tick, false, NULL);
    }
}

/* Straight from the arrays. Returns false, having done nothing, if the index is in such demand that
 * the ticks had better be made first and their slots prefetched. */
static bool judge_in_place(tw_arbiter *arbiter, const batch *rows, size_t start, size_t end,
                           uint8_t *outcomes) {
    tw_column_kind price = rows->columns->fields[TW_FIELD_PRICE].kind;
    tw_column_kind volume = rows->columns->fields[TW_FIELD_VOLUME].kind;
    tw_lock_acquire_politely(&arbiter->lock);
    bool is_in_order = !tw_judge_is_searching(arbiter, end - start);
    if (is_in_order) {
        arbiter->ring.scattered_searches = 0;
        if (price == TW_COLUMN_FLOAT && volume == TW_COLUMN_INTEGER)
            judge_plain_rows(arbiter, rows, start, end, outcomes, TW_COLUMN_FLOAT,
                             TW_COLUMN_INTEGER);
        else
            judge_plain_rows(arbiter, rows, start, end, outcomes, price, volume);
    }
    tw_lock_release(&arbiter->lock);
    return is_in_order;
}

/* A row can fail here only if another thread changed the arrays after they were checked. */
static tw_status judge_run(tw_arbiter *arbiter, const batch *rows, size_t start, uint8_t *outcomes,
                           tw_verdict *verdicts) {
    const tw_column *fields = rows->columns->fields;
    tw_tick ticks[TW_ROWS_PER_RUN];
    size_t count = tw_min(rows->columns->row_count - start, TW_ROWS_PER_RUN);
    if (rows->plain && !verdicts && judge_in_place(arbiter, rows, start, start + count, outcomes))
        return TW_OK;
    for (size_t index = 0, row = start; index < count; index++, row++) {
        if (rows->plain) {
            ticks[index] =
                plain_row(rows, row, fields[TW_FIELD_PRICE].kind, fields[TW_FIELD_VOLUME].kind);
            continue;
        }
        tw_status status = read_row(rows->columns, row, &ticks[index]);
        if (status != TW_OK)
            return status;
        ticks[index].series = rows->series[row];
        ticks[index].region = rows->region_ids[rows->regions[row]];
    }
    tw_arbiter_ingest_batch(arbiter, ticks, count, outcomes + start,
                            verdicts ? verdicts + start : NULL);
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

    begin_batch(arbiter, &rows);
    status = tw_columns_resolve_names(arbiter, columns, allocator, rows.series, rows.regions,
                                      rows.region_ids);
    bool is_refused = status != TW_OK;
    for (size_t row = 0; row < count && status == TW_OK; row += TW_ROWS_PER_RUN)
        status = judge_run(arbiter, &rows, row, outcomes, verdicts);
    end_batch(arbiter, &rows, is_refused);
    tw_release(allocator, rows.series);
    return status;
}
