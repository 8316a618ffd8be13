/* The live source: one thread that reads every socket of a reactor, and serves its requests. It
 * waits for nothing but the next packet or deadline, so no channel's recovery delays another. Linux
 * only. */
#ifndef TW_IO_LIVE_H
#define TW_IO_LIVE_H

#include "live_capture.h"
#include "sockets.h"

typedef struct tw_live tw_live;

/* The memory must be zeros. Most of it is never touched. */
size_t tw_live_size(const tw_reactor *reactor, bool has_capture);

/* Opens every line, and starts each handler. `stop_signal` becomes readable once the reactor's
 * `is_stopping` is set. Returns 0; or errno, with nothing left open, and the channel and line at
 * fault. Unless `capture` is null, the lines come by it and get no sockets; it must outlive the
 * run. */
int tw_live_open(tw_live *live, tw_reactor *reactor, tw_socket_options options, int stop_signal,
                 tw_capture *capture, uint32_t culprit[2]);

/* Makes a descriptor of the reactor's role end a turn's waiting. Returns 0 or errno. */
int tw_live_watch(tw_live *live, int descriptor);

/* One round of waiting, reading and timers. It waits at most `most_wait_ms`. */
void tw_live_turn(tw_live *live, int most_wait_ms);

/* Takes turns until told to stop. Then it reads what has come, stops each handler, closes, and
 * returns true. If the reactor's `is_handing_over` is set first, it returns false and leaves all
 * open, for another thread to carry on. */
bool tw_live_run(tw_live *live);

/* ---- For a driving thread that also reads the rows and events, between its turns ---- */

typedef enum tw_live_news {
    TW_LIVE_NOTHING,
    TW_LIVE_ROWS,
    TW_LIVE_CHORES /* there are events, a signal has come, or a tenth of a second has passed */
} tw_live_news;

/* Takes one turn that does not wait. */
tw_live_news tw_live_look_for_news(tw_live *live);

/* Takes turns until there is news, or it is told to stop. */
tw_live_news tw_live_wait_for_news(tw_live *live);

/* For an event loop: a turn is due when the descriptor is readable, or after so long. */
int tw_live_descriptor(const tw_live *live);
int tw_live_wait_ms(tw_live *live);

/* For a child that was forked while it ran: closes the child's copies of the sockets, so that the
 * parent's ports are free again once the parent stops. */
void tw_live_abandon(tw_live *live);

#endif
