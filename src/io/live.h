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

/* Takes turns until told to stop. Then it reads what has come, stops each handler and closes. */
void tw_live_run(tw_live *live);

/* For a child that was forked while it ran: closes the child's copies of the sockets, so that the
 * parent's ports are free again once the parent stops. */
void tw_live_abandon(tw_live *live);

#endif
