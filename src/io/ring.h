/* A ring of bytes from one thread to one other. Neither ever waits. Positions never wrap. */
#ifndef TW_IO_RING_H
#define TW_IO_RING_H

#include <stdatomic.h>
#include <string.h>

#include "base/compiler.h"
#include "tickweave/base.h"

typedef struct tw_byte_ring {
    uint8_t *bytes;
    size_t capacity;
    /* The writer's own. */
    _Alignas(TW_ALIGNMENT) uint64_t written, known_taken;
    size_t write_offset;
    _Alignas(TW_ALIGNMENT) _Atomic uint64_t published;
    _Alignas(TW_ALIGNMENT) _Atomic uint64_t taken;
} tw_byte_ring;

/* ---- The writer ---- */

static inline size_t tw_byte_ring_used(tw_byte_ring *ring) {
    /* Acquire pairs with the release in tw_byte_ring_take: the reader has done with those bytes. */
    ring->known_taken = atomic_load_explicit(&ring->taken, memory_order_acquire);
    return ring->written - ring->known_taken;
}

/* Whether it would then hold no more than `limit`. It seldom needs to look at the reader. */
TW_INLINE bool tw_byte_ring_fits(tw_byte_ring *ring, size_t size, size_t limit) {
    return TW_LIKELY(ring->written - ring->known_taken + size <= limit) ||
           tw_byte_ring_used(ring) + size <= limit;
}

TW_INLINE void tw_byte_ring_put(tw_byte_ring *ring, const void *bytes, size_t size) {
    size_t head = ring->capacity - ring->write_offset;
    ring->written += size;
    if (TW_LIKELY(size < head)) {
        memcpy(ring->bytes + ring->write_offset, bytes, size);
        ring->write_offset += size;
        for (size_t ahead = 0; ahead < size && size < head / 4; ahead += TW_ALIGNMENT)
            __builtin_prefetch(ring->bytes + ring->write_offset + size + ahead, 1);
        return;
    }
    memcpy(ring->bytes + ring->write_offset, bytes, head);
    memcpy(ring->bytes, (const uint8_t *)bytes + head, ring->write_offset = size - head);
}

/* Sequentially consistent: it releases the bytes, and must also come before the writer's look at
 * whether the reader has gone to sleep. */
static inline void tw_byte_ring_publish(tw_byte_ring *ring) {
    atomic_store(&ring->published, ring->written);
}

/* ---- The reader ---- */

/* Sequentially consistent: it acquires the bytes, and must come after the reader says that it
 * sleeps. */
static inline size_t tw_byte_ring_waiting(const tw_byte_ring *ring) {
    return atomic_load(&ring->published) - atomic_load_explicit(&ring->taken, memory_order_relaxed);
}

static inline void tw_byte_ring_take(tw_byte_ring *ring, void *bytes, size_t size) {
    /* Relaxed: only this thread writes it. */
    uint64_t taken = atomic_load_explicit(&ring->taken, memory_order_relaxed);
    size_t offset = taken % ring->capacity, head = tw_min(size, ring->capacity - offset);
    memcpy(bytes, ring->bytes + offset, head);
    memcpy((uint8_t *)bytes + head, ring->bytes, size - head);
    /* Release pairs with the acquire in tw_byte_ring_used. */
    atomic_store_explicit(&ring->taken, taken + size, memory_order_release);
}

#endif
