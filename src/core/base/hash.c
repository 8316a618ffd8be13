#include "base/hash.h"

typedef struct digest_state {
    uint64_t v0, v1, v2, v3;
} digest_state;

TW_INLINE uint64_t rotate(uint64_t word, unsigned bits) {
    return word << bits | word >> (64 - bits);
}

TW_INLINE void stir(digest_state *state, unsigned rounds) {
    while (rounds--) {
        state->v0 += state->v1;
        state->v2 += state->v3;
        state->v1 = rotate(state->v1, 13) ^ state->v0;
        state->v3 = rotate(state->v3, 16) ^ state->v2;
        state->v0 = rotate(state->v0, 32) + state->v3;
        state->v2 += state->v1;
        state->v1 = rotate(state->v1, 17) ^ state->v2;
        state->v3 = rotate(state->v3, 21) ^ state->v0;
        state->v2 = rotate(state->v2, 32);
    }
}

TW_INLINE void absorb(digest_state *state, uint64_t word) {
    state->v3 ^= word;
    stir(state, 2);
    state->v0 ^= word;
}

TW_INLINE uint64_t squeeze(digest_state *state) {
    stir(state, 4);
    return state->v0 ^ state->v1 ^ state->v2 ^ state->v3;
}

tw_words tw_digest(const void *start, size_t length) {
    const uint64_t key_low = UINT64_C(0x0706050403020100), key_high = UINT64_C(0x0f0e0d0c0b0a0908);
    digest_state state = {
        key_low ^ UINT64_C(0x736f6d6570736575), key_high ^ UINT64_C(0x646f72616e646f6d) ^ 0xee,
        key_low ^ UINT64_C(0x6c7967656e657261), key_high ^ UINT64_C(0x7465646279746573)};
    const uint8_t *bytes = start;
    size_t offset = 0;
    for (; offset + 8 <= length; offset += 8)
        absorb(&state, tw_load_le64(bytes + offset));
    uint64_t last = (uint64_t)length << 56;
    for (unsigned shift = 0; offset < length; offset++, shift += 8)
        last |= (uint64_t)bytes[offset] << shift;
    absorb(&state, last);

    tw_words digest;
    state.v2 ^= 0xee;
    digest.low = squeeze(&state);
    state.v1 ^= 0xdd;
    digest.high = squeeze(&state);
    return digest;
}
