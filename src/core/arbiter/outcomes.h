/* Emits or drops a copy on the unusual path: files its entry, counts it and writes its verdict.
 * The verdict may be null. One thread at a time. */
#ifndef TW_ARBITER_OUTCOMES_H
#define TW_ARBITER_OUTCOMES_H

#include "arbiter/copy.h"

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

/* Drops a copy that differs from `rival`, the tick that was emitted under its id. */
tw_outcome tw_copy_drop_conflict(const tw_copy *copy, tw_entry *rival, tw_verdict *verdict);

/* Counts a copy that is about to be emitted beside a rival, if its ids should be unique. */
void tw_copy_note_conflict(tw_copy *copy);

/* The newest tick of the current numbering under the copy's id, other than its twin, or null. */
tw_entry *tw_copy_rival_of_twin(const tw_copy *copy, const tw_entry *twin);

#endif
