#include "book/levels.h"

#include <string.h>

enum {
    NEAR_THE_TOP = 8
};

static void remove_slots(tw_slots *slots, size_t depth, size_t place, size_t count) {
    memmove(&slots->at[place], &slots->at[place + count],
            (depth - place - count) * sizeof(tw_slot));
    memset(&slots->at[depth - count], 0, count * sizeof(tw_slot));
}

void tw_slots_move(tw_slots *slots, size_t depth, const tw_row *row) {
    size_t place = row->level - 1u;
    if (row->action == TW_ACTION_DELETE_THROUGH)
        *slots = (tw_slots){0};
    if (row->action == TW_ACTION_DELETE_FROM)
        remove_slots(slots, depth, 0, tw_min(row->level, depth));
    if (place >= depth)
        return;
    if (row->action == TW_ACTION_DELETE)
        remove_slots(slots, depth, place, 1);
    if (row->action == TW_ACTION_NEW)
        memmove(&slots->at[place + 1], &slots->at[place], (depth - place - 1) * sizeof(tw_slot));
    if (row->action == TW_ACTION_NEW || row->action == TW_ACTION_OVERLAY)
        slots->at[place] = (tw_slot){row->price, row->size, row->book.order_count, true};
}

size_t tw_slots_read(const tw_slots *slots, size_t depth, tw_book_level *levels, size_t room) {
    size_t count = 0;
    for (uint32_t place = 0; place < depth; place++) {
        const tw_slot *slot = &slots->at[place];
        if (slot->is_set && count++ < room)
            levels[count - 1] =
                (tw_book_level){slot->price, slot->size, slot->order_count, place + 1};
    }
    return count;
}

/* How many rungs are no better than the price. `flip` turns the order round, for asks. */
static size_t count_up_to(const tw_book_level *rungs, size_t count, int64_t price, int64_t flip) {
    size_t low = 0, high = count;
    for (; high > 0 && high + NEAR_THE_TOP > count; high--)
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

tw_book_level *tw_ladder_open(tw_ladder *ladder, tw_side side, int64_t price,
                              const tw_allocator *allocator) {
    tw_book_level *rungs = ladder->rungs.items;
    size_t count = ladder->rungs.count;
    size_t place = count_up_to(rungs, count, price, -(int64_t)(side == TW_SIDE_ASK));
    if (place && rungs[place - 1].price == price)
        return &rungs[place - 1];
    if (!tw_vector_append(&ladder->rungs, allocator, sizeof *rungs))
        return NULL;
    rungs = ladder->rungs.items;
    memmove(&rungs[place + 1], &rungs[place], (count - place) * sizeof *rungs);
    rungs[place] = (tw_book_level){price};
    return &rungs[place];
}

void tw_ladder_remove(tw_ladder *ladder, tw_book_level *level) {
    tw_book_level *last = (tw_book_level *)ladder->rungs.items + --ladder->rungs.count;
    memmove(level, level + 1, (size_t)(last - level) * sizeof *level);
}

size_t tw_ladder_read(const tw_ladder *ladder, tw_book_level *levels, size_t room) {
    const tw_book_level *rungs = ladder->rungs.items;
    for (size_t index = 0; index < tw_min(room, ladder->rungs.count); index++) {
        levels[index] = rungs[ladder->rungs.count - 1 - index];
        levels[index].level = (uint32_t)index + 1;
    }
    return ladder->rungs.count;
}
