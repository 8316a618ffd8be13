#include "tracker/window.h"

static unsigned bit_length(uint32_t bits) {
    return bits ? TW_BLOCK - (unsigned)__builtin_clz(bits) : 0;
}

/* Removes the lowest run of set bits, and returns it as numbers. */
static tw_range take_run(uint64_t block, uint32_t *bits) {
    unsigned start = (unsigned)__builtin_ctz(*bits);
    unsigned length = (unsigned)__builtin_ctzll(~((uint64_t)*bits >> start));
    *bits = (uint32_t)((uint64_t)*bits >> (start + length) << (start + length));
    return (tw_range){block * TW_BLOCK + start, length};
}

static _Atomic int64_t *revealed_ns(const tw_sequence *sequence, uint64_t block) {
    return &sequence->revealed_ns[(block & sequence->word_mask) * TW_BLOCK];
}

static int64_t time_revealed(const tw_sequence *sequence, uint64_t number, int64_t ts_recv) {
    return number < TW_PEEK(sequence->announced) ? TW_PEEK(sequence->announced_ns) : ts_recv;
}

/* Dates the holes. Threads that race here leave one of their times, and either is true enough. */
static void reveal(tw_sequence *sequence, uint64_t block, uint32_t holes, int64_t ts_recv) {
    for (; holes; holes &= holes - 1) {
        unsigned bit = (unsigned)__builtin_ctz(holes);
        TW_POKE(revealed_ns(sequence, block)[bit],
                time_revealed(sequence, block * TW_BLOCK + bit, ts_recv));
    }
}

void tw_window_visit_holes(const tw_sequence *sequence, uint64_t block, uint32_t holes,
                           tw_gap_visitor *visit, void *context) {
    while (holes) {
        tw_range run = take_run(block, &holes);
        visit(context, (tw_gap){run.first, run.first + run.count - 1,
                                TW_PEEK(revealed_ns(sequence, block)[run.first % TW_BLOCK])});
    }
}

uint64_t tw_window_frontier(const tw_sequence *sequence) {
    for (;;) {
        uint64_t top = tw_window_top(sequence) & ~TW_TOP_FROZEN;
        uint64_t word = TW_PEEK(*tw_window_word(sequence, top));
        if (tw_window_word_holds(sequence, word, top))
            return top * TW_BLOCK + bit_length((uint32_t)word);
        if ((tw_window_top(sequence) & ~TW_TOP_FROZEN) == top)
            return (top + 1) * TW_BLOCK; /* a jump is being confirmed, so the window is frozen */
    }
}

void tw_window_start(tw_sequence *sequence, uint64_t origin) {
    uint64_t top = origin / TW_BLOCK;
    for (uint64_t block = top - sequence->word_mask; block != top; block++)
        TW_POKE(*tw_window_word(sequence, block),
                tw_window_empty_word(sequence, block) | UINT32_MAX);
    TW_POKE(*tw_window_word(sequence, top),
            tw_window_empty_word(sequence, top) | tw_block_bits(top, 0, origin));
    TW_POKE(sequence->top, top); /* no thread reads it without the lock until two grants are made */
}

/* Hands a word from the block a window below to this one. Returns false if that needs the lock. */
static bool recycle_word(tw_sequence *sequence, uint64_t block, bool locked) {
    _Atomic uint64_t *word = tw_window_word(sequence, block);
    uint64_t leaving = block - sequence->word_mask - 1, seen = TW_PEEK(*word);
    while (tw_window_word_holds(sequence, seen, leaving)) {
        uint32_t holes = ~(uint32_t)seen;
        if (holes && !locked)
            return false;
        if (atomic_compare_exchange_weak_explicit(word, &seen,
                                                  tw_window_empty_word(sequence, block),
                                                  memory_order_relaxed, memory_order_relaxed)) {
            tw_window_visit_holes(sequence, leaving, holes, tw_sequence_append_gap, sequence);
            break;
        }
    }
    return true;
}

/* Opens the block above `top` for a claim that starts there or higher. Another thread doing it
 * first is as good. Returns false if it needs the lock. */
static bool open_next_block(tw_sequence *sequence, uint64_t top, const tw_claim *claim,
                            bool locked) {
    uint64_t block = top & ~TW_TOP_FROZEN;
    uint64_t frontier = tw_window_frontier(sequence);
    if (!locked && (top & TW_TOP_FROZEN || claim->next > frontier + sequence->jump_limit))
        return false;
    reveal(sequence, block, tw_block_bits(block, frontier, claim->next), claim->ts_recv);
    if (!recycle_word(sequence, block + 1, locked))
        return false;
    /* Release pairs with the acquire in tw_window_top. */
    atomic_compare_exchange_strong_explicit(&sequence->top, &top, top + 1, memory_order_release,
                                            memory_order_relaxed);
    return true;
}

bool tw_window_open_after_complete(tw_sequence *sequence, uint64_t block) {
    uint64_t top = tw_window_top(sequence), word = TW_PEEK(*tw_window_word(sequence, top));
    /* Release pairs with the acquire in tw_window_top. */
    return top + 1 == block && tw_window_word_holds(sequence, word, top) &&
           word >> (TW_BLOCK - 1) & 1 && recycle_word(sequence, block, false) &&
           atomic_compare_exchange_strong_explicit(&sequence->top, &top, block,
                                                   memory_order_release, memory_order_relaxed);
}

void tw_claim_add(tw_claim *claim, uint64_t first, uint64_t count, tw_sequence_status status) {
    if (claim->part_count == 0) {
        claim->status = status;
    } else {
        tw_range *last = &claim->parts[claim->part_count - 1];
        if (last->first + last->count == first) {
            last->count += count;
            return;
        }
    }
    claim->parts[claim->part_count++] = (tw_range){first, count};
}

/* Grants the claim's numbers in one open block. Returns false if the block has left the window. */
static bool claim_in_block(tw_sequence *sequence, tw_claim *claim) {
    uint64_t block = claim->next / TW_BLOCK, frontier = claim->frontier;
    _Atomic uint64_t *word = tw_window_word(sequence, block);
    uint32_t wanted = tw_block_bits(block, claim->next, claim->end), granted;
    uint64_t seen = TW_PEEK(*word);
    do {
        if (!tw_window_word_holds(sequence, seen, block))
            return false;
        granted = wanted & ~(uint32_t)seen;
    } while (granted &&
             !atomic_compare_exchange_weak_explicit(word, &seen, seen | granted,
                                                    memory_order_relaxed, memory_order_relaxed));

    if (granted)
        reveal(sequence, block, tw_block_bits(block, frontier, claim->next), claim->ts_recv);
    while (granted) {
        tw_range run = take_run(block, &granted);
        bool was_missed = run.first < tw_max(frontier, TW_PEEK(sequence->announced));
        tw_claim_add(claim, run.first, run.count,
                     was_missed               ? TW_LATE_FILL
                     : claim->next > frontier ? TW_AFTER_GAP
                                              : TW_IN_ORDER);
    }
    claim->next = tw_min(claim->end, (block + 1) * TW_BLOCK);
    claim->frontier = tw_max(frontier, claim->next);
    return true;
}

bool tw_window_claim(tw_sequence *sequence, tw_claim *claim, bool locked) {
    while (claim->next < claim->end) {
        uint64_t top = tw_window_top(sequence), block = claim->next / TW_BLOCK;
        uint64_t top_block = top & ~TW_TOP_FROZEN;
        if (block > top_block) {
            if (!open_next_block(sequence, top, claim, locked))
                return false;
        } else if (top_block - block > sequence->word_mask || !claim_in_block(sequence, claim)) {
            return false;
        }
    }
    return true;
}

/* Replaces the whole window with the one whose top is `new_top`, a window or more above. */
static void relocate(tw_sequence *sequence, uint64_t top, uint64_t new_top, int64_t ts_recv) {
    uint64_t new_bottom = new_top - sequence->word_mask;
    for (uint64_t block = top - sequence->word_mask; block != top + 1; block++) {
        uint64_t arriving = new_bottom + ((block - new_bottom) & sequence->word_mask);
        uint64_t seen = atomic_exchange_explicit(tw_window_word(sequence, block),
                                                 tw_window_empty_word(sequence, arriving),
                                                 memory_order_relaxed);
        if (tw_window_word_holds(sequence, seen, block))
            tw_window_visit_holes(sequence, block, ~(uint32_t)seen, tw_sequence_append_gap,
                                  sequence);
        reveal(sequence, arriving, UINT32_MAX, ts_recv);
    }
    uint64_t first = (top + 1) * TW_BLOCK;
    if (new_bottom > top + 1)
        tw_sequence_append_gap(sequence, (tw_gap){first, new_bottom * TW_BLOCK - 1,
                                                  time_revealed(sequence, first, ts_recv)});
    /* Release pairs with the acquire in tw_window_top. */
    atomic_store_explicit(&sequence->top, new_top | TW_TOP_FROZEN, memory_order_release);
}

void tw_window_confirm_jump(tw_sequence *sequence) {
    const tw_outlier jump = sequence->jump;
    uint64_t top = tw_window_top(sequence) & ~TW_TOP_FROZEN;
    reveal(sequence, top, tw_block_bits(top, tw_window_frontier(sequence), jump.first),
           jump.ts_recv);
    if (jump.first / TW_BLOCK - top > sequence->word_mask + 1) {
        relocate(sequence, top, jump.first / TW_BLOCK - 1, jump.ts_recv);
        top = jump.first / TW_BLOCK - 1;
    }
    /* The jump's bits are set before each block opens, or a second copy could be granted too. */
    while ((top + 1) * TW_BLOCK < jump.end) {
        recycle_word(sequence, ++top, true);
        reveal(sequence, top, tw_block_bits(top, 0, jump.first), jump.ts_recv);
        atomic_fetch_or_explicit(tw_window_word(sequence, top),
                                 tw_block_bits(top, jump.first, jump.end), memory_order_relaxed);
    }
    sequence->jump.end = 0;
    TW_POKE(sequence->jumped_from, 0);
    /* Release pairs with the acquire in tw_window_top. */
    atomic_store_explicit(&sequence->top, top, memory_order_release);
}
