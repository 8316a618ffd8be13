/* Takes packets, and pieces of ITCH files, through a venue's decoder. */
#include "decode/steps.h"

enum {
    CHANNEL_RESET = TW_TEMPLATE_BASE + 4,
    ITCH_EVENT_CODE_AT = 11,
    IEX_EVENT_CODE_AT = 1
};

/* Makes the channel, and the day of `time_ns`, the ones that rows go to, with room for `length`
 * bytes of messages. Returns false if the run has failed. */
TW_INLINE bool enter(tw_decoder *decoder, tw_decoder_channel *channel, const char *session,
                     int64_t time_ns, uint64_t first, size_t length) {
    tw_decoding *decoding = &decoder->decoding;
    if (TW_UNLIKELY((decoder->room -= (int64_t)length) <= 0) &&
        !tw_decoder_make_room(decoder, length))
        return false;
    if (TW_UNLIKELY(strcmp(channel->session.label, session) != 0) &&
        !tw_decoder_open_session(decoder, channel, session))
        return false;
    if (TW_UNLIKELY(!tw_decoder_is_in_day(decoder, time_ns)))
        tw_decoder_open_day(decoder, channel->protocol, time_ns);
    if (TW_UNLIKELY(!channel->has_extent || channel->extent.span.day != decoder->day.number))
        tw_decoder_open_extent(decoder, channel, first);
    decoder->last_packet_ns = channel->last_packet_ns = time_ns;
    decoding->scope = channel->session.scope;
    decoding->session_serial = channel->session.session_serial;
    decoding->locates = channel->session.locates;
    decoding->seq_index = 0;
    decoding->blank.channel = channel->extent.channel;
    decoding->blank.session = channel->extent.session;
    decoding->blank.ts_event = TW_NULL;
    decoding->blank.seq = first;
    return true;
}

typedef tw_decoded decode_message(tw_decoding *decoding, const uint8_t *message, size_t length);

TW_INLINE tw_decoded decode(tw_decoder *decoder, tw_decoder_channel *channel, decode_message *venue,
                            const uint8_t *message, size_t length) {
    tw_row *blank = &decoder->decoding.blank;
    blank->flags = channel->next_flags;
    tw_decoded outcome = venue(&decoder->decoding, message, length);
    decoder->counts[outcome][blank->message_type]++;
    if (TW_LIKELY(outcome == TW_DECODED)) {
        if (TW_UNLIKELY(channel->awaits_event))
            tw_decoder_note_event(decoder, channel);
    } else if (outcome != TW_IGNORED) {
        tw_decoder_note_unreadable(decoder, channel);
    }
    return outcome;
}

/* One number has been decoded, whatever rows it made. */
TW_INLINE void end_number(tw_decoding *decoding, tw_decoder_channel *channel) {
    channel->extent.span.silent += decoding->seq_index == 0;
    decoding->seq_index = 0;
    decoding->blank.seq++;
}

TW_INLINE void leave(tw_decoder *decoder, tw_decoder_channel *channel, uint64_t first) {
    const tw_decoding *decoding = &decoder->decoding;
    channel->session.session_serial = decoding->session_serial;
    channel->extent.size += (int64_t)(decoding->blank.seq - first);
    channel->extent.span.last = decoding->blank.seq - 1;
    if (decoding->blank.ts_event != TW_NULL)
        channel->last_event_ns = decoding->blank.ts_event;
}

/* System event `C` is the last message of Nasdaq's and IEX's day. */
TW_INLINE bool ends_day(const uint8_t *message, size_t length, size_t code_at) {
    return length > code_at && TW_UNLIKELY(message[0] == 'S') && message[code_at] == 'C';
}

TW_INLINE void decode_numbered(tw_decoder *decoder, tw_decoder_channel *channel,
                               decode_message *venue, bool is_iex, const uint8_t *at,
                               const uint8_t *end) {
    size_t length = 0;
    for (; at < end; at += 2 + length) {
        length = is_iex ? tw_load_le16(at) : tw_load_be16(at);
        decode(decoder, channel, venue, at + 2, length);
        end_number(&decoder->decoding, channel);
    }
    channel->session.has_ended =
        ends_day(end - length, length, is_iex ? IEX_EVENT_CODE_AT : ITCH_EVENT_CODE_AT);
}

void tw_decode_dated(tw_decoder *decoder, tw_decoder_channel *channel, const tw_delivery *delivery,
                     int64_t time_ns) {
    tw_decoding *decoding = &decoder->decoding;
    tw_protocol protocol = channel->protocol;
    if (!enter(decoder, channel, delivery->session, time_ns, delivery->first, delivery->length))
        return;
    const uint8_t *at = delivery->bytes + tw_framings[protocol]->header_size,
                  *end = delivery->bytes + delivery->length;
    channel->landmarks[channel->landmark_count++ % TW_LANDMARKS] = (tw_landmark){
        delivery->first, channel->last_event_ns, decoder->day.number, channel->definitions};
    decoding->sent_ns = time_ns == delivery->ts_recv ? tw_sent_ns(protocol, delivery) : time_ns;
    decoding->order_log = channel->order_log;
    decoding->blank.ts_recv = delivery->ts_recv;
    decoding->blank.ts_proc = tw_later(delivery->released_ns, delivery->ts_recv);
    if (protocol == TW_PROTOCOL_MDP3) {
        decoding->definitions = channel->definitions;
        if (TW_UNLIKELY(at == end)) /* even a heartbeat is a message, so this packet was cut */
            tw_decoder_note_unreadable(decoder, channel);
        for (; at < end; at += tw_load_le16(at))
            decode(decoder, channel, tw_mdp3_decode, at, tw_load_le16(at));
        end_number(decoding, channel);
        channel->definitions = decoding->definitions;
        channel->session.has_ended = decoding->blank.message_type == CHANNEL_RESET;
    } else if (protocol == TW_PROTOCOL_MOLDUDP64) {
        decode_numbered(decoder, channel, tw_itch_decode, false, at, end);
    } else {
        decode_numbered(decoder, channel, tw_iex_decode, true, at, end);
    }
    leave(decoder, channel, delivery->first);
}

tw_status tw_decoder_packet(tw_decoder *decoder, uint32_t index, tw_protocol protocol,
                            const tw_delivery *delivery) {
    tw_decoder_channel *channel = &decoder->channels[index];
    int64_t time_ns = tw_claimed_ns(protocol, delivery);
    channel->protocol = protocol;
    if (TW_LIKELY(tw_decoder_is_in_day(decoder, time_ns) && !decoder->undated.channel))
        tw_decode_dated(decoder, channel, delivery, time_ns);
    else
        tw_decode_undated(decoder, channel, delivery);
    return decoder->decoding.status;
}

/* With no packets to find its place again by, a file that is out of step cannot be read on.
 *
 * Some tools write 0 for every length, and the message's type then gives it. A 0 that no type
 * follows marks the end of the session. */
tw_status tw_decoder_binary_file(tw_decoder *decoder, const char *session, int64_t time_ns,
                                 const uint8_t *bytes, size_t length, uint64_t *seq, size_t *used) {
    tw_decoding *decoding = &decoder->decoding;
    tw_decoder_channel *channel = &decoder->channels[0];
    size_t at = *used = 0;
    channel->protocol = TW_PROTOCOL_MOLDUDP64;
    if (!enter(decoder, channel, session, time_ns, *seq, length))
        return decoding->status;
    decoding->order_log = NULL;
    decoding->blank.ts_recv = decoding->blank.ts_proc = TW_NULL;
    for (size_t size; at + 2 < length; at += 2 + size) {
        const uint8_t *message = bytes + at + 2;
        if (TW_UNLIKELY((size = tw_load_be16(bytes + at)) == 0)) {
            if (message[0] == 0)
                continue;
            if ((size = tw_itch_length(message[0])) == 0) {
                tw_decoding_fail(decoding, TW_DAMAGED, "a message has no length and no known type");
                break;
            }
        }
        if (TW_UNLIKELY(at + 2 + size > length))
            break;
        int64_t event_before_ns = decoding->blank.ts_event;
        if (TW_UNLIKELY(size > 255 ||
                        decode(decoder, channel, tw_itch_decode, message, size) != TW_DECODED)) {
            if (size > 255 || (tw_itch_length(message[0]) && tw_itch_length(message[0]) != size))
                tw_decoding_fail(decoding, TW_DAMAGED, TW_WRONG_LENGTH);
            else if (channel->has_gap && event_before_ns != TW_NULL)
                channel->gap.ts_event = channel->last_event_ns = event_before_ns;
        }
        if (TW_UNLIKELY(decoding->status != TW_OK))
            break;
        channel->session.has_ended = ends_day(message, size, ITCH_EVENT_CODE_AT);
        end_number(decoding, channel);
    }
    leave(decoder, channel, *seq);
    *seq = decoding->blank.seq;
    *used = at;
    return decoding->status;
}
