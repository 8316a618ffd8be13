/* Writes datagrams as a capture of Ethernet frames with nanosecond times. */
#ifndef TW_CAPTURE_WRITER_H
#define TW_CAPTURE_WRITER_H

#include "capture/link.h"

#define TW_WRITER_BUFFER (256 * 1024)

/* `write` takes all the bytes, or returns false to stop the run. */
typedef struct tw_output {
    bool (*write)(void *context, const uint8_t *bytes, size_t size);
    void *context;
    bool as_pcapng;
} tw_output;

/* The Ethernet, IP and UDP headers of one flow, but for their lengths and checksums. */
typedef struct tw_envelope {
    uint8_t bytes[14 + 40 + TW_UDP_HEADER_SIZE];
    uint8_t size;
} tw_envelope;

typedef struct tw_writer {
    tw_output output;
    bool failed;
    size_t used;
    uint8_t buffer[TW_WRITER_BUFFER];
} tw_writer;

void tw_envelope_init(tw_envelope *envelope, tw_endpoint source, tw_endpoint destination);

void tw_writer_start(tw_writer *writer, tw_output output);
void tw_writer_add(tw_writer *writer, const tw_envelope *envelope, const uint8_t *payload,
                   size_t length, int64_t ts_ns);

/* A pcapng block of the caller's own type, whose body is a header and then the bytes. */
void tw_writer_add_block(tw_writer *writer, uint32_t type, tw_name header, tw_name bytes);
void tw_writer_flush(tw_writer *writer);

#endif
