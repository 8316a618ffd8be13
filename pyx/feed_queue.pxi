# Keeps what an in-order feed releases until Python asks for it.

from libc.stdlib cimport realloc

from tickweave._results import Conflict, Delivery

cdef enum:
    MOST_QUEUED_BYTES = 1 << 30

ctypedef struct ReleaseQueue:
    char* data
    size_t used, capacity
    uint64_t dropped  # releases for which there was no memory

# A delivery's bytes follow it.
ctypedef struct Release:
    tw_feed_delivery delivery
    uint64_t gap_last
    bint is_gap, is_conflict


cdef void enqueue(ReleaseQueue* queue, const Release* release) noexcept nogil:
    cdef size_t end = queue.used + sizeof(Release) + release.delivery.length
    cdef char* data = queue.data if end <= queue.capacity else <char*>realloc(queue.data, 2 * end)
    if data == NULL:
        queue.dropped += 1
        return
    memcpy(data + queue.used, release, sizeof(Release))
    if release.delivery.length:
        memcpy(data + queue.used + sizeof(Release), release.delivery.bytes, release.delivery.length)
    queue.capacity = queue.capacity if end <= queue.capacity else 2 * end
    queue.data, queue.used = data, end


cdef void queue_delivery(void* queue, const tw_feed_delivery* delivery) noexcept nogil:
    cdef Release release
    release.delivery, release.is_gap = delivery[0], False
    enqueue(<ReleaseQueue*>queue, &release)


cdef void queue_gap(
        void* queue, uint16_t channel, uint32_t session, const tw_gap* gap) noexcept nogil:
    queue_doubt(queue, channel, session, gap, False)


cdef void queue_conflict(
        void* queue, uint16_t channel, uint32_t session, const tw_gap* gap) noexcept nogil:
    queue_doubt(queue, channel, session, gap, True)


cdef void queue_doubt(
        void* queue, uint16_t channel, uint32_t session, const tw_gap* gap,
        bint is_conflict) noexcept nogil:
    cdef Release release
    release.is_conflict = is_conflict
    release.delivery.channel, release.delivery.session = channel, session
    release.delivery.first, release.gap_last = gap.first, gap.last
    release.delivery.ts_recv, release.delivery.length, release.is_gap = gap.ts_recv, 0, True
    enqueue(<ReleaseQueue*>queue, &release)


cdef list queue_to_python(const ReleaseQueue* queue, tuple names):
    cdef Release release
    cdef tw_feed_delivery* item = &release.delivery
    cdef size_t offset = 0
    cdef list released = []
    if queue.dropped:
        raise MemoryError(f"memory ran out, and {queue.dropped:,} or more packets were lost")
    while offset < queue.used:
        memcpy(&release, queue.data + offset, sizeof(Release))
        offset += sizeof(Release) + item.length
        name = names[item.channel]
        if release.is_gap:
            kind = Conflict if release.is_conflict else Gap
            released.append(kind(name, item.session, item.first, release.gap_last, item.ts_recv))
        else:
            payload = queue.data[offset - item.length:offset]
            released.append(
                Delivery(name, item.session, item.first, item.count, item.ts_recv, payload))
    return released
