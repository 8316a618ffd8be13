/* Decides which trade date a packet belongs to. One time alone never turns the date: another of the
 * packet's times must bear it out, or else the next packet must. */
#include <stdio.h>

#include "decode/steps.h"

#define MINUTE_NS (60 * TW_SECOND_NS)

static bool are_within(int64_t span_ns, int64_t one_ns, int64_t other_ns) {
    return one_ns > 0 && other_ns > 0 &&
           tw_distance((uint64_t)one_ns, (uint64_t)other_ns) < (uint64_t)span_ns;
}

static bool has_day(const tw_decoder *decoder) {
    return decoder->day.end_ns != 0;
}

/* The time in the packet's first message, or 0. For ITCH it counts from midnight. */
static int64_t first_event_ns(tw_protocol protocol, const tw_delivery *delivery) {
    size_t at = protocol == TW_PROTOCOL_MDP3 ? 22 : protocol == TW_PROTOCOL_IEX_TP ? 44 : 25;
    if (delivery->length < at + 8)
        return 0;
    const uint8_t *field = delivery->bytes + at;
    return (int64_t)(protocol == TW_PROTOCOL_MOLDUDP64
                         ? tw_load_be64(field) & UINT64_C(0xffffffffffff)
                         : tw_load_le64(field));
}

/* Returns TW_NULL if the packet's own times do not settle it. */
static int64_t time_borne_out(const tw_decoder *decoder, tw_protocol protocol,
                              const tw_delivery *delivery) {
    int64_t claimed_ns = tw_claimed_ns(protocol, delivery), received_ns = delivery->ts_recv;
    int64_t event_ns = first_event_ns(protocol, delivery);
    if (tw_decoder_is_in_day(decoder, claimed_ns))
        return claimed_ns;
    if (protocol == TW_PROTOCOL_MOLDUDP64)
        return are_within(TW_HOUR_NS, claimed_ns, decoder->last_packet_ns) ? claimed_ns : TW_NULL;
    if (are_within(MINUTE_NS, claimed_ns, event_ns) ||
        (tw_sent_ns(protocol, delivery) && are_within(MINUTE_NS, claimed_ns, received_ns)))
        return claimed_ns;
    if (are_within(TW_HOUR_NS, received_ns, event_ns))
        return event_ns;
    bool stays =
        tw_decoder_is_in_day(decoder, received_ns) || tw_decoder_is_in_day(decoder, event_ns);
    return stays ? decoder->last_packet_ns : TW_NULL;
}

/* Within one ITCH session the date turns only at midnight, which the session's own clock shows. */
static bool is_same_itch_day(int64_t earlier_timestamp, int64_t later_timestamp) {
    return later_timestamp > earlier_timestamp - TW_HOUR_NS && later_timestamp < 23 * TW_HOUR_NS;
}

static int64_t time_with_no_successor(const tw_decoder *decoder) {
    const tw_decoder_channel *channel = decoder->undated.channel;
    const tw_delivery *own = &decoder->undated.delivery;
    int64_t own_ns = tw_claimed_ns(channel->protocol, own);
    if (!has_day(decoder))
        return own_ns;
    bool stays =
        own_ns < decoder->last_packet_ns ||
        (channel->protocol == TW_PROTOCOL_MOLDUDP64 &&
         strcmp(channel->session.label, own->session) == 0 && channel->last_event_ns != TW_NULL &&
         is_same_itch_day(channel->last_event_ns - decoder->day.midnight_ns,
                          first_event_ns(channel->protocol, own)));
    return stays ? decoder->last_packet_ns : own_ns;
}

static int64_t time_before(const tw_decoder *decoder, tw_protocol protocol,
                           const tw_delivery *next) {
    const tw_delivery *own = &decoder->undated.delivery;
    int64_t own_ns = tw_claimed_ns(decoder->undated.channel->protocol, own);
    int64_t borne_out_ns = time_borne_out(decoder, protocol, next);
    int64_t next_ns = borne_out_ns == TW_NULL ? tw_claimed_ns(protocol, next) : borne_out_ns;
    if (tw_decoder_is_in_day(decoder, next_ns))
        return decoder->last_packet_ns;
    if (are_within(TW_HOUR_NS, own_ns, next_ns))
        return own_ns;
    if (has_day(decoder))
        return decoder->last_packet_ns < own_ns && own_ns < next_ns ? own_ns
                                                                    : decoder->last_packet_ns;
    bool is_same_day =
        protocol == TW_PROTOCOL_MOLDUDP64
            ? strcmp(own->session, next->session) == 0 &&
                  is_same_itch_day(first_event_ns(protocol, own), first_event_ns(protocol, next))
            : borne_out_ns != TW_NULL;
    return is_same_day || next_ns < own_ns ? next_ns : own_ns;
}

static void release(tw_decoder *decoder, int64_t time_ns) {
    tw_decoder_channel *channel = decoder->undated.channel;
    decoder->undated.channel = NULL;
    tw_decode_dated(decoder, channel, &decoder->undated.delivery, time_ns);
}

void tw_decoder_settle_undated(tw_decoder *decoder) {
    if (decoder->undated.channel)
        release(decoder, time_with_no_successor(decoder));
}

void tw_decode_undated(tw_decoder *decoder, tw_decoder_channel *channel,
                       const tw_delivery *delivery) {
    tw_undated_packet *undated = &decoder->undated;
    if (undated->channel)
        release(decoder, time_before(decoder, channel->protocol, delivery));
    int64_t time_ns = time_borne_out(decoder, channel->protocol, delivery);
    if (time_ns != TW_NULL) {
        tw_decode_dated(decoder, channel, delivery, time_ns);
        return;
    }
    undated->channel = channel;
    undated->delivery = *delivery;
    undated->delivery.bytes = memcpy(undated->bytes, delivery->bytes, delivery->length);
    undated->delivery.session = undated->label;
    snprintf(undated->label, sizeof undated->label, "%s", delivery->session);
}
