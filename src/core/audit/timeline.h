/* What happened on a channel over time, in fixed memory. One thread at a time.
 *
 * Only bins in which something happened are kept, so a wild stamp costs one bin and no detail.
 * When they run out, every bin doubles in width. A number belongs to the time of its first copy. */
#ifndef TW_AUDIT_TIMELINE_H
#define TW_AUDIT_TIMELINE_H

#include "tickweave/base.h"

#define TW_TIMELINE_BINS 1024
#define TW_TIMELINE_LINES 32
#define TW_BURST_NS 1000000

/* A burst is counted exactly while stamps are out of order by fewer windows than this. */
#define TW_BURST_WINDOWS 64

typedef struct tw_microburst {
    uint64_t start_ns, count;
} tw_microburst;

typedef struct tw_time_bin {
    uint64_t key;     /* its start, shifted right by the timeline's `shift` */
    uint64_t missing; /* numbers that no line brought */
    tw_microburst peak;
} tw_time_bin;

typedef struct tw_line_bin {
    int64_t wins, brought;
} tw_line_bin;

typedef struct tw_time_series {
    uint32_t shift, bin_count, line_count;
    uint32_t recent; /* the bin last used */
    tw_microburst windows[TW_BURST_WINDOWS];
    tw_time_bin bins[TW_TIMELINE_BINS]; /* in order of time */
    tw_line_bin lines[TW_TIMELINE_LINES][TW_TIMELINE_BINS];
} tw_time_series;

/* The memory of bins and lines is not touched until they are used. */
void tw_time_series_init(tw_time_series *timeline);

/* In all of these, a line is below TW_TIMELINE_LINES, and a negative time counts as 0. */
void tw_time_series_add_first(tw_time_series *timeline, int64_t time_ns, uint8_t line,
                              uint32_t count);
void tw_time_series_add_copy(tw_time_series *timeline, int64_t first_ns, uint8_t line);
void tw_time_series_add_missing(tw_time_series *timeline, int64_t time_ns, uint64_t count);

/* Takes back one number (-1) or puts it in its new place (1). `lines` has a bit for each that
 * brought it. Bursts stay as they were first counted. */
void tw_time_series_amend(tw_time_series *timeline, int64_t first_ns, uint8_t winner,
                          uint32_t lines, int change);

#endif
