/* ITCH counts time from midnight in New York. The core has no time zone database, so this is the
 * rule in force since 2007; a test holds it to the database. */
#include "venues/decoding.h"

#define HOUR_NS (3600 * TW_SECOND_NS)
#define DAY_NS (24 * HOUR_NS)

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
    return day * DAY_NS + (is_summer ? 4 : 5) * HOUR_NS;
}

int64_t tw_itch_midnight(int64_t time_ns) {
    int64_t day = (int64_t)tw_min((uint64_t)time_ns / DAY_NS, INT64_MAX / DAY_NS - 5);
    return midnight_of(day - (time_ns < midnight_of(day)));
}
