/* How far one symbol's ids have come in one session, and the two usual things that a copy can be:
 * the next trade, or another region's copy of one that has been delivered.
 *
 * Holes, replays, restarts, conflicts and bad values are left to the caller, which keeps these
 * fields true as it deals with them. One thread at a time. */
#ifndef TW_MERGE_PROGRESS_H
#define TW_MERGE_PROGRESS_H

#include "tickweave/arbiter.h"
#include "venues/scanners.h"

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

/* One region's connection to one source. */
typedef struct tw_trade_inlet {
    int64_t heard_ns;      /* the receipt of its latest copy */
    int64_t most_ahead_ns; /* a time further ahead of its receipt than this is unusual */
    int64_t
        least_delay_ns; /* from event to receipt, among its usual copies; the caller resets it */
    uint8_t region;
    bool is_connected;
} tw_trade_inlet;

typedef enum tw_copy_kind {
    TW_COPY_UNUSUAL, /* the progress has not been changed */
    TW_COPY_DUPLICATE,
    TW_COPY_NEXT /* the caller must deliver it */
} tw_copy_kind;

/* The caller then sets the times that it covers, its memory, and its series in the arbiter. */
void tw_trade_progress_init(tw_trade_progress *progress);

/* `progress` is NULL for a symbol that has none yet. `side` comes from tw_trade_side_code.
 * The arbiter sees a usual copy too, for the regions' wins and lag. */
tw_copy_kind tw_trade_progress_take(tw_trade_progress *progress, tw_arbiter *arbiter,
                                    tw_trade_inlet *inlet, const tw_venue_trade *trade,
                                    uint8_t side, int64_t ts_recv);

/* Shows the arbiter a copy that tw_trade_progress_take left to the caller. */
void tw_trade_progress_show(const tw_trade_progress *progress, tw_arbiter *arbiter, uint8_t region,
                            const tw_venue_trade *trade, int64_t ts_recv);

/* Takes note that the caller has delivered this trade as the next one. */
void tw_trade_progress_advance(tw_trade_progress *progress, const tw_known_trade *trade);

/* Makes this id the one that is due. No id from there on counts as seen by any region. */
void tw_trade_progress_skip_to(tw_trade_progress *progress, int64_t id);

/* ---- The memory of recent trades ---- */

/* Moves the latest trades into this zeroed memory, whose `room` is a power of two. The caller
 * then frees the old memory. */
void tw_trade_progress_move(tw_trade_progress *progress, tw_known_trade *known, size_t room);

/* Returns true each time that the ids have gone half-way round the memory. */
static inline bool tw_trade_progress_is_half_way(const tw_trade_progress *progress) {
    return !((uint64_t)progress->next & progress->known_mask >> 1);
}

/* A trade that is too far behind to fit is not remembered. */
void tw_trade_progress_remember(tw_trade_progress *progress, const tw_known_trade *trade);

/* Returns NULL if no delivered trade is remembered under this id. */
const tw_known_trade *tw_trade_progress_recall(const tw_trade_progress *progress, int64_t id);

/* Returns true if a trade below `end_id` has had one copy, and another of these regions may yet
 * bring a second. */
bool tw_trade_progress_awaits_copies(const tw_trade_progress *progress, int64_t end_id,
                                     uint32_t regions);

/* Returns a recent trade under another id that has this time and digest, and that none of these
 * regions has brought; or NULL. The copy is very likely that trade, with a damaged id. */
const tw_known_trade *tw_trade_progress_find_twin(const tw_trade_progress *progress,
                                                  const tw_known_trade *copy);

/* ---- Comparing copies ---- */

/* Equal sides give equal codes, whatever the case of their letters. */
static inline uint8_t tw_trade_side_code(tw_name side) {
    uint8_t code = 0;
    for (size_t index = 0; index < side.length; index++)
        code = (uint8_t)(code * 31 + (side.text[index] | 0x20));
    return code;
}

/* Equal values give equal digests, however they are spelled. Returns false if the price or the
 * size is not a number. */
bool tw_trade_digest(const tw_venue_trade *trade, uint8_t side, uint32_t *digest);

/* Returns true if the times are equal, or one is the other in whole microseconds, milliseconds or
 * seconds. Neither may be negative. */
bool tw_trade_times_agree(int64_t one_ns, int64_t other_ns);

#endif
