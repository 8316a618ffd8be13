/* Compares the two lines' copies of each packet of a venue's loops. A loop's packets never reach
 * the engine, so nothing else would notice that one line had damaged a snapshot or a definition. */
#include "handler/state.h"

void tw_twins_forget(tw_handler *handler) {
    handler->twins.round++;
    handler->twins.has_twins = false;
    handler->twins.unpaired = 0;
}

/* Each turn of a loop starts again at 1, so a packet is known by its number and its send time. */
bool tw_twins_differ(tw_handler *handler, tw_origin origin, uint32_t line,
                     const tw_packet *packet) {
    tw_twins *twins = &handler->twins;
    tw_loop_packet *kept =
        &handler->loop_packets[origin - TW_FROM_SNAPSHOTS][packet->first % TW_LOOP_PACKETS];
    tw_loop_packet own = {packet->send_ns, tw_checksum_first_unit(handler->venue.framing, packet),
                          (uint32_t)packet->first, twins->round, (uint8_t)line};
    bool is_of_round = kept->round == twins->round;
    if (!is_of_round || kept->number != own.number || kept->send_ns != own.send_ns ||
        kept->line == own.line) {
        twins->unpaired += !is_of_round || kept->is_paired;
        *kept = own;
        return false;
    }
    twins->has_twins = true;
    twins->unpaired -= !kept->is_paired;
    kept->is_paired = true;
    return kept->checksum != own.checksum;
}

bool tw_twins_are_awaited(tw_handler *handler) {
    tw_twins *twins = &handler->twins;
    if (!twins->has_twins || twins->unpaired == 0)
        return false;
    if (twins->awaited_in != twins->round) {
        twins->awaited_in = twins->round;
        twins->until_ns = handler->now_ns + handler->config.hole_wait_ns;
    }
    return !tw_has_come(handler, twins->until_ns);
}
