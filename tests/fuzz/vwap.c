/* Restoring a VWAP from a state that is wrong but has the right checksum, and then using it.
 *
 * The first byte says how many calls make the state, and the second how many edits follow them.
 * Each edit changes a byte of the saved form. What is left is calls on the restored one. */
#include "base/hash.h"
#include "vwap_calls.h"

enum {
    EDIT_SIZE = 3,
    CHECKSUM_SIZE = 8
};

typedef struct input {
    const uint8_t *at, *end;
} input;

static void make_calls(tw_vwap *vwap, input *bytes, size_t most) {
    for (; most && bytes->end - bytes->at >= CALL_SIZE; most--, bytes->at += CALL_SIZE)
        make_call(vwap, bytes->at);
}

static void edit(uint8_t *state, size_t length, input *bytes, size_t most) {
    size_t body = length - CHECKSUM_SIZE;
    for (; most && bytes->end - bytes->at >= EDIT_SIZE; most--, bytes->at += EDIT_SIZE)
        state[tw_load_le16(bytes->at) % body] = bytes->at[2];
    tw_store_le64(state + body, tw_hash_bytes(state, body, 0));
}

/* Whatever the calls were, the state that they leave can be restored. */
static void check_round_trip(tw_vwap *vwap) {
    size_t length;
    uint8_t *state = save(vwap, &length);
    tw_vwap *copy = make_vwap(small_config());
    CHECK(tw_vwap_restore(copy, state, length) == TW_OK);
    CHECK(tw_vwap_digest(copy) == tw_vwap_digest(vwap));
    free_vwap(copy);
    free(state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    input bytes = {data + 2, data + size};
    tw_vwap *original = make_vwap(small_config()), *restored = make_vwap(small_config());
    make_calls(original, &bytes, data[0]);
    check_round_trip(original);
    size_t length;
    uint8_t *state = save(original, &length);
    edit(state, length, &bytes, data[1] % 8);
    if (tw_vwap_restore(restored, state, length) == TW_OK) {
        make_calls(restored, &bytes, SIZE_MAX);
        tw_vwap_digest(restored);
        free(save(restored, &length));
    }
    free(state);
    free_vwap(original);
    free_vwap(restored);
    return 0;
}
