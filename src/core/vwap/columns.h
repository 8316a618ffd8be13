/* Feeds a VWAP from columns: every row is checked before any is applied. */
#ifndef TW_VWAP_COLUMNS_H
#define TW_VWAP_COLUMNS_H

#include "arbiter/columns.h"
#include "tickweave/vwap.h"

typedef enum tw_trade_column {
    TW_TRADE_SYMBOL,
    TW_TRADE_TIME,
    TW_TRADE_PRICE,
    TW_TRADE_SIZE,
    TW_TRADE_ID,
    TW_TRADE_COLUMNS
} tw_trade_column;

/* Each plain array has an item for every row. */
typedef struct tw_trade_columns {
    tw_column fields[TW_TRADE_COLUMNS];
    const uint8_t *venues;      /* null if all are `venue` */
    const uint8_t *is_excluded; /* null if none is */
    /* tw_action, perhaps with TW_VWAP_RESENT. With these, a row with a bad value is refused alone.
     */
    const uint8_t *actions;
    uint32_t *symbols; /* filled by the check */
    size_t row_count;
    uint8_t venue;

    size_t bad_row; /* set on failure */
    tw_trade_column bad_field;
} tw_trade_columns;

/* Checks the rows and opens their symbols, which changes no figure. */
tw_status tw_trade_columns_check(tw_vwap *vwap, tw_trade_columns *columns);

/* Applies checked rows as tw_vwap_add_batch does. `prices` starts at row `start`. */
tw_status tw_trade_columns_apply(tw_vwap *vwap, tw_trade_columns *columns, size_t start,
                                 size_t stop, double *prices);

#endif
