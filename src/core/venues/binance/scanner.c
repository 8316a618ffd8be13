/* Binance's `trade` and `aggTrade`, alone or in the envelope of a combined stream. */
#include "venues/flat_json.h"
#include "venues/scanners.h"

/* No time in milliseconds is this large, and no recent one in microseconds is smaller. */
#define LEAST_MICROSECONDS INT64_C(10000000000000)

enum {
    EVENT,
    TRADE_ID,
    SYMBOL,
    PRICE,
    QUANTITY,
    TIME,
    BUYER_IS_MAKER,
    EXECUTION_TYPE, /* only futures have it */
    MEMBER_COUNT
};

TW_INLINE bool open_envelope(tw_json *json) {
    tw_name stream;
    return tw_json_read_string(json, &stream) &&
           tw_json_skip(json, (tw_name)TW_JSON_NAME(",\"data\":"));
}

TW_INLINE bool scan(tw_json json, tw_name event, tw_name id_key, tw_venue_trade *trade) {
    const tw_json_member members[MEMBER_COUNT] = {
        [EVENT] = {TW_JSON_NAME("e"), TW_JSON_STRING},
        [TRADE_ID] = {id_key, TW_JSON_NATURAL},
        [SYMBOL] = {TW_JSON_NAME("s"), TW_JSON_STRING},
        [PRICE] = {TW_JSON_NAME("p"), TW_JSON_STRING},
        [QUANTITY] = {TW_JSON_NAME("q"), TW_JSON_STRING},
        [TIME] = {TW_JSON_NAME("T"), TW_JSON_NATURAL},
        [BUYER_IS_MAKER] = {TW_JSON_NAME("m"), TW_JSON_BOOLEAN},
        [EXECUTION_TYPE] = {TW_JSON_NAME("X"), TW_JSON_STRING},
    };
    tw_json_value values[MEMBER_COUNT];
    bool has_envelope = tw_json_skip(&json, (tw_name)TW_JSON_NAME("{\"stream\":"));
    if ((has_envelope && !open_envelope(&json)) ||
        !tw_json_read_object(&json, members, MEMBER_COUNT, 1 << EXECUTION_TYPE, values) ||
        (has_envelope && !tw_json_skip_mark(&json, '}')) || json.at != json.end ||
        !tw_json_equals(values[EVENT].text, event))
        return false;
    if (values[EXECUTION_TYPE].text.text &&
        !tw_json_equals(values[EXECUTION_TYPE].text, (tw_name)TW_JSON_NAME("MARKET")))
        return false;
    trade->symbol = values[SYMBOL].text;
    trade->price = values[PRICE].text;
    trade->size = values[QUANTITY].text;
    trade->trade_id = values[TRADE_ID].number;
    trade->buyer_is_aggressor = !values[BUYER_IS_MAKER].number;
    int64_t time = values[TIME].number, unit_ns = time >= LEAST_MICROSECONDS ? 1000 : 1000000;
    return !__builtin_mul_overflow(time, unit_ns, &trade->ts_event);
}

bool tw_scan_binance_trade(const char *frame, size_t length, tw_venue_trade *trade) {
    return scan((tw_json){frame, frame + length}, (tw_name)TW_JSON_NAME("trade"),
                (tw_name)TW_JSON_NAME("t"), trade);
}

bool tw_scan_binance_aggregate(const char *frame, size_t length, tw_venue_trade *trade) {
    return scan((tw_json){frame, frame + length}, (tw_name)TW_JSON_NAME("aggTrade"),
                (tw_name)TW_JSON_NAME("a"), trade);
}
