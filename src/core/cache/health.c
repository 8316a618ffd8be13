/* Reading an arbiter's telemetry. */
#include "cache/state.h"

enum {
    ENTRIES_PER_LOCK = 1024
};

uint32_t tw_arbiter_region_count(const tw_arbiter *arbiter) {
    /* Acquire pairs with the release in tw_arbiter_add_region. */
    return atomic_load_explicit(&arbiter->region_count, memory_order_acquire);
}

tw_name tw_arbiter_region_name(const tw_arbiter *arbiter, uint8_t region) {
    return region < tw_arbiter_region_count(arbiter) ? arbiter->regions[region].name : (tw_name){0};
}

tw_status tw_arbiter_region_health(const tw_arbiter *arbiter, uint8_t id, int64_t now_ns,
                                   tw_region_health *health) {
    if (id >= tw_arbiter_region_count(arbiter) || now_ns < 0)
        return TW_INVALID_ARGUMENT;
    const tw_region *region = &arbiter->regions[id];
    health->first_arrivals = TW_PEEK(region->first_arrivals);
    health->same_region_duplicates = TW_PEEK(region->same_region_duplicates);
    health->inverted_arrivals = TW_PEEK(region->inverted_arrivals);
    health->cross_region_duplicates = tw_histogram_count(region->lag) + health->inverted_arrivals;
    tw_liveness_read(&arbiter->liveness, id, now_ns, health);
    return TW_OK;
}

void tw_arbiter_read_counters(const tw_arbiter *arbiter, tw_arbiter_counters *counters) {
    *counters = (tw_arbiter_counters){
        .latest_receipt_ns = TW_PEEK(arbiter->liveness.latest_ns),
        .first_arrivals = TW_PEEK(arbiter->first_arrivals),
        .capacity_evictions = TW_PEEK(arbiter->capacity_evictions),
        .expired_repeats = TW_PEEK(arbiter->expired_repeats),
        .gaps = TW_PEEK(arbiter->continuity.gaps),
        .missing = TW_PEEK(arbiter->continuity.missing),
        .out_of_order = TW_PEEK(arbiter->continuity.out_of_order),
        .retracted_jumps = TW_PEEK(arbiter->continuity.retracted_jumps),
        .saturated = TW_PEEK(arbiter->saturated),
    };
}

/* A writer may overtake this read, which then counts a newer win in place of an older one. */
void tw_arbiter_rolling_wins(const tw_arbiter *arbiter, uint32_t wins[TW_MAX_REGIONS]) {
    uint64_t end = TW_PEEK(arbiter->first_arrivals);
    memset(wins, 0, TW_MAX_REGIONS * sizeof *wins);
    for (uint64_t number = end - tw_min(end, arbiter->win_rate_window); number < end; number++)
        wins[TW_PEEK(arbiter->winners[number & arbiter->winner_mask])]++;
}

int tw_arbiter_region_lag(const tw_arbiter *arbiter, uint8_t region, tw_durations *lag,
                          tw_bucket *buckets) {
    if (region >= tw_arbiter_region_count(arbiter))
        return TW_INVALID_ARGUMENT;
    return (int)tw_histogram_read(arbiter->regions[region].lag, lag, buckets);
}

void tw_arbiter_expired_lag(const tw_arbiter *arbiter, tw_durations *lag) {
    tw_histogram_read(arbiter->expired_lag, lag, NULL);
}

/* The median stamp of three neighbouring entries, the newest of which has this age. */
static int64_t steady_stamp(const tw_ring *ring, uint64_t age) {
    int64_t first = tw_ring_at_age(ring, age)->receipt_ns;
    int64_t second = tw_ring_at_age(ring, age + 1)->receipt_ns;
    int64_t third = tw_ring_at_age(ring, age + 2)->receipt_ns;
    int64_t low = first < second ? first : second, high = tw_later(first, second);
    return tw_later(low, high < third ? high : third);
}

int64_t tw_arbiter_time_to_fill(tw_arbiter *arbiter, uint32_t count) {
    const tw_ring *ring = &arbiter->ring;
    int64_t duration_ns = TW_NO_TIME;
    tw_lock_acquire(&arbiter->lock);
    if (count > 3 &&
        count <= tw_min(ring->capacity, ring->head - arbiter->series.oldest_position)) {
        int64_t between_ns = tw_later(steady_stamp(ring, 1) - steady_stamp(ring, count - 2), 0);
        tw_uint128 scaled_ns = (tw_uint128)between_ns * count / (count - 3);
        duration_ns = scaled_ns > INT64_MAX ? INT64_MAX : (int64_t)scaled_ns;
    }
    tw_lock_release(&arbiter->lock);
    return duration_ns;
}

/* Counts from the newest entry back, so it ends however fast new ones arrive. */
uint32_t tw_arbiter_count_live(tw_arbiter *arbiter, int64_t now_ns) {
    const tw_ring *ring = &arbiter->ring;
    uint32_t live = 0;
    uint64_t end = UINT64_MAX, oldest;
    do {
        tw_lock_acquire_politely(&arbiter->lock);
        oldest = tw_max(ring->head - ring->capacity, arbiter->series.oldest_position);
        end = tw_min(end, ring->head);
        for (uint64_t stop = tw_max(oldest, end - ENTRIES_PER_LOCK); end > stop; end--) {
            const tw_entry *entry = tw_ring_at_age(ring, ring->head - (end - 1));
            live += tw_ring_inside_ttl(ring, entry, tw_later(now_ns, 0)) &&
                    tw_arbiter_remembers(arbiter, entry, end - 1);
        }
        tw_lock_release(&arbiter->lock);
    } while (end > oldest);
    return live;
}
