/* The short path, for the two usual packets: the next one, and a plain duplicate of a recent one.
 *
 * It is open while the channel is steady: one session is being delivered, and nothing is held,
 * awaited or in doubt. It keeps the engine's counters as the long way would. The tracker, and what
 * only the long way reads, catch up when it closes. Any other packet is left untouched, and so is a
 * duplicate that differs from the first copy, so the long way finds every conflict. */
#ifndef TW_CHANNEL_SHORT_PATH_H
#define TW_CHANNEL_SHORT_PATH_H

#include "channel/state.h"

typedef enum tw_short_outcome {
    TW_SHORT_REFUSED, /* give it to tw_engine_push_slowly */
    TW_SHORT_NEXT,    /* it counts as delivered, so the caller must now deliver it */
    TW_SHORT_DUPLICATE
} tw_short_outcome;

/* What a packet in its line's turn changes, whether it is new or not. */
TW_INLINE void tw_short_path_advance_line(tw_engine *engine, tw_progress *progress,
                                          const tw_arrival *arrival, int64_t now_ns) {
    tw_line_counters *line = &engine->counters.lines[arrival->line];
    line->alive_ns = engine->now_ns = tw_later(engine->now_ns, now_ns);
    line->received += arrival->packet.count;
    line->distinct += arrival->packet.count;
    tw_progress_take(progress, &arrival->packet);
}

TW_INLINE void tw_short_path_record_next(tw_engine *engine, const tw_framing *units,
                                         tw_session *session, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    uint64_t end = packet->first + packet->count;
    size_t offset = tw_first_unit(units);
    for (uint64_t number = packet->first; number < end; number++)
        tw_ledger_write_newest(&session->ledger, number, tw_checksum_unit(units, packet, &offset),
                               arrival);
    tw_progress_take(&session->all, packet);
    engine->counters.lines[arrival->line].wins += packet->count;
    engine->counters.unique += packet->count;
    engine->counters.fresh_ns = engine->now_ns;
    session->next = end;
}

/* Returns the record of the packet's first number, if this is the second copy of each number, with
 * the same bytes as the first, and the first copies all came together and no later. */
TW_INLINE tw_record *tw_short_path_match(const tw_framing *units, const tw_session *session,
                                         const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    tw_record *first = tw_ledger_find(&session->ledger, packet->first);
    size_t offset = tw_first_unit(units);
    if (!first || first->runner_up_ns != INT64_MAX || first->lines >> arrival->line & 1 ||
        tw_record_is_beaten(first, arrival) ||
        first->checksum != tw_checksum_unit(units, packet, &offset))
        return NULL;
    for (uint64_t index = 1; index < packet->count; index++) {
        const tw_record *record = tw_ledger_find(&session->ledger, packet->first + index);
        if (TW_UNLIKELY(!record || record->checksum != tw_checksum_unit(units, packet, &offset) ||
                        record->first_ns != first->first_ns || record->lines != first->lines))
            return NULL;
    }
    return first;
}

TW_INLINE void tw_short_path_record_duplicate(tw_engine *engine, tw_session *session,
                                              const tw_record *first, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    for (uint64_t index = 0; index < packet->count; index++) {
        tw_record *record = tw_ledger_slot(&session->ledger, packet->first + index);
        record->lines |= (uint16_t)(1u << arrival->line);
        record->runner_up_ns = arrival->ts_recv;
    }
    session->all.packets++;
    engine->counters.duplicates += packet->count;
    tw_histogram_record_many(engine->counters.lines[first->winner].lead,
                             arrival->ts_recv - first->first_ns, packet->count);
}

TW_INLINE bool tw_short_path_is_in_turn(const tw_session *session, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    return packet->kind == TW_PACKET_DATA && arrival->checksum != TW_CHECKSUM_BAD &&
           packet->first == session->by_line[arrival->line].frontier &&
           tw_same_id(packet->session, session->id) && packet->send_ns >= session->first_send_ns;
}

/* ---- For a line on which the path is open ----
 * `units` is the engine's framing, or a constant with the same layout; see inlined.h. An arrival's
 * `ts_recv` must not be negative. No `finding` is set. */

/* Whether the line has brought the last number that was delivered. Its next packet should then be
 * new, and otherwise a duplicate. */
TW_INLINE bool tw_short_path_is_in_lead(const tw_engine *engine, uint32_t line) {
    return engine->releasing->by_line[line].frontier == engine->releasing->next;
}

/* For a line that is in the lead. If it returns true, the caller must deliver the packet. */
TW_INLINE bool tw_short_path_take_next(tw_engine *engine, const tw_framing *units,
                                       const tw_arrival *arrival, int64_t now_ns) {
    tw_session *session = engine->releasing;
    const tw_packet *packet = &arrival->packet;
    if (TW_UNLIKELY(!tw_short_path_is_in_turn(session, arrival) ||
                    packet->first + packet->count >= engine->short_path.end ||
                    !tw_engine_can_read(engine, packet)))
        return false;
    tw_short_path_advance_line(engine, &session->by_line[arrival->line], arrival, now_ns);
    tw_short_path_record_next(engine, units, session, arrival);
    return true;
}

TW_INLINE bool tw_short_path_take_duplicate(tw_engine *engine, const tw_framing *units,
                                            const tw_arrival *arrival, int64_t now_ns) {
    tw_session *session = engine->releasing;
    const tw_record *first;
    if (TW_UNLIKELY(!tw_short_path_is_in_turn(session, arrival) ||
                    !(first = tw_short_path_match(units, session, arrival))))
        return false;
    tw_short_path_record_duplicate(engine, session, first, arrival);
    tw_short_path_advance_line(engine, &session->by_line[arrival->line], arrival, now_ns);
    return true;
}

/* ---- For any line that exists ---- */

TW_INLINE tw_short_outcome tw_short_path_push(tw_engine *engine, const tw_framing *units,
                                              const tw_arrival *arrival, int64_t now_ns) {
    if (TW_UNLIKELY(!(engine->short_path.lines >> arrival->line & 1)))
        return TW_SHORT_REFUSED;
    if (tw_short_path_is_in_lead(engine, arrival->line))
        return tw_short_path_take_next(engine, units, arrival, now_ns) ? TW_SHORT_NEXT
                                                                       : TW_SHORT_REFUSED;
    return tw_short_path_take_duplicate(engine, units, arrival, now_ns) ? TW_SHORT_DUPLICATE
                                                                        : TW_SHORT_REFUSED;
}

/* What the engine would give its sink for a packet that was TW_SHORT_NEXT. */
TW_INLINE tw_delivery tw_short_path_delivery(const tw_engine *engine, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    return (tw_delivery){packet->bytes,    packet->length, packet->first,           packet->count,
                         arrival->ts_recv, engine->now_ns, engine->releasing->label};
}

/* As tw_engine_push, for a packet that the short path has refused. */
tw_status tw_engine_push_slowly(tw_engine *engine, tw_arrival *arrival, int64_t now_ns);

#endif
