#include "feed_queue.h"

#include <stdlib.h>
#include <string.h>

/* A delivery's bytes follow its item. The queue grows by realloc, which can move a large block
 * without copying it. */
static void add(tw_feed_queue *queue, const tw_feed_item *item) {
    size_t length = item->delivery.length, end = queue->used + sizeof *item + length;
    if (end > queue->capacity) {
        uint8_t *data = realloc(queue->data, 2 * end);
        if (!data) {
            queue->dropped++;
            return;
        }
        queue->data = data;
        queue->capacity = 2 * end;
    }
    memcpy(queue->data + queue->used, item, sizeof *item);
    if (length)
        memcpy(queue->data + end - length, item->delivery.bytes, length);
    queue->used = end;
}

static void add_delivery(void *queue, const tw_feed_delivery *delivery) {
    add(queue, &(tw_feed_item){*delivery});
}

static void add_gap(void *queue, uint16_t channel, uint32_t session, const tw_gap *gap,
                    tw_gap_reason reason) {
    tw_feed_delivery place = {NULL, gap->first, gap->ts_recv, .session = session, channel};
    add(queue, &(tw_feed_item){place, true, reason, gap->last});
}

static void add_loss(void *queue, uint16_t channel, uint32_t session, const tw_gap *gap) {
    add_gap(queue, channel, session, gap, TW_GAP_LOST);
}

static void add_conflict(void *queue, uint16_t channel, uint32_t session, const tw_gap *gap) {
    add_gap(queue, channel, session, gap, TW_GAP_CONFLICT);
}

tw_feed_sink tw_feed_queue_sink(tw_feed_queue *queue) {
    return (tw_feed_sink){add_delivery, add_loss, queue, add_conflict};
}

bool tw_feed_queue_read(const tw_feed_queue *queue, size_t *offset, tw_feed_item *item) {
    if (*offset == queue->used)
        return false;
    memcpy(item, queue->data + *offset, sizeof *item);
    item->delivery.bytes = queue->data + *offset + sizeof *item;
    *offset += sizeof *item + item->delivery.length;
    return true;
}
