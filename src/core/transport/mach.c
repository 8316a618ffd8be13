/* MIAX MACH. There is no packet header: every message has its own. So a "packet" here is one
 * control message, or a run of consecutive data messages, and a datagram may hold several.
 * Heartbeats repeat the last number sent. Session 0 is to be ignored. */
#include <stdio.h>

#include "transport/framing.h"

enum {
    MESSAGE_HEADER_SIZE = 12,
    LENGTH_AT = 8,
    TYPE_AT = 10,
    SESSION_AT = 11
};
enum {
    HEARTBEAT,
    START_OF_SESSION,
    END_OF_SESSION,
    DATA
};

static const char *check_message(const uint8_t *message, size_t available) {
    if (available < MESSAGE_HEADER_SIZE || tw_load_le16(message + LENGTH_AT) < MESSAGE_HEADER_SIZE)
        return "a message is shorter than its own header";
    if (tw_load_le16(message + LENGTH_AT) > available)
        return "a message runs past the end of the datagram";
    return message[TYPE_AT] > DATA ? "a message has an unknown type" : NULL;
}

static bool continues(const tw_packet *packet, size_t length) {
    const uint8_t *message = packet->bytes + packet->length;
    return !check_message(message, length - packet->length) && message[TYPE_AT] == DATA &&
           message[SESSION_AT] == packet->session.low &&
           tw_load_le64(message) == packet->first + packet->count;
}

static const char *parse(const uint8_t *bytes, size_t length, tw_packet *packet) {
    const char *fault = check_message(bytes, length);
    if (fault)
        return fault;
    *packet = (tw_packet){
        .bytes = bytes, .first = tw_load_le64(bytes), .session = {bytes[SESSION_AT], 0}};
    if (bytes[TYPE_AT] == DATA) {
        for (; continues(packet, length); packet->count++)
            packet->length += tw_load_le16(bytes + packet->length + LENGTH_AT);
        packet->kind = packet->session.low ? TW_PACKET_DATA : TW_PACKET_UNSEQUENCED;
    } else {
        /* A start marker is numbered 0 wherever the session will start, so it says nothing. */
        bool names_a_number = packet->session.low && bytes[TYPE_AT] != START_OF_SESSION;
        packet->first = names_a_number ? packet->first + 1 : 0;
        packet->length = tw_load_le16(bytes + LENGTH_AT);
        packet->kind = TW_PACKET_HEARTBEAT;
    }
    return NULL;
}

static bool is_typical(const tw_packet *packet) {
    return packet->first >> 48 == 0 &&
           (packet->kind != TW_PACKET_HEARTBEAT || packet->length == MESSAGE_HEADER_SIZE);
}

static void label_session(tw_words session, char *label) {
    snprintf(label, TW_LABEL_SIZE, "%u", (unsigned)session.low);
}

const tw_framing tw_framing_mach = {
    .name = "mach",
    .parse = parse,
    .is_typical = is_typical,
    .label_session = label_session,
    .length_offset = LENGTH_AT,
    .length_width = 2,
    .number_size = MESSAGE_HEADER_SIZE,
    .sessions_start_anywhere = true,
};
