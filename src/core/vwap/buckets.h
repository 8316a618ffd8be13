/* One-second buckets, for all symbols together.
 *
 * A ring has a place for each second of the longest window, and each place lists the buckets of the
 * symbols that traded then. So memory follows the trading, and buckets are written and later read
 * in order, which costs the same however long the window is. */
#ifndef TW_VWAP_BUCKETS_H
#define TW_VWAP_BUCKETS_H

#include "base/memory.h"
#include "vwap/sums.h"

enum {
    TW_BUCKETS_PER_BLOCK = 15
};

typedef struct tw_second_bucket {
    tw_sums sums;
    uint32_t symbol;
} tw_second_bucket;

typedef struct tw_bucket_block {
    _Alignas(32) struct tw_bucket_block *next;
    uint32_t count;
    int64_t second; /* only while the block is set aside */
    _Alignas(32) tw_second_bucket buckets[TW_BUCKETS_PER_BLOCK];
} tw_bucket_block;

typedef struct tw_block_list {
    tw_bucket_block *first, *last;
} tw_block_list;

typedef struct tw_buckets {
    tw_block_list *seconds;
    uint64_t second_mask;
    tw_second_bucket *owed_to, nobody; /* see tw_buckets_add_soon */
    tw_sums owed;
    tw_block_list aside; /* seconds that have left the windows, but may have to come back */
    tw_bucket_block *spare;
    struct tw_block_slab *slabs;
    tw_bucket_block *unused, *unused_end; /* of the newest slab, and not yet touched */
    uint64_t block_count;                 /* in use or spare */
    tw_allocator allocator;
} tw_buckets;

void tw_buckets_lay_out(tw_buckets *buckets, tw_layout *layout, uint32_t seconds,
                        tw_allocator allocator);
void tw_buckets_destroy(tw_buckets *buckets);

/* Appends an empty block to the list, and returns it: null if there is no memory. */
tw_bucket_block *tw_buckets_extend(tw_buckets *buckets, tw_block_list *list);

/* Adds each of the second's buckets to its symbol's place in `sums`. */
void tw_buckets_add_up(const tw_buckets *buckets, int64_t second, tw_sums *sums);
void tw_buckets_drop(tw_buckets *buckets, int64_t second);

/* Takes a second out of the ring, and keeps its buckets. */
void tw_buckets_set_aside(tw_buckets *buckets, int64_t second);

/* An empty bucket for a second that is set aside. Null if there is no memory. */
tw_second_bucket *tw_buckets_open_aside(tw_buckets *buckets, int64_t second, uint32_t symbol);

/* Puts what was set aside back in the ring if it is from `first` to `last`, and drops the rest. A
 * later second becomes part of `last`. */
void tw_buckets_bring_back(tw_buckets *buckets, int64_t first, int64_t last);
void tw_buckets_drop_aside(tw_buckets *buckets);

TW_INLINE tw_block_list *tw_buckets_of(const tw_buckets *buckets, int64_t second) {
    return &buckets->seconds[(uint64_t)second & buckets->second_mask];
}

/* Adds to a bucket one call later, by when its memory has arrived. */
TW_INLINE void tw_buckets_add_soon(tw_buckets *buckets, tw_second_bucket *bucket, tw_sums sums) {
    __builtin_prefetch(bucket, 1);
    tw_sums_add(&buckets->owed_to->sums, buckets->owed);
    buckets->owed_to = bucket;
    buckets->owed = sums;
}

/* Call it before buckets are read or dropped. */
TW_INLINE void tw_buckets_settle(tw_buckets *buckets) {
    tw_buckets_add_soon(buckets, &buckets->nobody, (tw_sums){0});
}

/* An empty bucket, which stays put until its second is dropped. Null if there is no memory. */
TW_INLINE tw_second_bucket *tw_buckets_open(tw_buckets *buckets, int64_t second, uint32_t symbol) {
    tw_block_list *list = tw_buckets_of(buckets, second);
    tw_bucket_block *block = list->last;
    if (TW_UNLIKELY(!block || block->count == TW_BUCKETS_PER_BLOCK) &&
        !(block = tw_buckets_extend(buckets, list)))
        return NULL;
    tw_second_bucket *bucket = &block->buckets[block->count++];
    *bucket = (tw_second_bucket){.symbol = symbol};
    return bucket;
}

#endif
