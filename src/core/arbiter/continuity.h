/* Moves a numbering's highest id, and keeps its holes and the counts of gaps.
 *
 * An id that skips ahead is emitted, but the mark that it sets stays open to revision. A far jump
 * moves the mark only once a second id or a second region bears it out. A near one moves it at
 * once, and is retracted if the numbering carries on from where it was. One thread at a time. */
#ifndef TW_ARBITER_CONTINUITY_H
#define TW_ARBITER_CONTINUITY_H

#include "arbiter/copy.h"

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

#endif
