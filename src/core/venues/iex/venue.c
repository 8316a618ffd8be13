/* IEX TOPS 1.5 and 1.6, and DEEP 1.0. A type has one layout in all of them, and may grow at its
 * end. */
#include "venues/venue.h"
#include "transport/iex_tp.h"

enum {
    DECIMALS = 4,
    SYMBOLS_IN_CACHE = 512,
    SHORTEST_CHANGE = 26 /* of IEX's messages, in any feed, that touch a trade or a book */
};

enum {
    TOPS_1_5 = 0x8002,
    DEEP = 0x8004,
    DEEP_PLUS = 0x8005
};

static const uint8_t LENGTHS[256] = {['T'] = 38, ['B'] = 38, ['Q'] = 42, ['8'] = 30, ['5'] = 30,
                                     ['S'] = 10, ['D'] = 31, ['H'] = 22, ['O'] = 18, ['P'] = 19,
                                     ['I'] = 18, ['E'] = 18, ['X'] = 26, ['A'] = 80};

/* Other feeds use IEX-TP too. Returns null for TOPS or DEEP, and otherwise what the feed is. */
TW_INLINE const char *foreign_feed(const uint8_t *packet) {
    uint16_t protocol = tw_iex_tp_protocol(packet);
    if (TW_LIKELY(protocol >= TOPS_1_5 && protocol <= DEEP))
        return NULL;
    return protocol == DEEP_PLUS ? "IEX DEEP+" : "an IEX-TP feed that is neither TOPS nor DEEP";
}

/* A price is never negative, and never reaches 2^46 ten-thousandths, which is $7 billion. */
TW_INLINE const char *check_prices(const uint8_t *one, const uint8_t *other) {
    return (tw_load_le64(one) | tw_load_le64(other)) >> 46 ? TW_IMPOSSIBLE_PRICE : NULL;
}

TW_INLINE const char *check_values(const uint8_t *message) {
    uint8_t type = message[0];
    if (type == '8' || type == '5' || type == 'B' || type == 'D')
        return check_prices(message + 22, message + 22);
    if (type == 'Q' || type == 'A')
        return check_prices(message + 22, message + 30);
    if (type != 'T')
        return type == 'X' ? check_prices(message + 18, message + 18) : NULL;
    if (tw_load_le32(message + 18) == 0)
        return TW_IMPOSSIBLE_SIZE;
    if (tw_load_le64(message + 22) == 0)
        return TW_IMPOSSIBLE_PRICE;
    return tw_is_symbol(message + 10) ? check_prices(message + 22, message + 22)
                                      : TW_IMPOSSIBLE_TEXT;
}

/* Why a message cannot be read, or null, as far as its own bytes show. Times are not checked. */
static const char *check(const uint8_t *message, size_t length) {
    if (length == 0 || LENGTHS[message[0]] == 0)
        return length < SHORTEST_CHANGE ? NULL : TW_NOT_KNOWN;
    return length < LENGTHS[message[0]] ? TW_WRONG_LENGTH : check_values(message);
}

TW_INLINE int64_t price_at(tw_decoding *decoding, const uint8_t *field) {
    return tw_price(decoding, (int64_t)tw_load_le64(field), DECIMALS);
}

/* Most messages go on with a size and a price. */
TW_INLINE tw_row *new_sized_row(tw_decoding *decoding, tw_row_kind kind, const uint8_t *message) {
    tw_row *row = tw_new_row(decoding, kind);
    row->size = tw_load_le32(message + 18);
    row->price = price_at(decoding, message + 22);
    return row;
}

static void trade(tw_decoding *decoding, const uint8_t *message) {
    tw_row *row = new_sized_row(decoding, TW_ROW_TRADE, message);
    row->action = message[0] == 'T' ? TW_ACTION_NEW : TW_ACTION_CANCEL;
    row->trade.id = tw_load_le64(message + 30);
    row->trade.order_count = TW_NULL_COUNT;
    row->trade.conditions = message[1]; /* the first eight conditions are these very bits */
}

static void quote(tw_decoding *decoding, const uint8_t *message) {
    tw_row *row = new_sized_row(decoding, TW_ROW_QUOTE, message);
    uint32_t flags = message[1];
    row->flags |= TW_FLAG(LAST_IN_EVENT);
    row->quote.ask_price = price_at(decoding, message + 30);
    row->quote.ask_size = tw_load_le32(message + 38);
    /* Bits 0 to 2 and 6 keep their places. The rest mean other things on a trade, so they move. */
    row->quote.conditions = (flags & 0x47) | (flags >> 3 & 7) << TW_CONDITION_BIT_IEX_0X08 |
                            (flags >> 7) << TW_CONDITION_BIT_NOT_TRADABLE;
}

static void level(tw_decoding *decoding, const uint8_t *message) {
    tw_row *row = new_sized_row(decoding, TW_ROW_BOOK, message);
    row->side = message[0] == '8' ? TW_SIDE_BID : TW_SIDE_ASK;
    row->action = row->size ? TW_ACTION_CHANGE : TW_ACTION_DELETE;
    row->flags |= message[1] & 1 ? TW_FLAG(END_OF_EVENT) | TW_FLAG(LAST_IN_EVENT) : 0;
    row->book.order_count = TW_NULL_COUNT;
}

static void directory(tw_decoding *decoding, const uint8_t *message) {
    tw_row *row = new_sized_row(decoding, TW_ROW_REFERENCE, message);
    const uint8_t attributes[] = {message[1] & 0x80 ? 'T' : '-', message[1] & 0x40 ? 'W' : '-',
                                  message[1] & 0x20 ? 'E' : '-', (uint8_t)('0' + message[30])};
    row->action = TW_ACTION_NEW;
    row->reference.strike = TW_NULL;
    row->reference.attributes = tw_load_le32(attributes);
}

static void auction(tw_decoding *decoding, const uint8_t *message) {
    tw_row *row = tw_new_status(decoding, TW_EVENT_IMBALANCE, message[1]);
    row->size = tw_load_le32(message + 18);
    row->price = price_at(decoding, message + 22);
    row->status.other_price = price_at(decoding, message + 30);
    row->status.other_size = tw_load_le32(message + 38);
    row->status.reason = message[42];
}

static void status(tw_decoding *decoding, const uint8_t *message) {
    static const uint8_t EVENTS[128] = {
        ['S'] = TW_EVENT_SYSTEM,           ['H'] = TW_EVENT_TRADING_STATUS,
        ['O'] = TW_EVENT_OPERATIONAL_HALT, ['P'] = TW_EVENT_SHORT_SALE,
        ['I'] = TW_EVENT_RETAIL_INTEREST,  ['E'] = TW_EVENT_SECURITY_EVENT,
        ['X'] = TW_EVENT_OFFICIAL_PRICE};
    uint8_t type = message[0];
    tw_row *row = tw_new_status(decoding, EVENTS[type], message[1] + (type == 'P' ? '0' : 0u));
    if (type == 'H' || type == 'P')
        row->status.reason = (uint32_t)tw_text(message + 18, type == 'H' ? 4 : 1);
    if (type == 'X')
        row->price = price_at(decoding, message + 18);
    if (type == 'S' && message[1] == 'C')
        tw_end_session(decoding);
}

TW_INLINE tw_decoded decode(tw_decoding *decoding, const uint8_t *message, size_t length) {
    uint8_t type = length ? message[0] : 0;
    decoding->blank.message_type = type;
    if (TW_UNLIKELY(LENGTHS[type] == 0))
        return tw_skipped(decoding, check(message, length));
    const char *fault = length < LENGTHS[type] ? TW_WRONG_LENGTH : check_values(message);
    if (TW_UNLIKELY(fault))
        return tw_malformed(decoding, fault);
    if (TW_UNLIKELY(!tw_is_possible_time(decoding, tw_load_le64(message + 2))))
        return tw_malformed(decoding, TW_IMPOSSIBLE_TIME);
    decoding->blank.ts_event = (int64_t)tw_load_le64(message + 2);
    if (type != 'S')
        decoding->blank.symbol = tw_checked_symbol(
            decoding, tw_instruments_symbol(&decoding->instruments, message + 10, 8));
    if (type == '8' || type == '5')
        level(decoding, message);
    else if (type == 'Q')
        quote(decoding, message);
    else if (type == 'T' || type == 'B')
        trade(decoding, message);
    else
        (type == 'D' ? directory : type == 'A' ? auction : status)(decoding, message);
    decoding->blank.symbol = TW_NO_SYMBOL;
    return TW_DECODED;
}

static TW_DEFINE_RUN(decode_run, TW_NUMBERS_MESSAGES, tw_iex_tp_message_at, decode);

/* ---- Whole packets ---- */

/* Makes a whole packet's symbols quick to find. */
TW_NOINLINE static void prefetch(const tw_decoding *decoding, const uint8_t *at,
                                 const uint8_t *end) {
    const uint8_t *fields[TW_MOST_PREFETCHED];
    size_t count = 0;
    for (; at < end && count < TW_MOST_PREFETCHED; at += 2 + tw_load_le16(at))
        if (tw_load_le16(at) >= 18)
            fields[count++] = at + 2 + 10;
    if (count > 1)
        tw_instruments_prefetch(&decoding->instruments, fields, count);
}

/* Only a live handler prefetches. */
static const char *begin_packet(tw_decoding *decoding, const uint8_t *packet, const uint8_t *end) {
    if (!decoding->take && decoding->instruments.symbols.count >= SYMBOLS_IN_CACHE)
        prefetch(decoding, packet + TW_IEX_TP_HEADER_SIZE, end);
    return foreign_feed(packet);
}

static const char *find_foreign_feed(const tw_packet *packet, tw_message_tally *tally) {
    (void)tally;
    return foreign_feed(packet->bytes);
}

/* Each type must be known, since the short messages of another feed would pass for harmless. */
TW_FLATTEN static bool is_readable(const uint8_t *packet, size_t length) {
    const uint8_t *at = packet + TW_IEX_TP_HEADER_SIZE, *end = packet + length;
    while (at < end && (tw_load_le16(at) == 0 || LENGTHS[at[2]]) &&
           !check(at + 2, tw_load_le16(at)))
        at += 2 + tw_load_le16(at);
    return at >= end && !foreign_feed(packet);
}

static int64_t first_time(const uint8_t *at, const uint8_t *end) {
    (void)end;
    tw_bytes message = tw_iex_tp_message_at(at);
    return message.length >= 2 + sizeof(int64_t) ? (int64_t)tw_load_le64(message.start + 2)
                                                 : TW_NULL;
}

const tw_venue tw_venue_iex = {
    .protocol = "iex-tp",
    .folder = "iex",
    .mic = "IEXG",
    .framing = &tw_framing_iex_tp,
    .find_foreign_feed = find_foreign_feed,
    .decode = decode_run,
    .begin_packet = begin_packet,
    .message_at = tw_iex_tp_message_at,
    .is_readable = is_readable,
    .first_time = first_time,
    .books = TW_BOOKS_BY_PRICE,
    .settings = {.largest_request = 1000},
};
