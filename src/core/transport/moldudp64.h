/* The framing's `parse`, in a header so that the feed's tightest loop can inline it. */
#ifndef TW_TRANSPORT_MOLDUDP64_H
#define TW_TRANSPORT_MOLDUDP64_H

#include "transport/framing.h"

enum {
    TW_MOLD_HEADER_SIZE = 20,
    TW_MOLD_END_OF_SESSION = 0xffff
};

#define TW_MOLD_MESSAGES \
    .header_size = TW_MOLD_HEADER_SIZE, .length_width = 2, .length_bias = 2, .big_endian = true

static inline const char *tw_moldudp64_parse(const uint8_t *bytes, size_t length,
                                             tw_packet *packet) {
    if (length < TW_MOLD_HEADER_SIZE)
        return TW_SHORTER_THAN_HEADER;
    uint16_t count = tw_load_be16(bytes + 18);
    bool has_data = count != 0 && count != TW_MOLD_END_OF_SESSION;
    *packet = (tw_packet){.bytes = bytes,
                          .length = (uint32_t)length,
                          .session = {tw_load_le64(bytes), tw_load_le16(bytes + 8)},
                          .first = tw_load_be64(bytes + 10),
                          .count = has_data ? count : 0,
                          .kind = has_data ? TW_PACKET_DATA : TW_PACKET_HEARTBEAT};
    return tw_check_messages(&(const tw_framing){TW_MOLD_MESSAGES}, packet, 2);
}

static inline tw_bytes tw_moldudp64_message_at(const uint8_t *at) {
    return (tw_bytes){at + 2, tw_load_be16(at)};
}

#endif
