/* An AF_XDP socket for one line. It needs root. It uses copy mode, which works on any interface;
 * with a driver that supports it, change the two flags for zero copy. */
#ifndef EXAMPLE_AF_XDP_LINE_H
#define EXAMPLE_AF_XDP_LINE_H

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

static void close_line(line *line) {
    xsk_socket__delete(line->socket);
    xsk_umem__delete(line->umem);
}

/* Describes up to BURST frames that have come, and returns how many. */
static uint32_t take_frames(line *line, uint8_t line_id, tw_feed_packet *packets) {
    uint32_t at = 0, count = xsk_ring_cons__peek(&line->received, BURST, &at);
    int64_t received_ns = count ? now_ns() : 0;
    for (uint32_t index = 0; index < count; index++) {
        const struct xdp_desc *frame = xsk_ring_cons__rx_desc(&line->received, at + index);
        packets[index] = (tw_feed_packet){.bytes = line->frames + frame->addr,
                                          .ts_recv = received_ns,
                                          .length = frame->len,
                                          .line = line_id};
    }
    return count;
}

/* tickweave copies whatever it holds, so frames can go back as soon as their burst has returned. */
static void return_frames(line *line, const tw_feed_packet *packets, uint32_t count) {
    uint32_t at = 0;
    if (count == 0)
        return;
    xsk_ring_prod__reserve(&line->fill, count, &at); /* there is room for every frame */
    for (uint32_t index = 0; index < count; index++)
        *xsk_ring_prod__fill_addr(&line->fill, at + index) =
            (uint64_t)((const char *)packets[index].bytes - line->frames);
    xsk_ring_prod__submit(&line->fill, count);
    xsk_ring_cons__release(&line->received, count);
}

#endif
