#include "handler/playback.h"

#include "venues/order_prefetch.h"

enum {
    BUCKETS_AHEAD = 8,
    ORDERS_AHEAD = 4
};

/* The rows ahead are mostly of the same channel, and nothing is lost if they are not. */
TW_INLINE void prefetch_orders(const tw_playback *playback, const tw_replica *replica) {
    const tw_orders *orders = &replica->books->orders;
    const tw_row *row = playback->next;
    if (replica->config.books != TW_BOOKS_BY_ORDER || playback->end - row <= BUCKETS_AHEAD)
        return;
    __builtin_prefetch(tw_orders_bucket(orders, 0, row[BUCKETS_AHEAD].book.order_id));
    tw_prefetch_place(orders, tw_orders_bucket(orders, 0, row[ORDERS_AHEAD].book.order_id));
}

/* A gap that ended before the start still touches the selection if it has left books stale. A row
 * with no time goes with the row before it. */
bool tw_playback_take(tw_playback *playback) {
    tw_row *row = playback->next++;
    tw_replica *replica = playback->replicas[row->channel];
    bool is_message = row->kind < TW_ROW_GAP, has_time = is_message && row->ts_event != TW_NULL;
    prefetch_orders(playback, replica);
    if (TW_LIKELY(has_time)) {
        playback->latest_ns = row->ts_event;
        playback->first_ns =
            row->ts_event < playback->first_ns ? row->ts_event : playback->first_ns;
        playback->last_ns = tw_later(playback->last_ns, row->ts_event);
    }
    int64_t time_ns = row->kind == TW_ROW_GAP ? row->ts_event : playback->latest_ns;
    if (row->kind == TW_ROW_GAP && time_ns == TW_NULL && row->event != TW_GAP_CONFLICT)
        time_ns = playback->latest_ns;
    if (TW_UNLIKELY(time_ns >= playback->end_ns) && playback->end_ns != INT64_MAX) {
        playback->changed = NULL;
        tw_replica_skip(replica, row);
        return false;
    }
    bool is_wanted = tw_replica_apply(replica, row, &playback->changed);
    if (TW_UNLIKELY(!is_message))
        return is_wanted &&
               (replica->config.books != TW_NO_BOOKS || row->span.ts_event_end == TW_NULL ||
                row->span.ts_event_end >= playback->start_ns);
    if (time_ns < playback->start_ns)
        return false;
    playback->events_in_range += has_time;
    if (!is_wanted || TW_UNLIKELY(row->flags & TW_FLAG(CARRIED)))
        return false;
    replica->has_position = true;
    replica->seq = row->seq;
    replica->seq_index = row->seq_index;
    return true;
}

tw_playback_need tw_playback_run(tw_playback *playback) {
    tw_playback_need need;
    while ((need = tw_playback_peek(playback)) == TW_NEEDS_NOTHING)
        tw_playback_take(playback);
    return need;
}
