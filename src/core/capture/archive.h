/* The raw archive, a stored format: every input of a run's handlers, in order, as pcapng.
 *
 * A datagram is an ordinary packet, so any tool reads it. Its Ethernet source address, which is
 * made up anyway, says where it came from: 02, the version, the channel in two bytes, the origin
 * and the line. Anything else is a block of a type that pcapng leaves for local use, which other
 * tools skip. Its body is a tw_archive_entry, little-endian, and then the bytes. */
#ifndef TW_CAPTURE_ARCHIVE_H
#define TW_CAPTURE_ARCHIVE_H

#include "base/address.h"
#include "capture/writer.h"

#define TW_ARCHIVE_VERSION 1
#define TW_ARCHIVE_BLOCK 0x80007477u
#define TW_MOST_ENTRY_BYTES 65535

/* The values are stored. */
typedef enum tw_entry_kind {
    TW_ENTRY_DATAGRAM, /* for these two, the time is that of receipt */
    TW_ENTRY_STREAM,
    TW_ENTRY_END,   /* of an origin; the bytes are the cause */
    TW_ENTRY_CLOCK, /* the time for all that follows */
    TW_ENTRY_START,
    TW_ENTRY_POLL,
    TW_ENTRY_STOP,
    TW_ENTRY_NOTE, /* an issue from outside the handler: its kind in `line`, and its text */
    TW_ENTRY_LOSS, /* entries are missing here */
    TW_ENTRY_KINDS
} tw_entry_kind;

typedef struct tw_archive_entry {
    int64_t time_ns;
    uint16_t length, channel;
    uint8_t kind, origin, line, version;
} tw_archive_entry;

/* `destination` is read only for a datagram. */
void tw_archive_write(tw_writer *writer, tw_archive_entry entry, const uint8_t *bytes,
                      const tw_address *destination);

/* For a frame that holds a datagram, reads all of its entry but the length. Returns false if a
 * handler did not write it. */
bool tw_archive_read_source(const tw_frame *frame, tw_archive_entry *entry);

/* For a whole block of the type TW_ARCHIVE_BLOCK. Returns false if it holds no entry. */
bool tw_archive_read_block(const uint8_t *block, size_t size, tw_archive_entry *entry,
                           const uint8_t **bytes);

/* Parses the record at `block`, and sets `*size` to its length. TW_RECORD_FRAME means any entry. */
tw_record_kind tw_archive_read(tw_container *container, const uint8_t *block, size_t available,
                               tw_archive_entry *entry, const uint8_t **bytes, size_t *size);

#endif
