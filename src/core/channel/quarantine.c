#include "channel/quarantine.h"

enum {
    LEAST_CAPACITY = 4096
};

static size_t size_of(const tw_packet *packet) {
    return sizeof(tw_quarantined) + ((packet->length + 7) & ~(size_t)7);
}

bool tw_quarantine_have_room(const tw_quarantine *queue, const tw_packet *packet,
                             size_t most_bytes) {
    return queue->bytes + size_of(packet) <= most_bytes;
}

static size_t end_of(const tw_quarantine *queue) {
    return queue->run_count ? queue->runs[queue->run_count - 1].end : 0;
}

static void pack_into(tw_quarantine *queue, char *block) {
    size_t end = 0;
    for (tw_quarantined_run *run = queue->runs; run < queue->runs + queue->run_count; run++) {
        size_t size = run->end - run->start;
        memmove(block + end, queue->block + run->start, size);
        run->start = end;
        run->end = end += size;
    }
}

/* Packing leaves the block at least half empty, so it is seldom needed. */
static bool make_room(tw_quarantine *queue, size_t size, const tw_allocator *allocator) {
    size_t wanted = tw_max(2 * (queue->bytes + size), LEAST_CAPACITY);
    char *block = wanted <= queue->capacity ? queue->block : tw_allocate(allocator, wanted);
    if (!block)
        return false;
    pack_into(queue, block);
    if (block != queue->block) {
        tw_release(allocator, queue->block);
        queue->block = block;
        queue->capacity = wanted;
    }
    return true;
}

tw_quarantined *tw_quarantine_add(tw_quarantine *queue, const tw_quarantined *quarantined,
                                  bool starts_run, const tw_allocator *allocator) {
    const tw_packet *packet = &quarantined->arrival.packet;
    size_t size = size_of(packet);
    if (size > queue->capacity - end_of(queue) && !make_room(queue, size, allocator))
        return NULL;
    size_t start = end_of(queue);
    if (starts_run)
        queue->runs[queue->run_count++] =
            (tw_quarantined_run){.start = start, .began_ns = quarantined->since_ns};
    tw_quarantined_run *run = &queue->runs[queue->run_count - 1];
    run->end = start + size;
    run->end_number = packet->first + packet->count;
    run->last_ns = quarantined->since_ns;
    run->packets++;
    queue->packets++;
    queue->bytes += size;
    tw_quarantined *copy = memcpy(queue->block + start, quarantined, sizeof *quarantined);
    copy->arrival.packet.bytes = memcpy(copy + 1, packet->bytes, packet->length);
    return copy;
}

tw_quarantined *tw_quarantine_next(const tw_quarantine *queue, const tw_quarantined_run *run,
                                   const tw_quarantined *quarantined) {
    size_t next =
        (size_t)((const char *)quarantined - queue->block) + size_of(&quarantined->arrival.packet);
    return next < run->end ? tw_quarantined_at(queue, next) : NULL;
}

bool tw_quarantine_remove_head(tw_quarantine *queue, tw_quarantined_run *run) {
    size_t size = size_of(&tw_quarantine_head(queue, run)->arrival.packet);
    run->start += size;
    queue->bytes -= size;
    queue->packets--;
    if (--run->packets)
        return true;
    memmove(run, run + 1, (size_t)(queue->runs + --queue->run_count - run) * sizeof *run);
    return false;
}
