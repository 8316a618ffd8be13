/* The sequence tracker: grants each number of a feed exactly once, across threads.
 *
 * A tw_sequence is one numbering: one session of one channel. A tw_tracker is a directory of them.
 *
 * Threads. Any number of threads may call any function at once, tw_*_destroy excepted. Granting or
 * refusing a number inside the window is lock-free. A short lock is taken for a sequence's first
 * two grants, for numbers outside the window, and to record a gap as it leaves the window; only
 * that last step can allocate. */
#ifndef TICKWEAVE_TRACKER_H
#define TICKWEAVE_TRACKER_H

#include "tickweave/base.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_MAX_SEQUENCE_NUMBER INT64_MAX
#define TW_MAX_WINDOW (1 << 24)
#define TW_MAX_CLAIM (1 << 20)
#define TW_MAX_GAPS (1 << 26)
#define TW_MAX_SEQUENCES 65536

typedef enum tw_sequence_status {
    TW_IN_ORDER,  /* granted: the next number */
    TW_AFTER_GAP, /* granted, leaving numbers missing below it */
    TW_LATE_FILL, /* granted: it was missing */
    TW_DUPLICATE,
    TW_TOO_OLD /* refused: behind the window, and in no open gap */
} tw_sequence_status;

typedef struct tw_sequence_config {
    uint32_t window;
    uint32_t max_gaps; /* open gaps kept behind the window; past it the oldest is abandoned */
    bool trust_jumps;  /* the caller vouches for its numbers: no jump is provisional, and a number
                          any distance below the first is a late fill */
    tw_allocator allocator; /* grows the gap list; with none, room for `max_gaps` is laid out */
} tw_sequence_config;

typedef struct tw_range {
    uint64_t first, count;
} tw_range;

/* Both ends are missing. `ts_recv` is when the gap came to light. */
typedef struct tw_gap {
    uint64_t first, last;
    int64_t ts_recv;
} tw_gap;

typedef struct tw_sequence_counters {
    uint64_t too_old;
    uint64_t retracted_jumps;
    uint64_t abandoned_gaps;
    uint64_t missing; /* numbers in open or abandoned gaps, but not before a provisional jump */
} tw_sequence_counters;

typedef struct tw_sequence tw_sequence;

/* The bytes a sequence needs, or 0 if a setting is out of range. */
size_t tw_sequence_size(const tw_sequence_config *config);
tw_status tw_sequence_init(void *memory, size_t size, const tw_sequence_config *config,
                           tw_sequence **sequence);
/* Returns what the allocator gave. The caller then frees `memory`. */
void tw_sequence_destroy(tw_sequence *sequence);

/* Asks for one number. Returns a tw_sequence_status, or TW_OUT_OF_RANGE. Lock-free, as above. */
int tw_sequence_observe(tw_sequence *sequence, uint64_t number, int64_t ts_recv);

/* Asks for `count` numbers from `first`. `*part_count` gives the room in `parts`, which must be at
 * least (count + 1) / 2, and returns how many runs of new numbers were written. The status is that
 * of the first new number. Lock-free, as above. */
int tw_sequence_claim(tw_sequence *sequence, uint64_t first, uint32_t count, int64_t ts_recv,
                      tw_range *parts, size_t *part_count);

/* Notes that every number below `next` has been sent, which exposes a lost tail. Locks. */
tw_status tw_sequence_heartbeat(tw_sequence *sequence, uint64_t next, int64_t ts_recv);

/* Lists the open gaps in order, as if the input ended now. Returns how many there are, which may
 * be more than `capacity`. Locks. */
size_t tw_sequence_gaps(tw_sequence *sequence, tw_gap *gaps, size_t capacity);

/* Takes no lock and delays no grant. It reads the whole window. */
void tw_sequence_read_counters(const tw_sequence *sequence, tw_sequence_counters *counters);

typedef struct tw_tracker tw_tracker;

/* The tracker takes each sequence's memory from the configuration's allocator. */
size_t tw_tracker_size(const tw_sequence_config *config);
tw_status tw_tracker_init(void *memory, size_t size, const tw_sequence_config *config,
                          tw_tracker **tracker);
void tw_tracker_destroy(tw_tracker *tracker);

/* Finds or makes the sequence of a channel and an optional session. It lasts until it is forgotten,
 * so look it up once. Locks. */
tw_status tw_tracker_open(tw_tracker *tracker, tw_name channel, tw_name session,
                          tw_sequence **sequence);

/* Frees the sequence and its names, if there is one. No thread may still be using them. Locks. */
tw_status tw_tracker_forget(tw_tracker *tracker, tw_name channel, tw_name session);

/* The `index`th sequence opened, with its names, or null past the last. Locks. */
tw_sequence *tw_tracker_at(tw_tracker *tracker, size_t index, tw_name *channel, tw_name *session);

#ifdef __cplusplus
}
#endif
#endif
