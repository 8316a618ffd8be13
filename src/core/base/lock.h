/* A lock for short sections: one exchange to take, one plain store to give back. */
#ifndef TW_BASE_LOCK_H
#define TW_BASE_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>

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

#endif
