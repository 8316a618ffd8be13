/* Coinbase Exchange's `match`. */
#include "venues/flat_json.h"
#include "venues/scanners.h"

enum {
    TYPE,
    TRADE_ID,
    PRODUCT,
    PRICE,
    SIZE,
    TIME,
    MAKER_SIDE,
    MEMBER_COUNT
};

static const tw_json_member members[MEMBER_COUNT] = {
    [TYPE] = {TW_JSON_NAME("type"), TW_JSON_STRING},
    [TRADE_ID] = {TW_JSON_NAME("trade_id"), TW_JSON_NATURAL},
    [PRODUCT] = {TW_JSON_NAME("product_id"), TW_JSON_STRING},
    [PRICE] = {TW_JSON_NAME("price"), TW_JSON_STRING},
    [SIZE] = {TW_JSON_NAME("size"), TW_JSON_STRING},
    [TIME] = {TW_JSON_NAME("time"), TW_JSON_STRING},
    [MAKER_SIDE] = {TW_JSON_NAME("side"), TW_JSON_STRING},
};

TW_INLINE bool read_part(tw_json *text, size_t digits, int64_t least, int64_t most, int64_t *part) {
    bool is_good = (size_t)(text->end - text->at) >= digits;
    *part = 0;
    for (size_t index = 0; TW_LIKELY(is_good) && index < digits; index++) {
        uint8_t digit = (uint8_t)(*text->at++ - '0');
        is_good = digit < 10;
        *part = *part * 10 + digit;
    }
    return TW_LIKELY(is_good && *part >= least && *part <= most);
}

/* From 2000 to 2099, when every fourth year is a leap year. */
TW_INLINE bool read_days_since_1970(tw_json *text, int64_t *days) {
    static const int16_t days_before[] = {0,   31,  59,  90,  120, 151, 181,
                                          212, 243, 273, 304, 334, 365};
    int64_t year, month, day;
    if (!read_part(text, 4, 2000, 2099, &year) || !tw_json_skip_mark(text, '-') ||
        !read_part(text, 2, 1, 12, &month) || !tw_json_skip_mark(text, '-'))
        return false;
    int64_t start = days_before[month - 1] + (year % 4 == 0 && month > 2);
    int64_t end = days_before[month] + (year % 4 == 0 && month > 1);
    if (!read_part(text, 2, 1, end - start, &day))
        return false;
    *days = (year - 1970) * 365 + (year - 1969) / 4 + start + day - 1;
    return true;
}

TW_INLINE bool read_time_of_day(tw_json *text, int64_t *time_ns) {
    static const int32_t last_digit_ns[] = {0, 100000000, 10000000, 1000000, 100000, 10000, 1000};
    int64_t hour, minute, second, fraction = 0;
    size_t digits = 0;
    if (!read_part(text, 2, 0, 23, &hour) || !tw_json_skip_mark(text, ':') ||
        !read_part(text, 2, 0, 59, &minute) || !tw_json_skip_mark(text, ':') ||
        !read_part(text, 2, 0, 59, &second))
        return false;
    if (tw_json_skip_mark(text, '.') && (digits = tw_json_read_digits(text, 6, &fraction)) == 0)
        return false;
    *time_ns =
        ((hour * 60 + minute) * 60 + second) * TW_SECOND_NS + fraction * last_digit_ns[digits];
    return true;
}

/* Such as 2021-04-17T16:43:37.089723Z. */
TW_INLINE bool read_time(tw_name given, int64_t *time_ns) {
    tw_json text = {given.text, given.text + given.length};
    int64_t days;
    if (!read_days_since_1970(&text, &days) || !tw_json_skip_mark(&text, 'T') ||
        !read_time_of_day(&text, time_ns))
        return false;
    *time_ns += days * TW_DAY_NS;
    return tw_json_skip_mark(&text, 'Z') && text.at == text.end;
}

bool tw_scan_coinbase_match(const char *frame, size_t length, tw_venue_trade *trade) {
    tw_json json = {frame, frame + length};
    tw_json_value values[MEMBER_COUNT];
    if (!tw_json_read_object(&json, members, MEMBER_COUNT, 0, values) || json.at != json.end ||
        !tw_json_equals(values[TYPE].text, (tw_name)TW_JSON_NAME("match")))
        return false;
    tw_name maker = values[MAKER_SIDE].text;
    trade->symbol = values[PRODUCT].text;
    trade->price = values[PRICE].text;
    trade->size = values[SIZE].text;
    trade->trade_id = values[TRADE_ID].number;
    trade->buyer_is_aggressor = tw_json_equals(maker, (tw_name)TW_JSON_NAME("sell"));
    return (trade->buyer_is_aggressor || tw_json_equals(maker, (tw_name)TW_JSON_NAME("buy"))) &&
           read_time(values[TIME].text, &trade->ts_event);
}
