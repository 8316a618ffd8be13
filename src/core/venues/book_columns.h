/* A run of book rows, kept as columns. It is small enough to stay in the processor's cache, and
 * each column is at a constant offset, so a field costs the decoder one store. One thread at a
 * time. */
#ifndef TW_VENUES_BOOK_COLUMNS_H
#define TW_VENUES_BOOK_COLUMNS_H

#include "base/compiler.h"
#include "tickweave/row.h"

/* Rows are handed on in runs that stay in the processor's cache. */
#define TW_STAGED_ROWS 128

/* The rows of an unfinished event stay here until they have their flags, so there is more room than
 * one run needs. It is enough for any packet that fits an Ethernet frame. */
#define TW_COLUMN_ROOM (TW_STAGED_ROWS + 80)

/* Each column's type, its name, and the field of a row that it holds. A venue whose books are by
 * order has no use for the second list, and one whose books are by level has none for the third. */
/* clang-format off */
#define TW_COMMON_BOOK_COLUMNS(X) \
    X(int64_t, ts_event, ts_event) X(int64_t, ts_recv, ts_recv) X(int64_t, ts_proc, ts_proc) \
    X(uint64_t, seq, seq) X(int64_t, price, price) X(int64_t, size, size) \
    X(uint64_t, order_id, book.order_id) X(uint32_t, seq_index, seq_index) \
    X(uint32_t, session, session) X(uint32_t, symbol, symbol) \
    X(uint32_t, instrument_id, instrument_id) X(uint16_t, channel, channel) \
    X(uint16_t, flags, flags) X(uint16_t, message_type, message_type) \
    X(uint8_t, action, action) X(uint8_t, side, side)
#define TW_BY_LEVEL_COLUMNS(X) \
    X(double, display_factor, display_factor) X(uint64_t, priority, book.priority) \
    X(uint32_t, rpt_seq, rpt_seq) X(int32_t, order_count, book.order_count) \
    X(uint8_t, level, level)
#define TW_BY_ORDER_COLUMNS(X) \
    X(uint64_t, previous_order_id, book.previous_order_id) \
    X(uint32_t, attribution, book.attribution)
#define TW_BOOK_COLUMNS(X) TW_COMMON_BOOK_COLUMNS(X) TW_BY_LEVEL_COLUMNS(X) TW_BY_ORDER_COLUMNS(X)
/* clang-format on */

#define TW_AS_COLUMN(type, name, field) type name[TW_COLUMN_ROOM];
#define TW_AS_STORE(type, name, field) columns->name[place] = row->field;

typedef struct tw_book_columns {
    TW_BOOK_COLUMNS(TW_AS_COLUMN)
    size_t count;
    size_t open_event_rows; /* the last so many are of an event that may yet end in this packet */
} tw_book_columns;

/* There must be room for the row. The columns that are left out keep what they held. */
TW_INLINE void tw_append_book_row(tw_book_columns *columns, const tw_row *row, bool by_level,
                                  bool by_order) {
    size_t place = columns->count++;
    TW_COMMON_BOOK_COLUMNS(TW_AS_STORE)
    if (by_level) {
        TW_BY_LEVEL_COLUMNS(TW_AS_STORE)
    }
    if (by_order) {
        TW_BY_ORDER_COLUMNS(TW_AS_STORE)
    }
}

#undef TW_AS_COLUMN
#undef TW_AS_STORE

#endif
