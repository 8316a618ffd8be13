/* A merged capture holds one copy of each number, so reading it could not find a conflict again.
 * Each conflict is therefore written as a mark, and a mark that is read is reported as a conflict.
 *
 * A session with no id is labelled by its place in the input, which changes when more files are
 * read. So a mark finds its session by the packet that it follows. */
#include "audit/steps.h"

typedef struct waiting_mark {
    tw_conflict_mark mark;
    int64_t ts_recv;
    uint64_t offset;
    uint32_t input;
} waiting_mark;

static const char *session_before(const tw_delivered *delivered, uint64_t sessions_back) {
    size_t latest = delivered->sessions.count - 1;
    return ((tw_session_label *)delivered->sessions.items)[latest - tw_min(sessions_back, latest)];
}

void tw_marks_write(const tw_channel *channel, const tw_conflict *conflict) {
    const tw_delivered *delivered = &channel->delivered;
    uint64_t back = 0;
    while (back < delivered->sessions.count &&
           strcmp(session_before(delivered, back), conflict->session) != 0)
        back++;
    if (back == delivered->sessions.count)
        return; /* the output holds nothing of that session */
    tw_conflict_mark mark = {.stream = channel->first_route->stream,
                             .first = conflict->first,
                             .last = conflict->last,
                             .follows = delivered->last,
                             .sessions_back = back,
                             .found_ns = conflict->ts_recv};
    tw_conflict_mark_write(channel->audit->writer, channel->first_route->flow->envelope, mark,
                           delivered->ts_recv);
}

void tw_marks_take(tw_audit *audit, const tw_parcel *parcel, const uint8_t *bytes) {
    waiting_mark read = {
        .ts_recv = parcel->ts_recv, .offset = parcel->offset, .input = parcel->flow->input};
    memcpy(&read.mark, bytes, sizeof read.mark);
    tw_name stream = {(const char *)&read.mark.stream, sizeof read.mark.stream};
    uint32_t route = tw_names_find(&audit->route_names, parcel->flow->id, stream);
    tw_channel *channel = route == TW_NO_NAME ? NULL : audit->routes[route].channel;
    if (!channel)
        return;
    waiting_mark *added = tw_vector_append(&channel->marks, &audit->config.allocator, sizeof read);
    if (!added) {
        tw_audit_fail(audit, TW_NO_MEMORY, NULL, NULL);
        return;
    }
    *added = read;
    tw_marks_report(channel, false);
}

/* Whether every number that the engine has received has been delivered or dropped. */
static bool holds_nothing(const tw_channel *channel) {
    const tw_engine_counters *counters = tw_engine_read_counters(channel->engine);
    uint64_t received = 0;
    for (uint32_t line = 0; line < counters->line_count; line++)
        received += counters->lines[line].received;
    return received <=
           channel->delivered.count + counters->duplicates + counters->late + counters->rejected;
}

static void report(tw_channel *channel, const waiting_mark *waiting) {
    const tw_conflict_mark *mark = &waiting->mark;
    tw_notice_tally *notices = &channel->notices[TW_NOTICE_CONFLICT];
    tw_conflict conflict = {.session = session_before(&channel->delivered, mark->sessions_back),
                            .first = mark->first,
                            .last = mark->last,
                            .ts_recv = mark->found_ns};
    if (!tw_channel_report_conflict(channel, &conflict))
        return;
    channel->marked += mark->last - mark->first + 1;
    if (notices->tally.count == 0) {
        notices->first_number = mark->first;
        notices->first_input = waiting->input;
    }
    tw_tally_add(&notices->tally, waiting->offset);
}

/* If another input brought the packet before a mark first, that packet has another time. The mark
 * then waits until the engine holds nothing. */
void tw_marks_report(tw_channel *channel, bool is_end) {
    const tw_delivered *delivered = &channel->delivered;
    const waiting_mark *marks = channel->marks.items;
    if (delivered->sessions.count == 0)
        return;
    for (; channel->marks_done < channel->marks.count; channel->marks_done++) {
        const waiting_mark *next = &marks[channel->marks_done];
        bool follows = next->mark.follows == delivered->last && next->ts_recv == delivered->ts_recv;
        if (!follows && !is_end && !holds_nothing(channel))
            return;
        report(channel, next);
    }
    channel->marks.count = channel->marks_done = 0;
}
