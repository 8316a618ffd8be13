/* Turns the name columns of a batch into ids. */
#include "arbiter/column_values.h"
#include "arbiter/state.h"

static tw_status read_name(tw_columns *columns, size_t row, tw_field field,
                           char storage[TW_NUMBER_NAME_LENGTH], tw_name *name) {
    tw_value value = tw_column_value(&columns->fields[field], row);
    bool required = field == TW_FIELD_REGION || field == TW_FIELD_SYMBOL;
    bool may_be_number = field == TW_FIELD_CHANNEL || field == TW_FIELD_SESSION;
    bool is_number = value.kind == TW_VALUE_INTEGER || value.kind == TW_VALUE_UNSIGNED;
    tw_status status = TW_OK;
    *name = (tw_name){0};
    if (value.kind == TW_VALUE_TEXT)
        status = tw_name_check(*name = (tw_name){value.as.text, value.length});
    else if (value.kind == TW_VALUE_NONE)
        status = required ? TW_MISSING_VALUE : TW_OK;
    else if (!is_number || !may_be_number)
        status = TW_WRONG_TYPE;
    else if (value.kind == TW_VALUE_UNSIGNED && value.as.integer < 0)
        status = TW_OUT_OF_RANGE;
    else
        *name = tw_name_from_number(storage, value.as.integer);
    return status == TW_OK ? TW_OK : tw_columns_fail(columns, row, field, status);
}

/* A name column that is looked up in one scope of one table, and the way to add what is new. */
typedef struct lookup {
    tw_columns *columns;
    tw_field field;
    tw_names *names;
    tw_arbiter *arbiter; /* null for regions */
    uint32_t scope;
    bool has_one_scope;
    uint32_t *id_by_code; /* for a dictionary column: 1 more than the id, or 0 */
} lookup;

static tw_status open_series(lookup *column, size_t row, uint32_t *id) {
    static const tw_field fields[] = {TW_FIELD_SYMBOL, TW_FIELD_STREAM, TW_FIELD_CHANNEL,
                                      TW_FIELD_SESSION};
    char storage[TW_COUNT_OF(fields)][TW_NUMBER_NAME_LENGTH];
    tw_series_name name;
    tw_name *parts[] = {&name.symbol, &name.stream, &name.channel, &name.session};
    tw_status status = TW_OK;
    for (size_t part = 0; part < TW_COUNT_OF(fields) && status == TW_OK; part++)
        status = read_name(column->columns, row, fields[part], storage[part], parts[part]);
    if (status != TW_OK)
        return status;
    if ((status = tw_arbiter_find_or_add_series(column->arbiter, &name, id)) != TW_OK)
        return tw_columns_fail(column->columns, row, TW_FIELD_SYMBOL, status);
    column->scope = tw_names_scope(column->names, *id);
    return TW_OK;
}

static tw_status open_region(lookup *column, size_t row, uint32_t *id) {
    char storage[TW_NUMBER_NAME_LENGTH];
    tw_name name;
    tw_status status = read_name(column->columns, row, TW_FIELD_REGION, storage, &name);
    if (status == TW_OK && tw_names_open(column->names, 0, name, id) != TW_OK)
        return tw_columns_fail(column->columns, row, TW_FIELD_REGION, TW_TOO_MANY_REGIONS);
    return status;
}

TW_NOINLINE static tw_status open_row(lookup *column, size_t row, uint32_t *id) {
    tw_status status =
        column->arbiter ? open_series(column, row, id) : open_region(column, row, id);
    if (status == TW_OK && column->id_by_code)
        column->id_by_code[column->columns->fields[column->field].codes[row]] = *id + 1;
    return status;
}

/* Each of these loops runs while rows hold names already seen, and returns where it stopped. */
TW_INLINE size_t find_texts(const lookup *column, tw_column_kind kind, size_t start, size_t count,
                            uint32_t *restrict ids) {
    const tw_column values = column->columns->fields[column->field];
    const tw_names names = *column->names;
    for (size_t index = 0; index < count; index++) {
        tw_name name = tw_column_text(&values, kind, start + index);
        if (TW_UNLIKELY((ids[index] = tw_names_find(&names, column->scope, name)) == TW_NO_NAME))
            return index;
    }
    return count;
}

static size_t find_codes(const lookup *column, size_t start, size_t count, uint32_t *restrict ids) {
    const int32_t *codes = column->columns->fields[column->field].codes + start;
    for (size_t index = 0; index < count; index++)
        if (TW_UNLIKELY((ids[index] = column->id_by_code[codes[index]] - 1) == TW_NO_NAME))
            return index;
    return count;
}

static size_t find_known(const lookup *column, size_t start, size_t count, uint32_t *ids) {
    const tw_column *values = &column->columns->fields[column->field];
    if (!column->has_one_scope)
        return 0;
    if (column->id_by_code)
        return find_codes(column, start, count, ids);
    if (tw_column_is_plain(values, TW_COLUMN_TEXT))
        return find_texts(column, TW_COLUMN_TEXT, start, count, ids);
    if (tw_column_is_plain(values, TW_COLUMN_LARGE_TEXT))
        return find_texts(column, TW_COLUMN_LARGE_TEXT, start, count, ids);
    if (values->kind != TW_COLUMN_CONSTANT)
        return 0;
    for (size_t index = 0; index < count; index++)
        ids[index] = ids[-1]; /* the row that resolve_run has just opened */
    return count;
}

static tw_status resolve_run(lookup *column, size_t start, size_t count, uint32_t *ids) {
    tw_status status = TW_OK;
    for (size_t done = 0; done < count && status == TW_OK;) {
        status = open_row(column, start + done, &ids[done]);
        done++;
        done += find_known(column, start + done, count - done, ids + done);
    }
    return status;
}

/* A dictionary far larger than the batch would cost more to clear than it saves. */
static void remember_codes(lookup *column, const tw_allocator *allocator) {
    const tw_column *values = &column->columns->fields[column->field];
    if (column->has_one_scope && values->codes && !values->validity &&
        values->value_count / 16 < column->columns->row_count)
        column->id_by_code = tw_allocate_zeroed(allocator, values->value_count * sizeof(uint32_t));
}

static tw_status resolve_series(tw_arbiter *arbiter, tw_columns *columns,
                                const tw_allocator *allocator, uint32_t *series) {
    lookup column = {columns, TW_FIELD_SYMBOL, &arbiter->series.names, arbiter,
                     .has_one_scope =
                         columns->fields[TW_FIELD_STREAM].kind == TW_COLUMN_CONSTANT &&
                         columns->fields[TW_FIELD_CHANNEL].kind == TW_COLUMN_CONSTANT &&
                         columns->fields[TW_FIELD_SESSION].kind == TW_COLUMN_CONSTANT};
    tw_status status = TW_OK;
    remember_codes(&column, allocator);
    for (size_t row = 0; row < columns->row_count && status == TW_OK; row += TW_ROWS_PER_RUN) {
        tw_lock_acquire_politely(&arbiter->lock);
        status = resolve_run(&column, row, tw_min(columns->row_count - row, TW_ROWS_PER_RUN),
                             series + row);
        tw_lock_release(&arbiter->lock);
    }
    tw_release(allocator, column.id_by_code);
    return status;
}

static tw_status index_regions(tw_columns *columns, tw_names *distinct,
                               const tw_allocator *allocator, uint8_t *regions) {
    lookup column = {columns, TW_FIELD_REGION, distinct, .has_one_scope = true};
    tw_status status = TW_OK;
    remember_codes(&column, allocator);
    for (size_t row = 0; row < columns->row_count && status == TW_OK; row += TW_ROWS_PER_RUN) {
        uint32_t ids[TW_ROWS_PER_RUN];
        size_t count = tw_min(columns->row_count - row, TW_ROWS_PER_RUN);
        status = resolve_run(&column, row, count, ids);
        for (size_t index = 0; index < count && status == TW_OK; index++)
            regions[row + index] = (uint8_t)ids[index];
    }
    tw_release(allocator, column.id_by_code);
    return status;
}

static tw_status open_regions(tw_arbiter *arbiter, tw_columns *columns, const tw_names *distinct,
                              const uint8_t *regions, uint8_t *region_ids) {
    tw_name names[TW_MAX_REGIONS];
    for (uint32_t index = 0; index < distinct->count; index++)
        names[index] = tw_names_text(distinct, index);
    tw_status status = tw_arbiter_open_regions(arbiter, names, distinct->count, region_ids);
    if (status == TW_OK || status == TW_NO_MEMORY)
        return status;
    const uint8_t *last_new = memchr(regions, (int)distinct->count - 1, columns->row_count);
    return tw_columns_fail(columns, (size_t)(last_new - regions), TW_FIELD_REGION, status);
}

tw_status tw_columns_resolve_names(tw_arbiter *arbiter, tw_columns *columns,
                                   const tw_allocator *allocator, uint32_t *series,
                                   uint8_t *regions, uint8_t region_ids[TW_MAX_REGIONS]) {
    tw_names distinct;
    tw_layout layout = {0};
    tw_arbiter_lay_out_regions(&distinct, &layout, arbiter->ring.salts[0]);
    layout = (tw_layout){.base = tw_allocate(allocator, layout.used)};
    if (!layout.base)
        return TW_NO_MEMORY;
    tw_arbiter_lay_out_regions(&distinct, &layout, arbiter->ring.salts[0]);
    tw_names_clear(&distinct);

    tw_status status = index_regions(columns, &distinct, allocator, regions);
    if (status == TW_OK)
        status = resolve_series(arbiter, columns, allocator, series);
    if (status == TW_OK)
        status = open_regions(arbiter, columns, &distinct, regions, region_ids);
    tw_release(allocator, layout.base);
    return status;
}
