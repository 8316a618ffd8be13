/* Numberings that start again, and which numbering each region is in.
 *
 * The evidence is each region's own progress. A region that lags only ever goes forward, however
 * far behind it is. A region that goes back is replaying its history if the ticks are the same as
 * before. If they differ, they are a candidate for a restart: they are emitted, and become a new
 * numbering once that region goes on from them or a second region goes back too. If the region
 * returns to the old numbering instead, they were damaged, and are counted as conflicts.
 *
 * One thread at a time. */

#include "arbiter/copy.h"

enum {
    MOST_PAST_NUMBERINGS = 8,
    /* A run this long is a restart, even if its ids fell only a little. */
    LONGEST_CANDIDATE = 16,
    /* A new numbering can be revoked until it is this long. */
    LONGEST_FALSE_RESTART = 32,
    /* Ids up to this are where a numbering is expected to start. */
    HIGHEST_FIRST_ID = 4,
    /* After this many pairs of ticks under one id, the feed is taken to share ids by design. */
    PAIRS_THAT_SHOW_SHARING = 3
};

/* ---- The chain of numberings ---- */

static tw_numbering *before(const tw_copy *copy, const tw_numbering *numbering) {
    if (!numbering->older)
        return NULL;
    tw_past_numbering *past = &copy->arbiter->past_numberings[numbering->older - 1];
    return past->newer_serial == numbering->serial ? &past->numbering : NULL;
}

#define EACH_NUMBERING(copy, each) \
    for (tw_numbering *each = &(copy)->space->now; each; each = before(copy, each))

/* A region that has not been heard yet may be lagging from the start of a past numbering. One whose
 * progress is beyond a past numbering has left it by the usual path, which moves no region. */
tw_numbering *tw_restarts_numbering_of_region(const tw_copy *copy) {
    tw_numbering *found = &copy->space->now;
    EACH_NUMBERING(copy, each) {
        if (copy->progress == TW_NO_PROGRESS && copy->id == each->lowest &&
            tw_copy_content(copy) == each->lowest_content)
            found = each;
        else if (each->regions & copy->region_bit &&
                 (copy->progress <= each->highest || copy->progress > found->highest))
            return each;
    }
    return found;
}

bool tw_restarts_is_first_tick(const tw_copy *copy) {
    EACH_NUMBERING(copy, each) {
        if (copy->id == each->lowest && tw_copy_content(copy) == each->lowest_content)
            return true;
    }
    return false;
}

tw_numbering *tw_restarts_numbering_of_entry(const tw_copy *copy, const tw_entry *entry) {
    uint64_t position = tw_ring_position_of(&copy->arbiter->ring, entry);
    EACH_NUMBERING(copy, each) {
        if (entry->marks & TW_ENTRY_WATCHED ? tw_entry_has_serial(entry, each->serial)
                                            : position >= each->start_position)
            return each;
    }
    return NULL;
}

tw_numbering *tw_restarts_past_with_hole(const tw_copy *copy) {
    EACH_NUMBERING(copy, each) {
        if (each != &copy->space->now && tw_holes_at(&copy->arbiter->holes, each->serial, copy->id))
            return each;
    }
    return NULL;
}

tw_numbering *tw_restarts_after(const tw_copy *copy, const tw_numbering *numbering) {
    EACH_NUMBERING(copy, each) {
        if (before(copy, each) == numbering)
            return each;
    }
    return NULL;
}

bool tw_restarts_is_older(const tw_copy *copy, const tw_numbering *one, const tw_numbering *other) {
    while ((other = before(copy, other)))
        if (other == one)
            return true;
    return false;
}

void tw_restarts_move_region(const tw_copy *copy, tw_numbering *numbering) {
    EACH_NUMBERING(copy, each) {
        each->regions &= ~copy->region_bit;
    }
    if (numbering != &copy->space->now)
        numbering->regions |= copy->region_bit;
}

static uint32_t regions_in_current(const tw_copy *copy) {
    uint32_t regions = 0;
    for (unsigned region = 0; region < copy->arbiter->region_names.count; region++)
        regions |= (uint32_t)(*tw_copy_progress_of(copy, region) != TW_NO_PROGRESS) << region;
    EACH_NUMBERING(copy, each) {
        regions &= ~each->regions;
    }
    return regions;
}

static void forget_marks(tw_space *space) {
    space->candidate.serial = 0;
    space->island_last = 0;
    space->awaits_confirmation = space->is_island_counted = false;
    space->fills = 0;
    space->disputing_regions = 0;
}

/* The regions of the current numbering stay in it, except for those that are `leaving`. */
static void restart(const tw_copy *copy, tw_numbering next, uint32_t leaving) {
    tw_arbiter *arbiter = copy->arbiter;
    tw_space *space = copy->space;
    uint32_t staying = regions_in_current(copy) & ~leaving, depth = 0;
    EACH_NUMBERING(copy, each) {
        if (++depth == MOST_PAST_NUMBERINGS)
            each->older = 0;
    }
    arbiter->newest_past_numbering = arbiter->newest_past_numbering % arbiter->past_capacity + 1;
    next.older = arbiter->newest_past_numbering;
    tw_past_numbering *past = &arbiter->past_numberings[next.older - 1];
    *past = (tw_past_numbering){space->now, next.serial};
    past->numbering.regions = staying;
    space->now = next;
    forget_marks(space);
    tw_counter_add(&arbiter->restarts, 1);
}

/* ---- The candidate ---- */

bool tw_restarts_is_deep(const tw_copy *copy, const tw_numbering *numbering, uint64_t from_id) {
    return copy->id < from_id && (copy->id <= numbering->lowest || copy->id <= from_id / 2);
}

/* Among a numbering's first few ids, a restart cannot be told from a conflict, unless the
 * candidate began with its region's first tick: that region has not gone back. */
static void drop_candidate(const tw_copy *copy) {
    tw_candidate *candidate = &copy->space->candidate;
    bool had_progress = candidate->progress != (uint32_t)TW_NO_PROGRESS;
    uint64_t reached = tw_max(candidate->progress, candidate->last_id);
    if (candidate->serial && (!had_progress || reached > HIGHEST_FIRST_ID))
        tw_counter_add(&copy->arbiter->conflicts,
                       (uint64_t)(candidate->rivals - candidate->counted_as_conflict));
    candidate->serial = 0;
}

static void clear_candidate_of_conflicts(const tw_copy *copy) {
    tw_counter_take_back(&copy->arbiter->conflicts, copy->space->candidate.counted_as_conflict);
    copy->space->candidate.serial = 0;
}

bool tw_restarts_may_be_starting(const tw_copy *copy) {
    return copy->space->candidate.serial && copy->id <= HIGHEST_FIRST_ID;
}

bool tw_restarts_follows_other_candidate(const tw_copy *copy, const tw_entry *rival) {
    const tw_candidate *candidate = &copy->space->candidate;
    return tw_restarts_may_be_starting(copy) && candidate->length &&
           candidate->region != copy->tick->region && copy->follows == candidate->last_id &&
           rival->regions >> candidate->region & 1;
}

void tw_restarts_review_candidate(const tw_copy *copy) {
    const tw_candidate *candidate = &copy->space->candidate;
    if (candidate->serial &&
        (uint32_t)*tw_copy_progress_of(copy, candidate->region) != candidate->progress)
        drop_candidate(copy);
}

void tw_restarts_note_replay(const tw_copy *copy) {
    if (tw_restarts_continues_candidate(copy) && copy->follows == copy->space->candidate.last_id)
        clear_candidate_of_conflicts(copy);
}

static void open_candidate(const tw_copy *copy) {
    drop_candidate(copy);
    copy->space->candidate = (tw_candidate){.first_id = copy->id,
                                            .last_id = copy->id,
                                            .start_position = copy->arbiter->ring.head,
                                            .serial = tw_arbiter_new_serial(copy->arbiter),
                                            .first_content = tw_copy_content(copy),
                                            .progress = (uint32_t)copy->progress,
                                            .region = copy->tick->region};
}

static void confirm_candidate(tw_copy *copy) {
    const tw_candidate candidate = copy->space->candidate;
    clear_candidate_of_conflicts(copy);
    restart(copy,
            (tw_numbering){.highest = candidate.last_id,
                           .lowest = candidate.first_id,
                           .serial = candidate.serial,
                           .start_position = candidate.start_position,
                           .lowest_content = candidate.first_content},
            copy->region_bit | UINT32_C(1) << candidate.region);
    *tw_copy_progress_of(copy, candidate.region) = candidate.last_id;
    if (candidate.region != copy->tick->region)
        *tw_copy_progress_of(copy, copy->tick->region) = TW_NO_PROGRESS;
    copy->progress = *tw_copy_progress_of(copy, copy->tick->region);
}

static bool is_deep_candidate(const tw_space *space) {
    uint64_t first_id = space->candidate.first_id;
    return first_id < space->now.highest &&
           (first_id <= space->now.lowest || first_id <= space->now.highest / 2);
}

/* Whether another region's progress is within one of this id. That shows where the numbering really
 * is, whatever higher ids the copy's region has brought. */
static bool is_other_region_at(const tw_copy *copy, uint64_t id) {
    uint32_t others = regions_in_current(copy) & ~copy->region_bit;
    for (; others; others &= others - 1)
        if (tw_distance(*tw_copy_progress_of(copy, (unsigned)__builtin_ctz(others)), id) <= 1)
            return true;
    return false;
}

/* A tick where a numbering would start is no conflict until the old numbering carries on. */
static bool is_likely_start(const tw_copy *copy, uint64_t id) {
    return id <= HIGHEST_FIRST_ID ||
           (id <= copy->space->now.highest / 16 && !is_other_region_at(copy, id));
}

/* A region that skips from one stray id to where another region is has come back from damage. */
bool tw_restarts_continues_candidate(const tw_copy *copy) {
    const tw_candidate *candidate = &copy->space->candidate;
    if (!candidate->serial || !candidate->length || candidate->region != copy->tick->region)
        return false;
    bool skips = copy->follows > candidate->last_id && !copy->space->non_consecutive;
    return copy->id - candidate->last_id - 1 < TW_ARBITER_JUMP &&
           !(skips && candidate->length == 1 && !is_likely_start(copy, copy->id) &&
             is_other_region_at(copy, copy->id));
}

/* Whether another region has taken the old numbering further since the candidate began, or is
 * bringing these very ids in it. */
static bool has_old_numbering_gone_on(const tw_copy *copy) {
    const tw_space *space = copy->space;
    if (is_other_region_at(copy, copy->id))
        return true;
    const tw_entry *top =
        tw_arbiter_entry_by_id(copy->arbiter, space, space->now.highest, &space->now);
    return top && tw_ring_position_of(&copy->arbiter->ring, top) > space->candidate.start_position;
}

/* Whether this further tick makes the candidate a restart, with no word from another region. The
 * candidate must have fallen far, or have replaced every tick up to the highest. */
static bool is_plain_restart(const tw_copy *copy) {
    const tw_candidate *candidate = &copy->space->candidate;
    bool replaces_all = copy->id == copy->space->now.highest && candidate->rivals > 1 &&
                        candidate->rivals == copy->id - candidate->first_id;
    if (is_deep_candidate(copy->space) && is_likely_start(copy, candidate->first_id))
        return true;
    return (is_deep_candidate(copy->space) || replaces_all) && !has_old_numbering_gone_on(copy);
}

uint32_t tw_restarts_propose(tw_copy *copy, bool has_rival, bool goes_back) {
    tw_space *space = copy->space;
    tw_candidate *candidate = &space->candidate;
    bool is_open = candidate->serial && candidate->length;
    bool is_own = candidate->region == copy->tick->region;
    bool is_near = is_open && tw_distance(copy->id, candidate->last_id) < TW_ARBITER_JUMP;
    bool goes_on = tw_restarts_continues_candidate(copy);
    bool is_swapped = is_near && is_own && copy->id < candidate->first_id &&
                      is_likely_start(copy, candidate->first_id - 1);
    if (is_swapped ||
        (is_near && !is_own && goes_back && candidate->first_id < space->now.highest) ||
        (goes_on &&
         (candidate->length + 1 == LONGEST_CANDIDATE || (goes_back && is_plain_restart(copy))))) {
        confirm_candidate(copy);
        return 0;
    }
    if (has_rival && copy->id == copy->progress)
        space->shares_ids |= ++space->shared_seen >= PAIRS_THAT_SHOW_SHARING;
    if (!goes_on)
        open_candidate(copy);
    candidate->last_id = copy->id;
    candidate->length++;
    has_rival &= !space->shares_ids;
    candidate->rivals += has_rival;
    copy->is_conflict = has_rival && !is_likely_start(copy, candidate->first_id);
    candidate->counted_as_conflict += copy->is_conflict;
    tw_counter_add(&copy->arbiter->conflicts, copy->is_conflict);
    return candidate->serial;
}

static bool has_other_live_region(const tw_copy *copy) {
    for (uint32_t regions = regions_in_current(copy); regions; regions &= regions - 1)
        if (tw_copy_is_other_live_region(copy, (unsigned)__builtin_ctz(regions)))
            return true;
    return false;
}

bool tw_restarts_propose_blindly(tw_copy *copy) {
    tw_space *space = copy->space;
    const tw_candidate *candidate = &space->candidate;
    bool is_seconded = candidate->serial && candidate->region != copy->tick->region;
    bool was_up_to_date = space->now.highest - copy->progress <= LONGEST_CANDIDATE;
    if (!is_seconded && (!was_up_to_date || has_other_live_region(copy))) {
        if (!candidate->serial)
            open_candidate(copy);
        return false;
    }
    uint32_t leaving = copy->region_bit;
    if (is_seconded) {
        leaving |= UINT32_C(1) << candidate->region;
        *tw_copy_progress_of(copy, candidate->region) = candidate->last_id;
    }
    tw_numbering next = {0};
    tw_continuity_begin(copy, &next);
    restart(copy, next, leaving);
    return true;
}

void tw_restarts_confirm(tw_copy *copy) {
    tw_space *space = copy->space;
    const tw_entry *rival = tw_arbiter_entry_by_id(copy->arbiter, space, copy->id, &space->now);
    uint32_t both = copy->region_bit | UINT32_C(1) << space->candidate.region;
    /* If both regions have brought both ticks, neither is damaged. */
    bool are_both_true = rival && (rival->regions & both) == both;
    if (copy->id == copy->progress && space->candidate.length == 1 && are_both_true &&
        (uint32_t)copy->id == space->candidate.progress) {
        space->shares_ids = true;
        space->shared_seen = PAIRS_THAT_SHOW_SHARING;
        clear_candidate_of_conflicts(copy);
    } else if (tw_copy_goes_back(copy, &space->now)
                   ? copy->id < copy->progress || is_deep_candidate(space)
                   : are_both_true && !space->shares_ids) {
        confirm_candidate(copy);
    } else if (rival && rival->regions & copy->region_bit &&
               space->candidate.progress == (uint32_t)TW_NO_PROGRESS) {
        /* This region has brought both ticks, and the other joined between them. */
        space->candidate.rivals = space->candidate.counted_as_conflict;
    }
}

/* ---- A restart that was none ---- */

bool tw_restarts_is_recent(const tw_space *space) {
    return space->now.older && space->now.highest - space->now.lowest < LONGEST_FALSE_RESTART;
}

/* The entry under this id, if there is one and none of these regions has brought it. */
static const tw_entry *entry_missed_by(const tw_copy *copy, uint32_t regions,
                                       const tw_numbering *numbering, uint64_t id) {
    const tw_entry *entry = tw_arbiter_entry_by_id(copy->arbiter, copy->space, id, numbering);
    return entry && !(entry->regions & regions) ? entry : NULL;
}

/* The latest tick of one of the `others`, if `regions` have never brought it. Among a numbering's
 * first few ids, that is no sign of damage. */
static const tw_entry *latest_missed_by(const tw_copy *copy, uint32_t regions, uint32_t others,
                                        const tw_numbering *numbering) {
    for (others &= ~regions; others; others &= others - 1) {
        uint64_t id = *tw_copy_progress_of(copy, (unsigned)__builtin_ctz(others));
        const tw_entry *entry = entry_missed_by(copy, regions, numbering, id);
        if (entry && id > HIGHEST_FIRST_ID)
            return entry;
    }
    return NULL;
}

/* Ticks that are all alike cannot conflict. Where ids skip, their span is no count of ticks. */
static uint64_t count_conflicts_if_false(const tw_space *space, const tw_numbering *old) {
    if (!space->varies || space->now.highest < old->lowest)
        return 0;
    return space->non_consecutive ? 1 : space->now.highest - space->now.lowest + 1;
}

/* Whether one region is alone in the new numbering, and lacks another's latest tick of the old.
 * That is forgiven once the new numbering is long, and the old one has been silent for the TTL. */
static bool is_restart_doubted(const tw_copy *copy, const tw_numbering *old) {
    uint32_t regions = old->regions ? regions_in_current(copy) : 0;
    if (!regions || regions & (regions - 1))
        return false;
    const tw_entry *last = latest_missed_by(copy, regions, old->regions, old);
    return last && (tw_restarts_is_recent(copy->space) ||
                    tw_ring_inside_ttl(&copy->arbiter->ring, last, copy->tick->receipt_ns));
}

static void recount(const tw_copy *copy, uint8_t *counted, uint64_t conflicts) {
    if (conflicts > *counted)
        tw_counter_add(&copy->arbiter->conflicts, conflicts - *counted);
    else if (conflicts < *counted)
        tw_counter_take_back(&copy->arbiter->conflicts, *counted - conflicts);
    *counted = (uint8_t)conflicts;
}

void tw_restarts_count_doubt(const tw_copy *copy) {
    tw_space *space = copy->space;
    tw_candidate *candidate = &space->candidate;
    if (candidate->serial && candidate->rivals > candidate->counted_as_conflict &&
        candidate->last_id > HIGHEST_FIRST_ID &&
        latest_missed_by(copy, UINT32_C(1) << candidate->region, regions_in_current(copy),
                         &space->now))
        recount(copy, &candidate->counted_as_conflict, candidate->rivals);
    const tw_numbering *old = before(copy, &space->now);
    uint64_t conflicts =
        old && is_restart_doubted(copy, old) ? count_conflicts_if_false(space, old) : 0;
    recount(copy, &space->doubted, tw_min(conflicts, LONGEST_FALSE_RESTART));
}

/* Whether another region has brought the id before the copy's in the old numbering, since the new
 * one began. That shows where the old numbering really is, whatever wild ids lie above. */
static bool rejoins(const tw_copy *copy, const tw_numbering *old) {
    const tw_entry *entry = entry_missed_by(copy, copy->region_bit, old, copy->follows);
    return entry &&
           tw_ring_position_of(&copy->arbiter->ring, entry) > copy->space->now.start_position;
}

void tw_restarts_revoke_if_false(const tw_copy *copy, const tw_numbering *twin_numbering) {
    tw_space *space = copy->space;
    const tw_numbering *old = before(copy, &space->now);
    uint64_t length = space->now.highest - space->now.lowest + 1;
    if (!old || !tw_restarts_is_recent(space) || regions_in_current(copy) != copy->region_bit)
        return;
    /* The false ticks were extra ones, or took the place of true ones, which is likelier. Unless
     * the restart is in doubt already, either must explain the copy's id better than a loss in the
     * new numbering does, and by more if they are many. */
    uint64_t skipped = copy->follows - old->highest;
    uint64_t misfit = tw_min(skipped + length / 2, length - skipped + length / LONGEST_CANDIDATE);
    bool fits_old =
        skipped <= length && (space->doubted || misfit < copy->follows - space->now.highest);
    bool carries_on_old = copy->follows > space->now.highest &&
                          (copy->id > old->highest ? fits_old : rejoins(copy, old));
    if (twin_numbering ? twin_numbering != old || copy->id <= space->now.highest : !carries_on_old)
        return;
    tw_counter_take_back(&copy->arbiter->restarts, 1);
    /* The first few ids may have been the start of an earlier numbering, replayed. */
    bool is_counted = space->now.highest > HIGHEST_FIRST_ID;
    recount(copy, &space->doubted, is_counted ? count_conflicts_if_false(space, old) : 0);
    space->doubted = 0;
    space->now = *old;
    space->now.regions = 0;
    forget_marks(space);
}
