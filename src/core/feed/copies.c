/* What a first-copy channel remembers of the bytes that it granted: the checksums of each session's
 * lowest numbers, and of the latest others that took the slow way. They show a copy that differs
 * from the first, and a copy whose twin was granted in another session. */
#include "feed/sessions.h"

/* Returns 0 if the number is not remembered. */
static uint32_t recall(const tw_feed_session *session, uint64_t number) {
    const tw_copy *copy = &session->copies[number % TW_COPIES_REMEMBERED];
    if (number < TW_NEAR)
        return session->ledger.opening[number];
    return copy->number == number ? copy->checksum : 0;
}

static void remember(tw_feed_session *session, uint64_t number, uint32_t checksum) {
    if (number < TW_NEAR)
        session->ledger.opening[number] = checksum;
    else
        session->copies[number % TW_COPIES_REMEMBERED] = (tw_copy){number, checksum};
}

/* Whether the session had passed the packet's numbers before the packet was sent. */
static bool is_sent_too_late(const tw_feed_lane *lane, const tw_feed_session *session,
                             const tw_packet *packet) {
    uint64_t last_ns = 0;
    for (uint32_t line = 0; line < lane->line_count; line++)
        last_ns = tw_max(last_ns, session->courses[line].top.send_ns);
    return last_ns && packet->send_ns > tw_max(last_ns, session->first_send_ns) &&
           tw_packet_end(packet) <= tw_feed_session_sure_end(lane, session);
}

static bool repeats_reset(const tw_feed_lane *lane, const tw_feed_session *session,
                          const tw_packet *packet) {
    if (!session->ledger.opening[1] || !tw_repeats_reset(&session->ledger, packet))
        return false;
    for (const tw_course *course = session->courses; course < session->courses + lane->line_count;
         course++)
        if (course->top.end > tw_packet_end(packet) && tw_is_sent_after(packet, course->top))
            return false;
    return true;
}

tw_likeness tw_copies_compare(const tw_feed_lane *lane, const tw_feed_session *session,
                              const tw_packet *packet) {
    tw_likeness likeness = TW_NOT_REMEMBERED;
    size_t offset = tw_first_unit(lane->framing);
    for (uint64_t number = packet->first; number < tw_packet_end(packet); number++) {
        uint32_t checksum = tw_checksum_unit(lane->framing, packet, &offset),
                 known = recall(session, number);
        if (known && known != checksum)
            return repeats_reset(lane, session, packet) ? TW_NOT_REMEMBERED : TW_OTHER_BYTES;
        likeness = known ? TW_SAME_BYTES : likeness;
    }
    return likeness;
}

/* Each session may open with the same messages. So equal bytes say little once a session has
 * outgrown its lowest numbers, or if the packet was sent after that session had passed them. */
bool tw_feed_session_may_have_twin(const tw_feed_lane *lane, const tw_feed_session *session,
                                   const tw_packet *packet) {
    return (packet->first >= TW_NEAR || tw_feed_session_sure_end(lane, session) < TW_NEAR) &&
           !is_sent_too_late(lane, session, packet);
}

/* Around a restart, true or false, two copies of a message may be placed in different sessions. */
static bool is_granted_elsewhere(const tw_feed_lane *lane, const tw_feed_session *session,
                                 const tw_packet *packet, uint64_t number, uint32_t checksum) {
    for (const tw_feed_session *other = lane->session_slots;
         other < lane->session_slots + lane->session_count; other++)
        if (other != session && other->state != TW_FEED_SESSION_UNUSED &&
            tw_same_id(other->id, session->id) && recall(other, number) == checksum &&
            tw_feed_session_may_have_twin(lane, other, packet))
            return true;
    return false;
}

uint32_t tw_copies_note(const tw_feed_line *line, tw_feed_session *session,
                        const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    if (repeats_reset(line->lane, session, packet))
        return 0;
    if (packet->marks_reset && !session->ledger.opening[1])
        session->ledger.reset_send_ns = packet->send_ns;
    uint32_t conflicts = 0;
    size_t offset = tw_first_unit(line->framing);
    for (uint64_t number = packet->first; number < tw_packet_end(packet); number++) {
        uint32_t checksum = tw_checksum_unit(line->framing, packet, &offset);
        uint32_t known = recall(session, number);
        conflicts += known && known != checksum;
        if (known)
            continue;
        remember(session, number, checksum);
        /* It is taken without a verdict, so it is neither granted again nor called missing. */
        if (is_granted_elsewhere(line->lane, session, packet, number, checksum))
            tw_sequence_observe(session->sequence, number, arrival->ts_recv);
    }
    return conflicts;
}
