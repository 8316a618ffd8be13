/* A lock for short sections: one exchange to take, one plain store to give back. */
#ifndef TW_BASE_LOCK_H
#define TW_BASE_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "base/compiler.h"

/* All zeros is a free lock. */
typedef struct tw_lock {
    _Atomic uint32_t held;
    _Atomic uint32_t sleepers; /* a hint for fairness; it orders nothing */
} tw_lock;

/* Gives up the processor for at least this long. The platform layer supplies it. */
void tw_platform_nap(long duration_ns);

void tw_lock_wait(tw_lock *lock);

TW_INLINE bool tw_lock_try(tw_lock *lock) {
    /* Acquire pairs with the release in tw_lock_release: we see all that the last holder wrote. */
    return atomic_exchange_explicit(&lock->held, 1, memory_order_acquire) == 0;
}

TW_INLINE void tw_lock_acquire(tw_lock *lock) {
    if (TW_UNLIKELY(!tw_lock_try(lock)))
        tw_lock_wait(lock);
}

TW_INLINE void tw_lock_release(tw_lock *lock) {
    /* Release pairs with the acquire in tw_lock_try. */
    atomic_store_explicit(&lock->held, 0, memory_order_release);
}

/* For long work done in pieces. Taking the lock straight back would starve a waiter that has gone
 * to sleep, so this lets such a waiter go first. */
void tw_lock_acquire_politely(tw_lock *lock);

/* Figures that a feed's thread posts for others to read, so that they never take its lock.
 *
 * A notice has a lock of its own. The poster only ever tries it: if a reader is in the middle of a
 * copy, that posting is skipped, and the next one brings newer figures. So posting is wait-free,
 * and a reader waits for at most one copy by each other thread.
 *
 * The figures are plain memory. The acquire that takes the lock pairs with the release that last
 * gave it back, so a reader sees the whole of one posting, and a posting begins only after the last
 * reader's loads. */
static inline void tw_notice_post(tw_lock *lock, void *notice, const void *figures, size_t size) {
    if (!tw_lock_try(lock))
        return;
    memcpy(notice, figures, size);
    tw_lock_release(lock);
}

static inline void tw_notice_read(tw_lock *lock, const void *notice, void *figures, size_t size) {
    tw_lock_acquire(lock);
    memcpy(figures, notice, size);
    tw_lock_release(lock);
}

#endif
