/* Where one line's doubtful packets wait.
 *
 * They lie in one block, in order of arrival. Packets that follow on from one another form a run,
 * and evidence is kept for each run, so a long wait costs no more for each packet than a short one.
 */
#ifndef TW_CHANNEL_QUARANTINE_H
#define TW_CHANNEL_QUARANTINE_H

#include "channel/placement.h"

#define TW_MOST_RUNS 16

/* The bytes of each line's block, for an engine that has no allocator. */
#define TW_QUARANTINE_ROOM ((size_t)1 << 20)

/* A doubtful packet. In the block, its bytes follow it. */
typedef struct tw_quarantined {
    tw_arrival arrival;
    int64_t since_ns;
    uint64_t due, due_session; /* the number that its line was due to bring, and in which session */
    uint64_t line_had_reached; /* the end of its line's last packet, believed or not */
    uint32_t checksum;         /* of its first unit, or 0 */
    bool is_unreadable;
    bool is_in_turn;    /* its line has come to it with no break, from a packet that is believed */
    bool is_first_flaw; /* its line was whole until now */
    bool is_repetitive; /* its line has lately brought the same bytes, so they identify nothing */
    /* A quarantined packet of another line has the same bytes under another number or id. */
    bool has_twin, twin_was_in_turn;
    uint8_t twin_line;
} tw_quarantined;

typedef struct tw_quarantined_run {
    size_t start, end; /* in the block */
    uint32_t packets;
    uint64_t end_number;
    int64_t began_ns, last_ns;
    uint64_t sessions_before; /* how many the channel had when it began */
    uint64_t unique_before;   /* and how many numbers */
    tw_placement placement;   /* of its first packet, at the last review */

    uint32_t contradictions; /* later packets of its line that went on as if it had not come */
    uint32_t last_checksum;  /* of its last unit, or 0 */

    bool is_echoed;       /* another line has just brought the bytes of one of its packets */
    bool is_confirmed;    /* and under the same number and id */
    bool had_other_bytes; /* than the session, when it began */
    bool is_only_copy;    /* the session had all its bytes already, as far as it remembers */
    bool is_discredited;  /* a packet of it was dismissed, so the rest need another line */
    bool is_trusted; /* a packet of it has been believed, which vouches for those that follow */
} tw_quarantined_run;

/* All zeros is an empty queue that grows. */
typedef struct tw_quarantine {
    char *block;
    size_t capacity, bytes;
    uint32_t packets, run_count;
    tw_quarantined_run runs[TW_MOST_RUNS];
} tw_quarantine;

/* Whether the queue can take the packet, and stay within `most_bytes`. */
bool tw_quarantine_have_room(const tw_quarantine *queue, const tw_packet *packet,
                             size_t most_bytes);

/* Copies the quarantined packet in, at the end of the last run or as a new one. Returns the copy,
 * or null if there is no memory. Pointers to other quarantined packets do not survive it. */
tw_quarantined *tw_quarantine_add(tw_quarantine *queue, const tw_quarantined *quarantined,
                                  bool starts_run, const tw_allocator *allocator);

/* Removes the run's first packet, whose bytes last until the next is added. Returns false if that
 * was its last, and the run has gone too. */
bool tw_quarantine_remove_head(tw_quarantine *queue, tw_quarantined_run *run);

/* The quarantined packet after this one in its run, or null. */
tw_quarantined *tw_quarantine_next(const tw_quarantine *queue, const tw_quarantined_run *run,
                                   const tw_quarantined *quarantined);

static inline tw_quarantined *tw_quarantined_at(const tw_quarantine *queue, size_t offset) {
    tw_quarantined *quarantined = (tw_quarantined *)(void *)(queue->block + offset);
    quarantined->arrival.packet.bytes = (const uint8_t *)(quarantined + 1);
    return quarantined;
}

static inline tw_quarantined *tw_quarantine_head(const tw_quarantine *queue,
                                                 const tw_quarantined_run *run) {
    return tw_quarantined_at(queue, run->start);
}

#endif
