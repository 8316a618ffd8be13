/* One side of a book whose levels are named by their price. One thread at a time.
 *
 * The levels lie in one array with the best last, since that is where most changes are. A change
 * near the top takes no branch that depends on the data: it counts the better levels among the top
 * few, and then moves a fixed number of levels by one place or by none. So the array has padding at
 * both ends, and the padding below it has the lowest rank, 0. */
#ifndef TW_BOOK_LADDER_H
#define TW_BOOK_LADDER_H

#include "base/bytes.h"
#include "base/memory.h"
#include "tickweave/handler.h"

#define TW_NEAR_THE_TOP 8

typedef struct tw_rung {
    uint64_t rank; /* see tw_rank */
    int64_t total; /* its size or, in a ladder of orders, the sum of their tw_order_total */
} tw_rung;

/* A ladder of orders keeps a level's count of orders above its size, in one word, so that four
 * levels share a cache line. The top bit of each field shows that the field has overflowed. */
#define TW_LEVEL_SIZE_BITS 40
#define TW_LEVEL_OVERFLOW (UINT64_C(1) << 63 | UINT64_C(1) << (TW_LEVEL_SIZE_BITS - 1))

/* The size must fit 32 bits. */
TW_INLINE int64_t tw_order_total(int64_t size, int64_t orders) {
    return size + (orders << TW_LEVEL_SIZE_BITS);
}

/* All zeros is an empty side. */
typedef struct tw_ladder {
    tw_rung *rungs;
    uint32_t count, capacity;
} tw_ladder;

TW_INLINE uint64_t tw_rank_mask(tw_side side) {
    return (uint64_t)INT64_MAX + (side != TW_SIDE_ASK);
}

/* A number that is higher for a better price, on either side. */
TW_INLINE uint64_t tw_rank(tw_side side, int64_t price) {
    return (uint64_t)price ^ tw_rank_mask(side);
}

/* The two functions at the end of this file, for a level at any depth. A level comes with its first
 * order and goes with its last. */
tw_status tw_ladder_add_slowly(tw_ladder *ladder, tw_rung order, const tw_allocator *allocator);
void tw_ladder_take_slowly(tw_ladder *ladder, tw_rung taken);

/* For a venue that gives each level's size, and no count of orders. A size of 0 removes it. */
bool tw_ladder_set(tw_ladder *ladder, uint64_t rank, int64_t size, const tw_allocator *allocator);

void tw_ladder_release(tw_ladder *ladder, const tw_allocator *allocator);
size_t tw_ladder_read(const tw_ladder *ladder, tw_side side, bool has_orders, tw_book_level *levels,
                      size_t room);

/* The first level that is better than the rank, or the end. The ladder must have its array, and the
 * level TW_NEAR_THE_TOP from its end must be worse than the rank. */
TW_INLINE tw_rung *tw_ladder_above(const tw_ladder *ladder, uint64_t rank) {
    tw_rung *end = ladder->rungs + ladder->count;
    size_t better = 0;
#pragma GCC unroll 8
    for (ptrdiff_t depth = 1; depth < TW_NEAR_THE_TOP; depth++)
        better += end[-depth].rank > rank;
    return end - better;
}

TW_INLINE bool tw_ladder_is_near_top(const tw_ladder *ladder, uint64_t rank) {
    return (ladder->rungs + ladder->count)[-TW_NEAR_THE_TOP].rank < rank;
}

/* The ladder may have no array yet, so the addresses are worked out as integers. */
TW_INLINE void tw_ladder_prefetch(const tw_ladder *ladder) {
    uintptr_t end = (uintptr_t)ladder->rungs + ladder->count * sizeof(tw_rung);
    for (uintptr_t back = 0; back <= TW_NEAR_THE_TOP * sizeof(tw_rung); back += TW_ALIGNMENT)
        __builtin_prefetch((const void *)(end - back));
}

/* Moves TW_NEAR_THE_TOP - 1 levels. All are read before any is written, since they overlap. */
TW_INLINE void tw_ladder_move_top(tw_rung *to, const tw_rung *from) {
    typedef int64_t pair __attribute__((vector_size(sizeof(tw_rung)), aligned(8), may_alias));
    pair pairs[TW_NEAR_THE_TOP - 1];
#pragma GCC unroll 8
    for (size_t index = 0; index < TW_COUNT_OF(pairs); index++)
        pairs[index] = ((const pair *)from)[index];
#pragma GCC unroll 8
    for (size_t index = 0; index < TW_COUNT_OF(pairs); index++)
        ((pair *)to)[index] = pairs[index];
}

/* Returns TW_NO_MEMORY, or TW_FULL if the level would overflow. The ladder is then unchanged. */
TW_INLINE tw_status tw_ladder_add_order(tw_ladder *ladder, uint64_t rank, int64_t size,
                                        const tw_allocator *allocator) {
    if (TW_UNLIKELY(ladder->count == ladder->capacity || !tw_ladder_is_near_top(ladder, rank)))
        return tw_ladder_add_slowly(ladder, (tw_rung){rank, tw_order_total(size, 1)}, allocator);
    tw_rung *above = tw_ladder_above(ladder, rank), old = above[-1];
    int64_t is_new = old.rank != rank, kept = is_new - 1;
    uint64_t total = (uint64_t)(old.total & kept) + (uint64_t)tw_order_total(size, 1);
    if (TW_UNLIKELY(total & TW_LEVEL_OVERFLOW))
        return TW_FULL;
    tw_ladder_move_top(above + is_new, above);
    above[kept] = (tw_rung){rank, (int64_t)total};
    ladder->count += (uint32_t)is_new;
    return TW_OK;
}

/* Takes shares from an order that was added to this ladder. `orders` is 1 if they are its last. */
TW_INLINE void tw_ladder_take(tw_ladder *ladder, uint64_t rank, int64_t size, int64_t orders) {
    if (TW_UNLIKELY(!tw_ladder_is_near_top(ladder, rank))) {
        tw_ladder_take_slowly(ladder, (tw_rung){rank, tw_order_total(size, orders)});
        return;
    }
    tw_rung *above = tw_ladder_above(ladder, rank), *level = above - 1;
    if (TW_UNLIKELY(level->rank != rank))
        return;
    ptrdiff_t is_gone = (level->total -= tw_order_total(size, orders)) < tw_order_total(0, 1);
    tw_ladder_move_top(above - is_gone, above);
    ladder->count -= (uint32_t)is_gone;
}

#endif
