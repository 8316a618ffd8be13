/* The hold buffer: packets that came early, ready both by number and by age.
 *
 * They lie in one block in order of arrival. Those that came in rising order form a run, which
 * needs no sorting; a heap orders the rest by session and number. When the block's end is reached,
 * those still held move to its start, or to a larger block if they fill over half of it; so holding
 * a packet costs constant time on average and seldom allocates. */
#ifndef TW_CHANNEL_HOLD_H
#define TW_CHANNEL_HOLD_H

#include "base/memory.h"

typedef struct tw_held {
    uint64_t session, first;
    int64_t ts_recv, held_since_ns;
    uint32_t count, length;
    bool released, is_in_run;
    _Alignas(8) uint8_t bytes[];
} tw_held;

typedef struct tw_hold_key {
    uint64_t session, first;
    size_t offset;
} tw_hold_key;

/* All zeros is an empty buffer that grows. */
typedef struct tw_hold {
    char *block;
    size_t start, end, capacity;
    size_t held_bytes;
    size_t run_start, run_count;
    tw_hold_key run_last;
    tw_vector heap; /* of tw_hold_key */
} tw_hold;

/* Makes one that needs no allocator to hold this many packets and bytes. */
void tw_hold_lay_out(tw_hold *hold, tw_layout *layout, size_t packets, size_t bytes);

/* Copies the packet in. Pointers to held packets do not survive it. */
tw_status tw_hold_add(tw_hold *hold, const tw_held *packet, const uint8_t *bytes,
                      const tw_allocator *allocator);
void tw_hold_remove_lowest(tw_hold *hold);

/* The packet that holds this number, if it is among the `most` oldest. */
tw_held *tw_hold_find(const tw_hold *hold, uint64_t session, uint64_t number, size_t most);
void tw_hold_destroy(tw_hold *hold, const tw_allocator *allocator);

static inline size_t tw_hold_count(const tw_hold *hold) {
    return hold->heap.count + hold->run_count;
}

static inline bool tw_hold_precedes(const tw_hold_key *left, const tw_hold_key *right) {
    return left->session != right->session ? left->session < right->session
                                           : left->first < right->first;
}

/* These two need a buffer that is not empty. */
static inline tw_held *tw_hold_lowest(const tw_hold *hold) {
    tw_held *run = (tw_held *)(hold->block + hold->run_start);
    const tw_hold_key *top = hold->heap.items;
    if (hold->heap.count == 0 ||
        (hold->run_count && tw_hold_precedes(&(tw_hold_key){run->session, run->first}, top)))
        return run;
    return (tw_held *)(hold->block + top->offset);
}

static inline const tw_held *tw_hold_oldest(const tw_hold *hold) {
    return (const tw_held *)(hold->block + hold->start);
}

#endif
