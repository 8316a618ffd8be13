/* Nasdaq MoldUDP64. A heartbeat, and the end of a session, carry the next number. */
#include <stdio.h>

#include "venues/framing.h"

enum {
    HEADER_SIZE = 20,
    SESSION_SIZE = 10,
    END_OF_SESSION = 0xffff
};

static const char *parse(const uint8_t *bytes, size_t length, tw_packet *packet) {
    if (length < HEADER_SIZE)
        return TW_SHORTER_THAN_HEADER;
    uint16_t count = tw_load_be16(bytes + 18);
    bool has_data = count != 0 && count != END_OF_SESSION;
    *packet = (tw_packet){.bytes = bytes,
                          .length = (uint32_t)length,
                          .session = {tw_load_le64(bytes), tw_load_le16(bytes + 8)},
                          .first = tw_load_be64(bytes + 10),
                          .count = has_data ? count : 0,
                          .kind = has_data ? TW_PACKET_DATA : TW_PACKET_HEARTBEAT};
    return tw_check_messages(&tw_framing_moldudp64, packet, 2);
}

static bool is_printable(uint8_t byte) {
    return byte >= ' ' && byte <= '~';
}

static bool is_typical(const tw_packet *packet) {
    for (size_t index = 0; index < SESSION_SIZE; index++)
        if (packet->bytes[index] && !is_printable(packet->bytes[index]))
            return false;
    return true;
}

static void rewrite_header(uint8_t *header, const tw_excerpt *excerpt) {
    tw_store_be64(header + 10, excerpt->first);
    tw_store_be16(header + 18, excerpt->count);
}

static void label_session(tw_words session, char *label) {
    const uint8_t *start = (const uint8_t *)&session, *end = start + SESSION_SIZE;
    while (start < end && (*start == ' ' || !*start))
        start++;
    while (start < end && (end[-1] == ' ' || !end[-1]))
        end--;
    for (*label = '\0'; start < end; start++)
        label += snprintf(label, sizeof "\\xff", is_printable(*start) ? "%c" : "\\x%02x", *start);
}

const tw_framing tw_framing_moldudp64 = {
    .name = "moldudp64",
    .parse = parse,
    .is_typical = is_typical,
    .rewrite_header = rewrite_header,
    .label_session = label_session,
    .header_size = HEADER_SIZE,
    .length_width = 2,
    .length_bias = 2,
    .big_endian = true,
};
