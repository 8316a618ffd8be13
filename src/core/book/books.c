#include "book/books.h"

void tw_books_lay_out(tw_books *books, tw_layout *layout, uint32_t most_orders) {
    tw_orders_lay_out(&books->orders, layout, most_orders);
    books->links = tw_layout_take(layout, (size_t)most_orders + 1, sizeof *books->links);
}

TW_INLINE bool can_rest(const tw_row *row) {
    return (uint8_t)(row->side - TW_SIDE_BID) < 2 && (uint64_t)row->size <= UINT32_MAX;
}

TW_INLINE bool add_to_ladder(tw_books *books, tw_book *book, const tw_order *order, int64_t size,
                             int32_t count) {
    tw_ladder *ladder = &book->ladders[order->side - TW_SIDE_BID];
    tw_book_level *level = tw_ladder_open(ladder, order->side, order->price, &books->allocator);
    if (TW_UNLIKELY(!level))
        return false;
    level->size += size;
    if ((level->order_count += count) <= 0)
        tw_ladder_remove(ladder, level);
    return true;
}

/* Place 0 is no order's, so it can take the writes that the ends of a list make. */
TW_INLINE void remove_order(tw_books *books, uint32_t *link) {
    const tw_order_links *links = &books->links[*link];
    const tw_order *order = &books->orders.places[*link];
    if (books->sums_orders)
        add_to_ladder(books, links->book, order, -(int64_t)order->size, -1);
    *(links->previous ? &books->links[links->previous].next : &links->book->first_order) =
        links->next;
    books->links[links->next].previous = links->previous;
    tw_orders_remove(&books->orders, link);
}

TW_INLINE tw_status add_order(tw_books *books, tw_book *book, uint32_t *link, const tw_row *row) {
    if (TW_UNLIKELY(!can_rest(row)))
        return books->sums_orders ? TW_MISSING_VALUE : TW_OK;
    tw_order order = {row->book.order_id, row->price, (uint32_t)row->size, .side = row->side};
    uint32_t place = tw_orders_insert(&books->orders, link, order);
    if (TW_UNLIKELY(!place))
        return TW_FULL;
    uint64_t priority = books->sums_orders ? ++books->arrivals : row->book.priority;
    books->links[place] = (tw_order_links){priority, book, 0, book->first_order};
    books->links[book->first_order].previous = place;
    book->first_order = place;
    return !books->sums_orders || add_to_ladder(books, book, &order, order.size, 1) ? TW_OK
                                                                                    : TW_NO_MEMORY;
}

static tw_status take_from_order(tw_books *books, uint32_t *link, int64_t size) {
    if (TW_UNLIKELY(!*link))
        return TW_MISSING_VALUE;
    tw_order *order = &books->orders.places[*link];
    if (size == TW_NULL || size >= order->size) {
        tw_status status = size > order->size ? TW_OUT_OF_RANGE : TW_OK;
        remove_order(books, link);
        return status;
    }
    order->size -= (uint32_t)size;
    add_to_ladder(books, books->links[*link].book, order, -size, 0);
    return TW_OK;
}

/* CME's updates carry the whole order, so one for an order that is not there adds it. Nasdaq gives
 * out each reference once. */
TW_INLINE tw_status put_order(tw_books *books, tw_book *book, uint32_t *link, const tw_row *row) {
    if (*link && !books->sums_orders && books->links[*link].book == book && can_rest(row)) {
        tw_order *order = &books->orders.places[*link];
        order->price = row->price;
        order->size = (uint32_t)row->size;
        order->side = row->side;
        books->links[*link].priority = row->book.priority;
        return TW_OK;
    }
    bool is_repeated = *link && books->sums_orders;
    if (*link)
        remove_order(books, link);
    if (row->action == TW_ACTION_REPLACE) {
        if (take_from_order(books, tw_orders_find(&books->orders, 0, row->book.previous_order_id),
                            TW_NULL))
            return TW_MISSING_VALUE;
        link = tw_orders_find(&books->orders, 0, row->book.order_id); /* it may have moved */
    }
    tw_status status = add_order(books, book, link, row);
    return is_repeated ? TW_DAMAGED : status;
}

tw_status tw_books_apply_order(tw_books *books, tw_book *book, const tw_row *row) {
    uint32_t *link = tw_orders_find(&books->orders, 0, row->book.order_id);
    book->ts_event = row->ts_event;
    switch (row->action) {
    case TW_ACTION_REDUCE:
    case TW_ACTION_EXECUTE:
        return take_from_order(books, link, row->size);
    case TW_ACTION_DELETE:
        if (TW_UNLIKELY(!*link))
            return books->sums_orders ? TW_MISSING_VALUE : TW_OK;
        remove_order(books, link);
        return TW_OK;
    case TW_ACTION_CLEAR:
        tw_books_clear_orders(books, book);
        return TW_OK;
    case TW_ACTION_UNKNOWN:
        return TW_OK;
    default:
        return put_order(books, book, link, row);
    }
}

static tw_status set_price(tw_books *books, tw_book *book, tw_side side, int64_t price,
                           int64_t size) {
    tw_ladder *ladder = &book->ladders[side - TW_SIDE_BID];
    tw_book_level *level = tw_ladder_open(ladder, side, price, &books->allocator);
    if (!level)
        return TW_NO_MEMORY;
    *level = (tw_book_level){price, size, TW_NULL_COUNT};
    if (size == 0)
        tw_ladder_remove(ladder, level);
    return TW_OK;
}

tw_status tw_books_apply_price(tw_books *books, tw_book *book, const tw_row *row) {
    book->ts_event = row->ts_event;
    book->is_mid_event = !(row->flags & TW_FLAG(END_OF_EVENT));
    return set_price(books, book, row->side, row->price, row->size);
}

tw_status tw_books_apply_quote(tw_books *books, tw_book *book, const tw_row *row) {
    book->ts_event = row->ts_event;
    book->ladders[0].rungs.count = book->ladders[1].rungs.count = 0;
    tw_status status = set_price(books, book, TW_SIDE_BID, row->price, row->size);
    return status ? status
                  : set_price(books, book, TW_SIDE_ASK, row->quote.ask_price, row->quote.ask_size);
}

void tw_books_clear_orders(tw_books *books, tw_book *book) {
    while (book->first_order)
        remove_order(books,
                     tw_orders_find(&books->orders, 0, books->orders.places[book->first_order].id));
}

void tw_book_clear_prices(tw_book *book) {
    book->ladders[0].rungs.count = book->ladders[1].rungs.count = 0;
    book->is_mid_event = false;
    memset(book->slots, 0, sizeof book->slots);
}

void tw_books_release(tw_books *books, tw_book *book) {
    tw_vector_release(&book->ladders[0].rungs, &books->allocator);
    tw_vector_release(&book->ladders[1].rungs, &books->allocator);
}

size_t tw_books_read_orders(const tw_books *books, const tw_book *book, tw_resting_order *orders,
                            size_t room) {
    size_t count = 0;
    for (uint32_t place = book->first_order; place; place = books->links[place].next) {
        const tw_order *order = &books->orders.places[place];
        if (count++ < room)
            orders[count - 1] = (tw_resting_order){order->id, books->links[place].priority,
                                                   order->price, order->size, order->side};
    }
    return count;
}
