/* IEX-TP. A heartbeat carries the next number, and every segment names its channel and session. */
#include <stdio.h>

#include "transport/iex_tp.h"

enum {
    VERSION = 1
};

static const char *parse(const uint8_t *bytes, size_t length, tw_packet *packet) {
    if (length < TW_IEX_TP_HEADER_SIZE)
        return TW_SHORTER_THAN_HEADER;
    if (bytes[0] != VERSION)
        return "its version is not 1";
    if (tw_load_le16(bytes + 12) != length - TW_IEX_TP_HEADER_SIZE)
        return TW_WRONG_PACKET_LENGTH;
    uint16_t count = tw_load_le16(bytes + 14);
    uint64_t stream = (uint64_t)tw_load_le16(bytes + 2) << 32 | tw_load_le32(bytes + 4);
    *packet = (tw_packet){.bytes = bytes,
                          .length = (uint32_t)length,
                          .stream = stream,
                          .session = {tw_load_le32(bytes + 8), stream},
                          .first = tw_load_le64(bytes + 24),
                          .send_ns = tw_load_le64(bytes + 32),
                          .count = count,
                          .kind = count ? TW_PACKET_DATA : TW_PACKET_HEARTBEAT};
    return tw_check_messages(&tw_framing_iex_tp, packet, 2);
}

static void rewrite_header(uint8_t *header, const tw_excerpt *excerpt) {
    tw_store_le16(header + 12, (uint16_t)excerpt->body_length);
    tw_store_le16(header + 14, excerpt->count);
    tw_store_le64(header + 16, tw_load_le64(header + 16) + excerpt->skipped_bytes);
    tw_store_le64(header + 24, excerpt->first);
}

/* One range, by message number. */
static size_t write_request(uint8_t *request, const tw_packet *wanted) {
    request[0] = VERSION;
    request[1] = 1;
    tw_store_le16(request + 2, (uint16_t)(wanted->stream >> 32));
    tw_store_le32(request + 4, (uint32_t)wanted->stream);
    tw_store_le32(request + 8, (uint32_t)wanted->session.low);
    tw_store_le32(request + 12, 1);
    tw_store_le64(request + 16, wanted->first);
    tw_store_le64(request + 24, wanted->first + wanted->count - 1);
    return 32;
}

static void label_session(tw_words session, char *label) {
    snprintf(label, TW_LABEL_SIZE, "%u", (unsigned)session.low);
}

static void label_stream(uint64_t stream, char *label) {
    snprintf(label, TW_LABEL_SIZE, "%04x.%u", (unsigned)(stream >> 32), (unsigned)stream);
}

const tw_framing tw_framing_iex_tp = {
    .name = "iex-tp",
    .parse = parse,
    .rewrite_header = rewrite_header,
    .write_request = write_request,
    .label_session = label_session,
    .label_stream = label_stream,
    .header_size = TW_IEX_TP_HEADER_SIZE,
    .length_width = 2,
    .length_bias = 2,
    .send_time_at = 32,
    .names_its_channel = true,
    .largest_stream = UINT32_MAX,
};
