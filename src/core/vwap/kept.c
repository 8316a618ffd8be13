#include "vwap/kept.h"

#define LINK_MASK ((UINT32_C(1) << 30) - 1)

_Static_assert(TW_VWAP_MAX_KEPT_TRADES <= LINK_MASK, "a link must reach across the ring");
_Static_assert(TW_VWAP_MAX_SYMBOLS <= 1 << 24, "a symbol and a venue share 32 bits");
_Static_assert(sizeof(tw_kept_trade) == 40, "docs/vwap.md states this size");

void tw_kept_lay_out(tw_kept *kept, tw_layout *layout, uint64_t capacity, uint64_t seed) {
    uint64_t places = tw_power_of_two(capacity);
    *kept = (tw_kept){.mask = places - 1, .capacity = capacity, .salt = tw_hash_salt(seed, 2)};
    kept->ring = tw_layout_take(layout, places, sizeof *kept->ring);
    kept->slots = tw_layout_take(layout, places, sizeof *kept->slots);
}

TW_INLINE uint32_t *slot_of(const tw_kept *kept, uint32_t owner, uint64_t id) {
    uint64_t hash = tw_hash_mix(id ^ kept->salt, TW_HASH_ODD_A * (2 * (uint64_t)owner + 1));
    return &kept->slots[hash & kept->mask];
}

/* A slot that is unused, or 2^32 trades old, may lead into another's chain. That does no harm:
 * links only go back, and every trade is compared in full. */
void tw_kept_index(tw_kept *kept) {
    const tw_kept table = *kept;
    uint64_t position = tw_max(table.indexed_end, table.end - tw_kept_count(&table));
    for (; position < table.end; position++) {
        tw_kept_trade *trade = tw_kept_at(&table, position);
        uint32_t *slot = slot_of(&table, trade->owner, trade->id);
        trade->link = (uint32_t)tw_min((uint32_t)position - *slot, LINK_MASK) & LINK_MASK;
        *slot = (uint32_t)position;
    }
    kept->indexed_end = table.end;
}

/* Follows a chain from the trade that lies `step` before `position`. */
static uint64_t follow(const tw_kept *kept, uint64_t position, uint64_t step, uint32_t owner,
                       uint64_t id) {
    uint64_t oldest = kept->end - tw_kept_count(kept);
    while (step != 0 && step <= position - oldest) {
        const tw_kept_trade *trade = tw_kept_at(kept, position -= step);
        if (trade->id == id && trade->owner == owner && !trade->is_cancelled)
            return position;
        step = trade->link;
    }
    return TW_NO_POSITION;
}

uint64_t tw_kept_find(tw_kept *kept, uint32_t owner, uint64_t id) {
    tw_kept_index(kept);
    return follow(kept, kept->end, (uint32_t)kept->end - *slot_of(kept, owner, id), owner, id);
}

uint64_t tw_kept_find_older(const tw_kept *kept, uint64_t position) {
    const tw_kept_trade *trade = tw_kept_at(kept, position);
    return follow(kept, position, trade->link, trade->owner, trade->id);
}
