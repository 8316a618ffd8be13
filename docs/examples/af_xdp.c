/* One thread polls an AF_XDP socket for each line, and gets the channel's packets in order.
 *
 *   af_xdp INTERFACE_A INTERFACE_B PROTOCOL DESTINATION_A DESTINATION_B
 *
 * It needs root, and ends two seconds after the last new packet. It uses copy mode, which works on
 * any interface; with a driver that supports it, change the two flags for zero copy. */
#include <linux/if_link.h>
#include <string.h>
#include <sys/mman.h>
#include <xdp/xsk.h>

#include "report.h"

enum {
    FRAMES = 32768,
    FRAME_SIZE = 2048
};

typedef struct line {
    char *frames;
    struct xsk_umem *umem;
    struct xsk_socket *socket;
    struct xsk_ring_prod fill;
    struct xsk_ring_cons received, completed;
} line;

typedef struct totals {
    uint64_t used, sum, next;
    int64_t end_ns;
} totals;

/* The pages are resident from the start, so that no packet waits for a page fault. */
static void *resident_memory(size_t size) {
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    require(memory != MAP_FAILED, "out of memory");
    return memory;
}

static void open_line(line *line, const char *interface) {
    struct xsk_umem_config umem = {
        .fill_size = FRAMES, .comp_size = BURST, .frame_size = FRAME_SIZE};
    struct xsk_socket_config socket = {
        .rx_size = FRAMES, .xdp_flags = XDP_FLAGS_SKB_MODE, .bind_flags = XDP_COPY};
    size_t size = (size_t)FRAMES * FRAME_SIZE;
    uint32_t at = 0;
    line->frames = resident_memory(size);
    int error =
        xsk_umem__create(&line->umem, line->frames, size, &line->fill, &line->completed, &umem);
    if (!error)
        error = xsk_socket__create(&line->socket, interface, 0, line->umem, &line->received, NULL,
                                   &socket);
    require(!error, strerror(-error));
    xsk_ring_prod__reserve(&line->fill, FRAMES, &at);
    for (uint64_t frame = 0; frame < FRAMES; frame++)
        *xsk_ring_prod__fill_addr(&line->fill, at++) = frame * FRAME_SIZE;
    xsk_ring_prod__submit(&line->fill, FRAMES);
}

static void receive(line *line, uint8_t line_id, tw_feed *feed, const tw_feed_sink *sink) {
    tw_feed_packet packets[BURST];
    tw_feed_verdict verdicts[ROOM];
    uint32_t at, fill_at = 0, count = xsk_ring_cons__peek(&line->received, BURST, &at);
    if (count == 0)
        return;
    int64_t received_ns = now_ns();
    xsk_ring_prod__reserve(&line->fill, count, &fill_at); /* there is room for every frame */
    for (uint32_t index = 0; index < count; index++) {
        const struct xdp_desc *frame = xsk_ring_cons__rx_desc(&line->received, at + index);
        packets[index] = (tw_feed_packet){.bytes = line->frames + frame->addr,
                                          .ts_recv = received_ns,
                                          .length = frame->len,
                                          .line = line_id};
        *xsk_ring_prod__fill_addr(&line->fill, fill_at + index) = frame->addr;
    }
    tw_feed_burst(feed, TW_FEED_ETHERNET, packets, count, verdicts, ROOM, sink);
    /* The feed has copied whatever it holds, so the frames can go straight back. */
    xsk_ring_prod__submit(&line->fill, count);
    xsk_ring_cons__release(&line->received, count);
}

/* A strategy would decode `packet->bytes` here. */
static void on_packet(void *context, const tw_feed_delivery *packet) {
    totals *total = context;
    require(total->next == 0 || packet->first == total->next, "a packet is out of order");
    total->next = packet->first + packet->count;
    total->used += packet->count;
    total->sum += packet->first;
    total->end_ns = packet->ts_recv + 2000000000;
}

/* And would start a recovery here. */
static void on_gap(void *context, uint16_t channel, uint32_t session, const tw_gap *gap) {
    fprintf(stderr, "channel %u, session %u: lost %" PRIu64 " to %" PRIu64 "\n", channel, session,
            gap->first, gap->last);
    ((totals *)context)->next = gap->last + 1;
}

/* These numbers were delivered already, so the next one that is due stays the same. */
static void on_conflict(void *context, uint16_t channel, uint32_t session, const tw_gap *numbers) {
    (void)context;
    fprintf(stderr, "channel %u, session %u: copies of %" PRIu64 " to %" PRIu64 " differ\n",
            channel, session, numbers->first, numbers->last);
}

int main(int count, char **arguments) {
    require(count == 6, "give two interfaces, a protocol and two destinations");
    tw_feed_channel channel = channel_from(arguments + 3);
    /* A long wait for holes, since a test's sender shares the processors. */
    tw_feed_config config = {.channels = &channel,
                             .channel_count = 1,
                             .in_order = true,
                             .hold_ns = 1000000000,
                             .hold_packets = FRAMES};
    tw_status status = tw_feed_check(&config, NULL);
    require(status == TW_OK, tw_status_text(status));
    tw_feed *feed;
    size_t size = tw_feed_size(&config);
    tw_feed_init(resident_memory(size), size, &config, &feed);

    line lines[LINES];
    for (int index = 0; index < LINES; index++)
        open_line(&lines[index], arguments[1 + index]);
    puts("listening");
    fflush(stdout);

    totals total = {.end_ns = now_ns() + INT64_C(60000000000)};
    tw_feed_sink sink = {
        .deliver = on_packet, .gap = on_gap, .conflict = on_conflict, .context = &total};
    for (int64_t time_ns; (time_ns = now_ns()) < total.end_ns;) {
        for (uint8_t index = 0; index < LINES; index++)
            receive(&lines[index], index, feed, &sink);
        tw_feed_poll(feed, time_ns, &sink);
    }
    tw_feed_finish(feed, &sink);
    report(feed, total.used, total.sum);
    for (int index = 0; index < LINES; index++) {
        xsk_socket__delete(lines[index].socket);
        xsk_umem__delete(lines[index].umem);
    }
    return 0;
}
