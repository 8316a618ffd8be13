/* An archive through a reactor's replay. Three bytes choose the settings of its one channel, and
 * the file follows. It is given in two pieces, as a reader's buffer would cut it. */
#include "handler_checks.h"
#include "platform.h"
#include "reactor.h"

enum {
    CHOICES = 3,
    QUEUE_ROWS = 2048
};

static void check_queues(tw_reactor *reactor, observer *seen) {
    for (tw_row row; tw_byte_ring_waiting(&reactor->rows);) {
        tw_byte_ring_take(&reactor->rows, &row, sizeof row);
        if (reactor->channels[0].generation)
            row.symbol = TW_NO_SYMBOL; /* its index may be from before symbols were freed */
        if (row.kind != TW_ROW_NOTE &&
            (row.kind != TW_ROW_GAP || row.event != TW_GAP_SLOW_CONSUMER))
            check_rows(seen, &row, 1);
    }
    tw_allocator heap = tw_heap_allocator();
    tw_vector events = tw_reactor_take_events(reactor);
    for (size_t index = 0; index < events.count; index++)
        check_event(seen, &((tw_reactor_event *)events.items)[index].event);
    tw_vector_release(&events, &heap);
}

static void replay(tw_reactor *reactor, const uint8_t *file, size_t size) {
    tw_container container = {0};
    size_t used, half = size / 2;
    uint8_t *piece = memcpy(malloc(half), file, half);
    const char *cause = tw_reactor_replay(reactor, &container, piece, half, &used);
    free(piece);
    CHECK(used <= half);
    size_t rest = size - used;
    if (!cause)
        tw_reactor_replay(reactor, &container, file + used, rest, &used);
    CHECK(cause || used <= rest);
}

static void stop(tw_reactor *reactor) {
    tw_reactor_apply_one(reactor, (tw_archive_entry){0, .kind = TW_ENTRY_CLOCK}, NULL);
    tw_reactor_apply_one(reactor, (tw_archive_entry){0, .kind = TW_ENTRY_STOP}, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < CHOICES)
        return 0;
    tw_reactor_config queues = {1, QUEUE_ROWS, .row_signal = -1, .event_signal = -1};
    tw_handler_config config = choose_config(data);
    size_t reactor_size = tw_reactor_size(&queues), handler_size = tw_handler_size(&config);
    void *memory = tw_platform_reserve(handler_size, 0);
    tw_reactor *reactor = tw_reactor_init(tw_platform_reserve(reactor_size, 0), &queues);
    CHECK(tw_reactor_add_handler(reactor, memory, handler_size, &config) == TW_OK);
    observer seen = {reactor->channels[0].handler};
    replay(reactor, data + CHOICES, size - CHOICES);
    stop(reactor);
    check_queues(reactor, &seen);
    if (seen.has_started)
        check_stopped(&seen, 0);
    tw_reactor_destroy(reactor);
    tw_platform_unreserve(reactor, reactor_size);
    tw_platform_unreserve(memory, handler_size);
    return 0;
}
