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
    tw_return_address *to; /* null on a connected socket */
    uint32_t count, packets[TW_OUTBOX_PACKETS];
    struct mmsghdr headers[TW_OUTBOX_PACKETS];
    struct iovec vectors[TW_OUTBOX_PACKETS];
    _Alignas(8) char controls[TW_OUTBOX_PACKETS][TW_CONTROL_ROOM + CMSG_SPACE(sizeof(uint16_t))];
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

static void address_to(struct msghdr *header, tw_return_address *to) {
    header->msg_name = to->address;
    header->msg_namelen = to->address_size;
    header->msg_controllen = to->control_size;
    memcpy(header->msg_control, to->control, to->control_size);
}

static void ask_to_segment(struct msghdr *header, uint16_t size) {
    struct cmsghdr *control =
        memset((char *)header->msg_control + header->msg_controllen, 0, CMSG_SPACE(sizeof size));
    header->msg_controllen += CMSG_SPACE(sizeof size);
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
        *header = (struct msghdr){.msg_iov = &made->vectors[made->count],
                                  .msg_iovlen = 1,
                                  .msg_control = made->controls[made->count]};
        if (made->to)
            address_to(header, made->to);
        first += count;
        *header->msg_iov = (struct iovec){at, (count - 1) * size + outbox->lengths[first - 1]};
        at += header->msg_iov->iov_len;
        if (count > 1)
            ask_to_segment(header, (uint16_t)size);
    }
}

/* Returns how many packets went. A refusal is news of an earlier datagram, to a processor that is
 * down, so this one is tried again. A device that cannot take pieces is not offered another. */
static uint32_t send_on_path(tw_outbox *outbox, int descriptor, bool *cannot_segment,
                             tw_return_address *to) {
    pieces waiting;
    waiting.to = to;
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
            send_on_path(outbox, paths->descriptors[path], &paths->cannot_segment[path], NULL);
        tw_counter_add(&paths->unsent, outbox->count - sent);
    }
    outbox->used = outbox->count = 0;
}

void tw_outbox_send_to(tw_outbox *outbox, int descriptor, tw_return_address *to) {
    send_on_path(outbox, descriptor, &(bool){false}, to);
    outbox->used = outbox->count = 0;
}

/* The interface is cleared, so that the routes still choose the way back. */
ptrdiff_t tw_receive_request(int descriptor, uint8_t *bytes, size_t room, tw_return_address *from) {
    struct msghdr header = {.msg_name = from->address,
                            .msg_namelen = sizeof from->address,
                            .msg_iov = &(struct iovec){bytes, room},
                            .msg_iovlen = 1,
                            .msg_control = from->control,
                            .msg_controllen = sizeof from->control};
    ssize_t length = recvmsg(descriptor, &header, 0);
    if (length < 0)
        return -1;
    from->address_size = header.msg_namelen;
    from->control_size = (uint32_t)header.msg_controllen;
    struct cmsghdr *control = CMSG_FIRSTHDR(&header);
    if (control) {
        size_t interface = control->cmsg_level == IPPROTO_IP
                               ? offsetof(struct in_pktinfo, ipi_ifindex)
                               : offsetof(struct in6_pktinfo, ipi6_ifindex);
        memset(CMSG_DATA(control) + interface, 0, sizeof(int));
    }
    return length;
}
#endif
