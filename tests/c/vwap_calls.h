/* A small VWAP, and every call that changes one, chosen by a few bytes. The fuzzer shares them. */
#ifndef TW_TESTS_VWAP_CALLS_H
#define TW_TESTS_VWAP_CALLS_H

#include <string.h>

#include "check.h"
#include "tickweave/vwap.h"

#define SECOND_NS INT64_C(1000000000)
#define START_NS (1772461800 * SECOND_NS)

enum {
    CALL_SIZE = 5,
    WINDOW_COUNT = 2
};

static inline tw_vwap_config small_config(void) {
    static const int64_t starts[] = {5, START_NS + 30 * SECOND_NS + 1, START_NS + 900 * SECOND_NS,
                                     START_NS + 9000 * SECOND_NS};
    return (tw_vwap_config){WINDOW_COUNT,
                            {2, 9},
                            .max_symbols = 8,
                            .kept_trades = 70,
                            .excluded_conditions =
                                TW_CONDITION(NON_PRINTABLE) | TW_VWAP_OPENING_CROSS,
                            .session_starts = starts,
                            .session_start_count = sizeof starts / sizeof *starts,
                            .max_jump_seconds = 20};
}

static inline tw_vwap *make_vwap(tw_vwap_config config) {
    size_t size = tw_vwap_size(&config);
    void *memory = tw_heap_allocator().allocate(NULL, size);
    tw_vwap *vwap;
    CHECK(memory && tw_vwap_init(memset(memory, 0, size), size, &config, &vwap) == TW_OK);
    return vwap;
}

static inline void free_vwap(tw_vwap *vwap) {
    tw_vwap_destroy(vwap);
    free(vwap);
}

static inline uint8_t *save(tw_vwap *vwap, size_t *length) {
    uint8_t *bytes = malloc(*length = tw_vwap_save(vwap, NULL, 0));
    CHECK(bytes && tw_vwap_save(vwap, bytes, *length) == *length);
    return bytes;
}

/* Mostly near the present; sometimes late, far ahead, or at either end of time. */
static inline int64_t choose_time(const tw_vwap *vwap, uint8_t choice, bool is_trusted) {
    static const int64_t tenths[] = {0, 0, 0, 0, 1, 1, 2, 3, 7, 10, -10, -30, -120, -400, 95, 400};
    int64_t now = tw_vwap_time(vwap) == TW_NO_TIME ? START_NS : tw_vwap_time(vwap), time;
    if (choice >= 253 && !is_trusted)
        return (int64_t[]){TW_NULL, 0, INT64_MAX}[choice - 253];
    return __builtin_add_overflow(now, tenths[choice % 16] * SECOND_NS / 10, &time) ? now : time;
}

static inline int make_call(tw_vwap *vwap, const uint8_t choices[CALL_SIZE]) {
    static const int64_t prices[] = {TW_NULL, INT64_MAX, INT64_MIN + 1},
                         sizes[] = {TW_NULL, INT64_MAX, 0};
    uint8_t kind = choices[0] % 64;
    int64_t time = choose_time(vwap, choices[1], kind < 6);
    uint32_t symbol;
    tw_status status = tw_vwap_open_symbol(vwap, (tw_name){"ABCD", 1 + choices[0] / 64u}, &symbol);
    if (status != TW_OK)
        return status;
    if (kind < 2)
        return kind ? tw_vwap_start_session(vwap, time)
                    : tw_vwap_mark_gap(vwap, choices[2] % 2 ? symbol : TW_NO_SYMBOL,
                                       choices[3] % 2 ? time : 0, choices[4] % 4 ? time : TW_NULL);
    if (kind < 6)
        return tw_vwap_advance(vwap, time);
    tw_row row = {
        time,
        .price = choices[2] < 3 ? prices[choices[2]] : choices[2] - 128,
        .size = choices[3] < 3 ? sizes[choices[3]] : choices[3],
        .flags = choices[3] % 16 == 5 ? TW_FLAG(RESENT) : 0,
        .action = kind < 10   ? TW_ACTION_CANCEL
                  : kind < 14 ? TW_ACTION_CORRECT
                              : TW_ACTION_NEW,
        .trade = {choices[4] % 8u, .conditions = kind < 18 ? TW_CONDITION(NON_PRINTABLE) : 0}};
    return tw_vwap_apply_row(vwap, symbol, choices[4] / 128, &row);
}

#endif
