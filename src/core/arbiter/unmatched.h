/* Judges a numbered copy that has no twin in the cache.
 *
 * The id decides: the copy is new if its numbering lacks the id, and a repeat if its twin can have
 * left the cache. Otherwise another tick had the id, which is a conflict or the sign of a restart.
 * One thread at a time. */
#ifndef TW_ARBITER_UNMATCHED_H
#define TW_ARBITER_UNMATCHED_H

#include "arbiter/copy.h"

tw_outcome tw_unmatched_judge(tw_copy *copy, tw_verdict *verdict);

#endif
