/* A handler's whole life. Three bytes choose its settings, and steps follow. A step is a length and
 * a delay, in two bytes each, a control byte, and then that many bytes. From its lowest bit, the
 * control byte has two bits for the action, three for the origin, one for the line and two for the
 * delay's unit. */
#include "base/bytes.h"
#include "base/hash.h"
#include "handler_checks.h"
#include "platform.h"
#include "replica_check.h"
#include "same_books.h"
#include "same_tops.h"

#define START_NS (INT64_C(1772461800) * TW_SECOND_NS)

enum {
    CHOICES = 3,
    STEP_HEADER = 5,
    STEPS_PER_READING = 16,
    END = 2,
    POLL = 3
};

static volatile uint64_t request_hash; /* makes each request's bytes be read */

static void check_request(void *context, const tw_request *request) {
    observer *seen = context;
    uint32_t bit = 1u << request->origin;
    CHECK(request->origin != TW_FROM_LINE && request->origin < TW_ORIGINS);
    if (request->kind != TW_REQUEST_SAVE)
        CHECK(!(seen->open_origins & bit) == (request->kind == TW_REQUEST_OPEN));
    if (request->kind == TW_REQUEST_OPEN || request->kind == TW_REQUEST_CLOSE)
        seen->open_origins ^= bit;
    else
        request_hash = tw_hash_bytes(request->bytes, request->length, 0);
}

static replica_check in_step;

static void take_rows(void *context, const tw_row *rows, size_t count) {
    for (size_t index = 0; index < count; index++)
        replicate(in_step.replica, ((observer *)context)->handler, rows[index]);
    if (rows->kind == TW_ROW_NOTE)
        return;
    tw_tops_note_rows(((observer *)context)->handler, rows, count);
    check_rows(context, rows, count);
}

/* The bytes have an allocation of their own, so that a read past their end is caught. */
static tw_status push(tw_handler *handler, tw_origin origin, uint32_t line, const uint8_t *data,
                      size_t length, int64_t now_ns) {
    uint8_t *bytes = memcpy(malloc(length), data, length);
    tw_status status = tw_handler_push(handler, origin, line, bytes, length, now_ns, now_ns);
    free(bytes);
    return status;
}

static tw_status act(tw_handler *handler, uint8_t control, const uint8_t *data, size_t length,
                     int64_t now_ns) {
    tw_origin origin = (tw_origin)((control >> 2 & 7) % TW_ORIGINS);
    switch (control & 3) {
    case END:
        return tw_handler_end(handler, origin, length ? "it failed" : NULL, now_ns);
    case POLL:
        return tw_handler_poll(handler, now_ns);
    default:
        return push(handler, origin, control >> 5 & 1, data, length, now_ns);
    }
}

/* Of a message that fails half-way, only the handler without rows keeps the first updates. */
static void check_same_books(const tw_handler *handler, const tw_handler *without_rows,
                             int64_t now_ns) {
    tw_handler_health health;
    tw_handler_read_health(handler, now_ns, &health);
    for (uint32_t symbol = 0; tw_handler_symbol_name(handler, symbol).text; symbol++)
        CHECK(health.processing_failures || have_same_book(handler, without_rows, symbol, now_ns));
    check_books(without_rows, now_ns);
}

/* Returns the time at the end. */
static int64_t take_steps(tw_handler *handler, tw_handler *without_rows, tops_check *tops,
                          const uint8_t *data, size_t size) {
    static const int64_t UNITS_NS[] = {1000, MILLISECOND_NS, TW_SECOND_NS, -1000};
    int64_t now_ns = START_NS;
    for (size_t at = 0, steps = 1, length; at + STEP_HEADER <= size; at += STEP_HEADER + length) {
        uint8_t control = data[at + 4];
        length = tw_min(tw_load_le16(data + at), size - at - STEP_HEADER);
        now_ns += tw_load_le16(data + at + 2) * UNITS_NS[control >> 6];
        CHECK(act(handler, control, data + at + STEP_HEADER, length, now_ns) == TW_OK);
        CHECK(act(without_rows, control, data + at + STEP_HEADER, length, now_ns) == TW_OK);
        CHECK(have_same_tops(tops, handler, now_ns));
        CHECK(is_true_replica(in_step.replica, handler, now_ns));
        if (steps++ % STEPS_PER_READING == 0) {
            check_books(handler, now_ns);
            check_same_books(handler, without_rows, now_ns);
        }
    }
    check_same_books(handler, without_rows, now_ns);
    return now_ns;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < CHOICES)
        return 0;
    observer seen = {0};
    tw_handler_config config = choose_config(data);
    tw_handler_sink sink = {take_rows, check_event, check_request, &seen};
    size_t memory_size = tw_handler_size(&config);
    void *memory = tw_platform_reserve(memory_size, 0);
    CHECK(tw_handler_init(memory, memory_size, &config, &sink, &seen.handler) == TW_OK);
    in_step = open_replica(seen.handler, &config);
    tops_check tops;
    follow_tops(&tops, seen.handler);
    CHECK(tw_handler_start(seen.handler, START_NS) == TW_OK);
    tw_handler *without_rows;
    CHECK(tw_handler_init(tw_platform_reserve(memory_size, 0), memory_size, &config,
                          &(tw_handler_sink){0}, &without_rows) == TW_OK);
    CHECK(tw_handler_start(without_rows, START_NS) == TW_OK);
    int64_t now_ns = take_steps(seen.handler, without_rows, &tops, data + CHOICES, size - CHOICES);
    CHECK(tw_handler_stop(seen.handler, now_ns) == TW_OK);
    check_stopped(&seen, now_ns);
    tw_handler_destroy(seen.handler);
    release_tops(&tops);
    close_replica(in_step);
    tw_platform_unreserve(memory, memory_size);
    tw_handler_destroy(without_rows);
    tw_platform_unreserve(without_rows, memory_size);
    return 0;
}
