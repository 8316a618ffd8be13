/* Two regions bring the same ten million ticks, one singly and one in batches, while a third thread
 * reads health and resets a channel that they do not use. */
#define _POSIX_C_SOURCE 200809L
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "check.h"
#include "tickweave/arbiter.h"

enum {
    TICKS = 10000000,
    CAPACITY = 1 << 18,
    SYMBOLS = 50,
    BURST = 32
};

static tw_arbiter *arbiter;
static uint32_t series[SYMBOLS];
static uint8_t emitted[2][TICKS];
static _Atomic uint64_t progress[2]; /* relaxed throughout, so that it hides no race */

static uint64_t progress_of(size_t region) {
    return atomic_load_explicit(&progress[region], memory_order_relaxed);
}

static void *feed(void *index) {
    size_t region = (size_t)index;
    for (uint64_t start = 0; start < TICKS; start += BURST) {
        tw_tick ticks[BURST];
        uint8_t outcomes[BURST];
        while (start > progress_of(!region) + CAPACITY / 2)
            sched_yield();
        for (uint64_t at = 0, number = start; at < BURST; at++, number++) {
            ticks[at] = (tw_tick){number / SYMBOLS, .price = 5, .receipt_ns = (int64_t)number,
                                  .series = series[number % SYMBOLS], .region = (uint8_t)region};
            if (region == 0)
                outcomes[at] = (uint8_t)tw_arbiter_ingest(arbiter, &ticks[at], NULL);
        }
        CHECK(region == 0 ||
              tw_arbiter_ingest_batch(arbiter, ticks, BURST, outcomes, NULL) == BURST);
        for (size_t at = 0; at < BURST; at++)
            emitted[region][start + at] = outcomes[at] == TW_FIRST_ARRIVAL;
        atomic_store_explicit(&progress[region], start + BURST, memory_order_relaxed);
    }
    return NULL;
}

static void *watch(void *index) {
    for (uint64_t before = 0; progress_of(0) < TICKS;
         nanosleep(&(struct timespec){0, 20000000}, NULL)) {
        tw_region_health health;
        tw_durations lag;
        uint32_t wins[TW_MAX_REGIONS];
        CHECK(tw_arbiter_region_health(arbiter, 0, 0, &health) == TW_OK);
        CHECK(health.first_arrivals >= before);
        before = health.first_arrivals;
        CHECK(tw_arbiter_region_lag(arbiter, 1, &lag, NULL) >= 0 && lag.max == 0);
        tw_arbiter_rolling_wins(arbiter, wins);
        CHECK(wins[0] + wins[1] <= 1000 && tw_arbiter_count_live(arbiter, 0) <= CAPACITY);
        CHECK(tw_arbiter_time_to_fill(arbiter, CAPACITY / 2) < TICKS);
        tw_arbiter_reset(arbiter, NAME("elsewhere"), (tw_name){0});
    }
    return index;
}

int main(void) {
    tw_arbiter_config config = {1000000000, 1000000000, CAPACITY, SYMBOLS, 1000};
    size_t size = tw_arbiter_size(&config);
    void *memory = dirty_memory(size);
    uint8_t regions[2];
    CHECK(tw_arbiter_init(memory, size - 1, &config, &arbiter) == TW_TOO_SMALL);
    CHECK(tw_arbiter_init((char *)memory + 8, size, &config, &arbiter) == TW_MISALIGNED);
    CHECK(tw_arbiter_init(memory, size, &config, &arbiter) == TW_OK);
    CHECK(tw_arbiter_open_regions(arbiter, (tw_name[]){NAME("a"), NAME("b")}, 2, regions) == TW_OK);
    for (char symbol = 0; symbol < SYMBOLS; symbol++)
        CHECK(tw_arbiter_open_series(arbiter, &(tw_series_name){{&symbol, 1}},
                                     &series[(int)symbol]) == TW_OK);

    run_together((thread_body *[]){feed, feed, watch}, 3);

    for (size_t number = 0; number < TICKS; number++)
        CHECK(emitted[0][number] + emitted[1][number] == 1);
    tw_arbiter_counters counters;
    tw_arbiter_read_counters(arbiter, &counters);
    CHECK(counters.first_arrivals == TICKS && counters.gaps == 0 && counters.out_of_order == 0);
    free(memory);
    return 0;
}
