/* The inside of a tw_live:
 *
 *   live.c           the loop
 *   live_capture.c   takes the lines from the user's capture loop, in place of sockets
 *   live_reading.c   reads a channel's sockets, and merges its lines by time
 *   live_requests.c  opens, sends and closes for a handler */
#ifndef TW_IO_LIVE_STATE_H
#define TW_IO_LIVE_STATE_H

#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

#include "handler/tops.h"
#include "live.h"

#define TW_MILLISECOND_NS (TW_SECOND_NS / 1000)

enum {
    TW_BATCH = 64,
    /* Room for any datagram, padded so that the buffers start in different sets of the cache. */
    TW_BUFFER_STRIDE = 65536 + 320,
    TW_UNSENT_ROOM = 1024
};

typedef struct tw_batch {
    bool is_prepared;
    uint32_t next, count;
    int64_t times_ns[TW_BATCH];
    uint32_t segment_sizes[TW_BATCH]; /* 0, unless the kernel has joined datagrams of that size */
    struct mmsghdr headers[TW_BATCH];
    struct iovec vectors[TW_BATCH];
    _Alignas(8) char controls[TW_BATCH]
                             [CMSG_SPACE(3 * sizeof(struct timespec)) + CMSG_SPACE(sizeof(int))];
    uint8_t buffers[TW_BATCH][TW_BUFFER_STRIDE];
} tw_batch;

typedef struct tw_live_socket {
    int descriptor;
    bool is_open, is_ready, has_read;
    uint32_t drops;
} tw_live_socket;

/* One origin's sockets. A server has one, at the place of the address that was chosen. */
typedef struct tw_live_origin {
    tw_live_socket sockets[TW_HANDLER_MAX_LINES];
    uint32_t generation; /* rises as it is closed, so that what was read before can be dropped */
    uint32_t server;
    int error;        /* for the handler to be told, once it has returned */
    int stream_error; /* from sending; what the server sent first is still read */
    size_t unsent_length;
    uint8_t unsent[TW_UNSENT_ROOM];
} tw_live_origin;

typedef struct tw_live_channel {
    tw_reactor_channel *channel;
    int poller;
    bool is_ready, has_more, has_lacked_hardware_time;
    uint32_t open_origins;
    int64_t deadline_ns, polled_ns;
    tw_live_origin origins[TW_FROM_CACHE];
    tw_batch *batches; /* one for each line */
    tw_tops tops;
} tw_live_channel;

/* A slot of the table that finds a captured frame's line. */
typedef struct tw_live_route {
    uint64_t key; /* 0 if the slot is free */
    const tw_place_to_listen *place;
    tw_live_channel *own;
    uint32_t line;
} tw_live_route;

struct tw_live {
    tw_reactor *reactor;
    tw_socket_options options;
    int poller;
    int64_t now_ns, clock_offset_ns, housekeeping_ns;
    bool is_catching_up; /* with what came while this thread was stalled */
    uint64_t rows_taken;
    int64_t rows_taken_ns; /* when the consumer was last seen to move */
    tw_live_channel *channels;
    tw_batch *spare; /* for any recovery socket, which is read through at once */
    /* The rest is for a capture loop. */
    tw_capture *capture;
    tw_live_route *routes;
    uint64_t route_mask;
    int wake_signal;
    bool is_woken;       /* a burst has set the signal */
    int64_t wakes_at_ns; /* the handler's thread stops waiting within a millisecond after this */
};

static inline int64_t tw_live_monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TW_SECOND_NS + now.tv_nsec;
}

/* The wall clock at the start, carried on by one that is never set, so that no timer jumps. */
static inline int64_t tw_live_clock_ns(const tw_live *live) {
    return tw_live_monotonic_ns() + live->clock_offset_ns;
}

static inline void tw_live_read_clock(tw_live *live) {
    live->now_ns = tw_live_clock_ns(live);
}

/* A channel's inputs are applied between these two, at the time that was last read. */
void tw_live_enter(tw_live *live, tw_live_channel *own);
void tw_live_leave(tw_live_channel *own);

static inline bool tw_live_is_stream(const tw_live_channel *own, tw_origin origin) {
    const tw_venue *venue = own->channel->venue;
    return (origin == TW_FROM_RETRANSMISSION && venue->replay) ||
           (origin == TW_FROM_SNAPSHOTS && venue->snapshot_server);
}

__attribute__((format(printf, 3, 4))) void tw_live_note(tw_live_channel *own, uint32_t issue,
                                                        const char *text, ...);

/* Returns 0 or errno. */
int tw_live_listen(tw_live *live, tw_live_channel *own, tw_origin origin, uint32_t line);
void tw_live_close(tw_live_channel *own, tw_origin origin);
void tw_live_serve(void *context, uint16_t channel, const tw_request *request);
void tw_live_flush(tw_live *live, tw_live_channel *own, tw_origin origin);

/* With `reads_all`, even sockets that were not seen to be ready are tried. */
void tw_live_read(tw_live *live, tw_live_channel *own, bool reads_all);
void tw_live_report_failures(tw_live_channel *own);
void tw_live_count_drops(tw_live_channel *own);

void tw_capture_lay_out(tw_live *live, tw_layout *layout, const tw_reactor *reactor);

/* Attaching takes the capture's lock, and returns 0 or errno. Detaching gives the lock back, and
 * may be repeated. */
int tw_capture_attach(tw_live *live);
void tw_capture_detach(tw_live *live);

/* As epoll_wait. Bursts drive the reactor meanwhile. */
int tw_capture_wait(tw_live *live, struct epoll_event *events, int room, int wait_ms);

/* Whether frames may be waiting for the capture loop, since it has not lately found none. */
bool tw_capture_may_have_backlog(const tw_live *live);

#endif
