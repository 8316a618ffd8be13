/* The owner's side of a tw_capture. See tickweave/capture.h and live_capture.c. */
#ifndef TW_IO_LIVE_CAPTURE_H
#define TW_IO_LIVE_CAPTURE_H

#include "reactor.h"
#include "tickweave/capture.h"

/* The packets that bursts have not taken. */
typedef struct tw_capture_counters {
    uint64_t refused[TW_FEED_STATUS_COUNT];
    uint64_t bad_checksums;
} tw_capture_counters;

/* Returns a handle to give to tw_live_open and then to release, or null if there is no memory. */
tw_capture *tw_capture_new(void);

/* Any thread may call it. */
tw_capture_counters tw_capture_read_counters(const tw_capture *capture);

#endif
