/* Writes changes of orders, and snapshots. A change is found by comparing the order before and
 * after its row, so the file never names an order that its reader lacks. */
#include <stdlib.h>

#include "book/book_orders.h"
#include "export/steps.h"

static tw_resting_order copy_order(const tw_books *books, uint32_t place) {
    const tw_order *order = &books->orders.places[place];
    if (!place)
        return (tw_resting_order){0};
    uint64_t priority = books->are_by_level ? order->priority : tw_books_arrival_of(books, order);
    return (tw_resting_order){order->id, priority, order->price, order->size, tw_order_side(order)};
}

tw_resting_order tw_export_find_order(const tw_replica *replica, const tw_kept_book *book,
                                      uint64_t id) {
    const tw_books *books = replica->books;
    if (!book || !id)
        return (tw_resting_order){0};
    uint32_t book_after = (uint32_t)(book - books->all) + 1;
    return copy_order(books, *tw_books_find_whole_order(books, book_after, id));
}

static void write_order(tw_exporter *exporter, tw_exported_book *shown, const tw_row *by,
                        uint8_t action, tw_resting_order order, bool is_stale, uint8_t flags) {
    tw_exported *record = tw_export_write(exporter, shown, by, action, is_stale);
    record->order_id = order.id;
    record->side = tw_export_side(order.side);
    record->price = order.price;
    record->size = order.size;
    record->flags |= flags;
}

static void write_clear(tw_exporter *exporter, tw_exported_book *shown, const tw_row *by,
                        bool is_stale, uint8_t flags) {
    tw_export_write(exporter, shown, by, 'R', is_stale)->flags |= flags;
    shown->has_begun = true;
    shown->has_orders = false;
}

/* A reader sends a modified order to the back of its queue only if its price changes or its size
 * grows. So any other loss of priority is written as a cancel and an add. */
static bool can_be_modified(tw_resting_order old, tw_resting_order now) {
    bool goes_back = old.price != now.price || now.size > old.size;
    return old.side == now.side && (goes_back || old.priority == now.priority);
}

static void write_change(tw_exporter *exporter, tw_exported_book *shown, const tw_row *row,
                         tw_resting_order old, tw_resting_order now, bool is_stale, uint8_t flags) {
    if (old.id && (row->action == TW_ACTION_EXECUTE || row->action == TW_ACTION_REDUCE)) {
        old.size -= now.size;
        if (row->action == TW_ACTION_EXECUTE)
            write_order(exporter, shown, row, 'F', old, false, flags);
        write_order(exporter, shown, row, 'C', old, is_stale, flags);
    } else if (old.id && now.id && can_be_modified(old, now)) {
        write_order(exporter, shown, row, 'M', now, is_stale, flags);
    } else {
        if (old.id)
            write_order(exporter, shown, row, 'C', old, is_stale, flags);
        if (now.id)
            write_order(exporter, shown, row, 'A', now, is_stale, flags);
    }
}

void tw_export_order_change(tw_exporter *exporter, tw_exported_book *shown,
                            const tw_kept_book *book, const tw_row *row,
                            const tw_resting_order before[2], bool is_stale) {
    const tw_replica *replica = exporter->playback->replicas[shown->channel];
    uint8_t flags = row->flags & TW_FLAG(SNAPSHOT) ? TW_EXPORT_SNAPSHOT : 0;
    if (!shown->has_begun || row->action == TW_ACTION_CLEAR)
        write_clear(exporter, shown, row, is_stale, flags);
    if (before[1].id)
        write_order(exporter, shown, row, 'C', before[1], is_stale, flags);
    tw_resting_order old = before[0].id == before[1].id ? (tw_resting_order){0} : before[0];
    tw_resting_order now = tw_export_find_order(replica, book, row->book.order_id);
    if (row->action != TW_ACTION_CLEAR)
        write_change(exporter, shown, row, old, now, is_stale, flags);
    shown->has_orders = book->book.newest_order != 0;
}

static int by_priority(const void *one, const void *other) {
    const tw_resting_order *first = one, *second = other;
    if (first->priority != second->priority)
        return first->priority < second->priority ? -1 : 1;
    return (first->id > second->id) - (first->id < second->id);
}

/* The records have no F_SNAPSHOT, with which a reader would take them to hold only from their
 * receipt, and so after later events. */
void tw_export_snapshot(tw_exporter *exporter, tw_exported_book *shown, const tw_kept_book *book,
                        const tw_row *by, bool is_stale) {
    const tw_books *books = exporter->playback->replicas[shown->channel]->books;
    size_t count = book ? tw_books_read_orders(books, &book->book, NULL, 0) : 0;
    write_clear(exporter, shown, by, is_stale, 0);
    if (!count)
        return;
    exporter->snapshot.count = 0;
    tw_resting_order *orders =
        tw_vector_extend(&exporter->snapshot, &exporter->allocator, sizeof *orders, count);
    if (!orders) {
        exporter->lacks_memory = true;
        return;
    }
    tw_books_read_orders(books, &book->book, orders, count);
    qsort(orders, count, sizeof *orders, by_priority);
    for (size_t index = 0; index < count; index++)
        write_order(exporter, shown, by, 'A', orders[index], is_stale, 0);
    shown->has_orders = true;
}

/* Some readers refuse the action N. So the record that only brings a flag modifies an order to what
 * it already is, or clears a book that is already empty. */
void tw_export_settle_orders(tw_exporter *exporter, tw_exported_book *shown,
                             const tw_kept_book *book, const tw_row *by, bool is_stale) {
    const tw_books *books = exporter->playback->replicas[shown->channel]->books;
    uint32_t newest = book ? book->book.newest_order : 0;
    bool needs_flag = is_stale && !shown->was_flagged;
    if (!shown->has_begun && !newest)
        return;
    if (!shown->has_begun || (!newest && (shown->has_orders || needs_flag)) ||
        (!is_stale && tw_export_is_doubted(exporter, shown)))
        tw_export_snapshot(exporter, shown, book, by, is_stale);
    else if (needs_flag)
        write_order(exporter, shown, by, 'M', copy_order(books, newest), true, 0);
}
