# Makes objects of what an in-order feed has released.

from tickweave._results import Conflict, Delivery

cdef extern from "feed_queue.h" nogil:
    ctypedef struct tw_feed_queue:
        uint8_t* data
        size_t used
        uint64_t dropped
    ctypedef struct tw_feed_item:
        tw_feed_delivery delivery
        c_bool is_gap
        tw_gap_reason reason
        uint64_t last
    tw_feed_sink tw_feed_queue_sink(tw_feed_queue* queue)
    c_bool tw_feed_queue_read(const tw_feed_queue* queue, size_t* offset, tw_feed_item* item)

cdef enum:
    MOST_QUEUED_BYTES = 1 << 30


cdef list queue_to_python(const tw_feed_queue* queue, tuple names):
    cdef tw_feed_item item
    cdef tw_feed_delivery* own = &item.delivery
    cdef size_t offset = 0
    cdef list released = []
    if queue.dropped:
        raise MemoryError(f"memory ran out, and {queue.dropped:,} or more packets were lost")
    while tw_feed_queue_read(queue, &offset, &item):
        name = names[own.channel]
        if item.is_gap:
            kind = Conflict if item.reason == TW_GAP_CONFLICT else Gap
            released.append(kind(name, own.session, own.first, item.last, own.ts_recv))
        else:
            payload = own.bytes[:own.length]
            released.append(Delivery(name, own.session, own.first, own.count, own.ts_recv, payload))
    return released
