/* One copy of a tick on the unusual path, with what has been looked up for it, and the steps that
 * judge it. */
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
    bool is_disputed; /* it is the second tick of the pair that disputes.c describes */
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

static inline bool tw_copy_is_other_live_region(const tw_copy *copy, unsigned region) {
    tw_region_health health;
    tw_liveness_read(&copy->arbiter->liveness, region, copy->tick->receipt_ns, &health);
    return region != copy->tick->region && health.status == TW_REGION_ACTIVE;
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

/* ---- twins.c ---- */

/* Returns true if the copy is a duplicate, and false if it only has the same signature. `is_fresh`
 * says that the twin is inside the TTL. */
bool tw_twins_is_duplicate(tw_copy *copy, tw_entry *twin, bool is_fresh);

/* Returns true if the copy has begun a new numbering, although it has this expired twin. */
bool tw_twins_begins_restart(tw_copy *copy, const tw_entry *twin);

/* ---- unmatched.c ---- */

tw_outcome tw_unmatched_judge(tw_copy *copy, tw_verdict *verdict);

/* ---- continuity.c ---- */

/* Starts a numbering with this copy. */
void tw_continuity_begin(tw_copy *copy, tw_numbering *numbering);

/* Takes an id above the highest. */
void tw_continuity_advance(tw_copy *copy, tw_numbering *numbering);

/* A second region has brought a tick whose id is above the current highest, which confirms it. */
void tw_continuity_confirm(tw_copy *copy);

/* Whether the id is below the lowest or in a hole, and so has never been emitted. */
bool tw_continuity_lacks(const tw_copy *copy, const tw_numbering *numbering);

/* Takes an id that is no higher than the highest. */
void tw_continuity_fill(tw_copy *copy, tw_numbering *numbering);

/* Whether the copy is one of the island's ticks, as far as the ids can tell. */
bool tw_continuity_is_on_island(const tw_copy *copy);

/* ---- restarts.c ---- */

/* The numbering that the copy's region is in. */
tw_numbering *tw_restarts_numbering_of_region(const tw_copy *copy);

/* Whether the copy is of the tick with which a remembered numbering began. */
bool tw_restarts_is_first_tick(const tw_copy *copy);

/* The numbering in which an entry was emitted, or null if that is not remembered. */
tw_numbering *tw_restarts_numbering_of_entry(const tw_copy *copy, const tw_entry *entry);

/* The newest past numbering that has a hole at the copy's id, or null. */
tw_numbering *tw_restarts_past_with_hole(const tw_copy *copy);

/* The next newer numbering, or null for the current one. */
tw_numbering *tw_restarts_after(const tw_copy *copy, const tw_numbering *numbering);
bool tw_restarts_is_older(const tw_copy *copy, const tw_numbering *one, const tw_numbering *other);
void tw_restarts_move_region(const tw_copy *copy, tw_numbering *numbering);

/* Whether the id has fallen as far as a restart would take it, from `from_id`. */
bool tw_restarts_is_deep(const tw_copy *copy, const tw_numbering *numbering, uint64_t from_id);

/* Whether the copy goes on from ticks that its region has just had emitted as a candidate. */
bool tw_restarts_continues_candidate(const tw_copy *copy);

/* Whether the copy has one of a numbering's first few ids while a candidate is open. */
bool tw_restarts_may_be_starting(const tw_copy *copy);

/* Whether the copy has the next of those ids after another region's candidate, and differs from
 * what that region brought before. Its own region has then lost the ticks in between. */
bool tw_restarts_follows_other_candidate(const tw_copy *copy, const tw_entry *rival);

/* The copy repeats a tick of a past numbering. A candidate that leads straight up to it was only
 * the start of that replay. */
void tw_restarts_note_replay(const tw_copy *copy);

/* Drops the candidate if its region has carried on with the old numbering. */
void tw_restarts_review_candidate(const tw_copy *copy);

/* Takes a copy that is to be emitted under an id that has been passed. `has_rival` says that
 * another tick is known to have had that id. Returns the serial of the candidate that it has
 * joined, or 0 if it has confirmed a restart, and so must be judged again in the new numbering. */
uint32_t tw_restarts_propose(tw_copy *copy, bool has_rival, bool goes_back);

/* Takes a copy that goes back, where no content can tell a restart from a replay. Returns true if
 * it has begun a new numbering, and false if it must be dropped until a second region agrees. */
bool tw_restarts_propose_blindly(tw_copy *copy);

/* A second region has brought one of the candidate's ticks. */
void tw_restarts_confirm(tw_copy *copy);

/* Whether the current numbering follows a restart, and is still short enough to be revoked. */
bool tw_restarts_is_recent(const tw_space *space);

/* A whole region brings all of the old numbering before it starts again. While a region that lacks
 * another's latest tick is alone in going back, its ticks are counted as conflicts. Call this after
 * each copy. */
void tw_restarts_count_doubt(const tw_copy *copy);

/* If the copy's region is alone in a new numbering, and the copy carries on the one before it,
 * there was no restart after all. `twin_numbering` is that of its twin, or null if it has none. */
void tw_restarts_revoke_if_false(const tw_copy *copy, const tw_numbering *twin_numbering);

/* ---- disputes.c ---- */

/* Takes a copy that is about to be emitted in a space that does not count up. Returns true if
 * another region has brought a different tick under its id. */
bool tw_disputes_open(const tw_copy *copy);

/* Takes a duplicate that is new to its region. If that region has now brought both ticks of the
 * pair, the regions do not differ. */
void tw_disputes_note_duplicate(const tw_copy *copy);

/* Takes a duplicate that is new to its region, and whose twin was counted as a conflict. If two
 * regions have now brought both ticks, neither is damaged, and the conflict is withdrawn. */
void tw_disputes_review_conflict(const tw_copy *copy, tw_entry *twin);

/* Counts the pair as a conflict if the numbering is established, and shares no ids by design. */
void tw_disputes_settle(const tw_copy *copy);

/* ---- outcomes.c ---- */

/* Whether one more tick may be filed under the copy's id. */
bool tw_copy_has_room_under_id(const tw_copy *copy);

/* `serial` is that of a numbering or a candidate, or 0 for a tick that has no number. */
tw_outcome tw_copy_emit(const tw_copy *copy, uint32_t serial, bool is_filed_by_id,
                        tw_verdict *verdict);

/* Emits the copy as its region's progress in this numbering. */
tw_outcome tw_copy_emit_in(tw_copy *copy, const tw_numbering *numbering, tw_verdict *verdict);

tw_outcome tw_copy_drop(const tw_copy *copy, tw_entry *twin, tw_verdict *verdict);

/* Drops a repeat that is known by its id alone, because its twin has left the cache. */
tw_outcome tw_copy_drop_by_id(const tw_copy *copy, bool is_same_region, tw_verdict *verdict);

/* The same for another region's copy, without counting its id as that region's progress. */
tw_outcome tw_copy_drop_without_twin(const tw_copy *copy, tw_verdict *verdict);

/* Drops a copy that differs from `rival`, the tick that was emitted under its id. */
tw_outcome tw_copy_drop_conflict(const tw_copy *copy, tw_entry *rival, tw_verdict *verdict);

/* Counts a copy that is about to be emitted beside a rival, if its ids should be unique. */
void tw_copy_note_conflict(tw_copy *copy);

/* The newest tick of the current numbering under the copy's id, other than its twin, or null. */
tw_entry *tw_copy_rival_of_twin(const tw_copy *copy, const tw_entry *twin);

#endif
