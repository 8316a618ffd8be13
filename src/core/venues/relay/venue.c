/* Makes a row of each of the relay's messages, of version 1 or 2. Its `ts_recv` is the loader's.
 * The row of a trade or a channel has the message's `source` as its `level`, for the processor. */
#include "transport/moldudp64.h"
#include "venues/registry.h"
#include "venues/relay/wire.h"

#define UNKNOWN_VENUE "it names a venue that this version does not know, so upgrade the reader"
#define UNKNOWN_VERSION "it is of a later version, so upgrade the reader"

/* An id is defined only in its own session and generation. */
typedef struct relayed_symbol {
    double display_factor;
    uint32_t symbol : 24, generation : 8;
    uint32_t session_serial;
} relayed_symbol;

typedef struct relay_state {
    uint8_t venue_of_source[UINT8_MAX + 1]; /* the codes of registry.h */
    bool has_venues;
    _Alignas(sizeof(relayed_symbol)) relayed_symbol symbols[]; /* by the slot of a symbol's id */
} relay_state;

#define AT(name) offsetof(tw_relay_message, name)

/* The message must be as long as a clock, at least. Returns 0 if its type is unknown. */
static size_t least_size(const uint8_t *bytes, size_t length) {
    switch (bytes[0]) {
    case TW_RELAY_SYMBOL:
        if (bytes[AT(version)] < TW_RELAY_VERSION_BASE)
            return AT(definition.mic) + bytes[AT(version)];
        return TW_RELAY_SYMBOL_SIZE +
               (length < TW_RELAY_SYMBOL_SIZE ? 0u : bytes[AT(definition.name_length)]);
    case TW_RELAY_GAP:
        return TW_RELAY_GAP_SIZE;
    case TW_RELAY_CHANNEL:
        return TW_RELAY_CHANNEL_SIZE;
    case TW_RELAY_CLOCK:
    case TW_RELAY_DOUBT:
    case TW_RELAY_DATE:
        return TW_RELAY_CLOCK_SIZE;
    case TW_RELAY_TRADE:
    case TW_RELAY_QUOTE:
        return TW_RELAY_TICK_SIZE;
    default:
        return 0;
    }
}

#define FIELD(bytes, name) tw_load_le64((bytes) + AT(name))
#define SIGNED_FIELD(bytes, name) ((int64_t)FIELD(bytes, name))

TW_INLINE tw_row *new_row(tw_decoding *decoding, tw_row_kind kind, const uint8_t *bytes) {
    tw_row *row = tw_new_row(decoding, kind);
    row->message_type = bytes[0];
    row->source = ((const relay_state *)decoding->state)->venue_of_source[bytes[1]];
    row->instrument_id = tw_load_le32(bytes + AT(symbol));
    row->ts_event = SIGNED_FIELD(bytes, ts_event);
    row->ts_recv = SIGNED_FIELD(bytes, ts_recv);
    return row;
}

/* Null if the id is past the table. */
TW_INLINE relayed_symbol *entry_of(tw_decoding *decoding, const tw_row *row) {
    uint32_t slot = row->instrument_id & TW_RELAY_SLOT_MASK;
    if (TW_LIKELY(slot < decoding->instruments.symbols.capacity))
        return ((relay_state *)decoding->state)->symbols + slot;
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

/* Returns false if no venue here has the MIC. */
static bool learn_venue(tw_decoding *decoding, uint8_t source, const void *mic) {
    uint8_t code = tw_venue_code(tw_load_le32(mic));
    ((relay_state *)decoding->state)->venue_of_source[source] = code < TW_VENUE_CODES ? code : 0;
    return code < TW_VENUE_CODES;
}

/* Every sink takes a price to be at 1e-9 times its display factor, so the factor takes up any other
 * scale. A factor that is needed and not known stays unknown. */
static double scale_factor(const tw_row *row, uint8_t price_decimals) {
    double factor = row->display_factor, unit = 1;
    if (price_decimals == TW_RELAY_PRICE_DECIMALS)
        return factor;
    if (factor == 0 && !tw_venue_of_code(row->source)->needs_display_factor)
        factor = 1;
    while (price_decimals--)
        unit *= 10;
    return factor * (1e9 / unit);
}

/* The name ends the message. Version 1 stated no scales, and only an arbiter's sizes had any. */
static void define(tw_decoding *decoding, const uint8_t *bytes, size_t length) {
    tw_row *row = new_row(decoding, TW_ROW_REFERENCE, bytes);
    relayed_symbol *entry = entry_of(decoding, row);
    size_t name_at = AT(definition.mic);
    memcpy(&row->display_factor, bytes + AT(definition.display_factor), sizeof(double));
    row->reference.strike = TW_NULL;
    row->level = row->source ? 0 : TW_NULL_CODE;
    if (bytes[AT(version)] >= TW_RELAY_VERSION_BASE) {
        name_at = AT(definition.name);
        row->display_factor = scale_factor(row, bytes[AT(definition.price_decimals)]);
        row->level = bytes[AT(definition.size_decimals)];
    }
    /* An id keeps its name for the whole of a session, so a reminder needs no search. */
    row->symbol =
        is_defined(decoding, entry, row)
            ? entry->symbol
            : tw_checked_symbol(decoding, tw_instruments_symbol(&decoding->instruments,
                                                                bytes + name_at, length - name_at));
    if (entry && row->symbol != TW_NO_SYMBOL)
        *entry = (relayed_symbol){row->display_factor, row->symbol & TW_RELAY_SLOT_MASK,
                                  (uint8_t)(row->instrument_id >> TW_RELAY_SLOT_BITS),
                                  decoding->session_serial};
}

TW_INLINE void trade(tw_decoding *decoding, const uint8_t *bytes) {
    tw_row *row = new_row(decoding, TW_ROW_TRADE, bytes);
    uint64_t rest = FIELD(bytes, trade.conditions);
    name_row(decoding, row);
    row->level = bytes[AT(source)];
    row->action = (uint8_t)tw_min(bytes[2], TW_ACTION_UNKNOWN);
    row->side = bytes[3] <= TW_SIDE_UNKNOWN ? bytes[3] : TW_NULL_CODE;
    row->price = SIGNED_FIELD(bytes, trade.price);
    row->size = SIGNED_FIELD(bytes, trade.size);
    row->trade.id = FIELD(bytes, trade.id);
    row->trade.conditions = (uint32_t)rest & ((1u << (TW_CROSS_TYPE_SHIFT + 8)) - 1);
    row->flags |= tw_relay_swap_flags((uint8_t)(rest >> TW_RELAY_FLAGS_SHIFT)) & TW_RELAY_FLAGS;
    row->trade.order_count = (int32_t)(rest >> 32);
}

TW_INLINE void quote(tw_decoding *decoding, const uint8_t *bytes) {
    tw_row *row = new_row(decoding, TW_ROW_QUOTE, bytes);
    name_row(decoding, row);
    if (TW_UNLIKELY(tw_load_le16(bytes + AT(is_stale)))) {
        row->flags |= bytes[AT(is_stale)] ? TW_FLAG(STALE) : 0;
        row->flags |= tw_relay_swap_flags(bytes[AT(quote_flags)]) & TW_RELAY_FLAGS;
    }
    row->price = SIGNED_FIELD(bytes, quote.bid_price);
    row->size = SIGNED_FIELD(bytes, quote.bid_size);
    row->quote.ask_price = SIGNED_FIELD(bytes, quote.ask_price);
    row->quote.ask_size = SIGNED_FIELD(bytes, quote.ask_size);
}

static void gap(tw_decoding *decoding, const uint8_t *bytes) {
    tw_row *row = new_row(decoding, TW_ROW_GAP, bytes);
    row->event = TW_GAP_UPSTREAM;
    row->level = bytes[AT(gap_scope)];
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
        row->level = bytes[AT(source)];
        row->status.other_size = row->ts_event;
        row->ts_event = TW_NULL;
    } else {
        if (bytes[0] == TW_RELAY_DATE) {
            row->status.code = TW_RELAY_DATE;
            tw_state_date(row, row->instrument_id);
        }
        row->instrument_id = 0;
    }
}

/* Learns the venue that a channel message or a definition states. Returns why the message is
 * refused, or null. */
static const char *admit(tw_decoding *decoding, const uint8_t *message, size_t length) {
    uint8_t check = message[tw_relay_check_offset(message[0])];
    const uint8_t *mic = message[0] == TW_RELAY_CHANNEL ? message + AT(channel_mic) : NULL;
    if (check && check != tw_relay_check(message, length))
        return "a message fails its check";
    if (message[0] == TW_RELAY_SYMBOL && message[AT(version)] >= TW_RELAY_VERSION_BASE) {
        if (message[AT(version)] != TW_RELAY_VERSION_BASE + TW_RELAY_VERSION)
            return UNKNOWN_VERSION;
        if (tw_max(message[AT(definition.price_decimals)], message[AT(definition.size_decimals)]) >
            TW_MOST_DECIMALS)
            return "a definition holds an impossible scale";
        mic = message + AT(definition.mic);
    }
    return !mic || learn_venue(decoding, message[AT(source)], mic) ? NULL : UNKNOWN_VENUE;
}

TW_NOINLINE static tw_decoded decode_unusual(tw_decoding *decoding, const uint8_t *message,
                                             size_t length) {
    size_t least = length < TW_RELAY_CLOCK_SIZE ? TW_RELAY_CLOCK_SIZE : least_size(message, length);
    if (!least || length < least)
        return tw_malformed(decoding, least ? TW_WRONG_LENGTH : TW_NOT_KNOWN);
    const char *fault = message[0] == TW_RELAY_GAP ? NULL : admit(decoding, message, least);
    if (fault)
        return tw_malformed(decoding, fault);
    if (message[0] == TW_RELAY_SYMBOL)
        define(decoding, message, least);
    else
        (message[0] == TW_RELAY_GAP ? gap : status)(decoding, message);
    return TW_DECODED;
}

TW_INLINE tw_decoded decode(tw_decoding *decoding, const uint8_t *message, size_t length) {
    if (TW_LIKELY(length >= TW_RELAY_TICK_SIZE && message[0] == TW_RELAY_TRADE))
        trade(decoding, message);
    else if (length >= TW_RELAY_TICK_SIZE && message[0] == TW_RELAY_QUOTE)
        quote(decoding, message);
    else
        return decode_unusual(decoding, message, length);
    return TW_DECODED;
}

static TW_DEFINE_RUN(decode_run, TW_NUMBERS_MESSAGES, tw_moldudp64_message_at, decode);

TW_COLD static void learn_first_venues(relay_state *state) {
    for (size_t source = 0; source < sizeof state->venue_of_source; source++)
        state->venue_of_source[source] = tw_venue_code(tw_relay_first_mic(source));
    state->has_venues = true;
}

/* Prefetches the symbols of a whole packet. */
static const char *begin_packet(tw_decoding *decoding, const uint8_t *packet, const uint8_t *end) {
    relay_state *state = decoding->state;
    if (TW_UNLIKELY(!state->has_venues))
        learn_first_venues(state);
    for (const uint8_t *at = packet + TW_MOLD_HEADER_SIZE; at < end; at += 2 + tw_load_be16(at)) {
        uint32_t id = tw_load_be16(at) < TW_RELAY_CLOCK_SIZE
                          ? 0
                          : tw_load_le32(at + 2 + AT(symbol)) & TW_RELAY_SLOT_MASK;
        __builtin_prefetch(state->symbols + (id < decoding->instruments.symbols.capacity ? id : 0));
        TW_KEEP_PREFETCHES();
    }
    return NULL;
}

static void visit_symbols(tw_decoding *decoding, tw_symbol_visitor *visit, uint32_t *numbers) {
    relayed_symbol *entry = ((relay_state *)decoding->state)->symbols;
    for (uint32_t left = decoding->instruments.symbols.capacity; left; left--, entry++)
        if (entry->session_serial == decoding->session_serial)
            entry->symbol = visit(entry->symbol, numbers) & TW_RELAY_SLOT_MASK;
}

const tw_venue tw_venue_relay = {
    .protocol = "relay",
    .framing = &tw_framing_moldudp64,
    .is_relay = true,
    .decode = decode_run,
    .begin_packet = begin_packet,
    .message_at = tw_moldudp64_message_at,
    .state_size = sizeof(relay_state),
    .state_size_per_symbol = sizeof(relayed_symbol),
    .visit_symbols = visit_symbols,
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
