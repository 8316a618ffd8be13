/* Sorts a queue of datagrams that is nearly in time order already. */
#ifndef TW_CAPTURE_ORDER_H
#define TW_CAPTURE_ORDER_H

#include "capture/reader.h"

/* Sorts `queue[sorted..end)`, which is in file order, into the sorted part before it. Datagrams
 * up to `count` are looked at, to tell a wild stamp from a jump in time. `*previous_ns` is the
 * order time of the last datagram sorted in, or TW_NO_TIME. */
void tw_order_datagrams(tw_datagram *queue, size_t sorted, size_t end, size_t count,
                        int64_t *previous_ns, tw_tally *wild_stamps);

#endif
