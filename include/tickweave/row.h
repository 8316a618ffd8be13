/* The one record layout: what every decoder makes, whatever the venue. docs/tables.md says what
 * each field means in each kind of row. */
#ifndef TICKWEAVE_ROW_H
#define TICKWEAVE_ROW_H

#include "tickweave/base.h"

#define TW_ROW_VERSION 1

/* How a field says that it has no value. Ids, text and `rpt_seq` use 0. */
#define TW_NULL INT64_MIN
#define TW_NULL_COUNT INT32_MIN
#define TW_NULL_CODE UINT8_MAX
#define TW_NO_SYMBOL UINT32_MAX
#define TW_NO_SESSION UINT32_MAX

/* A CME template's `message_type` is this much above its id; any other is its letter. */
#define TW_TEMPLATE_BASE 256
#define TW_MESSAGE_TYPES 512

typedef enum tw_row_kind {
    TW_ROW_TRADE,
    TW_ROW_QUOTE,
    TW_ROW_BOOK,
    TW_ROW_STATUS,
    TW_ROW_REFERENCE,
    TW_ROW_GAP, /* the record of doubt; see tw_span_fields */
    /* The store's own accounting. A handler never gives these two. */
    TW_ROW_TOUCH,  /* the symbol missed an update between packets `span.last` and `seq` */
    TW_ROW_EXTENT, /* what one session of a channel brought on one day */
    TW_ROW_KINDS
} tw_row_kind;

/* The lists below give each enumeration its names too, so that the two cannot drift apart. */
/* clang-format off */
#define TW_ROW_FLAGS(X) \
    X(AFTER_GAP) X(UNKNOWN_ORDER) X(END_OF_EVENT) X(RESENT) X(RPT_SEQ_GAP) X(UNDEFINED) X(CARRIED) \
    X(SNAPSHOT) X(SUPERSEDED) X(STALE) X(LAST_IN_EVENT)
#define TW_ROW_ACTIONS(X) \
    X(NEW) X(CHANGE) X(DELETE) X(DELETE_THROUGH) X(DELETE_FROM) X(OVERLAY) X(CANCEL) X(CORRECT) \
    X(REDUCE) X(EXECUTE) X(REPLACE) X(CLEAR) X(UNKNOWN)
#define TW_ROW_SIDES(X) \
    X(BUY) X(SELL) X(BID) X(ASK) X(IMPLIED_BID) X(IMPLIED_ASK) X(BEST_BID) X(BEST_ASK) X(UNKNOWN)
#define TW_ROW_EVENTS(X) \
    X(SYSTEM) X(TRADING_STATUS) X(OPERATIONAL_HALT) X(SHORT_SALE) X(PARTICIPANT) X(CIRCUIT_LEVELS) \
    X(CIRCUIT_BREACH) X(IPO_QUOTING) X(AUCTION_COLLAR) X(IMBALANCE) X(RETAIL_INTEREST) \
    X(PRICE_DISCOVERY) X(SECURITY_EVENT) X(OFFICIAL_PRICE) X(CHANNEL_RESET) X(VOLUME) \
    X(DAILY_STATISTIC) X(SESSION_STATISTIC) X(LIMITS) X(QUOTE_REQUEST)
#define TW_ROW_CONDITIONS(X) \
    X(IEX_0X01) X(IEX_0X02) X(IEX_0X04) X(SINGLE_PRICE_CROSS) X(TRADE_THROUGH_EXEMPT) X(ODD_LOT) \
    X(EXTENDED_HOURS) X(INTERMARKET_SWEEP) X(NON_PRINTABLE) X(HIDDEN) X(NOT_TRADABLE) X(IEX_0X08) \
    X(IEX_0X10) X(IEX_0X20)
#define TW_ROW_GAP_REASONS(X) \
    X(LOST) X(LATE_JOIN) X(RESTART) X(UNREADABLE) X(SLOW_CONSUMER) X(UPSTREAM) X(CONFLICT) X(CUT) \
    X(RECONNECT) X(UNWRITTEN)
/* clang-format on */

#define TW_AS_FLAG_BIT(name) TW_FLAG_BIT_##name,
#define TW_AS_ACTION(name) TW_ACTION_##name,
#define TW_AS_SIDE(name) TW_SIDE_##name,
#define TW_AS_EVENT(name) TW_EVENT_##name,
#define TW_AS_GAP_REASON(name) TW_GAP_##name,
#define TW_AS_CONDITION_BIT(name) TW_CONDITION_BIT_##name,

enum {
    TW_ROW_FLAGS(TW_AS_FLAG_BIT)
};
typedef enum tw_action {
    TW_ROW_ACTIONS(TW_AS_ACTION)
} tw_action;
typedef enum tw_side {
    TW_ROW_SIDES(TW_AS_SIDE)
} tw_side;
typedef enum tw_event {
    TW_ROW_EVENTS(TW_AS_EVENT)
} tw_event;
typedef enum tw_gap_reason {
    TW_ROW_GAP_REASONS(TW_AS_GAP_REASON)
} tw_gap_reason;
enum {
    TW_ROW_CONDITIONS(TW_AS_CONDITION_BIT)
};

#undef TW_AS_FLAG_BIT
#undef TW_AS_ACTION
#undef TW_AS_SIDE
#undef TW_AS_EVENT
#undef TW_AS_GAP_REASON
#undef TW_AS_CONDITION_BIT

#define TW_FLAG(name) ((uint16_t)(1u << TW_FLAG_BIT_##name))
#define TW_CONDITION(name) (1u << TW_CONDITION_BIT_##name)

/* A cross trade's conditions hold its type's letter this far up. */
#define TW_CROSS_TYPE_SHIFT 16

typedef struct tw_trade_fields {
    uint64_t id, order_id;
    int32_t order_count;
    uint32_t conditions;
} tw_trade_fields;

/* The bid is the row's own `price` and `size`. */
typedef struct tw_quote_fields {
    int64_t ask_price, ask_size;
    uint32_t conditions;
} tw_quote_fields;

typedef struct tw_book_fields {
    uint64_t order_id, previous_order_id, priority;
    int32_t order_count;
    uint32_t attribution;
} tw_book_fields;

typedef struct tw_status_fields {
    int64_t high_price, low_price, other_price, other_size;
    uint32_t code, reason;
} tw_status_fields;

typedef struct tw_reference_fields {
    int64_t strike;
    uint64_t security_type, group, attributes;
    uint32_t currency, maturity;
} tw_reference_fields;

/* A gap row is the one record of doubt, and every sink reads it. It says that the numbers from
 * `seq` to `span.last` (0 if the end is unknown) of its channel and session are missing or cannot
 * be trusted. Its `symbol` is TW_NO_SYMBOL if any symbol may be touched. The events concerned lie
 * from `ts_event` to `span.ts_event_end`, where TW_NULL leaves that side open. Its `event` is a
 * tw_gap_reason; docs/trust.md explains each.
 *
 * The other fields here are the store's own: an extent's numbers that never came, those that made
 * no row, and its trade date in days since 1970. */
typedef struct tw_span_fields {
    uint64_t last, missing, silent;
    int64_t ts_event_end, day;
} tw_span_fields;

/* Text fields hold their bytes as an integer does, first byte lowest. In a relay's reference row,
 * `level` is the count of decimals in the symbol's sizes, or null if the loader did not say. In
 * the definition of an instrument whose book is by level, `event` is the book's depth and `side`
 * its implied depth, with 0 for one that is not known. */
typedef struct tw_row {
    int64_t ts_event, ts_recv, ts_proc;
    uint64_t seq;
    int64_t price, size;
    double display_factor; /* 0 if it is not known */
    uint32_t seq_index, rpt_seq;
    uint32_t session, symbol; /* indexes into the lists of names */
    uint32_t instrument_id;
    uint16_t channel, flags, message_type;
    uint8_t action, side, level, event;
    uint8_t kind;
    uint8_t source; /* from a relay, a code for its venue, or 0 if it is of no one venue */
    union {
        tw_trade_fields trade;
        tw_quote_fields quote;
        tw_book_fields book;
        tw_status_fields status;
        tw_reference_fields reference;
        tw_span_fields span;
    };
} tw_row;

#endif
