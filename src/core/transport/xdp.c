/* NYSE XDP and Pillar. A heartbeat carries the next number. A reset is message type 1, numbered 1,
 * and on a failover it repeats for some seconds. */
#include "transport/framing.h"

enum {
    HEADER_SIZE = 16,
    RESET_MESSAGE = 1
};

enum delivery {
    HEARTBEAT = 1,
    FAILOVER = 10,
    RETRANSMITTED_ALONE = 13,
    RETRANSMITTED = 15,
    UNAVAILABLE = 21
};

static const char *parse(const uint8_t *bytes, size_t length, tw_packet *packet) {
    if (length < HEADER_SIZE)
        return TW_SHORTER_THAN_HEADER;
    if (tw_load_le16(bytes) != length)
        return TW_WRONG_PACKET_LENGTH;
    uint8_t delivery = bytes[2], count = bytes[3];
    bool is_resent = delivery == RETRANSMITTED_ALONE || delivery == RETRANSMITTED;
    uint64_t send_ns = tw_load_le32(bytes + 8) * (uint64_t)TW_SECOND_NS + tw_load_le32(bytes + 12);
    tw_packet_kind kind = delivery == UNAVAILABLE ? TW_PACKET_UNSEQUENCED
                          : count                 ? TW_PACKET_DATA
                                                  : TW_PACKET_HEARTBEAT;
    *packet = (tw_packet){.bytes = bytes,
                          .length = (uint32_t)length,
                          .count = count,
                          .first = tw_load_le32(bytes + 4),
                          .send_ns = is_resent ? 0 : send_ns,
                          .kind = (uint8_t)kind};
    const char *fault = tw_check_messages(&tw_framing_xdp, packet, 4);
    packet->marks_reset = !fault && count && !is_resent && packet->first == 1 &&
                          tw_load_le16(bytes + HEADER_SIZE + 2) == RESET_MESSAGE;
    return fault;
}

static bool is_typical(const tw_packet *packet) {
    uint8_t delivery = packet->bytes[2];
    return (delivery == HEARTBEAT || (delivery >= FAILOVER && delivery <= UNAVAILABLE)) &&
           tw_load_le32(packet->bytes + 12) < TW_SECOND_NS;
}

static void rewrite_header(uint8_t *header, const tw_excerpt *excerpt) {
    tw_store_le16(header, (uint16_t)(HEADER_SIZE + excerpt->body_length));
    header[3] = (uint8_t)excerpt->count;
    tw_store_le32(header + 4, (uint32_t)excerpt->first);
}

const tw_framing tw_framing_xdp = {
    .name = "xdp",
    .parse = parse,
    .is_typical = is_typical,
    .rewrite_header = rewrite_header,
    .header_size = HEADER_SIZE,
    .length_width = 2,
};
