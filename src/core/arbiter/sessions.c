/* Adding series, and freeing those of sessions that have ended.
 *
 * A session has ended once two newer ones of its channel exist, none of its ticks is inside the
 * TTL, and every region that serves the channel has been heard in a newer one. A region that has
 * died would keep every session for ever, so that last condition is waived when the table is half
 * full. The table is swept each time that it has doubled, which costs a constant for each name. */
#include "arbiter/state.h"

enum {
    NEWEST_SESSIONS_KEPT = 2,
    FEWEST_NAMES_TO_SWEEP = 1024
};

static tw_series *session_above(const tw_series_table *table, uint32_t node) {
    for (; node != TW_NO_NAME; node = tw_series_parent(table, node))
        if (tw_series_level(table, node) == TW_LEVEL_SESSION)
            return &table->nodes[node];
    return NULL;
}

/* The earliest of the last few stamps, so that one wild stamp ends no session. */
static int64_t steady_time(const tw_ring *ring, uint64_t count) {
    int64_t now_ns = TW_PEEK(tw_ring_at_age(ring, 1)->receipt_ns);
    for (uint64_t age = 2; age <= tw_min(count, 3); age++) {
        int64_t stamp_ns = TW_PEEK(tw_ring_at_age(ring, age)->receipt_ns);
        now_ns = stamp_ns < now_ns ? stamp_ns : now_ns;
    }
    return now_ns;
}

/* Entries lie in order of arrival, so the walk ends after a run of them that have expired. */
static void mark_busy_sessions(tw_arbiter *arbiter) {
    const tw_ring *ring = &arbiter->ring;
    uint64_t count = tw_min(ring->head - TW_PEEK(arbiter->series.oldest_position), ring->capacity);
    int64_t now_ns = steady_time(ring, count);
    for (uint64_t age = 1, expired = 0; age <= count && expired < FEWEST_NAMES_TO_SWEEP; age++) {
        const tw_entry *entry = tw_ring_at_age(ring, age);
        expired = tw_ring_inside_ttl(ring, entry, now_ns) ? 0 : expired + 1;
        if (expired || !tw_arbiter_remembers(arbiter, entry, ring->head - age))
            continue;
        tw_series *session = session_above(&arbiter->series, tw_entry_series(entry));
        if (session)
            session->must_stay = true;
    }
}

static void survey_sessions(tw_arbiter *arbiter) {
    tw_series_table *table = &arbiter->series;
    for (uint32_t node = 0; node < table->names.count; node++) {
        table->nodes[node].must_stay = false;
        table->nodes[node].regions_heard = 0;
    }
    for (uint32_t node = 0; node < table->names.count; node++) {
        tw_series *session = table->nodes[node].is_free ? NULL : session_above(table, node);
        if (!session)
            continue;
        session->must_stay |= table->nodes[node].is_pinned;
        for (uint32_t region = 0; region < arbiter->region_names.count; region++)
            session->regions_heard |=
                (uint32_t)(arbiter->regions[region].progress[node] != TW_NO_PROGRESS) << region;
    }
    mark_busy_sessions(arbiter);
}

/* `newest` heads the list of one channel's sessions. */
static void choose_sessions_to_keep(tw_series_table *table, uint32_t newest) {
    bool waits_for_regions = tw_series_count(table) < table->names.capacity / 2;
    uint32_t serving = 0, moved_on = 0, rank = 0;
    for (uint32_t node = newest; node != TW_NO_NAME; node = table->nodes[node].older_session)
        serving |= table->nodes[node].regions_heard;
    for (uint32_t node = newest; node != TW_NO_NAME; node = table->nodes[node].older_session) {
        tw_series *session = &table->nodes[node];
        session->must_stay |=
            rank++ < NEWEST_SESSIONS_KEPT || (waits_for_regions && (serving & ~moved_on));
        moved_on |= session->regions_heard;
    }
}

static bool has_ended(const tw_series_table *table, uint32_t node) {
    const tw_series *session = session_above(table, node);
    return session && !session->must_stay;
}

void tw_arbiter_sweep_if_due(tw_arbiter *arbiter) {
    tw_series_table *table = &arbiter->series;
    uint32_t count = tw_series_count(table), capacity = table->names.capacity;
    uint64_t due = tw_min(tw_max(2 * (uint64_t)table->count_after_sweep, FEWEST_NAMES_TO_SWEEP),
                          ((uint64_t)table->count_after_sweep + capacity) / 2);
    if (table->batches || !table->has_new_session || count < due)
        return;
    survey_sessions(arbiter);
    choose_sessions_to_keep(table, table->newest_session);
    for (uint32_t node = 0; node < table->names.count; node++)
        if (!table->nodes[node].is_free)
            choose_sessions_to_keep(table, table->nodes[node].newest_session);
    tw_series_remove_where(table, has_ended, arbiter->ring.head);
    table->count_after_sweep = tw_series_count(table);
    table->has_new_session = false;
}

void tw_arbiter_forget_progress(tw_arbiter *arbiter, uint32_t node) {
    for (uint32_t region = 0; region < arbiter->region_names.count; region++)
        arbiter->regions[region].progress[node] = TW_NO_PROGRESS;
}

tw_status tw_arbiter_add_series(tw_arbiter *arbiter, const tw_series_name *name, uint32_t *id) {
    tw_arbiter_sweep_if_due(arbiter);
    uint32_t born = arbiter->series.born;
    tw_status status = tw_series_add(&arbiter->series, name, arbiter->ring.head, id);
    uint32_t added = status == TW_OK ? arbiter->series.born - born : 0;
    for (uint32_t node = *id; added--; node = tw_series_parent(&arbiter->series, node))
        tw_arbiter_forget_progress(arbiter, node);
    return status;
}
