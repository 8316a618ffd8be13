/* For a venue whose books are TW_BOOKS_BY_ORDER. Its messages name an order by id alone, so its
 * rows take their side and price from the books' order table. The decoder changes that table
 * through these functions, and each book row must go through one of them or, for a replacement,
 * both. */
#ifndef TW_VENUES_ORDER_ROWS_H
#define TW_VENUES_ORDER_ROWS_H

#include "venues/decoding.h"

/* Logs that the message names this order, for a later conflict to look back on. Returns the id. */
TW_INLINE uint64_t tw_use_order(tw_decoding *decoding, uint64_t id) {
    tw_order_log *log = decoding->order_log;
    if (log)
        log->uses[log->count++ % TW_LOGGED_USES] = (tw_order_use){decoding->blank.seq, id};
    return id;
}

/* The record beside the latest row. */
TW_INLINE tw_order_change *tw_latest_order_change(tw_decoding *decoding) {
    return decoding->order_changes ? &decoding->order_changes[decoding->staged[0] - 1] : NULL;
}

/* Puts the latest row's order in the table, in place of any that has its id. */
TW_INLINE void tw_rest_order(tw_decoding *decoding, const tw_row *row) {
    tw_orders *orders = decoding->orders;
    tw_order_change *change = tw_latest_order_change(decoding);
    tw_order order = {row->book.order_id,       row->price,
                      (uint32_t)row->size,      row->book.attribution,
                      .scope = decoding->scope, .side = row->side};
    uint32_t *link = tw_orders_find(orders, order.scope, order.id);
    if (decoding->order_log)
        decoding->order_log->highest_id = tw_max(decoding->order_log->highest_id, order.id);
    if (change)
        change->displaced.size = 0;
    if (TW_UNLIKELY(*link)) {
        if (change)
            change->displaced = orders->places[*link];
        tw_orders_remove(orders, link);
    }
    uint32_t place = tw_orders_insert(orders, link, order);
    if (change)
        change->to = place;
    if (TW_UNLIKELY(!place))
        tw_decoding_fail(decoding, TW_FULL, "more orders are live than the order table holds");
}

/* Describes the resting order in the latest row, and takes shares from it: all of them, if `shares`
 * is TW_NULL. */
TW_INLINE void tw_take_from_order(tw_decoding *decoding, tw_row *row, int64_t shares) {
    tw_orders *orders = decoding->orders;
    tw_order_change *change = tw_latest_order_change(decoding);
    uint32_t *link = tw_orders_find(orders, decoding->scope, row->book.order_id);
    tw_order *order = &orders->places[*link];
    row->size = shares;
    if (change) {
        change->from = *link;
        change->before = *order;
    }
    if (TW_UNLIKELY(!*link)) {
        row->flags |= TW_FLAG(UNKNOWN_ORDER);
        return;
    }
    row->side = order->side;
    row->price = order->price;
    row->book.attribution = order->attribution;
    if (shares == TW_NULL)
        row->size = order->size;
    if (row->size >= order->size)
        tw_orders_remove(orders, link);
    else
        order->size -= (uint32_t)shares;
}

/* A delete does not say how many shares were left, so its size is only as good as the table. */
TW_INLINE void tw_delete_order(tw_decoding *decoding, tw_row *row) {
    tw_take_from_order(decoding, row, TW_NULL);
    if (decoding->order_log &&
        TW_UNLIKELY(row->book.order_id <= decoding->order_log->doubtful_id) && row->size != TW_NULL)
        row->flags |= TW_FLAG(STALE);
}

#endif
