#include "capture/archive.h"

enum {
    MARK_AT = 6,      /* in a frame: the Ethernet source address */
    BODY_AT = 8,      /* in a block: after its type and length */
    LOCAL_ADDRESS = 2 /* the first byte of an Ethernet address that no maker owns */
};

_Static_assert(sizeof(tw_archive_entry) == 16, "an entry is stored as it lies in memory");

void tw_archive_write(tw_writer *writer, tw_archive_entry entry, const uint8_t *bytes,
                      const tw_address *destination) {
    static const char NO_ADDRESS[16];
    entry.version = TW_ARCHIVE_VERSION;
    if (entry.kind != TW_ENTRY_DATAGRAM) {
        tw_writer_add_block(writer, TW_ARCHIVE_BLOCK, (tw_name){(const char *)&entry, sizeof entry},
                            (tw_name){(const char *)bytes, entry.length});
        return;
    }
    tw_envelope envelope;
    tw_envelope_init(
        &envelope, (tw_endpoint){{NO_ADDRESS, destination->length}},
        (tw_endpoint){{(const char *)destination->bytes, destination->length}, destination->port});
    const uint8_t mark[] = {LOCAL_ADDRESS,          entry.version,
                            (uint8_t)entry.channel, (uint8_t)(entry.channel >> 8),
                            entry.origin,           entry.line};
    memcpy(envelope.bytes + MARK_AT, mark, sizeof mark);
    tw_writer_add(writer, &envelope, bytes, entry.length, entry.time_ns);
}

bool tw_archive_read_source(const tw_frame *frame, tw_archive_entry *entry) {
    if (frame->link_type != TW_LINK_ETHERNET)
        return false;
    const uint8_t *mark = frame->bytes + MARK_AT;
    *entry = (tw_archive_entry){.time_ns = frame->ts_ns,
                                .kind = TW_ENTRY_DATAGRAM,
                                .version = mark[1],
                                .channel = tw_load_le16(mark + 2),
                                .origin = mark[4],
                                .line = mark[5]};
    return mark[0] == LOCAL_ADDRESS;
}

static bool read_datagram(const tw_frame *frame, tw_archive_entry *entry, const uint8_t **bytes) {
    tw_udp udp;
    if (tw_link_find_udp(frame, &udp) != TW_NOT_SKIPPED || !tw_archive_read_source(frame, entry))
        return false;
    entry->length = udp.length;
    *bytes = udp.payload;
    return true;
}

bool tw_archive_read_block(const uint8_t *block, size_t size, tw_archive_entry *entry,
                           const uint8_t **bytes) {
    if (size < BODY_AT + sizeof *entry + 4)
        return false;
    memcpy(entry, block + BODY_AT, sizeof *entry);
    *bytes = block + BODY_AT + sizeof *entry;
    return BODY_AT + sizeof *entry + entry->length + 4 <= size && entry->kind < TW_ENTRY_KINDS;
}

tw_record_kind tw_archive_read(tw_container *container, const uint8_t *block, size_t available,
                               tw_archive_entry *entry, const uint8_t **bytes, size_t *size) {
    tw_frame frame;
    tw_record_kind kind = tw_container_next(container, block, available, &frame, size);
    if (kind == TW_RECORD_OTHER && *size > available)
        return tw_container_fail(container, "a block is longer than any that an archive holds");
    if (kind != TW_RECORD_FRAME &&
        (kind != TW_RECORD_OTHER || tw_load_le32(block) != TW_ARCHIVE_BLOCK))
        return kind;
    if (!(kind == TW_RECORD_FRAME ? read_datagram(&frame, entry, bytes)
                                  : tw_archive_read_block(block, *size, entry, bytes)) ||
        entry->version != TW_ARCHIVE_VERSION)
        return tw_container_fail(container, "this record is none that a handler wrote");
    return TW_RECORD_FRAME;
}
