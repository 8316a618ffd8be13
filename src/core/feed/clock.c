/* Follows the jumps of an in-order channel's clocks. See tw_feed_clock. */
#include "feed/state.h"

/* It leaves room to add any wait to the time. */
#define LATEST_NS (INT64_MAX / 2)

/* After a step, this many readings serve to bring the source level with the others. */
enum {
    READINGS_TO_SETTLE = 16
};

static uint64_t distance_ns(uint64_t time_ns, int64_t now_ns) {
    uint64_t ahead_ns = time_ns - (uint64_t)now_ns;
    return tw_min(ahead_ns, -ahead_ns);
}

/* The source's packet is given the channel's time, though it may have come much later. */
static int64_t bring_level(tw_feed_clock *clock, uint32_t source, uint64_t stamp, int64_t now_ns) {
    clock->offsets[source] = (uint64_t)now_ns - stamp;
    clock->is_time_unknown = true;
    return now_ns;
}

/* A packet whose time is unknown may have come only just now, so the time since does not count. */
static int64_t settle(tw_feed_clock *clock, uint32_t source, uint64_t stamp, int64_t now_ns) {
    int64_t time_ns = (int64_t)(stamp + clock->offsets[source]);
    clock->readings_to_settle--;
    if (source == clock->stepped_source)
        return time_ns < now_ns ? bring_level(clock, source, stamp, now_ns) : time_ns;
    uint64_t unknown_ns = clock->is_time_unknown ? (uint64_t)tw_later(time_ns - now_ns, 0) : 0;
    for (uint32_t each = 0; each <= TW_CLOCK_OF_POLLS; each++)
        clock->offsets[each] -= unknown_ns;
    clock->is_time_unknown = clock->has_ignored_jump = false;
    return time_ns - (int64_t)unknown_ns;
}

int64_t tw_feed_clock_follow_jump(tw_feed_clock *clock, uint32_t source, int64_t stamp_ns,
                                  int64_t now_ns, bool may_ignore) {
    uint64_t stamp = (uint64_t)stamp_ns;
    if (now_ns == 0)
        now_ns = atomic_load_explicit(&clock->early_poll_ns, memory_order_relaxed);
    if (clock->readings_to_settle &&
        distance_ns(stamp + clock->offsets[source], now_ns) <= TW_SECOND_NS)
        return settle(clock, source, stamp, now_ns);
    /* The source may have gone back to the true time, or have stepped as another did. */
    for (uint32_t other = 0; other <= TW_CLOCK_OF_POLLS; other++)
        if (distance_ns(stamp + clock->offsets[other], now_ns) <= TW_SECOND_NS) {
            clock->offsets[source] = clock->offsets[other];
            return clock->readings_to_settle ? settle(clock, source, stamp, now_ns)
                                             : (int64_t)(stamp + clock->offsets[source]);
        }
    int64_t time_ns = (int64_t)(stamp + clock->offsets[source]);
    bool is_forward = time_ns > now_ns && time_ns <= LATEST_NS;
    clock->has_ignored_jump = is_forward && may_ignore && !clock->has_ignored_jump;
    if (is_forward && !clock->has_ignored_jump)
        return time_ns;
    clock->stepped_source = (uint8_t)source;
    clock->readings_to_settle = READINGS_TO_SETTLE;
    return bring_level(clock, source, stamp, now_ns);
}
