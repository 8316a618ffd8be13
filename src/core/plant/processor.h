/* The processor of one partition: a relay handler's rows go in, and VWAP values come out.
 *
 * Its figures follow from the partition's messages alone, the time included, so two processors that
 * have had the same messages hold the same. It has no I/O. One thread at a time.
 *
 *   processor.c  applies rows
 *   values.c     finds what has changed, and writes it as JSON
 *   snapshot.c   saves and restores it, for a peer */
#ifndef TW_PLANT_PROCESSOR_H
#define TW_PLANT_PROCESSOR_H

#include "base/histogram.h"
#include "relay/sender.h"
#include "tickweave/handler.h"
#include "tickweave/vwap.h"
#include "venues/relay/wire.h"

#define TW_KEPT_CHECKPOINTS 16
#define TW_LONGEST_VALUE 2048 /* as JSON, without its partition's name */

/* A place in a partition's stream. Sessions sort in order of time, and zeros are none. */
typedef struct tw_stream_place {
    char session[16];
    uint64_t seq;
} tw_stream_place;

/* Of two processors whose digests differ, the one with fewer trades, or else with more missing, has
 * the worse state. */
typedef struct tw_checkpoint {
    tw_stream_place place;
    uint64_t digest, trades, missing;
} tw_checkpoint;

/* Beside the Vwap and the symbols, all that decides what the next message does. No padding. */
typedef struct tw_processor_state {
    tw_stream_place place;
    uint32_t id_count;
    uint16_t has_open_gap, is_stale_upstream;
    uint64_t trades, missing; /* unlike the counters, these come with a snapshot */
    int64_t gap_start_ns;
    /* A restarted loader may fetch its exchange's session again. So each source's trades count only
     * after the last that the old loader brought. */
    int64_t last_trade_ns[TW_RELAY_MOST_SOURCES], counted_through_ns[TW_RELAY_MOST_SOURCES];
} tw_processor_state;

typedef struct tw_processor_symbol {
    double display_factor;
    uint64_t published; /* a hash of the value last given out */
    bool has_traded, is_touched;
    bool is_doubted; /* its feed or its loader was lost, and it has not been heard of since */
} tw_processor_symbol;

typedef struct tw_processor_counters {
    uint64_t trades, quotes, repeated, unnamed, refused;
    uint64_t late; /* the Vwap counts these, so only tw_processor_read_counters gives them */
    uint64_t gaps, missing, upstream_gaps, restarts;
} tw_processor_counters;

/* What a restart of the loader cost: the event times between which trades may be missing. */
typedef struct tw_restart {
    tw_stream_place last;
    int64_t start_ns, end_ns; /* the end is TW_NULL until the new loader tells the time */
} tw_restart;

typedef struct tw_processor_config {
    uint32_t max_symbols, window_count;
    uint32_t window_seconds[TW_VWAP_MAX_WINDOWS];
} tw_processor_config;

typedef struct tw_processor {
    tw_processor_config config;
    tw_vwap *vwap;
    tw_processor_state state;
    uint32_t *symbols_after;      /* by the loader's id: the Vwap's symbol + 1, or 0 */
    tw_processor_symbol *symbols; /* by the Vwap's */
    uint32_t row_session;
    bool is_behind_snapshot; /* the rows are of a session before the state's */
    uint64_t marks;          /* rises whenever any symbol's figures may have changed untouched */
    uint64_t swept;          /* a hash of the marks, the second and staleness, at the last sweep */
    bool sweeps;
    tw_processor_counters counters;
    uint64_t inherited_late; /* of the Vwap's count, what came with a snapshot */
    tw_restart restart;
    uint64_t checkpoint_count;
    tw_checkpoint checkpoints[TW_KEPT_CHECKPOINTS];
    tw_histogram delay; /* from the loader's receipt */
} tw_processor;

/* The memory must be zeros. The Vwap must be fresh, and of the same settings. */
size_t tw_processor_size(const tw_processor_config *config);
tw_processor *tw_processor_init(void *memory, const tw_processor_config *config, tw_vwap *vwap);

/* For a relay handler's `rows` callback. */
void tw_processor_take(tw_processor *processor, const tw_handler *handler, const tw_row *rows,
                       size_t count, int64_t now_ns);

/* Whether its messages leave it in doubt: it has had none, the loader says that an exchange is
 * behind, or the lines have yet to reach its snapshot's session. */
bool tw_processor_is_stale(const tw_processor *processor);
void tw_processor_read_counters(const tw_processor *processor, tw_processor_counters *counters);

/* ---- Values ---- */

typedef struct tw_symbol_value {
    uint32_t symbol;
    bool is_stale;
    tw_name name; /* lasts as long as the Vwap */
    tw_stream_place place;
    int64_t ts_event;
    double display_factor;
    tw_vwap_figure figures[1 + TW_VWAP_MAX_WINDOWS]; /* since the open, then each window */
} tw_symbol_value;

/* Looks at up to `room` symbols from `*next` on, and returns how many of them have changed since
 * they were last given. `*next` is 0 to begin, and again when there are no more. */
size_t tw_processor_collect(tw_processor *processor, bool is_behind, uint32_t *next,
                            tw_symbol_value *values, size_t room);

/* `partition` is JSON already. Any thread may call it. */
size_t tw_symbol_value_write(const tw_symbol_value *value, const tw_processor_config *config,
                             tw_name partition, char *text);

/* ---- Snapshots ---- */

/* It writes only if there is room, and returns the size. */
size_t tw_processor_save(tw_processor *processor, uint8_t *bytes, size_t room);

/* Into a fresh one, whose handler has had no packet. After a failure it may only be thrown away. */
tw_status tw_processor_restore(tw_processor *processor, tw_handler *handler, const uint8_t *bytes,
                               size_t length);

#endif
