/* CME MDP 3.0: statistics, status, resets and definitions. */
#include "venues/cme/sbe.h"

enum {
    ABSENT = 255
};

/* Where a statistic's fields lie in its entry. Each takes an RptSeq, so all must be read. */
typedef struct statistic {
    uint8_t template_id, event, least;
    uint8_t price_at, size_at, id_at, action_at, type_at;
    bool is_wide;
} statistic;

static const statistic STATISTICS[] = {
    {37, TW_EVENT_VOLUME, 13, ABSENT, 0, 4, 12, ABSENT},
    {66, TW_EVENT_VOLUME, 17, ABSENT, 0, 8, 16, ABSENT, true},
    {33, TW_EVENT_DAILY_STATISTIC, 25, 0, 8, 12, 23, 24},
    {49, TW_EVENT_DAILY_STATISTIC, 25, 0, 8, 12, 23, 24},
    {35, TW_EVENT_SESSION_STATISTIC, 19, 0, ABSENT, 8, 17, 18},
    {51, TW_EVENT_SESSION_STATISTIC, 23, 0, 19, 8, 17, 18},
    {67, TW_EVENT_SESSION_STATISTIC, 27, 0, 8, 16, 25, 26, true},
    {34, TW_EVENT_LIMITS, 32, ABSENT, ABSENT, 24, ABSENT, ABSENT},
    {50, TW_EVENT_LIMITS, 32, ABSENT, ABSENT, 24, ABSENT, ABSENT},
};

/* Where the fields that differ lie in a definition's root. */
typedef struct definition {
    uint8_t template_id, factor_at, maturity_at, currency_at, tick_at, strike_at, fraction_at;
} definition;

static const definition DEFINITIONS[] = {
    {27, 99, 71, 76, 91, ABSENT, 107},
    {54, 99, 71, 76, 91, ABSENT, 107},
    {29, 102, 71, 76, 94, ABSENT, 191},
    {56, 102, 71, 76, 94, ABSENT, 191},
    {41, 127, 72, 77, 111, 80, 136},
    {55, 127, 72, 77, 111, 80, 136},
    {57, 94, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT},
    {58, 94, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT},
    {63, 97, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT},
};

/* These repeat or describe the market, and change neither trades nor books: the snapshots, the ten
 * best orders (59), the status of a workup (60) and the value of collateral (62). */
static const uint8_t IGNORED[] = {38, 44, 52, 53, 69, 59, 60, 62};

uint32_t tw_mdp3_digits(uint8_t number) {
    uint32_t text = 0;
    do
        text = text << 8 | ('0' + number % 10u);
    while (number /= 10);
    return text;
}

static void statistic_row(tw_decoding *decoding, const tw_sbe *message, const statistic *layout,
                          const uint8_t *entry) {
    tw_row *row = tw_new_status(decoding, layout->event,
                                layout->type_at == ABSENT ? 0 : entry[layout->type_at]);
    tw_mdp3_name_row(decoding, row, entry + layout->id_at, true);
    if (layout->price_at != ABSENT)
        row->price = tw_sbe_price(decoding, message, entry + layout->price_at);
    if (layout->size_at != ABSENT)
        row->size = tw_sbe_size(decoding, entry + layout->size_at, layout->is_wide);
    if (layout->action_at != ABSENT)
        row->action =
            (uint8_t)(entry[layout->action_at] <= TW_ACTION_OVERLAY ? entry[layout->action_at]
                                                                    : TW_ACTION_UNKNOWN);
    if (layout->event == TW_EVENT_DAILY_STATISTIC || layout->event == TW_EVENT_SESSION_STATISTIC)
        row->status.reason = tw_mdp3_digits(entry[layout->action_at - 1]);
    if (layout->event == TW_EVENT_LIMITS) {
        row->status.high_price = tw_sbe_price(decoding, message, entry);
        row->status.low_price = tw_sbe_price(decoding, message, entry + 8);
        row->status.other_price = tw_sbe_price(decoding, message, entry + 16);
    }
}

static tw_decoded statistics(tw_decoding *decoding, tw_sbe *message, const statistic *layout) {
    tw_sbe_group group;
    if (message->root_length < 9 ||
        !tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, layout->least, &group))
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    tw_mdp3_begin(decoding, message->root, message->root[8]);
    for (size_t index = 0; index < group.count; index++)
        statistic_row(decoding, message, layout, tw_sbe_entry(&group, index));
    return TW_DECODED;
}

/* A definition lists its events first, and then a depth for each kind of book. */
static void read_depths(tw_sbe *message, tw_instrument *instrument) {
    tw_sbe_group events, feeds;
    if (!tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, 0, &events) ||
        !tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, 4, &feeds))
        return;
    for (size_t index = 0; index < feeds.count; index++) {
        const uint8_t *entry = tw_sbe_entry(&feeds, index);
        if (memcmp(entry, "GBX", 3) == 0)
            instrument->depth = entry[3];
        else if (memcmp(entry, "GBI", 3) == 0)
            instrument->implied_depth = entry[3];
    }
}

/* Returns 0 if it is not known. A product that is quoted in fractions has a MainFraction, and its
 * prices come as plain decimals. CME advises against using such a product's DisplayFactor. */
static double read_display_factor(const tw_sbe *message, const definition *layout) {
    int64_t factor = (int64_t)tw_load_le64(message->root + layout->factor_at);
    if (layout->fraction_at != ABSENT && layout->fraction_at < message->root_length) {
        uint8_t main_fraction = message->root[layout->fraction_at];
        if (main_fraction > 1 && main_fraction != UINT8_MAX)
            return 1;
    }
    if (factor == INT64_MAX || factor <= 0)
        return 0;
    return (double)factor / (message->decimals == 7 ? 1e7 : 1e9);
}

static tw_decoded define(tw_decoding *decoding, tw_sbe *message, const definition *layout) {
    const uint8_t *root = message->root;
    if (message->root_length < layout->factor_at + 8)
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    if (decoding->is_reading_ahead) {
        decoding->deletions += root[5] == 'D';
        return TW_DECODED;
    }
    tw_mdp3_begin(decoding, root + 6, root[0]);
    tw_instrument *instrument =
        tw_instruments_open(&decoding->instruments, tw_load_le32(root + 55));
    if (instrument) {
        instrument->symbol = tw_checked_symbol(
            decoding, tw_instruments_symbol(&decoding->instruments, root + 35, 20));
        instrument->display_factor = read_display_factor(message, layout);
        read_depths(message, instrument);
        tw_log_definition(decoding, instrument);
        if (decoding->take) { /* a handler keeps these two for itself */
            instrument->has_ended = root[5] == 'D';
            instrument->defined_ns = tw_load_le64(root + 6);
        }
    }
    tw_row *row = tw_new_row(decoding, TW_ROW_REFERENCE);
    tw_mdp3_name_row(decoding, row, root + 55, false);
    row->action = root[5] == 'A'   ? TW_ACTION_NEW
                  : root[5] == 'M' ? TW_ACTION_CHANGE
                  : root[5] == 'D' ? TW_ACTION_DELETE
                                   : TW_ACTION_UNKNOWN;
    row->event = instrument ? instrument->depth : 0;
    row->side = instrument ? instrument->implied_depth : 0;
    row->reference.group = tw_text(root + 23, 6);
    row->reference.attributes = tw_text(root + 29, 6);
    row->reference.security_type = tw_text(root + 59, 6);
    row->reference.strike = layout->strike_at == ABSENT
                                ? TW_NULL
                                : tw_sbe_price(decoding, message, root + layout->strike_at);
    if (layout->maturity_at != ABSENT) {
        uint32_t year = tw_load_le16(root + layout->maturity_at),
                 month = root[layout->maturity_at + 2];
        row->reference.maturity = year == UINT16_MAX || month > 12 ? 0 : 100 * year + month;
        row->reference.currency = (uint32_t)tw_text(root + layout->currency_at, 3);
        row->price = tw_sbe_price(decoding, message, root + layout->tick_at);
    }
    return TW_DECODED;
}

/* With no SecurityID it concerns an asset or, failing that, a group. */
static tw_decoded security_status(tw_decoding *decoding, const tw_sbe *message) {
    const uint8_t *root = message->root;
    if (message->root_length < 30)
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    tw_mdp3_begin(decoding, root, root[26]);
    tw_row *row = tw_new_status(decoding, TW_EVENT_TRADING_STATUS, tw_mdp3_digits(root[27]));
    row->status.reason = tw_mdp3_digits(root[28]);
    row->status.other_size = root[29];
    tw_state_date(row, tw_load_le16(root + 24));
    if (tw_load_le32(root + 20) != INT32_MAX)
        tw_mdp3_name_row(decoding, row, root + 20, false);
    else
        row->symbol = tw_checked_symbol(
            decoding, tw_instruments_symbol(&decoding->instruments, root + (root[14] ? 14 : 8), 6));
    return TW_DECODED;
}

static tw_decoded channel_reset(tw_decoding *decoding, const tw_sbe *message) {
    if (message->root_length < 9)
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    tw_mdp3_begin(decoding, message->root, message->root[8]);
    if (!decoding->is_reading_ahead)
        decoding->session_serial = ++decoding->last_session_serial;
    tw_new_status(decoding, TW_EVENT_CHANNEL_RESET, 0);
    tw_row *row = tw_new_row(decoding, TW_ROW_BOOK);
    row->action = TW_ACTION_CLEAR;
    row->book.order_count = TW_NULL_COUNT;
    tw_end_session(decoding);
    return TW_DECODED;
}

static tw_decoded quote_request(tw_decoding *decoding, tw_sbe *message) {
    tw_sbe_group group;
    if (message->root_length < 32 || !tw_sbe_take_group(message, TW_SBE_SHORT_HEADER, 30, &group))
        return tw_malformed(decoding, TW_WRONG_LENGTH);
    tw_mdp3_begin(decoding, message->root, message->root[31]);
    for (size_t index = 0; index < group.count; index++) {
        const uint8_t *entry = tw_sbe_entry(&group, index);
        tw_row *row = tw_new_status(decoding, TW_EVENT_QUOTE_REQUEST,
                                    entry[29] == INT8_MAX ? 0 : tw_mdp3_digits(entry[29]));
        tw_mdp3_name_row(decoding, row, entry + 20, false);
        row->size = tw_sbe_size(decoding, entry + 24, false);
    }
    return TW_DECODED;
}

bool tw_mdp3_is_definition(uint16_t template_id) {
    for (size_t index = 0; index < TW_COUNT_OF(DEFINITIONS); index++)
        if (DEFINITIONS[index].template_id == template_id)
            return true;
    return false;
}

/* A book update or a trade whose template id was damaged must not pass for a harmless message. Of
 * those, only template 62 has the same length of root, and its entries are longer. */
static bool is_shaped_like_an_update(const tw_sbe *message) {
    return message->root_length == 11 && message->end - message->root >= 11 + 3 + 32 &&
           (message->template_id != 62 || tw_load_le16(message->root + 11) == 32);
}

static bool is_ignored(const tw_sbe *message) {
    return message->template_id <= UINT8_MAX &&
           memchr(IGNORED, message->template_id, sizeof IGNORED) &&
           !is_shaped_like_an_update(message);
}

/* A heartbeat, a login and a logout say nothing of the market. */
static bool is_administrative(const tw_sbe *message) {
    uint16_t id = message->template_id;
    return (id == TW_MDP3_HEARTBEAT || id == TW_MDP3_LOGIN || id == TW_MDP3_LOGOUT) &&
           !is_shaped_like_an_update(message);
}

bool tw_mdp3_is_rarer(const tw_sbe *message) {
    uint16_t id = message->template_id;
    for (size_t index = 0; index < TW_COUNT_OF(STATISTICS); index++)
        if (STATISTICS[index].template_id == id)
            return true;
    return id == 4 || id == 30 || id == 39 || tw_mdp3_is_definition(id) ||
           is_administrative(message) || is_ignored(message);
}

tw_decoded tw_mdp3_decode_rarer(tw_decoding *decoding, tw_sbe *message) {
    for (size_t index = 0; index < TW_COUNT_OF(STATISTICS); index++)
        if (STATISTICS[index].template_id == message->template_id)
            return statistics(decoding, message, &STATISTICS[index]);
    for (size_t index = 0; index < TW_COUNT_OF(DEFINITIONS); index++)
        if (DEFINITIONS[index].template_id == message->template_id)
            return define(decoding, message, &DEFINITIONS[index]);
    switch (message->template_id) {
    case 4:
        return channel_reset(decoding, message);
    case 30:
        return security_status(decoding, message);
    case 39:
        return quote_request(decoding, message);
    default:
        return is_administrative(message) ? TW_DECODED
               : is_ignored(message)      ? TW_IGNORED
                                          : TW_UNKNOWN_TYPE;
    }
}
