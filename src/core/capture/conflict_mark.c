#include "capture/conflict_mark.h"

enum {
    ETHERTYPE_AT = 12,
    IP_AT = 14,
    ETHERTYPE_LOCAL = 0x88b5
};

static const char SIGNATURE[] = "TWCONFL1";

_Static_assert(sizeof(tw_conflict_mark) == 56, "a mark is stored as it lies in memory");

void tw_conflict_mark_write(tw_writer *writer, tw_envelope envelope, tw_conflict_mark mark,
                            int64_t ts_ns) {
    memcpy(mark.signature, SIGNATURE, sizeof mark.signature);
    tw_store_be16(envelope.bytes + ETHERTYPE_AT, ETHERTYPE_LOCAL);
    tw_writer_add(writer, &envelope, (const uint8_t *)&mark, sizeof mark, ts_ns);
}

bool tw_conflict_mark_find(const tw_frame *frame, tw_udp *udp) {
    if (frame->link_type != TW_LINK_ETHERNET || frame->length < IP_AT ||
        tw_load_be16(frame->bytes + ETHERTYPE_AT) != ETHERTYPE_LOCAL)
        return false;
    tw_frame packet = {frame->bytes + IP_AT, frame->length - IP_AT, TW_LINK_RAW,
                       .interface = frame->interface};
    tw_conflict_mark mark;
    if (tw_link_find_udp(&packet, udp) != TW_NOT_SKIPPED || udp->length != sizeof mark)
        return false;
    memcpy(&mark, udp->payload, sizeof mark);
    udp->is_mark = memcmp(mark.signature, SIGNATURE, sizeof mark.signature) == 0 &&
                   mark.first <= mark.last && mark.last < INT64_MAX;
    return udp->is_mark;
}
