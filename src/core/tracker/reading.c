/* Lists and counts what a sequence is missing: behind its window, in it, and ahead of it. */
#include "tracker/window.h"

typedef struct listing {
    tw_gap *gaps;
    size_t count, capacity;
    uint64_t from;    /* one past the last number listed, or at first the lowest that may be */
    uint64_t end;     /* none from here on is listed */
    uint64_t numbers; /* in all that are */
} listing;

static void list_gap(void *context, tw_gap gap) {
    listing *list = context;
    if (gap.last < list->from || tw_max(gap.first, list->from) >= list->end)
        return;
    gap.last = tw_min(gap.last, list->end - 1);
    list->numbers += gap.last + 1 - tw_max(gap.first, list->from);
    if (list->count > 0 && gap.first <= list->from) {
        if (list->count <= list->capacity)
            list->gaps[list->count - 1].last = gap.last;
    } else if (list->count++ < list->capacity) {
        list->gaps[list->count - 1] =
            (tw_gap){tw_max(gap.first, list->from), gap.last, gap.ts_recv};
    }
    list->from = gap.last + 1;
}

/* A word that has moved on meanwhile was complete, since we hold the lock. */
static void list_window(const tw_sequence *sequence, uint64_t frontier, listing *list) {
    uint64_t top = frontier / TW_BLOCK;
    for (uint64_t block = top - tw_min(top, sequence->word_mask + 1); block <= top; block++) {
        uint64_t word = TW_PEEK(*tw_window_word(sequence, block));
        uint32_t sent = block < top ? UINT32_MAX : (UINT32_C(1) << frontier % TW_BLOCK) - 1;
        if (tw_window_word_holds(sequence, word, block))
            tw_window_visit_holes(sequence, block, sent & ~(uint32_t)word, list_gap, list);
    }
}

static void list_tail(uint64_t frontier, uint64_t end, int64_t ts_recv, listing *list) {
    if (end > frontier)
        list_gap(list, (tw_gap){frontier, end - 1, ts_recv});
}

static void list_all(const tw_sequence *sequence, listing *list) {
    for (const tw_gap *gap = tw_gap_set_from(&sequence->gaps, 0); gap;
         gap = tw_gap_set_from(&sequence->gaps, gap->last + 1))
        list_gap(list, *gap);
    uint64_t frontier = tw_window_frontier(sequence);
    list_window(sequence, frontier, list);
    list_tail(frontier, TW_PEEK(sequence->announced), TW_PEEK(sequence->announced_ns), list);

    const tw_outlier *jump = &sequence->jump, *heartbeat = &sequence->far_heartbeat;
    bool jump_stands = jump->end && jump->frontier == frontier;
    if (jump_stands)
        list_tail(frontier, jump->first, jump->ts_recv, list);
    if (heartbeat->end && heartbeat->frontier == frontier)
        list_tail(jump_stands ? jump->end : frontier, heartbeat->end, heartbeat->ts_recv, list);
}

static listing list_between(tw_sequence *sequence, uint64_t first, uint64_t end, tw_gap *gaps,
                            size_t capacity) {
    tw_lock_acquire(&sequence->lock);
    listing list = {gaps, .capacity = capacity, .from = tw_max(first, sequence->lowest),
                    .end = end};
    if (TW_PEEK(sequence->started))
        list_all(sequence, &list);
    tw_lock_release(&sequence->lock);
    return list;
}

size_t tw_sequence_gaps_between(tw_sequence *sequence, uint64_t first, uint64_t end, tw_gap *gaps,
                                size_t capacity) {
    return list_between(sequence, first, end, gaps, capacity).count;
}

uint64_t tw_sequence_count_gaps_below(tw_sequence *sequence, uint64_t end) {
    return list_between(sequence, 0, end, NULL, 0).numbers;
}

size_t tw_sequence_gaps(tw_sequence *sequence, tw_gap *gaps, size_t capacity) {
    return tw_sequence_gaps_between(sequence, 0, UINT64_MAX, gaps, capacity);
}

/* A hole that leaves the window meanwhile may be left out, but is never counted twice. Behind the
 * window, all from `end` on is taken to have been counted as missing. */
static uint64_t count_missing(const tw_sequence *sequence, uint64_t frontier, uint64_t end) {
    uint64_t missing = TW_PEEK(sequence->missing_behind), top = frontier / TW_BLOCK;
    uint64_t open = tw_window_top(sequence) & ~TW_TOP_FROZEN;
    uint64_t behind_end = tw_max((open - tw_min(open, sequence->word_mask)) * TW_BLOCK,
                                 TW_PEEK(sequence->shown_origin));
    missing -= tw_min(missing, behind_end - tw_min(behind_end, end));
    for (uint64_t block = top - tw_min(top, sequence->word_mask + 1); block <= top; block++) {
        uint64_t word = TW_PEEK(*tw_window_word(sequence, block));
        uint32_t holes = ~(uint32_t)word;
        if (holes && tw_window_word_holds(sequence, word, block))
            missing += (uint64_t)__builtin_popcount(holes &
                                                    tw_block_bits(block, 0, tw_min(frontier, end)));
    }
    return missing + tw_max(tw_min(TW_PEEK(sequence->announced), end), frontier) - frontier;
}

uint64_t tw_sequence_missing_below(const tw_sequence *sequence, uint64_t end) {
    /* Acquire pairs with the release in claims.c's start. */
    return atomic_load_explicit(&sequence->started, memory_order_acquire)
               ? count_missing(sequence, tw_window_frontier(sequence), end)
               : 0;
}

void tw_sequence_read_counters(const tw_sequence *sequence, tw_sequence_counters *counters) {
    *counters = (tw_sequence_counters){.too_old = TW_PEEK(sequence->too_old),
                                       .retracted_jumps = TW_PEEK(sequence->retracted_jumps),
                                       .abandoned_gaps = TW_PEEK(sequence->abandoned_gaps)};
    /* Acquire pairs with the release in claims.c's start. */
    if (!atomic_load_explicit(&sequence->started, memory_order_acquire))
        return;
    uint64_t jumped_from = TW_PEEK(sequence->jumped_from), frontier = tw_window_frontier(sequence);
    counters->retracted_jumps += jumped_from && jumped_from != frontier;
    counters->missing = count_missing(sequence, frontier, UINT64_MAX);
}
