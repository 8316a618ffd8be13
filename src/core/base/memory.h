/* Laying structures out in the caller's memory, and growing them through an allocator. */
#ifndef TW_BASE_MEMORY_H
#define TW_BASE_MEMORY_H

#include "tickweave/base.h"

/* Hands out aligned pieces of one block. With a null base it only measures, so that a size query
 * and its init share one description of the layout. */
typedef struct tw_layout {
    char *base;
    size_t used;
} tw_layout;

void *tw_layout_take(tw_layout *layout, size_t count, size_t item_size);

/* Checks the memory given to an init function. `needed` is 0 if the settings were invalid. */
tw_status tw_memory_check(const void *memory, size_t size, size_t needed);

/* Null if the allocator is absent or refuses. */
void *tw_allocate(const tw_allocator *allocator, size_t size);
void *tw_allocate_zeroed(const tw_allocator *allocator, size_t size);
void tw_release(const tw_allocator *allocator, void *memory);

/* Searches a ring that has been given `count` items, each of which starts with a 64-bit number, in
 * rising order. Returns the place of the first that is still held and is at least `number`. */
uint64_t tw_search_ring(const void *items, size_t item_size, uint64_t capacity, uint64_t count,
                        uint64_t number);

/* An array that doubles as items are appended. All zeros is an empty one. */
typedef struct tw_vector {
    void *items;
    size_t count, capacity;
} tw_vector;

/* Returns the new, uninitialised last item, or null if there is no room. */
void *tw_vector_append(tw_vector *vector, const tw_allocator *allocator, size_t item_size);

/* The same for several items: returns the first of them. */
void *tw_vector_extend(tw_vector *vector, const tw_allocator *allocator, size_t item_size,
                       size_t count);
void tw_vector_release(tw_vector *vector, const tw_allocator *allocator);

#endif
