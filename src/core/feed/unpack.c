#include "feed/unpack.h"

static tw_feed_line *find_route(const tw_feed *feed, tw_endpoint destination,
                                const uint32_t *stream) {
    const uint8_t *address = (const uint8_t *)destination.address.text;
    uint64_t key = tw_route_key(address, destination.address.length, destination.port);
    for (uint64_t slot = tw_route_slot(feed->route_mask, key); feed->routes[slot].key;
         slot = (slot + 1) & feed->route_mask) {
        const tw_feed_route *route = &feed->routes[slot];
        if (route->key == key &&
            memcmp(route->address.bytes, address, route->address.length) == 0 &&
            (!stream || *stream == TW_PEEK(route->line->lane->stream)))
            return route->line;
    }
    return NULL;
}

tw_unpacked tw_unpack_any_frame(const tw_feed *feed, const tw_feed_packet *given,
                                const uint32_t *stream) {
    tw_udp udp;
    tw_skip skip =
        tw_link_find_udp(&(tw_frame){given->bytes, given->length, TW_LINK_ETHERNET}, &udp);
    if (skip != TW_NOT_SKIPPED)
        return (tw_unpacked){.refusal = tw_unpack_refusal(skip)};
    tw_unpacked found = {NULL, udp.payload, udp.length, TW_FEED_INVALID};
    if (!feed->routes)
        found.line = tw_unpack_given_line(feed, given);
    else if (!(found.line = find_route(feed, tw_udp_destination(&udp), stream)))
        found.refusal = TW_FEED_NO_CHANNEL;
    else if (given->line != TW_LINE_BY_ADDRESS)
        found.line = tw_unpack_given_line(
            feed, &(tw_feed_packet){.channel = found.line->channel, .line = given->line});
    return found;
}

tw_feed_line *tw_unpack_other_stream(const tw_feed *feed, tw_feed_layer layer,
                                     const tw_feed_packet *given, tw_feed_line *line,
                                     const tw_packet *packet) {
    uint32_t stream = (uint32_t)packet->stream;
    if (!line->lane->has_given_stream || (packet->kind != TW_PACKET_DATA && stream == 0))
        return line;
    return layer == TW_FEED_ETHERNET && feed->routes
               ? tw_unpack_any_frame(feed, given, &stream).line
               : NULL;
}

/* New runs are at least two numbers apart; but where a datagram holds several packets, each message
 * may be one. */
bool tw_unpack_has_room(const tw_burst *burst, const tw_feed_line *line,
                        const tw_feed_verdict *verdict, const tw_packet *packet) {
    size_t least_message = (size_t)line->framing->length_offset + line->framing->length_width;
    size_t rest = verdict->payload_length - packet->length;
    size_t needed = (size_t)packet->count / 2 + (rest ? 1 + rest / least_message : 0);
    return needed <= burst->room - burst->used;
}

tw_feed_verdict *tw_unpack_next(tw_burst *burst, const tw_feed_line *line,
                                const tw_feed_verdict *verdict, tw_packet *packet) {
    const uint8_t *start = burst->packets[verdict->index].bytes;
    const uint8_t *rest = packet->bytes + packet->length;
    const uint8_t *end = start + verdict->payload_offset + verdict->payload_length;
    if (rest == end)
        return NULL;
    tw_feed_verdict *next = &burst->verdicts[burst->used++];
    *next = *verdict;
    next->message_offset = (uint32_t)(rest - start);
    if (!line->framing->parse(rest, (size_t)(end - rest), packet))
        return next;
    tw_feed_refuse(burst->feed, next, TW_FEED_MALFORMED);
    return NULL;
}
