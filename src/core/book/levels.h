/* The two forms of one side of a book by price. One thread at a time. */
#ifndef TW_BOOK_LEVELS_H
#define TW_BOOK_LEVELS_H

#include "base/compiler.h"
#include "base/memory.h"
#include "tickweave/handler.h"

#define TW_MOST_DEPTH 10

/* ---- Levels that are named by their place ---- */

typedef struct tw_slot {
    int64_t price, size;
    int32_t order_count;
    bool is_set;
} tw_slot;

/* All zeros is an empty side. A level pushed past `depth` is gone, with no delete. */
typedef struct tw_slots {
    tw_slot at[TW_MOST_DEPTH];
} tw_slots;

void tw_slots_move(tw_slots *slots, size_t depth, const tw_row *row);
size_t tw_slots_read(const tw_slots *slots, size_t depth, tw_book_level *levels, size_t room);

TW_INLINE void tw_slots_apply(tw_slots *slots, size_t depth, const tw_row *row) {
    if (TW_LIKELY(row->action == TW_ACTION_CHANGE && row->level - 1u < depth))
        slots->at[row->level - 1] = (tw_slot){row->price, row->size, row->book.order_count, true};
    else
        tw_slots_move(slots, depth, row);
}

/* ---- Levels that are named by their price ---- */

/* All zeros is an empty side. The best level is last, since that is where most changes are. */
typedef struct tw_ladder {
    tw_vector rungs; /* of tw_book_level */
} tw_ladder;

#define TW_NEAR_THE_TOP 8

/* How many rungs are no better than the price. `flip` turns the order round, for asks. */
TW_INLINE size_t tw_ladder_count_up_to(const tw_ladder *ladder, int64_t price, int64_t flip) {
    const tw_book_level *rungs = ladder->rungs.items;
    size_t low = 0, high = ladder->rungs.count;
    for (size_t stop = high - tw_min(high, TW_NEAR_THE_TOP); high > stop; high--)
        if ((rungs[high - 1].price ^ flip) <= (price ^ flip))
            return high;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((rungs[middle].price ^ flip) <= (price ^ flip))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

tw_book_level *tw_ladder_insert(tw_ladder *ladder, size_t place, int64_t price,
                                const tw_allocator *allocator);

/* Finds the level, or adds an empty one. Null if there is no memory. */
TW_INLINE tw_book_level *tw_ladder_open(tw_ladder *ladder, tw_side side, int64_t price,
                                        const tw_allocator *allocator) {
    tw_book_level *rungs = ladder->rungs.items;
    size_t place = tw_ladder_count_up_to(ladder, price, -(int64_t)(side == TW_SIDE_ASK));
    return place && rungs[place - 1].price == price
               ? &rungs[place - 1]
               : tw_ladder_insert(ladder, place, price, allocator);
}

void tw_ladder_remove(tw_ladder *ladder, tw_book_level *level);
size_t tw_ladder_read(const tw_ladder *ladder, tw_book_level *levels, size_t room);

#endif
