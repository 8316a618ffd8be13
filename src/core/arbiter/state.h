/* The arbiter's state. The lock guards all of it; the atomic fields may also be read without. */
#ifndef TW_ARBITER_STATE_H
#define TW_ARBITER_STATE_H

#include "arbiter/holes.h"
#include "arbiter/liveness.h"
#include "arbiter/ring.h"
#include "arbiter/series.h"
#include "base/histogram.h"
#include "base/lock.h"

typedef struct tw_region {
    /* The entry after this region's last tick, where its next duplicate most likely is. */
    _Alignas(TW_ALIGNMENT) tw_entry *likely_twin;
    uint64_t likely_position;
    uint64_t *progress; /* in each space, by the space's node */
    tw_counter first_arrivals, same_region_duplicates, inverted_arrivals;
    tw_histogram *lag; /* its count is the cross-region duplicates that were not inverted */
    tw_counter duplicates_without_twin; /* known by id alone, or dropped as conflicts */
    bool is_beyond_cache;               /* the twin of its last duplicate had left the cache */
    tw_name name;
} tw_region;

struct tw_arbiter {
    tw_lock lock;
    _Atomic uint32_t region_count;
    uint32_t win_rate_window;
    _Atomic uint8_t *winners; /* the region of each recent first arrival, by its number */
    uint64_t winner_mask;
    tw_counter first_arrivals;
    tw_ring ring;
    tw_series_table series;
    tw_names region_names;
    tw_liveness liveness;
    tw_region regions[TW_MAX_REGIONS];

    tw_holes holes;
    tw_past_numbering *past_numberings; /* a ring */
    uint32_t past_capacity, newest_past_numbering;
    uint32_t newest_serial;
    uint64_t *progress_tables; /* of every region, unless there is an allocator */
    tw_allocator allocator;
    tw_counter gaps, missing, out_of_order, retracted_jumps, conflicts, restarts;
    tw_counter capacity_evictions, expired_repeats;
    _Atomic bool saturated;
    tw_histogram *region_lags, *expired_lag;
};

/* For the binding, which guards it across a fork. */
TW_INLINE tw_lock *tw_arbiter_lock(tw_arbiter *arbiter) {
    return &arbiter->lock;
}

TW_INLINE void tw_arbiter_lay_out_regions(tw_names *names, tw_layout *layout, uint64_t seed) {
    tw_names_lay_out(names, layout, TW_MAX_REGIONS, TW_MAX_REGIONS * TW_MAX_TEXT_LENGTH, seed);
}

/* Opens a region and a series, or neither. The caller holds the lock. */
tw_status tw_arbiter_add_names(tw_arbiter *arbiter, tw_name region_name, const tw_series_name *name,
                               uint32_t *region, uint32_t *series);

/* These three need the lock too. The first adds a series that is not in the table. */
tw_status tw_arbiter_add_series(tw_arbiter *arbiter, const tw_series_name *name, uint32_t *series);
void tw_arbiter_sweep_if_due(tw_arbiter *arbiter);
void tw_arbiter_forget_progress(tw_arbiter *arbiter, uint32_t node);

/* The newest entry that is filed under this id, in one numbering or, if that is null, in any. */
tw_entry *tw_arbiter_entry_by_id(tw_arbiter *arbiter, const tw_space *space, uint64_t id,
                                 const tw_numbering *numbering);

/* Finds the series or adds it. Copies go out of line, so that the originals can stay in registers.
 */
TW_INLINE tw_status tw_arbiter_find_or_add_series(tw_arbiter *arbiter, const tw_series_name *name,
                                                  uint32_t *series) {
    if (TW_LIKELY(tw_series_find(&arbiter->series, name, series)))
        return TW_OK;
    uint32_t added;
    tw_status status = tw_arbiter_add_series(
        arbiter, &(tw_series_name){name->symbol, name->stream, name->channel, name->session},
        &added);
    *series = added;
    return status;
}

TW_INLINE uint32_t tw_arbiter_new_serial(tw_arbiter *arbiter) {
    arbiter->newest_serial += 1u + (arbiter->newest_serial == UINT32_MAX);
    return arbiter->newest_serial;
}

/* Whether the entry at this position exists and no reset has forgotten it. */
TW_INLINE bool tw_arbiter_remembers(const tw_arbiter *arbiter, const tw_entry *entry,
                                    uint64_t position) {
    return position >= TW_PEEK(arbiter->series.oldest_position) &&
           position >= TW_PEEK(arbiter->series.nodes[tw_entry_series(entry)].oldest_position);
}

#endif
