/* A capture loop of your own brings frames to a Handler that Python configured with
 * capture_loop=True, and is called back as the top of each book changes. tw_capture_from_python, in
 * python.h, gives the handle. docs/native.md has a whole example.
 *
 * Threads. Any thread may bring a burst. Bursts, and the work of the handler's own thread on timers
 * and recovery, take turns under one lock. A burst of packets that are in order, or are duplicates,
 * makes no system call. It allocates only when a book gets deeper than it has been before. */
#ifndef TICKWEAVE_CAPTURE_H
#define TICKWEAVE_CAPTURE_H

#include "tickweave/feed.h"
#include "tickweave/handler.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The input of one run of a handler, from its start to its stop. */
typedef struct tw_capture tw_capture;

/* The best bid and ask of one symbol, without implied prices. */
typedef struct tw_top_of_book {
    tw_name symbol;
    tw_book_level bid, ask; /* an empty side has the price TW_NULL and the size 0 */
    double display_factor;  /* 0 if the prices need none, or if it is not known */
    bool lacks_display_factor;
    bool is_stale; /* the book may be wrong */
    uint16_t channel;
    int64_t ts_event; /* of the book's last update, or TW_NULL */
    /* Of the symbol's last message. `seq` is 0 if that was a snapshot which has no number. */
    int64_t ts_recv;
    uint64_t seq;
    /* To read more levels with tw_handler_read_levels, until the callback returns. */
    const tw_handler *handler;
    uint32_t symbol_index;
} tw_top_of_book;

/* The callback runs inside tw_capture_burst, on its thread, with the handler's locks held. So calls
 * never overlap. It must not bring a burst or call the Python Handler. What it is given lasts until
 * it returns. */
typedef struct tw_top_sink {
    void (*top)(void *context, const tw_top_of_book *top);
    void *context;
} tw_top_sink;

/* Gives the handler `count` packets, as tw_feed_burst takes them. A `ts_recv` is nanoseconds since
 * 1970 in UTC, or 0 for the present time. The packets are not needed once it has returned.
 *
 * After each packet, the sink gets every top that has changed, unless its book is in the middle of
 * an event. The sink may be null. Call this with a `count` of 0 whenever your loop finds no frames.
 * That gives the sink what recovery or silence has changed, and tells the handler that no frames
 * are waiting. With nothing to give, such a call takes no lock.
 *
 * Returns how many packets were taken; the others are counted in the handler's health. Returns
 * TW_INVALID_ARGUMENT for a null handle or array, or an unknown layer. Once the handler has stopped
 * or is gone, it returns TW_STOPPED, and every top that was given is stale. */
int tw_capture_burst(tw_capture *capture, tw_feed_layer layer, const tw_feed_packet *packets,
                     size_t count, const tw_top_sink *sink);

/* A handle stays valid, whatever becomes of its handler, until it has been released once for
 * tw_capture_from_python and once for each tw_capture_retain. Any thread may call these, with or
 * without the GIL. Both accept null. */
tw_capture *tw_capture_retain(tw_capture *capture);
void tw_capture_release(tw_capture *capture);

#ifdef __cplusplus
}
#endif
#endif
