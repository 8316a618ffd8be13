/* The messages of CME's loops: snapshots by price and by order, and definitions. */
#include "venues/cme/sbe.h"

enum {
    PRICE_ROOT_SIZE = 59,
    PRICE_ENTRY_SIZE = 22,
    ORDER_ROOT_SIZE = 28,
    ORDER_ENTRY_SIZE = 29,
    WIDE_TEMPLATE = 69,
    MOST_CHUNKS = 1 << 20
};

/* ---- Snapshots ---- */

static bool take_entries(tw_sbe *message, bool is_of_orders, tw_sbe_group *entries) {
    size_t least = is_of_orders
                       ? ORDER_ENTRY_SIZE
                       : PRICE_ENTRY_SIZE + (size_t)(message->template_id == WIDE_TEMPLATE);
    message->next = message->root + message->root_length;
    return tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, least, entries);
}

static bool read_snapshot(tw_bytes bytes, tw_snapshot *snapshot) {
    tw_sbe message = tw_sbe_open(bytes.start, bytes.length);
    tw_sbe_group entries;
    uint16_t id = message.template_id;
    bool is_of_orders = id == 44 || id == 53;
    if (!(is_of_orders || id == 38 || id == 52 || id == WIDE_TEMPLATE) ||
        tw_load_le16(bytes.start + 6) != 1 ||
        message.root_length > bytes.length - TW_MDP3_MESSAGE_HEADER_SIZE ||
        message.root_length < (is_of_orders ? ORDER_ROOT_SIZE : PRICE_ROOT_SIZE))
        return false;
    const uint8_t *root = message.root;
    *snapshot = (tw_snapshot){is_of_orders,
                              tw_load_le32(root),
                              (int64_t)tw_load_le64(root + (is_of_orders ? 20 : 16)),
                              tw_load_le32(root + 4),
                              tw_load_le32(root + 8),
                              .chunk = 1,
                              .chunks = 1};
    if (is_of_orders) {
        snapshot->chunks = tw_load_le32(root + 12);
        snapshot->chunk = tw_load_le32(root + 16);
    } else {
        snapshot->rpt_seq = tw_load_le32(root + 12);
    }
    return snapshot->chunk - 1 < snapshot->chunks && snapshot->chunks <= MOST_CHUNKS &&
           take_entries(&message, is_of_orders, &entries);
}

static tw_row *named(tw_decoding *decoding, const tw_sbe *message, tw_row *row) {
    tw_mdp3_name_row(decoding, row, message->root + 8, false);
    return row;
}

static void order_row(tw_decoding *decoding, const tw_sbe *message, const uint8_t *entry) {
    tw_row *row = named(decoding, message, tw_new_row(decoding, TW_ROW_BOOK));
    tw_mdp3_set_book_entry(row, TW_ACTION_NEW, entry[28]);
    row->price = tw_sbe_price(decoding, message, entry + 16);
    row->size = tw_sbe_size(decoding, entry + 24, false);
    row->book = (tw_book_fields){tw_sbe_id(entry), .priority = tw_sbe_id(entry + 8), TW_NULL_COUNT};
}

static tw_event statistic_of(uint8_t type) {
    return type == 'e'               ? TW_EVENT_VOLUME
           : memchr("6BCW", type, 4) ? TW_EVENT_DAILY_STATISTIC
                                     : TW_EVENT_SESSION_STATISTIC;
}

/* The last trade is only a statistic here: as a trade, it would be counted twice. */
static void price_row(tw_decoding *decoding, const tw_sbe *message, const uint8_t *entry) {
    size_t wide = message->template_id == WIDE_TEMPLATE ? 4 : 0;
    uint8_t type = entry[wide ? 22 : 21];
    tw_row *row;
    if (memchr("01EF", type, 4)) {
        row = named(decoding, message, tw_new_row(decoding, TW_ROW_BOOK));
        tw_mdp3_set_book_entry(row, TW_ACTION_OVERLAY, type);
        row->level = entry[16 + wide];
        row->book.order_count = tw_sbe_count(entry + 12 + wide);
    } else {
        row = named(decoding, message,
                    tw_new_status(decoding, statistic_of(type), type == 'e' ? 0 : type));
    }
    row->price = tw_sbe_price(decoding, message, entry);
    row->size = tw_sbe_size(decoding, entry + 8, wide);
}

static void state_rows(tw_decoding *decoding, const tw_sbe *message) {
    uint8_t status = message->root[34];
    named(decoding, message,
          tw_new_status(decoding, TW_EVENT_TRADING_STATUS,
                        status == UINT8_MAX ? 0 : tw_mdp3_digits(status)));
    tw_row *limits = named(decoding, message, tw_new_status(decoding, TW_EVENT_LIMITS, 0));
    limits->status.high_price = tw_sbe_price(decoding, message, message->root + 35);
    limits->status.low_price = tw_sbe_price(decoding, message, message->root + 43);
    limits->status.other_price = tw_sbe_price(decoding, message, message->root + 51);
}

static void make_snapshot_rows(tw_decoding *decoding, tw_bytes bytes, const tw_snapshot *snapshot) {
    tw_sbe message = tw_sbe_open(bytes.start, bytes.length);
    tw_sbe_group entries;
    take_entries(&message, snapshot->is_of_orders, &entries);
    tw_mdp3_begin(decoding, message.root + (snapshot->is_of_orders ? 20 : 16), 0);
    decoding->blank.message_type = (uint16_t)(TW_TEMPLATE_BASE + message.template_id);
    decoding->blank.rpt_seq = snapshot->rpt_seq;
    if (!snapshot->is_of_orders)
        state_rows(decoding, &message);
    for (size_t index = 0; index < entries.count; index++)
        (snapshot->is_of_orders ? order_row : price_row)(decoding, &message,
                                                         tw_sbe_entry(&entries, index));
    decoding->blank.rpt_seq = 0;
}

/* ---- Definitions ---- */

enum {
    TOTAL_AT = TW_MDP3_MESSAGE_HEADER_SIZE + 1,
    ACTION_AT = TW_MDP3_MESSAGE_HEADER_SIZE + 5,
    TIME_AT = TW_MDP3_MESSAGE_HEADER_SIZE + 6,
    SYMBOL_AT = TW_MDP3_MESSAGE_HEADER_SIZE + 35,
    ID_AT = TW_MDP3_MESSAGE_HEADER_SIZE + 55
};

/* A definition is known by its symbol, id and action, and a change also by its time. */
static bool read_definition(tw_bytes message, tw_definition *definition) {
    const uint8_t *bytes = message.start;
    if (!tw_mdp3_is_definition(tw_load_le16(bytes + 4)) || message.length < ID_AT + 4)
        return false;
    uint64_t time_ns = tw_load_le64(bytes + TIME_AT);
    uint64_t action = bytes[ACTION_AT] == 'M' ? time_ns : bytes[ACTION_AT];
    *definition =
        (tw_definition){tw_load_le32(bytes + TOTAL_AT), tw_load_le32(bytes + ID_AT), time_ns,
                        tw_hash_bytes(bytes + SYMBOL_AT, ID_AT + 4 - SYMBOL_AT, action)};
    return true;
}

static bool is_definition(uint16_t message_type) {
    return tw_mdp3_is_definition((uint16_t)(message_type - TW_TEMPLATE_BASE));
}

const tw_loops tw_mdp3_loops = {read_snapshot, read_definition, make_snapshot_rows, is_definition};
