/* Sessions, extents and gaps. A gap row waits for the next event, whose time is its end. One that
 * is followed by another gap goes out with no end, and with no day if none is known yet; the reader
 * takes those from the channel's next gap. */
#include <stddef.h>
#include <stdio.h>

#include "decode/steps.h"

static void flush_all(tw_decoder *decoder) {
    for (tw_row_kind kind = 0; kind < TW_ROW_KINDS; kind++)
        tw_decoding_flush(&decoder->decoding, kind);
}

/* A venue may give a deleted instrument's id to another from the next trade date on. Until that
 * one's definition comes, its rows must not bear the old name and factor. */
static void forget_deleted_instruments(tw_instruments *table, int64_t before_ns) {
    for (tw_instrument *each = table->by_id; each < table->by_id + table->ids.count; each++)
        if (each->has_ended && each->defined_ns < (uint64_t)before_ns)
            *each =
                (tw_instrument){each->id, .symbol = each->id_symbol, .id_symbol = each->id_symbol};
}

void tw_decoder_open_day(tw_decoder *decoder, int64_t time_ns, uint16_t stated) {
    tw_decoding *decoding = &decoder->decoding;
    flush_all(decoder);
    decoder->stated_date = stated;
    if (decoding->status == TW_OK &&
        !decoder->sink.open_day(decoder->sink.context, time_ns, stated, &decoder->day))
        tw_decoding_fail(decoding, TW_STOPPED, NULL);
    decoding->midnight_ns = decoder->day.midnight_ns;
    decoding->has_fixed_date = decoder->day.start_ns == 0;
    if (decoder->day.start_ns > decoder->latest_day_start_ns) {
        decoder->latest_day_start_ns = decoder->day.start_ns;
        forget_deleted_instruments(&decoding->instruments, decoder->day.start_ns);
    }
}

void tw_decoder_close_span(tw_decoder *decoder, tw_row_kind kind, const tw_row *row,
                           bool *is_open) {
    if (!*is_open)
        return;
    *tw_new_row(&decoder->decoding, kind) = *row;
    decoder->decoding.seq_index--; /* it is no row of a message */
    *is_open = false;
}

/* ---- Gaps ---- */

tw_row tw_decoder_gap_row(const tw_decoder_channel *channel, tw_gap gap, tw_gap_reason reason) {
    return (tw_row){.ts_event = channel->last_event_ns,
                    .ts_recv = gap.ts_recv,
                    .seq = gap.first,
                    .session = channel->extent.session,
                    .symbol = TW_NO_SYMBOL,
                    .channel = channel->extent.channel,
                    .event = (uint8_t)reason,
                    .kind = TW_ROW_GAP,
                    .span = {gap.last, .ts_event_end = TW_NULL, .day = channel->extent.span.day}};
}

static void open_gap(tw_decoder *decoder, tw_decoder_channel *channel, tw_gap gap,
                     tw_gap_reason reason) {
    tw_decoder_close_span(decoder, TW_ROW_GAP, &channel->gap, &channel->has_gap);
    channel->gap = tw_decoder_gap_row(channel, gap, reason);
    channel->has_gap = true;
    tw_driver_await_event(&channel->driver);
    tw_driver_note_gap(&channel->driver);
    if (channel->order_log)
        channel->order_log->doubtful_id = channel->order_log->highest_id;
}

/* Tells whatever awaits an event about the message that has just been decoded. */
static void note_event(void *context, tw_decoded outcome) {
    tw_decoder_channel *channel = context;
    tw_decoder *decoder = channel->decoder;
    const tw_loops *loops = channel->driver.venue->loops;
    const tw_row *message = &decoder->decoding.blank;
    if (outcome != TW_DECODED || !channel->driver.awaits_event || message->ts_event == TW_NULL)
        return;
    if (channel->extent.ts_event == TW_NULL)
        channel->extent.ts_event = message->ts_event;
    channel->gap.span.ts_event_end = channel->late_join.span.ts_event_end = message->ts_event;
    if (channel->conflict.span.ts_event_end == TW_NULL)
        channel->conflict.span.ts_event_end = message->ts_event;
    tw_decoder_close_span(decoder, TW_ROW_GAP, &channel->gap, &channel->has_gap);
    channel->carries_market |= !loops || !loops->is_definition(message->message_type);
    if (channel->carries_market)
        tw_decoder_close_span(decoder, TW_ROW_GAP, &channel->late_join, &channel->has_late_join);
    channel->driver.awaits_event = !channel->carries_market;
}

/* The message's own time cannot be trusted, so the gap starts at the end of the packet before. In a
 * file with no packets, it starts at the event before. */
static void note_unreadable(void *context, tw_gap numbers, const char *what, const char *cause) {
    tw_decoder_channel *channel = context;
    tw_row *message = &channel->decoder->decoding.blank, *gap = &channel->gap;
    (void)what, (void)cause;
    if (numbers.ts_recv == TW_NULL && message->ts_event != TW_NULL)
        channel->last_event_ns = message->ts_event;
    message->ts_event = TW_NULL;
    if (channel->has_gap && gap->event == TW_GAP_UNREADABLE &&
        gap->session == channel->extent.session && gap->span.day == channel->extent.span.day &&
        gap->span.last + 1 >= numbers.first)
        gap->span.last = numbers.last;
    else
        open_gap(channel->decoder, channel, numbers, TW_GAP_UNREADABLE);
}

tw_driver_sink tw_decoder_driver_sink(tw_decoder_channel *channel) {
    return (tw_driver_sink){note_unreadable, note_event, channel};
}

/* ---- Extents ---- */

/* A session that starts with a gap has no day until its first packet. */
static void date_extent(tw_decoder *decoder, tw_decoder_channel *channel) {
    channel->extent.span.day = channel->session.day = decoder->day.number;
    if (channel->late_join.span.day == TW_NULL)
        channel->late_join.span.day = decoder->day.number;
    if (channel->gap.span.day == TW_NULL)
        channel->gap.span.day = decoder->day.number;
}

static void close_extent(tw_decoder *decoder, tw_decoder_channel *channel) {
    if (channel->has_extent && channel->extent.span.day == TW_NULL) {
        if (decoder->day.end_ns == 0)
            tw_decoder_open_day(decoder, channel->gap.ts_recv, 0);
        date_extent(decoder, channel);
    }
    channel->extent.span.ts_event_end = channel->last_event_ns;
    tw_decoder_close_span(decoder, TW_ROW_EXTENT, &channel->extent, &channel->has_extent);
}

static void open_undated_extent(tw_decoder *decoder, tw_decoder_channel *channel, uint64_t first) {
    bool is_first = channel->last_packet_ns == 0 && !channel->previous.label[0];
    close_extent(decoder, channel);
    channel->extent = (tw_row){.ts_event = TW_NULL,
                               .seq = first,
                               .session = channel->extent.session,
                               .channel = channel->extent.channel,
                               .span.day = TW_NULL};
    channel->has_extent = true;
    tw_driver_await_event(&channel->driver);
    if (is_first && first > 1) {
        channel->late_join =
            tw_decoder_gap_row(channel, (tw_gap){1, first - 1, TW_NULL}, TW_GAP_LATE_JOIN);
        channel->has_late_join = true;
    }
}

void tw_decoder_open_extent(tw_decoder *decoder, tw_decoder_channel *channel, uint64_t first) {
    if (!channel->has_extent || channel->extent.span.day != TW_NULL)
        open_undated_extent(decoder, channel, first);
    date_extent(decoder, channel);
}

/* ---- Sessions ---- */

static bool was_seen_to_end(const tw_decoder_channel *channel, tw_gap_reason reason) {
    if (channel->driver.venue->has_no_end_of_day)
        return channel->driver.has_ended && reason == TW_GAP_RESTART;
    return channel->driver.has_ended || channel->ending == TW_ENDING_MARKED ||
           channel->end_announced_at == channel->extent.span.last + 1;
}

/* Unless the venue said that the session had ended, nothing shows whether its tail was lost. */
static void close_session(tw_decoder *decoder, tw_decoder_channel *channel, tw_gap_reason reason) {
    bool is_broken = reason == TW_GAP_CUT && channel->ending == TW_ENDING_BROKEN;
    close_extent(decoder, channel);
    tw_decoder_close_span(decoder, TW_ROW_GAP, &channel->conflict, &channel->has_conflict);
    channel->has_late_join &= !channel->driver.venue->loops; /* a loop has no start to miss */
    tw_decoder_close_span(decoder, TW_ROW_GAP, &channel->late_join, &channel->has_late_join);
    if (was_seen_to_end(channel, reason) || !(channel->carries_market || is_broken))
        return;
    int64_t last_ns = channel->last_packet_ns ? channel->last_packet_ns : TW_NULL;
    open_gap(decoder, channel, (tw_gap){channel->extent.span.last + 1, 0, last_ns}, reason);
    channel->gap.span.missing = is_broken;
}

static void forget_session(const tw_decoder_channel *channel, tw_decoder_session *session) {
    if (session->label[0] && channel->order_log)
        tw_orders_clear_scope(&channel->decoder->orders, session->scope);
    session->label[0] = '\0';
}

/* Order ids are given out afresh in each session, and the venue's own state starts again. */
bool tw_decoder_open_session(tw_decoder *decoder, tw_decoder_channel *channel, const char *label) {
    tw_decoder_session *session = &channel->session, next;
    if (!channel->landmarks && !tw_decoder_equip_channel(decoder, channel))
        return false;
    if (session->label[0])
        close_session(decoder, channel, TW_GAP_RESTART);
    session->has_ended = channel->driver.has_ended;
    next = channel->previous;
    channel->previous = *session;
    *session = next;
    if (strcmp(session->label, label) != 0) {
        forget_session(channel, session);
        if (session->state)
            memset(session->state, 0, channel->driver.venue->state_size);
        snprintf(session->label, sizeof session->label, "%s", label);
        session->session_serial = ++decoder->decoding.last_session_serial;
        session->has_ended = false;
    }
    channel->driver.has_ended = session->has_ended;
    tw_driver_open_session(&channel->driver);
    channel->landmark_count = 0;
    if (channel->order_log)
        memset(channel->order_log, 0, offsetof(tw_order_log, uses));
    if (decoder->decoding.status == TW_OK &&
        !decoder->sink.open_session(decoder->sink.context, (uint32_t)(channel - decoder->channels),
                                    label, &channel->extent))
        tw_decoding_fail(&decoder->decoding, TW_STOPPED, NULL);
    return decoder->decoding.status == TW_OK;
}

/* A gap belongs to the day of what came before it in its session, or else of what comes after. */
tw_status tw_decoder_gap(tw_decoder *decoder, uint32_t index, const tw_venue *venue,
                         const char *session, tw_gap gap) {
    tw_decoder_channel *channel = &decoder->channels[index];
    if (decoder->undated.channel == channel)
        tw_decoder_settle_undated(decoder);
    channel->driver.venue = venue;
    if (strcmp(channel->session.label, session) != 0 &&
        !tw_decoder_open_session(decoder, channel, session))
        return decoder->decoding.status;
    if (!channel->has_extent)
        open_undated_extent(decoder, channel, gap.first);
    open_gap(decoder, channel, gap, TW_GAP_LOST);
    channel->extent.span.last = gap.last;
    channel->extent.span.missing += gap.last - gap.first + 1;
    return decoder->decoding.status;
}

tw_status tw_decoder_finish(tw_decoder *decoder) {
    tw_decoder_settle_undated(decoder);
    for (uint32_t index = 0; index < decoder->channel_count; index++) {
        tw_decoder_channel *channel = &decoder->channels[index];
        if (channel->session.label[0])
            close_session(decoder, channel, TW_GAP_CUT);
        tw_decoder_close_span(decoder, TW_ROW_GAP, &channel->gap, &channel->has_gap);
        forget_session(channel, &channel->session);
        forget_session(channel, &channel->previous);
        tw_release(&decoder->allocator, channel->landmarks);
    }
    memset(decoder->channels, 0, decoder->channel_count * sizeof *decoder->channels);
    flush_all(decoder);
    decoder->day = (tw_day){0};
    decoder->last_packet_ns = decoder->latest_day_start_ns = 0;
    return decoder->decoding.status;
}
