/* What the bindings need from the operating system: the wall clock and pages of memory. */
#ifndef TW_IO_PLATFORM_H
#define TW_IO_PLATFORM_H

#include "tickweave/base.h"

#define TW_HUGE_PAGE ((size_t)2 << 20)

int64_t tw_platform_now_ns(void);

/* Reserves address space that costs memory only where it is touched, asking for huge pages under
 * the first `dense_size` bytes. Returns null if the system refuses. */
void *tw_platform_reserve(size_t size, size_t dense_size);
void tw_platform_unreserve(void *memory, size_t size);

/* The heap, except that a block which nearly fills a huge page is given one. */
tw_allocator tw_platform_slab_allocator(void);

/* Gives the heap's free pages back to the system, where the C library would otherwise keep them. */
void tw_platform_trim_heap(void);

#endif
