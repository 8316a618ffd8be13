# Makes objects of what an in-order feed has released.

from tickweave._results import Conflict, Delivery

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
