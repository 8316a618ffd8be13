/* An allocator that gives huge pages to the blocks that suit them. */
#include "base/memory.h"
#include "platform.h"

enum {
    SMALL_PAGE = 4096,
    HEADER_SIZE = TW_ALIGNMENT /* before each block: whether it is a huge page */
};

static void *allocate(void *context, size_t size) {
    (void)context;
    tw_allocator heap = tw_heap_allocator();
    size += HEADER_SIZE;
    bool is_huge = TW_HUGE_PAGE - SMALL_PAGE < size && size <= TW_HUGE_PAGE;
    char *start =
        is_huge ? tw_platform_reserve(TW_HUGE_PAGE, TW_HUGE_PAGE) : tw_allocate(&heap, size);
    if (!start)
        return NULL;
    *start = is_huge;
    return start + HEADER_SIZE;
}

static void release(void *context, void *memory) {
    (void)context;
    tw_allocator heap = tw_heap_allocator();
    char *start = (char *)memory - HEADER_SIZE;
    if (*start)
        tw_platform_unreserve(start, TW_HUGE_PAGE);
    else
        tw_release(&heap, start);
}

tw_allocator tw_platform_slab_allocator(void) {
    return (tw_allocator){allocate, release};
}
