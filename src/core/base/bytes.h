/* Unaligned loads and stores in a stated byte order. */
#ifndef TW_BASE_BYTES_H
#define TW_BASE_BYTES_H

#include <string.h>

#include "base/compiler.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tickweave supports little-endian hosts only"
#endif

typedef struct tw_bytes {
    const uint8_t *start;
    size_t length;
} tw_bytes;

#define TW_DEFINE_ACCESSORS(bits)                                         \
    TW_INLINE uint##bits##_t tw_load_le##bits(const void *bytes) {        \
        uint##bits##_t value;                                             \
        memcpy(&value, bytes, sizeof value);                              \
        return value;                                                     \
    }                                                                     \
    TW_INLINE uint##bits##_t tw_load_be##bits(const void *bytes) {        \
        return __builtin_bswap##bits(tw_load_le##bits(bytes));            \
    }                                                                     \
    TW_INLINE void tw_store_le##bits(void *bytes, uint##bits##_t value) { \
        memcpy(bytes, &value, sizeof value);                              \
    }                                                                     \
    TW_INLINE void tw_store_be##bits(void *bytes, uint##bits##_t value) { \
        tw_store_le##bits(bytes, __builtin_bswap##bits(value));           \
    }

TW_DEFINE_ACCESSORS(16)
TW_DEFINE_ACCESSORS(32)
TW_DEFINE_ACCESSORS(64)

#endif
