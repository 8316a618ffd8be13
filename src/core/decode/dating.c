/* Decides which trade date a packet belongs to. One time alone never turns the date: another of the
 * packet's times must bear it out, or else the next packet must. */
#include <stdio.h>

#include "decode/decoder.h"

#define EARLIEST_TURN_NS (21 * TW_HOUR_NS)

static bool are_within(int64_t span_ns, int64_t one_ns, int64_t other_ns) {
    return one_ns > 0 && other_ns > 0 &&
           tw_distance((uint64_t)one_ns, (uint64_t)other_ns) < (uint64_t)span_ns;
}

static bool has_day(const tw_decoder *decoder) {
    return decoder->day.end_ns != 0;
}

/* The time of the packet's first event, or 0. For a venue with a `midnight`, it counts from that.
 */
static int64_t first_event_ns(const tw_venue *venue, const tw_delivery *delivery) {
    return tw_later(tw_venue_first_time(venue, delivery->bytes, delivery->length), 0);
}

/* A day's messages that are replayed in the evening are no night session. They belong to the day on
 * which they are received, which is the day that a handler counts their times from. */
static int64_t claimed_time(const tw_venue *venue, const tw_delivery *delivery) {
    int64_t claimed_ns = tw_claimed_ns(venue, delivery);
    if (!venue->midnight)
        return claimed_ns;
    int64_t evening_ns = venue->midnight(claimed_ns) + EARLIEST_TURN_NS;
    int64_t timestamp = first_event_ns(venue, delivery);
    bool is_of_daytime = timestamp > TW_HOUR_NS && timestamp < EARLIEST_TURN_NS - TW_HOUR_NS;
    return is_of_daytime && claimed_ns >= evening_ns ? evening_ns - 1 : claimed_ns;
}

/* Whether a session's messages run on through their day with no pause, whatever the host's date. */
static bool carries_on(const tw_decoder *decoder, const tw_decoder_channel *channel,
                       const tw_delivery *delivery) {
    const tw_driver *driver = &channel->driver;
    if (!driver->venue->midnight || !has_day(decoder) ||
        strcmp(channel->session.label, delivery->session) != 0)
        return false;
    int64_t timestamp = first_event_ns(driver->venue, delivery);
    return timestamp < EARLIEST_TURN_NS &&
           are_within(TW_HOUR_NS, driver->event_ns, decoder->day.midnight_ns + timestamp) &&
           are_within(TW_HOUR_NS, decoder->decoding.blank.ts_recv, delivery->ts_recv);
}

/* Returns TW_NULL if the packet's own times do not settle it. */
static int64_t time_borne_out(const tw_decoder *decoder, const tw_venue *venue,
                              const tw_delivery *delivery) {
    int64_t claimed_ns = claimed_time(venue, delivery), received_ns = delivery->ts_recv;
    int64_t event_ns = first_event_ns(venue, delivery);
    if (tw_decoder_is_in_day(decoder, claimed_ns))
        return claimed_ns;
    if (venue->midnight)
        return are_within(TW_HOUR_NS, claimed_ns, decoder->last_packet_ns) ? claimed_ns : TW_NULL;
    if (are_within(TW_MINUTE_NS, claimed_ns, event_ns) ||
        (tw_sent_ns(venue, delivery) && are_within(TW_MINUTE_NS, claimed_ns, received_ns)))
        return claimed_ns;
    if (are_within(TW_HOUR_NS, received_ns, event_ns))
        return event_ns;
    bool stays =
        tw_decoder_is_in_day(decoder, received_ns) || tw_decoder_is_in_day(decoder, event_ns);
    return stays ? decoder->last_packet_ns : TW_NULL;
}

/* Where messages give the time of day, a session's date turns only when that clock reaches the
 * evening, where a night session may open, or when it passes midnight. */
static bool is_same_clock_day(int64_t earlier_timestamp, int64_t later_timestamp) {
    return later_timestamp > earlier_timestamp - TW_HOUR_NS && later_timestamp < EARLIEST_TURN_NS;
}

static int64_t time_with_no_successor(const tw_decoder *decoder) {
    const tw_decoder_channel *channel = decoder->undated.channel;
    const tw_delivery *own = &decoder->undated.delivery;
    int64_t own_ns = claimed_time(channel->driver.venue, own);
    if (!has_day(decoder))
        return own_ns;
    bool stays =
        own_ns < decoder->last_packet_ns ||
        (channel->driver.venue->midnight && strcmp(channel->session.label, own->session) == 0 &&
         channel->driver.event_ns != TW_NULL &&
         is_same_clock_day(channel->driver.event_ns - decoder->day.midnight_ns,
                           first_event_ns(channel->driver.venue, own)));
    return stays ? decoder->last_packet_ns : own_ns;
}

static int64_t time_before(const tw_decoder *decoder, const tw_venue *venue,
                           const tw_delivery *next) {
    const tw_delivery *own = &decoder->undated.delivery;
    int64_t own_ns = claimed_time(decoder->undated.channel->driver.venue, own);
    int64_t borne_out_ns = time_borne_out(decoder, venue, next);
    int64_t next_ns = borne_out_ns == TW_NULL ? claimed_time(venue, next) : borne_out_ns;
    if (tw_decoder_is_in_day(decoder, next_ns))
        return decoder->last_packet_ns;
    if (are_within(TW_HOUR_NS, own_ns, next_ns))
        return own_ns;
    if (has_day(decoder))
        return decoder->last_packet_ns < own_ns && own_ns < next_ns ? own_ns
                                                                    : decoder->last_packet_ns;
    bool is_same_day = venue->midnight ? strcmp(own->session, next->session) == 0 &&
                                             is_same_clock_day(first_event_ns(venue, own),
                                                               first_event_ns(venue, next))
                                       : borne_out_ns != TW_NULL;
    return is_same_day || next_ns < own_ns ? next_ns : own_ns;
}

/* Passes on a trade date that the packet states outside the regular session, so that the packet
 * itself is of that date. The sink learns the venue from the session, so that is opened first. */
static void decode(tw_decoder *decoder, tw_decoder_channel *channel, const tw_delivery *delivery,
                   int64_t time_ns) {
    const tw_venue *venue = channel->driver.venue;
    const uint8_t *at = delivery->bytes + venue->framing->header_size;
    uint16_t stated =
        venue->stated_date ? venue->stated_date(at, delivery->bytes + delivery->length) : 0;
    if (stated) {
        if (strcmp(channel->session.label, delivery->session) != 0 &&
            !tw_decoder_open_session(decoder, channel, delivery->session))
            return;
        if (!tw_decoder_is_in_day(decoder, time_ns))
            tw_decoder_open_day(decoder, time_ns, 0);
        if (!tw_decoder_is_in_regular_session(decoder, time_ns) && stated != decoder->stated_date)
            tw_decoder_open_day(decoder, time_ns, stated);
    }
    tw_decode_dated(decoder, channel, delivery, time_ns);
}

static void release(tw_decoder *decoder, int64_t time_ns) {
    tw_decoder_channel *channel = decoder->undated.channel;
    decoder->undated.channel = NULL;
    decode(decoder, channel, &decoder->undated.delivery, time_ns);
}

void tw_decoder_settle_undated(tw_decoder *decoder) {
    if (decoder->undated.channel)
        release(decoder, time_with_no_successor(decoder));
}

void tw_decode_undated(tw_decoder *decoder, tw_decoder_channel *channel,
                       const tw_delivery *delivery) {
    tw_undated_packet *undated = &decoder->undated;
    if (undated->channel)
        release(decoder, time_before(decoder, channel->driver.venue, delivery));
    int64_t time_ns = time_borne_out(decoder, channel->driver.venue, delivery);
    if (!tw_decoder_is_in_day(decoder, time_ns) && carries_on(decoder, channel, delivery))
        time_ns = decoder->last_packet_ns;
    if (time_ns != TW_NULL) {
        decode(decoder, channel, delivery, time_ns);
        return;
    }
    undated->channel = channel;
    undated->delivery = *delivery;
    undated->delivery.bytes = memcpy(undated->bytes, delivery->bytes, delivery->length);
    undated->delivery.session = undated->label;
    snprintf(undated->label, sizeof undated->label, "%s", delivery->session);
}
