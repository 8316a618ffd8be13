/* The unusual path: any copy that is neither the next id of its space nor the duplicate that its
 * region was expected to bring.
 *
 * The signature is looked for first. Where ids count up, a twin of any age makes a duplicate. With
 * no twin, the id decides: it is new if its numbering lacks it, and a repeat if its twin can have
 * left the cache. Otherwise another tick had the id, which is a conflict or the sign of a restart.
 */
#include "cache/judge.h"

#include "cache/continuity.h"
#include "cache/form.h"
#include "cache/restarts.h"

/* No more ticks than this are filed under one id, so that ids that recur make no long chain. */
enum {
    MOST_FILED_BY_ID = 4
};

TW_NOINLINE void tw_judge_count_eviction(tw_arbiter *arbiter) {
    const tw_ring *ring = &arbiter->ring;
    if (!tw_arbiter_remembers(arbiter, ring->next, ring->head - ring->capacity))
        return;
    tw_counter_add(&arbiter->capacity_evictions, 1);
    TW_POKE(arbiter->saturated, true);
}

static void count_repeat(tw_arbiter *arbiter, const tw_tick *tick) {
    tw_space *space = arbiter->series.nodes[tick->series].space;
    space->repeating_region = (uint8_t)(tick->region + 1);
    space->repeated_id = (uint32_t)tick->sequence_id;
    tw_counter_add(&arbiter->regions[tick->region].same_region_duplicates, 1);
    tw_liveness_note_stale(&arbiter->liveness, tick->region, tick->receipt_ns);
}

static bool is_of_id(const tw_arbiter *arbiter, const tw_entry *entry, uint32_t age,
                     const tw_space *space, uint64_t id) {
    return entry->sequence_id == id && !(entry->filing & 1) &&
           tw_arbiter_remembers(arbiter, entry, arbiter->ring.head - age) &&
           arbiter->series.nodes[tw_entry_series(entry)].space == space;
}

tw_entry *tw_arbiter_entry_by_id(tw_arbiter *arbiter, const tw_space *space, uint64_t id,
                                 const tw_numbering *numbering) {
    tw_chain chain = tw_ring_chain_of_id(&arbiter->ring, id, space);
    for (tw_entry *entry; (entry = tw_ring_next_in_chain(&arbiter->ring, &chain));) {
        uint64_t position = arbiter->ring.head - chain.age;
        if (!is_of_id(arbiter, entry, chain.age, space, id))
            continue;
        if (!numbering ||
            (entry->marks & TW_ENTRY_WATCHED ? tw_entry_has_serial(entry, numbering->serial)
                                             : position >= numbering->start_position))
            return entry;
    }
    return NULL;
}

/* ---- The outcomes ---- */

static bool has_room_under_id(const tw_copy *copy) {
    tw_ring *ring = &copy->arbiter->ring;
    tw_chain chain = tw_ring_chain_of_id(ring, copy->id, copy->space);
    unsigned count = 0;
    for (const tw_entry *entry; (entry = tw_ring_next_in_chain(ring, &chain));)
        count += is_of_id(copy->arbiter, entry, chain.age, copy->space, copy->id);
    return count < MOST_FILED_BY_ID;
}

/* An entry in a space that is not settled is watched, so that its duplicates come this way too. */
static tw_outcome emit(const tw_copy *copy, uint32_t serial, bool is_filed_by_id,
                       tw_verdict *verdict) {
    tw_arbiter *arbiter = copy->arbiter;
    tw_ring *ring = &arbiter->ring;
    const tw_space *space = copy->space;
    tw_entry *entry = ring->next, *likely_twin = copy->region->likely_twin;
    uint64_t likely_position = copy->region->likely_position;
    tw_judge_emit(arbiter, copy->tick, copy->region,
                  is_filed_by_id ? tw_ring_ordered_slot(ring, copy->id, space)
                                 : tw_ring_scattered_slot(ring, copy->tick),
                  verdict);
    if (copy->region->is_beyond_cache && copy->is_out_of_order) {
        copy->region->likely_twin = likely_twin;
        copy->region->likely_position = likely_position;
    } else {
        copy->region->is_beyond_cache = false;
    }
    if (serial) {
        bool is_watched =
            space->candidate.serial || space->now.older || copy->id > space->now.highest;
        entry->marks = is_watched ? TW_ENTRY_WATCHED : 0;
    }
    entry->filing = tw_entry_filing(serial, !is_filed_by_id);
    if (verdict) {
        verdict->gap = copy->gap;
        verdict->out_of_order = copy->is_out_of_order;
        verdict->is_conflict = copy->is_conflict;
    }
    return TW_FIRST_ARRIVAL;
}

static tw_outcome emit_in(tw_copy *copy, const tw_numbering *numbering, tw_verdict *verdict) {
    tw_copy_note_progress(copy);
    bool is_filed_by_id =
        copy->id > copy->space->ceiling ||
        (tw_space_counts_up(copy->space) && !copy->space->shares_ids && has_room_under_id(copy));
    return emit(copy, numbering->serial, is_filed_by_id, verdict);
}

static tw_outcome drop(const tw_copy *copy, tw_entry *twin, tw_verdict *verdict) {
    tw_arbiter *arbiter = copy->arbiter;
    const tw_tick *tick = copy->tick;
    tw_judge_expect_next(&arbiter->ring, copy->region, twin,
                         tw_ring_position_of(&arbiter->ring, twin));
    copy->region->is_beyond_cache = false;
    if (twin->regions & copy->region_bit) {
        count_repeat(arbiter, tick);
        return tw_judge_describe_duplicate(TW_SAME_REGION_DUPLICATE, twin, twin->regions,
                                           tick->receipt_ns - TW_PEEK(twin->receipt_ns), verdict);
    }
    tw_outcome outcome = tw_judge_drop(tick, twin, copy->region, verdict);
    if (tw_ring_inside_ttl(&arbiter->ring, twin, tick->receipt_ns))
        tw_liveness_note(&arbiter->liveness, tick->region, tick->receipt_ns);
    else
        tw_liveness_note_stale(&arbiter->liveness, tick->region, tick->receipt_ns);
    return outcome;
}

/* A repeat that is known by its id alone, because its twin has left the cache. */
static tw_outcome drop_by_id(const tw_copy *copy, bool is_same_region, tw_verdict *verdict) {
    tw_outcome outcome = is_same_region ? TW_SAME_REGION_DUPLICATE : TW_CROSS_REGION_DUPLICATE;
    if (is_same_region) {
        count_repeat(copy->arbiter, copy->tick);
    } else {
        tw_copy_note_progress(copy);
        copy->region->is_beyond_cache = true;
        tw_counter_add(&copy->region->duplicates_without_twin, 1);
        tw_liveness_note_stale(&copy->arbiter->liveness, copy->tick->region,
                               copy->tick->receipt_ns);
    }
    if (verdict)
        *verdict = (tw_verdict){TW_NO_TIME, .outcome = (uint8_t)outcome,
                                .first_region = TW_UNKNOWN_REGION};
    return outcome;
}

static tw_outcome drop_conflict(const tw_copy *copy, tw_entry *rival, tw_verdict *verdict) {
    tw_copy_note_progress(copy);
    tw_counter_add(&copy->arbiter->conflicts, 1);
    tw_counter_add(&copy->region->duplicates_without_twin, 1);
    tw_liveness_note_stale(&copy->arbiter->liveness, copy->tick->region, copy->tick->receipt_ns);
    if (verdict)
        *verdict =
            (tw_verdict){TW_NO_TIME, .earlier_regions = rival->regions, .outcome = TW_CONFLICT,
                         .first_region = rival->first_region, .is_conflict = true};
    rival->regions |= copy->region_bit;
    return TW_CONFLICT;
}

static void note_conflict(tw_copy *copy) {
    copy->is_conflict = tw_space_counts_up(copy->space) && !copy->space->shares_ids;
    tw_counter_add(&copy->arbiter->conflicts, copy->is_conflict);
}

/* ---- A copy with no twin ---- */

static bool is_still_cached(const tw_ring *ring, uint64_t position) {
    return ring->head - position <= ring->capacity;
}

static bool has_other_region_passed(const tw_copy *copy) {
    for (unsigned region = 0; region < copy->arbiter->region_names.count; region++) {
        uint64_t progress = *tw_copy_progress_of(copy, region);
        if (region != copy->tick->region && progress != TW_NO_PROGRESS && progress >= copy->id)
            return true;
    }
    return false;
}

/* Whether a twin would have been found, if the tick had ever been emitted. Where ids skip by design
 * no holes are kept, so that depends on whether the region's copies still reach the cache. */
static bool is_surely_new(const tw_copy *copy, const tw_numbering *numbering) {
    const tw_ring *ring = &copy->arbiter->ring;
    const tw_region *region = copy->region;
    bool is_all_cached = is_still_cached(ring, numbering->start_position);
    if (copy->id == numbering->lowest)
        return tw_copy_content(copy) != numbering->lowest_content &&
               (is_all_cached || !copy->space->shares_ids);
    if (is_all_cached)
        return true;
    if (copy->progress >= copy->id)
        return false;
    bool keeps_holes = (copy->tick->chained || !copy->space->non_consecutive) &&
                       !copy->space->shares_ids &&
                       (tw_copy_is_in_step(copy) || !copy->arbiter->holes.has_lost_any);
    if (keeps_holes)
        return false;
    return !has_other_region_passed(copy) ||
           (!region->is_beyond_cache && is_still_cached(ring, region->likely_position));
}

/* Two regions that agreed on the tick before have brought different ticks under the next id. Each
 * is as likely to be right as the other, so the first stands. */
static bool is_evenly_disputed(const tw_copy *copy, const tw_entry *rival) {
    tw_space *space = copy->space;
    if (!tw_space_is_established(space) || space->shares_ids ||
        !tw_ring_inside_ttl(&copy->arbiter->ring, rival, copy->tick->receipt_ns))
        return false;
    const tw_entry *last =
        tw_arbiter_entry_by_id(copy->arbiter, space, copy->progress, &space->now);
    uint32_t both = copy->region_bit | UINT32_C(1) << rival->first_region;
    return last && (last->regions & both) == both;
}

static tw_outcome judge_new(tw_copy *copy, tw_verdict *verdict);

static tw_outcome emit_candidate(tw_copy *copy, bool has_rival, bool goes_back,
                                 tw_verdict *verdict) {
    uint32_t serial = tw_restarts_propose(copy, has_rival, goes_back);
    if (!serial)
        return judge_new(copy, verdict);
    copy->is_out_of_order = copy->id < copy->space->now.highest;
    tw_counter_add(&copy->arbiter->out_of_order, copy->is_out_of_order);
    return emit(copy, serial, !copy->space->shares_ids && has_room_under_id(copy), verdict);
}

/* The region has gone back to an id whose tick has left the cache. */
static tw_outcome judge_blindly(tw_copy *copy, tw_verdict *verdict) {
    tw_space *space = copy->space;
    bool is_withheld = space->candidate.serial && space->candidate.region == copy->tick->region;
    if (tw_restarts_continues_candidate(copy))
        return emit_candidate(copy, false, true, verdict);
    bool is_replay = (copy->id == space->now.lowest && space->varies) ||
                     (tw_copy_continues_replay(copy) && !is_withheld) ||
                     !tw_restarts_is_deep(copy, &space->now, copy->progress);
    if (is_replay || !tw_restarts_propose_blindly(copy))
        return drop_by_id(copy, true, verdict);
    return emit_in(copy, &space->now, verdict);
}

/* The id has been passed in the current numbering. */
static tw_outcome judge_passed_id(tw_copy *copy, tw_entry *rival, tw_verdict *verdict) {
    tw_space *space = copy->space;
    tw_numbering *now = &space->now;
    bool goes_back = tw_copy_goes_back(copy, now) ||
                     (rival && rival->regions & copy->region_bit && !tw_copy_is_in_step(copy));
    if (!rival && !is_surely_new(copy, now))
        return goes_back ? judge_blindly(copy, verdict) : drop_by_id(copy, false, verdict);
    bool is_deep = goes_back && tw_restarts_is_deep(copy, now, now->highest);
    bool has_rival = rival || copy->id == now->lowest;
    if (goes_back && tw_restarts_continues_candidate(copy) &&
        (has_rival || !space->non_consecutive))
        return emit_candidate(copy, has_rival, true, verdict);
    /* An id that lies above ids which are still arriving may be wild, and so shows no design. */
    space->shares_ids |= copy->id == copy->progress && copy->id == now->highest &&
                         !tw_space_is_established(space) && !space->fills;
    if (is_deep || (has_rival && !space->shares_ids && (goes_back || !tw_copy_is_in_step(copy))))
        return emit_candidate(copy, has_rival, goes_back, verdict);
    if (rival && rival->regions & copy->region_bit && !space->shares_ids)
        return emit_candidate(copy, true, true, verdict);
    if (rival && is_evenly_disputed(copy, rival))
        return drop_conflict(copy, rival, verdict);
    if (has_rival)
        note_conflict(copy);
    tw_continuity_fill(copy, now);
    return emit_in(copy, now, verdict);
}

/* Whether a copy from a region in a past numbering belongs to a newer one. */
static bool has_moved_on(const tw_copy *copy, const tw_numbering *past, const tw_numbering *newer) {
    if (copy->id > past->highest)
        return copy->follows > past->highest &&
               tw_distance(copy->follows, newer->highest) < copy->follows - past->highest;
    if (copy->id == past->lowest && tw_copy_content(copy) == past->lowest_content)
        return tw_copy_content(copy) == newer->lowest_content && tw_copy_goes_back(copy, past);
    if (tw_copy_goes_back(copy, past))
        return !tw_copy_continues_replay(copy) || is_surely_new(copy, past);
    return !tw_continuity_lacks(copy, past) && is_surely_new(copy, past) &&
           !(copy->space->non_consecutive || copy->space->shares_ids);
}

static tw_outcome judge_in_past(tw_copy *copy, tw_numbering *past, tw_verdict *verdict) {
    tw_restarts_move_region(copy, past);
    if (copy->id > past->highest)
        tw_continuity_advance(copy, past);
    else if (tw_continuity_lacks(copy, past) || is_surely_new(copy, past))
        tw_continuity_fill(copy, past);
    else
        return drop_by_id(copy, tw_copy_goes_back(copy, past), verdict);
    return emit_in(copy, past, verdict);
}

static tw_outcome judge_new(tw_copy *copy, tw_verdict *verdict) {
    tw_space *space = copy->space;
    tw_numbering *now = &space->now, *own = tw_restarts_numbering_of_region(copy);
    for (tw_numbering *newer; own != now; own = newer) {
        newer = tw_restarts_after(copy, own);
        if (!has_moved_on(copy, own, newer))
            return judge_in_past(copy, own, verdict);
        tw_restarts_move_region(copy, newer);
        *tw_copy_progress_of(copy, copy->tick->region) = copy->progress = TW_NO_PROGRESS;
    }
    if (now->older)
        tw_restarts_revoke_if_false(copy, NULL);
    bool was_reset = copy->series->space != &copy->series->own_space &&
                     copy->id < copy->series->own_space.ceiling;
    bool may_have_rival = copy->id <= space->ceiling && tw_space_counts_up(space) && !was_reset;
    tw_entry *rival =
        may_have_rival ? tw_arbiter_entry_by_id(copy->arbiter, space, copy->id, now) : NULL;
    if (copy->id > now->highest) {
        if (!rival && tw_space_counts_up(space) && tw_continuity_is_on_island(copy)) {
            tw_continuity_confirm(copy);
            return drop_by_id(copy, false, verdict);
        }
        tw_continuity_advance(copy, now);
    } else if (!may_have_rival) {
        space->shares_ids |= copy->id == copy->progress && !was_reset;
        tw_continuity_fill(copy, now);
    } else if (!tw_continuity_lacks(copy, now)) {
        return judge_passed_id(copy, rival, verdict);
    } else if (copy->id < now->lowest &&
               (tw_space_is_established(space) || copy->id < now->lowest / 2) &&
               tw_copy_goes_back(copy, now)) {
        return emit_candidate(copy, false, true, verdict);
    } else {
        tw_continuity_fill(copy, now);
    }
    if (rival)
        note_conflict(copy);
    return emit_in(copy, now, verdict);
}

/* ---- A copy with a twin ---- */

static bool has_varied_content(const tw_copy *copy) {
    tw_space *space = copy->space;
    const tw_entry *top =
        space->varies ? NULL
                      : tw_arbiter_entry_by_id(copy->arbiter, space, space->now.highest, NULL);
    space->varies |= top && (top->price != copy->tick->price || top->volume != copy->tick->volume);
    return space->varies;
}

/* A new numbering may bring the same price and volume under an id as an old one did. */
static bool is_coincidence(const tw_copy *copy, const tw_numbering *twins, bool is_fresh) {
    if (!has_varied_content(copy))
        return copy->progress < copy->id || copy->progress == TW_NO_PROGRESS;
    return !is_fresh && tw_copy_is_in_step(copy) && !tw_copy_continues_replay(copy) &&
           !(twins && copy->id == twins->lowest);
}

/* Follows the region into its twin's numbering, where that is its progress and not a replay. */
static void note_duplicate(tw_copy *copy, const tw_entry *twin, tw_numbering *own,
                           tw_numbering *twins) {
    bool is_own_repeat = (twin->regions & copy->region_bit) != 0;
    if (own != twins && tw_restarts_is_older(copy, twins, own)) {
        if (is_own_repeat)
            return;
        tw_restarts_revoke_if_false(copy, twins);
        twins = tw_restarts_numbering_of_entry(copy, twin);
    } else if (own != twins && tw_copy_is_in_step(copy) && !has_varied_content(copy)) {
        twins = own;
    } else if (own == twins && is_own_repeat && copy->id <= copy->progress) {
        return;
    }
    tw_restarts_move_region(copy, twins);
    tw_copy_note_progress(copy);
    if (twins == &copy->space->now && copy->id > twins->highest && !is_own_repeat)
        tw_continuity_confirm(copy);
}

/* Returns true if the copy is a duplicate, and false if it only has the same signature. */
static bool is_duplicate(tw_copy *copy, const tw_entry *twin, bool is_fresh) {
    tw_space *space = copy->space;
    bool is_own_repeat = (twin->regions & copy->region_bit) != 0;
    if (!is_fresh && !tw_space_counts_up(space)) {
        tw_counter_add(&copy->arbiter->expired_repeats, 1);
        tw_histogram_record(copy->arbiter->expired_lag,
                            copy->tick->receipt_ns - TW_PEEK(twin->receipt_ns));
        return false;
    }
    if (space->candidate.serial && twin->marks & TW_ENTRY_WATCHED && !is_own_repeat &&
        tw_entry_has_serial(twin, space->candidate.serial))
        tw_restarts_witness(copy);
    tw_numbering *own = tw_restarts_numbering_of_region(copy);
    tw_numbering *twins = tw_restarts_numbering_of_entry(copy, twin);
    bool is_from_before =
        twins ? tw_restarts_is_older(copy, twins, own)
              : tw_ring_position_of(&copy->arbiter->ring, twin) < own->start_position;
    if (is_from_before && is_coincidence(copy, twins, is_fresh))
        return false;
    if (twins)
        note_duplicate(copy, twin, own, twins);
    else if (!is_own_repeat && !is_from_before && tw_copy_is_in_step(copy))
        tw_copy_note_progress(copy);
    return true;
}

/* Where every tick has the same price and volume, an old signature says nothing about a restart. */
static bool restarts_under_old_signature(tw_copy *copy, const tw_entry *twin) {
    tw_space *space = copy->space;
    return tw_space_counts_up(space) && twin->regions & copy->region_bit &&
           tw_restarts_numbering_of_region(copy) == &space->now &&
           tw_restarts_numbering_of_entry(copy, twin) == &space->now &&
           tw_copy_goes_back(copy, &space->now) &&
           tw_restarts_is_deep(copy, &space->now, copy->progress) && !has_varied_content(copy) &&
           tw_restarts_propose_blindly(copy);
}

static tw_outcome judge_numbered(tw_copy *copy, tw_verdict *verdict) {
    tw_space *space = copy->space;
    tw_ring *ring = &copy->arbiter->ring;
    if (!space->now.serial) {
        tw_arbiter_forget_progress(copy->arbiter, space->node); /* which text ids may have set */
        tw_continuity_begin(copy, &space->now);
        space->first_amounts = tw_content_hash(copy->tick->price, copy->tick->volume, 0);
        tw_copy_note_progress(copy);
        return emit(copy, space->now.serial, true, verdict);
    }
    tw_restarts_review_candidate(copy);
    space->varies = space->varies || tw_content_hash(copy->tick->price, copy->tick->volume, 0) !=
                                         space->first_amounts;
    if (copy->id > space->ceiling)
        return judge_new(copy, verdict);
    tw_entry *expired;
    tw_entry *fresh =
        tw_ring_search(ring, copy->tick, space, TW_PEEK(copy->series->oldest_position), &expired);
    tw_entry *twin = fresh ? fresh : expired;
    bool restarts = !fresh && twin && restarts_under_old_signature(copy, twin);
    if (twin && !restarts && is_duplicate(copy, twin, fresh != NULL))
        return drop(copy, twin, verdict);
    uint64_t head = ring->head;
    tw_outcome outcome = restarts ? emit_in(copy, &space->now, verdict) : judge_new(copy, verdict);
    if (twin && ring->head != head) {
        if (tw_ring_position_of(ring, twin) != head)
            twin->marks |= TW_ENTRY_SUPERSEDED;
        tw_ring_link_all(ring);
    }
    return outcome;
}

static tw_outcome judge_unnumbered(tw_copy *copy, tw_verdict *verdict) {
    tw_arbiter *arbiter = copy->arbiter;
    tw_entry *expired;
    tw_entry *twin = tw_ring_search(&arbiter->ring, copy->tick, copy->space,
                                    TW_PEEK(copy->series->oldest_position), &expired);
    if (twin)
        return drop(copy, twin, verdict);
    if (expired) {
        expired->marks |= TW_ENTRY_SUPERSEDED;
        tw_counter_add(&arbiter->expired_repeats, 1);
        tw_histogram_record(arbiter->expired_lag,
                            copy->tick->receipt_ns - TW_PEEK(expired->receipt_ns));
    }
    tw_entry *entry = arbiter->ring.next;
    emit(copy, 0, false, verdict);
    if (!copy->space->now.serial)
        tw_copy_note_progress(copy);
    /* In a space that has numbered ticks too, its id of 0 must not pass for progress. */
    entry->marks = copy->space->now.serial ? TW_ENTRY_WATCHED : 0;
    tw_ring_link_all(&arbiter->ring);
    return TW_FIRST_ARRIVAL;
}

static void choose_stride(tw_space *space) {
    bool is_settled = tw_space_is_established(space) && space->now.highest >= space->ceiling &&
                      !space->candidate.serial && !space->fills;
    space->stride = !is_settled ? 0 : space->non_consecutive ? TW_ARBITER_JUMP : 1;
}

TW_NOINLINE static tw_outcome judge_unusual(tw_arbiter *arbiter, const tw_tick *tick,
                                            tw_verdict *verdict) {
    tw_series *series = &arbiter->series.nodes[tick->series];
    tw_space *space = series->space;
    tw_copy copy = {arbiter,
                    tick,
                    series,
                    space,
                    &arbiter->regions[tick->region],
                    tick->sequence_id,
                    .region_bit = UINT32_C(1) << tick->region};
    if (tick->form & TW_FORM_UNNUMBERED)
        return judge_unnumbered(&copy, verdict);
    copy.follows = copy.id - (copy.id != 0);
    copy.follows = tick->chained ? tw_min(copy.follows, tick->previous_id) : copy.follows;
    copy.progress = *tw_copy_progress_of(&copy, tick->region);
    space->ceiling = tw_max(space->ceiling, space->now.highest);
    tw_outcome outcome = judge_numbered(&copy, verdict);
    space->ceiling = tw_max(space->ceiling, copy.id);
    choose_stride(space);
    return outcome;
}

/* Two cases are common enough to be settled here: a duplicate that came out of order, and a new
 * tick of a feed whose ids are text or are all the same. */
TW_NOINLINE tw_outcome tw_judge_by_search(tw_arbiter *arbiter, const tw_tick *tick,
                                          tw_series *series, tw_region *region,
                                          tw_verdict *verdict) {
    tw_ring *ring = &arbiter->ring;
    const tw_space *space = series->space;
    if (tick->sequence_id > space->now.highest)
        return judge_unusual(arbiter, tick, verdict);
    tw_entry *expired;
    tw_entry *twin = tw_ring_search(ring, tick, space, TW_PEEK(series->oldest_position), &expired);
    if (twin && !twin->marks && !space->now.older && !(twin->regions >> tick->region & 1)) {
        tw_judge_expect_next(ring, region, twin, tw_ring_position_of(ring, twin));
        region->is_beyond_cache = false;
        return tw_judge_drop_usual(arbiter, tick, twin, region, space, verdict);
    }
    bool has_no_numbering = tick->form & TW_FORM_UNNUMBERED
                                ? !space->now.serial
                                : space->shares_ids && space->now.lowest == space->now.highest &&
                                      tick->sequence_id == space->now.highest && !space->now.older;
    if (twin || expired || !has_no_numbering)
        return judge_unusual(arbiter, tick, verdict);
    tw_entry *entry = ring->next;
    region->progress[space->node] = tick->sequence_id;
    tw_judge_emit(arbiter, tick, region, tw_ring_scattered_slot(ring, tick), verdict);
    entry->filing = tw_entry_filing(0, true);
    tw_ring_link_one(ring);
    return TW_FIRST_ARRIVAL;
}
