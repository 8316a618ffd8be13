/* What the bindings need from the operating system: the wall clock and pages of memory. */
#ifndef TW_IO_PLATFORM_H
#define TW_IO_PLATFORM_H

#include <stddef.h>
#include <stdint.h>

int64_t tw_platform_now_ns(void);

/* Reserves address space that costs memory only where it is touched, asking for huge pages under
 * the first `dense_size` bytes. Returns null if the system refuses. */
void *tw_platform_reserve(size_t size, size_t dense_size);
void tw_platform_unreserve(void *memory, size_t size);

#endif
