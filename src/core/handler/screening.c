/* Tells the engine whether a packet's own bytes show that it cannot be decoded. Such a copy waits
 * for another line's, so that visible damage on one line costs nothing. */
#include "handler/state.h"

/* Each screen runs on every first copy, so all that it calls is inlined for its own protocol. */
#define FLATTENED __attribute__((flatten))

FLATTENED static bool screen_mdp3(void *context, const tw_packet *packet) {
    (void)context;
    return tw_is_readable(TW_PROTOCOL_MDP3, packet);
}

FLATTENED static bool screen_itch(void *context, const tw_packet *packet) {
    (void)context;
    return tw_is_readable(TW_PROTOCOL_MOLDUDP64, packet);
}

FLATTENED static bool screen_iex(void *context, const tw_packet *packet) {
    (void)context;
    return !tw_iex_foreign_feed(packet->bytes) && tw_is_readable(TW_PROTOCOL_IEX_TP, packet);
}

tw_screen *tw_screen_of(const tw_framing *framing) {
    return framing == &tw_framing_mdp3     ? screen_mdp3
           : framing == &tw_framing_iex_tp ? screen_iex
                                           : screen_itch;
}
