/* Sorts a queue of datagrams that is nearly in time order already. */
#ifndef TW_CAPTURE_ORDER_H
#define TW_CAPTURE_ORDER_H

#include "capture/reader.h"

typedef struct tw_ordering {
    int64_t previous_ns; /* the order time of the last datagram sorted in, or TW_NO_TIME */
    /* Where in the file the clock last stepped back. Nothing is moved across that place. */
    uint64_t step_offset;
} tw_ordering;

/* Sorts `queue[sorted..end)`, which is in file order, into the sorted part before it. Datagrams
 * up to `count` are looked at, to tell a wild stamp from a jump in time. */
void tw_order_datagrams(tw_datagram *queue, size_t sorted, size_t end, size_t count,
                        tw_ordering *ordering, tw_tally *wild_stamps);

#endif
