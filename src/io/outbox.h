/* Packets that wait to be sent together, a copy on each of several paths. Linux only. */
#ifndef TW_IO_OUTBOX_H
#define TW_IO_OUTBOX_H

#include "base/counter.h"
#include "transport/framing.h"

#define TW_MOST_PATHS 8

/* As many of the usual size as the kernel takes in one piece; and few enough that a later path does
 * not trail the first by long. */
#define TW_OUTBOX_PACKETS 46

/* Connected sockets that do not block. */
typedef struct tw_paths {
    uint32_t count;
    int descriptors[TW_MOST_PATHS];
    bool cannot_segment[TW_MOST_PATHS];
    tw_counter unsent; /* copies that the system would not take */
} tw_paths;

typedef struct tw_outbox {
    uint32_t count;
    size_t used, lengths[TW_OUTBOX_PACKETS];
    uint8_t packets[TW_OUTBOX_PACKETS * TW_MAX_DATAGRAM];
} tw_outbox;

/* For the packet that has been written at `packets + used`. */
static inline void tw_outbox_add(tw_outbox *outbox, size_t length) {
    outbox->lengths[outbox->count++] = length;
    outbox->used += length;
}

#define TW_CONTROL_ROOM 64

/* Where a request came from, and the control message that makes a reply leave from the address at
 * which the request arrived. A socket that is bound to every address would otherwise choose. */
typedef struct tw_return_address {
    _Alignas(8) uint8_t address[32]; /* a `struct sockaddr_in` or `sockaddr_in6` */
    _Alignas(8) uint8_t control[TW_CONTROL_ROOM];
    uint32_t address_size, control_size;
} tw_return_address;

/* Reads one datagram from a socket that has IP_PKTINFO or IPV6_RECVPKTINFO set. Returns its length,
 * or -1 if there is none. */
ptrdiff_t tw_receive_request(int descriptor, uint8_t *bytes, size_t room, tw_return_address *from);

/* These leave the outbox empty. */
void tw_outbox_send(tw_outbox *outbox, tw_paths *paths);
void tw_outbox_send_to(tw_outbox *outbox, int descriptor, tw_return_address *to);

#endif
