/* A packet that would move the channel far, or start a session, may only be corrupt; believing it
 * would silence everything after it. So it waits here until a second packet agrees with it, or its
 * own line carries on without it. */
#include "channel/state.h"

/* A packet whose very bytes the session already has is most likely a stray copy, and goes sooner.
 */
enum {
    CONTRADICTIONS_TO_DISMISS = 256,
    CONTRADICTIONS_TO_DISMISS_COPY = 16
};

void tw_engine_reject(tw_engine *engine, const tw_arrival *arrival) {
    engine->counters.rejected += arrival->packet.count;
    tw_engine_notify(engine, TW_NOTICE_REJECTED, arrival, arrival->packet.first);
}

static void believe(tw_engine *engine, const tw_arrival *arrival, tw_placement placement) {
    bool opens = placement.doubt == TW_DOUBT_NEW_ID || placement.doubt == TW_DOUBT_RESTART;
    tw_session *session = opens ? tw_session_open(engine, &arrival->packet) : placement.session;
    if (session)
        tw_session_admit(engine, session, arrival);
}

/* What only looked like a restart is a repeat, a conflict or a very late fill. */
static void dismiss(tw_engine *engine, const tw_arrival *arrival, tw_placement placement) {
    if (placement.doubt == TW_DOUBT_RESTART && arrival->packet.first >= placement.session->lowest)
        tw_session_admit(engine, placement.session, arrival);
    else
        tw_engine_reject(engine, arrival);
}

typedef void verdict_action(tw_engine *engine, const tw_arrival *arrival, tw_placement placement);

static void resolve(tw_engine *engine, uint32_t index, tw_placement placement,
                    verdict_action *action) {
    tw_arrival arrival = engine->suspects[index].arrival;
    memmove(&engine->suspects[index], &engine->suspects[index + 1],
            (--engine->suspect_count - index) * sizeof *engine->suspects);
    engine->suspect_lines = 0;
    for (uint32_t other = 0; other < engine->suspect_count; other++)
        engine->suspect_lines |= (uint16_t)(1u << engine->suspects[other].arrival.line);
    action(engine, &arrival, placement);
    tw_release(&engine->config.allocator, (void *)arrival.packet.bytes);
}

static tw_placement place_suspect(const tw_engine *engine, uint32_t index) {
    return tw_place(engine, &engine->suspects[index].arrival);
}

/* Another line brought these very bytes under the number that this line was due to bring. */
static bool is_renumbered_copy(const tw_engine *engine, const tw_session *session,
                               const tw_arrival *arrival) {
    return tw_session_compare(engine, session, &arrival->packet,
                              session->by_line[arrival->line].frontier) == TW_SAME_BYTES;
}

static bool is_plain_copy(const tw_engine *engine, tw_placement placement,
                          const tw_packet *packet) {
    return placement.doubt == TW_DOUBT_RESTART &&
           tw_session_compare(engine, placement.session, packet, packet->first) == TW_SAME_BYTES;
}

/* No more evidence can be waited for, so the oldest is believed unless something speaks against. */
static void settle_oldest(tw_engine *engine) {
    const tw_suspect *suspect = &engine->suspects[0];
    const tw_packet *packet = &suspect->arrival.packet;
    tw_placement placement = place_suspect(engine, 0);
    bool stands = placement.doubt == TW_NO_DOUBT || suspect->contradictions == 0;
    if (placement.doubt == TW_DOUBT_JUMP)
        stands = stands && suspect->unique == engine->counters.unique &&
                 !is_renumbered_copy(engine, placement.session, &suspect->arrival);
    else if (placement.doubt == TW_DOUBT_RESTART)
        stands = stands && packet->first <= TW_NEAR && !is_plain_copy(engine, placement, packet);
    uint64_t unique = engine->counters.unique;
    resolve(engine, 0, placement, stands ? believe : dismiss);
    /* Believing an earlier suspect does not speak against the later ones. */
    for (uint32_t index = 0; index < engine->suspect_count; index++)
        engine->suspects[index].unique += engine->counters.unique - unique;
}

/* Admits those that are no longer in doubt. A jump must be reached, not merely approached: if it
 * was corrupt, the true packet of that number then comes first. */
static void admit_cleared(tw_engine *engine, bool jumps_were_confirmed) {
    for (uint32_t index = 0; index < engine->suspect_count;) {
        const tw_suspect *suspect = &engine->suspects[index];
        tw_placement placement = place_suspect(engine, index);
        if (placement.doubt == TW_NO_DOUBT &&
            (jumps_were_confirmed ||
             suspect->arrival.packet.first < placement.session->all.frontier))
            resolve(engine, index, placement, believe);
        else if (suspect->contradictions >=
                 (is_plain_copy(engine, placement, &suspect->arrival.packet)
                      ? CONTRADICTIONS_TO_DISMISS_COPY
                      : CONTRADICTIONS_TO_DISMISS))
            resolve(engine, index, placement, dismiss);
        else
            index++;
    }
}

/* A copy of the same corrupt packet proves nothing, but a repeated heartbeat does. */
static bool agrees(const tw_packet *suspect, const tw_packet *witness) {
    bool is_copy = suspect->first == witness->first && suspect->count && witness->count;
    return tw_same_id(suspect->session, witness->session) && !is_copy &&
           witness->first <= suspect->first + suspect->count + TW_NEAR &&
           suspect->first <= witness->first + witness->count + TW_NEAR;
}

static bool find_agreeing(const tw_engine *engine, const tw_arrival *witness, tw_doubt doubt,
                          uint32_t *index) {
    for (*index = 0; *index < engine->suspect_count; ++*index)
        if (agrees(&engine->suspects[*index].arrival.packet, &witness->packet) &&
            place_suspect(engine, *index).doubt == doubt)
            return true;
    return false;
}

/* Earlier, lower packets of the same session were steps on the way, and go first. */
static void confirm(tw_engine *engine, uint32_t confirmed) {
    for (uint32_t index = 0; index < confirmed;) {
        const tw_suspect *earlier = &engine->suspects[index];
        const tw_packet *packet = &engine->suspects[confirmed].arrival.packet;
        if (earlier->contradictions == 0 && earlier->arrival.packet.first < packet->first &&
            tw_same_id(earlier->arrival.packet.session, packet->session)) {
            resolve(engine, index, place_suspect(engine, index), believe);
            confirmed--;
        } else {
            index++;
        }
    }
    resolve(engine, confirmed, place_suspect(engine, confirmed), believe);
    admit_cleared(engine, true);
}

static void keep(tw_engine *engine, const tw_arrival *arrival) {
    uint8_t *bytes = tw_allocate(&engine->config.allocator, arrival->packet.length + 1);
    if (!bytes) {
        engine->failure = TW_NO_MEMORY;
        return;
    }
    tw_suspect *suspect = &engine->suspects[engine->suspect_count++];
    *suspect = (tw_suspect){*arrival, .unique = engine->counters.unique};
    suspect->arrival.packet.bytes = memcpy(bytes, arrival->packet.bytes, arrival->packet.length);
    engine->suspect_lines |= (uint16_t)(1u << arrival->line);
}

void tw_suspects_screen(tw_engine *engine, const tw_arrival *arrival) {
    tw_placement placement = tw_place(engine, arrival);
    uint32_t index;
    if (placement.doubt != TW_NO_DOUBT && find_agreeing(engine, arrival, placement.doubt, &index)) {
        confirm(engine, index);
        placement = tw_place(engine, arrival);
        if (placement.session) /* having vouched for the suspect, it is not doubted in turn */
            placement = (tw_placement){placement.session, TW_NO_DOUBT};
    } else if (placement.doubt != TW_NO_DOUBT && engine->suspect_count == TW_MAX_SUSPECTS) {
        settle_oldest(engine);
        placement = tw_place(engine, arrival);
    }
    if (placement.doubt != TW_NO_DOUBT && !placement.is_certain) {
        keep(engine, arrival);
        return;
    }
    believe(engine, arrival, placement);
    for (index = 0; index < engine->suspect_count; index++)
        engine->suspects[index].contradictions +=
            engine->suspects[index].arrival.line == arrival->line && arrival->packet.count;
    admit_cleared(engine, placement.is_certain);
}

void tw_suspects_settle_all(tw_engine *engine) {
    while (engine->suspect_count)
        settle_oldest(engine);
}
