/* Takes a reactor's lines from the user's capture loop, in place of sockets.
 *
 * Two kinds of thread then drive the reactor: those that bring bursts, and the handler's own, which
 * serves timers and recovery sockets. The reactor's queues have one writer, so they take turns
 * under one lock. The handler's thread holds it from tw_live_open on, except while it waits. Every
 * input is archived under that lock, so a replay applies them in the order that they had. */
#define _GNU_SOURCE
#include "live_capture.h"

#include <errno.h>
#include <stdlib.h>

struct tw_capture {
    /* An empty burst reads these two, so they share no cache line with the lock. Both are relaxed,
     * since they only say whether the lock is worth taking. */
    _Alignas(TW_ALIGNMENT) _Atomic bool needs_lock; /* tops are due, or it is not running */
    _Atomic bool follows_tops;
    /* When an empty burst last came. It is relaxed, since it only delays timers. */
    _Alignas(TW_ALIGNMENT) _Atomic int64_t idle_ns;
    _Alignas(TW_ALIGNMENT) tw_lock lock;
    struct tw_live *live; /* null unless it is running */
    _Atomic uint32_t references;
    tw_counter refused[TW_FEED_STATUS_COUNT], bad_checksums;
};

tw_capture *tw_capture_new(void) {
    tw_capture *capture = aligned_alloc(TW_ALIGNMENT, sizeof *capture);
    if (capture)
        *capture = (tw_capture){.needs_lock = true, .references = 1};
    return capture;
}

/* Relaxed: the caller has a reference already, so the handle cannot be freed meanwhile. */
tw_capture *tw_capture_retain(tw_capture *capture) {
    if (capture)
        atomic_fetch_add_explicit(&capture->references, 1, memory_order_relaxed);
    return capture;
}

/* Acquire and release, so that every holder's last use comes before the memory is freed. */
void tw_capture_release(tw_capture *capture) {
    if (capture && atomic_fetch_sub_explicit(&capture->references, 1, memory_order_acq_rel) == 1)
        free(capture);
}

tw_capture_counters tw_capture_read_counters(const tw_capture *capture) {
    tw_capture_counters counters = {.bad_checksums = TW_PEEK(capture->bad_checksums)};
    for (size_t status = 0; status < TW_FEED_STATUS_COUNT; status++)
        counters.refused[status] = TW_PEEK(capture->refused[status]);
    return counters;
}

#ifdef __linux__
#include <sys/eventfd.h>
#include <unistd.h>

#include "capture/udp_checksum.h"
#include "feed/unpack.h"
#include "live_state.h"

enum {
    SLOTS_PER_LINE = 8,
    LARGEST_PAYLOAD = 65507, /* over IPv4, and so in the archive */
    FRAMES_TO_PREFETCH = 2
};

/* ---- Starting and stopping ---- */

void tw_capture_lay_out(tw_live *live, tw_layout *layout, const tw_reactor *reactor) {
    uint64_t line_count = 0;
    for (uint32_t index = 0; index < reactor->config.channel_count; index++) {
        tw_tops measured;
        tw_tops_lay_out(live->channels ? &live->channels[index].tops : &measured, layout,
                        reactor->channels[index].handler);
        line_count += reactor->channels[index].place_counts[TW_FROM_LINE];
    }
    live->route_mask = tw_power_of_two(SLOTS_PER_LINE * line_count) - 1;
    live->routes = tw_layout_take(layout, live->route_mask + 1, sizeof *live->routes);
}

static void add_route(tw_live *live, tw_live_channel *own, uint32_t line) {
    const tw_place_to_listen *place = &own->channel->places[TW_FROM_LINE][line];
    uint64_t key = tw_route_key(place->address.bytes, place->address.length, place->address.port);
    uint64_t slot = tw_route_slot(live->route_mask, key);
    while (live->routes[slot].key)
        slot = (slot + 1) & live->route_mask;
    live->routes[slot] = (tw_live_route){key, place, own, line};
}

int tw_capture_attach(tw_live *live) {
    tw_lock_acquire(&live->capture->lock);
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++)
        for (uint32_t line = 0; line < live->reactor->channels[index].place_counts[TW_FROM_LINE];
             line++)
            add_route(live, &live->channels[index], line);
    live->capture->live = live;
    live->wake_signal = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return live->wake_signal < 0 ? errno : tw_live_watch(live, live->wake_signal);
}

void tw_capture_detach(tw_live *live) {
    tw_capture *capture = live->capture;
    if (!capture->live)
        return;
    if (live->wake_signal >= 0)
        close(live->wake_signal);
    capture->live = NULL;
    TW_POKE(capture->needs_lock, true);
    tw_lock_release(&capture->lock);
}

/* ---- The handler's thread ---- */

static bool has_tops_due(const tw_live *live) {
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++)
        if (tw_tops_are_due(live->reactor->channels[index].handler, live->now_ns))
            return true;
    return false;
}

/* Waking the rows' reader takes a system call, so this thread does it for the bursts, once a
 * millisecond. It needs no lock for that. */
int tw_capture_wait(tw_live *live, struct epoll_event *events, int room, int wait_ms) {
    tw_capture *capture = live->capture;
    tw_reactor *reactor = live->reactor;
    int64_t until_ns = tw_live_clock_ns(live) + wait_ms * TW_MILLISECOND_NS;
    int count, step_ms = reactor->config.queue_rows && wait_ms ? 1 : wait_ms;
    live->wakes_at_ns = live->now_ns + (wait_ms - 1) * TW_MILLISECOND_NS;
    reactor->wakes_reader_later = true;
    TW_POKE(capture->needs_lock, TW_PEEK(capture->follows_tops) && has_tops_due(live));
    tw_lock_release(&capture->lock);
    do {
        count = epoll_wait(live->poller, events, room, step_ms);
        tw_reactor_wake_reader(reactor);
    } while (count == 0 && tw_live_clock_ns(live) < until_ns);
    tw_lock_acquire_politely(&capture->lock);
    reactor->wakes_reader_later = false;
    tw_reactor_wake_reader(reactor);
    if (live->is_woken)
        eventfd_read(live->wake_signal, &(eventfd_t){0});
    live->is_woken = false;
    return count;
}

bool tw_capture_may_have_backlog(const tw_live *live) {
    int64_t idle_ns = TW_PEEK(live->capture->idle_ns) + live->clock_offset_ns;
    return live->now_ns - idle_ns > TW_MILLISECOND_NS;
}

/* ---- From a packet to its line ---- */

TW_INLINE bool is_at(const tw_address *address, tw_name found) {
    return address->length == found.length && memcmp(address->bytes, found.text, found.length) == 0;
}

TW_INLINE const tw_live_route *find_route(const tw_live *live, const tw_udp *udp, tw_name address) {
    uint64_t key =
        tw_route_key((const uint8_t *)address.text, address.length, tw_udp_destination(udp).port);
    for (uint64_t slot = tw_route_slot(live->route_mask, key); live->routes[slot].key;
         slot = (slot + 1) & live->route_mask) {
        const tw_live_route *route = &live->routes[slot];
        if (route->key == key && (address.length == 4 || is_at(&route->place->address, address)) &&
            (!route->place->source.length ||
             is_at(&route->place->source, tw_udp_source(udp).address)))
            return route;
    }
    return NULL;
}

/* As with a socket, a line at 0.0.0.0 or [::] takes whatever else comes to its port. */
TW_COLD static const tw_live_route *find_wildcard_route(const tw_live *live, const tw_udp *udp) {
    static const char ANY_ADDRESS[16];
    return find_route(live, udp, (tw_name){ANY_ADDRESS, tw_udp_destination(udp).address.length});
}

/* Each returns false, for its caller to return. */
TW_COLD static bool refuse(tw_live *live, tw_feed_status status) {
    tw_counter_add(&live->capture->refused[status], 1);
    return false;
}

TW_COLD static bool refuse_checksum(tw_live *live) {
    tw_counter_add(&live->capture->bad_checksums, 1);
    return false;
}

typedef struct datagram {
    tw_live_channel *own;
    uint32_t line, length;
    const uint8_t *payload;
} datagram;

TW_INLINE bool unpack_frame(tw_live *live, const tw_feed_packet *given, datagram *found) {
    const uint8_t *frame = given->bytes;
    tw_udp udp;
    tw_skip skip;
    if (given->length >= TW_PLAIN_HEADERS_SIZE &&
        tw_link_is_plain(frame, given->length, &found->length))
        udp = (tw_udp){frame + TW_ETHERNET_HEADER_SIZE, frame + TW_PLAIN_HEADERS_SIZE,
                       (uint16_t)found->length};
    else if ((skip = tw_link_find_udp(&(tw_frame){frame, given->length, TW_LINK_ETHERNET}, &udp)))
        return refuse(live, tw_unpack_refusal(skip));
    const tw_live_route *route = find_route(live, &udp, tw_udp_destination(&udp).address);
    if (TW_UNLIKELY(!route) && !(route = find_wildcard_route(live, &udp)))
        return refuse(live, TW_FEED_NO_CHANNEL);
    if (tw_udp_has_checksum(&udp) && tw_udp_check(&udp) == TW_UDP_WRONG)
        return refuse_checksum(live);
    *found = (datagram){route->own, given->line == TW_LINE_BY_ADDRESS ? route->line : given->line,
                        udp.length, udp.payload};
    return true;
}

TW_INLINE bool unpack(tw_live *live, tw_feed_layer layer, const tw_feed_packet *given,
                      datagram *found) {
    if (TW_UNLIKELY(!given->bytes || (uint64_t)given->ts_recv > INT64_MAX / 2))
        return refuse(live, TW_FEED_INVALID);
    if (layer == TW_FEED_ETHERNET) {
        if (!unpack_frame(live, given, found))
            return false;
    } else if (given->channel < live->reactor->config.channel_count) {
        *found =
            (datagram){&live->channels[given->channel], given->line, given->length, given->bytes};
    } else {
        return refuse(live, TW_FEED_INVALID);
    }
    if (TW_UNLIKELY(found->line >= found->own->channel->place_counts[TW_FROM_LINE]))
        return refuse(live, TW_FEED_INVALID);
    return TW_LIKELY(found->length <= LARGEST_PAYLOAD) || refuse(live, TW_FEED_MALFORMED);
}

/* ---- Bursts ---- */

static void take_rows(void *context, const tw_row *rows, size_t count) {
    tw_reactor_channel *channel = context;
    tw_tops_note_rows(channel->handler, rows, count);
    if (channel->reactor->config.queue_rows)
        tw_reactor_sink(channel).rows(channel, rows, count);
}

/* Tops need rows, which cost time, so they are followed only once a burst has brought a sink. */
TW_COLD static void follow_tops(tw_live *live) {
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++) {
        tw_live_channel *own = &live->channels[index];
        tw_reactor_enter(own->channel);
        tw_tops_follow(&own->tops, own->channel->handler);
        tw_handler_set_rows(own->channel->handler, take_rows);
        tw_reactor_leave(own->channel);
    }
    TW_POKE(live->capture->follows_tops, true);
}

/* The handler's thread is woken if a deadline has moved to before the end of its wait. */
static void leave(tw_live *live, tw_live_channel *own, const tw_top_sink *sink) {
    if (sink)
        tw_tops_give(own->channel->handler, live->now_ns, sink);
    tw_live_leave(own);
    int64_t due_ns = own->has_more ? live->now_ns : tw_later(own->deadline_ns, live->now_ns);
    if (TW_UNLIKELY(due_ns < live->wakes_at_ns) && !live->is_woken) {
        live->is_woken = true;
        eventfd_write(live->wake_signal, 1);
    }
}

static void give_due_tops(tw_live *live, const tw_top_sink *sink) {
    TW_POKE(live->capture->needs_lock, false);
    for (uint32_t index = 0; index < live->reactor->config.channel_count; index++) {
        tw_reactor_channel *channel = &live->reactor->channels[index];
        tw_reactor_enter(channel);
        tw_tops_give(channel->handler, live->now_ns, sink);
        tw_reactor_leave(channel);
    }
}

/* A channel is entered once for each run of its packets. */
static int take_packets(tw_live *live, tw_feed_layer layer, const tw_feed_packet *packets,
                        size_t count, const tw_top_sink *sink) {
    tw_live_channel *entered = NULL;
    int taken = 0;
    for (size_t index = 0; index < count; index++) {
        const tw_feed_packet *given = &packets[index];
        datagram found = {0};
        if (index + FRAMES_TO_PREFETCH < count)
            __builtin_prefetch(given[FRAMES_TO_PREFETCH].bytes);
        if (!unpack(live, layer, given, &found))
            continue;
        if (found.own != entered) {
            if (entered)
                leave(live, entered, sink);
            tw_live_enter(live, entered = found.own);
        }
        tw_archive_entry entry = {given->ts_recv ? given->ts_recv : live->now_ns,
                                  (uint16_t)found.length, .kind = TW_ENTRY_DATAGRAM, TW_FROM_LINE,
                                  (uint8_t)found.line};
        tw_reactor_apply(entered->channel, entry, found.payload);
        if (sink && tw_tops_have_rows(&entered->tops))
            tw_tops_give(entered->channel->handler, live->now_ns, sink);
        taken++;
    }
    if (entered)
        leave(live, entered, sink);
    return taken;
}

static int take_burst(tw_live *live, tw_feed_layer layer, const tw_feed_packet *packets,
                      size_t count, const tw_top_sink *sink) {
    tw_capture *capture = live->capture;
    bool is_first_sink = sink && !TW_PEEK(capture->follows_tops);
    tw_live_read_clock(live);
    if (TW_UNLIKELY(is_first_sink))
        follow_tops(live);
    if (sink && (is_first_sink || TW_PEEK(capture->needs_lock)))
        give_due_tops(live, sink);
    int taken = take_packets(live, layer, packets, count, sink);
    if (!sink && count && TW_PEEK(capture->follows_tops))
        TW_POKE(capture->needs_lock, true);
    return taken;
}

int tw_capture_burst(tw_capture *capture, tw_feed_layer layer, const tw_feed_packet *packets,
                     size_t count, const tw_top_sink *sink) {
    if (TW_UNLIKELY(!capture || (count && !packets) || count > TW_FEED_MAX_BURST ||
                    (layer != TW_FEED_ETHERNET && layer != TW_FEED_PAYLOAD)))
        return TW_INVALID_ARGUMENT;
    sink = sink && sink->top ? sink : NULL;
    if (count == 0) {
        TW_POKE(capture->idle_ns, tw_live_monotonic_ns());
        if (!TW_PEEK(capture->needs_lock) && (!sink || TW_PEEK(capture->follows_tops)))
            return 0;
    }
    tw_lock_acquire_politely(&capture->lock);
    int taken = capture->live ? take_burst(capture->live, layer, packets, count, sink) : TW_STOPPED;
    tw_lock_release(&capture->lock);
    return taken;
}

#else
int tw_capture_burst(tw_capture *capture, tw_feed_layer layer, const tw_feed_packet *packets,
                     size_t count, const tw_top_sink *sink) {
    (void)layer, (void)packets, (void)count, (void)sink;
    return capture ? TW_STOPPED : TW_INVALID_ARGUMENT;
}
#endif
