/* The quickest way. A receive queue's burst is mostly one line's packets, one after another, and
 * all new or all duplicates. So once the quick way has judged one, those like it need only be
 * parsed: they take a copy of its verdict, and the line is updated once for all of them. */
#ifndef TW_FEED_STREAK_H
#define TW_FEED_STREAK_H

#include "feed/unpack.h"

/* Whether a packet is for the same channel and line as the model, which is a payload or a plain
 * frame, and has its payload in the same place. If so, gives the payload's length. */
TW_INLINE bool tw_streak_is_alike(tw_feed_layer layer, const tw_feed_packet *model,
                                  const tw_feed_packet *given, uint32_t *length) {
    const uint8_t *frame = given->bytes, *like = model->bytes;
    if (given->line != model->line || given->channel != model->channel || !frame ||
        given->ts_recv < 0)
        return false;
    *length = given->length;
    if (layer == TW_FEED_PAYLOAD)
        return *length <= TW_MAX_DATAGRAM;
    if (*length < TW_PLAIN_HEADERS_SIZE)
        return false;
    /* From the destination address to the destination port, but for the source port between. */
    uint64_t elsewhere =
        (tw_load_le64(frame + 30) ^ tw_load_le64(like + 30)) & UINT64_C(0xffff0000ffffffff);
    return !elsewhere && tw_unpack_is_plain(given, length);
}

/* Judges the packets after `index` that are like it, and returns the index of the last. */
size_t tw_streak(tw_burst *burst, tw_feed_layer layer, tw_feed_line *line, size_t index,
                 size_t count);

#endif
