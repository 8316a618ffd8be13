#include "base/memory.h"

#include <stdlib.h>

#include "base/bytes.h"

static size_t round_to_alignment(size_t size) {
    return (size + TW_ALIGNMENT - 1) & ~(size_t)(TW_ALIGNMENT - 1);
}

void *tw_layout_take(tw_layout *layout, size_t count, size_t item_size) {
    void *piece = layout->base ? layout->base + layout->used : NULL;
    layout->used += round_to_alignment(count * item_size);
    return piece;
}

tw_status tw_memory_check(const void *memory, size_t size, size_t needed) {
    if (!memory || needed == 0)
        return TW_INVALID_ARGUMENT;
    if ((uintptr_t)memory % TW_ALIGNMENT != 0)
        return TW_MISALIGNED;
    return size < needed ? TW_TOO_SMALL : TW_OK;
}

void *tw_allocate(const tw_allocator *allocator, size_t size) {
    return allocator->allocate ? allocator->allocate(allocator->context, size) : NULL;
}

void *tw_allocate_zeroed(const tw_allocator *allocator, size_t size) {
    void *memory = tw_allocate(allocator, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void tw_release(const tw_allocator *allocator, void *memory) {
    if (memory && allocator->release)
        allocator->release(allocator->context, memory);
}

uint64_t tw_search_ring(const void *items, size_t item_size, uint64_t capacity, uint64_t count,
                        uint64_t number) {
    uint64_t low = count - tw_min(count, capacity), high = count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (tw_load_le64((const char *)items + middle % capacity * item_size) >= number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void *tw_vector_extend(tw_vector *vector, const tw_allocator *allocator, size_t item_size,
                       size_t count) {
    if (vector->count + count > vector->capacity) {
        size_t capacity = vector->capacity ? 2 * vector->capacity : 8;
        if (capacity < vector->count + count)
            capacity = vector->count + count;
        void *items = tw_allocate(allocator, capacity * item_size);
        if (!items)
            return NULL;
        if (vector->count)
            memcpy(items, vector->items, vector->count * item_size);
        tw_release(allocator, vector->items);
        vector->items = items;
        vector->capacity = capacity;
    }
    vector->count += count;
    return (char *)vector->items + (vector->count - count) * item_size;
}

void *tw_vector_append(tw_vector *vector, const tw_allocator *allocator, size_t item_size) {
    return tw_vector_extend(vector, allocator, item_size, 1);
}

void tw_vector_release(tw_vector *vector, const tw_allocator *allocator) {
    tw_release(allocator, vector->items);
    *vector = (tw_vector){0};
}

static void *heap_allocate(void *context, size_t size) {
    (void)context;
    return aligned_alloc(TW_ALIGNMENT, round_to_alignment(size));
}

static void heap_release(void *context, void *memory) {
    (void)context;
    free(memory);
}

tw_allocator tw_heap_allocator(void) {
    return (tw_allocator){.allocate = heap_allocate, .release = heap_release};
}
