/* When each region was last heard, in a way that one wild stamp cannot bend.
 *
 * A stamp further than the silence threshold from its region's last is only doubted: the region
 * may have been quiet. The next ordinary stamp from any region bears it out or shows it wild.
 *
 * One writer at a time; reading is wait-free. */
#ifndef TW_ARBITER_LIVENESS_H
#define TW_ARBITER_LIVENESS_H

#include "base/counter.h"
#include "tickweave/arbiter.h"

typedef struct tw_pulse {
    _Alignas(TW_ALIGNMENT) _Atomic int64_t
        believed_ns;            /* TW_NO_TIME until a second stamp bears out the first */
    _Atomic int64_t doubted_ns; /* TW_NO_TIME unless the latest stamp awaits confirmation */
    int64_t refuted_ns;         /* the last stamp found wild, in case the region's clock stepped */
    tw_counter wild_timestamps;
    _Atomic bool has_brought_stale;
} tw_pulse;

typedef struct tw_liveness {
    uint64_t threshold_ns;
    uint64_t usual_span_ns; /* the threshold, or 0 while any region is doubted */
    _Atomic int64_t latest_ns;
    uint32_t doubted_regions;
    tw_pulse pulses[TW_MAX_REGIONS];
} tw_liveness;

void tw_liveness_init(tw_liveness *liveness, int64_t threshold_ns);
void tw_liveness_note_unusual(tw_liveness *liveness, unsigned region, int64_t stamp_ns);

/* Fills in `status`, `last_receipt_ns` and `wild_timestamps`. */
void tw_liveness_read(const tw_liveness *liveness, unsigned region, int64_t now_ns,
                      tw_region_health *health);

TW_INLINE void tw_liveness_note(tw_liveness *liveness, unsigned region, int64_t stamp_ns) {
    tw_pulse *pulse = &liveness->pulses[region];
    int64_t believed_ns = TW_PEEK(pulse->believed_ns);
    uint64_t step_ns = (uint64_t)stamp_ns - (uint64_t)believed_ns;
    TW_POKE(liveness->latest_ns, stamp_ns);
    if (TW_LIKELY(step_ns < liveness->usual_span_ns))
        TW_POKE(pulse->believed_ns, stamp_ns);
    else if (TW_UNLIKELY(-step_ns >= liveness->usual_span_ns)) /* not just a little back */
        tw_liveness_note_unusual(liveness, region, stamp_ns);
}

/* A copy that is only a repeat, or is older than the TTL, shows no life. */
TW_INLINE void tw_liveness_note_stale(tw_liveness *liveness, unsigned region, int64_t stamp_ns) {
    TW_POKE(liveness->latest_ns, stamp_ns);
    TW_POKE(liveness->pulses[region].has_brought_stale, true);
}

#endif
