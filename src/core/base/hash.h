/* Fast hashes for tables and checksums, and a 128-bit digest for values too wide to store. */
#ifndef TW_BASE_HASH_H
#define TW_BASE_HASH_H

#include <stddef.h>

#include "base/bytes.h"

#define TW_HASH_ODD_A UINT64_C(0x9e3779b97f4a7c15)
#define TW_HASH_ODD_B UINT64_C(0xd1b54a32d192ed03)

/* One multiplication, with the high half folded onto the low so that every bit counts. */
TW_INLINE uint64_t tw_hash_mix(uint64_t left, uint64_t right) {
#if defined(__x86_64__) && !defined(__clang__)
    /* Short of registers, GCC would pass a 128-bit product through the stack. */
    uint64_t high;
    __asm__("mulq %2" : "+a"(left), "=d"(high) : "rm"(right) : "cc");
    return left ^ high;
#else
    tw_uint128 product = (tw_uint128)left * right;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#endif
}

/* The `index`th of a series of unrelated words drawn from one seed. */
TW_INLINE uint64_t tw_hash_salt(uint64_t seed, uint64_t index) {
    uint64_t word = tw_hash_mix(seed + (index + 1) * TW_HASH_ODD_A, TW_HASH_ODD_B);
    return tw_hash_mix(word ^ TW_HASH_ODD_B, TW_HASH_ODD_A);
}

typedef struct tw_words {
    uint64_t low, high;
} tw_words;

/* Packs at most 16 bytes so that, for one length, different bytes give different words. The loads
 * overlap instead of running past the end, and 4 to 16 bytes share one branch. */
TW_INLINE tw_words tw_pack_short(const void *start, size_t length) {
    const uint8_t *bytes = start;
    if (TW_LIKELY(length >= 4)) {
        size_t inward = length >> 3 << 2;
        const uint8_t *last = bytes + length - 4;
        return (tw_words){tw_load_le32(bytes) | (uint64_t)tw_load_le32(bytes + inward) << 32,
                          tw_load_le32(last) | (uint64_t)tw_load_le32(last - inward) << 32};
    }
    if (length == 0)
        return (tw_words){0, 0};
    return (tw_words){bytes[0] | (uint64_t)bytes[length / 2] << 8, bytes[length - 1]};
}

/* The multiplications do not wait for one another; the changing salt makes position count. */
TW_INLINE uint64_t tw_hash_bytes(const void *start, size_t length, uint64_t salt) {
    const uint8_t *bytes = start;
    uint64_t sum = length;
    tw_words last;
    salt += TW_HASH_ODD_A;
    if (length > 16) {
        for (size_t offset = 0; offset + 16 < length; offset += 16, salt += TW_HASH_ODD_A)
            sum += tw_hash_mix(tw_load_le64(bytes + offset) ^ salt,
                               tw_load_le64(bytes + offset + 8) ^ TW_HASH_ODD_B);
        last = (tw_words){tw_load_le64(bytes + length - 16), tw_load_le64(bytes + length - 8)};
    } else {
        last = tw_pack_short(bytes, length);
    }
    return sum + tw_hash_mix(last.low ^ salt, last.high ^ TW_HASH_ODD_B);
}

/* SipHash-2-4 with its 128-bit output, under the key of the bytes 0 to 15. */
tw_words tw_digest(const void *bytes, size_t length);

#endif
