/* A thread for each of two lossy lines, through enough sessions to reuse their memory, while a
 * third reads health and lists gaps. First copy wins; then the same, released in order. */
#define _POSIX_C_SOURCE 200809L
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "mold.h"

enum {
    SESSIONS = 25,
    PER_SESSION = 40000,
    TOTAL = SESSIONS * PER_SESSION,
    BURST = 32,
    MOST_LEAD = 8000,
    BROUGHT = 1,
    GRANTED = 2
};

static tw_feed *feed;
static const tw_feed_sink *sink;
static uint8_t marks[2][TOTAL];
static _Atomic uint32_t progress[2]; /* relaxed throughout, so that it hides no race */
static uint32_t next_released;

static uint32_t progress_of(size_t line) {
    return atomic_load_explicit(&progress[line], memory_order_relaxed);
}

static uint32_t place_of(const uint8_t *message) {
    return tw_load_le32(message + 2) * PER_SESSION + tw_load_le32(message + 6) - 1;
}

static void deliver(void *context, const tw_feed_delivery *delivery) {
    CHECK(!context && place_of(delivery->bytes + MOLD_HEADER) == next_released);
    CHECK(delivery->length == MOLD_HEADER + delivery->count * MOLD_MESSAGE);
    next_released += delivery->count;
}

static uint64_t lost_in_order;
static void skip(void *context, uint16_t channel, uint32_t session, const tw_gap *gap) {
    CHECK(!context && channel == 0 && session * PER_SESSION + gap->first - 1 == next_released);
    next_released += (uint32_t)(gap->last - gap->first + 1);
    lost_in_order += gap->last - gap->first + 1;
}

/* Neither end of a session is lost, since no gap could show that. */
static uint32_t fill_burst(size_t line, uint32_t at, uint64_t *chance, uint8_t bytes[][MOLD_SIZE],
                           tw_feed_packet *packets, size_t *used) {
    for (uint32_t count; *used < BURST && at < TOTAL; at += count) {
        uint32_t left = PER_SESSION - at % PER_SESSION;
        count = 1 + next_random(chance) % MOLD_MOST;
        count = count < left ? count : left;
        if (next_random(chance) % 20 == 0 && count < left && left < PER_SESSION - 20)
            continue;
        uint32_t length = write_mold(bytes[*used], at / PER_SESSION, 1 + at % PER_SESSION, count);
        packets[*used] = (tw_feed_packet){bytes[*used], at, length, .line = (uint8_t)line};
        memset(marks[line] + at, BROUGHT, count);
        ++*used;
    }
    return at;
}

static void *bring(void *index) {
    size_t line = (size_t)index;
    uint64_t chance = line;
    for (uint32_t at = 0; at < TOTAL;) {
        uint8_t bytes[BURST][MOLD_SIZE];
        tw_feed_packet packets[BURST];
        tw_feed_verdict verdicts[BURST + TW_FEED_SPARE_VERDICTS];
        size_t used = 0;
        while (at > progress_of(!line) + MOST_LEAD)
            sched_yield();
        at = fill_burst(line, at, &chance, bytes, packets, &used);
        int count = tw_feed_burst(feed, TW_FEED_PAYLOAD, packets, used, verdicts,
                                  TW_COUNT_OF(verdicts), sink);
        CHECK(count >= (int)used);
        for (const tw_feed_verdict *verdict = verdicts; !sink && count--; verdict++)
            if (verdict->count)
                memset(marks[line] + place_of(bytes[verdict->index] + verdict->message_offset),
                       GRANTED, verdict->count);
        atomic_store_explicit(&progress[line], at, memory_order_relaxed);
    }
    return NULL;
}

static void *watch(void *index) {
    for (uint64_t before = 0; progress_of(0) < TOTAL;
         nanosleep(&(struct timespec){0, 1000000}, NULL)) {
        tw_feed_channel_health channel;
        tw_feed_line_health line;
        tw_gap gap;
        uint32_t session;
        CHECK(tw_feed_read_channel(feed, 0, &channel) == TW_OK && channel.sessions <= SESSIONS);
        CHECK(tw_feed_read_line(feed, 0, 1, 0, &line) == TW_OK && line.packets >= before);
        before = line.packets;
        CHECK(tw_feed_gaps(feed, 0, &gap, &session, 1) == 0 || gap.first <= gap.last);
        CHECK(!sink || tw_feed_poll(feed, 0, sink) == TW_OK);
    }
    return index;
}

static void race(const tw_feed_sink *with_sink) {
    sink = with_sink;
    feed = make_mold_feed(
        (tw_feed_config){.in_order = sink != NULL, .hold_ns = 20000, .hold_packets = 20000});
    progress[0] = progress[1] = 0;
    memset(marks, 0, sizeof marks);
    run_together((thread_body *[]){bring, bring, watch}, 3);
    CHECK(!sink || tw_feed_finish(feed, sink) == TW_OK);

    uint64_t lost = 0;
    for (size_t at = 0; at < TOTAL; at++) {
        bool was_brought = marks[0][at] || marks[1][at];
        CHECK(sink || (marks[0][at] == GRANTED) + (marks[1][at] == GRANTED) == was_brought);
        lost += !was_brought;
    }
    tw_feed_channel_health health;
    CHECK(tw_feed_read_channel(feed, 0, &health) == TW_OK && health.sessions == SESSIONS);
    CHECK(lost > 0 && health.missing == lost && health.unique == TOTAL - lost);
    CHECK(!sink || (lost_in_order == lost && next_released == TOTAL));
    free(feed);
}

int main(void) {
    race(NULL);
    race(&(tw_feed_sink){deliver, skip});
    return 0;
}
