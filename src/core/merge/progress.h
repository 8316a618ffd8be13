/* How far one symbol's ids have come in one session, and the two usual things that a copy can be:
 * the next trade, or another region's copy of one that has been delivered.
 *
 * Holes, replays, restarts, conflicts and bad values are left to the caller, which keeps these
 * fields true as it deals with them. One thread at a time. */
#ifndef TW_MERGE_PROGRESS_H
#define TW_MERGE_PROGRESS_H

#include "merge/scan.h"
#include "tickweave/arbiter.h"

#define TW_NOT_STARTED (-1)
#define TW_NOT_HEARD (-2)

/* The start of the year 2000. An earlier time is damaged, or is in the wrong unit. */
#define TW_EARLIEST_TRADE_NS (INT64_C(946684800) * TW_SECOND_NS)

/* Ids and times disagree a little, and so do a venue's clock and ours. */
#define TW_TRADE_TIME_MARGIN_NS TW_SECOND_NS

/* What is remembered of a delivered trade, so that later copies can be compared with it. */
typedef struct tw_known_trade {
    int64_t id, ts_event; /* the time is 0 in an empty entry */
    uint32_t digest;      /* of its price, size and side */
    uint32_t regions;     /* a bit for each region that has brought an equal copy */
} tw_known_trade;

typedef struct tw_region_place {
    int64_t seen; /* its copies up to this id are replays; or TW_NOT_HEARD */
    int64_t last; /* the id of its previous copy; or TW_NOT_HEARD */
} tw_region_place;

typedef struct tw_trade_progress {
    int64_t from_ns, ends_ns; /* the event times that it covers */
    int64_t next;             /* the id that is due, or TW_NOT_STARTED */
    int64_t unbroken_from;    /* every id from here up to `next` has been delivered */
    int64_t last_ns;          /* the time of the last trade that was delivered */
    int64_t newest_ns;        /* the latest time that two trades or two regions have reached */
    tw_known_trade *known;    /* the caller's memory, indexed by the id under `known_mask` */
    uint64_t known_mask;
    uint64_t id_offset; /* added to each id that the arbiter sees, so that a series can be reused */
    uint32_t series;    /* in the arbiter */
    bool is_settled;    /* nothing has to be done before the next trade is delivered */
    tw_region_place regions[TW_MAX_REGIONS];
} tw_trade_progress;

typedef struct tw_trade_arrival {
    int64_t ts_recv;
    int64_t most_ahead_ns; /* a time further ahead of its receipt than this is unusual */
    uint8_t region;
    uint8_t side; /* a code that is the same for equal sides */
} tw_trade_arrival;

typedef enum tw_copy_kind {
    TW_COPY_UNUSUAL, /* nothing has been changed */
    TW_COPY_NEXT,    /* the caller must deliver it */
    TW_COPY_DUPLICATE
} tw_copy_kind;

/* The caller then sets the times that it covers, its memory, and its series in the arbiter. */
void tw_trade_progress_init(tw_trade_progress *progress);

/* The arbiter sees a usual copy too, for the regions' wins and lag. */
tw_copy_kind tw_trade_progress_take(tw_trade_progress *progress, tw_arbiter *arbiter,
                                    const tw_venue_trade *trade, const tw_trade_arrival *arrival);

/* Shows the arbiter a copy that tw_trade_progress_take left to the caller. */
void tw_trade_progress_show(const tw_trade_progress *progress, tw_arbiter *arbiter,
                            const tw_venue_trade *trade, const tw_trade_arrival *arrival);

/* Returns true if a recent trade under another id has this time and digest, and none of these
 * regions has brought that trade. The copy is then very likely that trade, with a damaged id. */
bool tw_trade_progress_has_twin(const tw_trade_progress *progress, const tw_known_trade *copy);

/* Equal values give equal digests, however they are spelled. Returns false if the price or the
 * size is not a number. */
bool tw_trade_digest(const tw_venue_trade *trade, uint8_t side, uint32_t *digest);

/* Returns true if the times are equal, or one is the other in whole microseconds, milliseconds or
 * seconds. Neither may be negative. */
bool tw_trade_times_agree(int64_t one_ns, int64_t other_ns);

#endif
