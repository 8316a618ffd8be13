/* CME's snapshots, by price and by order. */
#include "venues/mdp3/recovery.h"

enum {
    PRICE_ROOT_SIZE = 59,
    PRICE_ENTRY_SIZE = 22,
    ORDER_ROOT_SIZE = 28,
    ORDER_ENTRY_SIZE = 29,
    WIDE_TEMPLATE = 69,
    MOST_CHUNKS = 1 << 20
};

bool tw_mdp3_read_snapshot(const uint8_t *bytes, size_t length, tw_mdp3_snapshot *snapshot) {
    tw_sbe message = tw_sbe_open(bytes, length);
    uint16_t id = message.template_id;
    bool is_of_orders = id == 44 || id == 53;
    if (!(is_of_orders || id == 38 || id == 52 || id == WIDE_TEMPLATE) ||
        tw_load_le16(bytes + 6) != 1 ||
        message.root_length > length - TW_MDP3_MESSAGE_HEADER_SIZE ||
        message.root_length < (is_of_orders ? ORDER_ROOT_SIZE : PRICE_ROOT_SIZE))
        return false;
    const uint8_t *root = message.root;
    message.next = root + message.root_length;
    *snapshot = (tw_mdp3_snapshot){is_of_orders,
                                   tw_load_le32(root),
                                   (int64_t)tw_load_le64(root + (is_of_orders ? 20 : 16)),
                                   tw_load_le32(root + 4),
                                   tw_load_le32(root + 8),
                                   .chunk = 1,
                                   .chunks = 1,
                                   .message = message};
    if (is_of_orders) {
        snapshot->chunks = tw_load_le32(root + 12);
        snapshot->chunk = tw_load_le32(root + 16);
    } else {
        snapshot->rpt_seq = tw_load_le32(root + 12);
    }
    size_t least =
        is_of_orders ? ORDER_ENTRY_SIZE : PRICE_ENTRY_SIZE + (size_t)(id == WIDE_TEMPLATE);
    return snapshot->chunk - 1 < snapshot->chunks && snapshot->chunks <= MOST_CHUNKS &&
           tw_sbe_take_group(&snapshot->message, TW_SBE_SHORT_HEADER, least, &snapshot->entries);
}

static tw_row *named(tw_decoding *decoding, const tw_mdp3_snapshot *snapshot, tw_row *row) {
    tw_mdp3_name_row(decoding, row, snapshot->message.root + 8, false);
    return row;
}

static void order_row(tw_decoding *decoding, const tw_mdp3_snapshot *snapshot,
                      const uint8_t *entry) {
    tw_row *row = named(decoding, snapshot, tw_new_row(decoding, TW_ROW_BOOK));
    tw_mdp3_set_book_entry(row, TW_ACTION_NEW, entry[28]);
    row->price = tw_sbe_price(decoding, &snapshot->message, entry + 16);
    row->size = tw_sbe_size(decoding, entry + 24, false);
    row->book = (tw_book_fields){tw_sbe_id(entry), .priority = tw_sbe_id(entry + 8), TW_NULL_COUNT};
}

static tw_event statistic_of(uint8_t type) {
    return type == 'e'               ? TW_EVENT_VOLUME
           : memchr("6BCW", type, 4) ? TW_EVENT_DAILY_STATISTIC
                                     : TW_EVENT_SESSION_STATISTIC;
}

/* The last trade is only a statistic here: as a trade, it would be counted twice. */
static void price_row(tw_decoding *decoding, const tw_mdp3_snapshot *snapshot,
                      const uint8_t *entry) {
    size_t wide = snapshot->message.template_id == WIDE_TEMPLATE ? 4 : 0;
    uint8_t type = entry[wide ? 22 : 21];
    tw_row *row;
    if (memchr("01EF", type, 4)) {
        row = named(decoding, snapshot, tw_new_row(decoding, TW_ROW_BOOK));
        tw_mdp3_set_book_entry(row, TW_ACTION_OVERLAY, type);
        row->level = entry[16 + wide];
        row->book.order_count = tw_sbe_count(entry + 12 + wide);
    } else {
        row = named(decoding, snapshot,
                    tw_new_status(decoding, statistic_of(type), type == 'e' ? 0 : type));
    }
    row->price = tw_sbe_price(decoding, &snapshot->message, entry);
    row->size = tw_sbe_size(decoding, entry + 8, wide);
}

static void state_rows(tw_decoding *decoding, const tw_mdp3_snapshot *snapshot) {
    const tw_sbe *message = &snapshot->message;
    uint8_t status = message->root[34];
    named(decoding, snapshot,
          tw_new_status(decoding, TW_EVENT_TRADING_STATUS,
                        status == UINT8_MAX ? 0 : tw_mdp3_digits(status)));
    tw_row *limits = named(decoding, snapshot, tw_new_status(decoding, TW_EVENT_LIMITS, 0));
    limits->status.high_price = tw_sbe_price(decoding, message, message->root + 35);
    limits->status.low_price = tw_sbe_price(decoding, message, message->root + 43);
    limits->status.other_price = tw_sbe_price(decoding, message, message->root + 51);
}

void tw_mdp3_snapshot_rows(tw_decoding *decoding, const tw_mdp3_snapshot *snapshot) {
    tw_mdp3_begin(decoding, snapshot->message.root + (snapshot->is_of_orders ? 20 : 16), 0);
    decoding->blank.message_type = (uint16_t)(TW_TEMPLATE_BASE + snapshot->message.template_id);
    decoding->blank.rpt_seq = snapshot->rpt_seq;
    if (!snapshot->is_of_orders)
        state_rows(decoding, snapshot);
    for (size_t index = 0; index < snapshot->entries.count; index++)
        (snapshot->is_of_orders ? order_row : price_row)(decoding, snapshot,
                                                         tw_sbe_entry(&snapshot->entries, index));
    decoding->blank.rpt_seq = 0;
}
