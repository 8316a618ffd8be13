#include "book/book_orders.h"

void tw_books_doubt_owner(tw_books *books, const tw_order *order) {
    tw_break_book(tw_books_at(books, tw_order_owner(order)));
    books->indirect_doubts++;
}

TW_NOINLINE void tw_books_forget_order(tw_books *books, uint64_t id) {
    uint32_t *link = tw_orders_find(&books->orders, 0, id);
    if (!*link)
        return;
    const tw_order *order = &books->orders.places[*link];
    tw_books_take_from_order(books, tw_order_owner(order), order, TW_NULL);
    tw_orders_remove(&books->orders, link);
}

TW_NOINLINE void tw_books_clear_orders(tw_books *books, tw_book *book) {
    while (book->newest_order) {
        const tw_order *order = &books->orders.places[book->newest_order];
        tw_books_remove_whole_order(books, tw_order_owner(order), order->id);
    }
}

size_t tw_books_read_orders(const tw_books *books, const tw_book *book, tw_resting_order *orders,
                            size_t room) {
    size_t count = 0;
    for (uint32_t place = book->newest_order; place; place = books->orders.places[place].older) {
        const tw_order *order = &books->orders.places[place];
        uint64_t priority =
            books->are_by_level ? order->priority : tw_books_arrival_of(books, order);
        if (count++ < room)
            orders[count - 1] = (tw_resting_order){order->id, priority, order->price, order->size,
                                                   tw_order_side(order)};
    }
    return count;
}
