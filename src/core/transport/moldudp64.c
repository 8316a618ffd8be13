/* Nasdaq MoldUDP64. A heartbeat, and the end of a session, carry the next number. */
#include <stdio.h>

#include "transport/inlined.h"

enum {
    SESSION_SIZE = 10
};

static bool is_printable(uint8_t byte) {
    return byte >= ' ' && byte <= '~';
}

static bool is_typical(const tw_packet *packet) {
    for (size_t index = 0; index < SESSION_SIZE; index++)
        if (packet->bytes[index] && !is_printable(packet->bytes[index]))
            return false;
    return true;
}

static bool ends_session(const tw_packet *heartbeat) {
    return tw_load_be16(heartbeat->bytes + 18) == TW_MOLD_END_OF_SESSION;
}

static void rewrite_header(uint8_t *header, const tw_excerpt *excerpt) {
    tw_store_be64(header + 10, excerpt->first);
    tw_store_be16(header + 18, excerpt->count);
}

static size_t write_request(uint8_t *request, const tw_packet *wanted) {
    memcpy(request, &wanted->session, SESSION_SIZE);
    rewrite_header(request, &(tw_excerpt){wanted->first, wanted->count});
    return TW_MOLD_HEADER_SIZE;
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
    .parse = tw_moldudp64_parse,
    .inlined_as = TW_INLINED_AS_MOLDUDP64,
    .is_typical = is_typical,
    .ends_session = ends_session,
    .rewrite_header = rewrite_header,
    .write_request = write_request,
    .label_session = label_session,
    TW_MOLD_MESSAGES,
};
