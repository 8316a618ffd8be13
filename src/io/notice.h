/* Figures that a feed's thread posts for others to read, so that they never take its lock.
 *
 * A notice has a lock of its own. The poster only ever tries it: if a reader is in the middle of a
 * copy, that posting is skipped, and the next one brings newer figures. So posting is wait-free,
 * and a reader waits for at most one copy by each other thread.
 *
 * The figures are plain memory. The acquire that takes the lock pairs with the release that last
 * gave it back, so a reader sees the whole of one posting, and a posting begins only after the last
 * reader's loads. */
#ifndef TW_IO_NOTICE_H
#define TW_IO_NOTICE_H

#include <string.h>

#include "base/lock.h"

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
