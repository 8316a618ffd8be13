/* The inside of a tw_sequence.
 *
 * Numbers come in blocks of 32. The window is a circle of words, one a block, each holding a lap
 * count above 32 bits that say which numbers have been granted. A grant is one compare-and-swap on
 * one word, so it succeeds for exactly one thread; the lap makes it fail if the word has moved on
 * to a later block. `top` is the highest block opened, and changes once in 32 numbers.
 *
 * Opening a block reuses the word of the block a window below. If that one is complete, any thread
 * may do it without the lock. If not, the word is swapped and its holes are added to the gap set
 * under the lock. A thread that finds its block gone takes the lock too, so it cannot miss them.
 *
 * A grant publishes no other memory, so the words use relaxed order throughout. */
#ifndef TW_TRACKER_WINDOW_H
#define TW_TRACKER_WINDOW_H

#include "base/counter.h"
#include "base/lock.h"
#include "tracker/gap_set.h"

#define TW_BLOCK 32

/* In `top`: only the lock's holder may open blocks. It shares that word so that one
 * compare-and-swap both checks it and advances. */
#define TW_TOP_FROZEN (UINT64_C(1) << 63)

/* Numbers that were sent, or granted, too far ahead to be believed yet. */
typedef struct tw_outlier {
    uint64_t first, end;
    int64_t ts_recv;
    uint64_t frontier; /* at that time; if it has moved since, the old numbering carried on */
} tw_outlier;

struct tw_sequence {
    _Atomic uint64_t top; /* it changes often, so it has a cache line to itself */
    /* `origin`, once two claims have been granted; until then, above every number. */
    _Alignas(TW_ALIGNMENT) _Atomic uint64_t lock_free_from;
    _Atomic uint64_t announced; /* a heartbeat said that all below this were sent */
    _Atomic uint64_t *words;
    uint64_t word_mask;
    uint64_t whole_blocks; /* this many blocks, counting the top one, lie wholly in the window */
    unsigned lap_shift;
    uint32_t window, jump_limit;
    bool trust_jumps;
    _Atomic int64_t announced_ns;
    _Atomic int64_t *revealed_ns; /* for each missing number in the window, when that was known */

    _Alignas(TW_ALIGNMENT) tw_lock lock; /* guards the rest */
    _Atomic bool started;
    unsigned early_grants;
    uint64_t origin; /* the first number seen; those below it are in the gap set from the start */
    uint64_t lowest; /* gaps are reported from here up */
    tw_outlier jump, far_heartbeat; /* each has an `end` of 0 if there is none */
    tw_gap_set gaps;
    /* These are read without the lock too. */
    tw_counter too_old, retracted_jumps, abandoned_gaps;
    tw_counter missing_behind; /* numbers from `lowest` up that have left the window ungranted */
    tw_counter shown_origin;
    tw_counter jumped_from; /* the frontier of `jump`, or 0 if there is none */
};

/* A claim in progress: the numbers from `next` to `end` have yet to be asked for. */
typedef struct tw_claim {
    uint64_t next, end;
    uint64_t frontier; /* as the claim found it, or has moved it */
    int64_t ts_recv;
    tw_range *parts;
    size_t part_count;
    tw_sequence_status status;
} tw_claim;

TW_INLINE _Atomic uint64_t *tw_window_word(const tw_sequence *sequence, uint64_t block) {
    return &sequence->words[block & sequence->word_mask];
}

/* The word of a block in which nothing has been granted. */
TW_INLINE uint64_t tw_window_empty_word(const tw_sequence *sequence, uint64_t block) {
    return block >> sequence->lap_shift << TW_BLOCK;
}

TW_INLINE bool tw_window_word_holds(const tw_sequence *sequence, uint64_t word, uint64_t block) {
    return (uint32_t)(word >> TW_BLOCK) == (uint32_t)(block >> sequence->lap_shift);
}

TW_INLINE uint64_t tw_window_top(const tw_sequence *sequence) {
    /* Acquire pairs with the release stores of `top` in window.c: a thread that sees
     * a block as open sees the word prepared for it. */
    return atomic_load_explicit(&sequence->top, memory_order_acquire);
}

TW_INLINE uint64_t tw_sequence_lock_free_from(const tw_sequence *sequence) {
    /* Acquire pairs with the release in count_early_grant: we see the window as it was started. */
    return atomic_load_explicit(&sequence->lock_free_from, memory_order_acquire);
}

/* The bits of this block that lie from `first` to just before `end`. */
TW_INLINE uint32_t tw_block_bits(uint64_t block, uint64_t first, uint64_t end) {
    uint64_t base = block * TW_BLOCK;
    uint64_t low = tw_max(first, base), high = tw_min(end, base + TW_BLOCK);
    return low < high ? (uint32_t)((UINT64_C(1) << (high - base)) - (UINT64_C(1) << (low - base)))
                      : 0;
}

/* How many numbers in a row from `first` are in the window and granted; it stops looking once there
 * are `enough`. It writes nothing, so a trailing line takes no cache line away from the leader. The
 * number must not be a wild one, since laps repeat. */
TW_INLINE uint64_t tw_sequence_count_granted(const tw_sequence *sequence, uint64_t first,
                                             uint64_t enough) {
    uint64_t count = 0;
    if (TW_UNLIKELY(first < tw_sequence_lock_free_from(sequence)))
        return 0;
    for (uint64_t block = first / TW_BLOCK, shift = first % TW_BLOCK;; block++, shift = 0) {
        uint64_t word = TW_PEEK(*tw_window_word(sequence, block));
        uint64_t run = (uint64_t)__builtin_ctzll(~((uint64_t)(uint32_t)word >> shift));
        if (!tw_window_word_holds(sequence, word, block))
            return count;
        count += run;
        if (count >= enough || run + shift < TW_BLOCK)
            return count;
    }
}

/* Makes it as new. No grant may be in progress, but counters may be being read. */
void tw_sequence_clear(tw_sequence *sequence);

/* As tw_sequence_gaps and the counter `missing`, but only of the numbers in these bounds. */
size_t tw_sequence_gaps_between(tw_sequence *sequence, uint64_t first, uint64_t end, tw_gap *gaps,
                                size_t capacity);
uint64_t tw_sequence_missing_below(const tw_sequence *sequence, uint64_t end);

/* How many numbers the open gaps below `end` hold. Unlike the last, it locks and is exact. */
uint64_t tw_sequence_count_gaps_below(tw_sequence *sequence, uint64_t end);

/* One past the highest number granted. */
uint64_t tw_window_frontier(const tw_sequence *sequence);

/* Grants what it can of the claim, and returns true if that was all of it. Without the lock it
 * stops at anything unusual; with it, only at a block that has left the window. */
bool tw_window_claim(tw_sequence *sequence, tw_claim *claim, bool locked);

/* Opens a block if the one below is the top and its last number has been granted, so that there is
 * no new hole to date. Returns whether this thread did. */
bool tw_window_open_after_complete(tw_sequence *sequence, uint64_t block);

/* Adds a run of granted numbers to the claim. The first run decides its status. */
void tw_claim_add(tw_claim *claim, uint64_t first, uint64_t count, tw_sequence_status status);

/* The rest need the lock. */

/* Empties the window so that `origin` is the next number. */
void tw_window_start(tw_sequence *sequence, uint64_t origin);

/* Moves the frozen window up to the jump, marks the jump granted, and thaws the window. */
void tw_window_confirm_jump(tw_sequence *sequence);

/* Calls `visit` for each run of missing numbers in a word. */
typedef void tw_gap_visitor(void *context, tw_gap gap);
void tw_window_visit_holes(const tw_sequence *sequence, uint64_t block, uint32_t holes,
                           tw_gap_visitor *visit, void *context);

/* Adds to the gap set, abandoning its oldest gap if it is full. */
void tw_sequence_keep_gap(tw_sequence *sequence, tw_gap gap);

/* Adds a gap above all in the set, joining it to the last if they touch. */
void tw_sequence_append_gap(void *sequence, tw_gap gap);

/* Grants the numbers below `end` that are in the gap set, and moves the claim on to `end`. */
void tw_sequence_fill_gaps(tw_sequence *sequence, tw_claim *claim, uint64_t end);

#endif
