#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
#include "platform.h"

#include <sys/mman.h>
#include <time.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/lock.h"

int64_t tw_platform_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * TW_SECOND_NS + now.tv_nsec;
}

void tw_platform_nap(long duration_ns) {
    nanosleep(&(struct timespec){.tv_nsec = duration_ns}, NULL);
}

static size_t whole_huge_pages(size_t size) {
    return (size + TW_HUGE_PAGE - 1) & ~(TW_HUGE_PAGE - 1);
}

void *tw_platform_reserve(size_t size, size_t dense_size) {
    size = whole_huge_pages(size);
    char *mapped = mmap(NULL, size + TW_HUGE_PAGE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = whole_huge_pages((uintptr_t)mapped) - (uintptr_t)mapped;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + size, TW_HUGE_PAGE - lead);
#ifdef MADV_HUGEPAGE
    /* Only advice: without huge pages everything works, with more TLB misses. */
    madvise(mapped + lead, dense_size & ~(TW_HUGE_PAGE - 1), MADV_HUGEPAGE);
#else
    (void)dense_size;
#endif
    return mapped + lead;
}

void tw_platform_unreserve(void *memory, size_t size) {
    munmap(memory, whole_huge_pages(size));
}

void tw_platform_trim_heap(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
