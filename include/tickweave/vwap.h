/* VWAP for many symbols: since the open, and rolling over one-second buckets. docs/vwap.md
 * describes how it behaves.
 *
 * It is driven by event time and uses only integers, so its figures follow from the calls that
 * changed it and from nothing else: not from reading it, nor from saving and restoring it.
 *
 * Threads. One thread at a time, for reading too. */
#ifndef TICKWEAVE_VWAP_H
#define TICKWEAVE_VWAP_H

#include "tickweave/row.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_VWAP_MAX_WINDOWS 8
#define TW_VWAP_MAX_WINDOW_SECONDS 86400
#define TW_VWAP_MAX_SYMBOLS 16000000
#define TW_VWAP_MAX_KEPT_TRADES 1000000000
#define TW_VWAP_SINCE_OPEN UINT32_MAX

/* The start of 1971. An earlier time is refused, since it is in some unit other than nanoseconds.
 */
#define TW_VWAP_EARLIEST_NS 31536000000000000

/* The kinds of cross, as bits for `excluded_conditions`. */
#define TW_VWAP_OPENING_CROSS (1u << 24)
#define TW_VWAP_CLOSING_CROSS (1u << 25)
#define TW_VWAP_HALT_CROSS (1u << 26)
#define TW_VWAP_INTRADAY_CROSS (1u << 27)

typedef struct tw_vwap tw_vwap;

/* A zero takes the default. Nothing in it need outlive tw_vwap_init. */
typedef struct tw_vwap_config {
    uint32_t window_count; /* one, of 300 seconds */
    uint32_t window_seconds[TW_VWAP_MAX_WINDOWS];
    uint32_t max_symbols; /* 1,000,000 */
    uint64_t kept_trades; /* how many of the latest can be cancelled or corrected: 1,000,000 */
    uint32_t excluded_conditions;  /* TW_CONDITION bits: a trade with any of them does not count */
    const int64_t *session_starts; /* rising; event time that reaches one starts a session */
    size_t session_start_count;
    tw_allocator allocator;    /* the heap by default */
    uint32_t max_jump_seconds; /* how far one trade may move the time: the longest window + 1,800 */
    bool notices_late_join; /* a first time that is after its session's start then leaves a gap */
} tw_vwap_config;

typedef struct tw_vwap_trade {
    int64_t ts_event, price, size;
    uint64_t id;
    uint32_t symbol;
    uint8_t venue;
    bool has_id;
    bool is_excluded; /* it moves the time and can be cancelled, but is in no sum */
} tw_vwap_trade;

typedef struct tw_vwap_figure {
    uint64_t notional_low; /* price x size at 1e-9: the halves of a signed 128-bit sum */
    int64_t notional_high;
    int64_t volume;
    bool is_complete;
} tw_vwap_figure;

typedef struct tw_vwap_counters {
    uint64_t trades;     /* offered, whether or not they counted */
    uint64_t excluded;   /* by their conditions */
    uint64_t late;       /* too late for the longest window */
    uint64_t wild_times; /* ahead of the rest, and not borne out */
    uint64_t refused; /* trades and amendments with a bad value, or for which there was no room */
    uint64_t cancels, corrections; /* applied */
    uint64_t unknown_ids, ambiguous_corrections;
    uint64_t kept_trades;
    uint64_t bucket_bytes; /* the most that the buckets have needed */
    uint64_t repeats;      /* rows with TW_FLAG(RESENT) that were left out */
} tw_vwap_counters;

/* 0 if a setting is out of range. `memory` must be zeros. It is a few megabytes at most, plus the
 * session starts; more symbols and trades than it holds take memory from the allocator. */
size_t tw_vwap_size(const tw_vwap_config *config);
tw_status tw_vwap_init(void *memory, size_t size, const tw_vwap_config *config, tw_vwap **vwap);
void tw_vwap_destroy(tw_vwap *vwap);

/* Symbols are numbered from 0 as they are opened. One that never trades costs little more than its
 * name. A name that tw_vwap_symbol_name returns is valid as long as the Vwap. */
tw_status tw_vwap_open_symbol(tw_vwap *vwap, tw_name name, uint32_t *symbol);
uint32_t tw_vwap_find_symbol(const tw_vwap *vwap, tw_name name); /* or TW_NO_SYMBOL */
uint32_t tw_vwap_symbol_count(const tw_vwap *vwap);
tw_name tw_vwap_symbol_name(const tw_vwap *vwap, uint32_t symbol);

/* Returns TW_INVALID_ARGUMENT for a symbol that is not open, a negative size or an impossible time;
 * TW_OUT_OF_RANGE if the symbol's volume would pass 2^63 - 1; or TW_NO_MEMORY. A trade that is
 * refused clears its symbol's `is_complete`. */
tw_status tw_vwap_add(tw_vwap *vwap, const tw_vwap_trade *trade);

/* Adds every trade that it can, and returns the first failure, with its index in `failed` unless
 * that is null. Unless `prices` is null, each trade writes there its symbol's VWAP in currency
 * units, NaN with no volume: since the open, then for each window. */
tw_status tw_vwap_add_batch(tw_vwap *vwap, const tw_vwap_trade *trades, size_t count,
                            double *prices, size_t *failed);

/* These return how many kept trades they changed, or a status as above. A cancel takes back every
 * match, and a correction needs exactly one. With 0 they clear the symbol's `is_complete`. */
int tw_vwap_cancel(tw_vwap *vwap, uint32_t symbol, uint8_t venue, uint64_t id);
int tw_vwap_correct(tw_vwap *vwap, uint32_t symbol, uint8_t venue, uint64_t id, int64_t price,
                    int64_t size);

/* The id of a trade that is known by text: the number that it spells, or else a 64-bit digest. */
uint64_t tw_vwap_id_from_text(tw_name text);

/* Takes any row of a handler. `symbol` is this Vwap's number for the row's symbol, or TW_NO_SYMBOL
 * if the row has none. `venue` keeps apart the trade ids and the gaps of different feeds.
 *
 * A trade is added, cancelled or corrected. One that cannot be applied (a null price, an unknown
 * id, no room) clears that symbol's `is_complete`, whatever this returns. One with TW_FLAG(RESENT)
 * is applied only if it has not been seen before.
 *
 * A gap of any reason is marked over its event times. If it has no end, it lasts until the next
 * row of that venue or, if it names a symbol, of that symbol. Other rows do nothing else. */
tw_status tw_vwap_apply_row(tw_vwap *vwap, uint32_t symbol, uint8_t venue, const tw_row *row);

/* Event time has come this far, which is trusted. The time never goes back before it. */
tw_status tw_vwap_advance(tw_vwap *vwap, int64_t ts_event);

/* Advances, and empties the sums since the open; the windows roll on. The present session's own
 * start changes nothing, and an earlier one is TW_OUT_OF_RANGE. */
tw_status tw_vwap_start_session(tw_vwap *vwap, int64_t ts_event);

/* TW_NO_TIME before there is any. While it rests on one trade alone, the next two can overrule
 * it, and it then goes back. */
int64_t tw_vwap_time(const tw_vwap *vwap);

/* Trades between these times, both included, may be missing. With TW_NO_SYMBOL it is so for every
 * symbol, even one that is yet to be opened, and takes constant time. It does not move the time.
 * With an `end_ns` of TW_NULL the gap lasts until the next trade of the symbol, or of any symbol.
 */
tw_status tw_vwap_mark_gap(tw_vwap *vwap, uint32_t symbol, int64_t start_ns, int64_t end_ns);

/* `window` is an index into the settings' windows, or TW_VWAP_SINCE_OPEN. TW_NO_SYMBOL reads
 * as a symbol that is yet to be opened. */
tw_status tw_vwap_read(const tw_vwap *vwap, uint32_t symbol, uint32_t window,
                       tw_vwap_figure *figure);
void tw_vwap_read_counters(const tw_vwap *vwap, tw_vwap_counters *counters);

/* A hash of every symbol's name and figures, of the time, and of how many trades are kept. It does
 * not depend on the symbols' numbers, nor on those that were only opened. */
uint64_t tw_vwap_digest(const tw_vwap *vwap);

/* The whole state, with the symbols' numbers, in a versioned form with a checksum. Saving writes
 * only if it fits, and returns the size. Restoring needs a fresh one; it returns TW_DAMAGED,
 * TW_NO_MEMORY, or TW_INVALID_ARGUMENT for other settings, and then that one may only be destroyed.
 */
size_t tw_vwap_save(tw_vwap *vwap, uint8_t *bytes, size_t room);
tw_status tw_vwap_restore(tw_vwap *vwap, const uint8_t *bytes, size_t length);

#ifdef __cplusplus
}
#endif
#endif
