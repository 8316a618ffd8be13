#include "recovery/cache_file.h"

#define MAGIC "TWINSTRS"

enum {
    VERSION = 1,
    CHECKSUM_AT = 24,
    SHORTEST_DEFINITION = 10
};

static uint64_t checksum(const uint8_t *file, size_t length) {
    uint64_t sum = UINT64_C(0xcbf29ce484222325);
    for (size_t at = 0; at < length; at = at + 1 == CHECKSUM_AT ? TW_CACHE_HEADER_SIZE : at + 1)
        sum = (sum ^ file[at]) * UINT64_C(0x100000001b3);
    return sum;
}

void tw_cache_seal(uint8_t *file, size_t length, uint32_t channel, int64_t saved_ns) {
    memcpy(file, MAGIC, 8);
    tw_store_le32(file + 8, VERSION);
    tw_store_le32(file + 12, channel);
    tw_store_le64(file + 16, (uint64_t)saved_ns);
    tw_store_le64(file + CHECKSUM_AT, checksum(file, length));
}

static bool holds_whole_messages(tw_bytes file) {
    size_t at = TW_CACHE_HEADER_SIZE;
    while (at + 2 <= file.length && tw_load_le16(file.start + at) >= SHORTEST_DEFINITION)
        at += tw_load_le16(file.start + at);
    return at == file.length;
}

const char *tw_cache_check(tw_bytes file, uint32_t channel, int64_t *saved_ns) {
    if (file.length < TW_CACHE_HEADER_SIZE || memcmp(file.start, MAGIC, 8) != 0)
        return "it is no instrument cache";
    if (tw_load_le32(file.start + 8) > VERSION)
        return "a later release wrote it";
    if (tw_load_le64(file.start + CHECKSUM_AT) != checksum(file.start, file.length) ||
        !holds_whole_messages(file))
        return "it is cut short or damaged";
    *saved_ns = (int64_t)(tw_load_le64(file.start + 16) & INT64_MAX);
    return tw_load_le32(file.start + 12) == channel ? NULL : "it is another channel's";
}
