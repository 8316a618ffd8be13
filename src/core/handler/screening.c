/* Tells whether a packet's own bytes show that it cannot be decoded. The engine makes such a copy
 * wait for another line's, so that visible damage on one line costs nothing. */
#include "handler/state.h"
#include "venues/mdp3/parse.h"
#include "venues/moldudp64/parse.h"

static bool screen_mdp3(void *context, const tw_packet *packet) {
    (void)context;
    const uint8_t *end = packet->bytes + packet->length;
    for (const uint8_t *at = packet->bytes + TW_MDP3_HEADER_SIZE; at < end; at += tw_load_le16(at))
        if (tw_mdp3_check(at, tw_load_le16(at)))
            return false;
    return true;
}

static bool screen_itch(void *context, const tw_packet *packet) {
    (void)context;
    const uint8_t *end = packet->bytes + packet->length;
    for (const uint8_t *at = packet->bytes + TW_MOLD_HEADER_SIZE; at < end;
         at += 2 + tw_load_be16(at))
        if (tw_itch_check(at + 2, tw_load_be16(at)))
            return false;
    return true;
}

static bool screen_iex(void *context, const tw_packet *packet) {
    (void)context;
    const uint8_t *end = packet->bytes + packet->length;
    for (const uint8_t *at = packet->bytes + tw_framing_iex_tp.header_size; at < end;
         at += 2 + tw_load_le16(at))
        if (tw_iex_check(at + 2, tw_load_le16(at)))
            return false;
    return !tw_iex_foreign_feed(packet->bytes);
}

tw_screen *tw_screen_of(const tw_framing *framing) {
    return framing == &tw_framing_mdp3     ? screen_mdp3
           : framing == &tw_framing_iex_tp ? screen_iex
                                           : screen_itch;
}
