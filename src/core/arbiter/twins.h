/* Judges a numbered copy whose signature is in the cache. Where ids count up, a twin of any age
 * makes a duplicate, unless a new numbering has the same signature by chance. One thread at a time.
 */
#ifndef TW_ARBITER_TWINS_H
#define TW_ARBITER_TWINS_H

#include "arbiter/copy.h"

/* Returns true if the copy is a duplicate, and false if it only has the same signature. `is_fresh`
 * says that the twin is inside the TTL. */
bool tw_twins_is_duplicate(tw_copy *copy, tw_entry *twin, bool is_fresh);

/* Returns true if the copy has begun a new numbering, although it has this expired twin. */
bool tw_twins_begins_restart(tw_copy *copy, const tw_entry *twin);

#endif
