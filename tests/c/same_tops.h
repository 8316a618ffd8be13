/* Checks that the tops which a sink has been given are those of a handler's books. */
#ifndef TW_TESTS_SAME_TOPS_H
#define TW_TESTS_SAME_TOPS_H

#include <stdlib.h>
#include <string.h>

#include "handler/state.h"

typedef struct tops_check {
    tw_tops tops;
    void *memory;
    bool has_given_mid_event;
} tops_check;

/* The handler's sink must pass its rows to tw_tops_note_rows. */
static inline void follow_tops(tops_check *check, tw_handler *handler) {
    tw_layout layout = {0};
    *check = (tops_check){0};
    tw_tops_lay_out(&check->tops, &layout, handler);
    check->memory = calloc(1, layout.used);
    tw_tops_lay_out(&check->tops, &(tw_layout){.base = check->memory}, handler);
    tw_tops_follow(&check->tops, handler);
}

/* Call it after tw_handler_destroy. */
static inline void release_tops(tops_check *check) {
    free(check->memory);
}

static inline void check_given_top(void *context, const tw_top_of_book *top) {
    tw_book_state state = {0};
    tw_handler_read_book(top->handler, top->symbol_index, 0, &state);
    ((tops_check *)context)->has_given_mid_event |= state.is_mid_event && !top->is_stale;
}

static inline bool is_known_side(const tw_handler *handler, uint32_t symbol, tw_side side,
                                 tw_book_level known) {
    tw_book_level best;
    if (!tw_handler_read_levels(handler, symbol, side, &best, 1))
        return known.level == 0;
    return known.price == best.price && known.size == best.size;
}

/* It gives the tops only if they are said to be due, so a change that goes unnoticed shows. */
static inline bool have_same_tops(tops_check *check, tw_handler *handler, int64_t now_ns) {
    if (tw_tops_are_due(handler, now_ns))
        tw_tops_give(handler, now_ns, &(tw_top_sink){check_given_top, check});
    for (uint32_t symbol = 0; symbol < tw_handler_symbol_count(handler); symbol++) {
        const tw_known_top *known = &check->tops.known[symbol];
        const tw_kept_book *book = tw_book_of_symbol(handler, symbol);
        bool is_current = known->was_given && !known->is_stale;
        tw_book_state state;
        tw_handler_read_book(handler, symbol, now_ns, &state);
        if (is_current && state.is_stale)
            return false;
        if (state.is_mid_event || (book && book->symbol != symbol && !is_current))
            continue;
        if ((known->was_given && known->is_stale != state.is_stale) ||
            !is_known_side(handler, symbol, TW_SIDE_BID, known->bid) ||
            !is_known_side(handler, symbol, TW_SIDE_ASK, known->ask))
            return false;
    }
    return !check->has_given_mid_event;
}

#endif
