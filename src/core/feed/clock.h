/* An in-order channel's clock, which is made from stamps that cannot all be trusted.
 *
 * Each line stamps its own packets, and polls bring times too. Any of those clocks may be stepped,
 * or give one wild stamp. So each source has an offset that keeps it in step with the channel's
 * clock, and a step neither stops the timers nor cuts a wait short. */
#ifndef TW_FEED_CLOCK_H
#define TW_FEED_CLOCK_H

#include <stdatomic.h>

#include "base/compiler.h"
#include "tickweave/feed.h"

/* The source after the lines. */
#define TW_CLOCK_OF_POLLS TW_FEED_MAX_LINES

typedef struct tw_feed_clock {
    uint64_t offsets[TW_CLOCK_OF_POLLS + 1]; /* added to a source's stamps, modulo 2^64 */
    bool has_ignored_jump; /* the last jump forward was ignored, so the next is not */
    bool is_time_unknown;  /* of the stepped source's last packet */
    uint8_t stepped_source;
    uint8_t readings_to_settle; /* until it is 0, each must go to tw_feed_clock_follow_jump */
    /* The time of the last poll before the first packet. It is read and written without the lock,
     * and relaxed, since nothing else depends on it. */
    _Atomic int64_t early_poll_ns;
} tw_feed_clock;

/* With `may_ignore`, a first jump forward is taken for a step of that source's clock. */
int64_t tw_feed_clock_follow_jump(tw_feed_clock *clock, uint32_t source, int64_t stamp_ns,
                                  int64_t now_ns, bool may_ignore);

#endif
