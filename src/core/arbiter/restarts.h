/* Numberings that start again, and which numbering each region is in.
 *
 * The evidence is each region's own progress. A region that lags only ever goes forward, however
 * far behind it is. A region that goes back is replaying its history if the ticks are the same as
 * before. If they differ, they are a candidate for a restart: they are emitted, and become a new
 * numbering once that region goes on from them or a second region goes back too. If the region
 * returns to the old numbering instead, they were damaged, and are counted as conflicts.
 *
 * One thread at a time. */
#ifndef TW_ARBITER_RESTARTS_H
#define TW_ARBITER_RESTARTS_H

#include "arbiter/copy.h"

/* The numbering that the copy's region is in. */
tw_numbering *tw_restarts_numbering_of_region(const tw_copy *copy);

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

#endif
