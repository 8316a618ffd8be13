#include "feed/clock.h"

/* It leaves room to add any wait to the time. */
#define LATEST_NS (INT64_MAX / 2)

static uint64_t distance_ns(uint64_t time_ns, int64_t now_ns) {
    uint64_t ahead_ns = time_ns - (uint64_t)now_ns;
    return tw_min(ahead_ns, -ahead_ns);
}

/* The stepped source's packet may have come only just now, so the time since then does not count. */
static int64_t pass_over_unknown_time(tw_feed_clock *clock, uint64_t time_ns, int64_t now_ns) {
    uint64_t unknown_ns = (uint64_t)tw_later((int64_t)time_ns - now_ns, 0);
    for (uint32_t source = 0; source <= TW_CLOCK_OF_POLLS; source++)
        clock->offsets[source] -= source == clock->stepped_source ? 0 : unknown_ns;
    clock->is_unsure = clock->has_ignored_jump = false;
    return (int64_t)(time_ns - unknown_ns);
}

int64_t tw_feed_clock_follow_jump(tw_feed_clock *clock, uint32_t source, int64_t stamp_ns,
                                  int64_t now_ns, bool may_ignore) {
    uint64_t stamp = (uint64_t)stamp_ns, offset = clock->offsets[source];
    if (now_ns == 0)
        now_ns = atomic_load_explicit(&clock->early_poll_ns, memory_order_relaxed);
    if (clock->is_unsure && distance_ns(stamp + offset, now_ns) <= TW_SECOND_NS)
        return source == clock->stepped_source ? (int64_t)(stamp + offset) : pass_over_unknown_time(clock, stamp + offset, now_ns);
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
            clock->is_unsure = true;
            clock->stepped_source = (uint8_t)source;
        }
    }
    clock->offsets[source] = offset;
    return time_ns;
}
