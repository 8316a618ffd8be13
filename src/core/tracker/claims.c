/* Claims: the quick cases, and what needs the lock, which is starts, jumps and old numbers. */
#include "tracker/window.h"

#define FRONTIER_UNREAD UINT64_MAX

/* ---- Under the lock ---- */

static void start(tw_sequence *sequence, uint64_t origin, int64_t ts_recv) {
    sequence->origin = sequence->lowest = origin;
    sequence->early_grants = 0;
    TW_POKE(sequence->shown_origin, origin);
    sequence->jump.end = sequence->far_heartbeat.end = 0;
    TW_POKE(sequence->announced, 0);
    TW_POKE(sequence->jumped_from, 0);
    TW_POKE(sequence->missing_behind, 0);
    tw_window_start(sequence, origin);
    tw_gap_set_clear(&sequence->gaps);
    if (origin)
        tw_sequence_keep_gap(sequence, (tw_gap){0, origin - 1, ts_recv});
    /* Release pairs with the acquire in tw_sequence_read_counters: it sees the window written. */
    atomic_store_explicit(&sequence->started, true, memory_order_release);
}

/* A lone first number may be the corrupt one if the next is far below it. So the sequence starts
 * again from the lower, and the first becomes a jump, which later numbers confirm or retract. */
static void start_or_restart(tw_sequence *sequence, const tw_claim *claim) {
    if (!TW_PEEK(sequence->started)) {
        start(sequence, claim->next, claim->ts_recv);
        return;
    }
    if (sequence->trust_jumps || sequence->early_grants > 1 ||
        claim->end + sequence->jump_limit > sequence->origin)
        return;
    tw_outlier first = {sequence->origin, tw_window_frontier(sequence), claim->ts_recv,
                        claim->next};
    start(sequence, claim->next, claim->ts_recv);
    if (first.end == first.first) {
        tw_counter_add(&sequence->retracted_jumps, 1);
        return;
    }
    sequence->jump = first;
    TW_POKE(sequence->jumped_from, tw_max(first.frontier, 1));
    /* Relaxed: no thread reads `top` without the lock until two grants are made. */
    atomic_fetch_or_explicit(&sequence->top, TW_TOP_FROZEN, memory_order_relaxed);
}

static void retract_jump(tw_sequence *sequence) {
    tw_counter_add(&sequence->retracted_jumps, 1);
    sequence->jump.end = 0;
    TW_POKE(sequence->jumped_from, 0);
    /* Relaxed: it prepares no word, and as a read-modify-write it passes on earlier releases. */
    atomic_fetch_and_explicit(&sequence->top, ~TW_TOP_FROZEN, memory_order_relaxed);
}

/* A jump is remembered for a while after the old numbering carries on, because that may be a
 * slower line and the jump real. Returns true if the claim is only another copy of the jump. */
static bool settle_jump(tw_sequence *sequence, const tw_claim *claim, uint64_t frontier) {
    const tw_outlier *jump = &sequence->jump;
    if (frontier - jump->frontier > sequence->jump_limit / 2) {
        retract_jump(sequence);
    } else if (claim->next >= jump->first && claim->end <= jump->end) {
        return true;
    } else if (claim->end + TW_BLOCK > jump->first ||
               claim->next > frontier + sequence->jump_limit) {
        bool is_near = claim->end + sequence->jump_limit >= jump->first &&
                       claim->next <= jump->end + sequence->jump_limit;
        if (is_near || (claim->next > jump->first && frontier == jump->frontier))
            tw_window_confirm_jump(sequence);
        else
            retract_jump(sequence);
    }
    return false;
}

/* The window is frozen before the frontier is read, so that no thread can reach the jump's numbers
 * without the lock once they are judged far. Freezing and thawing are relaxed, as in retract_jump.
 */
static bool grant_as_jump(tw_sequence *sequence, tw_claim *claim) {
    if (claim->next <= tw_window_frontier(sequence) + sequence->jump_limit)
        return false;
    atomic_fetch_or_explicit(&sequence->top, TW_TOP_FROZEN, memory_order_relaxed);
    uint64_t frontier = tw_window_frontier(sequence);
    if (claim->next <= frontier + sequence->jump_limit) {
        atomic_fetch_and_explicit(&sequence->top, ~TW_TOP_FROZEN, memory_order_relaxed);
        return false;
    }
    sequence->jump = (tw_outlier){claim->next, claim->end, claim->ts_recv, frontier};
    TW_POKE(sequence->jumped_from, frontier);
    tw_claim_add(claim, claim->next, claim->end - claim->next, TW_AFTER_GAP);
    if (sequence->trust_jumps)
        tw_window_confirm_jump(sequence);
    return true;
}

static void claim_with_lock(tw_sequence *sequence, tw_claim *claim) {
    start_or_restart(sequence, claim);
    if (sequence->jump.end) {
        if (settle_jump(sequence, claim, tw_window_frontier(sequence)))
            return;
        claim->frontier = sequence->jump.end ? claim->frontier : FRONTIER_UNREAD;
    }
    if (claim->frontier == FRONTIER_UNREAD)
        claim->frontier = tw_window_frontier(sequence);
    if (grant_as_jump(sequence, claim))
        return;
    if (claim->next < sequence->origin)
        tw_sequence_fill_gaps(sequence, claim, tw_min(claim->end, sequence->origin));
    while (!tw_window_claim(sequence, claim, true))
        tw_sequence_fill_gaps(sequence, claim,
                              tw_min(claim->end, (claim->next / TW_BLOCK + 1) * TW_BLOCK));
}

/* Until two claims agree, all go through the lock, so that a restart races with nobody. */
static void count_early_grant(tw_sequence *sequence) {
    /* Release pairs with the acquire in tw_sequence_lock_free_from. */
    if (sequence->early_grants < 2 && ++sequence->early_grants == 2)
        atomic_store_explicit(&sequence->lock_free_from, sequence->origin, memory_order_release);
}

static bool is_behind_window(const tw_sequence *sequence, const tw_claim *claim) {
    return claim->part_count == 0 && claim->end + sequence->window <= claim->frontier;
}

/* The first `granted` numbers have already been granted in order. */
TW_NOINLINE static int claim_any(tw_sequence *sequence, uint64_t first, uint64_t count,
                                 uint64_t granted, int64_t ts_recv, tw_range *parts,
                                 size_t *part_count) {
    tw_claim claim = {.next = first + granted,
                      .end = first + count,
                      .frontier = FRONTIER_UNREAD,
                      .ts_recv = ts_recv,
                      .parts = parts,
                      .status = TW_DUPLICATE};
    if (granted)
        tw_claim_add(&claim, first, granted, TW_IN_ORDER);
    bool done = false;
    if (first >= tw_sequence_lock_free_from(sequence)) {
        claim.frontier = tw_window_frontier(sequence);
        done = tw_window_claim(sequence, &claim, false) && !is_behind_window(sequence, &claim);
    }
    if (!done) {
        tw_lock_acquire(&sequence->lock);
        claim_with_lock(sequence, &claim);
        if (claim.part_count && !(sequence->jump.end && sequence->jump.first == first))
            count_early_grant(sequence);
        if (claim.frontier != FRONTIER_UNREAD && is_behind_window(sequence, &claim)) {
            claim.status = TW_TOO_OLD;
            tw_counter_add(&sequence->too_old, 1);
        }
        tw_lock_release(&sequence->lock);
    }
    *part_count = claim.part_count;
    return (int)claim.status;
}

/* ---- Without it ---- */

enum {
    UNDECIDED = -1
};

/* The two cases that make up a healthy feed, for numbers within one open block. */
TW_INLINE int claim_quickly(tw_sequence *sequence, uint64_t first, uint64_t count) {
    if (TW_UNLIKELY(first < tw_sequence_lock_free_from(sequence)))
        return UNDECIDED;
    uint64_t block = first / TW_BLOCK, depth = tw_window_top(sequence) - block;
    if (TW_UNLIKELY(depth >= sequence->whole_blocks))
        return UNDECIDED;
    _Atomic uint64_t *word = tw_window_word(sequence, block);
    uint64_t seen = TW_PEEK(*word), below = (UINT64_C(1) << first % TW_BLOCK) - 1;
    uint64_t wanted = ((UINT64_C(1) << count) - 1) << first % TW_BLOCK;
    if (seen == (tw_window_empty_word(sequence, block) | below) && below && depth == 0 &&
        first >= TW_PEEK(sequence->announced) &&
        atomic_compare_exchange_strong_explicit(word, &seen, seen | wanted, memory_order_relaxed,
                                                memory_order_relaxed))
        return TW_IN_ORDER;
    return (seen & wanted) == wanted && tw_window_word_holds(sequence, seen, block) ? TW_DUPLICATE
                                                                                    : UNDECIDED;
}

/* The third: the first numbers of a block, when the one before is the top and is complete. */
TW_INLINE bool claim_next_block(tw_sequence *sequence, uint64_t first, uint64_t count) {
    uint64_t block = first / TW_BLOCK;
    if (first % TW_BLOCK || first < tw_sequence_lock_free_from(sequence) ||
        first < TW_PEEK(sequence->announced) || !tw_window_open_after_complete(sequence, block))
        return false;
    uint64_t empty = tw_window_empty_word(sequence, block);
    return atomic_compare_exchange_strong_explicit(tw_window_word(sequence, block), &empty,
                                                   empty | ((UINT64_C(1) << count) - 1),
                                                   memory_order_relaxed, memory_order_relaxed);
}

TW_NOINLINE static int observe_any(tw_sequence *sequence, uint64_t number, int64_t ts_recv) {
    if (number > TW_MAX_SEQUENCE_NUMBER)
        return TW_OUT_OF_RANGE;
    if (claim_next_block(sequence, number, 1))
        return TW_IN_ORDER;
    tw_range part;
    size_t part_count;
    return claim_any(sequence, number, 1, 0, ts_recv, &part, &part_count);
}

int tw_sequence_observe(tw_sequence *sequence, uint64_t number, int64_t ts_recv) {
    int status = claim_quickly(sequence, number, 1);
    return TW_LIKELY(status != UNDECIDED) ? status : observe_any(sequence, number, ts_recv);
}

int tw_sequence_claim(tw_sequence *sequence, uint64_t first, uint32_t count, int64_t ts_recv,
                      tw_range *parts, size_t *part_count) {
    if (TW_UNLIKELY(count - 1 >= TW_MAX_CLAIM ||
                    first > (uint64_t)TW_MAX_SEQUENCE_NUMBER - (count - 1)))
        return TW_OUT_OF_RANGE;
    if (TW_UNLIKELY(*part_count < (count + 1) / 2))
        return TW_TOO_SMALL;
    for (uint64_t granted = 0, piece; granted < count; granted += piece) {
        uint64_t next = first + granted;
        piece = tw_min(count - granted, TW_BLOCK - next % TW_BLOCK);
        int status = claim_quickly(sequence, next, piece);
        if (status == TW_DUPLICATE && piece == count) {
            *part_count = 0;
            return status;
        }
        if (status != TW_IN_ORDER && !claim_next_block(sequence, next, piece))
            return claim_any(sequence, first, count, granted, ts_recv, parts, part_count);
    }
    parts[0] = (tw_range){first, count};
    *part_count = 1;
    return TW_IN_ORDER;
}

tw_status tw_sequence_heartbeat(tw_sequence *sequence, uint64_t next, int64_t ts_recv) {
    if (next > TW_MAX_SEQUENCE_NUMBER)
        return TW_OUT_OF_RANGE;
    tw_lock_acquire(&sequence->lock);
    if (!TW_PEEK(sequence->started))
        start(sequence, next, ts_recv);
    uint64_t frontier = tw_window_frontier(sequence), announced = TW_PEEK(sequence->announced);
    if (next > frontier + sequence->jump_limit && !sequence->trust_jumps) {
        if (next != sequence->far_heartbeat.end || frontier != sequence->far_heartbeat.frontier)
            sequence->far_heartbeat = (tw_outlier){next, next, ts_recv, frontier};
    } else if (next > tw_max(announced, frontier)) {
        if (announced <= frontier)
            TW_POKE(sequence->announced_ns, ts_recv);
        TW_POKE(sequence->announced, next);
    }
    tw_lock_release(&sequence->lock);
    return TW_OK;
}
