/* Gives a handler's rows to a replica, whose current books must then be the handler's. */
#ifndef TW_FUZZ_REPLICA_CHECK_H
#define TW_FUZZ_REPLICA_CHECK_H

#include "handler/book_copy.h"
#include "handler/owner.h"
#include "handler/playback.h"
#include "handler/state.h"
#include "platform.h"
#include "venues/registry.h"

typedef struct replica_check {
    tw_replica *replica;
    size_t size;
} replica_check;

static inline replica_check open_replica(tw_handler *handler, const tw_handler_config *config) {
    const tw_venue *venue = tw_venue_named(config->protocol);
    tw_replica_config settings = {venue,
                                  venue->books,
                                  config->origins,
                                  config->max_orders,
                                  config->max_symbols,
                                  config->max_symbols,
                                  .allocator = tw_heap_allocator()};
    size_t size = tw_replica_size(&settings);
    tw_handler_give_notes(handler);
    return (replica_check){tw_replica_init(tw_platform_reserve(size, 0), &settings), size};
}

static inline void close_replica(replica_check check) {
    tw_replica_destroy(check.replica);
    tw_platform_unreserve(check.replica, check.size);
}

static inline void replicate(tw_replica *replica, const tw_handler *handler, tw_row row) {
    tw_playback playback = {&row, &row + 1, &replica, 1, TW_NULL + 1, INT64_MAX, TW_NULL + 1};
    if (tw_playback_peek(&playback) == TW_NEEDS_NAME)
        tw_replica_name(replica, row.symbol, tw_handler_symbol_name(handler, row.symbol));
    tw_playback_take(&playback);
}

static inline bool has_same_levels(const tw_book_query *queries, const tw_book_copy *copies) {
    bool is_so = !memcmp(copies[0].side_starts, copies[1].side_starts, sizeof copies->side_starts);
    for (size_t at = 0; is_so && at < copies->side_starts[TW_COPIED_SIDES]; at++) {
        const tw_book_level *left = &queries[0].levels[at], *right = &queries[1].levels[at];
        is_so = left->price == right->price && left->size == right->size &&
                left->order_count == right->order_count;
    }
    return is_so;
}

/* A handler keeps prices that early packets have carried past a snapshot, where a replica takes the
 * snapshot's. They differ if a feed contradicts itself, as a fuzzer's does. */
static inline bool has_passed_over_snapshot(const tw_handler *handler, uint32_t symbol) {
    const tw_kept_book *book = tw_book_of_symbol(handler, symbol);
    return book && book->views[TW_PRICES].through &&
           book->read_ahead_through >= book->views[TW_PRICES].through;
}

static inline bool is_true_replica(const tw_replica *replica, const tw_handler *handler,
                                   int64_t now_ns) {
    tw_name name;
    for (uint32_t symbol = 0; (name = tw_handler_symbol_name(handler, symbol)).text; symbol++) {
        tw_book_level levels[2][TW_COPIED_SIDES * 10];
        tw_book_query queries[2] = {{name, now_ns, 10, false, levels[0], TW_COUNT_OF(levels[0])},
                                    {name, now_ns, 10, false, levels[1], TW_COUNT_OF(levels[1])}};
        tw_book_copy copies[2];
        if (tw_copy_handler_book(handler, &queries[0], &copies[0]) == TW_OK &&
            tw_copy_replica_book(replica, &queries[1], &copies[1]) == TW_OK &&
            tw_handler_keeps_up(handler, now_ns) && !copies[0].state.is_stale &&
            !copies[1].state.is_stale && !has_passed_over_snapshot(handler, symbol) &&
            !has_same_levels(queries, copies))
            return false;
    }
    return true;
}

#endif
