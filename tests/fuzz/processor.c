/* A processor behind a relay handler. The input is packets, each after its length in two bytes. */
#include <stdlib.h>

#include "base/bytes.h"
#include "check.h"
#include "plant/processor.h"
#include "platform.h"

#define START_NS (INT64_C(1772461800) * TW_SECOND_NS)

enum {
    SYMBOLS = 16
};

typedef struct plant {
    void *memory[3];
    size_t sizes[3];
    tw_handler *handler;
    tw_vwap *vwap;
    tw_processor *processor;
} plant;

static void take_rows(void *context, const tw_row *rows, size_t count) {
    plant *own = context;
    tw_processor_take(own->processor, own->handler, rows, count, START_NS);
}

static void open_plant(plant *own) {
    tw_handler_config feed = {"relay", 1, .queue_packets = 64, .queue_bytes = 1 << 17,
                              .max_symbols = SYMBOLS};
    tw_vwap_config sums = {2, {1, 60}, SYMBOLS, .kept_trades = 8};
    tw_processor_config config = {SYMBOLS, 2, {1, 60}};
    size_t sizes[] = {tw_handler_size(&feed), tw_vwap_size(&sums), tw_processor_size(&config)};
    for (size_t index = 0; index < TW_COUNT_OF(sizes); index++)
        own->memory[index] = tw_platform_reserve(sizes[index], 0);
    CHECK(tw_handler_init(own->memory[0], sizes[0], &feed,
                          &(tw_handler_sink){take_rows, .context = own}, &own->handler) == TW_OK);
    CHECK(tw_vwap_init(own->memory[1], sizes[1], &sums, &own->vwap) == TW_OK);
    own->processor = tw_processor_init(own->memory[2], &config, own->vwap);
    memcpy(own->sizes, sizes, sizeof sizes);
    tw_handler_start(own->handler, START_NS);
}

static void close_plant(plant *own) {
    tw_handler_destroy(own->handler);
    tw_vwap_destroy(own->vwap);
    for (size_t index = 0; index < TW_COUNT_OF(own->memory); index++)
        tw_platform_unreserve(own->memory[index], own->sizes[index]);
}

static void write_values(tw_processor *processor) {
    tw_symbol_value values[SYMBOLS];
    char text[TW_LONGEST_VALUE];
    size_t count = tw_processor_collect(processor, false, &(uint32_t){0}, values, SYMBOLS);
    for (size_t index = 0; index < count; index++)
        tw_symbol_value_write(&values[index], &processor->config, (tw_name){"0", 1}, text);
}

/* Whatever it has been sent, its peer can take over from it. */
static void check_snapshot(plant *own) {
    plant peer;
    size_t size = tw_processor_save(own->processor, NULL, 0);
    uint8_t *snapshot = malloc(size);
    open_plant(&peer);
    CHECK(tw_processor_save(own->processor, snapshot, size) == size);
    CHECK(tw_processor_restore(peer.processor, peer.handler, snapshot, size) == TW_OK);
    CHECK(tw_vwap_digest(peer.vwap) == tw_vwap_digest(own->vwap));
    close_plant(&peer);
    free(snapshot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    plant own;
    int64_t now_ns = START_NS;
    open_plant(&own);
    for (size_t at = 0, length; at + 2 <= size; at += 2 + length) {
        length = tw_min(tw_load_le16(data + at), size - at - 2);
        uint8_t *packet = memcpy(malloc(length), data + at + 2, length);
        tw_handler_push(own.handler, TW_FROM_LINE, 0, packet, length, now_ns, now_ns);
        tw_handler_poll(own.handler, now_ns += TW_SECOND_NS / 100);
        write_values(own.processor);
        free(packet);
    }
    check_snapshot(&own);
    close_plant(&own);
    return 0;
}
