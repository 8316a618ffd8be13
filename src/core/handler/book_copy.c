#include "handler/book_copy.h"

#include "handler/state.h"

static tw_status copy_contents(const tw_handler *handler, uint32_t symbol,
                               const tw_book_query *query, tw_book_copy *copy) {
    size_t count = 0;
    for (int side = 0; side < TW_COPIED_SIDES; side++) {
        size_t used = tw_min(count, query->level_room);
        size_t found = tw_handler_read_levels(handler, symbol, (tw_side)(TW_SIDE_BID + side),
                                              query->levels + used,
                                              tw_min(query->depth, query->level_room - used));
        copy->side_starts[side] = count;
        count += tw_min(found, query->depth);
    }
    copy->side_starts[TW_COPIED_SIDES] = count;
    copy->order_count = query->with_orders ? tw_handler_read_orders(handler, symbol, query->orders,
                                                                    query->order_room)
                                           : 0;
    return count <= query->level_room && copy->order_count <= query->order_room ? TW_OK : TW_FULL;
}

/* If no rows are made, the book is as of the whole of the last number. */
tw_status tw_copy_handler_book(const tw_handler *handler, const tw_book_query *query,
                               tw_book_copy *copy) {
    uint32_t symbol = tw_handler_find_symbol(handler, query->symbol);
    tw_status status = tw_handler_read_book(handler, symbol, query->now_ns, &copy->state);
    if (status != TW_OK)
        return status;
    const tw_kept_book *book = tw_book_of_symbol(handler, symbol);
    uint64_t last = handler->sink.rows ? handler->last_row_seq : handler->next - 1;
    copy->is_ahead = book && book->read_ahead_through >= tw_max(handler->next, 1);
    copy->seq = copy->is_ahead  ? (int64_t)book->read_ahead_through
                : handler->next ? (int64_t)last
                                : TW_NULL;
    copy->seq_index = copy->seq == TW_NULL ? TW_NULL : copy->is_ahead ? 0 : handler->last_row_index;
    return copy_contents(handler, symbol, query, copy);
}

tw_status tw_copy_replica_book(const tw_replica *replica, const tw_book_query *query,
                               tw_book_copy *copy) {
    uint32_t symbol = tw_handler_find_symbol(replica->handler, query->symbol);
    copy->state = tw_replica_book_state(replica, tw_book_of_symbol(replica->handler, symbol));
    copy->seq = replica->has_position ? (int64_t)replica->seq : TW_NULL;
    copy->seq_index = replica->has_position ? replica->seq_index : TW_NULL;
    copy->is_ahead = false;
    tw_status status = copy_contents(replica->handler, symbol, query, copy);
    return symbol == TW_NO_SYMBOL ? TW_MISSING_VALUE : status;
}
