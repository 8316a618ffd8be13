/* Two regions that differ under one of a space's first ids.
 *
 * Until the ids are seen to count up, the feed may be one that gives several ticks one id. So both
 * ticks are emitted, and the pair is counted as a conflict later. One thread at a time. */
#ifndef TW_CACHE_DISPUTES_H
#define TW_CACHE_DISPUTES_H

#include "cache/copy.h"

/* Takes a copy that is about to be emitted in a space that does not count up. Returns true if
 * another region has brought a different tick under its id. */
bool tw_disputes_open(const tw_copy *copy);

/* Takes a duplicate that is new to its region. If that region has now brought both ticks of the
 * pair, the regions do not differ. */
void tw_disputes_note_duplicate(const tw_copy *copy);

/* Counts the pair as a conflict if the numbering is established, and shares no ids by design. */
void tw_disputes_settle(const tw_copy *copy);

#endif
