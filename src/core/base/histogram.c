#include "base/histogram.h"

static unsigned bucket_shift(size_t bucket) {
    return bucket < 128 ? 0 : (unsigned)(bucket >> 6) - 1;
}

static uint64_t bucket_lower(size_t bucket) {
    unsigned shift = bucket_shift(bucket);
    return (uint64_t)(bucket - ((size_t)shift << 6)) << shift;
}

static uint64_t bucket_upper(size_t bucket) {
    return bucket_lower(bucket) + ((UINT64_C(1) << bucket_shift(bucket)) - 1);
}

/* Relaxed throughout: each figure stands alone. */
void tw_histogram_record_shared(tw_histogram *histogram, int64_t duration) {
    uint64_t value = (uint64_t)duration, max = TW_PEEK(histogram->max);
    while (value > max &&
           !atomic_compare_exchange_weak_explicit(&histogram->max, &max, value,
                                                  memory_order_relaxed, memory_order_relaxed)) {
    }
    tw_counter_add_shared(&histogram->buckets[tw_histogram_bucket(duration)], 1);
    if (atomic_fetch_add_explicit(&histogram->sum_low, value, memory_order_relaxed) > ~value)
        tw_counter_add_shared(&histogram->sum_high, 1);
}

void tw_histogram_withdraw(tw_histogram *histogram, int64_t duration) {
    uint64_t sum, max = TW_PEEK(histogram->max);
    size_t bucket = tw_histogram_bucket(duration);
    tw_counter_add(&histogram->buckets[bucket], UINT64_MAX);
    if (__builtin_sub_overflow(TW_PEEK(histogram->sum_low), (uint64_t)duration, &sum))
        tw_counter_add(&histogram->sum_high, UINT64_MAX);
    TW_POKE(histogram->sum_low, sum);
    if ((uint64_t)duration < max)
        return;
    while (bucket > 0 && TW_PEEK(histogram->buckets[bucket]) == 0)
        bucket--;
    TW_POKE(histogram->max, tw_min(max, bucket_upper(bucket)));
}

/* A bucket's middle is within 0.8% of everything in it. */
static uint64_t percentile(const tw_histogram *histogram, const tw_durations *summary,
                           uint64_t thousandths) {
    uint64_t rank = (uint64_t)(((tw_uint128)summary->count * thousandths + 999) / 1000), below = 0;
    for (size_t bucket = 0; rank < summary->count && bucket < TW_HISTOGRAM_BUCKETS; bucket++) {
        below += TW_PEEK(histogram->buckets[bucket]);
        if (below >= rank)
            return tw_min((bucket_lower(bucket) + bucket_upper(bucket)) / 2, summary->max);
    }
    return summary->max;
}

uint64_t tw_histogram_count(const tw_histogram *histogram) {
    uint64_t count = 0;
    size_t last = tw_histogram_bucket((int64_t)TW_PEEK(histogram->max));
    for (size_t bucket = 0; bucket <= last; bucket++)
        count += TW_PEEK(histogram->buckets[bucket]);
    return count;
}

size_t tw_histogram_read(const tw_histogram *histogram, tw_durations *summary, tw_bucket *buckets) {
    size_t used = 0;
    *summary = (tw_durations){.sum_low = TW_PEEK(histogram->sum_low),
                              .sum_high = TW_PEEK(histogram->sum_high),
                              .max = TW_PEEK(histogram->max)};
    for (size_t bucket = 0; bucket <= tw_histogram_bucket((int64_t)summary->max); bucket++) {
        uint64_t count = TW_PEEK(histogram->buckets[bucket]);
        summary->count += count;
        if (count && buckets)
            buckets[used] = (tw_bucket){bucket_upper(bucket), count};
        used += count != 0;
    }
    summary->p50 = percentile(histogram, summary, 500);
    summary->p90 = percentile(histogram, summary, 900);
    summary->p99 = percentile(histogram, summary, 990);
    summary->p999 = percentile(histogram, summary, 999);
    return used;
}
