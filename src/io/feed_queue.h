/* Keeps what an in-order feed releases, for an owner that cannot take it inside a callback. */
#ifndef TW_IO_FEED_QUEUE_H
#define TW_IO_FEED_QUEUE_H

#include "tickweave/feed.h"
#include "tickweave/row.h"

/* All zeros is an empty queue. One thread at a time may use it, and its owner frees `data`. */
typedef struct tw_feed_queue {
    uint8_t *data;
    size_t used, capacity;
    uint64_t dropped; /* items for which there was no memory */
} tw_feed_queue;

/* A delivery, or a gap from `delivery.first` to `last` with a gap row's reason. */
typedef struct tw_feed_item {
    tw_feed_delivery delivery;
    bool is_gap;
    tw_gap_reason reason;
    uint64_t last;
} tw_feed_item;

tw_feed_sink tw_feed_queue_sink(tw_feed_queue *queue);

/* Reads the item at `*offset`, and moves the offset past it. Returns false at the end. A delivery's
 * bytes lie in the queue. */
bool tw_feed_queue_read(const tw_feed_queue *queue, size_t *offset, tw_feed_item *item);

#endif
