/* Takes the rows of any number of channels through their replicas, one at a time, and picks those
 * that a reader has selected. Its owner supplies the rows, the replicas and the names, each when it
 * is asked for. One thread at a time. */
#ifndef TW_HANDLER_PLAYBACK_H
#define TW_HANDLER_PLAYBACK_H

#include "handler/replica.h"

typedef struct tw_playback {
    tw_row *next, *end;
    tw_replica **replicas; /* by the rows' `channel` */
    uint32_t replica_count;
    /* Rows before `start_ns` are applied and not given. Rows from `end_ns` on are left out. */
    int64_t start_ns, end_ns;
    int64_t latest_ns; /* of the last row that had a time; at first, INT64_MIN + 1 */
    int64_t first_ns,
        last_ns;              /* the range of every event so far; at first, INT64_MAX and TW_NULL */
    uint64_t events_in_range; /* rows of any symbol */
    const tw_kept_book *changed; /* what the last row may have changed, or null */
} tw_playback;

typedef enum tw_playback_need {
    TW_NEEDS_NOTHING, /* `next` can be taken */
    TW_NEEDS_ROWS,
    TW_NEEDS_REPLICA, /* for the channel of `next` */
    TW_NEEDS_NAME     /* of the symbol of `next`; see tw_replica_name */
} tw_playback_need;

TW_INLINE tw_playback_need tw_playback_peek(const tw_playback *playback) {
    const tw_row *row = playback->next;
    if (TW_UNLIKELY(row == playback->end))
        return TW_NEEDS_ROWS;
    if (TW_UNLIKELY(row->channel >= playback->replica_count))
        return TW_NEEDS_REPLICA;
    return TW_UNLIKELY(tw_replica_needs_name(playback->replicas[row->channel], row))
               ? TW_NEEDS_NAME
               : TW_NEEDS_NOTHING;
}

/* Applies the next row and moves past it. Returns whether the reader is to be given it. */
bool tw_playback_take(tw_playback *playback);

/* Takes rows until something is needed, and gives none. */
tw_playback_need tw_playback_run(tw_playback *playback);

#endif
