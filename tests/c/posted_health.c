/* A feed and the readers of its posted health never wait for each other's work. A lock that this
 * thread holds stands for another thread that was stopped while holding it, so any wait would hang.
 */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <unistd.h>

#include "check.h"
#include "platform.h"
#include "reactor.h"

enum {
    HEADER_SIZE = 20,
    MESSAGE_SIZE = 38,
    BOOKS = 3000, /* more than one posting surveys */
    PACKETS = 20000,
    PATIENCE_SECONDS = 120
};

static tw_reactor *reactor;
static tw_reactor_channel *channel;
static uint64_t next_number = 1;
static _Atomic bool is_over;

static void apply(tw_archive_entry entry, const uint8_t *bytes) {
    CHECK(tw_reactor_apply_one(reactor, entry, bytes) == TW_OK);
}

static void send_order(uint16_t stock, uint64_t reference) {
    uint8_t packet[HEADER_SIZE + MESSAGE_SIZE] = "SESSION001", *message = packet + HEADER_SIZE;
    char name[9];
    snprintf(name, sizeof name, "S%-7u", (unsigned)stock);
    tw_store_be64(packet + 10, next_number++);
    tw_store_be16(packet + 18, 1);
    tw_store_be16(message, MESSAGE_SIZE - 2);
    message[2] = 'A';
    tw_store_be16(message + 3, stock);
    tw_store_be64(message + 13, reference);
    message[21] = 'B';
    tw_store_be16(message + 24, 100);
    memcpy(message + 26, name, 8);
    tw_store_be16(message + 36, 1000);
    for (uint8_t line = 0; line < 2; line++)
        apply((tw_archive_entry){reactor->now_ns + line, sizeof packet, .line = line}, packet);
}

static void post(void) {
    tw_reactor_post(channel, reactor->now_ns);
}

static tw_handler_health read_posted(void) {
    tw_posted_health posted;
    tw_reactor_read_posted(channel, &posted);
    return posted.health;
}

static void open_reactor(void) {
    int nowhere = open("/dev/null", O_WRONLY);
    tw_reactor_config config = {1, .row_signal = nowhere, .event_signal = nowhere};
    tw_handler_config own = {"moldudp64", .line_count = 2, .max_orders = 2 * PACKETS,
                             .max_symbols = 2 * BOOKS};
    size_t size = tw_handler_size(&own);
    reactor = tw_reactor_init(tw_platform_reserve(tw_reactor_size(&config), 0), &config);
    channel = reactor->channels;
    CHECK(tw_reactor_add_handler(reactor, tw_platform_reserve(size, 0), size, &own) == TW_OK);
    apply((tw_archive_entry){TW_SECOND_NS, .kind = TW_ENTRY_CLOCK}, (uint8_t[1]){0});
    apply((tw_archive_entry){.kind = TW_ENTRY_START}, (uint8_t[1]){0});
    for (uint16_t stock = 1; stock <= BOOKS; stock++)
        send_order(stock, next_number);
    post();
}

static void a_stopped_reader_costs_the_feed_only_a_posting(void) {
    tw_lock_acquire(&channel->notice_lock);
    send_order(1, next_number);
    post();
    tw_lock_release(&channel->notice_lock);
    CHECK(read_posted().delivered == BOOKS);
    post();
    CHECK(read_posted().delivered == BOOKS + 1);
}

static void a_reader_does_not_need_the_feeds_lock(void) {
    tw_reactor_enter(channel);
    tw_handler_health health = read_posted();
    CHECK(health.is_current && health.lines[0].lead.count > 0);
    tw_reactor_leave(channel);
}

static void *drive(void *index) {
    for (int left = PACKETS; left; left--) {
        send_order(1, next_number);
        if (left % 8 == 0)
            post();
    }
    is_over = true;
    return index;
}

/* These agree only within one posting. */
static void *read_whole_postings(void *index) {
    for (uint64_t last = 0; !is_over; tw_platform_nap(1000)) {
        tw_handler_health health = read_posted();
        CHECK(health.delivered >= last && health.lines[1].packets == health.delivered);
        last = health.delivered;
    }
    return index;
}

static void the_survey_comes_to_one_broken_book_and_stays_there(void) {
    send_order(BOOKS, BOOKS); /* which its book has already */
    for (int posting = 0; posting < 6; posting++) {
        post();
        CHECK(posting < 2 || !read_posted().is_current);
    }
}

int main(void) {
    alarm(PATIENCE_SECONDS);
    open_reactor();
    a_stopped_reader_costs_the_feed_only_a_posting();
    a_reader_does_not_need_the_feeds_lock();
    run_together((thread_body *[]){drive, read_whole_postings, read_whole_postings}, 3);
    the_survey_comes_to_one_broken_book_and_stays_there();
    tw_reactor_destroy(reactor);
    return 0;
}
