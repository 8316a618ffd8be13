/* Nasdaq TotalView-ITCH 5.0. Most messages name only an order, so its side and price come from the
 * order table, and its symbol from the stock locate code. */
#include "venues/nasdaq/itch.h"

#include "venues/order_prefetch.h"
#include "venues/order_rows.h"

enum {
    HEADER_SIZE = 11,
    STOCK_SIZE = 8,
    DECIMALS = 4,
    SHORTEST_CHANGE = 19 /* of the messages that touch a trade or an order */
};

static const uint8_t LENGTHS[256] = {
    ['S'] = 12, ['R'] = 39, ['H'] = 25, ['Y'] = 20, ['L'] = 26, ['V'] = 35, ['W'] = 12, ['K'] = 28,
    ['J'] = 35, ['h'] = 21, ['A'] = 36, ['F'] = 40, ['E'] = 31, ['C'] = 36, ['X'] = 23, ['D'] = 19,
    ['U'] = 35, ['P'] = 44, ['Q'] = 40, ['B'] = 19, ['I'] = 50, ['N'] = 20, ['O'] = 48};

size_t tw_itch_length(uint8_t type) {
    return LENGTHS[type];
}

TW_INLINE int64_t price_at(tw_decoding *decoding, const uint8_t *field) {
    return tw_price(decoding, tw_load_be32(field), DECIMALS);
}

/* ---- Checks ---- */

static const char *check_trade(const uint8_t *shares, const uint8_t *price, bool has_good_text) {
    if (tw_load_be32(shares) == 0)
        return TW_IMPOSSIBLE_SIZE;
    if (tw_load_be32(price) - 1 >= INT32_MAX)
        return TW_IMPOSSIBLE_PRICE;
    return has_good_text ? NULL : TW_IMPOSSIBLE_TEXT;
}

/* A cross of no shares has no price. */
static const char *check_cross(const uint8_t *message) {
    uint64_t shares = tw_load_be64(message + 11);
    if (shares > INT64_MAX)
        return TW_IMPOSSIBLE_SIZE;
    if (shares && tw_load_be32(message + 27) - 1 >= INT32_MAX)
        return TW_IMPOSSIBLE_PRICE;
    return tw_is_symbol(message + 19) ? NULL : TW_IMPOSSIBLE_TEXT;
}

TW_INLINE const char *check_values(const uint8_t *message) {
    switch (message[0]) {
    case 'A':
    case 'F':
        return tw_load_be32(message + 20) ? NULL : TW_IMPOSSIBLE_SIZE;
    case 'E':
        return tw_load_be32(message + 19) ? NULL : TW_IMPOSSIBLE_SIZE;
    case 'U':
        return tw_load_be32(message + 27) ? NULL : TW_IMPOSSIBLE_SIZE;
    case 'C':
        return check_trade(message + 19, message + 32, message[31] == 'Y' || message[31] == 'N');
    case 'P':
        return check_trade(message + 20, message + 32, tw_is_symbol(message + 24));
    case 'Q':
        return check_cross(message);
    case 'I':
        return (message[11] | message[19]) >> 7 ? TW_IMPOSSIBLE_SIZE : NULL;
    case 'V':
        return message[11] | message[19] | message[27] ? TW_IMPOSSIBLE_PRICE : NULL;
    default:
        return NULL;
    }
}

/* Why a message cannot be read, or null, as far as its own bytes show. Other exchanges use the same
 * letters for other layouts, so a length must be exact. */
static const char *check(const uint8_t *message, size_t length) {
    if (length == 0 || LENGTHS[message[0]] == 0)
        return length < SHORTEST_CHANGE ? NULL : TW_NOT_KNOWN;
    return length == LENGTHS[message[0]] ? check_values(message) : TW_WRONG_LENGTH;
}

/* Each type must be known, since the short messages of another feed would pass for harmless. */
TW_FLATTEN bool tw_itch_is_readable(const uint8_t *packet, size_t length) {
    const uint8_t *at = packet + TW_MOLD_HEADER_SIZE, *end = packet + length;
    while (at < end && (tw_load_be16(at) == 0 || LENGTHS[at[2]]) &&
           !check(at + 2, tw_load_be16(at)))
        at += 2 + tw_load_be16(at);
    return at >= end;
}

/* ---- Symbols ---- */

TW_NOINLINE static void learn_locate(tw_decoding *decoding, tw_locate *locate,
                                     const uint8_t *stock) {
    tw_instruments *table = &decoding->instruments;
    tw_itch_state *state = decoding->state;
    if (locate->stock && stock)
        state->renamings[state->renaming_count++ % TW_COUNT_OF(state->renamings)] =
            (tw_renaming){decoding->blank.seq, tw_load_le64(stock), locate, *locate};
    locate->stock = stock ? tw_load_le64(stock) : 0;
    locate->symbol_after =
        1 + tw_checked_symbol(
                decoding, stock ? tw_instruments_symbol(table, stock, STOCK_SIZE)
                                : tw_instruments_symbol_of_number(table, locate - state->locates));
}

/* `stock` is null if the message has none. */
TW_INLINE void name_row(tw_decoding *decoding, tw_row *row, const uint8_t *message,
                        const uint8_t *stock) {
    row->instrument_id = tw_load_be16(message + 1);
    tw_locate *locate = &((tw_itch_state *)decoding->state)->locates[row->instrument_id];
    if (TW_UNLIKELY(!locate->symbol_after || (stock && locate->stock != tw_load_le64(stock))))
        learn_locate(decoding, locate, stock);
    row->symbol = locate->symbol_after - 1;
    if (TW_UNLIKELY(!locate->stock))
        row->flags |= TW_FLAG(UNDEFINED);
}

/* ---- Orders ---- */

TW_INLINE tw_row *new_book_row(tw_decoding *decoding, tw_decoder_output output, tw_row *local,
                               const uint8_t *message, const uint8_t *stock, tw_action action) {
    tw_row *row = tw_new_row_for(decoding, output, TW_ROW_BOOK, local);
    name_row(decoding, row, message, stock);
    row->action = (uint8_t)action;
    row->flags |= TW_FLAG(LAST_IN_EVENT); /* each message leaves a whole book */
    row->book.order_id = tw_use_order(decoding, tw_load_be64(message + HEADER_SIZE));
    row->book.order_count = TW_NULL_COUNT;
    return row;
}

TW_INLINE void add(tw_decoding *decoding, tw_decoder_output output, const uint8_t *message) {
    tw_row local,
        *row = new_book_row(decoding, output, &local, message, message + 24, TW_ACTION_NEW);
    /* A table takes no branch, and the side is not predictable. */
    static const uint8_t SIDES[256] = {['B'] = TW_SIDE_UNKNOWN - TW_SIDE_BID,
                                       ['S'] = TW_SIDE_UNKNOWN - TW_SIDE_ASK};
    row->side = (uint8_t)(TW_SIDE_UNKNOWN - SIDES[message[19]]);
    row->size = tw_load_be32(message + 20);
    row->price = price_at(decoding, message + 32);
    row->book.attribution = message[0] == 'F' ? tw_load_le32(message + 36) : 0;
    tw_rest_order(decoding, output, row);
}

TW_INLINE void delete_order(tw_decoding *decoding, tw_decoder_output output,
                            const uint8_t *message) {
    tw_row local, *row = new_book_row(decoding, output, &local, message, NULL, TW_ACTION_DELETE);
    tw_delete_order(decoding, output, row);
}

TW_INLINE void reduce(tw_decoding *decoding, tw_decoder_output output, const uint8_t *message) {
    tw_row local, *row = new_book_row(decoding, output, &local, message, NULL, TW_ACTION_REDUCE);
    tw_take_from_order(decoding, output, row, tw_load_be32(message + 19));
}

TW_INLINE void replace(tw_decoding *decoding, tw_decoder_output output, const uint8_t *message) {
    tw_row local, *row = new_book_row(decoding, output, &local, message, NULL, TW_ACTION_REPLACE);
    tw_replace_order(decoding, output, row, tw_use_order(decoding, tw_load_be64(message + 19)),
                     price_at(decoding, message + 31), tw_load_be32(message + 27));
}

/* ---- Trades ---- */

TW_INLINE tw_row *new_trade_for(tw_decoding *decoding, tw_decoder_output output, tw_row *local,
                                const uint8_t *message, const uint8_t *stock, size_t match_at) {
    tw_row *row = tw_new_row_for(decoding, output, TW_ROW_TRADE, local);
    name_row(decoding, row, message, stock);
    row->action = TW_ACTION_NEW;
    row->trade.id = tw_load_be64(message + match_at);
    row->trade.order_count = TW_NULL_COUNT;
    return row;
}

static tw_row *new_trade(tw_decoding *decoding, const uint8_t *message, const uint8_t *stock,
                         size_t match_at) {
    return new_trade_for(decoding, TW_TO_ROWS, NULL, message, stock, match_at);
}

TW_INLINE void execute(tw_decoding *decoding, tw_decoder_output output, const uint8_t *message) {
    tw_row local_trade, local_book;
    tw_row *trade = new_trade_for(decoding, output, &local_trade, message, NULL, 23);
    tw_row *book = new_book_row(decoding, output, &local_book, message, NULL, TW_ACTION_EXECUTE);
    tw_take_from_order(decoding, output, book, tw_load_be32(message + 19));
    trade->flags = book->flags & (uint16_t)~TW_FLAG(LAST_IN_EVENT);
    trade->size = book->size;
    trade->price = message[0] == 'C' ? price_at(decoding, message + 32) : book->price;
    trade->side = book->side == TW_SIDE_BID   ? TW_SIDE_SELL
                  : book->side == TW_SIDE_ASK ? TW_SIDE_BUY
                                              : TW_NULL_CODE;
    trade->trade.order_id = book->book.order_id;
    if (message[0] == 'C' && message[31] == 'N')
        trade->trade.conditions = TW_CONDITION(NON_PRINTABLE);
}

/* Its side field has said B since 2014, whoever the aggressor was. */
static void hidden_trade(tw_decoding *decoding, const uint8_t *message) {
    tw_row *row = new_trade(decoding, message, message + 24, 36);
    row->size = tw_load_be32(message + 20);
    row->price = price_at(decoding, message + 32);
    row->trade.order_id = tw_load_be64(message + 11);
    row->trade.conditions = TW_CONDITION(HIDDEN);
}

static void cross(tw_decoding *decoding, const uint8_t *message) {
    tw_row *row = new_trade(decoding, message, message + 19, 31);
    row->size = tw_quantity(decoding, tw_load_be64(message + 11));
    row->price = price_at(decoding, message + 27);
    row->trade.conditions = (uint32_t)(message[39] ? message[39] : '?') << TW_CROSS_TYPE_SHIFT;
}

/* ---- Reference data and status ---- */

static void directory(tw_decoding *decoding, const uint8_t *message) {
    tw_row *row = tw_new_row(decoding, TW_ROW_REFERENCE);
    const uint8_t attributes[] = {message[20], message[25], message[29], message[30],
                                  message[31], message[32], message[33], message[38]};
    name_row(decoding, row, message, message + 11);
    row->action = TW_ACTION_NEW;
    row->size = tw_load_be32(message + 21);
    row->reference.strike = TW_NULL;
    row->reference.security_type = tw_text(message + 26, 3);
    row->reference.group = message[19];
    row->reference.attributes = tw_load_le64(attributes);
}

static void circuit_levels(tw_decoding *decoding, const uint8_t *message) {
    for (uint32_t level = 0; level < 3; level++)
        tw_new_status(decoding, TW_EVENT_CIRCUIT_LEVELS, '1' + level)->price =
            tw_price(decoding, tw_quantity(decoding, tw_load_be64(message + 11 + 8 * level)), 8);
}

static void imbalance(tw_decoding *decoding, const uint8_t *message) {
    tw_row *row = tw_new_status(decoding, TW_EVENT_IMBALANCE, message[48]);
    name_row(decoding, row, message, message + 28);
    row->size = tw_quantity(decoding, tw_load_be64(message + 11));
    row->status.other_size = tw_quantity(decoding, tw_load_be64(message + 19));
    row->status.reason = message[27] | (uint32_t)message[49] << 8;
    row->status.high_price = price_at(decoding, message + 36);
    row->status.other_price = price_at(decoding, message + 40);
    row->price = price_at(decoding, message + 44);
}

/* The offsets of a status message's fields, with 0 for one that it lacks. */
typedef struct status_layout {
    uint8_t event, stock;
    struct {
        uint8_t at, width;
    } code, reason;
    uint8_t price, high, low, size;
} status_layout;

static const status_layout STATUSES[128] = {
    ['S'] = {TW_EVENT_SYSTEM, .code = {11, 1}},
    ['W'] = {TW_EVENT_CIRCUIT_BREACH, .code = {11, 1}},
    ['H'] = {TW_EVENT_TRADING_STATUS, .stock = 11, .code = {19, 1}, .reason = {21, 4}},
    ['Y'] = {TW_EVENT_SHORT_SALE, .stock = 11, .code = {19, 1}},
    ['N'] = {TW_EVENT_RETAIL_INTEREST, .stock = 11, .code = {19, 1}},
    ['L'] = {TW_EVENT_PARTICIPANT, .stock = 15, .code = {23, 3}, .reason = {11, 4}},
    ['h'] = {TW_EVENT_OPERATIONAL_HALT, .stock = 11, .code = {20, 1}, .reason = {19, 1}},
    ['K'] = {TW_EVENT_IPO_QUOTING, .stock = 11, .code = {23, 1}, .price = 24, .size = 19},
    ['J'] = {TW_EVENT_AUCTION_COLLAR, .stock = 11, .price = 19, .high = 23, .low = 27, .size = 31},
    ['O'] = {TW_EVENT_PRICE_DISCOVERY, .stock = 11, .code = {19, 1}, .price = 28, .high = 44,
             .low = 40},
};

TW_NOINLINE static void status(tw_decoding *decoding, const uint8_t *message) {
    const status_layout *layout = &STATUSES[message[0]];
    tw_row *row = tw_new_status(decoding, layout->event,
                                (uint32_t)tw_text(message + layout->code.at, layout->code.width));
    row->status.reason = (uint32_t)tw_text(message + layout->reason.at, layout->reason.width);
    if (layout->stock)
        name_row(decoding, row, message, message + layout->stock);
    if (layout->price)
        row->price = price_at(decoding, message + layout->price);
    if (layout->high) {
        row->status.high_price = price_at(decoding, message + layout->high);
        row->status.low_price = price_at(decoding, message + layout->low);
    }
    if (layout->size)
        row->status.other_size = tw_load_be32(message + layout->size);
    if (message[0] == 'S' && message[11] == 'C')
        tw_end_session(decoding);
}

/* For the messages that name no order. */
TW_NOINLINE static void decode_rarer(tw_decoding *decoding, const uint8_t *message) {
    switch (message[0]) {
    case 'P':
        hidden_trade(decoding, message);
        break;
    case 'Q':
        cross(decoding, message);
        break;
    case 'B':
        new_trade(decoding, message, NULL, 11)->action = TW_ACTION_CANCEL;
        break;
    case 'R':
        directory(decoding, message);
        break;
    case 'V':
        circuit_levels(decoding, message);
        break;
    case 'I':
        imbalance(decoding, message);
        break;
    default:
        status(decoding, message);
    }
}

TW_INLINE tw_decoded decode_less_common(tw_decoding *decoding, tw_decoder_output output,
                                        const uint8_t *message) {
    const char *fault = check_values(message);
    if (TW_UNLIKELY(fault))
        return tw_malformed(decoding, fault);
    if (message[0] == 'E' || message[0] == 'C')
        execute(decoding, output, message);
    else if (message[0] == 'U')
        replace(decoding, output, message);
    else if (message[0] == 'X')
        reduce(decoding, output, message);
    else
        decode_rarer(decoding, message);
    return TW_DECODED;
}

/* These stay out of the loop over messages, so that it keeps its values in registers. */
TW_NOINLINE static tw_decoded less_common_to_rows(tw_decoding *decoding, const uint8_t *message) {
    return decode_less_common(decoding, TW_TO_ROWS, message);
}

TW_NOINLINE static tw_decoded less_common_to_columns(tw_decoding *decoding,
                                                     const uint8_t *message) {
    return decode_less_common(decoding, TW_TO_COLUMNS, message);
}

TW_NOINLINE static tw_decoded less_common_to_books(tw_decoding *decoding, const uint8_t *message) {
    return decode_less_common(decoding, TW_TO_BOOKS, message);
}

TW_INLINE tw_decoded decode_to(tw_decoding *decoding, tw_decoder_output output,
                               const uint8_t *message, size_t length) {
    uint8_t type = length ? message[0] : 0;
    decoding->blank.message_type = type;
    if (TW_UNLIKELY(LENGTHS[type] == 0))
        return tw_skipped(decoding, check(message, length));
    if (TW_UNLIKELY(length != LENGTHS[type]))
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    int64_t timestamp = tw_itch_timestamp(message);
    int64_t time_ns = decoding->midnight_ns + timestamp;
    if (TW_UNLIKELY(!tw_is_usual_time(decoding, (uint64_t)time_ns)) &&
        (time_ns = tw_itch_time_slowly(decoding, timestamp)) == TW_NULL)
        return tw_malformed(decoding, TW_IMPOSSIBLE_TIME);
    decoding->blank.ts_event = time_ns;
    if (type == 'D')
        delete_order(decoding, output, message);
    else if ((type == 'A' || type == 'F') && TW_LIKELY(tw_load_be32(message + 20)))
        add(decoding, output, message);
    else
        return (output == TW_TO_ROWS      ? less_common_to_rows
                : output == TW_TO_COLUMNS ? less_common_to_columns
                                          : less_common_to_books)(decoding, message);
    return TW_DECODED;
}

TW_INLINE tw_decoded decode(tw_decoding *decoding, const uint8_t *message, size_t length) {
    tw_take_hint(decoding, TW_TO_ROWS);
    return decode_to(decoding, TW_TO_ROWS, message, length);
}

TW_INLINE tw_decoded decode_to_columns(tw_decoding *decoding, const uint8_t *message,
                                       size_t length) {
    tw_take_hint(decoding, TW_TO_COLUMNS);
    return decode_to(decoding, TW_TO_COLUMNS, message, length);
}

/* Every message that is decoded would have made a row, and the driver must know that it did. */
TW_INLINE tw_decoded decode_to_books(tw_decoding *decoding, const uint8_t *message, size_t length) {
    tw_take_hint(decoding, TW_TO_BOOKS);
    tw_decoded outcome = decode_to(decoding, TW_TO_BOOKS, message, length);
    decoding->seq_index += outcome == TW_DECODED;
    return outcome;
}

/* ---- Prefetching ---- */

/* Below this many bytes, a packet has too few messages for their misses to overlap. */
enum {
    LEAST_PREFETCHED = 160
};

TW_INLINE void make_hints(tw_decoding *decoding, const tw_books *books, const uint8_t *at,
                          const uint8_t *end) {
    const tw_locate *locates = ((const tw_itch_state *)decoding->state)->locates;
    tw_order_hint *hint = decoding->hints;
    do {
        bool is_new = at[0] == 'A';
        tw_hint_order(decoding, books, hint++, tw_load_be64(at + HEADER_SIZE),
                      locates[tw_load_be16(at + 1)].symbol_after, is_new, is_new & (at[19] == 'S'));
        at += tw_load_be16(at - 2) + 2;
    } while (end - at > SHORTEST_CHANGE && hint < decoding->hints + TW_MOST_HINTS);
    tw_begin_hints(decoding, hint);
}

const char *tw_itch_begin_packet(tw_decoding *decoding, const uint8_t *packet, const uint8_t *end) {
    if (end - packet < LEAST_PREFETCHED)
        decoding->next_hint = decoding->hints_end;
    else if (decoding->books)
        make_hints(decoding, decoding->books, packet + TW_MOLD_HEADER_SIZE + 2, end);
    else
        make_hints(decoding, NULL, packet + TW_MOLD_HEADER_SIZE + 2, end);
    return NULL;
}

/* ---- Messages alone, in packets and in files ---- */

tw_decoded tw_itch_decode(tw_decoding *decoding, const uint8_t *message, size_t length) {
    return decode_to(decoding, TW_TO_ROWS, message, length);
}

/* Prefetches the order that the message at `at` may name, and returns where the next one starts. */
TW_INLINE const uint8_t *prefetch_message(const tw_decoding *decoding, tw_order_pipeline *pipeline,
                                          const uint8_t *at, const uint8_t *end) {
    if (TW_UNLIKELY(end - at < 2 + UINT8_MAX))
        return at;
    tw_prefetch_order(decoding, pipeline, tw_load_be64(at + 2 + HEADER_SIZE), at[2] == 'A');
    return at + 2 + at[1];
}

/* A BinaryFILE has no packets at which to resynchronise, so a wrong length stops the decoding.
 *
 * Some tools write 0 for every length, and the message's type then gives it. A 0 that no type
 * follows marks the end of the session. */
TW_INLINE bool decode_file(tw_decoding *decoding, tw_decoder_output output, tw_cursor *cursor) {
    const uint8_t *at = cursor->at, *end = cursor->end;
    const uint8_t *ahead = at;
    tw_order_pipeline pipeline;
    tw_open_order_pipeline(&pipeline);
    for (size_t count = 0; count < TW_ORDERS_AHEAD; count++)
        ahead = prefetch_message(decoding, &pipeline, ahead, end);
    for (size_t size; end - at > 2; at += 2 + size) {
        ahead = prefetch_message(decoding, &pipeline, ahead, end);
        const uint8_t *message = at + 2;
        if (TW_UNLIKELY((size = tw_load_be16(at)) == 0)) {
            if (message[0] == 0)
                continue;
            if ((size = LENGTHS[message[0]]) == 0) {
                tw_decoding_fail(decoding, TW_DAMAGED, "a message has no length and no known type");
                break;
            }
        }
        if (TW_UNLIKELY(size > (size_t)(end - message)))
            break;
        int64_t event_before_ns = decoding->blank.ts_event;
        uint32_t first_index = tw_begin_message(decoding, TW_NUMBERS_MESSAGES);
        tw_decoded outcome = decode_to(decoding, output, message, size);
        if (!tw_must_pause(decoding, cursor, TW_NUMBERS_MESSAGES, first_index, outcome))
            continue;
        if (outcome != TW_DECODED)
            decoding->blank.ts_event = event_before_ns;
        if (size > UINT8_MAX || (LENGTHS[message[0]] && LENGTHS[message[0]] != size))
            tw_decoding_fail(decoding, TW_DAMAGED, TW_WRONG_LENGTH);
        cursor->at = decoding->status == TW_OK ? message + size : at;
        return true;
    }
    cursor->at = at;
    return false;
}

bool tw_itch_decode_file(tw_decoding *decoding, tw_cursor *cursor) {
    return decode_file(decoding, TW_TO_ROWS, cursor);
}

bool tw_itch_decode_file_to_columns(tw_decoding *decoding, tw_cursor *cursor) {
    return decode_file(decoding, TW_TO_COLUMNS, cursor);
}

TW_DEFINE_RUN(tw_itch_decode_packet, TW_NUMBERS_MESSAGES, tw_moldudp64_message_at, decode);
TW_DEFINE_RUN(tw_itch_decode_to_columns, TW_NUMBERS_MESSAGES, tw_moldudp64_message_at,
              decode_to_columns);
TW_DEFINE_RUN(tw_itch_decode_to_books, TW_NUMBERS_MESSAGES, tw_moldudp64_message_at,
              decode_to_books);
