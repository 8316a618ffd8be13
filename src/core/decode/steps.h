/* The parts of the decoder of files:
 *
 *   decoder.c    gives packets and pieces of files to the driver, and accounts for their numbers
 *   dating.c     decides which trade date a packet belongs to
 *   sessions.c   sessions, extents, and the days of gaps
 *   tables.c     gives the tables their memory */
#ifndef TW_DECODE_STEPS_H
#define TW_DECODE_STEPS_H

#include "decode/decoder.h"

TW_INLINE bool tw_decoder_is_in_day(const tw_decoder *decoder, int64_t time_ns) {
    return time_ns >= decoder->day.start_ns && time_ns < decoder->day.end_ns;
}

TW_INLINE bool tw_decoder_is_in_regular_session(const tw_decoder *decoder, int64_t time_ns) {
    return time_ns >= decoder->day.regular_start_ns && time_ns < decoder->day.regular_end_ns;
}

/* Returns 0 if the packet does not give a sending time. */
TW_INLINE int64_t tw_sent_ns(const tw_venue *venue, const tw_delivery *delivery) {
    uint64_t sent_ns = tw_send_time(venue->framing, delivery->bytes);
    return sent_ns < INT64_MAX / 2 ? (int64_t)sent_ns : 0;
}

/* The sending time decides the day where there is one, so that all lines agree on it. */
TW_INLINE int64_t tw_claimed_ns(const tw_venue *venue, const tw_delivery *delivery) {
    int64_t sent_ns = tw_sent_ns(venue, delivery);
    return sent_ns ? sent_ns : delivery->ts_recv;
}

/* Decodes a packet as one of the day that holds `time_ns`. */
void tw_decode_dated(tw_decoder *decoder, tw_decoder_channel *channel, const tw_delivery *delivery,
                     int64_t time_ns);

/* Decodes a packet that may be of another day than the last, now or when the next one comes. */
void tw_decode_undated(tw_decoder *decoder, tw_decoder_channel *channel,
                       const tw_delivery *delivery);

/* These return false if the run has failed. */
bool tw_decoder_open_session(tw_decoder *decoder, tw_decoder_channel *channel, const char *label);
bool tw_decoder_equip_channel(tw_decoder *decoder, tw_decoder_channel *channel);
bool tw_decoder_make_room(tw_decoder *decoder, size_t length);

void tw_decoder_open_day(tw_decoder *decoder, int64_t time_ns, uint16_t stated);
void tw_decoder_open_extent(tw_decoder *decoder, tw_decoder_channel *channel, uint64_t first);

/* What the channel's driver reports goes to sessions.c. */
tw_driver_sink tw_decoder_driver_sink(tw_decoder_channel *channel);

#endif
