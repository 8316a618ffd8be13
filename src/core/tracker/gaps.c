/* Keeps the gaps that have left a sequence's window, and fills them. */
#include "tracker/window.h"

void tw_sequence_keep_gap(tw_sequence *sequence, tw_gap gap) {
    while (!tw_gap_set_insert(&sequence->gaps, gap)) {
        const tw_gap *oldest = tw_gap_set_from(&sequence->gaps, 0);
        tw_counter_add(&sequence->abandoned_gaps, oldest->last >= sequence->lowest);
        tw_gap_set_remove(&sequence->gaps, oldest->first);
    }
}

void tw_sequence_append_gap(void *context, tw_gap gap) {
    tw_sequence *sequence = context;
    tw_gap *touching =
        gap.first > sequence->origin ? tw_gap_set_from(&sequence->gaps, gap.first - 1) : NULL;
    tw_counter_add(&sequence->missing_behind, gap.last - gap.first + 1);
    if (touching)
        touching->last = gap.last;
    else
        tw_sequence_keep_gap(sequence, gap);
}

void tw_sequence_fill_gaps(tw_sequence *sequence, tw_claim *claim, uint64_t end) {
    tw_gap *open;
    while (claim->next < end && (open = tw_gap_set_from(&sequence->gaps, claim->next)) &&
           open->first < end) {
        tw_gap was = *open;
        uint64_t first = tw_max(claim->next, was.first);
        claim->next = tw_min(end, was.last + 1);
        tw_claim_add(claim, first, claim->next - first, TW_LATE_FILL);
        /* A fill below the lowest number makes those in between missing. */
        tw_counter_add(&sequence->missing_behind, first < sequence->lowest
                                                      ? sequence->lowest - claim->next
                                                      : first - claim->next);
        sequence->lowest = tw_min(sequence->lowest, first);
        if (claim->next <= was.last)
            open->first = claim->next;
        else
            tw_gap_set_remove(&sequence->gaps, was.first);
        if (first > was.first)
            tw_sequence_keep_gap(sequence, (tw_gap){was.first, first - 1, was.ts_recv});
    }
    claim->next = end;
}
