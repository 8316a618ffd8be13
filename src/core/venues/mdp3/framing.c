/* CME MDP 3.0. Numbers count packets, heartbeats included. A channel reset may or may not restart
 * the numbering, so it is no marker: only the sending time tells two eras apart. */
#include "venues/framing.h"

enum {
    HEADER_SIZE = 12,
    MESSAGE_HEADER_SIZE = 10,
    SCHEMA_ID = 1
};

static const char *parse(const uint8_t *bytes, size_t length, tw_packet *packet) {
    if (length < HEADER_SIZE)
        return TW_SHORTER_THAN_HEADER;
    size_t offset = HEADER_SIZE;
    while (offset + MESSAGE_HEADER_SIZE <= length) {
        size_t size = tw_load_le16(bytes + offset);
        if (size < MESSAGE_HEADER_SIZE)
            return "a message is shorter than its own header";
        offset += size;
    }
    *packet = (tw_packet){.bytes = bytes,
                          .length = (uint32_t)length,
                          .first = tw_load_le32(bytes),
                          .send_ns = tw_load_le64(bytes + 4),
                          .count = 1};
    return offset == length ? NULL : "its messages do not end where the datagram does";
}

static bool is_typical(const tw_packet *packet) {
    const uint8_t *message = packet->bytes + HEADER_SIZE;
    return packet->length > HEADER_SIZE && tw_load_le16(message + 6) == SCHEMA_ID &&
           tw_load_le16(message + 2) + MESSAGE_HEADER_SIZE <= tw_load_le16(message);
}

const tw_framing tw_framing_mdp3 = {
    .name = "mdp3",
    .parse = parse,
    .is_typical = is_typical,
    .header_size = HEADER_SIZE,
    .number_size = 4,
};
