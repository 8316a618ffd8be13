/* Figures with one writer at a time and any number of readers.
 *
 * They are atomic only so that a reader never sees half a value. No other memory is published
 * through them, so relaxed order is enough; and with one writer an update needs no locked
 * instruction. */
#ifndef TW_BASE_COUNTER_H
#define TW_BASE_COUNTER_H

#include <stdatomic.h>

#include "base/compiler.h"

typedef _Atomic uint64_t tw_counter;

#define TW_PEEK(figure) atomic_load_explicit(&(figure), memory_order_relaxed)
#define TW_POKE(figure, value) atomic_store_explicit(&(figure), value, memory_order_relaxed)

TW_INLINE void tw_counter_add(tw_counter *counter, uint64_t amount) {
    TW_POKE(*counter, TW_PEEK(*counter) + amount);
}

/* For the few that several threads write at once. */
TW_INLINE void tw_counter_add_shared(tw_counter *counter, uint64_t amount) {
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

#endif
