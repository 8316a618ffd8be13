/* From what the caller brought to its channel, line and packet. Both kinds of feed inline this. */
#ifndef TW_FEED_UNPACK_H
#define TW_FEED_UNPACK_H

#include "capture/link.h"
#include "feed/state.h"

typedef struct tw_unpacked {
    tw_feed_line *line;
    const uint8_t *payload;
    uint32_t length;
    tw_feed_status refusal;
} tw_unpacked;

TW_INLINE tw_feed_status tw_unpack_refusal(tw_skip skip) {
    return skip == TW_SKIP_NOT_UDP    ? TW_FEED_NOT_UDP
           : skip == TW_SKIP_FRAGMENT ? TW_FEED_FRAGMENT
                                      : TW_FEED_CUT_SHORT;
}

/* Any frame, and any destination; with `stream`, the channel that has that one. */
tw_unpacked tw_unpack_any_frame(const tw_feed *feed, const tw_feed_packet *given,
                                const uint32_t *stream);

/* For a packet whose stream is not its channel's: finds the channel that shares the destination, or
 * leaves the choice to a channel that was given no stream. Returns the line, or null. */
tw_feed_line *tw_unpack_other_stream(const tw_feed *feed, tw_feed_layer layer,
                                     const tw_feed_packet *given, tw_feed_line *line,
                                     const tw_packet *packet);

TW_INLINE tw_feed_line *tw_unpack_given_line(const tw_feed *feed, const tw_feed_packet *given) {
    if (TW_UNLIKELY(given->channel >= feed->channel_count))
        return NULL;
    const tw_feed_lane *lane = &feed->lanes[given->channel];
    return TW_LIKELY(given->line < lane->line_count) ? &lane->lines[given->line] : NULL;
}

/* A plain frame whose destination is in its first slot. */
TW_INLINE bool tw_unpack_plain_frame(const tw_feed *feed, const tw_feed_packet *given,
                                     tw_unpacked *found) {
    const uint8_t *frame = given->bytes;
    if (TW_UNLIKELY(given->length < TW_PLAIN_HEADERS_SIZE ||
                    !tw_link_is_plain(frame, given->length, &found->length)))
        return false;
    found->payload = frame + TW_PLAIN_HEADERS_SIZE;
    if (!feed->routes)
        return (found->line = tw_unpack_given_line(feed, given)) != NULL;
    uint64_t key = tw_route_key(frame + 30, 4, tw_load_be16(frame + 36));
    const tw_feed_route *route = &feed->routes[tw_route_slot(feed->route_mask, key)];
    found->line = route->line;
    return route->key == key &&
           (given->line == TW_LINE_BY_ADDRESS || given->line == route->line->index);
}

/* The line is null if the packet is refused. */
TW_INLINE tw_unpacked tw_unpack_payload(const tw_feed *feed, tw_feed_layer layer,
                                        const tw_feed_packet *given) {
    tw_unpacked found = {NULL, given->bytes, given->length, TW_FEED_INVALID};
    if (TW_UNLIKELY(!given->bytes || given->ts_recv < 0))
        return found;
    if (layer == TW_FEED_ETHERNET)
        return TW_LIKELY(tw_unpack_plain_frame(feed, given, &found))
                   ? found
                   : tw_unpack_any_frame(feed, given, NULL);
    if (TW_UNLIKELY(given->length > TW_MAX_DATAGRAM))
        found.refusal = TW_FEED_MALFORMED;
    else
        found.line = tw_unpack_given_line(feed, given);
    return found;
}

/* Parses the first packet of the datagram, and starts its verdict. Returns its line or, having
 * refused it, null. */
TW_INLINE tw_feed_line *tw_unpack(tw_feed *feed, tw_feed_layer layer, const tw_feed_packet *given,
                                  size_t index, tw_packet *packet, tw_feed_verdict *verdict) {
    tw_unpacked found = tw_unpack_payload(feed, layer, given);
    tw_feed_line *line = found.line;
    if (TW_UNLIKELY(!line)) {
        *verdict = (tw_feed_verdict){.index = (uint32_t)index, .line = given->line};
        tw_feed_refuse(feed, verdict, found.refusal);
        return NULL;
    }
    verdict->index = (uint32_t)index;
    verdict->payload_offset = (uint32_t)(found.payload - (const uint8_t *)given->bytes);
    verdict->message_offset = verdict->payload_offset + (uint32_t)tw_first_unit(line->framing);
    verdict->payload_length = (uint16_t)found.length;
    verdict->channel = line->channel;
    verdict->line = line->index;
    bool is_malformed = line->framing->parse(found.payload, found.length, packet) != NULL;
    if (TW_LIKELY(!is_malformed && (uint32_t)packet->stream == TW_PEEK(line->lane->stream)))
        return line;
    if (!is_malformed && (line = tw_unpack_other_stream(feed, layer, given, line, packet))) {
        verdict->channel = line->channel;
        verdict->line = line->index;
        return line;
    }
    verdict->first = verdict->session = 0;
    tw_feed_refuse(feed, verdict, is_malformed ? TW_FEED_MALFORMED : TW_FEED_NO_CHANNEL);
    return NULL;
}

/* Moves on to the next packet of a datagram that holds several, giving it a verdict of its own.
 * Returns null at the end of the datagram, or having refused the rest of it. */
tw_feed_verdict *tw_unpack_next(tw_burst *burst, const tw_feed_line *line,
                                const tw_feed_verdict *verdict, tw_packet *packet);

/* Whether the spare verdicts are enough for this datagram, whatever is new in it. */
bool tw_unpack_has_room(const tw_burst *burst, const tw_feed_line *line,
                        const tw_feed_verdict *verdict, const tw_packet *packet);

/* ---- streak.c ---- */

/* The channel and the line that the caller gave, which lie side by side, in one load. */
TW_INLINE uint32_t tw_streak_origin(const tw_feed_packet *given) {
    _Static_assert(offsetof(tw_feed_packet, line) == offsetof(tw_feed_packet, channel) + 2,
                   "side by side");
    return tw_load_le32((const char *)given + offsetof(tw_feed_packet, channel)) & 0xffffff;
}

/* Whether a packet is for the same channel and line as the model, which is a payload or a plain
 * frame, and has its payload in the same place. If so, gives the payload's length. */
TW_INLINE bool tw_streak_is_alike(tw_feed_layer layer, const tw_feed_packet *model,
                                  const tw_feed_packet *given, uint32_t *length) {
    const uint8_t *frame = given->bytes, *like = model->bytes;
    if (tw_streak_origin(given) != tw_streak_origin(model) || !frame || given->ts_recv < 0)
        return false;
    *length = given->length;
    if (layer == TW_FEED_PAYLOAD)
        return *length <= TW_MAX_DATAGRAM;
    if (*length < TW_PLAIN_HEADERS_SIZE)
        return false;
    /* From the destination address to the destination port, but for the source port between. */
    uint64_t elsewhere =
        (tw_load_le64(frame + 30) ^ tw_load_le64(like + 30)) & UINT64_C(0xffff0000ffffffff);
    return !elsewhere && tw_link_is_plain(frame, given->length, length);
}

/* Judges the packets after `index` that are like it, and returns the index of the last. */
size_t tw_streak(tw_burst *burst, tw_feed_layer layer, tw_feed_line *line, size_t index,
                 size_t count);

#endif
