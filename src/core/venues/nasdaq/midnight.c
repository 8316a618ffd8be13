/* ITCH counts time from midnight in New York. The core has no time zone database, so this is the
 * rule in force since 2007; a test holds it to the database. */
#include "venues/nasdaq/itch.h"

/* Days since 1970 of the first of March. The first of November is 245 days after it. */
static int64_t first_of_march(int64_t year) {
    return 365 * year + year / 4 - year / 100 + year / 400 - 719468;
}

static int64_t sunday_from(int64_t day) {
    return day + (7 - (day + 4) % 7) % 7;
}

/* The clocks change at two in the morning, so that Sunday's midnight has the old offset. */
static int64_t midnight_of(int64_t day) {
    int64_t march = first_of_march(1970 + day * 400 / 146097), november = march + 245;
    bool is_summer = day > sunday_from(march + 7) && day <= sunday_from(november);
    return day * TW_DAY_NS + (is_summer ? 4 : 5) * TW_HOUR_NS;
}

int64_t tw_itch_midnight(int64_t time_ns) {
    int64_t day = (int64_t)tw_min((uint64_t)time_ns / TW_DAY_NS, INT64_MAX / TW_DAY_NS - 5);
    return midnight_of(day - (time_ns < midnight_of(day)));
}

/* Nasdaq's night session runs through midnight, and its documents do not say whether the clock then
 * starts again or runs on. So at night, or for a timestamp of over 24 hours, the right midnight is
 * the one that puts the message near `known_ns`. By day a wild time of receipt moves nothing. */
static bool find_midnight(tw_decoding *decoding, int64_t timestamp, int64_t known_ns) {
    int64_t since_midnight = known_ns - tw_itch_midnight(known_ns);
    bool is_night = since_midnight < 5 * TW_HOUR_NS || since_midnight > 21 * TW_HOUR_NS;
    if (!is_night && timestamp < TW_DAY_NS)
        return false;
    for (int days = -1; days <= 1; days++) {
        int64_t midnight_ns =
            tw_itch_midnight(decoding->midnight_ns + days * TW_DAY_NS + TW_DAY_NS / 2);
        if (tw_distance((uint64_t)(midnight_ns + timestamp), (uint64_t)known_ns) < TW_HOUR_NS) {
            decoding->midnight_ns = midnight_ns;
            return true;
        }
    }
    return false;
}

/* A file has no times of receipt, so there the last message that was checked stands in for one. */
int64_t tw_itch_time_slowly(tw_decoding *decoding, int64_t timestamp) {
    const int64_t reach_ns = TW_HOUR_NS / 6, latest_ns = INT64_MAX - 10 * TW_DAY_NS;
    bool has_receipt = decoding->blank.ts_recv != TW_NULL && !decoding->has_fixed_date;
    int64_t known_ns =
        has_receipt ? decoding->blank.ts_recv : (int64_t)decoding->usual_ns + reach_ns;
    bool is_borne_out = known_ns > TW_DAY_NS && known_ns < latest_ns &&
                        decoding->midnight_ns > TW_DAY_NS && decoding->midnight_ns < latest_ns &&
                        find_midnight(decoding, timestamp, known_ns);
    if ((timestamp >= TW_DAY_NS && !is_borne_out) || decoding->midnight_ns >= latest_ns)
        return TW_NULL;
    decoding->usual_ns = (uint64_t)(decoding->midnight_ns + timestamp - reach_ns);
    decoding->usual_span_ns = 2 * (uint64_t)reach_ns;
    return decoding->midnight_ns + timestamp;
}
