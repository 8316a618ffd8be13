#include "transport/framing.h"

bool tw_framing_recognises(const tw_framing *framing, const uint8_t *bytes, size_t length) {
    tw_packet packet;
    size_t offset = 0;
    do {
        if (framing->parse(bytes + offset, length - offset, &packet) ||
            (framing->is_typical && !framing->is_typical(&packet)))
            return false;
        offset += packet.length;
    } while (offset < length);
    return true;
}

size_t tw_framing_excerpt(const tw_framing *framing, const tw_packet *packet, uint64_t first,
                          uint16_t count, size_t start, size_t end, uint8_t *excerpt) {
    tw_excerpt header = {framing->wraps_after ? (first - 1) % framing->wraps_after + 1 : first,
                         count, (uint32_t)(start - framing->header_size), (uint32_t)(end - start)};
    memcpy(excerpt, packet->bytes, framing->header_size);
    memcpy(excerpt + framing->header_size, packet->bytes + start, end - start);
    if (framing->rewrite_header)
        framing->rewrite_header(excerpt, &header);
    return framing->header_size + end - start;
}

/* A number this close to the wrap, seen from the other side of it, has wrapped. */
#define WRAP_REACH (UINT64_C(1) << 24)

uint64_t tw_framing_unwrap(const tw_framing *framing, uint64_t number, uint64_t frontier) {
    uint64_t period = framing->wraps_after;
    if (period == 0 || frontier + WRAP_REACH < period)
        return number;
    uint64_t nearest = number + (frontier + period / 2 - number) / period * period;
    return tw_distance(nearest, frontier) < WRAP_REACH ? nearest : number;
}
