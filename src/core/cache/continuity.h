/* Judges each emitted id against the highest one in its sequence space. One thread at a time. */
#ifndef TW_CACHE_CONTINUITY_H
#define TW_CACHE_CONTINUITY_H

#include "base/counter.h"
#include "tickweave/arbiter.h"

/* Calls out of line get a copy of the tick, so that the original can stay in registers. */
#define TW_TICK_COPY(tick)                                                              \
    (&(tw_tick){(tick)->sequence_id, (tick)->price, (tick)->volume, (tick)->receipt_ns, \
                (tick)->previous_id, (tick)->series, (tick)->form, (tick)->region,      \
                (tick)->chained})

typedef enum tw_jump_state {
    TW_JUMP_NONE,
    TW_JUMP_PROVISIONAL,
    TW_JUMP_RETRACTED /* remembered, in case a faster region really is that far ahead */
} tw_jump_state;

/* All zeros is a consecutive space that has emitted nothing. */
typedef struct tw_continuity {
    uint64_t highest;
    uint32_t stride; /* an id at most this far above `highest` needs no further thought */
    uint8_t emitted; /* counts to two: a lone first id may itself be the corrupt one */
    uint8_t jump_state;
    bool non_consecutive;
    uint64_t jump;         /* an id far above `highest` */
    uint64_t jump_follows; /* the id that should have come just before it */
} tw_continuity;

typedef struct tw_continuity_counters {
    tw_counter gaps, missing, out_of_order, retracted_jumps;
} tw_continuity_counters;

void tw_continuity_judge_unusual(tw_continuity *space, const tw_tick *tick,
                                 tw_continuity_counters *counters, tw_verdict *verdict);

/* Whether emitting this id will make it the highest. That is true once for any id. */
TW_INLINE bool tw_continuity_is_advanced_by(const tw_continuity *space, uint64_t id) {
    return id - space->highest - 1 < TW_ARBITER_JUMP;
}

/* Sets the verdict's `gap` and `out_of_order` if there is something to say. It may be null. */
TW_INLINE void tw_continuity_judge(tw_continuity *space, const tw_tick *tick,
                                   tw_continuity_counters *counters, tw_verdict *verdict) {
    if (TW_LIKELY(tick->sequence_id - space->highest - 1 < space->stride && !tick->chained))
        space->highest = tick->sequence_id;
    else
        tw_continuity_judge_unusual(space, TW_TICK_COPY(tick), counters, verdict);
}

static inline void tw_continuity_forget(tw_continuity *space) {
    *space = (tw_continuity){.non_consecutive = space->non_consecutive};
}

#endif
