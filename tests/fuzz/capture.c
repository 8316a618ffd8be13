/* A capture file through the whole audit: the reader, link layers, trailers, pairing and the
 * writer. The first byte chooses the clock and the size of each read. */
#include "audit/audit.h"
#include "check.h"

typedef struct input {
    const uint8_t *next, *end;
    size_t most;
} input;

static ptrdiff_t read_some(void *context, uint8_t *buffer, size_t size) {
    input *from = context;
    size = tw_min(tw_min(size, from->most), (size_t)(from->end - from->next));
    memcpy(buffer, from->next, size);
    from->next += size;
    return (ptrdiff_t)size;
}

static bool discard(void *context, const uint8_t *bytes, size_t size) {
    *(uint64_t *)context ^= tw_hash_bytes(bytes, size, 0);
    return true;
}

static void check_accounts(const tw_engine_counters *counters) {
    uint64_t received = 0, wins = 0;
    for (uint32_t line = 0; line < counters->line_count; line++) {
        received += counters->lines[line].received;
        wins += counters->lines[line].wins;
    }
    CHECK(received ==
          counters->unique + counters->duplicates + counters->late + counters->rejected);
    CHECK(wins == counters->unique);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void *memory;
    uint64_t hash = 0;
    tw_audit *audit;
    if (size == 0)
        return 0;
    tw_audit_config config = {.clock = (tw_clock)(data[0] % 3),
                              .hold_ns = 1000000,
                              .hold_packets = 8,
                              .keeps_timelines = data[0] & 8,
                              .output = {discard, &hash, data[0] & 4},
                              .allocator = tw_heap_allocator()};
    memory = memory ? memory : tw_allocate(&config.allocator, tw_audit_size(1));
    CHECK(tw_audit_init(memory, tw_audit_size(1), &config, 1, &audit) == TW_OK);
    input from = {data + 1, data + size, data[0] < 128 ? SIZE_MAX : data[0] - 127u};
    tw_audit_set_input(audit, 0, (tw_source){read_some, &from}, 0);
    tw_status status = tw_audit_run(audit);
    CHECK(status == TW_OK || audit->failure);
    for (uint32_t channel = 0; status == TW_OK && channel < audit->channel_count; channel++)
        check_accounts(tw_engine_read_counters(audit->channels[channel].engine));
    tw_audit_destroy(audit);
    return 0;
}
