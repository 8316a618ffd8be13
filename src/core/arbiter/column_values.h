/* Reading one row of a column. */
#ifndef TW_ARBITER_COLUMN_VALUES_H
#define TW_ARBITER_COLUMN_VALUES_H

#include "arbiter/columns.h"
#include "base/compiler.h"

enum {
    TW_ROWS_PER_RUN = 256
};

TW_INLINE bool tw_column_is_plain(const tw_column *column, tw_column_kind kind) {
    return column->kind == kind && !column->validity && !column->codes;
}

TW_INLINE bool tw_column_is_absent(const tw_column *column) {
    return column->kind == TW_COLUMN_CONSTANT && column->constant.kind == TW_VALUE_NONE;
}

TW_INLINE tw_name tw_column_text(const tw_column *column, tw_column_kind kind, size_t index) {
    const int32_t *narrow = column->offsets;
    const int64_t *wide = column->offsets;
    int64_t start = kind == TW_COLUMN_TEXT ? narrow[index] : wide[index];
    int64_t end = kind == TW_COLUMN_TEXT ? narrow[index + 1] : wide[index + 1];
    return (tw_name){(const char *)column->data + start, (size_t)(end - start)};
}

static inline tw_value tw_column_value(const tw_column *column, size_t row) {
    size_t bit = row + column->validity_offset;
    if (column->validity && !(column->validity[bit / 8] >> bit % 8 & 1))
        return (tw_value){.kind = TW_VALUE_NONE};
    size_t index = column->codes ? (size_t)column->codes[row] : row;
    switch (column->kind) {
    case TW_COLUMN_INTEGER:
        return (tw_value){TW_VALUE_INTEGER, .as.integer = ((const int64_t *)column->data)[index]};
    case TW_COLUMN_UNSIGNED:
        return (tw_value){TW_VALUE_UNSIGNED, .as.integer = ((const int64_t *)column->data)[index]};
    case TW_COLUMN_FLOAT:
        return (tw_value){TW_VALUE_FLOAT, .as.real = ((const double *)column->data)[index]};
    case TW_COLUMN_TEXT:
    case TW_COLUMN_LARGE_TEXT: {
        tw_name text = tw_column_text(column, column->kind, index);
        return (tw_value){TW_VALUE_TEXT, (uint32_t)tw_min(text.length, UINT32_MAX),
                          .as.text = text.text};
    }
    case TW_COLUMN_VALUES:
        return ((const tw_value *)column->data)[index];
    case TW_COLUMN_CONSTANT:
        break;
    }
    return column->constant;
}

static inline tw_status tw_columns_fail(tw_columns *columns, size_t row, tw_field field,
                                        tw_status status) {
    columns->bad_row = row;
    columns->bad_field = field;
    return status;
}

/* Gives every row its series, and its index among the batch's distinct regions. Those are then
 * opened together, so a batch that fails adds none, and `region_ids` translates the indexes. */
tw_status tw_columns_resolve_names(tw_arbiter *arbiter, tw_columns *columns,
                                   const tw_allocator *allocator, uint32_t *series,
                                   uint8_t *regions, uint8_t region_ids[TW_MAX_REGIONS]);

#endif
