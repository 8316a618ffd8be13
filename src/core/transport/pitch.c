/* Cboe Multicast PITCH. Each unit has its own numbering, which wraps to 1. Number 0 marks
 * unsequenced data, or a heartbeat outside trading hours; it is never a reset. */
#include <stdio.h>

#include "transport/framing.h"

enum {
    HEADER_SIZE = 8
};

static const char *parse(const uint8_t *bytes, size_t length, tw_packet *packet) {
    if (length < HEADER_SIZE)
        return TW_SHORTER_THAN_HEADER;
    if (tw_load_le16(bytes) != length)
        return TW_WRONG_PACKET_LENGTH;
    uint32_t first = tw_load_le32(bytes + 4);
    tw_packet_kind kind = !bytes[2] ? TW_PACKET_HEARTBEAT
                          : first   ? TW_PACKET_DATA
                                    : TW_PACKET_UNSEQUENCED;
    *packet = (tw_packet){.bytes = bytes,
                          .length = (uint32_t)length,
                          .count = bytes[2],
                          .stream = bytes[3],
                          .session = {0, bytes[3]},
                          .first = first,
                          .kind = (uint8_t)kind};
    return tw_check_messages(&tw_framing_pitch, packet, 2);
}

static void rewrite_header(uint8_t *header, const tw_excerpt *excerpt) {
    tw_store_le16(header, (uint16_t)(HEADER_SIZE + excerpt->body_length));
    header[2] = (uint8_t)excerpt->count;
    tw_store_le32(header + 4, (uint32_t)excerpt->first);
}

static void label_stream(uint64_t stream, char *label) {
    snprintf(label, TW_LABEL_SIZE, "%u", (unsigned)stream);
}

const tw_framing tw_framing_pitch = {
    .name = "pitch",
    .parse = parse,
    .rewrite_header = rewrite_header,
    .label_stream = label_stream,
    .header_size = HEADER_SIZE,
    .length_width = 1,
    .largest_stream = UINT8_MAX,
    .wraps_after = UINT32_MAX,
};
