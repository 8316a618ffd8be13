/* How far one symbol's ids have come in one session, and the two usual things that a copy can be:
 * the next trade, or another region's copy of one that has been given out.
 *
 * Holes, replays, restarts and bad values are left to the caller, which keeps these fields true as
 * it deals with them. One thread at a time. */
#ifndef TW_TRADES_PROGRESS_H
#define TW_TRADES_PROGRESS_H

#include "tickweave/arbiter.h"
#include "trades/scan.h"

#define TW_NOT_STARTED (-1)
#define TW_NOT_HEARD (-2)

typedef struct tw_trade_progress {
    int64_t session, ends_ns;        /* the event times that it covers */
    int64_t next;                    /* the id that is due, or TW_NOT_STARTED */
    int64_t unbroken_from;           /* every id from here up to `next` has been given out */
    int64_t newest_ns;               /* the latest event time that has been given out */
    uint32_t series;                 /* in the arbiter */
    bool is_settled;                 /* nothing has to be done before the next trade is given out */
    int64_t seen_by[TW_MAX_REGIONS]; /* a region's copies up to here are replays; or TW_NOT_HEARD */
} tw_trade_progress;

typedef enum tw_copy_kind {
    TW_COPY_UNUSUAL, /* nothing has been changed */
    TW_COPY_NEXT,    /* the caller must give it out */
    TW_COPY_DUPLICATE
} tw_copy_kind;

void tw_trade_progress_init(tw_trade_progress *progress, int64_t session, int64_t ends_ns,
                            uint32_t series);

/* The arbiter sees a usual copy too, for the regions' health, wins and lag. */
tw_copy_kind tw_trade_progress_take(tw_trade_progress *progress, tw_arbiter *arbiter,
                                    uint8_t region, const tw_venue_trade *trade, int64_t ts_recv);

#endif
