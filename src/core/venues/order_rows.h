/* For a venue whose books are TW_BOOKS_BY_ORDER. Its messages name an order by id alone, so its
 * rows take their side and price from the order table. Each book row must go through one of the
 * functions here. They change the table and, if books are kept, the order's book. */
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

/* Returns the books, or null if the table in use is not theirs. */
TW_INLINE tw_books *tw_books_of_table(const tw_decoding *decoding, tw_decoder_output output) {
    tw_books *books = decoding->books;
    if (output == TW_TO_COLUMNS)
        return NULL;
    if (output == TW_TO_BOOKS && !books)
        __builtin_unreachable();
    return output == TW_TO_BOOKS || (books && decoding->orders == &books->orders) ? books : NULL;
}

TW_INLINE tw_orders *tw_table_in_use(const tw_decoding *decoding, tw_decoder_output output) {
    return output == TW_TO_BOOKS ? &decoding->books->orders : decoding->orders;
}

TW_INLINE uint16_t tw_scope_in_use(const tw_decoding *decoding, tw_decoder_output output) {
    return output == TW_TO_BOOKS ? 0 : decoding->scope;
}

/* Stages a row whose only purpose is to tell the books' owner of the fault. */
TW_COLD void tw_stage_order_fault(tw_decoding *decoding, uint32_t symbol, tw_status status);

/* Gives the row's book the row's time. Returns its index + 1, or 0 if the row changes no book. */
TW_INLINE uint32_t tw_touch_book(tw_decoding *decoding, tw_books *books, const tw_row *row) {
    if (!books || TW_UNLIKELY(decoding->status != TW_OK))
        return 0;
    uint32_t book_after = tw_books_open(books, row->symbol);
    tw_books_at(books, book_after)->book.ts_event = row->ts_event;
    return book_after;
}

/* Puts the finished row in the columns, or tells the books' owner how the change went. */
TW_INLINE void tw_end_order_row(tw_decoding *decoding, tw_decoder_output output, const tw_row *row,
                                tw_status status) {
    if (output == TW_TO_COLUMNS)
        tw_end_column_row(decoding, row, false);
    else if (output == TW_TO_ROWS && decoding->books)
        decoding->order_statuses[decoding->staged[0] - 1] = (int8_t)status;
    else if (output == TW_TO_BOOKS && TW_UNLIKELY(status != TW_OK))
        tw_stage_order_fault(decoding, row->symbol, status);
}

/* Removes any order that has a new one's id. Returns TW_DAMAGED if that was in a book. */
tw_status tw_displace_order(tw_decoding *decoding, uint32_t symbol, uint64_t id);

/* Puts the row's order in the table. It goes in no book unless `status` is TW_OK. */
TW_INLINE void tw_put_order(tw_decoding *decoding, tw_decoder_output output, const tw_row *row,
                            tw_status status) {
    tw_orders *orders = tw_table_in_use(decoding, output);
    tw_books *books = tw_books_of_table(decoding, output);
    uint64_t id = row->book.order_id;
    tw_status displaced = TW_UNLIKELY(tw_orders_may_have(orders, id))
                              ? tw_displace_order(decoding, row->symbol, id)
                              : TW_OK;
    if (decoding->order_log)
        decoding->order_log->highest_id = tw_max(decoding->order_log->highest_id, id);
    uint32_t place = tw_orders_insert(orders, tw_scope_in_use(decoding, output), id, row->side);
    if (TW_UNLIKELY(!place)) {
        tw_decoding_fail(decoding, TW_FULL, "more orders are live than the order table holds");
        return;
    }
    orders->places[place].price = row->price;
    orders->places[place].size = (uint32_t)row->size;
    orders->places[place].attribution = row->book.attribution;
    uint32_t book_after = tw_touch_book(decoding, books, row);
    if (book_after && TW_LIKELY(status == TW_OK))
        status = tw_books_add_order(books, book_after, place, row);
    tw_end_order_row(decoding, output, row, status != TW_OK ? status : displaced);
}

/* Describes the resting order in the row, and takes shares from it: all of them, if `shares` is
 * TW_NULL. Returns what its book said. */
TW_INLINE tw_status tw_take_shares(tw_decoding *decoding, tw_decoder_output output, tw_row *row,
                                   int64_t shares) {
    tw_orders *orders = tw_table_in_use(decoding, output);
    tw_books *books = tw_books_of_table(decoding, output);
    uint32_t *link = tw_orders_find(orders, tw_scope_in_use(decoding, output), row->book.order_id);
    tw_order *order = &orders->places[*link];
    uint32_t book_after = tw_touch_book(decoding, books, row);
    row->size = shares;
    if (TW_UNLIKELY(!*link)) {
        row->flags |= TW_FLAG(UNKNOWN_ORDER);
        return TW_MISSING_VALUE;
    }
    row->side = tw_order_side(order);
    row->price = order->price;
    row->book.attribution = order->attribution;
    if (shares == TW_NULL)
        row->size = order->size;
    tw_status status = books ? tw_books_take_from_order(books, book_after, order, shares) : TW_OK;
    if (shares == TW_NULL || shares >= order->size)
        tw_orders_remove(orders, link);
    else
        order->size -= (uint32_t)shares;
    return status;
}

/* ---- What a decoder calls, once the row has its symbol and its order's id ---- */

/* The row must have its side, price and size too. It takes the place of any order with its id. */
TW_INLINE void tw_rest_order(tw_decoding *decoding, tw_decoder_output output, const tw_row *row) {
    tw_put_order(decoding, output, row, TW_OK);
}

TW_INLINE void tw_take_from_order(tw_decoding *decoding, tw_decoder_output output, tw_row *row,
                                  int64_t shares) {
    tw_end_order_row(decoding, output, row, tw_take_shares(decoding, output, row, shares));
}

/* A delete does not say how many shares were left, so its size is only as good as the table. */
TW_INLINE void tw_delete_order(tw_decoding *decoding, tw_decoder_output output, tw_row *row) {
    tw_status status = tw_take_shares(decoding, output, row, TW_NULL);
    if (decoding->order_log &&
        TW_UNLIKELY(row->book.order_id <= decoding->order_log->doubtful_id) && row->size != TW_NULL)
        row->flags |= TW_FLAG(STALE);
    tw_end_order_row(decoding, output, row, status);
}

/* The new order's price is known even if the old one never was, and prices its executions. But if
 * the books lack the old order, the new one is left out of them too. */
TW_INLINE void tw_replace_order(tw_decoding *decoding, tw_decoder_output output, tw_row *row,
                                uint64_t new_id, int64_t price, int64_t size) {
    tw_status status = tw_take_shares(decoding, output, row, TW_NULL);
    row->book.previous_order_id = row->book.order_id;
    row->book.order_id = new_id;
    row->price = price;
    row->size = size;
    tw_put_order(decoding, output, row, status);
}

#endif
