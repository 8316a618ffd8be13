/* The latest trades that have ids, kept so that they can be cancelled or corrected.
 *
 * They lie in a ring in order of arrival, and are known by position. An index slot holds the newest
 * position of its chain and each trade links to an older one, so nothing is ever deleted: a chain
 * ends where it leaves the ring. A slot is only prefetched on arrival, and is written with the rest
 * of a run.
 *
 * The ring starts small, and grows each time that it fills until it can hold `capacity` trades. If
 * there is no memory for that, it stays as it is and holds fewer. */
#ifndef TW_VWAP_KEPT_H
#define TW_VWAP_KEPT_H

#include "base/hash.h"
#include "base/memory.h"
#include "tickweave/vwap.h"

#define TW_NO_POSITION UINT64_MAX

/* The symbol of a trade whose own has been freed. Such a trade counts as cancelled. */
#define TW_FREED_SYMBOL ((UINT32_C(1) << 24) - 1)

enum {
    TW_KEPT_RUN = 64
};

typedef struct tw_kept_trade {
    int64_t ts_event, price, size;
    uint64_t id;
    uint32_t owner;     /* the symbol and the venue */
    uint32_t link : 30; /* how far back the chain's next trade is; 0 if there is none */
    uint32_t is_excluded : 1, is_cancelled : 1;
} tw_kept_trade;

typedef struct tw_kept {
    tw_kept_trade *ring;
    uint32_t *slots; /* the low half of a position */
    uint64_t mask, capacity, salt;
    uint64_t end, indexed_end;
    void *grown; /* the ring and its slots, once they have outgrown the caller's memory */
    tw_allocator allocator;
} tw_kept;

void tw_kept_lay_out(tw_kept *kept, tw_layout *layout, uint64_t capacity, tw_allocator allocator,
                     uint64_t seed);
void tw_kept_destroy(tw_kept *kept);
void tw_kept_index(tw_kept *kept);

/* Indexes a run of trades, and grows the ring if that run has filled it. */
void tw_kept_end_run(tw_kept *kept);

/* Makes room for this many trades in a ring that has not wrapped. False if there is no memory. */
bool tw_kept_reserve(tw_kept *kept, uint64_t count);

/* Gives each trade its symbol's new number, which is TW_NO_SYMBOL if that has been freed. */
void tw_kept_renumber(tw_kept *kept, const uint32_t *numbers);

/* These two walk the chain that such a trade would be in, newest first, to TW_NO_POSITION. The
 * chain holds other trades too, and may hold cancelled ones. */
uint64_t tw_kept_chain_start(tw_kept *kept, uint32_t owner, uint64_t id);
uint64_t tw_kept_chain_next(const tw_kept *kept, uint64_t position);

/* The position of the newest such trade that is not cancelled, or TW_NO_POSITION. */
uint64_t tw_kept_find(tw_kept *kept, uint32_t owner, uint64_t id);

/* The same for the next older one with the owner and id of that at `position`. */
uint64_t tw_kept_find_older(tw_kept *kept, uint64_t position);

TW_INLINE uint32_t tw_kept_owner(uint32_t symbol, uint8_t venue) {
    return symbol << 8 | venue;
}

TW_INLINE uint32_t tw_kept_symbol(const tw_kept_trade *trade) {
    return trade->owner >> 8;
}

TW_INLINE uint64_t tw_kept_count(const tw_kept *kept) {
    return tw_min(kept->end, kept->capacity);
}

/* The position of the oldest trade that the ring really holds. */
TW_INLINE uint64_t tw_kept_oldest(const tw_kept *kept) {
    return kept->end - tw_min(tw_kept_count(kept), kept->mask + 1);
}

TW_INLINE tw_kept_trade *tw_kept_at(const tw_kept *kept, uint64_t position) {
    return &kept->ring[position & kept->mask];
}

TW_INLINE uint32_t *tw_kept_slot(const tw_kept *kept, uint32_t owner, uint64_t id) {
    uint64_t hash = tw_hash_mix(id ^ kept->salt, TW_HASH_ODD_A * (2 * (uint64_t)owner + 1));
    return &kept->slots[hash & kept->mask];
}

TW_INLINE void tw_kept_push(tw_kept *kept, const tw_vwap_trade *trade) {
    __builtin_prefetch(tw_kept_slot(kept, tw_kept_owner(trade->symbol, trade->venue), trade->id),
                       1);
    __builtin_prefetch(tw_kept_at(kept, kept->end + TW_KEPT_RUN), 1);
    *tw_kept_at(kept, kept->end) = (tw_kept_trade){trade->ts_event,
                                                   trade->price,
                                                   trade->size,
                                                   trade->id,
                                                   tw_kept_owner(trade->symbol, trade->venue),
                                                   .is_excluded = trade->is_excluded};
    if (TW_UNLIKELY(++kept->end % TW_KEPT_RUN == 0))
        tw_kept_end_run(kept);
}

#endif
