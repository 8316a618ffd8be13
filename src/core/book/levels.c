#include "book/levels.h"

#include <string.h>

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

tw_book_level *tw_ladder_insert(tw_ladder *ladder, size_t place, int64_t price,
                                const tw_allocator *allocator) {
    size_t count = ladder->rungs.count;
    if (TW_LIKELY(count < ladder->rungs.capacity))
        ladder->rungs.count++;
    else if (!tw_vector_append(&ladder->rungs, allocator, sizeof(tw_book_level)))
        return NULL;
    tw_book_level *rungs = ladder->rungs.items;
    if (place < count)
        memmove(&rungs[place + 1], &rungs[place], (count - place) * sizeof *rungs);
    rungs[place] = (tw_book_level){price};
    return &rungs[place];
}

void tw_ladder_remove(tw_ladder *ladder, tw_book_level *level) {
    tw_book_level *last = (tw_book_level *)ladder->rungs.items + --ladder->rungs.count;
    if (level < last)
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
