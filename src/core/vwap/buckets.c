#include "vwap/buckets.h"

enum {
    BLOCKS_PER_SLAB = 127
};

typedef struct tw_block_slab {
    _Alignas(TW_ALIGNMENT) tw_bucket_block blocks[BLOCKS_PER_SLAB];
    struct tw_block_slab *next;
} tw_block_slab;

void tw_buckets_lay_out(tw_buckets *buckets, tw_layout *layout, uint32_t seconds,
                        tw_allocator allocator) {
    uint64_t places = tw_power_of_two(seconds);
    *buckets = (tw_buckets){.second_mask = places - 1, .allocator = allocator};
    buckets->seconds = tw_layout_take(layout, places, sizeof *buckets->seconds);
}

void tw_buckets_destroy(tw_buckets *buckets) {
    while (buckets->slabs) {
        tw_block_slab *slab = buckets->slabs;
        buckets->slabs = slab->next;
        tw_release(&buckets->allocator, slab);
    }
}

TW_COLD static bool add_slab(tw_buckets *buckets) {
    tw_block_slab *slab = tw_allocate(&buckets->allocator, sizeof *slab);
    if (!slab)
        return false;
    slab->next = buckets->slabs;
    buckets->slabs = slab;
    buckets->block_count += BLOCKS_PER_SLAB;
    for (size_t index = BLOCKS_PER_SLAB; index--;) {
        slab->blocks[index].next = buckets->spare;
        buckets->spare = &slab->blocks[index];
    }
    return true;
}

TW_INLINE void prefetch_block(const tw_bucket_block *block) {
    for (size_t offset = 0; block && offset < sizeof *block; offset += TW_ALIGNMENT)
        __builtin_prefetch((const char *)block + offset);
}

tw_bucket_block *tw_buckets_extend(tw_buckets *buckets, tw_block_list *list) {
    if (!buckets->spare && !add_slab(buckets))
        return NULL;
    tw_bucket_block *block = buckets->spare;
    buckets->spare = block->next;
    block->next = NULL;
    block->count = 0;
    *(list->last ? &list->last->next : &list->first) = block;
    return list->last = block;
}

void tw_buckets_add_up(const tw_buckets *buckets, int64_t second, tw_sums *sums) {
    const tw_bucket_block *block = tw_buckets_of(buckets, second)->first;
    for (; block; block = block->next) {
        prefetch_block(block->next);
        for (uint32_t index = 0; index < block->count; index++)
            tw_sums_add(&sums[block->buckets[index].symbol], block->buckets[index].sums);
    }
}

/* The blocks are the next to be used, while they are still in the cache. */
void tw_buckets_drop(tw_buckets *buckets, int64_t second) {
    tw_block_list *list = tw_buckets_of(buckets, second);
    if (!list->first)
        return;
    list->last->next = buckets->spare;
    buckets->spare = list->first;
    *list = (tw_block_list){0};
}
