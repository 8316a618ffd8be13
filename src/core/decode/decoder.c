/* Gives packets, and pieces of a venue's own files, to the driver, and accounts for their numbers.
 */
#include "decode/decoder.h"

/* Makes the channel, and the day of `time_ns`, the ones that rows go to, with room for `length`
 * bytes of messages. Returns false if the run has failed. */
TW_INLINE bool enter(tw_decoder *decoder, tw_decoder_channel *channel, const char *session,
                     int64_t time_ns, uint64_t first, size_t length) {
    tw_decoding *decoding = &decoder->decoding;
    if (TW_UNLIKELY((decoder->room -= (int64_t)length) <= 0) &&
        !tw_decoder_make_room(decoder, length))
        return false;
    if (session != channel->session.label &&
        TW_UNLIKELY(strcmp(channel->session.label, session) != 0) &&
        !tw_decoder_open_session(decoder, channel, session))
        return false;
    if (TW_UNLIKELY(!tw_decoder_is_in_day(decoder, time_ns)))
        tw_decoder_open_day(decoder, time_ns, 0);
    if (TW_UNLIKELY(!channel->has_extent || channel->extent.span.day != decoder->day.number))
        tw_decoder_open_extent(decoder, channel, first, time_ns);
    decoder->last_packet_ns = channel->last_packet_ns = time_ns;
    decoding->scope = channel->session.scope;
    decoding->session_serial = channel->session.session_serial;
    decoding->state = channel->session.state;
    decoding->blank.channel = channel->extent.channel;
    decoding->blank.session = channel->extent.session;
    return true;
}

TW_INLINE void leave(tw_decoder *decoder, tw_decoder_channel *channel, uint64_t first) {
    tw_decoding *decoding = &decoder->decoding;
    if (TW_UNLIKELY(decoding->silent)) {
        channel->extent.span.silent += decoding->silent;
        decoding->silent = 0;
    }
    channel->session.session_serial = decoding->session_serial;
    channel->extent.size += (int64_t)(decoding->blank.seq - first);
    channel->extent.span.last = decoding->blank.seq - 1;
    tw_driver_end_packet(&channel->driver, decoding);
    if (decoder->keeps_order)
        tw_give_staged_rows(channel);
}

void tw_decode_dated(tw_decoder *decoder, tw_decoder_channel *channel, const tw_delivery *delivery,
                     int64_t time_ns) {
    tw_decoding *decoding = &decoder->decoding;
    const tw_venue *venue = channel->driver.venue;
    tw_cursor cursor;
    if (!enter(decoder, channel, delivery->session, time_ns, delivery->first, delivery->length))
        return;
    tw_driver_add_landmark(&channel->driver, delivery->first, decoder->day.number);
    decoding->sent_ns = time_ns == delivery->ts_recv ? tw_sent_ns(venue, delivery) : time_ns;
    decoding->book_columns.open_event_rows = 0;
    decoding->order_log = channel->driver.order_log;
    decoding->definition_log = channel->driver.definition_log;
    if (tw_driver_begin_packet(&channel->driver, decoding, venue->framing, delivery,
                               delivery->released_ns, &cursor))
        tw_drive(&channel->driver, decoding,
                 venue->decode_to_columns && !decoder->keeps_order ? venue->decode_to_columns
                                                                   : venue->decode,
                 &cursor);
    leave(decoder, channel, delivery->first);
}

tw_status tw_decoder_packet(tw_decoder *decoder, uint32_t index, const tw_venue *venue,
                            const tw_delivery *delivery) {
    tw_decoder_channel *channel = &decoder->channels[index];
    int64_t time_ns = tw_claimed_ns(venue, delivery);
    channel->driver.venue = venue;
    if (TW_LIKELY(tw_decoder_is_in_regular_session(decoder, time_ns) && !decoder->undated.channel))
        tw_decode_dated(decoder, channel, delivery, time_ns);
    else
        tw_decode_undated(decoder, channel, delivery);
    return decoder->decoding.status;
}

tw_status tw_decoder_binary_file(tw_decoder *decoder, const tw_venue *venue, const char *session,
                                 int64_t time_ns, const uint8_t *bytes, size_t length,
                                 uint64_t *seq, size_t *used) {
    tw_decoding *decoding = &decoder->decoding;
    tw_decoder_channel *channel = &decoder->channels[0];
    tw_cursor cursor = {bytes, bytes + length};
    *used = 0;
    channel->driver.venue = venue;
    if (!enter(decoder, channel, session, time_ns, *seq, length))
        return decoding->status;
    decoding->order_log = NULL;
    tw_begin_rows(decoding, *seq, TW_NULL, TW_NULL);
    tw_drive(&channel->driver, decoding,
             decoder->keeps_order ? venue->file->decode : venue->file->decode_to_columns, &cursor);
    leave(decoder, channel, *seq);
    *seq = decoding->blank.seq;
    *used = (size_t)(cursor.at - bytes);
    return decoding->status;
}
