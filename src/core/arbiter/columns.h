/* Feeds an arbiter from columns: every row is checked before any is judged. */
#ifndef TW_ARBITER_COLUMNS_H
#define TW_ARBITER_COLUMNS_H

#include "tickweave/arbiter.h"

typedef enum tw_column_kind {
    TW_COLUMN_CONSTANT,
    TW_COLUMN_INTEGER,  /* int64 */
    TW_COLUMN_UNSIGNED, /* uint64 */
    TW_COLUMN_FLOAT,    /* double */
    TW_COLUMN_TEXT,     /* bytes, between int32 offsets */
    TW_COLUMN_LARGE_TEXT,
    TW_COLUMN_VALUES /* tw_value */
} tw_column_kind;

/* Laid out as Arrow arrays are. All zeros is a column of None. */
typedef struct tw_column {
    tw_column_kind kind;
    const void *data;
    const void *offsets;
    const uint8_t *validity; /* a bit a row, starting at `validity_offset`; null if all are set */
    size_t validity_offset;
    const int32_t *codes; /* if not null, each row's index among the `value_count` values */
    size_t value_count;
    tw_value constant;
} tw_column;

typedef struct tw_columns {
    tw_column fields[TW_FIELD_COUNT];
    size_t row_count;
    bool receipt_in_seconds;
    int64_t default_receipt_ns; /* for rows with none */

    size_t bad_row; /* set on failure */
    tw_field bad_field;
} tw_columns;

/* Judges every row, or none. `verdicts` may be null. Scratch memory is 5 bytes a row. */
tw_status tw_columns_ingest(tw_arbiter *arbiter, tw_columns *columns, const tw_allocator *allocator,
                            uint8_t *outcomes, tw_verdict *verdicts);

/* A time in seconds, to the nearest nanosecond. */
tw_status tw_seconds_to_ns(double seconds, int64_t *ns);

#endif
