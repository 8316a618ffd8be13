/* The ranges of ids that were skipped and may still come, for all numberings together.
 *
 * Holes take their places in a ring, so the one that has been left alone for longest is the first
 * to be overwritten. A treap over the ring orders them by numbering and id. One thread at a time.
 */
#ifndef TW_ARBITER_HOLES_H
#define TW_ARBITER_HOLES_H

#include "base/hash.h"
#include "base/memory.h"

typedef struct tw_hole {
    uint64_t first, last;
    uint64_t counted;   /* how many ids it has added to the count of those missing */
    uint32_t numbering; /* the numbering's serial, or 0 in a place that is free */
    uint32_t below, above;
    bool is_whole_gap; /* it has added one to the count of gaps, and shares that with no other */
} tw_hole;

typedef struct tw_holes {
    tw_hole *places; /* from 1, so that 0 is no hole */
    uint64_t salt;
    uint32_t capacity, root, newest;
    bool has_wrapped;
    bool has_lost_any;
} tw_holes;

void tw_holes_lay_out(tw_holes *holes, tw_layout *layout, uint32_t capacity, uint64_t seed);
void tw_holes_add(tw_holes *holes, tw_hole hole);
void tw_holes_remove(tw_holes *holes, const tw_hole *hole);

/* The numbering's lowest hole that ends at `id` or later, or null. Valid until the next change. */
const tw_hole *tw_holes_from(const tw_holes *holes, uint32_t numbering, uint64_t id);

/* The hole that holds this id, or null. */
TW_INLINE const tw_hole *tw_holes_at(const tw_holes *holes, uint32_t numbering, uint64_t id) {
    const tw_hole *hole = tw_holes_from(holes, numbering, id);
    return hole && hole->first <= id ? hole : NULL;
}

#endif
