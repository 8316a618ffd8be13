/* A run of packets of one size goes to the kernel as one piece, which it or the card cuts up again.
 * The network sees the same datagrams, and the stack is crossed once for them all. */
#define _GNU_SOURCE
#include "outbox.h"

#ifdef __linux__
#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/socket.h>

#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif

enum {
    MOST_PIECE_BYTES = 65000,
    MOST_REFUSALS = 2 * TW_OUTBOX_PACKETS
};

typedef struct pieces {
    void *address; /* null on a connected socket */
    uint32_t address_size;
    uint32_t count, packets[TW_OUTBOX_PACKETS];
    struct mmsghdr headers[TW_OUTBOX_PACKETS];
    struct iovec vectors[TW_OUTBOX_PACKETS];
    _Alignas(8) char controls[TW_OUTBOX_PACKETS][CMSG_SPACE(sizeof(uint16_t))];
} pieces;

/* Only a run's last packet may be shorter than its first. */
static uint32_t run_length(const tw_outbox *outbox, uint32_t first) {
    size_t size = outbox->lengths[first];
    uint32_t end = first + 1;
    while (end < outbox->count && outbox->lengths[end - 1] == size &&
           outbox->lengths[end] <= size && (end - first + 1) * size <= MOST_PIECE_BYTES)
        end++;
    return end - first;
}

static void ask_to_segment(struct msghdr *header, void *room, uint16_t size) {
    header->msg_control = memset(room, 0, CMSG_SPACE(sizeof size));
    header->msg_controllen = CMSG_SPACE(sizeof size);
    struct cmsghdr *control = CMSG_FIRSTHDR(header);
    control->cmsg_len = CMSG_LEN(sizeof size);
    control->cmsg_level = IPPROTO_UDP;
    control->cmsg_type = UDP_SEGMENT;
    memcpy(CMSG_DATA(control), &size, sizeof size);
}

static void cut(tw_outbox *outbox, uint32_t first, bool joins, pieces *made) {
    uint8_t *at = outbox->packets;
    for (uint32_t index = 0; index < first; index++)
        at += outbox->lengths[index];
    for (made->count = 0; first < outbox->count; made->count++) {
        uint32_t count = made->packets[made->count] = joins ? run_length(outbox, first) : 1;
        size_t size = outbox->lengths[first];
        struct msghdr *header = &made->headers[made->count].msg_hdr;
        *header = (struct msghdr){.msg_name = made->address,
                                  .msg_namelen = made->address_size,
                                  .msg_iov = &made->vectors[made->count],
                                  .msg_iovlen = 1};
        first += count;
        *header->msg_iov = (struct iovec){at, (count - 1) * size + outbox->lengths[first - 1]};
        at += header->msg_iov->iov_len;
        if (count > 1)
            ask_to_segment(header, made->controls[made->count], (uint16_t)size);
    }
}

/* Returns how many packets went. A refusal is news of an earlier datagram, to a processor that is
 * down, so this one is tried again. A device that cannot take pieces is not offered another. */
static uint32_t send_on_path(tw_outbox *outbox, int descriptor, bool *cannot_segment, void *address,
                             uint32_t address_size) {
    pieces waiting;
    waiting.address = address;
    waiting.address_size = address_size;
    uint32_t done = 0;
    for (uint32_t refusals = 0; done < outbox->count && refusals < MOST_REFUSALS;) {
        cut(outbox, done, !*cannot_segment, &waiting);
        int sent = sendmmsg(descriptor, waiting.headers, waiting.count, 0);
        for (int index = 0; index < sent; index++)
            done += waiting.packets[index];
        if (sent >= 0)
            continue;
        if (waiting.packets[0] > 1 && (errno == EIO || errno == EINVAL || errno == EMSGSIZE))
            *cannot_segment = true;
        else
            refusals += errno == ECONNREFUSED ? 1 : MOST_REFUSALS;
    }
    return done;
}

void tw_outbox_send(tw_outbox *outbox, tw_paths *paths) {
    for (uint32_t path = 0; path < paths->count; path++) {
        uint32_t sent =
            send_on_path(outbox, paths->descriptors[path], &paths->cannot_segment[path], NULL, 0);
        tw_counter_add(&paths->unsent, outbox->count - sent);
    }
    outbox->used = outbox->count = 0;
}

void tw_outbox_send_to(tw_outbox *outbox, int descriptor, void *address, uint32_t address_size) {
    send_on_path(outbox, descriptor, &(bool){false}, address, address_size);
    outbox->used = outbox->count = 0;
}
#endif
