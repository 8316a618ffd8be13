/* The hot path: judging one copy of a tick. Each tw_judge function needs the lock held. */
#ifndef TW_CACHE_JUDGE_H
#define TW_CACHE_JUDGE_H

#include "cache/state.h"

void tw_judge_count_eviction(tw_arbiter *arbiter);
tw_outcome tw_judge_by_search(tw_arbiter *arbiter, const tw_tick *tick, tw_series *series,
                              tw_region *region, tw_verdict *verdict);

/* Whether so many of the last `count` ticks needed the index that prefetching it will pay. */
TW_INLINE bool tw_judge_is_searching(const tw_arbiter *arbiter, size_t count) {
    return arbiter->ring.scattered_searches > count / 8;
}

TW_INLINE void tw_judge_expect_next(const tw_ring *ring, tw_region *region, tw_entry *entry,
                                    uint64_t position) {
    region->likely_twin = tw_ring_after(ring, entry);
    region->likely_position = position + 1;
}

TW_INLINE tw_outcome tw_judge_emit(tw_arbiter *arbiter, const tw_tick *tick, tw_series *series,
                                   tw_region *region, uint32_t *slot, tw_verdict *verdict) {
    tw_ring *ring = &arbiter->ring;
    /* A victim stamped more than a TTL ahead is as surely wild as one that far behind is dead. */
    uint64_t victim_age_ns = (uint64_t)(tick->receipt_ns - TW_PEEK(ring->next->receipt_ns));
    if (TW_UNLIKELY(victim_age_ns + (uint64_t)ring->ttl_ns < 2 * (uint64_t)ring->ttl_ns))
        tw_judge_count_eviction(arbiter);
    tw_ring_append(ring, tick, slot);
    region->likely_twin = ring->next;
    region->likely_position = ring->head;

    uint64_t number = TW_PEEK(arbiter->first_arrivals);
    TW_POKE(arbiter->winners[number & arbiter->winner_mask], tick->region);
    /* Release pairs with the acquire in health.c: it sees the entry that it counts. */
    atomic_store_explicit(&arbiter->first_arrivals, number + 1, memory_order_release);
    tw_counter_add(&region->first_arrivals, 1);
    if (verdict)
        *verdict = (tw_verdict){.outcome = TW_FIRST_ARRIVAL, .first_region = tick->region};
    tw_continuity_judge(series->space, tick, &arbiter->continuity, verdict);
    return TW_FIRST_ARRIVAL;
}

TW_INLINE tw_outcome tw_judge_drop(const tw_tick *tick, tw_entry *twin, tw_region *region,
                                   tw_verdict *verdict) {
    uint32_t earlier_regions = twin->regions;
    int64_t lag_ns = tick->receipt_ns - TW_PEEK(twin->receipt_ns);
    tw_outcome outcome = TW_CROSS_REGION_DUPLICATE;
    if (TW_UNLIKELY(earlier_regions >> tick->region & 1)) {
        outcome = TW_SAME_REGION_DUPLICATE;
        tw_counter_add(&region->same_region_duplicates, 1);
    } else {
        twin->regions = earlier_regions | UINT32_C(1) << tick->region;
        if (TW_LIKELY(lag_ns >= 0))
            tw_histogram_record(region->lag, lag_ns);
        else
            tw_counter_add(&region->inverted_arrivals, 1);
    }
    if (verdict)
        *verdict = (tw_verdict){.lag_ns = lag_ns,
                                .earlier_regions = earlier_regions,
                                .outcome = (uint8_t)outcome,
                                .first_region = twin->first_region};
    return outcome;
}

TW_INLINE bool tw_judge_is_likely_twin(const tw_ring *ring, const tw_region *region,
                                       const tw_series *series, const tw_tick *tick) {
    const tw_entry *entry = region->likely_twin;
    return tw_entry_matches(entry, tick) && !entry->superseded &&
           tw_ring_inside_ttl(ring, entry, tick->receipt_ns) &&
           ring->head - region->likely_position - 1 < ring->capacity &&
           region->likely_position >= TW_PEEK(series->oldest_position);
}

TW_INLINE tw_outcome tw_judge(tw_arbiter *arbiter, const tw_tick *tick, tw_verdict *verdict) {
    tw_series *series = &arbiter->series.nodes[tick->series];
    tw_region *region = &arbiter->regions[tick->region];
    tw_liveness_note(&arbiter->liveness, tick->region, tick->receipt_ns);
    if (tick->sequence_id > series->ceiling) {
        series->ceiling = tick->sequence_id;
        uint32_t *slot = TW_LIKELY(tw_continuity_is_advanced_by(series->space, tick->sequence_id))
                             ? tw_ring_ordered_slot(&arbiter->ring, tick, series->space)
                             : tw_ring_scattered_slot(&arbiter->ring, tick);
        return tw_judge_emit(arbiter, tick, series, region, slot, verdict);
    }
    if (TW_UNLIKELY(!tw_judge_is_likely_twin(&arbiter->ring, region, series, tick)))
        return tw_judge_by_search(arbiter, TW_TICK_COPY(tick), series, region, verdict);
    tw_entry *twin = region->likely_twin;
    tw_judge_expect_next(&arbiter->ring, region, twin, region->likely_position);
    return tw_judge_drop(tick, twin, region, verdict);
}

/* The region is opened last, since unlike a series it would show in health if the call failed. */
TW_INLINE int tw_judge_named(tw_arbiter *arbiter, const tw_name *region_name,
                             const tw_series_name *name, tw_tick *tick, tw_verdict *verdict) {
    if (TW_UNLIKELY(!region_name->text || tick->receipt_ns < 0))
        return TW_INVALID_ARGUMENT;
    tw_status status = tw_series_open(&arbiter->series, name, &tick->series);
    if (TW_UNLIKELY(status != TW_OK))
        return status;
    __builtin_prefetch(&arbiter->series.nodes[tick->series], 1);
    uint32_t region = tw_names_find(&arbiter->region_names, 0, *region_name);
    if (TW_UNLIKELY(region == TW_NO_NAME)) {
        uint32_t added;
        if ((status = tw_arbiter_add_region(arbiter, *region_name, &added)) != TW_OK)
            return status;
        region = added;
    }
    tick->region = (uint8_t)region;
    return (int)tw_judge(arbiter, tick, verdict);
}

/* The whole of tw_arbiter_ingest_named, for the Python binding to inline too. */
TW_INLINE int tw_lock_and_judge_named(tw_arbiter *arbiter, const tw_name *region,
                                      const tw_series_name *name, tw_tick *tick,
                                      tw_verdict *verdict) {
    tw_lock_acquire(&arbiter->lock);
    int result = tw_judge_named(arbiter, region, name, tick, verdict);
    tw_lock_release(&arbiter->lock);
    return result;
}

#endif
