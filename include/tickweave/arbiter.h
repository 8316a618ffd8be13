/* The arbiter: the first copy of each tick wins, whichever region brings it.
 *
 * Threads. Any number of threads may call any function at once. Functions marked "Locks" hold one
 * short lock; a waiter spins briefly and then sleeps, so it does not burn its time slice behind a
 * descheduled holder. Functions marked "Wait-free" take no lock and delay nobody. Nothing
 * allocates for a tick. docs/arbiter.md describes how ticks are judged. */
#ifndef TICKWEAVE_ARBITER_H
#define TICKWEAVE_ARBITER_H

#include "tickweave/base.h"
#include "tickweave/tick.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_MAX_REGIONS 32
#define TW_UNKNOWN_REGION 255
#define TW_MAX_SIGNATURES 1000000000
#define TW_MAX_SYMBOLS 16000000
#define TW_MAX_WIN_RATE_WINDOW 1000000

/* A sequence id further than this beyond the highest one is believed only once another joins it. */
#define TW_ARBITER_JUMP 65536

typedef struct tw_arbiter tw_arbiter;

typedef struct tw_arbiter_config {
    int64_t ttl_ns;
    int64_t silence_threshold_ns;
    uint32_t max_signatures;
    uint32_t max_symbols; /* each stream, channel, session and symbol within them takes one */
    uint32_t win_rate_window;
    uint64_t seed; /* varies the hashes, so that no fixed input is always slow */
    /* Each region needs 8 bytes for each of `max_symbols`. With an allocator they are taken as a
     * region is opened; without one, the arbiter's memory has room for 32 regions. */
    tw_allocator allocator;
} tw_arbiter_config;

/* The bytes an arbiter needs, or 0 if a setting is out of range. */
size_t tw_arbiter_size(const tw_arbiter_config *config);

/* How many leading bytes of that hold the signatures. Init writes them all, and they gain most
 * from huge pages. The rest is touched only as names arrive. */
size_t tw_arbiter_cache_size(const tw_arbiter_config *config);

/* Builds an arbiter in `memory`, which need not be zeroed. */
tw_status tw_arbiter_init(void *memory, size_t size, const tw_arbiter_config *config,
                          tw_arbiter **arbiter);

/* Releases what the allocator gave. With no allocator, it is enough to free the memory. */
void tw_arbiter_destroy(tw_arbiter *arbiter);

/* ---- Names ---- */

/* Only `symbol` is required. With a channel, its symbols share one sequence space. */
typedef struct tw_series_name {
    tw_name symbol, stream, channel, session;
} tw_series_name;

/* Gives each name its region id, adding all the new ones or none. Locks. */
tw_status tw_arbiter_open_regions(tw_arbiter *arbiter, const tw_name *names, size_t count,
                                  uint8_t *regions);

/* Gives the id for ticks of this series, adding it if it is new. The id stays valid even after its
 * session has ended, which that of tw_arbiter_ingest_named does not. Locks. */
tw_status tw_arbiter_open_series(tw_arbiter *arbiter, const tw_series_name *name, uint32_t *series);

/* Declares that a stream's ids skip by design, so that a skip is no gap. Call it before the
 * stream's first tick. A null name means ticks with no stream. Locks. */
tw_status tw_arbiter_declare_non_consecutive(tw_arbiter *arbiter, tw_name stream);

/* While there are more holds than releases, a reset keeps series ids valid. Locks. */
void tw_arbiter_hold_series(tw_arbiter *arbiter);
void tw_arbiter_release_series(tw_arbiter *arbiter);

/* ---- Ticks ---- */

typedef enum tw_outcome {
    TW_FIRST_ARRIVAL = 0,
    TW_CROSS_REGION_DUPLICATE = 1,
    TW_SAME_REGION_DUPLICATE = 2,
    TW_CONFLICT =
        3 /* not emitted: another region's tick, which differs, was emitted under its id */
} tw_outcome;

/* For a duplicate whose twin has left the cache, `first_region` is TW_UNKNOWN_REGION. For that and
 * for a conflict, `lag_ns` is TW_NO_TIME. */
typedef struct tw_verdict {
    int64_t lag_ns;           /* this copy's stamp minus the emitted copy's; negative if inverted */
    uint64_t gap;             /* ids skipped just before this first arrival */
    uint32_t earlier_regions; /* a bit for each region that had already brought the tick */
    uint8_t outcome;
    uint8_t first_region;
    uint8_t out_of_order; /* a first arrival below the highest id emitted */
    uint8_t is_conflict;  /* a different tick was emitted under this id, whatever the outcome */
} tw_verdict;

/* Judges one copy. Returns its tw_outcome, or TW_INVALID_ARGUMENT for an unknown region or series
 * or a negative time. `verdict` may be null. Locks. */
int tw_arbiter_ingest(tw_arbiter *arbiter, const tw_tick *tick, tw_verdict *verdict);

/* The same, looking up the region and the series by name, and writing their ids into `tick`. */
int tw_arbiter_ingest_named(tw_arbiter *arbiter, const tw_name *region, const tw_series_name *name,
                            tw_tick *tick, tw_verdict *verdict);

/* Judges copies in order, taking the lock once for every few hundred. Returns how many it judged,
 * which is short of `count` only if that tick is invalid. `verdicts` may be null. */
size_t tw_arbiter_ingest_batch(tw_arbiter *arbiter, const tw_tick *ticks, size_t count,
                               uint8_t *outcomes, tw_verdict *verdicts);

/* Notes that a quiet region is alive. Locks. */
tw_status tw_arbiter_heartbeat(tw_arbiter *arbiter, uint8_t region, int64_t receipt_ns);

/* Forgets the signatures and continuity of a channel, a symbol, a symbol in a channel or, with two
 * null names, of everything. Telemetry stays. Forgetting everything also clears `saturated` and,
 * unless they are held, frees all series ids. Locks, for a time that grows with the names. */
void tw_arbiter_reset(tw_arbiter *arbiter, tw_name channel, tw_name symbol);

/* ---- Health ---- */

typedef struct tw_region_health {
    tw_region_status status;
    int64_t last_receipt_ns; /* the latest believable stamp, or TW_NO_TIME */
    uint64_t first_arrivals;
    uint64_t cross_region_duplicates;
    uint64_t same_region_duplicates;
    uint64_t inverted_arrivals;
    uint64_t wild_timestamps;
} tw_region_health;

typedef struct tw_arbiter_counters {
    int64_t latest_receipt_ns; /* the stamp of the last copy or heartbeat, or TW_NO_TIME */
    uint64_t first_arrivals;
    uint64_t capacity_evictions;
    uint64_t expired_repeats; /* ticks emitted again because their twin had outlived the TTL */
    uint64_t gaps;
    uint64_t missing; /* ids that those gaps skipped */
    uint64_t out_of_order;
    uint64_t retracted_jumps;
    bool saturated;
    uint64_t conflicts; /* copies that differ from the tick that was emitted under their id */
    uint64_t restarts;  /* numberings that started again */
} tw_arbiter_counters;

/* Wait-free. Each figure is one that was true during the call. Region ids run from 0 to one less
 * than the count, and a name stays valid as long as the arbiter. */
uint32_t tw_arbiter_region_count(const tw_arbiter *arbiter);
tw_name tw_arbiter_region_name(const tw_arbiter *arbiter, uint8_t region);
tw_status tw_arbiter_region_health(const tw_arbiter *arbiter, uint8_t region, int64_t now_ns,
                                   tw_region_health *health);
void tw_arbiter_read_counters(const tw_arbiter *arbiter, tw_arbiter_counters *counters);

/* Each region's wins among the last `win_rate_window` first arrivals. Wait-free. */
void tw_arbiter_rolling_wins(const tw_arbiter *arbiter, uint32_t wins[TW_MAX_REGIONS]);

/* How far a region's copies came behind the emitted ones. `buckets` is null or has room for
 * TW_HISTOGRAM_BUCKETS. Returns the number of non-empty buckets, or a status. Wait-free. */
int tw_arbiter_region_lag(const tw_arbiter *arbiter, uint8_t region, tw_durations *lag,
                          tw_bucket *buckets);

/* How far the expired repeats came behind their twins. Wait-free. */
void tw_arbiter_expired_lag(const tw_arbiter *arbiter, tw_durations *lag);

/* The time that the last `count` signatures took to arrive, or TW_NO_TIME if there are not that
 * many. One wild stamp does not move it. Wait-free. */
int64_t tw_arbiter_time_to_fill(const tw_arbiter *arbiter, uint32_t count);

/* The signatures inside the TTL at `now_ns`. Reads the whole cache. Wait-free. */
uint32_t tw_arbiter_count_live(const tw_arbiter *arbiter, int64_t now_ns);

#ifdef __cplusplus
}
#endif
#endif
