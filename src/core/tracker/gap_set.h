/* Disjoint gaps in order, each operation in logarithmic time. One thread at a time.
 *
 * It is a treap whose nodes live in one array, which doubles through the allocator. */
#ifndef TW_TRACKER_GAP_SET_H
#define TW_TRACKER_GAP_SET_H

#include "base/memory.h"
#include "tickweave/tracker.h"

typedef struct tw_gap_node {
    tw_gap gap;
    uint32_t children[2];
} tw_gap_node;

typedef struct tw_gap_set {
    tw_gap_node *nodes; /* node 0 is never used, so that 0 can mean none */
    tw_gap_node *laid_out;
    uint32_t root, free_list;
    uint32_t used, capacity, limit;
    tw_allocator allocator;
} tw_gap_set;

void tw_gap_set_lay_out(tw_gap_set *set, tw_layout *layout, uint32_t limit, tw_allocator allocator);
void tw_gap_set_clear(tw_gap_set *set);
void tw_gap_set_destroy(tw_gap_set *set);

/* Returns false if there is no room. */
bool tw_gap_set_insert(tw_gap_set *set, tw_gap gap);
void tw_gap_set_remove(tw_gap_set *set, uint64_t first);

/* The lowest gap that ends at or after `number`, or null. It may be trimmed or stretched in place
 * as long as it stays clear of its neighbours, and is valid until the next insertion. */
tw_gap *tw_gap_set_from(const tw_gap_set *set, uint64_t number);

#endif
