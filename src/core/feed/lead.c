/* Measures how far the lines lead one another, on one number in 64.
 *
 * A sample is one word, so it is never torn: a tag for the number, the line that brought it first,
 * and the low bits of that stamp, which are enough for nine hours of difference. */
#include "feed/state.h"

enum {
    TIME_BITS = 46,
    LINE_BITS = 4,
    COMPARED = 15 /* in place of the line, once a second has brought the number */
};

_Static_assert(TW_FEED_MAX_LINES < COMPARED, "a line fits, and is not mistaken for the mark");

static uint64_t make_sample(uint64_t tag, uint64_t line, int64_t ts_recv) {
    return (tag << LINE_BITS | line) << TIME_BITS |
           ((uint64_t)ts_recv & ((UINT64_C(1) << TIME_BITS) - 1));
}

void tw_feed_session_sample(tw_feed_session *session, tw_feed_line *line, uint64_t first,
                            uint64_t count, int64_t ts_recv) {
    if (!tw_holds_sampled_number(first, count))
        return;
    uint64_t place = (first + TW_NUMBERS_PER_SAMPLE - 1) / TW_NUMBERS_PER_SAMPLE;
    _Atomic uint64_t *slot = &session->samples[place % TW_LEAD_SAMPLES];
    uint64_t tag = 1 + place / TW_LEAD_SAMPLES, ours = make_sample(tag, line->index, ts_recv);
    uint64_t seen = TW_PEEK(*slot), seen_line;
    bool is_second;
    do {
        seen_line = seen >> TIME_BITS & COMPARED;
        is_second = (seen ^ ours) >> (TIME_BITS + LINE_BITS) == 0;
        if (is_second && (seen_line == line->index || seen_line >= line->lane->line_count))
            return;
        /* Relaxed: the word is all that is shared. */
    } while (!atomic_compare_exchange_weak_explicit(
        slot, &seen, is_second ? make_sample(tag, COMPARED, 0) : ours, memory_order_relaxed,
        memory_order_relaxed));
    if (!is_second)
        return;
    /* The difference of the two stamps' low bits, with its sign. */
    int64_t lead_ns =
        (int64_t)((ours - seen) << (64 - TIME_BITS)) / (INT64_C(1) << (64 - TIME_BITS));
    tw_histogram_record_shared(lead_ns < 0 ? line->lead : line->lane->lines[seen_line].lead,
                               lead_ns < 0 ? -lead_ns : lead_ns);
}
