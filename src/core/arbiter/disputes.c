/* Two regions that differ under an id, where neither may be damaged.
 *
 * Until the ids are seen to count up, the feed may be one that gives several ticks one id. So both
 * ticks are emitted, and the pair is counted as a conflict later. A conflict that was counted at
 * once is withdrawn if both of its ticks prove true. One thread at a time. */
#include "arbiter/copy.h"

/* Only the lowest and highest ids are looked up, so that random ids cost no second search. */
bool tw_disputes_open(const tw_copy *copy) {
    tw_space *space = copy->space;
    if (space->disputing_regions || space->shares_ids ||
        (copy->id != space->now.lowest && copy->id != space->now.highest))
        return false;
    tw_entry *rival = tw_arbiter_entry_by_id(copy->arbiter, space, copy->id, &space->now);
    if (!rival || rival->regions & copy->region_bit || tw_entry_matches(rival, copy->tick))
        return false;
    rival->marks |= TW_ENTRY_WATCHED;
    rival->filing = tw_entry_filing(space->now.serial, false);
    space->disputed_id = (uint32_t)copy->id;
    space->disputing_regions = rival->regions | copy->region_bit;
    return true;
}

void tw_disputes_note_duplicate(const tw_copy *copy) {
    tw_space *space = copy->space;
    if (!space->disputing_regions || (uint32_t)copy->id != space->disputed_id)
        return;
    bool has_both = (space->disputing_regions & copy->region_bit) != 0;
    space->disputing_regions = has_both ? 0 : space->disputing_regions | copy->region_bit;
}

void tw_disputes_review_conflict(const tw_copy *copy, tw_entry *twin) {
    const tw_entry *rival = tw_copy_rival_of_twin(copy, twin);
    uint32_t both = copy->region_bit | UINT32_C(1) << twin->first_region;
    if (!rival || (rival->regions & both) != both)
        return;
    twin->marks &= (uint8_t)~TW_ENTRY_CONFLICT;
    tw_counter_take_back(&copy->arbiter->conflicts, 1);
}

void tw_disputes_settle(const tw_copy *copy) {
    tw_space *space = copy->space;
    if (!space->disputing_regions || !tw_space_is_established(space))
        return;
    tw_counter_add(&copy->arbiter->conflicts, !space->shares_ids);
    space->disputing_regions = 0;
}
