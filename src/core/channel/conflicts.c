/* Two different messages under one number. Where something shows which is true, the other copy is
 * dropped. Otherwise the first is delivered, and the sink is told of the conflict after that. */
#include "channel/state.h"

/* How many held packets are searched for the copy that a better one should replace. */
enum {
    MOST_SEARCHED = 4096
};

static void report(tw_engine *engine, const tw_session *session, tw_conflict *conflict) {
    conflict->session = session->label;
    conflict->ordinal = session->ordinal;
    if (engine->config.sink.conflict)
        engine->config.sink.conflict(engine->config.sink.context, conflict);
}

void tw_conflicts_flush(tw_engine *engine) {
    const tw_session *session = engine->conflicted;
    engine->conflicted = NULL;
    if (session)
        report(engine, session, &engine->conflict);
}

/* Neighbouring numbers are reported together. */
static void add(tw_engine *engine, const tw_session *session, uint64_t number, int64_t first_ns,
                int64_t ts_recv) {
    tw_conflict *conflict = &engine->conflict;
    if (engine->conflicted != session || conflict->last + 1 != number) {
        tw_conflicts_flush(engine);
        engine->conflicted = session;
        *conflict = (tw_conflict){.first = number, .first_ns = first_ns, .ts_recv = ts_recv};
    }
    conflict->last = number;
    conflict->first_ns = first_ns < conflict->first_ns ? first_ns : conflict->first_ns;
}

/* Overwrites the held copy of a unit, if the true one has the same size. */
static bool replace_held(tw_engine *engine, const tw_session *session, uint64_t number,
                         const uint8_t *unit, size_t size) {
    const tw_framing *framing = engine->config.framing;
    tw_held *held = tw_hold_find(&engine->hold, session->ordinal, number, MOST_SEARCHED);
    if (!held || held->length == 0)
        return held != NULL;
    size_t offset = tw_first_unit(framing);
    for (uint64_t before = held->first; before < number; before++)
        offset += tw_message_size(framing, held->bytes + offset);
    if (size !=
        (framing->length_width ? tw_message_size(framing, held->bytes + offset) : held->length))
        return false;
    memcpy(held->bytes + offset, unit, size);
    return true;
}

static void hold_conflict(tw_session *session, uint64_t first, uint64_t end) {
    if (session->held_conflicts_end <= session->next)
        session->held_conflict_count = 0;
    session->held_conflicts_end = tw_max(session->held_conflicts_end, end);
    tw_range *last =
        &session->held_conflicts[session->held_conflict_count - (session->held_conflict_count > 0)];
    if (session->held_conflict_count == TW_HELD_CONFLICTS ||
        (session->held_conflict_count && first == last->first + last->count)) {
        end = tw_max(end, last->first + last->count);
        first = tw_min(first, last->first);
    } else {
        last = &session->held_conflicts[session->held_conflict_count++];
    }
    *last = (tw_range){first, end - first};
}

static bool is_held_conflict(const tw_session *session, uint64_t number) {
    for (uint32_t index = 0; index < session->held_conflict_count; index++)
        if (number - session->held_conflicts[index].first < session->held_conflicts[index].count)
            return true;
    return false;
}

static void flag_number(tw_engine *engine, tw_session *session, const tw_arrival *arrival,
                        uint64_t number, int64_t first_ns) {
    engine->counters.conflicts++;
    engine->finding.is_in_conflict |= arrival == engine->pushed;
    tw_engine_notify(engine, TW_NOTICE_CONFLICT, arrival, number);
    if (number < tw_release_floor(engine, session))
        add(engine, session, number, first_ns, arrival->ts_recv);
    else
        hold_conflict(session, number, number + 1);
}

static void flag(tw_engine *engine, tw_session *session, tw_record *record,
                 const tw_arrival *arrival) {
    record->conflicted = true;
    flag_number(engine, session, arrival, record->number_after - 1, record->first_ns);
}

bool tw_conflicts_compare_digest(tw_engine *engine, tw_session *session, const tw_arrival *arrival,
                                 uint64_t number, uint32_t checksum) {
    tw_likeness likeness = tw_digests_compare(&engine->digests, session->ordinal, number, checksum);
    if (likeness == TW_OTHER_BYTES && tw_engine_can_read(engine, &arrival->packet))
        flag_number(engine, session, arrival, number, session->opened_ns);
    return likeness != TW_NOT_REMEMBERED;
}

void tw_conflicts_flag(tw_engine *engine, tw_session *session, const tw_arrival *arrival,
                       uint64_t first) {
    for (uint64_t number = first; number < first + arrival->packet.count; number++) {
        tw_record *record = tw_ledger_find(&session->ledger, number);
        if (record && !record->conflicted && !tw_two_lines_agree(record))
            flag(engine, session, record, arrival);
    }
    tw_conflicts_flush(engine);
}

void tw_conflicts_note(tw_engine *engine, tw_session *session, const tw_arrival *arrival,
                       tw_record *record, size_t start, size_t end) {
    uint64_t number = record->number_after - 1;
    bool is_verified = arrival->checksum == TW_CHECKSUM_GOOD;
    bool is_held = number >= tw_release_floor(engine, session);
    size_t offset = start;
    uint32_t checksum = tw_checksum_unit(engine->config.framing, &arrival->packet, &offset);
    if (arrival->packet.first == session->by_line[arrival->line].top_first)
        session->ledger.rivals[number % TW_LEDGER_RIVALS] = checksum;
    /* A late number has every line's bit, and was never delivered. */
    if (tw_repeats_reset(&session->ledger, &arrival->packet) || record->lines == UINT16_MAX ||
        record->conflicted)
        return;
    if (is_verified && !record->is_verified && is_held &&
        replace_held(engine, session, number, arrival->packet.bytes + start, end - start)) {
        record->checksum = checksum;
        record->is_verified = true;
        if (number < TW_NEAR)
            session->ledger.opening[number] = record->checksum;
        return;
    }
    if (!is_verified && (record->is_verified || tw_two_lines_agree(record) ||
                         !tw_engine_can_read(engine, &arrival->packet))) {
        engine->counters.duplicates--;
        engine->counters.rejected++;
        tw_line_blame(engine, arrival->line);
        tw_engine_notify(engine, TW_NOTICE_REJECTED, arrival, number);
        return;
    }
    tw_line_distrust(engine, arrival->line);
    tw_line_distrust(engine, record->winner);
    if (arrival->packet.first == session->by_line[arrival->line].top_first &&
        arrival->line != record->winner)
        engine->histories[arrival->line].disputes_until_ns = engine->now_ns + TW_LONG_WAIT_NS;
    flag(engine, session, record, arrival);
}

void tw_conflicts_compare_only(tw_engine *engine, tw_session *session, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    size_t offset = tw_first_unit(engine->config.framing);
    bool was_compared = false;
    for (uint64_t number = packet->first; number < packet->first + packet->count; number++) {
        tw_record *record = tw_ledger_find(&session->ledger, number);
        size_t start = offset;
        uint32_t checksum = tw_checksum_unit(engine->config.framing, packet, &offset);
        was_compared |= record != NULL;
        ++*(record ? &engine->counters.duplicates : &engine->counters.rejected);
        if (record && checksum != record->checksum)
            tw_conflicts_note(engine, session, arrival, record, start, offset);
    }
    if (!was_compared)
        tw_engine_notify(engine, TW_NOTICE_REJECTED, arrival, packet->first);
    tw_conflicts_flush(engine);
}

void tw_conflicts_report_released(tw_engine *engine, tw_session *session, const tw_held *held) {
    uint64_t end = tw_min(held->first + held->count, session->held_conflicts_end);
    for (uint64_t number = held->first; number < end; number++) {
        const tw_record *record = tw_ledger_find(&session->ledger, number);
        if ((record ? record->conflicted : is_held_conflict(session, number)) ||
            (session->doubted_end && number >= session->doubted_first))
            add(engine, session, number, held->ts_recv, held->ts_recv);
    }
    tw_conflicts_flush(engine);
}

void tw_conflicts_doubt_from(tw_engine *engine, tw_session *session, uint64_t first) {
    first = tw_max(first, session->doubted_end);
    if (first >= session->all.frontier)
        return;
    session->doubted_first = session->doubted_end ? session->doubted_first : first;
    session->doubted_end = session->all.frontier;
    engine->counters.conflicts += tw_min(session->all.frontier - first, session->unique);
    if (session->started && first < session->next) {
        const tw_record *record = tw_ledger_find(&session->ledger, first);
        report(engine, session,
               &(tw_conflict){.first = first,
                              .last = tw_min(session->next, session->all.frontier) - 1,
                              .first_ns = record ? record->first_ns : session->opened_ns,
                              .ts_recv = engine->now_ns});
    }
    hold_conflict(session, first, session->all.frontier);
}
