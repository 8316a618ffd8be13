/* A packet that would skip numbers, or start a session, may only be corrupt; believing it would
 * silence what comes after it. So it waits here until a second packet agrees with it, or its own
 * line carries on without it. A skip loses no time by this, since it could not be released yet. */
#include "channel/state.h"

/* A packet whose very bytes the session has is most likely a stray copy, and goes sooner. */
enum {
    CONTRADICTIONS_TO_DISMISS = 256,
    CONTRADICTIONS_TO_DISMISS_COPY = 16
};

void tw_engine_reject(tw_engine *engine, const tw_arrival *arrival) {
    engine->counters.rejected += arrival->packet.count;
    tw_engine_notify(engine, TW_NOTICE_REJECTED, arrival, arrival->packet.first);
}

static void believe(tw_engine *engine, const tw_arrival *arrival, tw_placement placement) {
    if (tw_opens_session(placement))
        placement.session = tw_session_open(engine, &arrival->packet);
    tw_session_admit(engine, placement.session, arrival);
}

/* What only looked like a restart is a repeat, a conflict or a very late fill. */
static void dismiss(tw_engine *engine, const tw_arrival *arrival, tw_placement placement) {
    if (placement.doubt == TW_DOUBT_RESTART && arrival->packet.first >= placement.session->lowest)
        tw_session_admit(engine, placement.session, arrival);
    else
        tw_engine_reject(engine, arrival);
}

/* Any line can fill the hole before a skip, but only its own can contradict the rest. */
static void note_suspect_lines(tw_engine *engine) {
    engine->suspect_lines = 0;
    for (uint32_t index = 0; index < engine->suspect_count; index++) {
        const tw_suspect *suspect = &engine->suspects[index];
        engine->suspect_lines |=
            suspect->is_skip ? UINT16_MAX : (uint16_t)(1u << suspect->arrival.line);
    }
}

static tw_placement place_suspect(const tw_engine *engine, uint32_t index) {
    return tw_place(&engine->live, &engine->suspects[index].arrival);
}

static void resolve(tw_engine *engine, uint32_t index, bool stands) {
    tw_arrival arrival = engine->suspects[index].arrival;
    tw_placement placement = place_suspect(engine, index);
    engine->waiting_since_ns = engine->suspects[index].since_ns;
    memmove(&engine->suspects[index], &engine->suspects[index + 1],
            (--engine->suspect_count - index) * sizeof *engine->suspects);
    note_suspect_lines(engine);
    (stands ? believe : dismiss)(engine, &arrival, placement);
    engine->waiting_since_ns = engine->now_ns;
    engine->taken_rooms &=
        ~(1u << (arrival.packet.bytes - engine->suspect_rooms) / TW_MAX_DATAGRAM);
}

/* ---- Evidence ---- */

/* Another line brought these very bytes under the number that this line was due to bring. */
static bool is_renumbered_copy(const tw_engine *engine, const tw_session *session,
                               const tw_suspect *suspect) {
    return tw_session_compare(&engine->live, session, &suspect->arrival.packet, suspect->due) ==
           TW_SAME_BYTES;
}

/* The same, before there is a session to compare with: the other copy is a suspect too. */
static bool is_renumbered_opening(const tw_engine *engine, const tw_suspect *suspect) {
    const tw_packet *packet = &suspect->arrival.packet;
    for (uint32_t index = 0; index < engine->suspect_count && packet->count; index++) {
        const tw_arrival *other = &engine->suspects[index].arrival;
        if (other->line != suspect->arrival.line && other->packet.count &&
            other->packet.first > packet->first + TW_NEAR &&
            tw_checksum_first_unit(engine->config.framing, &other->packet) ==
                tw_checksum_first_unit(engine->config.framing, packet))
            return true;
    }
    return false;
}

static bool is_plain_copy(const tw_engine *engine, tw_placement placement,
                          const tw_packet *packet) {
    return placement.doubt == TW_DOUBT_RESTART &&
           tw_session_compare(&engine->live, placement.session, packet, packet->first) ==
               TW_SAME_BYTES;
}

/* A skip is contradicted when its line goes back to lower numbers; the rest, when their line
 * carries on. */
static void note_contradictions(tw_engine *engine, const tw_arrival *arrival, tw_doubt doubt) {
    for (uint32_t index = 0; index < engine->suspect_count && arrival->packet.count; index++) {
        tw_suspect *suspect = &engine->suspects[index];
        if (suspect->arrival.line == arrival->line)
            suspect->contradictions += suspect->is_skip
                                           ? arrival->packet.first <= suspect->arrival.packet.first
                                           : doubt == TW_NO_DOUBT || doubt == TW_DOUBT_SKIP;
    }
}

/* ---- Settling without a witness ---- */

static bool stands_alone(const tw_engine *engine, const tw_suspect *suspect) {
    const tw_packet *packet = &suspect->arrival.packet;
    tw_placement placement = tw_place(&engine->live, &suspect->arrival);
    switch (placement.doubt) {
    case TW_NO_DOUBT:
        return true;
    case TW_DOUBT_SKIP:
        return suspect->contradictions <= TW_REORDER_DEPTH &&
               !(engine->has_ended && is_renumbered_copy(engine, placement.session, suspect));
    case TW_DOUBT_JUMP:
        return suspect->contradictions == 0 && suspect->unique == engine->counters.unique &&
               !is_renumbered_copy(engine, placement.session, suspect);
    case TW_DOUBT_RESTART:
        return suspect->contradictions == 0 && packet->first <= TW_NEAR &&
               !is_plain_copy(engine, placement, packet);
    case TW_DOUBT_NEW_ID:
        break;
    }
    return suspect->contradictions == 0;
}

/* No more evidence can be waited for, so it is believed unless something speaks against it. */
static void settle(tw_engine *engine, uint32_t index) {
    uint64_t unique = engine->counters.unique;
    resolve(engine, index, stands_alone(engine, &engine->suspects[index]));
    /* Believing an earlier suspect does not speak against the later ones. */
    for (; index < engine->suspect_count; index++)
        engine->suspects[index].unique += engine->counters.unique - unique;
}

/* A number must be passed, not merely reached, if there is any sign that it is corrupt: the true
 * packet of that number then comes first. */
static bool is_cleared(const tw_engine *engine, const tw_suspect *suspect, tw_placement placement,
                       bool jumps_were_confirmed) {
    const tw_session *session = placement.session;
    uint64_t first = suspect->arrival.packet.first;
    if (placement.doubt != TW_NO_DOUBT)
        return !suspect->is_skip && placement.doubt == TW_DOUBT_SKIP && jumps_were_confirmed &&
               suspect->contradictions == 0;
    if (first < tw_max(session->all.frontier, session->announced))
        return first + TW_NEAR >= session->lowest || !session->started;
    if (!suspect->is_skip)
        return jumps_were_confirmed;
    return (suspect->contradictions == 0 || session->next == first) &&
           !is_renumbered_copy(engine, session, suspect);
}

static void admit_cleared(tw_engine *engine, bool jumps_were_confirmed) {
    for (uint32_t index = 0; index < engine->suspect_count; index++) {
        const tw_suspect *suspect = &engine->suspects[index];
        tw_placement placement = place_suspect(engine, index);
        bool stands = is_cleared(engine, suspect, placement, jumps_were_confirmed);
        if (stands ||
            suspect->contradictions >= (is_plain_copy(engine, placement, &suspect->arrival.packet)
                                            ? CONTRADICTIONS_TO_DISMISS_COPY
                                            : CONTRADICTIONS_TO_DISMISS)) {
            resolve(engine, index, stands);
            index = UINT32_MAX; /* it may have cleared an earlier one, so start again */
        }
    }
}

/* ---- Settling by a witness ---- */

/* A copy of the same corrupt packet proves nothing, but a repeated heartbeat does. */
static bool agrees(const tw_suspect *suspect, const tw_packet *witness, tw_doubt doubt) {
    const tw_packet *packet = &suspect->arrival.packet;
    bool is_copy = packet->first == witness->first && packet->count && witness->count;
    if (doubt == TW_DOUBT_SKIP ? witness->first < packet->first + packet->count
                               : doubt == TW_DOUBT_JUMP && suspect->contradictions)
        return false;
    return tw_same_id(packet->session, witness->session) && !is_copy &&
           witness->first <= packet->first + packet->count + TW_NEAR &&
           packet->first <= witness->first + witness->count + TW_NEAR;
}

/* The oldest that agrees; but of two skips to one number, the later is the true one. */
static bool find_agreeing(const tw_engine *engine, const tw_arrival *witness, tw_doubt doubt,
                          uint32_t *index) {
    for (uint32_t tried = 0; tried < engine->suspect_count; tried++) {
        *index = doubt == TW_DOUBT_SKIP ? engine->suspect_count - 1 - tried : tried;
        if (agrees(&engine->suspects[*index], &witness->packet, doubt) &&
            place_suspect(engine, *index).doubt == doubt)
            return true;
    }
    return false;
}

/* Earlier, lower packets of the same session were steps on the way, and go first. So do the last
 * skips of a session that is about to end. */
static void confirm(tw_engine *engine, uint32_t confirmed) {
    bool opens = tw_opens_session(place_suspect(engine, confirmed));
    for (uint32_t index = 0; index < engine->suspect_count;) {
        const tw_suspect *other = &engine->suspects[index];
        const tw_packet *packet = &engine->suspects[confirmed].arrival.packet;
        if (opens && other->is_skip && index != confirmed) {
            settle(engine, index);
        } else if (index < confirmed && other->contradictions == 0 &&
                   other->arrival.packet.first < packet->first &&
                   tw_same_id(other->arrival.packet.session, packet->session)) {
            resolve(engine, index, !is_renumbered_opening(engine, other));
        } else {
            index++;
            continue;
        }
        confirmed -= index < confirmed;
    }
    resolve(engine, confirmed, true);
    admit_cleared(engine, true);
}

static void keep(tw_engine *engine, const tw_arrival *arrival, tw_placement placement) {
    unsigned room = (unsigned)__builtin_ctz(~engine->taken_rooms);
    uint8_t *bytes = engine->suspect_rooms + (size_t)room * TW_MAX_DATAGRAM;
    engine->taken_rooms |= 1u << room;
    tw_suspect *suspect = &engine->suspects[engine->suspect_count++];
    *suspect = (tw_suspect){
        *arrival, .unique = engine->counters.unique, .since_ns = engine->now_ns,
        .is_skip = placement.doubt == TW_DOUBT_SKIP,
        .due = placement.session ? placement.session->by_line[arrival->line].frontier : 0};
    suspect->arrival.packet.bytes = memcpy(bytes, arrival->packet.bytes, arrival->packet.length);
    note_suspect_lines(engine);
}

void tw_suspects_screen(tw_engine *engine, const tw_arrival *arrival) {
    tw_placement placement = tw_place(&engine->live, arrival);
    uint32_t index;
    if (placement.doubt != TW_NO_DOUBT && find_agreeing(engine, arrival, placement.doubt, &index)) {
        confirm(engine, index);
        placement = tw_place(&engine->live, arrival);
        /* Having vouched for the suspect, it is not doubted on the same ground in turn. */
        if (placement.session && placement.doubt != TW_DOUBT_SKIP)
            placement.doubt = TW_NO_DOUBT;
    }
    if (placement.doubt != TW_NO_DOUBT && engine->suspect_count == TW_MAX_SUSPECTS) {
        settle(engine, 0);
        admit_cleared(engine, false);
        placement = tw_place(&engine->live, arrival);
    }
    note_contradictions(engine, arrival, placement.doubt);
    if (placement.doubt != TW_NO_DOUBT) {
        keep(engine, arrival, placement);
        return;
    }
    believe(engine, arrival, placement);
    admit_cleared(engine, false);
}

/* Silence is enough for a skip, or for the channel's very first packet. Anything else would silence
 * the channel if it were corrupt, so it needs at least the same bytes from another line. */
static bool can_settle_in_silence(const tw_engine *engine, const tw_suspect *suspect) {
    const tw_packet *packet = &suspect->arrival.packet;
    const tw_session *session = tw_place(&engine->live, &suspect->arrival).session;
    for (uint32_t index = 0; index < engine->suspect_count; index++) {
        const tw_arrival *other = &engine->suspects[index].arrival;
        if (other->line != suspect->arrival.line && other->packet.length == packet->length &&
            memcmp(other->packet.bytes, packet->bytes, packet->length) == 0)
            return suspect->contradictions == 0 || suspect->is_skip;
    }
    if (suspect->is_skip && session)
        return !is_renumbered_copy(engine, session, suspect);
    return !tw_engine_newest(engine);
}

void tw_suspects_settle_due(tw_engine *engine) {
    for (uint32_t index = 0; index < engine->suspect_count; index++) {
        const tw_suspect *suspect = &engine->suspects[index];
        if (tw_engine_has_waited(engine, suspect->since_ns) &&
            can_settle_in_silence(engine, suspect)) {
            settle(engine, index);
            admit_cleared(engine, false);
            index = UINT32_MAX; /* the list has changed, so start again */
        }
    }
}

void tw_suspects_settle_all(tw_engine *engine) {
    while (engine->suspect_count)
        settle(engine, 0);
}
