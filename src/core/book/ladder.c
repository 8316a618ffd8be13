#include "book/ladder.h"

enum {
    FIRST_CAPACITY = 16
};

static bool grow(tw_ladder *ladder, const tw_allocator *allocator) {
    uint32_t capacity = ladder->capacity ? 2 * ladder->capacity : FIRST_CAPACITY;
    size_t size = ((size_t)capacity + 2 * TW_NEAR_THE_TOP) * sizeof(tw_rung);
    tw_rung *block = capacity ? tw_allocate_zeroed(allocator, size) : NULL;
    if (!block)
        return false;
    tw_ladder grown = {block + TW_NEAR_THE_TOP, ladder->count, capacity};
    if (ladder->count)
        memcpy(grown.rungs, ladder->rungs, ladder->count * sizeof(tw_rung));
    tw_ladder_release(ladder, allocator);
    *ladder = grown;
    return true;
}

void tw_ladder_release(tw_ladder *ladder, const tw_allocator *allocator) {
    if (ladder->rungs)
        tw_release(allocator, ladder->rungs - TW_NEAR_THE_TOP);
    *ladder = (tw_ladder){0};
}

/* How many levels are worse than the rank. The search takes no branch that depends on the data. */
static size_t count_worse(const tw_ladder *ladder, uint64_t rank) {
    size_t low = 0, left = ladder->count;
    for (; left > 1; left -= left / 2)
        low += ladder->rungs[low + left / 2 - 1].rank < rank ? left / 2 : 0;
    return low + (left && ladder->rungs[low].rank < rank);
}

static bool is_at(const tw_ladder *ladder, size_t place, uint64_t rank) {
    return place < ladder->count && ladder->rungs[place].rank == rank;
}

static bool insert(tw_ladder *ladder, size_t place, tw_rung level, const tw_allocator *allocator) {
    if (TW_UNLIKELY(ladder->count == ladder->capacity) && !grow(ladder, allocator))
        return false;
    tw_rung *at = &ladder->rungs[place];
    memmove(at + 1, at, (ladder->count++ - place) * sizeof *at);
    *at = level;
    return true;
}

static void remove_at(tw_ladder *ladder, size_t place) {
    tw_rung *at = &ladder->rungs[place];
    memmove(at, at + 1, (--ladder->count - place) * sizeof *at);
}

TW_NOINLINE tw_status tw_ladder_add_slowly(tw_ladder *ladder, tw_rung order,
                                           const tw_allocator *allocator) {
    size_t place = count_worse(ladder, order.rank);
    if (!is_at(ladder, place, order.rank))
        return insert(ladder, place, order, allocator) ? TW_OK : TW_NO_MEMORY;
    if (((uint64_t)ladder->rungs[place].total + (uint64_t)order.total) & TW_LEVEL_OVERFLOW)
        return TW_FULL;
    ladder->rungs[place].total += order.total;
    return TW_OK;
}

TW_NOINLINE void tw_ladder_take_slowly(tw_ladder *ladder, tw_rung taken) {
    size_t place = count_worse(ladder, taken.rank);
    if (is_at(ladder, place, taken.rank) &&
        (ladder->rungs[place].total -= taken.total) < tw_order_total(0, 1))
        remove_at(ladder, place);
}

bool tw_ladder_set(tw_ladder *ladder, uint64_t rank, int64_t size, const tw_allocator *allocator) {
    size_t place = count_worse(ladder, rank);
    tw_rung level = {rank, size};
    if (!is_at(ladder, place, rank))
        return size == 0 || insert(ladder, place, level, allocator);
    if (size == 0)
        remove_at(ladder, place);
    else
        ladder->rungs[place] = level;
    return true;
}

size_t tw_ladder_read(const tw_ladder *ladder, tw_side side, bool has_orders, tw_book_level *levels,
                      size_t room) {
    int64_t size_mask = has_orders ? tw_order_total(0, 1) - 1 : -1;
    for (uint32_t index = 0; index < tw_min(room, ladder->count); index++) {
        const tw_rung *rung = &ladder->rungs[ladder->count - 1 - index];
        int32_t orders = has_orders ? (int32_t)(rung->total >> TW_LEVEL_SIZE_BITS) : TW_NULL_COUNT;
        levels[index] = (tw_book_level){(int64_t)(rung->rank ^ tw_rank_mask(side)),
                                        rung->total & size_mask, orders, index + 1};
    }
    return ladder->count;
}
