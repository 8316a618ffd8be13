/* What a venue's decoder works with: the tables, and a way to make rows. One thread at a time. */
#ifndef TW_VENUES_DECODING_H
#define TW_VENUES_DECODING_H

#include "book/book_orders.h"
#include "book/instruments.h"
#include "transport/framing.h"
#include "venues/book_columns.h"

#define TW_MOST_DECIMALS 18

/* A ring of the latest messages that named an order. */
#define TW_LOGGED_USES 65536

typedef struct tw_order_use {
    uint64_t seq, order_id;
} tw_order_use;

typedef struct tw_order_log {
    uint64_t count;
    /* An order with an id up to `doubtful_id` may have lost shares in a gap. */
    uint64_t highest_id, doubtful_id;
    tw_order_use uses[TW_LOGGED_USES];
} tw_order_log;

/* A ring of the latest definitions on a channel's lines. */
#define TW_LOGGED_DEFINITIONS 65536

typedef struct tw_logged_definition {
    uint64_t seq;
    uint32_t instrument_id;
} tw_logged_definition;

typedef struct tw_definition_log {
    uint64_t count;
    tw_logged_definition entries[TW_LOGGED_DEFINITIONS];
} tw_definition_log;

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

/* Where a decoder's book updates go. A decoder is written once, and takes this as a constant, so
 * the compiler makes a copy for each output that does only what that output needs. */
typedef enum tw_decoder_output {
    TW_TO_ROWS,
    /* A file is being read into Arrow batches. There are no books, and book rows go to columns. */
    TW_TO_COLUMNS,
    /* Nobody takes the rows. A row is staged only if the books' owner must see it. */
    TW_TO_BOOKS
} tw_decoder_output;

/* It takes a wire price to the load's scale. It is all zeros if the wire has too many decimals. */
typedef struct tw_scaling {
    int64_t factor;
    uint64_t end; /* a price from 0 to just below this fits, and is not INT64_MAX */
} tw_scaling;

/* What is being prefetched for one message of a packet; see order_prefetch.h. */
typedef struct tw_order_hint {
    const uint32_t *bucket;
    const tw_ladder *ladder; /* any book's will do if the message's own is not known */
    const tw_order *order;
} tw_order_hint;

#define TW_MOST_HINTS 80
#define TW_ORDER_HINTS_AHEAD 8
#define TW_LADDER_HINTS_AHEAD 3

/* Returns false to stop the run. */
typedef bool tw_take_rows(void *context, tw_row_kind kind, const tw_row *rows, size_t count);
typedef bool tw_take_book_columns(void *context, const tw_book_columns *rows);

typedef struct tw_decoding {
    /* What each row starts as. Its kind's own fields are all zeros. */
    tw_row blank;
    uint32_t seq_index;
    uint16_t next_flags; /* the flags that the next message's rows start with */
    /* A run of messages pauses for the driver once the first stage has this many rows. So 0 makes
     * it pause after every message. */
    uint32_t pause_at;
    bool ends_session;            /* the message that has just been decoded is its session's last */
    uint16_t scope;               /* the channel's, in the order table */
    uint32_t session_serial;      /* the channel's; RptSeq starts again when it changes */
    uint32_t last_session_serial; /* given out so far */
    void *state;                  /* the venue's own, for this channel and session */
    tw_orders *orders;
    tw_order_log *order_log;           /* the channel's, or null */
    tw_definition_log *definition_log; /* likewise */
    tw_books *books;                   /* null unless books are kept */
    tw_order_hint *next_hint, *hints_end;
    int64_t midnight_ns; /* times of day count from it. A night session moves it on */
    bool has_fixed_date; /* the user gave the date, so times of receipt are ignored */
    int64_t sent_ns;     /* the packet's send time, if the caller knows it; otherwise 0 */
    /* Event times from `usual_ns` to `usual_span_ns` later are near one that was checked. */
    uint64_t usual_ns, usual_span_ns;
    const char *fault; /* why the last unknown or malformed message could not be read */
    int price_decimals;
    tw_scaling scalings[TW_MOST_DECIMALS + 1]; /* by the wire's decimals */

    tw_status status;
    const char *failure;
    uint64_t failed_seq;

    tw_order_hint hints[TW_MOST_HINTS + TW_ORDER_HINTS_AHEAD];
    tw_instruments instruments;
    tw_take_rows *take;
    tw_take_book_columns *take_book_columns; /* needed with `take`, which is given no book rows */
    void *context;
    /* A store has a stage for each kind of row. A handler wants them in feed order, so it has one
     * stage of all the room, and empties it itself between messages. */
    uint32_t stage_mask, stage_rows;
    bool is_reading_ahead; /* so nothing may be learnt from the message */
    /* Whoever drives the decoder reads and clears these counts. Deletions of instruments are
     * counted only while reading ahead, and a silent number is one that made no row. */
    uint64_t deletions, silent;
    /* Where packets are numbered, events are counted from 1 as they end. The staged rows from
     * `open_event_row` on belong to an event that has not ended. */
    uint64_t event;
    uint32_t open_event_row;
    uint32_t staged[TW_ROW_KINDS];
    _Alignas(TW_ALIGNMENT) tw_row stages[TW_ROW_KINDS * TW_STAGED_ROWS];
    /* Beside each staged row that changed an order, if books are kept: the tw_status of that. */
    int8_t order_statuses[TW_ROW_KINDS * TW_STAGED_ROWS];
    uint64_t counts[TW_OUTCOMES][TW_MESSAGE_TYPES]; /* of messages */
    /* With `take`, every book row passes through here. Those still in their stage come later. */
    _Alignas(TW_ALIGNMENT) tw_book_columns book_columns;
} tw_decoding;

/* Call it once the tables are laid out. With no `take`, rows stay in one stage. */
void tw_decoding_init(tw_decoding *decoding, int price_decimals, tw_take_rows *take, void *context);

/* Makes the next rows those of this number. */
TW_INLINE void tw_begin_rows(tw_decoding *decoding, uint64_t seq, int64_t ts_recv, int64_t now_ns) {
    decoding->seq_index = 0;
    decoding->blank.ts_event = TW_NULL;
    decoding->blank.ts_recv = ts_recv;
    decoding->blank.ts_proc = tw_later(now_ns, ts_recv);
    decoding->blank.seq = seq;
}

/* Says that the venue sends nothing more in this session after the message being decoded. */
static inline void tw_end_session(tw_decoding *decoding) {
    decoding->ends_session =
        !decoding->is_reading_ahead && !(decoding->blank.flags & TW_FLAG(SNAPSHOT));
    decoding->pause_at = 0;
}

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

/* For rows that stay in one stage. If decoding has failed, this drops up to `rows` of the last,
 * clears the failure and returns its cause. Otherwise it returns null. */
const char *tw_decoding_take_failure(tw_decoding *decoding, uint32_t rows);

/* Empties the stage of this kind, and leaves room in the columns if it is that of book rows. */
void tw_decoding_flush(tw_decoding *decoding, tw_row_kind kind);
void tw_decoding_flush_all(tw_decoding *decoding);

int64_t tw_decoding_price_slowly(tw_decoding *decoding, int64_t mantissa, int decimals);

/* The row is valid until the next of its kind. */
TW_INLINE tw_row *tw_new_row(tw_decoding *decoding, tw_row_kind kind) {
    size_t stage = kind & decoding->stage_mask;
    if (TW_UNLIKELY(decoding->staged[stage] == decoding->stage_rows))
        tw_decoding_flush(decoding, kind);
    tw_row *row = &decoding->stages[stage * TW_STAGED_ROWS + decoding->staged[stage]++];
    __asm__("" : "+r"(row)); /* or GCC works the address out again for each field */
    *row = decoding->blank;
    row->kind = (uint8_t)kind;
    row->seq_index = decoding->seq_index++;
    return row;
}

/* The row may be the caller's `local`, which the compiler keeps in registers, and whose unread
 * fields it never makes. So that row must not be given to a function that is not inlined. For
 * TW_TO_COLUMNS, a book row must go to tw_end_column_row before the next row of a table is made. */
TW_INLINE tw_row *tw_new_row_for(tw_decoding *decoding, tw_decoder_output output, tw_row_kind kind,
                                 tw_row *local) {
    if (output == TW_TO_ROWS || (output == TW_TO_COLUMNS && kind != TW_ROW_BOOK))
        return tw_new_row(decoding, kind);
    if (output == TW_TO_COLUMNS) {
        if (TW_UNLIKELY(decoding->book_columns.count >= TW_STAGED_ROWS || decoding->staged[kind]))
            tw_decoding_flush(decoding, kind);
        *local = (tw_row){.seq = decoding->blank.seq,
                          .price = TW_NULL,
                          .size = TW_NULL,
                          .symbol = TW_NO_SYMBOL,
                          .flags = decoding->blank.flags,
                          .action = TW_NULL_CODE,
                          .side = TW_NULL_CODE,
                          .level = TW_NULL_CODE};
        return local;
    }
    *local = (tw_row){.ts_event = decoding->blank.ts_event,
                      .seq = decoding->blank.seq,
                      .price = TW_NULL,
                      .side = TW_NULL_CODE};
    return local;
}

/* The fields that are the same for a whole message are read only now, which spares registers. */
TW_INLINE void tw_end_column_row(tw_decoding *decoding, const tw_row *local, bool is_by_level) {
    const tw_row *blank = &decoding->blank;
    tw_row row = *local;
    row.ts_event = blank->ts_event;
    row.ts_recv = blank->ts_recv;
    row.ts_proc = blank->ts_proc;
    row.seq = blank->seq;
    row.seq_index = decoding->seq_index++;
    row.session = blank->session;
    row.channel = blank->channel;
    row.message_type = blank->message_type;
    tw_append_book_row(&decoding->book_columns, &row, is_by_level, !is_by_level);
    decoding->book_columns.open_event_rows += is_by_level;
}

static inline tw_row *tw_new_status(tw_decoding *decoding, tw_event event, uint32_t code) {
    tw_row *row = tw_new_row(decoding, TW_ROW_STATUS);
    row->event = (uint8_t)event;
    row->status.code = code;
    row->status.high_price = row->status.low_price = TW_NULL;
    row->status.other_price = row->status.other_size = TW_NULL;
    return row;
}

/* A status row may state a trade date, given here in days since 1970. Its `level` holds how many
 * days that is after the UTC day of its event. A date that is past or far ahead is left out. */
static inline void tw_state_date(tw_row *row, int64_t date) {
    int64_t ahead = date - row->ts_event / TW_DAY_NS;
    if (date && row->ts_event > 0 && ahead >= 0 && ahead <= 7)
        row->level = (uint8_t)ahead;
}

/* Returns 0 if the status row states no trade date. */
static inline uint16_t tw_stated_date(const tw_row *row) {
    return row->level == TW_NULL_CODE ? 0 : (uint16_t)(row->ts_event / TW_DAY_NS + row->level);
}

TW_INLINE bool tw_is_usual_price(const tw_decoding *decoding, int64_t mantissa, int decimals) {
    return (uint64_t)mantissa < decoding->scalings[decimals].end;
}

/* A wire price at the load's scale. One that does not fit fails the run; nothing is rounded. */
TW_INLINE int64_t tw_price(tw_decoding *decoding, int64_t mantissa, int decimals) {
    return TW_LIKELY(tw_is_usual_price(decoding, mantissa, decimals))
               ? mantissa * decoding->scalings[decimals].factor
               : tw_decoding_price_slowly(decoding, mantissa, decimals);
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

/* Names the row by its instrument's id. Returns null if the instrument table is full. */
TW_INLINE tw_instrument *tw_name_by_id(tw_decoding *decoding, tw_row *row, uint32_t id) {
    tw_instrument *instrument =
        tw_instruments_open(&decoding->instruments, row->instrument_id = id);
    if (TW_UNLIKELY(!instrument)) {
        tw_checked_symbol(decoding, TW_NO_SYMBOL);
        return NULL;
    }
    row->symbol = instrument->symbol;
    row->display_factor = instrument->display_factor;
    row->flags |= instrument->display_factor > 0 ? 0 : TW_FLAG(UNDEFINED);
    return instrument;
}

/* Notes that the message being decoded defines the instrument, for a conflict to look back at. */
static inline void tw_log_definition(tw_decoding *decoding, tw_instrument *instrument) {
    tw_definition_log *log = decoding->definition_log;
    instrument->defined_at = decoding->blank.seq;
    if (!(decoding->blank.flags & TW_FLAG(SNAPSHOT)))
        log->entries[log->count++ % TW_LOGGED_DEFINITIONS] =
            (tw_logged_definition){decoding->blank.seq, instrument->id};
}

/* A text field of up to eight bytes. */
static inline uint64_t tw_text(const uint8_t *field, size_t width) {
    uint64_t text = 0;
    memcpy(&text, field, width);
    return text;
}

/* ---- The loop over a packet's messages ----
 * Each venue makes a copy of it with its own decoder inlined, so that a packet costs one indirect
 * call. It pauses after any message that needs more than its rows, for decode/driver.c to judge. */

typedef struct tw_cursor {
    const uint8_t *at, *end;
    /* These describe the message after which the run paused. */
    tw_decoded outcome;
    uint32_t rows;
} tw_cursor;

/* Sets the blank row's `ts_event` and `message_type`, and makes the message's rows. */
typedef tw_decoded tw_decode_message(tw_decoding *decoding, const uint8_t *message, size_t length);

/* Decodes messages from the cursor on. Returns true if it has paused, and false at the end. */
typedef bool tw_decode_run(tw_decoding *decoding, tw_cursor *cursor);

/* What the feed's sequence numbers count. */
typedef enum tw_numbering_unit {
    TW_NUMBERS_PACKETS,
    TW_NUMBERS_MESSAGES
} tw_numbering_unit;

TW_INLINE void tw_end_number(tw_decoding *decoding) {
    if (TW_UNLIKELY(decoding->seq_index == 0))
        decoding->silent++;
    decoding->seq_index = 0;
    decoding->blank.seq++;
}

/* Returns the index that the message's first row will have within its number. */
TW_INLINE uint32_t tw_begin_message(tw_decoding *decoding, tw_numbering_unit unit) {
    decoding->blank.flags = decoding->next_flags;
    return unit == TW_NUMBERS_MESSAGES ? 0 : decoding->seq_index;
}

/* A message can end an event and yet make no row. */
TW_INLINE void tw_end_message(tw_decoding *decoding, tw_numbering_unit unit) {
    if (unit == TW_NUMBERS_MESSAGES) {
        tw_end_number(decoding);
    } else if (decoding->blank.flags & TW_FLAG(END_OF_EVENT)) {
        decoding->event++;
        decoding->open_event_row = decoding->staged[0];
    }
}

/* Ends a usual message. Any other is described in the cursor, and then the run must pause. */
TW_INLINE bool tw_must_pause(tw_decoding *decoding, tw_cursor *cursor, tw_numbering_unit unit,
                             uint32_t first_index, tw_decoded outcome) {
    if (TW_UNLIKELY(outcome != TW_DECODED || decoding->staged[0] >= decoding->pause_at)) {
        cursor->outcome = outcome;
        cursor->rows = decoding->seq_index - first_index;
        return true;
    }
    decoding->counts[TW_DECODED][decoding->blank.message_type]++;
    tw_end_message(decoding, unit);
    return false;
}

/* Defines a tw_decode_run from a transport's `message_at` and a tw_decode_message. */
#define TW_DEFINE_RUN(name, unit, message_at, decode)                             \
    bool name(tw_decoding *decoding, tw_cursor *cursor) {                         \
        for (const uint8_t *at = cursor->at, *end = cursor->end; at < end;) {     \
            tw_bytes message = message_at(at);                                    \
            uint32_t first_index = tw_begin_message(decoding, unit);              \
            at = message.start + message.length;                                  \
            if (tw_must_pause(decoding, cursor, unit, first_index,                \
                              decode(decoding, message.start, message.length))) { \
                cursor->at = at;                                                  \
                return true;                                                      \
            }                                                                     \
        }                                                                         \
        if (unit == TW_NUMBERS_PACKETS)                                           \
            tw_end_number(decoding);                                              \
        return false;                                                             \
    }                                                                             \
    tw_decode_run name

#endif
