/* One thread drives a reactor with lossy ITCH, while four others take its rows, its events and its
 * archive, and read its book. Every message adds one order, whose reference is its number. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "check.h"
#include "platform.h"
#include "reactor.h"

enum {
    MESSAGES = 20000,
    PRICES = 8,
    SHARES = 100,
    HEADER_SIZE = 20,
    MESSAGE_SIZE = 38,
    MOST_IN_PACKET = 4,
    STEP_NS = 10000,
    NAP_NS = 50000,
    PATIENCE_MS = 60000
};

static tw_reactor *reactor;
static int row_pipe[2], event_pipe[2];
static _Atomic bool is_over;

/* Each member has one writer, and the rest read it once that has been joined. */
static struct {
    uint64_t chance, asked_for, applied;
    uint64_t due, rows, lost, slow_gaps, dropped_from, lost_while_dropping;
    tw_phase announced;
    uint64_t events, slow_issues, numbers_given_up;
    tw_happening last_happening;
    uint64_t archived, archive_holes;
    size_t orders;
} run;

/* ---- The driving thread ---- */

static void apply(tw_archive_entry entry, const uint8_t *bytes) {
    CHECK(tw_reactor_apply_one(reactor, entry, bytes) == TW_OK);
    run.applied++;
}

static void write_order(uint8_t *message, uint64_t number) {
    tw_store_be16(message, MESSAGE_SIZE - 2);
    message[2] = 'A';
    tw_store_be16(message + 3, 1);
    tw_store_be64(message + 13, number);
    message[21] = 'B';
    tw_store_be16(message + 24, SHARES);
    memcpy(message + 26, "ONE     ", 8);
    tw_store_be16(message + 36, (uint16_t)(1000 + number % PRICES));
}

static void send_packet(tw_origin origin, uint8_t line, uint64_t first, uint16_t count) {
    uint8_t packet[HEADER_SIZE + MOST_IN_PACKET * MESSAGE_SIZE] = "SESSION001";
    tw_store_be64(packet + 10, first);
    tw_store_be16(packet + 18, count);
    for (uint16_t index = 0; index < count; index++)
        write_order(packet + HEADER_SIZE + index * MESSAGE_SIZE, first + index);
    apply((tw_archive_entry){reactor->now_ns, (uint16_t)(HEADER_SIZE + count * MESSAGE_SIZE),
                             .origin = (uint8_t)origin, line},
          packet);
}

static void note_request(void *context, uint16_t channel, const tw_request *request) {
    CHECK(!context && channel == 0);
    if (request->kind == TW_REQUEST_SEND)
        run.asked_for = tw_load_be64(request->bytes + 10);
}

/* The server answers with one message, or not at all. */
static void let_time_pass(void) {
    uint64_t asked_for = run.asked_for;
    run.asked_for = 0;
    if (asked_for && next_random(&run.chance) % 4)
        send_packet(TW_FROM_RETRANSMISSION, 0, asked_for, 1);
    apply((tw_archive_entry){reactor->now_ns + STEP_NS, .kind = TW_ENTRY_CLOCK}, (uint8_t[1]){0});
    if (tw_handler_deadline(reactor->channels->handler) <= reactor->now_ns)
        apply((tw_archive_entry){.kind = TW_ENTRY_POLL}, (uint8_t[1]){0});
}

/* The first and last packets always arrive, so that every loss can be seen. */
static void send_on_lines(uint64_t first, uint16_t count) {
    for (uint8_t line = 0; line < 2; line++)
        if (first == 1 || first + count > MESSAGES || next_random(&run.chance) % 5)
            send_packet(TW_FROM_LINE, line, first, count);
}

static void *drive(void *index) {
    apply((tw_archive_entry){TW_SECOND_NS, .kind = TW_ENTRY_CLOCK}, (uint8_t[1]){0});
    apply((tw_archive_entry){.kind = TW_ENTRY_START}, (uint8_t[1]){0});
    for (uint64_t first = 1, count; first <= MESSAGES; first += count) {
        count = 1 + next_random(&run.chance) % MOST_IN_PACKET;
        count = tw_min(count, MESSAGES + 1 - first);
        send_on_lines(first, (uint16_t)count);
        let_time_pass();
        if (first % 64 == 0)
            tw_platform_nap(NAP_NS);
    }
    while (tw_byte_ring_used(&reactor->archive)) /* so that its last hole is marked */
        tw_platform_nap(NAP_NS);
    apply((tw_archive_entry){.kind = TW_ENTRY_STOP}, (uint8_t[1]){0});
    is_over = true;
    CHECK(write(row_pipe[1], "", 1) == 1 && write(event_pipe[1], "", 1) == 1);
    return index;
}

/* ---- The readers. Each looks once more after the run is over. ---- */

static void sleep_on(int descriptor) {
    char bytes[4096];
    CHECK(poll(&(struct pollfd){descriptor, POLLIN}, 1, PATIENCE_MS) == 1);
    CHECK(read(descriptor, bytes, sizeof bytes) > 0);
}

/* A reader that starts only then is sure to have fallen behind. */
static void wait_until_counted(const tw_counter *counter) {
    while (!TW_PEEK(*counter) && !is_over)
        tw_platform_nap(NAP_NS);
}

static void check_row(const tw_row *row) {
    if (row->seq < run.due) { /* a loss among the dropped rows, which follows their gap */
        CHECK(row->kind == TW_ROW_GAP && row->event == TW_GAP_LOST);
        CHECK(run.dropped_from && row->seq >= run.dropped_from && row->span.last < run.due);
        run.lost_while_dropping += row->span.last + 1 - row->seq;
        return;
    }
    CHECK(row->seq == run.due);
    run.dropped_from = row->kind == TW_ROW_GAP && row->event == TW_GAP_SLOW_CONSUMER ? row->seq : 0;
    if (row->kind != TW_ROW_GAP) {
        CHECK(row->kind == TW_ROW_BOOK && row->book.order_id == row->seq && row->size == SHARES);
        run.rows++;
        run.due++;
        return;
    }
    CHECK(row->span.last >= row->seq);
    run.due = row->span.last + 1;
    run.lost += row->event == TW_GAP_LOST ? run.due - row->seq : 0;
    run.slow_gaps += row->event == TW_GAP_SLOW_CONSUMER;
}

static void *take_rows(void *index) {
    if (!reactor->config.waits_for_room)
        wait_until_counted(&reactor->dropped_rows);
    for (bool is_last = false; !is_last;) {
        is_last = is_over;
        for (tw_row row; reactor->reader.rows_taken < tw_reactor_rows_published(reactor);) {
            tw_reactor_take_rows(reactor, &row, 1);
            if (row.kind != TW_ROW_NOTE)
                check_row(&row);
            if (reactor->reader.rows_taken % 1000 == 0)
                CHECK(tw_reactor_spill_rows(reactor) == TW_OK);
        }
        if (!is_over && tw_reactor_may_sleep(reactor))
            sleep_on(row_pipe[0]);
    }
    return index;
}

static void check_event(const tw_handler_event *event) {
    CHECK((event->happening == TW_HANDLER_STARTED) == (run.events++ == 0));
    run.last_happening = event->happening;
    if (event->happening != TW_ISSUE_ARISES) {
        CHECK(run.announced ==
              (event->happening == TW_PHASE_ENDS ? event->phase : TW_PHASE_STOPPED));
        run.announced = event->happening == TW_PHASE_BEGINS ? event->phase : TW_PHASE_STOPPED;
    } else if (event->issue == TW_ISSUE_SLOW_CONSUMER) {
        run.slow_issues++;
    } else {
        CHECK(event->issue == TW_ISSUE_SEQUENCE_ERROR);
        run.numbers_given_up += event->last + 1 - event->first;
    }
}

static void *take_events(void *index) {
    tw_allocator heap = tw_heap_allocator();
    while (run.last_happening != TW_HANDLER_STOPPED) {
        sleep_on(event_pipe[0]);
        tw_vector events = tw_reactor_take_events(reactor);
        const tw_reactor_event *each = events.items;
        for (size_t place = 0; place < events.count; place++) {
            CHECK(each[place].rows_before <= reactor->rows.published / sizeof(tw_row));
            check_event(&each[place].event);
        }
        tw_vector_release(&events, &heap);
    }
    return index;
}

static void check_entry(tw_archive_entry entry, const uint8_t *bytes) {
    run.archive_holes += entry.kind == TW_ENTRY_LOSS;
    run.archived += entry.kind != TW_ENTRY_LOSS;
    if (entry.kind != TW_ENTRY_DATAGRAM)
        return;
    CHECK(entry.length == HEADER_SIZE + tw_load_be16(bytes + 18) * MESSAGE_SIZE);
    CHECK(tw_load_be64(bytes + HEADER_SIZE + 13) == tw_load_be64(bytes + 10));
}

static void check_written(tw_container *container, tw_writer *writer) {
    for (size_t at = 0, size; at < writer->used; at += size) {
        tw_archive_entry entry;
        const uint8_t *bytes;
        tw_record_kind kind = tw_archive_read(container, writer->buffer + at, writer->used - at,
                                              &entry, &bytes, &size);
        CHECK(kind == TW_RECORD_FRAME || kind == TW_RECORD_OTHER);
        if (kind == TW_RECORD_FRAME)
            check_entry(entry, bytes);
    }
    writer->used = 0;
}

static void *take_archive(void *index) {
    tw_container container = {0};
    wait_until_counted(&reactor->unarchived);
    for (bool is_last = false; !is_last; tw_platform_nap(NAP_NS)) {
        is_last = is_over;
        while (tw_reactor_take_archive(reactor))
            check_written(&container, reactor->writer);
    }
    return index;
}

/* Its levels and its orders agree only if no update is seen half done. */
static void check_book(const tw_handler *handler) {
    tw_book_level levels[PRICES];
    uint32_t symbol = tw_handler_find_symbol(handler, NAME("ONE"));
    size_t count = tw_handler_read_levels(handler, symbol, TW_SIDE_BID, levels, PRICES), orders = 0;
    CHECK(count <= PRICES);
    for (size_t index = 0; index < count; index++) {
        CHECK(levels[index].size == levels[index].order_count * SHARES);
        CHECK(index == 0 || levels[index].price < levels[index - 1].price);
        orders += (size_t)levels[index].order_count;
    }
    CHECK(orders >= run.orders && orders == tw_handler_read_orders(handler, symbol, NULL, 0));
    run.orders = orders;
}

static void *read_book(void *index) {
    for (bool is_last = false; !is_last; tw_platform_nap(20 * NAP_NS)) {
        is_last = is_over;
        tw_lock_acquire(&reactor->channels->lock);
        check_book(reactor->channels->handler);
        tw_lock_release(&reactor->channels->lock);
    }
    return index;
}

/* ---- A run ---- */

static void check_accounts(void) {
    tw_handler_health health;
    tw_handler_read_health(reactor->channels->handler, reactor->now_ns, &health);
    CHECK(run.due == MESSAGES + 1 && health.delivered + health.missing == MESSAGES);
    CHECK(health.missing > 0 && health.retransmitted > 0);
    CHECK(run.orders == health.delivered && run.numbers_given_up == health.missing);
    CHECK(run.lost + run.lost_while_dropping >= run.numbers_given_up);
    CHECK(run.archived + reactor->unarchived == run.applied && run.archive_holes > 0);
    CHECK(run.slow_gaps == run.slow_issues && reactor->dropped_events == 0);
    if (reactor->config.waits_for_room)
        CHECK(run.rows == health.delivered && run.lost == health.missing && !run.slow_gaps);
    else
        CHECK(run.slow_gaps > 0 && run.rows + reactor->dropped_rows >= health.delivered);
}

static void open_pipe(int *ends) {
    CHECK(pipe(ends) == 0 && fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0);
}

static void add_channel(void) {
    tw_handler_config config = {"moldudp64",
                                .line_count = 2,
                                .origins = 1 << TW_FROM_RETRANSMISSION,
                                .hole_wait_ns = 2 * STEP_NS,
                                .attempts = 1,
                                .reply_timeout_ns = 4 * STEP_NS,
                                .queue_packets = MESSAGES,
                                .queue_bytes = 1 << 22,
                                .max_orders = MESSAGES,
                                .max_symbols = 16};
    size_t size = tw_handler_size(&config);
    CHECK(tw_reactor_add_handler(reactor, tw_platform_reserve(size, 0), size, &config) == TW_OK);
    for (tw_origin origin = TW_FROM_LINE; origin <= TW_FROM_RETRANSMISSION; origin++)
        for (size_t line = 0; line < 2; line++)
            reactor->channels->places[origin][line].address = (tw_address){{127, 0, 0, 1}, 1, 4};
}

static void run_reactor(bool waits_for_room) {
    tw_reactor_config config = {1, 64, 8192, waits_for_room, row_pipe[1], event_pipe[1]};
    reactor = tw_reactor_init(tw_platform_reserve(tw_reactor_size(&config), 0), &config);
    reactor->serve = note_request;
    add_channel();
    memset(&run, 0, sizeof run);
    run.due = 1;
    is_over = false;
    run_together((thread_body *[]){drive, take_rows, take_events, take_archive, read_book}, 5);
    check_accounts();
    tw_reactor_destroy(reactor);
}

int main(void) {
    open_pipe(row_pipe);
    open_pipe(event_pipe);
    run_reactor(false);
    run_reactor(true);
    return 0;
}
