#include "cache/continuity.h"

#include "cache/form.h"

typedef struct finding {
    uint64_t gap;
    bool out_of_order;
} finding;

/* Throughout, `follows` is the id that should have come just before `id`, and `counts` says whether
 * skipped ids are a gap in this space. */
static uint64_t skipped(const tw_continuity *space, uint64_t follows) {
    return follows > space->highest ? follows - space->highest : 0;
}

static uint64_t advance(tw_continuity *space, uint64_t id, uint64_t follows, bool counts,
                        tw_continuity_counters *counters) {
    uint64_t gap = counts ? skipped(space, follows) : 0;
    tw_counter_add(&counters->gaps, gap != 0);
    tw_counter_add(&counters->missing, gap);
    space->highest = id;
    return gap;
}

static void set_jump(tw_continuity *space, tw_jump_state state, uint64_t id, uint64_t follows) {
    space->jump_state = (uint8_t)state;
    space->jump = id;
    space->jump_follows = follows;
}

/* A second far id confirms a jump if it lands near it, or beyond it with nothing in between to
 * contradict it. An id that carries on the old numbering retracts it. */
static void settle_jump(tw_continuity *space, uint64_t id, uint64_t follows, bool counts,
                        tw_continuity_counters *counters) {
    bool provisional = space->jump_state == TW_JUMP_PROVISIONAL;
    if (id <= space->highest || id == space->jump)
        return;
    if (skipped(space, follows) >= TW_ARBITER_JUMP &&
        (tw_distance(follows, space->jump) <= TW_ARBITER_JUMP ||
         (provisional && id > space->jump))) {
        advance(space, tw_max(space->jump, space->highest), space->jump_follows, counts, counters);
        space->jump_state = TW_JUMP_NONE;
    } else if (provisional) {
        tw_counter_add(&counters->retracted_jumps, 1);
        space->jump_state = TW_JUMP_RETRACTED;
    }
}

static finding judge_later_id(tw_continuity *space, uint64_t id, uint64_t follows, bool counts,
                              tw_continuity_counters *counters) {
    if (space->jump_state != TW_JUMP_NONE)
        settle_jump(space, id, follows, counts, counters);
    if (id < space->highest) {
        if (space->emitted == 1 && space->highest - id > TW_ARBITER_JUMP) {
            tw_counter_add(&counters->retracted_jumps, 1);
            set_jump(space, TW_JUMP_RETRACTED, space->highest, space->highest - 1);
            space->highest = id;
        }
        tw_counter_add(&counters->out_of_order, 1);
        return (finding){.out_of_order = true};
    }
    if (skipped(space, follows) < TW_ARBITER_JUMP)
        return (finding){.gap = advance(space, id, follows, counts, counters)};
    if (space->jump_state == TW_JUMP_PROVISIONAL)
        return (finding){0}; /* another tick under the jump's own id */
    set_jump(space, TW_JUMP_PROVISIONAL, id, follows);
    return (finding){.gap = counts ? skipped(space, follows) : 0};
}

void tw_continuity_judge_unusual(tw_continuity *space, const tw_tick *tick,
                                 tw_continuity_counters *counters, tw_verdict *verdict) {
    if (tick->form & TW_FORM_UNNUMBERED)
        return;
    uint64_t id = tick->sequence_id, follows = id - (id != 0);
    finding found = {0};
    if (tick->chained)
        follows = tw_min(follows, tick->previous_id);
    if (space->emitted == 0)
        space->highest = id;
    else
        found =
            judge_later_id(space, id, follows, tick->chained || !space->non_consecutive, counters);
    space->emitted = space->emitted ? 2 : 1;

    /* Near the top of the range the quick test would wrap and take an unnumbered tick's 0. */
    bool settled = space->emitted == 2 && space->jump_state != TW_JUMP_PROVISIONAL &&
                   space->highest <= INT64_MAX;
    space->stride = !settled ? 0 : space->non_consecutive ? TW_ARBITER_JUMP : 1;
    if (verdict) {
        verdict->gap = found.gap;
        verdict->out_of_order = found.out_of_order;
    }
}
