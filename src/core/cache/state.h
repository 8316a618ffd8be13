/* The arbiter's state. The lock guards all of it; the atomic fields may also be read without. */
#ifndef TW_CACHE_STATE_H
#define TW_CACHE_STATE_H

#include "base/histogram.h"
#include "base/lock.h"
#include "cache/liveness.h"
#include "cache/ring.h"
#include "cache/series.h"

typedef struct tw_region {
    /* The entry after this region's last tick, where its next duplicate most likely is. */
    _Alignas(TW_ALIGNMENT) tw_entry *likely_twin;
    uint64_t likely_position;
    tw_counter first_arrivals, same_region_duplicates, inverted_arrivals;
    tw_histogram *lag; /* its count is the cross-region duplicates that were not inverted */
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

    tw_continuity_counters continuity;
    tw_counter capacity_evictions, expired_repeats;
    _Atomic bool saturated;
    tw_histogram *region_lags, *expired_lag;
};

TW_INLINE void tw_arbiter_lay_out_regions(tw_names *names, tw_layout *layout, uint64_t seed) {
    tw_names_lay_out(names, layout, TW_MAX_REGIONS, TW_MAX_REGIONS * TW_MAX_TEXT_LENGTH, seed);
}

/* Adds a region whose name is not in the table. The caller holds the lock. */
tw_status tw_arbiter_add_region(tw_arbiter *arbiter, tw_name name, uint32_t *region);

/* Whether the entry at this position exists and no reset has forgotten it. */
TW_INLINE bool tw_arbiter_remembers(const tw_arbiter *arbiter, const tw_entry *entry,
                                    uint64_t position) {
    return position >= TW_PEEK(arbiter->series.oldest_position) &&
           position >= TW_PEEK(arbiter->series.nodes[tw_entry_series(entry)].oldest_position);
}

#endif
