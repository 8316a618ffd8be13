/* CME MDP 3.0: books and trades. A message's lengths are checked before it makes any row.
 *
 * Offsets and template ids are those of CME's SBE schema. docs/sources.md lists the templates. */
#include "venues/cme/sbe.h"
#include "venues/last_in_event.h"
#include "venues/level_rows.h"

enum {
    ROOT_SIZE = 9, /* TransactTime and MatchEventIndicator */
    FIRST_VERSION_WITH_TRADE_IDS = 7,
    WIDE_TRADES = 65,
    SHORTEST_CHANGE = 48 /* of the messages that touch a trade or a book */
};

/* An outcome that never leaves this file: the rest of the message must be made into rows. */
#define MUST_BE_STAGED TW_OUTCOMES

TW_NOINLINE void tw_mdp3_note_skip(tw_decoding *decoding, const tw_instrument *instrument) {
    if (!decoding->stage_mask)
        return;
    tw_row *touch = tw_new_row(decoding, TW_ROW_TOUCH);
    decoding->seq_index--; /* it is no row of any table */
    touch->symbol = instrument->symbol;
    touch->span.last = instrument->seq;
}

/* An impossible size becomes null, and makes the message malformed. */
TW_INLINE int64_t book_size(const uint8_t *field, bool is_wide, bool *is_possible) {
    uint64_t size = is_wide ? tw_load_le64(field) : tw_load_le32(field);
    if (TW_LIKELY(size < (is_wide ? INT64_MAX : INT32_MAX)))
        return (int64_t)size;
    *is_possible &= size == (is_wide ? UINT64_MAX : INT32_MAX);
    return TW_NULL;
}

/* The state of reading one message's book entries. The first `done` have been dealt with. */
typedef struct reading {
    tw_decoder_output output;
    size_t done;
    bool is_possible;
} reading;

/* Only rows say whether an instrument missed an update. A book finds that out for itself. */
TW_INLINE const tw_instrument *name_entry(tw_decoding *decoding, tw_decoder_output output,
                                          tw_row *row, const uint8_t *field, bool is_numbered) {
    if (output != TW_TO_BOOKS)
        return tw_mdp3_name_row(decoding, row, field, is_numbered);
    row->rpt_seq = is_numbered ? tw_load_le32(field + 4) : 0;
    return tw_instruments_open(&decoding->instruments, tw_load_le32(field));
}

/* These two return false if the row has yet to be applied to its book. */
TW_INLINE bool end_entry(tw_decoding *decoding, const reading *at, const tw_row *row) {
    if (at->output == TW_TO_COLUMNS)
        tw_end_column_row(decoding, row, true);
    return at->output != TW_TO_BOOKS;
}

/* `ids` holds the order's id, and then its priority. */
TW_INLINE bool end_order(tw_decoding *decoding, reading *at, const tw_instrument *instrument,
                         tw_row *row, const uint8_t *ids, const uint8_t *size) {
    row->size = book_size(size, false, &at->is_possible);
    row->book.order_id = tw_sbe_id(ids);
    row->book.priority = tw_sbe_id(ids + 8);
    row->book.order_count = TW_NULL_COUNT;
    return end_entry(decoding, at, row) ||
           (at->is_possible && tw_apply_usual_order(decoding, instrument, row));
}

/* These three return false if the output is TW_TO_BOOKS, and the entry must be staged instead. */

TW_INLINE bool price_level(tw_decoding *decoding, reading *at, const tw_sbe *message,
                           const uint8_t *entry, size_t wide) {
    tw_row local, *row = tw_new_row_for(decoding, at->output, TW_ROW_BOOK, &local);
    const tw_instrument *instrument =
        name_entry(decoding, at->output, row, entry + 12 + wide, true);
    tw_mdp3_set_book_entry(row, entry[25 + wide], entry[26 + wide]);
    row->price = tw_sbe_price(decoding, message, entry);
    row->size = book_size(entry + 8, wide, &at->is_possible);
    row->level = entry[24 + wide];
    row->book.order_count = tw_sbe_count(entry + 20 + wide);
    return end_entry(decoding, at, row) ||
           (at->is_possible && tw_apply_usual_level(decoding, instrument, row));
}

/* An order names its level by position. If it names none, it is kept with no price or symbol. */
TW_INLINE bool order_in_level(tw_decoding *decoding, reading *at, const tw_sbe *message,
                              const tw_sbe_group *levels, const uint8_t *order, size_t wide) {
    tw_row local, *row = tw_new_row_for(decoding, at->output, TW_ROW_BOOK, &local);
    const tw_instrument *instrument = NULL;
    row->action = order[21] <= TW_ACTION_DELETE ? order[21] : TW_ACTION_UNKNOWN;
    if (TW_LIKELY(order[20] - 1u < levels->count)) {
        const uint8_t *level = tw_sbe_entry(levels, order[20] - 1u);
        tw_mdp3_set_book_entry(row, row->action, level[26 + wide]);
        instrument = name_entry(decoding, at->output, row, level + 12 + wide, false);
        row->price = tw_sbe_price(decoding, message, level);
    }
    return end_order(decoding, at, instrument, row, order, order + 16);
}

TW_INLINE bool whole_order(tw_decoding *decoding, reading *at, const tw_sbe *message,
                           const uint8_t *entry) {
    tw_row local, *row = tw_new_row_for(decoding, at->output, TW_ROW_BOOK, &local);
    const tw_instrument *instrument = name_entry(decoding, at->output, row, entry + 28, false);
    tw_mdp3_set_book_entry(row, entry[32], entry[33]);
    row->price = tw_sbe_price(decoding, message, entry + 16);
    return end_order(decoding, at, instrument, row, entry, entry + 24);
}

/* `wide` is how much further on the fields lie when the size has 64 bits. */
TW_INLINE bool take_levels(tw_sbe *message, size_t wide, tw_sbe_group *levels,
                           tw_sbe_group *orders) {
    return tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, 27 + wide, levels) &&
           tw_sbe_take_group(message, TW_SBE_LONG_HEADER, 22, orders);
}

TW_INLINE bool take_orders(tw_sbe *message, tw_sbe_group *orders) {
    return tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, 34, orders);
}

TW_INLINE tw_decoded read_levels(tw_decoding *decoding, reading *at, const tw_sbe *message,
                                 tw_sbe_group levels, tw_sbe_group orders, size_t wide) {
    for (; at->done < levels.count; at->done++)
        if (TW_UNLIKELY(!price_level(decoding, at, message, tw_sbe_entry(&levels, at->done), wide)))
            return MUST_BE_STAGED;
    for (; at->done - levels.count < orders.count; at->done++)
        if (TW_UNLIKELY(!order_in_level(decoding, at, message, &levels,
                                        tw_sbe_entry(&orders, at->done - levels.count), wide)))
            return MUST_BE_STAGED;
    return at->is_possible ? TW_DECODED : tw_malformed(decoding, TW_IMPOSSIBLE_SIZE);
}

TW_INLINE tw_decoded price_levels(tw_decoding *decoding, reading *at, tw_sbe *message,
                                  size_t wide) {
    tw_sbe_group levels, orders;
    if (TW_UNLIKELY(!take_levels(message, wide, &levels, &orders)))
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    return read_levels(decoding, at, message, levels, orders, wide);
}

TW_INLINE tw_decoded orders(tw_decoding *decoding, reading *at, tw_sbe *message) {
    tw_sbe_group group;
    if (!take_orders(message, &group))
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    for (; at->done < group.count; at->done++)
        if (TW_UNLIKELY(!whole_order(decoding, at, message, tw_sbe_entry(&group, at->done))))
            return MUST_BE_STAGED;
    return at->is_possible ? TW_DECODED : tw_malformed(decoding, TW_IMPOSSIBLE_SIZE);
}

typedef struct trade_layout {
    size_t wide, id_at, aggressor_at; /* the action follows the aggressor */
    bool has_id;
} trade_layout;

TW_INLINE trade_layout lay_out_trades(const tw_sbe *message) {
    size_t wide = message->template_id == WIDE_TRADES ? 4 : 0;
    bool is_summary = message->template_id == 42 || message->template_id == 48;
    return (trade_layout){wide, is_summary ? 26 : 24 + wide, is_summary ? 24 : 28 + wide,
                          !is_summary || message->version >= FIRST_VERSION_WITH_TRADE_IDS};
}

/* Returns why the trades cannot be read, or null. A new trade has a price and a size, except that
 * EBS hides its sizes by sending 0. The second group lists the orders on both sides, and would
 * count the volume again. */
TW_INLINE const char *take_trades(tw_sbe *message, trade_layout layout, tw_sbe_group *group) {
    if (!tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, layout.has_id ? 30 + layout.wide : 26,
                           group))
        return TW_WRONG_LENGTH;
    for (size_t index = 0; index < group->count; index++) {
        const uint8_t *entry = tw_sbe_entry(group, index);
        bool is_new = entry[layout.aggressor_at + 1] == 0;
        int64_t size =
            layout.wide ? (int64_t)tw_load_le64(entry + 8) : (int32_t)tw_load_le32(entry + 8);
        if (TW_UNLIKELY(size < 0 || (is_new && !layout.wide && (size == 0 || size == INT32_MAX))))
            return TW_IMPOSSIBLE_SIZE;
        if (TW_UNLIKELY(is_new && tw_load_le64(entry) == INT64_MAX))
            return TW_IMPOSSIBLE_PRICE;
    }
    return NULL;
}

TW_INLINE tw_decoded trades(tw_decoding *decoding, tw_sbe *message) {
    static const uint8_t ACTIONS[] = {TW_ACTION_NEW, TW_ACTION_CORRECT, TW_ACTION_CANCEL};
    trade_layout layout = lay_out_trades(message);
    tw_sbe_group group;
    const char *fault = take_trades(message, layout, &group);
    if (TW_UNLIKELY(fault))
        return tw_malformed(decoding, fault);
    if (TW_UNLIKELY(!tw_is_possible_time(decoding, tw_load_le64(message->root))))
        return tw_malformed(decoding, TW_IMPOSSIBLE_TIME);
    for (size_t index = 0; index < group.count; index++) {
        const uint8_t *entry = tw_sbe_entry(&group, index);
        uint8_t aggressor = entry[layout.aggressor_at], action = entry[layout.aggressor_at + 1];
        tw_row *row = tw_new_row(decoding, TW_ROW_TRADE);
        tw_mdp3_name_row(decoding, row, entry + 12 + layout.wide, true);
        row->price = tw_sbe_price(decoding, message, entry);
        row->size = tw_sbe_size(decoding, entry + 8, layout.wide);
        row->side = aggressor == 1 ? TW_SIDE_BUY : aggressor == 2 ? TW_SIDE_SELL : TW_NULL_CODE;
        row->action = action < sizeof ACTIONS ? ACTIONS[action] : TW_ACTION_UNKNOWN;
        row->trade.order_count = tw_sbe_count(entry + 20 + layout.wide);
        if (layout.has_id && tw_load_le32(entry + layout.id_at) != UINT32_MAX)
            row->trade.id = tw_load_le32(entry + layout.id_at);
        if (layout.wide && row->size == 0) {
            row->size = TW_NULL;
            row->trade.order_count = TW_NULL_COUNT;
        }
    }
    return TW_DECODED;
}

/* ---- Choosing by template ---- */

typedef enum content {
    OTHER,
    LEVELS,
    WIDE_LEVELS,
    ORDERS,
    TRADES
} content;

TW_INLINE content content_of(uint16_t template_id) {
    static const uint8_t CONTENTS[] = {[32] = LEVELS, [46] = LEVELS, [64] = WIDE_LEVELS,
                                       [43] = ORDERS, [47] = ORDERS, [36] = TRADES,
                                       [42] = TRADES, [48] = TRADES, [WIDE_TRADES] = TRADES};
    return template_id < sizeof CONTENTS ? CONTENTS[template_id] : OTHER;
}

/* Another schema numbers its templates in another way. */
TW_INLINE bool is_core_schema(const uint8_t *bytes) {
    return tw_load_le16(bytes + 6) == 1;
}

/* Finds the first group, and returns false if the root overruns the message. */
TW_INLINE bool step_over_root(tw_sbe *message) {
    if (TW_UNLIKELY(message->root_length > message->end - message->root))
        return false;
    message->next = message->root + message->root_length;
    return true;
}

/* Why a message cannot be read, or null, as far as its own bytes show. Times are not checked. */
static const char *check(const uint8_t *bytes, size_t length) {
    tw_sbe message = tw_sbe_open(bytes, length);
    tw_sbe_group first, second;
    content kind = content_of(message.template_id);
    if (!is_core_schema(bytes) || (kind == OTHER && !tw_mdp3_is_rarer(&message)))
        return length < SHORTEST_CHANGE ? NULL : TW_NOT_KNOWN;
    if (!step_over_root(&message) || (kind != OTHER && message.root_length < ROOT_SIZE))
        return TW_WRONG_LENGTH;
    if (kind == TRADES)
        return take_trades(&message, lay_out_trades(&message), &first);
    bool fits = kind == OTHER    ? true
                : kind == ORDERS ? take_orders(&message, &first)
                                 : take_levels(&message, kind == LEVELS ? 0 : 4, &first, &second);
    return fits ? NULL : TW_WRONG_LENGTH;
}

/* Most messages are updates of levels in the current schema, whose blocks have these lengths. Known
 * beforehand, they make such a message much quicker to check and to read. */
enum {
    USUAL_TEMPLATE = 46,
    USUAL_ROOT = 11,
    USUAL_LEVEL = 32,
    USUAL_ORDER = 24,
    USUAL_LEVELS_AT = TW_MDP3_MESSAGE_HEADER_SIZE + USUAL_ROOT + TW_SBE_SHORT_HEADER
};

/* Returns false for any other message, whether or not it can be read. */
TW_INLINE bool take_usual_levels(const uint8_t *bytes, size_t length, tw_sbe_group *levels,
                                 tw_sbe_group *orders) {
    const uint64_t header = USUAL_ROOT | USUAL_TEMPLATE << 16 | UINT64_C(1) << 32;
    if (length < USUAL_LEVELS_AT || tw_load_le64(bytes) >> 16 != header ||
        tw_load_le16(bytes + USUAL_LEVELS_AT - TW_SBE_SHORT_HEADER) != USUAL_LEVEL)
        return false;
    *levels = (tw_sbe_group){bytes + USUAL_LEVELS_AT, USUAL_LEVEL, bytes[USUAL_LEVELS_AT - 1]};
    size_t orders_at = USUAL_LEVELS_AT + levels->count * USUAL_LEVEL + TW_SBE_LONG_HEADER;
    if (orders_at > length || tw_load_le16(bytes + orders_at - TW_SBE_LONG_HEADER) != USUAL_ORDER)
        return false;
    *orders = (tw_sbe_group){bytes + orders_at, USUAL_ORDER, bytes[orders_at - 1]};
    return orders_at + orders->count * USUAL_ORDER <= length;
}

TW_NOINLINE TW_FLATTEN static bool can_read_all(const uint8_t *at, const uint8_t *end) {
    while (at < end && !check(at, tw_load_le16(at)))
        at += tw_load_le16(at);
    return at >= end;
}

/* Even a heartbeat is a message, so a packet with none was cut. */
bool tw_mdp3_is_readable(const uint8_t *packet, size_t length) {
    const uint8_t *at = packet + TW_MDP3_HEADER_SIZE, *end = packet + length;
    tw_sbe_group levels, orders;
    if (at == end)
        return false;
    while (TW_LIKELY(take_usual_levels(at, tw_load_le16(at), &levels, &orders)))
        if (TW_LIKELY((at += tw_load_le16(at)) >= end))
            return true;
    return can_read_all(at, end);
}

/* With the output TW_TO_BOOKS, any outcome but TW_DECODED only says that rows must be staged. */
TW_INLINE tw_decoded decode_on(tw_decoding *decoding, reading *at, const uint8_t *bytes,
                               size_t length) {
    tw_sbe message = tw_sbe_open(bytes, length);
    content kind = content_of(message.template_id);
    decoding->blank.message_type =
        (uint16_t)tw_min(TW_TEMPLATE_BASE + (uint64_t)message.template_id, TW_MESSAGE_TYPES - 1);
    if (at->output == TW_TO_BOOKS && (kind != ORDERS || !is_core_schema(bytes)))
        return MUST_BE_STAGED;
    if (TW_UNLIKELY(!is_core_schema(bytes)))
        return tw_skipped(decoding, check(bytes, length));
    if (TW_UNLIKELY(!step_over_root(&message)))
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    if (kind == OTHER) {
        tw_decoded outcome = tw_mdp3_decode_rarer(decoding, &message);
        return outcome == TW_UNKNOWN_TYPE ? tw_skipped(decoding, check(bytes, length)) : outcome;
    }
    if (TW_UNLIKELY(message.root_length < ROOT_SIZE))
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    tw_mdp3_begin(decoding, message.root, message.root[8]);
    return kind == LEVELS        ? price_levels(decoding, at, &message, 0)
           : kind == WIDE_LEVELS ? price_levels(decoding, at, &message, 4)
           : kind == ORDERS      ? orders(decoding, at, &message)
                                 : trades(decoding, &message);
}

TW_NOINLINE static tw_decoded stage_rest(tw_decoding *decoding, const uint8_t *bytes, size_t length,
                                         size_t done) {
    return decode_on(decoding, &(reading){TW_TO_ROWS, done, true}, bytes, length);
}

/* An entry that has been applied counts as a row, since the driver must know that it made one. */
TW_INLINE tw_decoded end_reading(tw_decoding *decoding, const reading *at, tw_decoded outcome,
                                 const uint8_t *bytes, size_t length) {
    if (at->output != TW_TO_BOOKS)
        return outcome;
    decoding->seq_index += (uint32_t)at->done;
    return TW_LIKELY(outcome == TW_DECODED) ? outcome
                                            : stage_rest(decoding, bytes, length, at->done);
}

TW_NOINLINE static tw_decoded unusual_to_columns(tw_decoding *decoding, const uint8_t *bytes,
                                                 size_t length) {
    return decode_on(decoding, &(reading){TW_TO_COLUMNS, 0, true}, bytes, length);
}

TW_NOINLINE static tw_decoded unusual_to_books(tw_decoding *decoding, const uint8_t *bytes,
                                               size_t length) {
    reading at = {TW_TO_BOOKS, 0, true};
    return end_reading(decoding, &at, decode_on(decoding, &at, bytes, length), bytes, length);
}

TW_INLINE tw_decoded decode_to(tw_decoding *decoding, tw_decoder_output output,
                               const uint8_t *bytes, size_t length) {
    reading at = {output, 0, true};
    tw_sbe_group levels, orders;
    if (output == TW_TO_BOOKS && TW_UNLIKELY(decoding->staged[0]))
        return stage_rest(decoding, bytes, length, 0);
    if (TW_UNLIKELY(!take_usual_levels(bytes, length, &levels, &orders)))
        return output == TW_TO_BOOKS     ? unusual_to_books(decoding, bytes, length)
               : output == TW_TO_COLUMNS ? unusual_to_columns(decoding, bytes, length)
                                         : stage_rest(decoding, bytes, length, 0);
    const tw_sbe message = {bytes + TW_MDP3_MESSAGE_HEADER_SIZE, .decimals = 9};
    decoding->blank.message_type = TW_TEMPLATE_BASE + USUAL_TEMPLATE;
    tw_mdp3_begin(decoding, message.root, message.root[8]);
    return end_reading(decoding, &at, read_levels(decoding, &at, &message, levels, orders, 0),
                       bytes, length);
}

TW_INLINE tw_decoded decode_and_flag(tw_decoding *decoding, tw_decoder_output output,
                                     const uint8_t *bytes, size_t length) {
    tw_decoded outcome = decode_to(decoding, output, bytes, length);
    if (TW_LIKELY(outcome == TW_DECODED))
        tw_flag_last_rows(decoding, output);
    return outcome;
}

TW_INLINE tw_decoded decode(tw_decoding *decoding, const uint8_t *bytes, size_t length) {
    return decode_and_flag(decoding, TW_TO_ROWS, bytes, length);
}

TW_INLINE tw_decoded decode_to_columns(tw_decoding *decoding, const uint8_t *bytes, size_t length) {
    return decode_and_flag(decoding, TW_TO_COLUMNS, bytes, length);
}

TW_INLINE tw_decoded decode_to_books(tw_decoding *decoding, const uint8_t *bytes, size_t length) {
    return decode_to(decoding, TW_TO_BOOKS, bytes, length);
}

tw_decoded tw_mdp3_decode(tw_decoding *decoding, const uint8_t *message, size_t length) {
    return stage_rest(decoding, message, length, 0);
}

TW_DEFINE_RUN(tw_mdp3_decode_packet, TW_NUMBERS_PACKETS, tw_mdp3_message_at, decode);
TW_DEFINE_RUN(tw_mdp3_decode_to_columns, TW_NUMBERS_PACKETS, tw_mdp3_message_at, decode_to_columns);
TW_DEFINE_RUN(tw_mdp3_decode_to_books, TW_NUMBERS_PACKETS, tw_mdp3_message_at, decode_to_books);
