/* CME MDP 3.0: books and trades. A message is checked whole before it makes any row.
 *
 * Offsets and template ids are those of CME's SBE schema. docs/sources.md lists the templates. */
#include "venues/mdp3/sbe.h"

enum {
    ROOT_SIZE = 9, /* TransactTime and MatchEventIndicator */
    FIRST_VERSION_WITH_TRADE_IDS = 7
};

TW_NOINLINE void tw_mdp3_note_skip(tw_decoding *decoding, tw_row *row,
                                   const tw_instrument *instrument) {
    row->flags |= TW_FLAG(RPT_SEQ_GAP);
    if (!decoding->take)
        return;
    tw_row *touch = tw_new_row(decoding, TW_ROW_TOUCH);
    decoding->seq_index--; /* it is no row of any table */
    touch->symbol = instrument->symbol;
    touch->span.last = instrument->seq;
}

/* The wire's actions are the first six. */
TW_INLINE void set_book_entry(tw_row *row, uint8_t action, uint8_t type) {
    static const uint8_t SIDES_AFTER[256] = {
        ['0'] = 1 + TW_SIDE_BID,         ['1'] = 1 + TW_SIDE_ASK,
        ['E'] = 1 + TW_SIDE_IMPLIED_BID, ['F'] = 1 + TW_SIDE_IMPLIED_ASK,
        ['x'] = 1 + TW_SIDE_BEST_BID,    ['w'] = 1 + TW_SIDE_BEST_ASK};
    row->action = action <= TW_ACTION_OVERLAY ? action : TW_ACTION_UNKNOWN;
    row->side = (uint8_t)(SIDES_AFTER[type] - 1);
    if (TW_UNLIKELY(type == 'J'))
        row->action = TW_ACTION_CLEAR;
    else if (TW_UNLIKELY(row->side == TW_NULL_CODE))
        row->side = TW_SIDE_UNKNOWN;
}

void tw_mdp3_set_book_entry(tw_row *row, uint8_t action, uint8_t type) {
    set_book_entry(row, action, type);
}

/* An order names its level by position. If it names none, it is kept with no price or symbol. */
TW_INLINE void order_in_level(tw_decoding *decoding, const tw_sbe *message,
                              const tw_sbe_group *levels, const uint8_t *order, size_t wide) {
    tw_row *row = tw_new_row(decoding, TW_ROW_BOOK);
    row->action = order[21] <= TW_ACTION_DELETE ? order[21] : TW_ACTION_UNKNOWN;
    if (TW_LIKELY(order[20] - 1u < levels->count)) {
        const uint8_t *level = tw_sbe_entry(levels, order[20] - 1u);
        set_book_entry(row, row->action, level[26 + wide]);
        tw_mdp3_name_row(decoding, row, level + 12 + wide, false);
        row->price = tw_sbe_price(decoding, message, level);
    }
    row->size = tw_sbe_size(decoding, order + 16, false);
    row->book.order_id = tw_sbe_id(order);
    row->book.priority = tw_sbe_id(order + 8);
    row->book.order_count = TW_NULL_COUNT;
}

/* `wide` is how much further on the fields lie when the size has 64 bits. */
TW_INLINE tw_decoded price_levels(tw_decoding *decoding, tw_sbe *message, size_t wide) {
    tw_sbe_group levels, orders;
    if (TW_UNLIKELY(!tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, 27 + wide, &levels) ||
                    !tw_sbe_take_group(message, TW_SBE_LONG_HEADER, 22, &orders)))
        return TW_MALFORMED_MESSAGE;
    for (size_t index = 0; index < levels.count; index++) {
        const uint8_t *entry = tw_sbe_entry(&levels, index);
        tw_row *row = tw_new_row(decoding, TW_ROW_BOOK);
        tw_mdp3_name_row(decoding, row, entry + 12 + wide, true);
        set_book_entry(row, entry[25 + wide], entry[26 + wide]);
        row->price = tw_sbe_price(decoding, message, entry);
        row->size = tw_sbe_size(decoding, entry + 8, wide);
        row->level = entry[24 + wide];
        row->book.order_count = tw_sbe_count(entry + 20 + wide);
    }
    for (size_t index = 0; index < orders.count; index++)
        order_in_level(decoding, message, &levels, tw_sbe_entry(&orders, index), wide);
    return TW_DECODED;
}

static tw_decoded orders(tw_decoding *decoding, tw_sbe *message) {
    tw_sbe_group group;
    if (!tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, 34, &group))
        return TW_MALFORMED_MESSAGE;
    for (size_t index = 0; index < group.count; index++) {
        const uint8_t *entry = tw_sbe_entry(&group, index);
        tw_row *row = tw_new_row(decoding, TW_ROW_BOOK);
        tw_mdp3_name_row(decoding, row, entry + 28, false);
        set_book_entry(row, entry[32], entry[33]);
        row->price = tw_sbe_price(decoding, message, entry + 16);
        row->size = tw_sbe_size(decoding, entry + 24, false);
        row->book.order_id = tw_sbe_id(entry);
        row->book.priority = tw_sbe_id(entry + 8);
        row->book.order_count = TW_NULL_COUNT;
    }
    return TW_DECODED;
}

/* The second group lists the orders on both sides, and would count the volume again. */
static tw_decoded trades(tw_decoding *decoding, tw_sbe *message) {
    static const uint8_t ACTIONS[] = {TW_ACTION_NEW, TW_ACTION_CORRECT, TW_ACTION_CANCEL};
    size_t wide = message->template_id == 65 ? 4 : 0;
    bool is_summary = message->template_id == 42 || message->template_id == 48;
    bool has_id = !is_summary || message->version >= FIRST_VERSION_WITH_TRADE_IDS;
    size_t id_at = is_summary ? 26 : 24 + wide, aggressor_at = is_summary ? 24 : 28 + wide;
    tw_sbe_group group;
    if (!tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, has_id ? 30 + wide : 26, &group))
        return TW_MALFORMED_MESSAGE;
    for (size_t index = 0; index < group.count; index++) {
        const uint8_t *entry = tw_sbe_entry(&group, index);
        uint8_t aggressor = entry[aggressor_at], action = entry[aggressor_at + 1];
        tw_row *row = tw_new_row(decoding, TW_ROW_TRADE);
        tw_mdp3_name_row(decoding, row, entry + 12 + wide, true);
        row->price = tw_sbe_price(decoding, message, entry);
        row->size = tw_sbe_size(decoding, entry + 8, wide);
        row->side = aggressor == 1 ? TW_SIDE_BUY : aggressor == 2 ? TW_SIDE_SELL : TW_NULL_CODE;
        row->action = action < sizeof ACTIONS ? ACTIONS[action] : TW_ACTION_UNKNOWN;
        row->trade.order_count = tw_sbe_count(entry + 20 + wide);
        if (has_id && tw_load_le32(entry + id_at) != UINT32_MAX)
            row->trade.id = tw_load_le32(entry + id_at);
    }
    return TW_DECODED;
}

TW_INLINE bool begin(tw_decoding *decoding, const tw_sbe *message) {
    if (TW_LIKELY(message->root_length >= ROOT_SIZE))
        tw_mdp3_begin(decoding, message->root, message->root[8]);
    return message->root_length >= ROOT_SIZE;
}

tw_decoded tw_mdp3_decode(tw_decoding *decoding, const uint8_t *bytes, size_t length) {
    uint16_t id = tw_load_le16(bytes + 4);
    tw_sbe message = tw_sbe_open(bytes, length);
    decoding->blank.message_type =
        (uint16_t)tw_min(TW_TEMPLATE_BASE + (uint64_t)id, TW_MESSAGE_TYPES - 1);
    if (TW_UNLIKELY(tw_load_le16(bytes + 6) != 1))
        return TW_UNKNOWN_TYPE; /* another schema numbers its templates in another way */
    if (TW_UNLIKELY(message.root_length > length - TW_MDP3_MESSAGE_HEADER_SIZE))
        return TW_MALFORMED_MESSAGE;
    message.next = message.root + message.root_length;
    switch (id) {
    case 32:
    case 46:
        return begin(decoding, &message) ? price_levels(decoding, &message, 0)
                                         : TW_MALFORMED_MESSAGE;
    case 64:
        return begin(decoding, &message) ? price_levels(decoding, &message, 4)
                                         : TW_MALFORMED_MESSAGE;
    case 43:
    case 47:
        return begin(decoding, &message) ? orders(decoding, &message) : TW_MALFORMED_MESSAGE;
    case 36:
    case 42:
    case 48:
    case 65:
        return begin(decoding, &message) ? trades(decoding, &message) : TW_MALFORMED_MESSAGE;
    default:
        return tw_mdp3_decode_rarer(decoding, &message);
    }
}
