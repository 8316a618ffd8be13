#include "feed/clock.h"

/* It leaves room to add any wait to the time. */
#define LATEST_NS (INT64_MAX / 2)

static uint64_t distance_ns(uint64_t time_ns, int64_t now_ns) {
    uint64_t ahead_ns = time_ns - (uint64_t)now_ns;
    return tw_min(ahead_ns, -ahead_ns);
}

int64_t tw_feed_clock_follow_jump(tw_feed_clock *clock, uint32_t source, int64_t stamp_ns,
                                  int64_t now_ns, bool may_ignore) {
    uint64_t stamp = (uint64_t)stamp_ns, offset = clock->offsets[source];
    /* The source may have gone back to the true time, or have stepped as another did. */
    for (uint32_t other = 0; other <= TW_CLOCK_OF_POLLS + 1; other++) {
        uint64_t candidate = other <= TW_CLOCK_OF_POLLS ? clock->offsets[other] : 0;
        if (distance_ns(stamp + candidate, now_ns) <= TW_SECOND_NS)
            offset = candidate;
    }
    int64_t time_ns = (int64_t)(stamp + offset);
    if (distance_ns(stamp + offset, now_ns) > TW_SECOND_NS) {
        bool is_forward = time_ns > now_ns && time_ns <= LATEST_NS;
        clock->has_ignored_jump = is_forward && may_ignore && !clock->has_ignored_jump;
        if (!is_forward || clock->has_ignored_jump) {
            offset = (uint64_t)now_ns - stamp;
            time_ns = now_ns;
        }
    }
    clock->offsets[source] = offset;
    return time_ns;
}
