#include "base/lock.h"

#include "base/counter.h"

/* Long enough to outlast a holder that is running, and far shorter than a time slice. */
enum {
    SPINS_BEFORE_SLEEP = 1024
};

/* Naps double, so that a long wait costs next to no processor time. */
enum {
    FIRST_NAP_NS = 20000,
    LONGEST_NAP_NS = 320000
};

TW_INLINE void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Watches with relaxed loads, which leave the cache line shared; tw_lock_try does the ordering. */
static bool spin(tw_lock *lock, unsigned spins) {
    while (spins--) {
        if (!TW_PEEK(lock->held) && tw_lock_try(lock))
            return true;
        relax();
    }
    return false;
}

void tw_lock_wait(tw_lock *lock) {
    if (spin(lock, SPINS_BEFORE_SLEEP))
        return;
    /* Relaxed: the count of sleepers is only a hint. */
    atomic_fetch_add_explicit(&lock->sleepers, 1, memory_order_relaxed);
    long nap_ns = FIRST_NAP_NS;
    do {
        tw_platform_nap(nap_ns);
        nap_ns += nap_ns < LONGEST_NAP_NS ? nap_ns : 0;
    } while (!spin(lock, SPINS_BEFORE_SLEEP / 32));
    atomic_fetch_sub_explicit(&lock->sleepers, 1, memory_order_relaxed);
}

void tw_lock_acquire_politely(tw_lock *lock) {
    if (TW_PEEK(lock->sleepers))
        tw_platform_nap(FIRST_NAP_NS);
    tw_lock_acquire(lock);
}
