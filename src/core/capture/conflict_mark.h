/* A conflict mark, a stored format: a frame of a merged capture which says that some of the numbers
 * before it may be wrong, since another copy of them differed.
 *
 * It has the IP and UDP headers of its channel's packets, under an EtherType that IEEE 802 leaves
 * for local use. So other tools do not take it for a packet of the feed. Its payload is a
 * tw_conflict_mark, little-endian, and its time is that of the channel's packet before it. */
#ifndef TW_CAPTURE_CONFLICT_MARK_H
#define TW_CAPTURE_CONFLICT_MARK_H

#include "capture/writer.h"

typedef struct tw_conflict_mark {
    char signature[8];
    uint64_t stream;
    uint64_t first, last;   /* both are in conflict */
    uint64_t follows;       /* the last number of the channel's packet before the mark */
    uint64_t sessions_back; /* from that packet's session to the session of the conflict */
    int64_t found_ns;       /* when the conflict came to light */
} tw_conflict_mark;

/* Fills in the signature. */
void tw_conflict_mark_write(tw_writer *writer, tw_envelope envelope, tw_conflict_mark mark,
                            int64_t ts_ns);

/* Returns whether the frame is a mark. If so, `udp` has its destination and its payload. */
bool tw_conflict_mark_find(const tw_frame *frame, tw_udp *udp);

#endif
