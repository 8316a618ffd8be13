/* Fetches what messages will need of the order table and the books, before their turn. One
 * message's misses depend on each other: its bucket, its order, its ladder. So each step is taken
 * some messages before the next, and the misses overlap with the decoding in between. */
#ifndef TW_VENUES_ORDER_PREFETCH_H
#define TW_VENUES_ORDER_PREFETCH_H

#include "venues/decoding.h"

/* This leads to place 0, which stays in the cache and has no side. */
static const uint32_t TW_EMPTY_BUCKET = 0;

/* Prefetches the id's bucket, and returns it. A new order has no place to fetch yet, so its result
 * is the empty bucket. The values need not be right, so a message need not have been checked. */
TW_INLINE const uint32_t *tw_prefetch_bucket(const tw_decoding *decoding, uint64_t id,
                                             bool is_new) {
    const uint32_t *choices[] = {tw_orders_bucket(decoding->orders, decoding->scope, id),
                                 &TW_EMPTY_BUCKET};
    __builtin_prefetch(choices[0]);
    return choices[is_new]; /* a branch here could not be predicted */
}

TW_INLINE const tw_order *tw_prefetch_place(const tw_orders *orders, const uint32_t *bucket) {
    const tw_order *order = &orders->places[*bucket];
    __builtin_prefetch(order);
    __builtin_prefetch(&order->arrival);
    return order;
}

/* ---- A packet: make a hint for each message, and take one before decoding each message ---- */

/* `symbol_after` is the symbol's index + 1, or 0 if it is not known. `is_ask` is for new orders. */
TW_INLINE void tw_hint_order(const tw_decoding *decoding, const tw_books *books,
                             tw_order_hint *hint, uint64_t id, uint32_t symbol_after, bool is_new,
                             bool is_ask) {
    hint->bucket = tw_prefetch_bucket(decoding, id, is_new);
    if (books) {
        uint32_t book_after = books->by_symbol[symbol_after - (symbol_after > 0)];
        hint->ladder = &tw_books_at(books, book_after + !book_after)->book.ladders[is_ask];
        __builtin_prefetch(hint->ladder);
    }
}

/* `end` follows the last hint, and there is at least one. */
TW_INLINE void tw_begin_hints(tw_decoding *decoding, tw_order_hint *end) {
    for (size_t index = 0; index < TW_ORDER_HINTS_AHEAD; index++)
        end[index] = end[-1];
    for (size_t index = 0; index < TW_ORDER_HINTS_AHEAD; index++)
        decoding->hints[index].order =
            tw_prefetch_place(decoding->orders, decoding->hints[index].bucket);
    decoding->next_hint = decoding->hints;
    decoding->hints_end = end;
}

TW_INLINE void tw_take_hint(tw_decoding *decoding, tw_decoder_output output) {
    tw_order_hint *hint = decoding->next_hint;
    if (hint == decoding->hints_end)
        return;
    tw_order_hint *far = hint + TW_ORDER_HINTS_AHEAD, *near = hint + TW_LADDER_HINTS_AHEAD;
    decoding->next_hint++;
    far->order = tw_prefetch_place(decoding->orders, far->bucket);
    if (output == TW_TO_BOOKS || (output == TW_TO_ROWS && decoding->books))
        tw_ladder_prefetch(near->ladder + (tw_order_side(near->order) == TW_SIDE_ASK));
}

/* ---- A file ---- */

/* A file has no packets, so its orders are fetched in a steady stream: an order's bucket this many
 * messages before its turn, and the order itself half as many before. */
#define TW_ORDERS_AHEAD 32

typedef struct tw_order_pipeline {
    const uint32_t *buckets[TW_ORDERS_AHEAD / 2];
    size_t count;
} tw_order_pipeline;

TW_INLINE void tw_open_order_pipeline(tw_order_pipeline *pipeline) {
    pipeline->count = 0;
    for (size_t index = 0; index < TW_COUNT_OF(pipeline->buckets); index++)
        pipeline->buckets[index] = &TW_EMPTY_BUCKET;
}

TW_INLINE void tw_prefetch_order(const tw_decoding *decoding, tw_order_pipeline *pipeline,
                                 uint64_t id, bool is_new) {
    const uint32_t **oldest =
        &pipeline->buckets[pipeline->count++ % TW_COUNT_OF(pipeline->buckets)];
    tw_prefetch_place(decoding->orders, *oldest);
    *oldest = tw_prefetch_bucket(decoding, id, is_new);
}

#endif
