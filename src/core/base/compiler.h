/* Hints to the compiler, and the smallest helpers. */
#ifndef TW_BASE_COMPILER_H
#define TW_BASE_COMPILER_H

#include <stdint.h>

#define TW_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define TW_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* A build that only checks behaviour compiles several times as fast without forced inlining. */
#if defined(__OPTIMIZE__) && !defined(TW_CHECKING_BUILD)
#define TW_INLINE static inline __attribute__((always_inline))
#define TW_FLATTEN __attribute__((flatten)) /* inlines every call that the function makes */
#else
#define TW_INLINE static inline
#define TW_FLATTEN
#endif
/* GCC drops a call that does nothing but prefetch, unless it also holds this. */
#define TW_KEEP_PREFETCHES() __asm__ volatile("")
#define TW_NOINLINE __attribute__((noinline))
#define TW_COLD __attribute__((noinline, cold))
#define TW_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
/* Gives a setting that is zero its default. */
#define TW_OR_ELSE(setting, usual) ((setting) = (setting) ? (setting) : (usual))

#define TW_SECOND_NS INT64_C(1000000000)
#define TW_MINUTE_NS (60 * TW_SECOND_NS)
#define TW_HOUR_NS (60 * TW_MINUTE_NS)
#define TW_DAY_NS (24 * TW_HOUR_NS)

__extension__ typedef unsigned __int128 tw_uint128;

TW_INLINE uint64_t tw_min(uint64_t left, uint64_t right) {
    return left < right ? left : right;
}

TW_INLINE uint64_t tw_max(uint64_t left, uint64_t right) {
    return left > right ? left : right;
}

TW_INLINE uint64_t tw_distance(uint64_t left, uint64_t right) {
    return left > right ? left - right : right - left;
}

TW_INLINE int64_t tw_later(int64_t left_ns, int64_t right_ns) {
    return left_ns > right_ns ? left_ns : right_ns;
}

/* The least power of two that is at least `value`. */
TW_INLINE uint64_t tw_power_of_two(uint64_t value) {
    return value <= 1 ? 1 : UINT64_C(2) << (63 - __builtin_clzll(value - 1));
}

#endif
