#include "venues/order_rows.h"

void tw_stage_order_fault(tw_decoding *decoding, uint32_t symbol, tw_status status) {
    tw_new_row(decoding, TW_ROW_BOOK)->symbol = symbol;
    decoding->order_statuses[decoding->staged[0] - 1] = (int8_t)status;
}

TW_NOINLINE tw_status tw_displace_order(tw_decoding *decoding, uint32_t symbol, uint64_t id) {
    tw_orders *orders = decoding->orders;
    tw_books *books = tw_books_of_table(decoding, TW_TO_ROWS);
    uint32_t *link = tw_orders_find(orders, decoding->scope, id);
    if (TW_LIKELY(!*link))
        return TW_OK;
    const tw_order *order = &orders->places[*link];
    uint32_t book_after = books && symbol != TW_NO_SYMBOL ? books->by_symbol[symbol] : 0;
    bool was_in_book = books && tw_books_is_resting(books, order);
    if (was_in_book)
        tw_books_take_from_order(books, book_after, order, TW_NULL);
    tw_orders_remove(orders, link);
    return was_in_book ? TW_DAMAGED : TW_OK;
}
