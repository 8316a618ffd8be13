/* What a venue's decoder works with: the tables, and a way to make rows. One thread at a time. */
#ifndef TW_VENUES_DECODING_H
#define TW_VENUES_DECODING_H

#include "book/instruments.h"
#include "book/orders.h"
#include "venues/framing.h"

/* Rows are handed on in runs that stay in the processor's cache. */
#define TW_STAGED_ROWS 128
#define TW_MOST_DECIMALS 18
#define TW_LOCATES 65536

/* An ITCH stock locate code. All zeros is one that has not been seen. */
typedef struct tw_locate {
    uint64_t stock;
    uint32_t symbol_after; /* its symbol's index + 1 */
} tw_locate;

/* A ring of the latest ITCH messages that named an order. */
#define TW_LOGGED_USES 65536

typedef struct tw_order_use {
    uint64_t seq, order_id;
} tw_order_use;

typedef struct tw_order_log {
    uint64_t count;
    /* An order with an id up to `doubtful_id` may have lost shares in a gap. */
    uint64_t highest_id, doubtful_id;
    /* The latest message that gave a known locate code another stock, and what it had before. */
    uint64_t renamed_at;
    tw_locate *renamed, before_renaming;
    tw_order_use uses[TW_LOGGED_USES];
} tw_order_log;

/* The slot of a relay's symbol id, which is defined only in its own session and generation. */
typedef struct tw_relayed_symbol {
    double display_factor;
    uint32_t symbol : 24, generation : 8;
    uint32_t session_serial;
} tw_relayed_symbol;

/* What became of a message. After TW_UNKNOWN_TYPE or TW_MALFORMED_MESSAGE a trade or a change to a
 * book may be missing, so the caller must record an `unreadable` gap. */
typedef enum tw_decoded {
    TW_DECODED,
    TW_UNKNOWN_TYPE,
    TW_MALFORMED_MESSAGE, /* its length does not suit its type, or it holds an impossible value */
    TW_IGNORED,           /* it is not decoded, and it cannot hold a trade or change a book */
    TW_OUTCOMES
} tw_decoded;

#define TW_WRONG_LENGTH "a message's length does not suit its type"
#define TW_NOT_KNOWN "a message of an unknown type may hold a trade"
#define TW_IMPOSSIBLE_SIZE "a message holds an impossible size"
#define TW_IMPOSSIBLE_PRICE "a message holds an impossible price"
#define TW_IMPOSSIBLE_TEXT "a message holds an impossible symbol or code"
#define TW_IMPOSSIBLE_TIME "a message's time is outside its day"

#define TW_HOUR_NS (3600 * TW_SECOND_NS)
#define TW_DAY_NS (24 * TW_HOUR_NS)

/* Returns false to stop the run. */
typedef bool tw_take_rows(void *context, tw_row_kind kind, const tw_row *rows, size_t count);

typedef struct tw_decoding {
    /* What each row starts as. Its kind's own fields are all zeros. */
    tw_row blank;
    uint32_t seq_index;
    uint16_t scope;               /* the channel's, in the order table */
    uint32_t session_serial;      /* the channel's; RptSeq starts again when it changes */
    uint32_t last_session_serial; /* given out so far */
    tw_locate *locates;           /* the channel's */
    tw_order_log *order_log;      /* the channel's, or null */
    tw_relayed_symbol *relayed;   /* as many as the symbols */
    int64_t midnight_ns;          /* ITCH's times count from it. A night session moves it on */
    bool has_fixed_date;          /* the user gave the date, so times of receipt are ignored */
    int64_t sent_ns;              /* the packet's send time, if the caller knows it; otherwise 0 */
    /* Event times from `usual_ns` to `usual_span_ns` later are near one that was checked. */
    uint64_t usual_ns, usual_span_ns;
    const char *fault; /* why the last unknown or malformed message could not be read */
    int price_decimals;
    int64_t scale_up[TW_MOST_DECIMALS + 1]; /* by the wire's decimals; 0 if they are too many */

    tw_status status;
    const char *failure;
    uint64_t failed_seq;

    tw_orders orders;
    tw_instruments instruments;
    tw_take_rows *take;
    void *context;
    /* A store has a stage for each kind of row. A handler wants them in feed order, so it has one
     * stage of all the room, and empties it itself between messages. */
    uint32_t stage_mask, stage_rows;
    uint64_t definitions;  /* how many of CME's have been read */
    bool is_reading_ahead; /* so nothing may be learnt from the message */
    uint32_t staged[TW_ROW_KINDS];
    _Alignas(TW_ALIGNMENT) tw_row stages[TW_ROW_KINDS * TW_STAGED_ROWS];
} tw_decoding;

/* Call it once the tables are laid out. With no `take`, rows stay in one stage. */
void tw_decoding_init(tw_decoding *decoding, int price_decimals, tw_take_rows *take, void *context);

/* Each sets the blank row's `ts_event` and `message_type`, and makes the message's rows. */
tw_decoded tw_itch_decode(tw_decoding *decoding, const uint8_t *message, size_t length);
tw_decoded tw_iex_decode(tw_decoding *decoding, const uint8_t *message, size_t length);
tw_decoded tw_mdp3_decode(tw_decoding *decoding, const uint8_t *message, size_t length);
tw_decoded tw_relay_decode(tw_decoding *decoding, const uint8_t *message, size_t length);

/* These make a whole packet's symbols quick to find. Each message follows its length. */
void tw_iex_prefetch(const tw_decoding *decoding, const uint8_t *at, const uint8_t *end);
void tw_relay_prefetch(const tw_decoding *decoding, const uint8_t *at, const uint8_t *end);

/* The length of an ITCH message of this type, or 0 if the type is unknown. */
size_t tw_itch_length(uint8_t type);

/* The least length of an IEX message of this type, or 0 if the type is unknown. */
size_t tw_iex_length(uint8_t type);

/* Why a message cannot be read, or null, as far as its own bytes show. These are pure functions,
 * and they do not check times. */
const char *tw_itch_check(const uint8_t *message, size_t length);
const char *tw_iex_check(const uint8_t *message, size_t length);
const char *tw_mdp3_check(const uint8_t *message, size_t length);

/* Whether every message of a parsed packet of CME, ITCH or IEX passes its check. A CME packet must
 * hold a message. An ITCH or IEX type must be known, since the short ones of other exchanges' feeds
 * would pass for harmless. */
bool tw_is_readable(tw_protocol protocol, const tw_packet *packet);

/* Other feeds use IEX-TP too. Returns null if the packet's protocol id is that of TOPS or DEEP, and
 * otherwise what the feed is. Such a packet's messages must not be given to tw_iex_decode. */
const char *tw_iex_foreign_feed(const uint8_t *packet);

/* The last midnight in New York. */
int64_t tw_itch_midnight(int64_t time_ns);

/* The time of an ITCH timestamp that is not near the last, or TW_NULL if it is impossible. */
int64_t tw_itch_time_slowly(tw_decoding *decoding, int64_t timestamp);

TW_INLINE bool tw_is_usual_time(const tw_decoding *decoding, uint64_t time_ns) {
    return time_ns - decoding->usual_ns < decoding->usual_span_ns;
}

/* Whether an event can have happened at this time, given when its packet was sent and received. */
bool tw_check_time_slowly(tw_decoding *decoding, uint64_t time_ns);

TW_INLINE bool tw_is_possible_time(tw_decoding *decoding, uint64_t time_ns) {
    return TW_LIKELY(tw_is_usual_time(decoding, time_ns)) ||
           tw_check_time_slowly(decoding, time_ns);
}

static inline tw_decoded tw_malformed(tw_decoding *decoding, const char *fault) {
    decoding->fault = fault;
    return TW_MALFORMED_MESSAGE;
}

/* The outcome for a message of an unknown type, given what its venue's check says of it. */
static inline tw_decoded tw_skipped(tw_decoding *decoding, const char *fault) {
    decoding->fault = fault;
    return fault ? TW_UNKNOWN_TYPE : TW_IGNORED;
}

/* Whether a field of eight bytes is free of bytes beyond ASCII, and starts with a visible one. */
TW_INLINE bool tw_is_symbol(const uint8_t *field) {
    return field[0] > ' ' && !(tw_load_le64(field) & UINT64_C(0x8080808080808080));
}

/* Keeps the first failure. */
void tw_decoding_fail(tw_decoding *decoding, tw_status status, const char *cause);
void tw_decoding_flush(tw_decoding *decoding, tw_row_kind kind);
int64_t tw_decoding_price_slowly(tw_decoding *decoding, int64_t mantissa, int decimals);

/* The row is valid until the next of its kind. */
TW_INLINE tw_row *tw_new_row(tw_decoding *decoding, tw_row_kind kind) {
    size_t stage = kind & decoding->stage_mask;
    if (TW_UNLIKELY(decoding->staged[stage] == decoding->stage_rows))
        tw_decoding_flush(decoding, kind);
    tw_row *row = &decoding->stages[stage * TW_STAGED_ROWS + decoding->staged[stage]++];
    *row = decoding->blank;
    row->kind = (uint8_t)kind;
    row->seq_index = decoding->seq_index++;
    return row;
}

static inline tw_row *tw_new_status(tw_decoding *decoding, tw_event event, uint32_t code) {
    tw_row *row = tw_new_row(decoding, TW_ROW_STATUS);
    row->event = (uint8_t)event;
    row->status.code = code;
    row->status.high_price = row->status.low_price = TW_NULL;
    row->status.other_price = row->status.other_size = TW_NULL;
    return row;
}

/* A wire price at the load's scale. One that does not fit fails the run; nothing is rounded. */
TW_INLINE int64_t tw_price(tw_decoding *decoding, int64_t mantissa, int decimals) {
    int64_t price;
    if (TW_LIKELY(!__builtin_mul_overflow(mantissa, decoding->scale_up[decimals], &price) &&
                  decoding->scale_up[decimals] && price != TW_NULL))
        return price;
    return tw_decoding_price_slowly(decoding, mantissa, decimals);
}

static inline int64_t tw_quantity(tw_decoding *decoding, uint64_t quantity) {
    if (quantity > INT64_MAX)
        tw_decoding_fail(decoding, TW_OUT_OF_RANGE, "a size does not fit 63 bits");
    return (int64_t)(quantity & INT64_MAX);
}

TW_INLINE uint32_t tw_checked_symbol(tw_decoding *decoding, uint32_t symbol) {
    if (TW_UNLIKELY(symbol == TW_NO_SYMBOL))
        tw_decoding_fail(decoding, TW_FULL,
                         "there are more symbols than the instrument table holds");
    return symbol;
}

/* A text field of up to eight bytes. */
static inline uint64_t tw_text(const uint8_t *field, size_t width) {
    uint64_t text = 0;
    memcpy(&text, field, width);
    return text;
}

#endif
