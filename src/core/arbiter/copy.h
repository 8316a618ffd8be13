/* One copy of a tick on the unusual path, with what has been looked up for it. */
#ifndef TW_ARBITER_COPY_H
#define TW_ARBITER_COPY_H

#include "arbiter/state.h"

typedef struct tw_copy {
    tw_arbiter *arbiter;
    const tw_tick *tick;
    tw_series *series;
    tw_space *space;
    tw_region *region;
    uint64_t id;
    uint64_t follows;  /* the id that should have come just before it */
    uint64_t progress; /* its region's, before it came */
    uint32_t region_bit;

    /* What its verdict will say, if it is emitted. */
    uint64_t gap;
    bool is_out_of_order, is_conflict;

    bool has_twin;    /* an equal signature is in the cache, though it may have expired */
    bool is_disputed; /* it is the second tick of the pair that disputes.h describes */
} tw_copy;

TW_INLINE uint32_t tw_content_hash(int64_t price, int64_t volume, uint32_t series_and_form) {
    return (uint32_t)tw_hash_salt(tw_hash_salt((uint64_t)price, series_and_form), (uint64_t)volume);
}

TW_INLINE uint32_t tw_copy_content(const tw_copy *copy) {
    return tw_content_hash(copy->tick->price, copy->tick->volume, tw_series_and_form(copy->tick));
}

TW_INLINE uint64_t *tw_copy_progress_of(const tw_copy *copy, unsigned region) {
    return &copy->arbiter->regions[region].progress[copy->space->node];
}

TW_INLINE void tw_copy_note_progress(const tw_copy *copy) {
    *tw_copy_progress_of(copy, copy->tick->region) = copy->id;
}

/* Whether its id is the next after the last that its region brought. */
TW_INLINE bool tw_copy_is_in_step(const tw_copy *copy) {
    if (copy->space->non_consecutive && !copy->tick->chained)
        return copy->progress < copy->id;
    return copy->progress == copy->follows;
}

/* Whether its region has already been as far as its id in this numbering. */
TW_INLINE bool tw_copy_goes_back(const tw_copy *copy, const tw_numbering *numbering) {
    return copy->id <= copy->progress && copy->progress <= numbering->highest;
}

/* Whether it carries on from ticks that its region has just brought for a second time. */
TW_INLINE bool tw_copy_continues_replay(const tw_copy *copy) {
    uint32_t step = (uint32_t)copy->id - copy->space->repeated_id;
    return copy->space->repeating_region == copy->tick->region + 1 &&
           step - 1 < (copy->space->non_consecutive || copy->tick->chained ? TW_ARBITER_JUMP : 1u);
}

TW_INLINE void tw_counter_take_back(tw_counter *counter, uint64_t amount) {
    TW_POKE(*counter, TW_PEEK(*counter) - tw_min(amount, TW_PEEK(*counter)));
}

#endif
