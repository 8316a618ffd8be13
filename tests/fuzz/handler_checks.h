/* What must hold of a handler, whatever it is given. */
#ifndef TW_TESTS_HANDLER_CHECKS_H
#define TW_TESTS_HANDLER_CHECKS_H

#include <string.h>

#include "base/compiler.h"
#include "check.h"
#include "tickweave/handler.h"

enum {
    MOST_ORDERS = 256,
    MOST_LEVELS = 16,
    MILLISECOND_NS = 1000000
};

typedef struct observer {
    tw_handler *handler;
    bool has_started, has_stopped;
    tw_phase announced; /* STOPPED if no BEGIN awaits its END */
    uint32_t session, open_origins;
    uint64_t seq;
    int64_t event_ns;
} observer;

static unsigned long successes[TW_PHASE_REALTIME + 1];

/* So that a test can tell that its seeds reach the end of each recovery. */
static void report_successes(void) {
    printf("{\"instrument\": %lu, \"market\": %lu, \"tcp\": %lu}\n",
           successes[TW_PHASE_INSTRUMENT_RECOVERY], successes[TW_PHASE_MARKET_RECOVERY],
           successes[TW_PHASE_RETRANSMISSION]);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    return count && arguments ? atexit(report_successes) : 0;
}

/* From three bytes: the protocol, the origins with the policy, and which limits are tight. */
static inline tw_handler_config choose_config(const uint8_t *choices) {
    static const char *const PROTOCOLS[] = {"mdp3", "moldudp64", "iex-tp"};
    static const uint32_t ORIGINS[] = {0x3e, 0x06, 0x02};
    uint8_t protocol = choices[0] % 3, tight = choices[2];
    return (tw_handler_config){PROTOCOLS[protocol],
                               .line_count = 2,
                               .origins = choices[1] & ORIGINS[protocol],
                               .policy = (tw_policy)((choices[1] >> 6) % 3),
                               .cme_channel = 310,
                               .hole_wait_ns = MILLISECOND_NS,
                               .hole_wait_packets = tight & 1 ? 2 : 100,
                               .reply_timeout_ns = 5 * MILLISECOND_NS,
                               .request_size = tight & 2 ? 2 : 100,
                               .longest_replay = tight & 4 ? 3 : 1000,
                               .recovery_timeout_ns = 20 * MILLISECOND_NS,
                               .queue_packets = tight & 8 ? 4 : 200,
                               .queue_bytes = tight & 16 ? 512 : 65536,
                               .max_orders = tight & 32 ? 3 : MOST_ORDERS,
                               .max_symbols = tight & 64 ? 3 : 32};
}

static inline void check_number(observer *seen, const tw_row *row) {
    CHECK(tw_handler_session_name(seen->handler, row->session).text);
    CHECK(row->session >= seen->session);
    CHECK(row->session > seen->session || row->seq >= seen->seq);
    seen->session = row->session;
    seen->seq = row->seq;
    if (row->kind == TW_ROW_GAP && row->span.last) {
        CHECK(row->span.last >= row->seq);
        seen->seq = row->span.last;
    }
}

static inline void check_rows(void *context, const tw_row *rows, size_t count) {
    observer *seen = context;
    for (const tw_row *row = rows; row < rows + count; row++) {
        CHECK(row->kind <= TW_ROW_GAP);
        CHECK(row->symbol == TW_NO_SYMBOL ||
              tw_handler_symbol_name(seen->handler, row->symbol).text);
        /* A conflict follows its numbers, and a cut may come before any session. */
        bool is_aside =
            row->kind == TW_ROW_GAP && (row->event == TW_GAP_CONFLICT || row->event == TW_GAP_CUT);
        if (!(row->flags & TW_FLAG(SNAPSHOT)) && !is_aside)
            check_number(seen, row);
    }
}

static inline void check_pairing(observer *seen, const tw_handler_event *event) {
    bool is_end = event->happening == TW_PHASE_ENDS;
    CHECK(seen->announced == (is_end ? event->phase : TW_PHASE_STOPPED));
    seen->announced = event->happening == TW_PHASE_BEGINS ? event->phase : TW_PHASE_STOPPED;
    successes[event->phase] += is_end && event->result == TW_RECOVERY_SUCCEEDED;
}

static inline void check_event(void *context, const tw_handler_event *event) {
    observer *seen = context;
    CHECK(event->phase <= TW_PHASE_REALTIME && memchr(event->detail, 0, sizeof event->detail));
    if (event->happening == TW_ISSUE_ARISES)
        return;
    CHECK(seen->has_started != (event->happening == TW_HANDLER_STARTED) && !seen->has_stopped);
    CHECK(event->time_ns >= seen->event_ns);
    check_pairing(seen, event);
    seen->has_started = true;
    seen->has_stopped = event->happening == TW_HANDLER_STOPPED;
    seen->event_ns = event->time_ns;
}

static inline void check_levels(const tw_handler *handler, uint32_t symbol, tw_side side) {
    tw_book_level levels[MOST_LEVELS];
    size_t count = tw_handler_read_levels(handler, symbol, side, levels, MOST_LEVELS);
    for (size_t index = 0; index < tw_min(count, MOST_LEVELS); index++)
        CHECK(levels[index].level > (index ? levels[index - 1].level : 0));
}

/* Returns how many orders it holds. */
static inline size_t check_book(const tw_handler *handler, uint32_t symbol, int64_t now_ns) {
    tw_book_state state;
    tw_resting_order orders[MOST_ORDERS];
    CHECK(tw_handler_read_book(handler, symbol, now_ns, &state) == TW_OK);
    CHECK(tw_handler_phase(handler) != TW_PHASE_STOPPED || state.is_stale);
    for (tw_side side = TW_SIDE_BID; side <= TW_SIDE_IMPLIED_ASK; side++)
        check_levels(handler, symbol, side);
    return tw_handler_read_orders(handler, symbol, orders, MOST_ORDERS);
}

static inline void check_books(const tw_handler *handler, int64_t now_ns) {
    size_t orders = 0;
    for (uint32_t symbol = 0; tw_handler_symbol_name(handler, symbol).text; symbol++)
        orders += check_book(handler, symbol, now_ns);
    CHECK(orders <= MOST_ORDERS);
}

static inline void check_stopped(const observer *seen, int64_t now_ns) {
    tw_handler_health health;
    tw_handler_read_health(seen->handler, now_ns, &health);
    CHECK(seen->has_stopped && seen->open_origins == 0);
    CHECK(health.phase == TW_PHASE_STOPPED && !health.is_current && health.queued == 0);
    check_books(seen->handler, now_ns);
}

#endif
