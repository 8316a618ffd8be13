/* Packets that wait to be sent together, a copy on each of several paths. Linux only. */
#ifndef TW_IO_OUTBOX_H
#define TW_IO_OUTBOX_H

#include "base/counter.h"
#include "venues/framing.h"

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

/* These leave the outbox empty. The second sends to one `struct sockaddr`. */
void tw_outbox_send(tw_outbox *outbox, tw_paths *paths);
void tw_outbox_send_to(tw_outbox *outbox, int descriptor, void *address, uint32_t address_size);

#endif
