/* The unusual path: any copy that is neither the next id of its space nor the duplicate that its
 * region was expected to bring.
 *
 * The signature is looked for first. twins.c judges a copy that has a twin, and unmatched.c one
 * that has none. outcomes.c then emits or drops it. Two cases are common enough to be settled
 * here: a duplicate that came out of order, and a new tick whose id says nothing. */
#include "arbiter/judge.h"

#include "arbiter/copy.h"
#include "arbiter/form.h"
#include "arbiter/random_ids.h"

static tw_outcome judge_numbered(tw_copy *copy, tw_verdict *verdict) {
    tw_space *space = copy->space;
    tw_ring *ring = &copy->arbiter->ring;
    if (!space->now.serial) {
        tw_arbiter_forget_progress(copy->arbiter, space->node); /* which text ids may have set */
        tw_continuity_begin(copy, &space->now);
        space->first_amounts = tw_content_hash(copy->tick->price, copy->tick->volume, 0);
        tw_copy_note_progress(copy);
        return tw_copy_emit(copy, space->now.serial, true, verdict);
    }
    tw_restarts_review_candidate(copy);
    space->varies = space->varies || tw_content_hash(copy->tick->price, copy->tick->volume, 0) !=
                                         space->first_amounts;
    if (copy->id > space->ceiling)
        return tw_unmatched_judge(copy, verdict);
    tw_entry *expired;
    tw_entry *fresh = tw_ring_search(ring, copy->tick, space->node,
                                     TW_PEEK(copy->series->oldest_position), &expired);
    tw_entry *twin = fresh ? fresh : expired;
    copy->has_twin = twin != NULL;
    bool restarts = !fresh && twin && tw_twins_begins_restart(copy, twin);
    if (twin && !restarts && tw_twins_is_duplicate(copy, twin, fresh != NULL))
        return tw_copy_drop(copy, twin, verdict);
    uint64_t head = ring->head;
    tw_outcome outcome =
        restarts ? tw_copy_emit_in(copy, &space->now, verdict) : tw_unmatched_judge(copy, verdict);
    if (twin && ring->head != head) {
        if (tw_ring_position_of(ring, twin) != head) {
            twin->marks |= TW_ENTRY_SUPERSEDED;
            twin->regions |= copy->region_bit;
        }
        tw_ring_link_all(ring);
    }
    return outcome;
}

static tw_outcome judge_unnumbered(tw_copy *copy, tw_verdict *verdict) {
    tw_arbiter *arbiter = copy->arbiter;
    tw_entry *expired;
    tw_entry *twin = tw_ring_search(&arbiter->ring, copy->tick, copy->space->node,
                                    TW_PEEK(copy->series->oldest_position), &expired);
    if (twin)
        return tw_copy_drop(copy, twin, verdict);
    if (expired) {
        expired->marks |= TW_ENTRY_SUPERSEDED;
        tw_counter_add(&arbiter->expired_repeats, 1);
        tw_histogram_record(arbiter->expired_lag,
                            copy->tick->receipt_ns - TW_PEEK(expired->receipt_ns));
    }
    tw_entry *entry = arbiter->ring.next;
    tw_copy_emit(copy, 0, false, verdict);
    if (!copy->space->now.serial)
        tw_copy_note_progress(copy);
    /* In a space that has numbered ticks too, its id of 0 must not pass for progress. */
    entry->marks = copy->space->now.serial ? TW_ENTRY_WATCHED : 0;
    tw_ring_link_all(&arbiter->ring);
    return TW_FIRST_ARRIVAL;
}

/* Feeds give the id 0 to a tick that has none, so among ids that count up it is no restart. If the
 * ids do start again from 0, the next tick shows it. */
static bool has_blank_id(const tw_copy *copy) {
    return copy->id == 0 && tw_space_counts_up(copy->space) && !tw_restarts_is_first_tick(copy);
}

/* The latest such tick is remembered for a region that lags, since it may begin a numbering. */
static tw_outcome judge_blank_id(tw_copy *copy, tw_verdict *verdict) {
    uint32_t content = tw_copy_content(copy);
    if (copy->region->is_beyond_cache && content == copy->space->blank_content)
        return tw_copy_drop_without_twin(copy, verdict);
    tw_outcome outcome = judge_unnumbered(copy, verdict);
    if (outcome == TW_FIRST_ARRIVAL)
        copy->space->blank_content = content;
    return outcome;
}

/* Notes how far the slowest other live region has got, and returns whether that follows on from the
 * last time. One region's wild ids must not end a numbering that another live region keeps to. If
 * the feed's own ids have turned random, that region's progress jumps about too. */
static bool follow_other_regions(const tw_copy *copy) {
    uint64_t lowest = TW_NO_PROGRESS, before = copy->space->other_progress;
    for (unsigned region = 0; region < copy->arbiter->region_names.count; region++)
        if (tw_copy_is_other_live_region(copy, region))
            lowest = tw_min(lowest, *tw_copy_progress_of(copy, region));
    copy->space->other_progress = lowest;
    return lowest != TW_NO_PROGRESS && tw_ids_are_near(lowest, before);
}

/* Just after a restart, the next id of the new numbering may be a slower region's next of the old.
 */
static void set_watermark(tw_watermark *mark, tw_space *space) {
    bool is_settled = tw_space_is_established(space) && space->now.highest >= space->ceiling &&
                      !space->candidate.serial && !space->fills && !space->doubted &&
                      !tw_restarts_is_recent(space);
    mark->highest = space->now.highest;
    mark->stride = !is_settled ? 0 : space->non_consecutive ? TW_ARBITER_JUMP : 1;
    space->skips_filter |= is_settled;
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
    if (tick->form & TW_FORM_UNNUMBERED || space->has_random_ids)
        return judge_unnumbered(&copy, verdict);
    if (has_blank_id(&copy))
        return judge_blank_id(&copy, verdict);
    copy.follows = copy.id - (copy.id != 0);
    copy.follows = tick->chained ? tw_min(copy.follows, tick->previous_id) : copy.follows;
    copy.progress = *tw_copy_progress_of(&copy, tick->region);
    space->ceiling = tw_max(space->ceiling, space->now.highest);
    uint64_t progress = copy.progress;
    bool is_short_step =
        tw_ids_are_near(copy.id, progress) || tw_ids_are_near(copy.id, space->now.highest);
    tw_watermark *mark = &arbiter->series.watermarks[space->node];
    if (mark->stride)
        space->order = TW_ORDER_MOST; /* for the steps that the hot path has taken */
    tw_outcome outcome = judge_numbered(&copy, verdict);
    if (outcome == TW_FIRST_ARRIVAL && !copy.has_twin &&
        (is_short_step || space->order <= 0 || !follow_other_regions(&copy)))
        tw_order_note_step(space, progress, copy.id, is_short_step);
    space->ceiling = tw_max(space->ceiling, copy.id);
    tw_restarts_review_candidate(&copy);
    tw_restarts_count_doubt(&copy);
    tw_disputes_settle(&copy);
    if (space->order <= TW_ORDER_RANDOM)
        tw_space_give_up_numbering(space);
    set_watermark(mark, space);
    return outcome;
}

/* Drops a duplicate that came out of order, and leaves any other copy to the general rules. */
TW_INLINE tw_outcome judge_after_search(tw_arbiter *arbiter, const tw_tick *tick, tw_entry *twin,
                                        const tw_space *space, tw_region *region,
                                        tw_verdict *verdict) {
    if (!twin || twin->marks || space->now.older || twin->regions >> tick->region & 1 ||
        (!arbiter->series.watermarks[space->node].stride && space->candidate.serial))
        return judge_unusual(arbiter, tick, verdict);
    tw_judge_expect_next(&arbiter->ring, region, twin, tw_ring_position_of(&arbiter->ring, twin));
    region->is_beyond_cache = false;
    return tw_judge_drop_usual(arbiter, tick, twin, region, space->node, verdict);
}

/* Whether the tick's id is text, random or the same as every other, and so says nothing. */
TW_INLINE bool has_no_numbering(const tw_space *space, const tw_tick *tick) {
    if (tick->form & TW_FORM_UNNUMBERED)
        return !space->now.serial;
    return space->has_random_ids || (space->shares_ids && space->now.lowest == space->now.highest &&
                                     tick->sequence_id == space->now.highest && !space->now.older);
}

/* The signature joins the filter whatever the outcome: if it is not emitted, it has a twin. */
TW_NOINLINE static tw_outcome judge_by_signature(tw_arbiter *arbiter, const tw_tick *tick,
                                                 tw_series *series, tw_region *region,
                                                 tw_verdict *verdict) {
    tw_ring *ring = &arbiter->ring;
    tw_space *space = series->space;
    uint64_t hash = tw_ring_hash(ring, tick), id = tick->sequence_id;
    bool may_be_cached = tw_filter_add(&ring->filter, hash) | space->skips_filter;
    tw_filter_keep_warm(&ring->filter);
    ring->scattered_searches++;
    if (TW_UNLIKELY(may_be_cached)) {
        tw_entry *expired;
        tw_entry *twin =
            tw_ring_search(ring, tick, space->node, TW_PEEK(series->oldest_position), &expired);
        if (twin || expired)
            return judge_after_search(arbiter, tick, twin, space, region, verdict);
    }
    uint64_t *progress = &region->progress[space->node];
    if (!space->has_random_ids) {
        space->order = space->now.serial ? TW_ORDER_MOST : 0; /* a constant id is not random */
    } else if (!(tick->form & TW_FORM_UNNUMBERED)) {
        tw_order_note_step(space, *progress, id, tw_ids_are_near(id, *progress));
        space->ceiling = tw_max(space->ceiling, id);
        if (TW_UNLIKELY(space->order > 0)) {
            space->has_random_ids = false;
            space->now.highest = 0;
            return judge_unusual(arbiter, tick, verdict); /* which begins a numbering */
        }
    }
    *progress = id;
    tw_entry *entry = ring->next;
    tw_judge_emit(arbiter, tick, region, tw_ring_scattered_slot(ring, hash), verdict);
    entry->filing = tw_entry_filing(0, true);
    return TW_FIRST_ARRIVAL;
}

TW_NOINLINE static tw_outcome judge_by_index(tw_arbiter *arbiter, const tw_tick *tick,
                                             tw_series *series, tw_region *region,
                                             tw_verdict *verdict) {
    tw_entry *expired;
    tw_entry *twin = tw_ring_search(&arbiter->ring, tick, series->space->node,
                                    TW_PEEK(series->oldest_position), &expired);
    return judge_after_search(arbiter, tick, twin, series->space, region, verdict);
}

TW_NOINLINE tw_outcome tw_judge_by_search(tw_arbiter *arbiter, const tw_tick *tick,
                                          tw_verdict *verdict) {
    tw_series *series = &arbiter->series.nodes[tick->series];
    tw_region *region = &arbiter->regions[tick->region];
    const tw_space *space = tw_series_space(&arbiter->series, series);
    if (tick->sequence_id > space->now.highest)
        return judge_unusual(arbiter, tick, verdict);
    if (has_no_numbering(space, tick))
        return judge_by_signature(arbiter, tick, series, region, verdict);
    return judge_by_index(arbiter, tick, series, region, verdict);
}
