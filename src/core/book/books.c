#include "book/books.h"

void tw_books_lay_out(tw_books *books, tw_layout *layout, uint32_t most_orders) {
    tw_orders_lay_out(&books->orders, layout, most_orders);
    books->links = tw_layout_take(layout, (size_t)most_orders + 1, sizeof *books->links);
}

TW_INLINE bool can_rest(const tw_row *row) {
    return (uint8_t)(row->side - TW_SIDE_BID) < 2 && (uint64_t)row->size <= UINT32_MAX;
}

/* ---- Each book's list of orders ---- */

/* Place 0 is no order's, so it can take the writes that the ends of a list make. */
TW_INLINE void add_to_list(tw_books *books, tw_book *book, uint32_t place, uint64_t priority) {
    books->links[place] = (tw_order_links){priority, book, 0, book->first_order};
    books->links[book->first_order].previous = place;
    book->first_order = place;
}

TW_INLINE void remove_from_list(tw_books *books, tw_order_links *links) {
    *(links->previous ? &books->links[links->previous].next : &links->book->first_order) =
        links->next;
    books->links[links->next].previous = links->previous;
    links->priority = 0;
}

/* ---- Orders that make the levels ---- */

/* The links of the order at this place, if tw_books_apply_order_change has put it in a book. */
TW_INLINE tw_order_links *find_links(const tw_books *books, uint32_t place) {
    return books->links[place].priority > books->cleared_at ? &books->links[place] : NULL;
}

TW_INLINE bool add_to_ladder(tw_books *books, tw_book *book, tw_side side, int64_t price,
                             int64_t size, int32_t count) {
    tw_ladder *ladder = &book->ladders[side - TW_SIDE_BID];
    tw_book_level *level = tw_ladder_open(ladder, side, price, &books->allocator);
    if (TW_UNLIKELY(!level))
        return false;
    level->size += size;
    if ((level->order_count += count) <= 0)
        tw_ladder_remove(ladder, level);
    return true;
}

/* A `size` of TW_NULL takes all of the order. */
TW_INLINE tw_status take_from_order(tw_books *books, uint32_t place, const tw_order *order,
                                    int64_t size) {
    tw_order_links *links = find_links(books, place);
    if (TW_UNLIKELY(!links || (uint8_t)(order->side - TW_SIDE_BID) >= 2))
        return TW_MISSING_VALUE;
    bool is_gone = (uint64_t)size >= order->size;
    add_to_ladder(books, links->book, order->side, order->price,
                  is_gone ? -(int64_t)order->size : -size, -is_gone);
    if (is_gone)
        remove_from_list(books, links);
    return size > order->size ? TW_OUT_OF_RANGE : TW_OK;
}

/* A new order's place is still in a book if an order had the same id, or if the row that removed
 * the last order there could not be read. */
TW_COLD static tw_status free_place(tw_books *books, const tw_order_change *change) {
    if (!change->displaced.size || take_from_order(books, change->to, &change->displaced, TW_NULL))
        remove_from_list(books, &books->links[change->to]);
    return TW_DAMAGED;
}

/* An order that replaces one which the books lack is left out too. */
TW_INLINE tw_status add_order(tw_books *books, tw_book *book, const tw_row *row,
                              const tw_order_change *change, bool lacks_previous) {
    tw_status status =
        TW_UNLIKELY(find_links(books, change->to)) ? free_place(books, change) : TW_OK;
    if (TW_UNLIKELY(lacks_previous || !can_rest(row)))
        return TW_MISSING_VALUE;
    add_to_list(books, book, change->to, ++books->arrivals);
    return add_to_ladder(books, book, row->side, row->price, row->size, 1) ? status : TW_NO_MEMORY;
}

tw_status tw_books_apply_order_change(tw_books *books, tw_book *book, const tw_row *row,
                                      const tw_order_change *change) {
    book->ts_event = row->ts_event;
    switch (row->action) {
    case TW_ACTION_NEW:
        return add_order(books, book, row, change, false);
    case TW_ACTION_DELETE:
        return take_from_order(books, change->from, &change->before, TW_NULL);
    case TW_ACTION_REDUCE:
    case TW_ACTION_EXECUTE:
        return take_from_order(books, change->from, &change->before, row->size);
    case TW_ACTION_REPLACE:
        return add_order(books, book, row, change,
                         take_from_order(books, change->from, &change->before, TW_NULL) != TW_OK);
    default:
        return TW_INVALID_ARGUMENT;
    }
}

void tw_books_forget_order(tw_books *books, uint64_t id) {
    uint32_t place = *tw_orders_find(&books->orders, 0, id);
    take_from_order(books, place, &books->orders.places[place], TW_NULL);
    tw_orders_forget(&books->orders, 0, id);
}

/* ---- Orders that come whole ---- */

TW_INLINE void remove_order(tw_books *books, uint32_t *link) {
    remove_from_list(books, &books->links[*link]);
    tw_orders_remove(&books->orders, link);
}

/* An update of an order that is not there adds it. */
TW_INLINE tw_status put_order(tw_books *books, tw_book *book, uint32_t *link, const tw_row *row) {
    if (*link && books->links[*link].book == book && can_rest(row)) {
        tw_order *order = &books->orders.places[*link];
        order->price = row->price;
        order->size = (uint32_t)row->size;
        order->side = row->side;
        books->links[*link].priority = row->book.priority;
        return TW_OK;
    }
    if (*link)
        remove_order(books, link);
    if (TW_UNLIKELY(!can_rest(row)))
        return TW_OK;
    tw_order order = {row->book.order_id, row->price, (uint32_t)row->size, .side = row->side};
    uint32_t place = tw_orders_insert(&books->orders, link, order);
    if (TW_UNLIKELY(!place))
        return TW_FULL;
    add_to_list(books, book, place, row->book.priority);
    return TW_OK;
}

tw_status tw_books_apply_whole_order(tw_books *books, tw_book *book, const tw_row *row) {
    uint32_t *link = tw_orders_find(&books->orders, 0, row->book.order_id);
    book->ts_event = row->ts_event;
    switch (row->action) {
    case TW_ACTION_DELETE:
        if (TW_LIKELY(*link))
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

/* ---- Levels by price ---- */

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

/* ---- Clearing and reading ---- */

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
