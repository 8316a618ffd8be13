#define _GNU_SOURCE
#include "live.h"

#include <errno.h>

#ifdef __linux__
#include <unistd.h>

#include "live_state.h"
#include "platform.h"

#define HOUSEKEEPING_NS (100 * TW_MILLISECOND_NS)

/* Timers wait for a backlog to be read, but not for ever. */
#define LONGEST_DELAY_NS (100 * TW_MILLISECOND_NS)

/* On stopping, a backlog is read for at most this long. */
#define LAST_READING_NS TW_SECOND_NS

enum {
    MOST_EVENTS = 256,
    MOST_PREPARED_BYTES = 64 << 20,
    OUTSIDE_MARK = 0xffff /* in the place of a channel */
};

static void lay_out(tw_live *live, tw_layout *layout, const tw_reactor *reactor, bool has_capture) {
    tw_layout_take(layout, 1, sizeof *live);
    live->spare = tw_layout_take(layout, 1, sizeof(tw_batch));
    live->channels = tw_layout_take(layout, reactor->config.channel_count, sizeof *live->channels);
    for (uint32_t index = 0; index < reactor->config.channel_count; index++) {
        tw_reactor_channel *channel = &reactor->channels[index];
        tw_batch *batches =
            tw_layout_take(layout, channel->place_counts[TW_FROM_LINE], sizeof *batches);
        if (batches)
            live->channels[index] = (tw_live_channel){channel, live->poller, .batches = batches};
    }
    if (has_capture)
        tw_capture_lay_out(live, layout, reactor);
}

size_t tw_live_size(const tw_reactor *reactor, bool has_capture) {
    tw_live measured;
    tw_layout layout = {0};
    lay_out(&measured, &layout, reactor, has_capture);
    return layout.used;
}

static void apply(tw_live_channel *own, tw_entry_kind kind, int64_t time_ns) {
    tw_reactor_apply(own->channel, (tw_archive_entry){time_ns, .kind = (uint8_t)kind},
                     (const uint8_t *)"");
}

void tw_live_enter(tw_live *live, tw_live_channel *own) {
    tw_reactor_enter(own->channel);
    if (live->reactor->now_ns != live->now_ns)
        apply(own, TW_ENTRY_CLOCK, live->now_ns);
}

void tw_live_leave(tw_live_channel *own) {
    tw_live_report_failures(own);
    own->deadline_ns = tw_handler_deadline(own->channel->handler);
    tw_reactor_leave(own->channel);
}

/* ---- Starting and stopping ---- */

static void close_all(tw_live *live) {
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++)
        for (tw_origin origin = 0; origin < TW_FROM_CACHE; origin++)
            tw_live_close(&live->channels[index], origin);
    close(live->poller);
    if (live->capture)
        tw_capture_detach(live);
    live->reactor->serve = NULL;
}

/* The descriptors are the parent's too, so they are only closed: nothing is taken out of the poller
 * or shut down. The feed's thread does not exist here, so any lock that it held is let go. */
void tw_live_abandon(tw_live *live) {
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++) {
        tw_live_channel *own = &live->channels[index];
        for (tw_origin origin = 0; origin < TW_FROM_CACHE; origin++)
            for (uint32_t line = 0; line < TW_HANDLER_MAX_LINES; line++)
                if (own->origins[origin].sockets[line].is_open)
                    close(own->origins[origin].sockets[line].descriptor);
        tw_lock_release(&own->channel->lock);
    }
    if (live->capture)
        tw_capture_detach(live);
}

static int open_lines(tw_live *live, uint32_t culprit[2]) {
    for (culprit[0] = 0; culprit[0] < live->reactor->config.channel_count; culprit[0]++) {
        tw_live_channel *own = &live->channels[culprit[0]];
        for (culprit[1] = 0; culprit[1] < own->channel->place_counts[TW_FROM_LINE]; culprit[1]++) {
            int error = tw_live_listen(live, own, TW_FROM_LINE, culprit[1]);
            if (error)
                return error;
        }
    }
    return 0;
}

/* It is made ready, because its owner may give it a cache before the first turn. */
static void start(tw_live *live, tw_live_channel *own) {
    const tw_live_socket *first = own->origins[TW_FROM_LINE].sockets;
    int granted = first->is_open ? tw_socket_buffer_size(first->descriptor) : INT32_MAX;
    tw_live_enter(live, own);
    apply(own, TW_ENTRY_START, 0);
    if (granted < live->options.receive_buffer)
        tw_live_note(
            own, TW_ISSUE_SOCKET_SETUP,
            "the kernel caps the receive buffer at %d bytes; run sysctl -w net.core.rmem_max=%d",
            granted, live->options.receive_buffer);
    tw_live_leave(own);
    tw_reactor_post(own->channel, live->now_ns);
    own->is_ready = true;
}

int tw_live_watch(tw_live *live, int descriptor) {
    struct epoll_event event = {EPOLLIN, {.u32 = (uint32_t)OUTSIDE_MARK << 16}};
    return epoll_ctl(live->poller, EPOLL_CTL_ADD, descriptor, &event) < 0 ? errno : 0;
}

int tw_live_open(tw_live *live, tw_reactor *reactor, tw_socket_options options, int stop_signal,
                 tw_capture *capture, uint32_t culprit[2]) {
    *live = (tw_live){reactor, options, epoll_create1(EPOLL_CLOEXEC), .capture = capture};
    culprit[0] = culprit[1] = 0;
    if (live->poller < 0)
        return errno;
    lay_out(live, &(tw_layout){.base = (char *)live}, reactor, capture);
    int error = tw_live_watch(live, stop_signal);
    if (error || (error = capture ? tw_capture_attach(live) : open_lines(live, culprit))) {
        close_all(live);
        return error;
    }
    /* Otherwise the first lap of the queue would stop for a new page every 32 rows. */
    memset(reactor->rows.bytes, 0, tw_min(reactor->rows.capacity, MOST_PREPARED_BYTES));
    reactor->serve = tw_live_serve;
    reactor->server = live;
    live->clock_offset_ns = tw_platform_now_ns() - tw_live_monotonic_ns();
    tw_live_read_clock(live);
    for (uint32_t index = 0; index < reactor->config.channel_count; index++)
        start(live, &live->channels[index]);
    return 0;
}

/* ---- Turns ---- */

/* A queue can be replayed far faster than Python reads it, so it waits for a consumer that is
 * moving. */
static bool consumer_is_behind(tw_live *live) {
    tw_byte_ring *rows = &live->reactor->rows;
    bool is_half_full =
        tw_byte_ring_used(rows) > live->reactor->config.queue_rows * sizeof(tw_row) / 2;
    if (rows->known_taken != live->rows_taken || !is_half_full) {
        live->rows_taken = rows->known_taken;
        live->rows_taken_ns = live->now_ns;
    }
    return is_half_full && live->now_ns - live->rows_taken_ns < TW_SECOND_NS;
}

/* A hole must not be given up while the packet that fills it waits for the capture loop. Work that
 * the last poll left unfinished need not wait. */
static bool awaits_capture(const tw_live *live, const tw_live_channel *own, int64_t overdue_ns) {
    return live->capture && overdue_ns <= LONGEST_DELAY_NS &&
           live->now_ns - overdue_ns > own->polled_ns && tw_capture_may_have_backlog(live);
}

static void visit(tw_live *live, tw_live_channel *own, bool keeps_house) {
    bool is_due = own->deadline_ns <= live->now_ns;
    int64_t overdue_ns = live->now_ns - tw_handler_deadline(own->channel->handler);
    if (!is_due && !own->is_ready && !own->has_more && !keeps_house)
        return;
    own->is_ready = false;
    tw_live_enter(live, own);
    tw_live_read(live, own, is_due);
    bool is_put_off = is_due && (consumer_is_behind(live) || awaits_capture(live, own, overdue_ns));
    if (is_due && !is_put_off && (!own->has_more || overdue_ns > LONGEST_DELAY_NS) &&
        tw_handler_deadline(own->channel->handler) <= live->now_ns) {
        apply(own, TW_ENTRY_POLL, 0);
        own->polled_ns = live->now_ns;
    }
    if (keeps_house)
        tw_live_count_drops(own);
    tw_live_leave(own);
    if (keeps_house)
        tw_reactor_post(own->channel, live->now_ns);
    if (is_put_off)
        own->deadline_ns = live->now_ns + TW_MILLISECOND_NS;
}

static int wait_ms(const tw_live *live, int most_wait_ms) {
    int64_t until_ns = live->housekeeping_ns;
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++) {
        const tw_live_channel *own = &live->channels[index];
        int64_t due_ns = own->has_more || own->is_ready ? 0 : own->deadline_ns;
        until_ns = due_ns < until_ns ? due_ns : until_ns;
    }
    uint64_t wait_ns = (uint64_t)tw_later(until_ns - live->now_ns, 0);
    return (int)tw_min((wait_ns + TW_MILLISECOND_NS - 1) / TW_MILLISECOND_NS,
                       (uint64_t)most_wait_ms);
}

/* After a stall, such as a frozen process, the sockets hold old packets. Reading them is progress,
 * but no book is current until they have all been read. */
TW_COLD static void note_backlog(tw_live *live) {
    live->is_catching_up = false;
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++)
        live->is_catching_up |= live->channels[index].has_more;
    /* Relaxed: the flag carries nothing with it. */
    atomic_store_explicit(&live->reactor->is_held_up, live->is_catching_up, memory_order_relaxed);
}

/* Returns whether a signal came, or it was time for housekeeping. */
static bool take_turn(tw_live *live, int most_wait_ms) {
    struct epoll_event events[MOST_EVENTS];
    int timeout_ms = wait_ms(live, most_wait_ms);
    int count = live->capture ? tw_capture_wait(live, events, MOST_EVENTS, timeout_ms)
                              : epoll_wait(live->poller, events, MOST_EVENTS, timeout_ms);
    bool is_called = false;
    for (int index = 0; index < count; index++) {
        uint32_t mark = events[index].data.u32;
        is_called |= mark >> 16 == OUTSIDE_MARK;
        if (mark >> 16 == OUTSIDE_MARK)
            continue;
        tw_live_channel *own = &live->channels[mark >> 16];
        own->is_ready = own->origins[mark >> 8 & 0xff].sockets[mark & 0xff].is_ready = true;
    }
    tw_live_read_clock(live);
    bool keeps_house = live->housekeeping_ns <= live->now_ns;
    bool has_stalled = live->housekeeping_ns && live->now_ns - live->housekeeping_ns > TW_SECOND_NS;
    if (keeps_house)
        live->housekeeping_ns = live->now_ns + HOUSEKEEPING_NS;
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++)
        visit(live, &live->channels[index], keeps_house);
    if (TW_UNLIKELY(has_stalled || live->is_catching_up))
        note_backlog(live);
    const tw_role *role = &live->reactor->role;
    if (role->turn)
        role->turn(role->context, live->now_ns, keeps_house, is_called);
    return keeps_house || count < 0;
}

void tw_live_turn(tw_live *live, int most_wait_ms) {
    take_turn(live, most_wait_ms);
}

/* Beside a capture loop it does not spin, since each turn would keep a burst waiting. */
static int longest_wait_ms(const tw_live *live) {
    return live->options.polls_busily && !live->capture ? 0 : INT32_MAX;
}

/* ---- Turns of a thread that also reads the rows ---- */

/* Such a thread reads no socket while it calls back, so it says when it last had no backlog. Only
 * this thread adds and takes events, so it needs no lock to count them. */
static tw_live_news take_turn_for_news(tw_live *live, int most_wait_ms) {
    tw_reactor *reactor = live->reactor;
    uint64_t written = reactor->rows.written;
    bool has_chores = take_turn(live, most_wait_ms), has_more = false;
    for (uint32_t index = 0; index < reactor->config.channel_count; index++)
        has_more |= live->channels[index].has_more;
    if (!has_more || !TW_PEEK(reactor->caught_up_ns))
        TW_POKE(reactor->caught_up_ns, live->now_ns);
    return has_chores || reactor->events.count ? TW_LIVE_CHORES
           : reactor->rows.written != written  ? TW_LIVE_ROWS
                                               : TW_LIVE_NOTHING;
}

tw_live_news tw_live_look_for_news(tw_live *live) {
    return take_turn_for_news(live, 0);
}

/* The callbacks may have taken long, so the clock is read before the wait is worked out. */
tw_live_news tw_live_wait_for_news(tw_live *live) {
    tw_live_news news = TW_LIVE_NOTHING;
    tw_live_read_clock(live);
    /* Relaxed: the flag carries nothing with it. */
    while (news == TW_LIVE_NOTHING && !TW_PEEK(live->reactor->is_stopping))
        news = take_turn_for_news(live, longest_wait_ms(live));
    return news;
}

int tw_live_descriptor(const tw_live *live) {
    return live->poller;
}

int tw_live_wait_ms(tw_live *live) {
    tw_live_read_clock(live);
    return wait_ms(live, INT32_MAX);
}

/* ---- The whole run ---- */

static void stop(tw_live *live, tw_live_channel *own, int64_t until_ns) {
    do {
        tw_live_read_clock(live);
        tw_live_enter(live, own);
        tw_live_read(live, own, true);
        tw_reactor_leave(own->channel);
    } while (own->has_more && live->now_ns < until_ns);
    tw_live_enter(live, own);
    tw_live_count_drops(own);
    apply(own, TW_ENTRY_STOP, 0);
    tw_reactor_leave(own->channel);
}

bool tw_live_run(tw_live *live) {
    /* Relaxed: neither flag carries anything with it. */
    while (!TW_PEEK(live->reactor->is_stopping)) {
        if (TW_PEEK(live->reactor->is_handing_over))
            return false;
        take_turn(live, longest_wait_ms(live));
    }
    if (live->capture)
        tw_capture_detach(live);
    int64_t until_ns = tw_live_clock_ns(live) + LAST_READING_NS;
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++)
        stop(live, &live->channels[index], until_ns);
    close_all(live);
    return true;
}

#else
size_t tw_live_size(const tw_reactor *reactor, bool has_capture) {
    (void)has_capture;
    return sizeof *reactor;
}

int tw_live_open(tw_live *live, tw_reactor *reactor, tw_socket_options options, int stop_signal,
                 tw_capture *capture, uint32_t culprit[2]) {
    (void)live, (void)reactor, (void)options, (void)stop_signal, (void)capture;
    culprit[0] = culprit[1] = 0;
    return ENOTSUP;
}

int tw_live_watch(tw_live *live, int descriptor) {
    (void)live, (void)descriptor;
    return ENOTSUP;
}

void tw_live_turn(tw_live *live, int most_wait_ms) {
    (void)live, (void)most_wait_ms;
}

bool tw_live_run(tw_live *live) {
    (void)live;
    return true;
}

tw_live_news tw_live_look_for_news(tw_live *live) {
    (void)live;
    return TW_LIVE_NOTHING;
}

tw_live_news tw_live_wait_for_news(tw_live *live) {
    return tw_live_look_for_news(live);
}

int tw_live_descriptor(const tw_live *live) {
    (void)live;
    return -1;
}

int tw_live_wait_ms(tw_live *live) {
    (void)live;
    return 0;
}

void tw_live_abandon(tw_live *live) {
    (void)live;
}
#endif
