#include "cache/judge.h"

TW_NOINLINE void tw_judge_count_eviction(tw_arbiter *arbiter) {
    const tw_ring *ring = &arbiter->ring;
    if (!tw_arbiter_remembers(arbiter, ring->next, ring->head - ring->capacity))
        return;
    tw_counter_add(&arbiter->capacity_evictions, 1);
    TW_POKE(arbiter->saturated, true);
}

TW_NOINLINE tw_outcome tw_judge_by_search(tw_arbiter *arbiter, const tw_tick *tick,
                                          tw_series *series, tw_region *region,
                                          tw_verdict *verdict) {
    tw_search search;
    tw_entry *twin = tw_ring_search(&arbiter->ring, tick, series->space,
                                    TW_PEEK(series->oldest_position), &search);
    if (twin) {
        tw_judge_expect_next(&arbiter->ring, region, twin, search.position);
        return tw_judge_drop(tick, twin, region, verdict);
    }
    if (search.expired) {
        search.expired->superseded = true;
        tw_counter_add(&arbiter->expired_repeats, 1);
        tw_histogram_record(arbiter->expired_lag,
                            tick->receipt_ns - TW_PEEK(search.expired->receipt_ns));
    }
    tw_judge_emit(arbiter, tick, series, region, tw_ring_scattered_slot(&arbiter->ring, tick),
                  verdict);
    tw_ring_link_one(&arbiter->ring);
    return TW_FIRST_ARRIVAL;
}
