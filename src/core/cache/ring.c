#include "cache/ring.h"

void tw_ring_lay_out(tw_ring *ring, tw_layout *layout, uint32_t capacity, uint64_t seed) {
    uint64_t slot_count = tw_power_of_two(2 * (uint64_t)capacity);
    *ring = (tw_ring){.capacity = capacity,
                      .most_unlinked = tw_min(capacity, TW_RING_UNLINKED),
                      .slot_mask = slot_count - 1};
    ring->slots = tw_layout_take(layout, slot_count, sizeof *ring->slots);
    ring->entries = tw_layout_take(layout, capacity, sizeof *ring->entries);
    for (size_t index = 0; index < TW_COUNT_OF(ring->salts); index++)
        ring->salts[index] = tw_hash_salt(seed, index);
}

/* Writes every page now, so that no tick pays for a page fault later. */
void tw_ring_init(tw_ring *ring, int64_t ttl_ns) {
    ring->ttl_ns = ttl_ns;
    ring->head = ring->linked = TW_RING_FIRST_POSITION;
    ring->next = ring->entries;
    ring->end = ring->entries + ring->capacity;
    memset(ring->entries, 0, ring->capacity * sizeof *ring->entries);
    for (uint64_t slot = 0; slot <= ring->slot_mask; slot++)
        ring->slots[slot] = (uint32_t)(TW_RING_FIRST_POSITION - 1 - ring->capacity);
}

static void link_all(tw_ring *ring) {
    while (ring->linked != ring->head)
        tw_ring_link_one(ring);
}

/* Ages must rise along a chain, so the walk ends whatever a stale link holds. */
TW_INLINE tw_entry *walk(const tw_ring *ring, uint32_t link, const tw_tick *tick,
                         uint64_t greatest_age, tw_search *search) {
    for (uint32_t last_age = 0;;) {
        uint32_t age = (uint32_t)ring->head - link;
        if (age <= last_age || age > greatest_age)
            return NULL;
        tw_entry *entry = tw_ring_at_age(ring, age);
        if (tw_entry_matches(entry, tick)) {
            search->position = ring->head - age;
            if (tw_ring_inside_ttl(ring, entry, tick->receipt_ns))
                return entry;
            if (!search->expired)
                search->expired = entry;
        }
        last_age = age;
        link = entry->older;
    }
}

/* Only a signature's first entry can be filed in order, so any repeat of it is scattered. */
TW_INLINE tw_entry *walk_both(tw_ring *ring, const tw_tick *tick, uint32_t ordered_link,
                              uint64_t greatest_age, tw_search *search) {
    tw_search first = {0};
    tw_entry *twin = walk(ring, ordered_link, tick, greatest_age, &first);
    if (!twin || twin->superseded) {
        *search = (tw_search){0};
        tw_entry *later =
            walk(ring, *tw_ring_scattered_slot(ring, tick), tick, greatest_age, search);
        ring->scattered_searches++;
        if (later)
            return later;
        first.expired = search->expired ? search->expired : first.expired;
    }
    *search = first;
    return twin;
}

/* An entry that repeats a signature is linked at once by its caller, so a twin in the index is
 * always the newest, and unlinked entries matter only when the index has none. */
tw_entry *tw_ring_search(tw_ring *ring, const tw_tick *tick, const void *space, uint64_t oldest,
                         tw_search *search) {
    uint64_t greatest_age = tw_min(ring->head - oldest, ring->capacity);
    const uint32_t *ordered = tw_ring_ordered_slot(ring, tick, space);
    for (;; link_all(ring)) {
        tw_entry *twin = walk_both(ring, tick, *ordered, greatest_age, search);
        if (twin || ring->linked == ring->head)
            return twin;
    }
}
