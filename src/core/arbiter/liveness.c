#include "arbiter/liveness.h"

void tw_liveness_init(tw_liveness *liveness, int64_t threshold_ns) {
    liveness->threshold_ns = liveness->usual_span_ns = (uint64_t)threshold_ns;
    liveness->doubted_regions = 0;
    atomic_init(&liveness->latest_ns, TW_NO_TIME);
    for (unsigned region = 0; region < TW_MAX_REGIONS; region++) {
        tw_pulse *pulse = &liveness->pulses[region];
        atomic_init(&pulse->believed_ns, TW_NO_TIME);
        atomic_init(&pulse->doubted_ns, TW_NO_TIME);
        atomic_init(&pulse->wild_timestamps, 0);
        atomic_init(&pulse->has_brought_stale, false);
        pulse->refuted_ns = TW_NO_TIME;
    }
}

static bool is_near(const tw_liveness *liveness, int64_t known_ns, int64_t stamp_ns) {
    return known_ns != TW_NO_TIME &&
           tw_distance((uint64_t)known_ns, (uint64_t)stamp_ns) <= liveness->threshold_ns;
}

static bool is_far_ahead(const tw_liveness *liveness, int64_t stamp_ns, int64_t reference_ns) {
    return stamp_ns > reference_ns && !is_near(liveness, stamp_ns, reference_ns);
}

/* A doubted stamp is wild if it went backwards, or lies far ahead of one that arrived after it. */
static void settle(tw_liveness *liveness, unsigned region, int64_t confirming_ns) {
    tw_pulse *pulse = &liveness->pulses[region];
    int64_t doubted_ns = TW_PEEK(pulse->doubted_ns);
    if (doubted_ns < TW_PEEK(pulse->believed_ns) ||
        is_far_ahead(liveness, doubted_ns, confirming_ns)) {
        pulse->refuted_ns = doubted_ns;
        tw_counter_add(&pulse->wild_timestamps, 1);
    } else {
        TW_POKE(pulse->believed_ns, doubted_ns);
    }
    /* Release pairs with the acquire in tw_liveness_read: whoever sees the doubt gone also sees
     * the stamp believed. */
    atomic_store_explicit(&pulse->doubted_ns, TW_NO_TIME, memory_order_release);
    liveness->doubted_regions &= ~(UINT32_C(1) << region);
}

/* Two stamps in a row that agree are the region's clock, wherever it has moved to. */
static bool note_own_stamp(tw_liveness *liveness, unsigned region, int64_t stamp_ns) {
    tw_pulse *pulse = &liveness->pulses[region];
    int64_t doubted_ns = TW_PEEK(pulse->doubted_ns);
    if (is_near(liveness, doubted_ns, stamp_ns))
        TW_POKE(pulse->believed_ns, doubted_ns);
    else if (is_near(liveness, pulse->refuted_ns, stamp_ns))
        TW_POKE(pulse->believed_ns, stamp_ns);
    if (doubted_ns != TW_NO_TIME)
        settle(liveness, region, stamp_ns);
    pulse->refuted_ns = TW_NO_TIME;

    int64_t believed_ns = TW_PEEK(pulse->believed_ns);
    if (is_near(liveness, believed_ns, stamp_ns)) {
        TW_POKE(pulse->believed_ns, tw_later(believed_ns, stamp_ns));
        return true;
    }
    TW_POKE(pulse->doubted_ns, stamp_ns);
    liveness->doubted_regions |= UINT32_C(1) << region;
    return false;
}

void tw_liveness_note_unusual(tw_liveness *liveness, unsigned region, int64_t stamp_ns) {
    if (note_own_stamp(liveness, region, stamp_ns))
        while (liveness->doubted_regions)
            settle(liveness, (unsigned)__builtin_ctz(liveness->doubted_regions), stamp_ns);
    liveness->usual_span_ns = liveness->doubted_regions ? 0 : liveness->threshold_ns;
}

void tw_liveness_read(const tw_liveness *liveness, unsigned region, int64_t now_ns,
                      tw_region_health *health) {
    const tw_pulse *pulse = &liveness->pulses[region];
    /* Acquire pairs with the release in settle. */
    int64_t doubted_ns = atomic_load_explicit(&pulse->doubted_ns, memory_order_acquire);
    int64_t last_ns = TW_PEEK(pulse->believed_ns);
    health->wild_timestamps = TW_PEEK(pulse->wild_timestamps);
    bool heard = last_ns != TW_NO_TIME || doubted_ns != TW_NO_TIME || health->wild_timestamps ||
                 TW_PEEK(pulse->has_brought_stale);
    if (doubted_ns > last_ns &&
        (last_ns == TW_NO_TIME || !is_far_ahead(liveness, doubted_ns, now_ns)))
        last_ns = doubted_ns;
    health->last_receipt_ns = last_ns;
    health->status = is_near(liveness, last_ns, now_ns) ? TW_REGION_ACTIVE
                     : heard                            ? TW_REGION_SILENT
                                                        : TW_REGION_NEVER_SEEN;
}
