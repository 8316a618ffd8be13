/* Makes a row of each of the relay's messages. Its `ts_recv` is the loader's. */
#include "venues/venue.h"
#include "transport/moldudp64.h"
#include "venues/relay/wire.h"

/* The decoder's state has one of these for each slot of a symbol id. The id is defined only in its
 * own session and generation. */
typedef struct relayed_symbol {
    double display_factor;
    uint32_t symbol : 24, generation : 8;
    uint32_t session_serial;
} relayed_symbol;

static size_t least_size(const uint8_t *bytes, size_t length) {
    switch (length ? bytes[0] : 0) {
    case TW_RELAY_TRADE:
    case TW_RELAY_QUOTE:
        return TW_RELAY_TICK_SIZE;
    case TW_RELAY_SYMBOL:
        return TW_RELAY_SYMBOL_SIZE + (length > 2 ? bytes[2] : 0u);
    case TW_RELAY_GAP:
        return TW_RELAY_GAP_SIZE;
    case TW_RELAY_CLOCK:
    case TW_RELAY_DOUBT:
    case TW_RELAY_CHANNEL:
        return TW_RELAY_CLOCK_SIZE;
    default:
        return 0;
    }
}

#define FIELD(bytes, name) tw_load_le64((bytes) + offsetof(tw_relay_message, name))
#define SIGNED_FIELD(bytes, name) ((int64_t)FIELD(bytes, name))

TW_INLINE tw_row *new_row(tw_decoding *decoding, tw_row_kind kind, const uint8_t *bytes) {
    tw_row *row = tw_new_row(decoding, kind);
    row->message_type = bytes[0];
    row->source = bytes[1];
    row->instrument_id = tw_load_le32(bytes + offsetof(tw_relay_message, symbol));
    row->ts_event = SIGNED_FIELD(bytes, ts_event);
    row->ts_recv = SIGNED_FIELD(bytes, ts_recv);
    return row;
}

/* Null if the id is past the table. */
TW_INLINE relayed_symbol *entry_of(tw_decoding *decoding, const tw_row *row) {
    uint32_t slot = row->instrument_id & TW_RELAY_SLOT_MASK;
    if (TW_LIKELY(slot < decoding->instruments.symbols.capacity))
        return (relayed_symbol *)decoding->state + slot;
    tw_checked_symbol(decoding, TW_NO_SYMBOL);
    return NULL;
}

TW_INLINE bool is_defined(const tw_decoding *decoding, const relayed_symbol *entry,
                          const tw_row *row) {
    return entry && entry->session_serial == decoding->session_serial &&
           entry->generation == row->instrument_id >> TW_RELAY_SLOT_BITS;
}

TW_INLINE void name_row(tw_decoding *decoding, tw_row *row) {
    const relayed_symbol *entry = entry_of(decoding, row);
    if (TW_LIKELY(is_defined(decoding, entry, row))) {
        row->symbol = entry->symbol;
        row->display_factor = entry->display_factor;
    } else {
        row->flags |= TW_FLAG(UNDEFINED);
    }
}

static void define(tw_decoding *decoding, const uint8_t *bytes) {
    tw_row *row = new_row(decoding, TW_ROW_REFERENCE, bytes);
    relayed_symbol *entry = entry_of(decoding, row);
    memcpy(&row->display_factor, bytes + offsetof(tw_relay_message, definition), sizeof(double));
    row->reference.strike = TW_NULL;
    /* An id keeps its name for the whole of a session, so a reminder needs no search. */
    row->symbol =
        is_defined(decoding, entry, row)
            ? entry->symbol
            : tw_checked_symbol(decoding,
                                tw_instruments_symbol(&decoding->instruments,
                                                      bytes + TW_RELAY_SYMBOL_SIZE, bytes[2]));
    if (entry && row->symbol != TW_NO_SYMBOL)
        *entry = (relayed_symbol){row->display_factor, row->symbol & TW_RELAY_SLOT_MASK,
                                  (uint8_t)(row->instrument_id >> TW_RELAY_SLOT_BITS),
                                  decoding->session_serial};
}

TW_INLINE void trade(tw_decoding *decoding, const uint8_t *bytes) {
    tw_row *row = new_row(decoding, TW_ROW_TRADE, bytes);
    uint64_t rest = FIELD(bytes, trade.conditions);
    name_row(decoding, row);
    row->action = (uint8_t)tw_min(bytes[2], TW_ACTION_UNKNOWN);
    row->side = bytes[3] <= TW_SIDE_UNKNOWN ? bytes[3] : TW_NULL_CODE;
    row->price = SIGNED_FIELD(bytes, trade.price);
    row->size = SIGNED_FIELD(bytes, trade.size);
    row->trade.id = FIELD(bytes, trade.id);
    row->trade.conditions = (uint32_t)rest & ((1u << (TW_CROSS_TYPE_SHIFT + 8)) - 1);
    row->flags |= rest & TW_RELAY_RESENT ? TW_FLAG(RESENT) : 0;
    row->trade.order_count = (int32_t)(rest >> 32);
}

TW_INLINE void quote(tw_decoding *decoding, const uint8_t *bytes) {
    tw_row *row = new_row(decoding, TW_ROW_QUOTE, bytes);
    name_row(decoding, row);
    row->flags |= bytes[2] ? TW_FLAG(STALE) : 0;
    row->price = SIGNED_FIELD(bytes, quote.bid_price);
    row->size = SIGNED_FIELD(bytes, quote.bid_size);
    row->quote.ask_price = SIGNED_FIELD(bytes, quote.ask_price);
    row->quote.ask_size = SIGNED_FIELD(bytes, quote.ask_size);
}

static void gap(tw_decoding *decoding, const uint8_t *bytes) {
    tw_row *row = new_row(decoding, TW_ROW_GAP, bytes);
    row->event = TW_GAP_UPSTREAM;
    row->level = bytes[offsetof(tw_relay_message, gap_scope)];
    row->span.ts_event_end = SIGNED_FIELD(bytes, ts_event_end);
    if (row->ts_event <= 0)
        row->ts_event = TW_NULL;
    if (row->level == TW_RELAY_GAP_OF_ONE_SYMBOL)
        name_row(decoding, row);
}

static void status(tw_decoding *decoding, const uint8_t *bytes) {
    tw_row *row = new_row(decoding, TW_ROW_STATUS, bytes);
    row->event = TW_EVENT_SYSTEM;
    row->flags |= bytes[2] ? TW_FLAG(STALE) : 0;
    row->status = (tw_status_fields){TW_NULL, TW_NULL, TW_NULL, TW_NULL,
                                     bytes[3] ? TW_RELAY_CHECKPOINT : TW_RELAY_TICK};
    if (bytes[0] == TW_RELAY_DOUBT) {
        row->status.code = TW_RELAY_DOUBT;
        name_row(decoding, row);
    } else if (bytes[0] == TW_RELAY_CHANNEL) {
        row->status.code = TW_RELAY_CHANNEL;
        row->status.other_size = row->ts_event;
        row->ts_event = TW_NULL;
    } else {
        row->instrument_id = 0;
    }
}

TW_NOINLINE static tw_decoded decode_unusual(tw_decoding *decoding, const uint8_t *message,
                                             size_t length) {
    uint8_t check = message[tw_relay_check_offset(message[0])];
    if (message[0] == TW_RELAY_GAP)
        gap(decoding, message);
    else if (check && check != tw_relay_check(message, length))
        return TW_MALFORMED_MESSAGE;
    else
        (message[0] == TW_RELAY_SYMBOL ? define : status)(decoding, message);
    return TW_DECODED;
}

TW_INLINE tw_decoded decode(tw_decoding *decoding, const uint8_t *message, size_t length) {
    size_t least = least_size(message, length);
    if (TW_UNLIKELY(!least || length < least))
        return tw_malformed(decoding, least || !length ? TW_WRONG_LENGTH : TW_NOT_KNOWN);
    if (message[0] == TW_RELAY_TRADE)
        trade(decoding, message);
    else if (message[0] == TW_RELAY_QUOTE)
        quote(decoding, message);
    else
        return decode_unusual(decoding, message, least);
    return TW_DECODED;
}

static TW_DEFINE_RUN(decode_run, TW_NUMBERS_MESSAGES, tw_moldudp64_message_at, decode);

/* Makes a whole packet's symbols quick to find. */
static const char *prefetch(const tw_decoding *decoding, const uint8_t *packet,
                            const uint8_t *end) {
    for (const uint8_t *at = packet + TW_MOLD_HEADER_SIZE; at < end; at += 2 + tw_load_be16(at)) {
        uint32_t id =
            tw_load_be16(at) < TW_RELAY_CLOCK_SIZE
                ? 0
                : tw_load_le32(at + 2 + offsetof(tw_relay_message, symbol)) & TW_RELAY_SLOT_MASK;
        __builtin_prefetch((const relayed_symbol *)decoding->state +
                           (id < decoding->instruments.symbols.capacity ? id : 0));
        TW_KEEP_PREFETCHES();
    }
    return NULL;
}

const tw_venue tw_venue_relay = {
    .protocol = "relay",
    .framing = &tw_framing_moldudp64,
    .is_relay = true,
    .decode = decode_run,
    .begin_packet = prefetch,
    .message_at = tw_moldudp64_message_at,
    .state_size_per_symbol = sizeof(relayed_symbol),
    .request_flags = TW_RELAY_TRAIN,
    /* A loader is near, speaks ten times a second, and says when it no longer has what is asked
       for. */
    .settings = {.hole_wait_ns = TW_SECOND_NS / 500,
                 .reply_timeout_ns = TW_SECOND_NS / 20,
                 .silence_ns = TW_SECOND_NS / 2,
                 .attempts = 40,
                 .longest_replay = UINT64_MAX,
                 .largest_request = TW_RELAY_LONGEST_TRAIN},
};
