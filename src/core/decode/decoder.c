#include "decode/decoder.h"

#include <stdio.h>

static void lay_out(tw_decoder *decoder, tw_layout *layout) {
    tw_orders orders;
    tw_instruments instruments;
    tw_layout_take(layout, 1, sizeof *decoder);
    tw_orders_lay_out(&orders, layout, TW_MOST_LIVE_ORDERS);
    tw_instruments_lay_out(&instruments, layout, TW_MOST_INSTRUMENTS);
    tw_decoder_channel *channels = tw_layout_take(layout, TW_DECODER_CHANNELS, sizeof *channels);
    tw_locate *locates =
        tw_layout_take(layout, (size_t)TW_DECODER_CHANNELS * TW_LOCATES, sizeof *locates);
    if (!decoder)
        return;
    decoder->decoding.orders = orders;
    decoder->decoding.instruments = instruments;
    decoder->channels = channels;
    decoder->locates = locates;
}

size_t tw_decoder_size(void) {
    tw_layout layout = {0};
    lay_out(NULL, &layout);
    return layout.used;
}

tw_decoder *tw_decoder_init(void *memory, tw_decoder_sink sink, int price_decimals) {
    tw_decoder *decoder = memory;
    tw_decoding *decoding = &decoder->decoding;
    lay_out(decoder, &(tw_layout){.base = memory});
    decoder->sink = sink;
    tw_decoding_init(decoding, price_decimals, sink.take, sink.context);
    return decoder;
}

/* ---- Sessions, days and gaps ---- */

static void flush_all(tw_decoder *decoder) {
    for (tw_row_kind kind = 0; kind < TW_ROW_KINDS; kind++)
        tw_decoding_flush(&decoder->decoding, kind);
}

static void close_gap(tw_decoder *decoder, tw_decoder_channel *channel, int64_t ts_event) {
    channel->gap.span.ts_event_end = ts_event;
    if (channel->has_gap) {
        *tw_new_row(&decoder->decoding, TW_ROW_GAP) = channel->gap;
        decoder->decoding.seq_index--;
    }
    channel->has_gap = false;
}

static void close_extent(tw_decoder *decoder, tw_decoder_channel *channel) {
    channel->extent.span.ts_event_end = channel->last_event_ns;
    if (channel->has_extent)
        *tw_new_row(&decoder->decoding, TW_ROW_EXTENT) = channel->extent;
    channel->has_extent = false;
}

/* Order references and locate codes are given out afresh in each session. */
static void open_session(tw_decoder *decoder, uint32_t index, const char *label) {
    tw_decoder_channel *channel = &decoder->channels[index];
    close_gap(decoder, channel, TW_NULL);
    close_extent(decoder, channel);
    if (channel->has_locates) {
        tw_orders_clear_scope(&decoder->decoding.orders, (uint16_t)index);
        memset(decoder->locates + (size_t)index * TW_LOCATES, 0, TW_LOCATES * sizeof(tw_locate));
    }
    snprintf(channel->label, sizeof channel->label, "%s", label);
    channel->era = ++decoder->decoding.eras;
    channel->last_event_ns = TW_NULL;
    decoder->channel_count = (uint32_t)tw_max(decoder->channel_count, index + 1);
    if (!decoder->sink.open_session(decoder->sink.context, index, label, &channel->extent))
        tw_decoding_fail(&decoder->decoding, TW_STOPPED, NULL);
}

static void open_extent(tw_decoder *decoder, tw_decoder_channel *channel, uint64_t first) {
    close_extent(decoder, channel);
    channel->extent = (tw_row){.ts_event = TW_NULL,
                               .seq = first,
                               .session = channel->extent.session,
                               .channel = channel->extent.channel,
                               .span.day = decoder->day.number};
    channel->has_extent = true;
}

/* Makes the channel, and the day of `time_ns`, the ones that rows go to. */
TW_INLINE tw_decoder_channel *enter(tw_decoder *decoder, uint32_t index, tw_protocol protocol,
                                    const char *session, int64_t time_ns, uint64_t first) {
    tw_decoding *decoding = &decoder->decoding;
    tw_decoder_channel *channel = &decoder->channels[index];
    if (TW_UNLIKELY(strcmp(channel->label, session) != 0))
        open_session(decoder, index, session);
    if (TW_UNLIKELY(time_ns < decoder->day.start_ns || time_ns >= decoder->day.end_ns)) {
        flush_all(decoder);
        if (decoding->status == TW_OK &&
            !decoder->sink.open_day(decoder->sink.context, protocol, time_ns, &decoder->day))
            tw_decoding_fail(decoding, TW_STOPPED, NULL);
        decoding->midnight_ns = decoder->day.midnight_ns;
    }
    if (TW_UNLIKELY(!channel->has_extent || channel->extent.span.day != decoder->day.number))
        open_extent(decoder, channel, first);
    channel->has_locates |= protocol == TW_PROTOCOL_MOLDUDP64;
    decoding->scope = (uint16_t)index;
    decoding->era = channel->era;
    decoding->locates = decoder->locates + (size_t)index * TW_LOCATES;
    decoding->blank.channel = channel->extent.channel;
    decoding->blank.session = channel->extent.session;
    decoding->blank.ts_event = TW_NULL;
    return channel;
}

/* A gap belongs to the day of what came before it, if anything did. */
tw_status tw_decoder_gap(tw_decoder *decoder, uint32_t index, tw_protocol protocol,
                         const char *session, tw_gap gap) {
    tw_decoder_channel *channel = &decoder->channels[index];
    if (!channel->has_extent || strcmp(channel->label, session) != 0)
        enter(decoder, index, protocol, session, gap.ts_recv, gap.first);
    close_gap(decoder, channel, TW_NULL);
    channel->gap = (tw_row){channel->last_event_ns,
                            gap.ts_recv,
                            .seq = gap.first,
                            .session = channel->extent.session,
                            .channel = channel->extent.channel,
                            .span = {gap.last, .day = channel->extent.span.day}};
    channel->has_gap = true;
    channel->extent.span.last = gap.last;
    channel->extent.span.missing += gap.last - gap.first + 1;
    return decoder->decoding.status;
}

/* ---- Messages ---- */

typedef tw_decoded decode_message(tw_decoding *decoding, const uint8_t *message, size_t length);

TW_INLINE tw_decoded decode(tw_decoder *decoder, tw_decoder_channel *channel, decode_message *venue,
                            const uint8_t *message, size_t length) {
    tw_row *blank = &decoder->decoding.blank;
    blank->flags = channel->has_gap ? TW_FLAG(AFTER_GAP) : 0;
    tw_decoded outcome = venue(&decoder->decoding, message, length);
    decoder->counts[outcome][blank->message_type]++;
    if (TW_UNLIKELY(channel->has_gap || channel->extent.ts_event == TW_NULL) &&
        blank->ts_event != TW_NULL) {
        close_gap(decoder, channel, blank->ts_event);
        if (channel->extent.ts_event == TW_NULL)
            channel->extent.ts_event = blank->ts_event;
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
    channel->era = decoding->era;
    channel->extent.size += (int64_t)(decoding->blank.seq - first);
    channel->extent.span.last = decoding->blank.seq - 1;
    if (decoding->blank.ts_event != TW_NULL)
        channel->last_event_ns = decoding->blank.ts_event;
}

/* The sending time decides the day where there is one, so that all lines agree on it. */
static int64_t time_of_day(tw_protocol protocol, const tw_delivery *delivery) {
    uint64_t sent_ns = protocol == TW_PROTOCOL_MDP3     ? tw_load_le64(delivery->bytes + 4)
                       : protocol == TW_PROTOCOL_IEX_TP ? tw_load_le64(delivery->bytes + 32)
                                                        : 0;
    return sent_ns - 1 < INT64_MAX / 2 ? (int64_t)sent_ns : delivery->ts_recv;
}

tw_status tw_decoder_packet(tw_decoder *decoder, uint32_t index, tw_protocol protocol,
                            const tw_delivery *delivery) {
    tw_decoding *decoding = &decoder->decoding;
    tw_decoder_channel *channel = enter(decoder, index, protocol, delivery->session,
                                        time_of_day(protocol, delivery), delivery->first);
    const uint8_t *at = delivery->bytes + tw_framings[protocol]->header_size,
                  *end = delivery->bytes + delivery->length;
    decoding->seq_index = 0;
    decoding->blank.seq = delivery->first;
    decoding->blank.ts_recv = delivery->ts_recv;
    decoding->blank.ts_proc = tw_later(delivery->released_ns, delivery->ts_recv);
    if (protocol == TW_PROTOCOL_MDP3) {
        for (; at < end; at += tw_load_le16(at))
            decode(decoder, channel, tw_mdp3_decode, at, tw_load_le16(at));
        end_number(decoding, channel);
    }
    for (size_t length; at < end; at += 2 + length) {
        length = protocol == TW_PROTOCOL_IEX_TP ? tw_load_le16(at) : tw_load_be16(at);
        decode(decoder, channel, protocol == TW_PROTOCOL_IEX_TP ? tw_iex_decode : tw_itch_decode,
               at + 2, length);
        end_number(decoding, channel);
    }
    leave(decoder, channel, delivery->first);
    return decoding->status;
}

/* With no packets to find its place again by, a file that is out of step cannot be read on. */
tw_status tw_decoder_binary_file(tw_decoder *decoder, const char *session, int64_t time_ns,
                                 const uint8_t *bytes, size_t length, uint64_t *seq, size_t *used) {
    tw_decoding *decoding = &decoder->decoding;
    tw_decoder_channel *channel = enter(decoder, 0, TW_PROTOCOL_MOLDUDP64, session, time_ns, *seq);
    size_t at = 0;
    decoding->seq_index = 0;
    decoding->blank.seq = *seq;
    decoding->blank.ts_recv = decoding->blank.ts_proc = TW_NULL;
    for (size_t size; at + 2 <= length && at + 2 + (size = tw_load_be16(bytes + at)) <= length;
         at += 2 + size) {
        if (TW_UNLIKELY(size == 0)) /* the end of the session */
            continue;
        if (TW_UNLIKELY(size > 255 || decode(decoder, channel, tw_itch_decode, bytes + at + 2,
                                             size) == TW_MALFORMED_MESSAGE))
            tw_decoding_fail(decoding, TW_DAMAGED, "a message's length does not suit its type");
        if (TW_UNLIKELY(decoding->status != TW_OK))
            break;
        end_number(decoding, channel);
    }
    leave(decoder, channel, *seq);
    *seq = decoding->blank.seq;
    *used = at;
    return decoding->status;
}

tw_status tw_decoder_finish(tw_decoder *decoder) {
    for (uint32_t index = 0; index < decoder->channel_count; index++) {
        close_gap(decoder, &decoder->channels[index], TW_NULL);
        close_extent(decoder, &decoder->channels[index]);
        decoder->channels[index].label[0] = '\0';
    }
    flush_all(decoder);
    decoder->day = (tw_day){0};
    return decoder->decoding.status;
}
