/* Keeps the account of what a slow consumer has missed: one gap row for the dropped records, and
 * the gap rows that were among them. */
#include "reactor_queues.h"
#include "venues/relay/wire.h"

static bool is_in_sequence(const tw_row *row) {
    return row->kind != TW_ROW_GAP || row->event != TW_GAP_CONFLICT;
}

static int64_t earlier_bound(int64_t left_ns, int64_t right_ns) {
    return left_ns < right_ns ? left_ns : right_ns; /* TW_NULL is the lowest */
}

static int64_t later_bound(int64_t left_ns, int64_t right_ns) {
    return left_ns == TW_NULL || right_ns == TW_NULL ? TW_NULL : tw_later(left_ns, right_ns);
}

/* Past the end of a session, the numbers no longer say how far it reaches. */
static void widen(tw_row *gap, const tw_row *other) {
    bool has_end = gap->span.last && other->span.last && gap->session == other->session;
    gap->seq = gap->session == other->session ? tw_min(gap->seq, other->seq) : gap->seq;
    gap->span.last = has_end ? tw_max(gap->span.last, other->span.last) : 0;
    gap->ts_event = earlier_bound(gap->ts_event, other->ts_event);
    gap->span.ts_event_end = later_bound(gap->span.ts_event_end, other->span.ts_event_end);
    gap->source = gap->source == other->source ? gap->source : TW_RELAY_OTHER_VENUE;
    gap->symbol = gap->symbol == other->symbol ? gap->symbol : TW_NO_SYMBOL;
}

/* Once TW_EXACT_GAPS are kept, each further one widens the last that has its reason. */
static void keep_gap(tw_drops *drops, const tw_row *gap) {
    for (uint32_t index = drops->gap_count; drops->gap_count >= TW_EXACT_GAPS && index--;) {
        if (drops->gaps[index].event == gap->event) {
            widen(&drops->gaps[index], gap);
            return;
        }
    }
    drops->gaps[drops->gap_count++] = *gap;
}

/* A snapshot's rows have no numbers of their own, and its times say nothing of what it replaces. */
static tw_row span_of(const tw_row *row) {
    bool is_snapshot = row->flags & TW_FLAG(SNAPSHOT), is_gap = row->kind == TW_ROW_GAP;
    uint64_t last = is_snapshot                               ? 0
                    : is_gap && row->event != TW_GAP_UPSTREAM ? row->span.last
                                                              : row->seq;
    return (tw_row){is_snapshot ? TW_NULL : row->ts_event,
                    row->ts_recv,
                    row->ts_proc,
                    row->seq,
                    .session = row->session,
                    .symbol = TW_NO_SYMBOL,
                    .channel = row->channel,
                    .event = TW_GAP_SLOW_CONSUMER,
                    .kind = TW_ROW_GAP,
                    .source = row->source,
                    .span = {last, .ts_event_end = is_snapshot ? TW_NULL
                                                   : is_gap    ? row->span.ts_event_end
                                                               : row->ts_event}};
}

void tw_drops_add(tw_drops *drops, const tw_row *rows, size_t count) {
    for (const tw_row *row = rows; row < rows + count; row++) {
        if (row->kind == TW_ROW_GAP)
            keep_gap(drops, row);
        if (!is_in_sequence(row))
            continue;
        tw_row span = span_of(row);
        uint64_t first = drops->has_span ? drops->span.seq : span.seq;
        if (drops->has_span)
            widen(&drops->span, &span);
        else
            drops->span = span;
        drops->span.seq = first;
        drops->has_span = true;
    }
}

void tw_drops_report(tw_drops *drops, tw_byte_ring *ring) {
    if (drops->has_span)
        tw_byte_ring_put(ring, &drops->span, sizeof(tw_row));
    tw_byte_ring_put(ring, drops->gaps, drops->gap_count * sizeof(tw_row));
    drops->has_span = false;
    drops->gap_count = 0;
}
