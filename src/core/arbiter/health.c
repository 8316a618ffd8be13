/* Reading an arbiter's telemetry. */
#include "arbiter/state.h"

uint32_t tw_arbiter_region_count(const tw_arbiter *arbiter) {
    /* Acquire pairs with the release in add_region. */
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
    health->cross_region_duplicates = tw_histogram_count(region->lag) + health->inverted_arrivals +
                                      TW_PEEK(region->duplicates_without_twin);
    tw_liveness_read(&arbiter->liveness, id, now_ns, health);
    return TW_OK;
}

void tw_arbiter_read_counters(const tw_arbiter *arbiter, tw_arbiter_counters *counters) {
    *counters = (tw_arbiter_counters){
        .latest_receipt_ns = TW_PEEK(arbiter->liveness.latest_ns),
        .first_arrivals = TW_PEEK(arbiter->first_arrivals),
        .capacity_evictions = TW_PEEK(arbiter->capacity_evictions),
        .expired_repeats = TW_PEEK(arbiter->expired_repeats),
        .gaps = TW_PEEK(arbiter->gaps),
        .missing = TW_PEEK(arbiter->missing),
        .out_of_order = TW_PEEK(arbiter->out_of_order),
        .retracted_jumps = TW_PEEK(arbiter->retracted_jumps),
        .conflicts = TW_PEEK(arbiter->conflicts),
        .restarts = TW_PEEK(arbiter->restarts),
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

/* The ring's own cursor is the lock holder's, so readers work it out from the arrivals. */
static uint64_t read_head(const tw_arbiter *arbiter) {
    /* Acquire pairs with the release in tw_judge_emit. */
    return TW_RING_FIRST_POSITION +
           atomic_load_explicit(&arbiter->first_arrivals, memory_order_acquire);
}

static uint64_t read_oldest(const tw_arbiter *arbiter, uint64_t head) {
    return tw_max(head - arbiter->ring.capacity, TW_PEEK(arbiter->series.oldest_position));
}

static tw_entry *entry_at(const tw_ring *ring, uint64_t position) {
    return &ring->entries[(position - TW_RING_FIRST_POSITION) % ring->capacity];
}

/* The median stamp of the three entries from this position. */
static int64_t steady_stamp(const tw_ring *ring, uint64_t position) {
    int64_t first = TW_PEEK(entry_at(ring, position)->receipt_ns);
    int64_t second = TW_PEEK(entry_at(ring, position + 1)->receipt_ns);
    int64_t third = TW_PEEK(entry_at(ring, position + 2)->receipt_ns);
    int64_t low = first < second ? first : second, high = tw_later(first, second);
    return tw_later(low, high < third ? high : third);
}

int64_t tw_arbiter_time_to_fill(const tw_arbiter *arbiter, uint32_t count) {
    uint64_t head = read_head(arbiter);
    if (count <= 3 || read_oldest(arbiter, head) + count > head)
        return TW_NO_TIME;
    int64_t between_ns =
        steady_stamp(&arbiter->ring, head - 3) - steady_stamp(&arbiter->ring, head - count);
    if (read_oldest(arbiter, read_head(arbiter)) + count > head) /* overwritten as it was read */
        return TW_NO_TIME;
    tw_uint128 scaled_ns = (tw_uint128)tw_later(between_ns, 0) * count / (count - 3);
    return scaled_ns > INT64_MAX ? INT64_MAX : (int64_t)scaled_ns;
}

/* An entry overwritten during the count is counted in place of the one that it replaced. */
uint32_t tw_arbiter_count_live(const tw_arbiter *arbiter, int64_t now_ns) {
    const tw_ring *ring = &arbiter->ring;
    uint64_t head = read_head(arbiter), position = read_oldest(arbiter, head);
    uint32_t live = 0;
    for (tw_entry *entry = entry_at(ring, position); position < head; position++) {
        live += tw_ring_inside_ttl(ring, entry, tw_later(now_ns, 0)) &&
                tw_arbiter_remembers(arbiter, entry, position);
        entry = tw_ring_after(ring, entry);
    }
    return live;
}
