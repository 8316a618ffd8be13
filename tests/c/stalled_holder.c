/* A thread stops while it holds every lock. Health must still be readable, and a thread that needs
 * the cache must sleep instead of spinning. */
#define _POSIX_C_SOURCE 200809L
#include <sched.h>
#include <unistd.h>

#include "arbiter/state.h"
#include "feed/state.h"
#include "mold.h"

static tw_arbiter *arbiter;
static tw_tick tick = {1};

static void *ingest(void *index) {
    CHECK(tw_arbiter_ingest(arbiter, &tick, NULL) == TW_SAME_REGION_DUPLICATE);
    return index;
}

static void check_arbiter(void) {
    tw_arbiter_config config = {1000, 1000, 100, 10, 10};
    size_t size = tw_arbiter_size(&config);
    CHECK(tw_arbiter_init(dirty_memory(size), size, &config, &arbiter) == TW_OK);
    for (tick.sequence_id = 10; tick.sequence_id > 1;) {
        tick.sequence_id--;
        CHECK(tw_arbiter_ingest_named(arbiter, &NAME("a"), &(tw_series_name){NAME("X")}, &tick,
                                      NULL) == TW_FIRST_ARRIVAL);
    }
    pthread_t waiter;
    tw_lock_acquire(&arbiter->lock);
    CHECK(pthread_create(&waiter, NULL, ingest, NULL) == 0);
    while (TW_PEEK(arbiter->lock.sleepers) == 0)
        sched_yield();

    tw_region_health health;
    tw_durations lag;
    CHECK(tw_arbiter_region_health(arbiter, 0, 0, &health) == TW_OK && health.first_arrivals == 9);
    CHECK(tw_arbiter_region_lag(arbiter, 0, &lag, NULL) == 0);
    CHECK(tw_arbiter_count_live(arbiter, 0) == 9 && tw_arbiter_time_to_fill(arbiter, 8) == 0);
    tw_lock_release(&arbiter->lock);
    CHECK(pthread_join(waiter, NULL) == 0 && TW_PEEK(arbiter->lock.sleepers) == 0);
    free(arbiter);
}

static void bring(tw_feed *feed, uint32_t first, tw_feed_status expected) {
    uint8_t bytes[MOLD_SIZE];
    tw_feed_packet packet = {bytes, 0, write_mold(bytes, 1, first, 1)};
    tw_feed_verdict verdicts[1 + TW_FEED_SPARE_VERDICTS];
    CHECK(tw_feed_burst(feed, TW_FEED_PAYLOAD, &packet, 1, verdicts, TW_COUNT_OF(verdicts), NULL) ==
          1);
    CHECK(verdicts->status == expected);
}

/* After a line's first 64 packets, one that follows the last needs no lock either. */
static void check_feed(void) {
    tw_feed *feed = make_mold_feed((tw_feed_config){0});
    bring(feed, 5000, TW_FEED_IN_ORDER);
    bring(feed, 5003, TW_FEED_AFTER_GAP);
    for (uint32_t number = 5004; number < 5066; number++)
        bring(feed, number, TW_FEED_IN_ORDER);
    tw_lock_acquire(&feed->lanes->lock);
    tw_lock_acquire(&feed->lanes->lines->sequence->lock);
    for (uint32_t number = 5066; number < 6000; number++)
        bring(feed, number, TW_FEED_IN_ORDER);
    tw_feed_channel_health channel;
    tw_feed_line_health line;
    CHECK(tw_feed_read_channel(feed, 0, &channel) == TW_OK && channel.missing == 2);
    CHECK(tw_feed_read_line(feed, 0, 0, 0, &line) == TW_OK && line.wins == 998);
    free(feed);
}

int main(void) {
    alarm(120); /* a call that blocks would otherwise hang the test */
    check_arbiter();
    check_feed();
    return 0;
}
