/* Two regions that differ under an id, where neither may be damaged.
 *
 * Until the ids are seen to count up, the feed may be one that gives several ticks one id. So both
 * ticks are emitted, and the pair is counted as a conflict later. A conflict that was counted at
 * once is withdrawn if both of its ticks prove true. One thread at a time. */
#ifndef TW_ARBITER_DISPUTES_H
#define TW_ARBITER_DISPUTES_H

#include "arbiter/copy.h"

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

#endif
