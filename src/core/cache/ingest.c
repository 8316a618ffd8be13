/* The hot path: judging one copy of a tick. */
#include "cache/state.h"

enum {
    TICKS_PER_LOCK = 256,
    PREFETCH_DISTANCE = 16
};

TW_NOINLINE static void count_eviction(tw_arbiter *arbiter) {
    const tw_ring *ring = &arbiter->ring;
    if (!tw_arbiter_remembers(arbiter, ring->next, ring->head - ring->capacity))
        return;
    tw_counter_add(&arbiter->capacity_evictions, 1);
    TW_POKE(arbiter->saturated, true);
}

TW_INLINE void expect_next(const tw_ring *ring, tw_region *region, tw_entry *entry,
                           uint64_t position) {
    region->likely_twin = tw_ring_after(ring, entry);
    region->likely_position = position + 1;
}

TW_INLINE tw_outcome emit(tw_arbiter *arbiter, const tw_tick *tick, tw_series *series,
                          tw_region *region, tw_verdict *verdict) {
    tw_ring *ring = &arbiter->ring;
    /* A victim stamped more than a TTL ahead is as surely wild as one that far behind is dead. */
    uint64_t victim_age_ns = (uint64_t)(tick->receipt_ns - ring->next->receipt_ns);
    if (TW_UNLIKELY(victim_age_ns + (uint64_t)ring->ttl_ns < 2 * (uint64_t)ring->ttl_ns))
        count_eviction(arbiter);
    tw_ring_append(ring, tick);
    region->likely_twin = ring->next;
    region->likely_position = ring->head;

    uint64_t number = TW_PEEK(arbiter->first_arrivals);
    TW_POKE(arbiter->winners[number & arbiter->winner_mask], tick->region);
    TW_POKE(arbiter->first_arrivals, number + 1);
    tw_counter_add(&region->first_arrivals, 1);
    if (verdict)
        *verdict = (tw_verdict){.outcome = TW_FIRST_ARRIVAL, .first_region = tick->region};
    tw_continuity_judge(series->space, tick, &arbiter->continuity, verdict);
    return TW_FIRST_ARRIVAL;
}

TW_INLINE tw_outcome drop(const tw_tick *tick, tw_entry *twin, tw_region *region,
                          tw_verdict *verdict) {
    uint32_t earlier_regions = twin->regions;
    int64_t lag_ns = tick->receipt_ns - twin->receipt_ns;
    tw_outcome outcome = TW_CROSS_REGION_DUPLICATE;
    if (TW_UNLIKELY(earlier_regions >> tick->region & 1)) {
        outcome = TW_SAME_REGION_DUPLICATE;
        tw_counter_add(&region->same_region_duplicates, 1);
    } else {
        twin->regions = earlier_regions | UINT32_C(1) << tick->region;
        tw_counter_add(&region->cross_region_duplicates, 1);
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

TW_NOINLINE static tw_outcome judge_by_search(tw_arbiter *arbiter, const tw_tick *tick,
                                              tw_series *series, tw_region *region,
                                              tw_verdict *verdict) {
    tw_search search;
    tw_entry *twin = tw_ring_search(&arbiter->ring, tick, series->oldest_position, &search);
    arbiter->searches++;
    if (twin) {
        expect_next(&arbiter->ring, region, twin, search.position);
        return drop(tick, twin, region, verdict);
    }
    if (search.expired) {
        search.expired->superseded = true;
        tw_counter_add(&arbiter->expired_repeats, 1);
        tw_histogram_record(arbiter->expired_lag, tick->receipt_ns - search.expired->receipt_ns);
    }
    emit(arbiter, tick, series, region, verdict);
    tw_ring_link_one(&arbiter->ring);
    return TW_FIRST_ARRIVAL;
}

TW_INLINE bool is_likely_twin(const tw_ring *ring, const tw_region *region, const tw_series *series,
                              const tw_tick *tick) {
    const tw_entry *entry = region->likely_twin;
    return tw_entry_matches(entry, tick) && !entry->superseded &&
           tw_ring_inside_ttl(ring, entry, tick->receipt_ns) &&
           ring->head - region->likely_position - 1 < ring->capacity &&
           region->likely_position >= series->oldest_position;
}

TW_INLINE tw_outcome judge(tw_arbiter *arbiter, const tw_tick *tick, tw_verdict *verdict) {
    tw_series *series = &arbiter->series.nodes[tick->series];
    tw_region *region = &arbiter->regions[tick->region];
    tw_liveness_note(&arbiter->liveness, tick->region, tick->receipt_ns);
    if (tick->sequence_id > series->ceiling) {
        series->ceiling = tick->sequence_id;
        return emit(arbiter, tick, series, region, verdict);
    }
    if (TW_UNLIKELY(!is_likely_twin(&arbiter->ring, region, series, tick)))
        return judge_by_search(arbiter, tick, series, region, verdict);
    tw_entry *twin = region->likely_twin;
    expect_next(&arbiter->ring, region, twin, region->likely_position);
    return drop(tick, twin, region, verdict);
}

TW_INLINE bool is_valid(const tw_arbiter *arbiter, const tw_tick *tick) {
    return tick->series < arbiter->series.names.count &&
           tick->region < arbiter->region_names.count && tick->receipt_ns >= 0;
}

int tw_arbiter_ingest(tw_arbiter *arbiter, const tw_tick *tick, tw_verdict *verdict) {
    tw_lock_acquire(&arbiter->lock);
    int result = TW_LIKELY(is_valid(arbiter, tick)) ? (int)judge(arbiter, tick, verdict)
                                                    : TW_INVALID_ARGUMENT;
    tw_lock_release(&arbiter->lock);
    return result;
}

/* The region is opened last, since unlike a series it would show in health if the call failed. */
TW_INLINE int judge_named(tw_arbiter *arbiter, const tw_name *region_name,
                          const tw_series_name *name, tw_tick *tick, tw_verdict *verdict) {
    if (TW_UNLIKELY(!region_name->text || tick->receipt_ns < 0))
        return TW_INVALID_ARGUMENT;
    tw_status status = tw_series_open(&arbiter->series, name, &tick->series);
    if (TW_UNLIKELY(status != TW_OK))
        return status;
    uint32_t region = tw_names_find(&arbiter->region_names, 0, *region_name);
    if (TW_UNLIKELY(region == TW_NO_NAME)) {
        uint32_t added;
        if ((status = tw_arbiter_add_region(arbiter, *region_name, &added)) != TW_OK)
            return status;
        region = added;
    }
    tick->region = (uint8_t)region;
    return (int)judge(arbiter, tick, verdict);
}

int tw_arbiter_ingest_named(tw_arbiter *arbiter, const tw_name *region, const tw_series_name *name,
                            tw_tick *tick, tw_verdict *verdict) {
    tw_lock_acquire(&arbiter->lock);
    int result = judge_named(arbiter, region, name, tick, verdict);
    tw_lock_release(&arbiter->lock);
    return result;
}

TW_INLINE size_t judge_run(tw_arbiter *arbiter, const tw_tick *ticks, size_t count,
                           uint8_t *outcomes, tw_verdict *verdicts, bool prefetch) {
    for (size_t index = 0; index < count; index++) {
        if (prefetch && index + PREFETCH_DISTANCE < count)
            __builtin_prefetch(tw_ring_slot(&arbiter->ring, &ticks[index + PREFETCH_DISTANCE]), 1);
        if (TW_UNLIKELY(!is_valid(arbiter, &ticks[index])))
            return index;
        outcomes[index] =
            (uint8_t)judge(arbiter, &ticks[index], verdicts ? &verdicts[index] : NULL);
    }
    return count;
}

size_t tw_arbiter_ingest_batch(tw_arbiter *arbiter, const tw_tick *ticks, size_t count,
                               uint8_t *outcomes, tw_verdict *verdicts) {
    size_t done = 0;
    while (done < count) {
        size_t run = tw_min(count - done, TICKS_PER_LOCK), judged;
        tw_lock_acquire_politely(&arbiter->lock);
        bool prefetch = arbiter->searches > run / 8;
        arbiter->searches = 0;
        if (verdicts || prefetch)
            judged = judge_run(arbiter, ticks + done, run, outcomes + done,
                               verdicts ? verdicts + done : NULL, prefetch);
        else
            judged = judge_run(arbiter, ticks + done, run, outcomes + done, NULL, false);
        tw_lock_release(&arbiter->lock);
        done += judged;
        if (judged < run)
            break;
    }
    return done;
}

tw_status tw_arbiter_heartbeat(tw_arbiter *arbiter, uint8_t region, int64_t receipt_ns) {
    if (region >= tw_arbiter_region_count(arbiter) || receipt_ns < 0)
        return TW_INVALID_ARGUMENT;
    tw_lock_acquire(&arbiter->lock);
    tw_liveness_note(&arbiter->liveness, region, receipt_ns);
    tw_lock_release(&arbiter->lock);
    return TW_OK;
}
