#include "channel/hold.h"

#include <string.h>

#include "base/compiler.h"

enum {
    LEAST_CAPACITY = 4096
};

static size_t size_of(const tw_held *packet) {
    return sizeof *packet + ((packet->length + 7) & ~(size_t)7);
}

void tw_hold_lay_out(tw_hold *hold, tw_layout *layout, size_t packets, size_t bytes) {
    *hold = (tw_hold){.capacity = tw_max(2 * (bytes + sizeof(tw_held) + 8), LEAST_CAPACITY),
                      .heap.capacity = packets};
    hold->block = tw_layout_take(layout, hold->capacity, 1);
    hold->heap.items = tw_layout_take(layout, packets, sizeof(tw_hold_key));
}

/* Settles a key into a heap of `count` others. */
static void push_key(tw_hold_key *keys, size_t count, tw_hold_key key) {
    size_t index = count;
    for (; index > 0 && tw_hold_precedes(&key, &keys[(index - 1) / 2]); index = (index - 1) / 2)
        keys[index] = keys[(index - 1) / 2];
    keys[index] = key;
}

static void pop_key(tw_vector *heap) {
    tw_hold_key *keys = heap->items, last = keys[--heap->count];
    size_t index = 0;
    for (size_t child = 1; child < heap->count; index = child, child = 2 * child + 1) {
        child += child + 1 < heap->count && tw_hold_precedes(&keys[child + 1], &keys[child]);
        if (!tw_hold_precedes(&keys[child], &last))
            break;
        keys[index] = keys[child];
    }
    keys[index] = last;
}

static void pack_into(tw_hold *hold, char *block) {
    size_t end = 0, count = 0, run_start = 0;
    for (size_t offset = hold->start, size; offset < hold->end; offset += size) {
        const tw_held *packet = (const tw_held *)(hold->block + offset);
        size = size_of(packet);
        if (packet->released)
            continue;
        if (!packet->is_in_run)
            push_key(hold->heap.items, count++, (tw_hold_key){packet->session, packet->first, end});
        else if (offset == hold->run_start)
            run_start = end;
        memmove(block + end, packet, size);
        end += size;
    }
    hold->start = 0;
    hold->end = end;
    hold->run_start = run_start;
}

static tw_status make_room(tw_hold *hold, size_t size, const tw_allocator *allocator) {
    size_t wanted = tw_max(2 * (hold->held_bytes + size), LEAST_CAPACITY);
    if (wanted <= hold->capacity) {
        pack_into(hold, hold->block);
        return TW_OK;
    }
    char *block = tw_allocate(allocator, wanted);
    if (!block)
        return TW_NO_MEMORY;
    pack_into(hold, block);
    tw_release(allocator, hold->block);
    hold->block = block;
    hold->capacity = wanted;
    return TW_OK;
}

tw_status tw_hold_add(tw_hold *hold, const tw_held *packet, const uint8_t *bytes,
                      const tw_allocator *allocator) {
    size_t size = size_of(packet);
    if (size > hold->capacity - hold->end && make_room(hold, size, allocator) != TW_OK)
        return TW_NO_MEMORY;
    tw_hold_key key = {packet->session, packet->first, hold->end};
    bool is_in_run = hold->run_count == 0 || tw_hold_precedes(&hold->run_last, &key);
    if (is_in_run) {
        hold->run_last = key;
        if (hold->run_count++ == 0)
            hold->run_start = hold->end;
    } else if (tw_vector_append(&hold->heap, allocator, sizeof key)) {
        push_key(hold->heap.items, hold->heap.count - 1, key);
    } else {
        return TW_NO_MEMORY;
    }
    tw_held *copy = memcpy(hold->block + hold->end, packet, sizeof *packet);
    copy->is_in_run = is_in_run;
    if (packet->length)
        memcpy(copy->bytes, bytes, packet->length);
    hold->end += size;
    hold->held_bytes += size;
    return TW_OK;
}

static void advance_run(tw_hold *hold) {
    const tw_held *packet = (const tw_held *)(hold->block + hold->run_start);
    do {
        hold->run_start += size_of(packet);
        packet = (const tw_held *)(hold->block + hold->run_start);
    } while (!packet->is_in_run);
}

void tw_hold_remove_lowest(tw_hold *hold) {
    tw_held *lowest = tw_hold_lowest(hold);
    lowest->released = true;
    hold->held_bytes -= size_of(lowest);
    if (!lowest->is_in_run)
        pop_key(&hold->heap);
    else if (--hold->run_count)
        advance_run(hold);
    if (tw_hold_count(hold) == 0)
        hold->start = hold->end = 0;
    else
        while (tw_hold_oldest(hold)->released)
            hold->start += size_of(tw_hold_oldest(hold));
}

tw_held *tw_hold_find(const tw_hold *hold, uint64_t session, uint64_t number, size_t most) {
    for (size_t offset = hold->start; offset < hold->end && most; most--) {
        tw_held *packet = (tw_held *)(hold->block + offset);
        if (!packet->released && packet->session == session &&
            number - packet->first < packet->count)
            return packet;
        offset += size_of(packet);
    }
    return NULL;
}

void tw_hold_destroy(tw_hold *hold, const tw_allocator *allocator) {
    tw_release(allocator, hold->block);
    tw_vector_release(&hold->heap, allocator);
    *hold = (tw_hold){0};
}
