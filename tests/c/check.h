/* What the C tests share. Each is a program that exits with 0 if every check holds. */
#ifndef TW_TESTS_CHECK_H
#define TW_TESTS_CHECK_H

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "tickweave/base.h"

#define CHECK(condition)                                                            \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                                \
        }                                                                           \
    } while (0)

#define NAME(literal) ((tw_name){literal, sizeof literal - 1})

/* Filled with rubbish, since no init may rely on zeros. */
static inline void *dirty_memory(size_t size) {
    uint64_t *memory = tw_heap_allocator().allocate(NULL, size);
    CHECK(memory);
    for (size_t index = 0; index < size / sizeof *memory; index++)
        memory[index] = UINT64_C(0xa5a5a5a5a5a5a5a5);
    return memory;
}

static inline uint32_t next_random(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*state >> 33);
}

/* Runs each function on a thread of its own, passing it its index, and waits for all. */
typedef void *thread_body(void *index);
static inline void run_together(thread_body *const *bodies, size_t count) {
    pthread_t threads[8];
    for (size_t index = 0; index < count; index++)
        CHECK(pthread_create(&threads[index], NULL, bodies[index], (void *)index) == 0);
    for (size_t index = 0; index < count; index++)
        CHECK(pthread_join(threads[index], NULL) == 0);
}

#endif
