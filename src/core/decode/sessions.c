/* Sessions, extents, and the days of gaps. A gap row that is followed by another gap goes out with
 * no end, and with no day if none is known yet; the reader takes those from the channel's next gap.
 */
#include <stdio.h>

#include "decode/decoder.h"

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
    tw_decoding_flush_all(decoding);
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

/* Hands on a gap or an extent. It is no row of a message, so it takes no index. */
static void give_span(tw_decoder_channel *channel, tw_row_kind kind, const tw_row *row) {
    tw_decoder *decoder = channel->decoder;
    if (!decoder->keeps_order) {
        *tw_new_row(&decoder->decoding, kind) = *row;
        decoder->decoding.seq_index--;
    } else if (kind == TW_ROW_GAP) {
        tw_give_gap_in_order(channel, row);
    }
}

static void close_span(tw_decoder_channel *channel, tw_row_kind kind, const tw_row *row,
                       bool *is_open) {
    if (*is_open)
        give_span(channel, kind, row);
    *is_open = false;
}

/* ---- Gaps ---- */

/* Any order so far may have lost shares in the gap. */
static void doubt_orders(tw_decoder_channel *channel) {
    tw_order_log *log = channel->driver.order_log;
    if (log)
        log->doubtful_id = log->highest_id;
}

/* Each conflict has its own row, as it has in a handler. Past so many, those that follow one
 * another share a row, so that a line which is false throughout takes little memory. */
#define MOST_SEPARATE_CONFLICTS 10000

/* A row with no end takes the next event's time. */
static void gather_conflict(tw_decoder_channel *channel, const tw_row *row) {
    tw_row *open = &channel->conflict;
    int64_t end_ns = row->span.ts_event_end;
    if (++channel->conflict_count <= MOST_SEPARATE_CONFLICTS || !channel->has_conflict ||
        row->seq < open->seq || row->seq > open->span.last + 1) {
        if (open->span.ts_event_end == TW_NULL && end_ns != TW_NULL)
            open->span.ts_event_end = channel->driver.event_ns; /* no later event is known */
        close_span(channel, TW_ROW_GAP, open, &channel->has_conflict);
        *open = *row;
        channel->has_conflict = true;
    } else if (row->span.last >= open->span.last && open->span.ts_event_end != INT64_MAX) {
        open->span.ts_event_end = end_ns;
    }
    if (open->span.ts_event_end == TW_NULL)
        tw_driver_await_event(&channel->driver);
    open->span.last = tw_max(open->span.last, row->span.last);
}

static void take_gap(void *context, tw_row *gap) {
    tw_decoder_channel *channel = context;
    if (gap->event == TW_GAP_CONFLICT && !channel->decoder->keeps_order)
        gather_conflict(channel, gap);
    else
        give_span(channel, TW_ROW_GAP, gap);
}

static void forget_order(void *context, uint64_t id) {
    tw_decoder_channel *channel = context;
    tw_orders_forget(&channel->decoder->orders, channel->session.scope, id);
}

/* Tells whatever awaits an event about the message that has just been decoded. */
static void note_event(tw_decoder_channel *channel, tw_decoded outcome) {
    tw_decoder *decoder = channel->decoder;
    const tw_loops *loops = channel->driver.venue->loops;
    const tw_row *message = &decoder->decoding.blank;
    if (outcome != TW_DECODED || !channel->driver.awaits_event || message->ts_event == TW_NULL)
        return;
    if (channel->extent.ts_event == TW_NULL)
        channel->extent.ts_event = message->ts_event;
    channel->late_join.span.ts_event_end = message->ts_event;
    if (channel->conflict.span.ts_event_end == TW_NULL)
        channel->conflict.span.ts_event_end = message->ts_event;
    channel->carries_market |= !loops || !loops->is_definition(message->message_type);
    if (channel->carries_market)
        close_span(channel, TW_ROW_GAP, &channel->late_join, &channel->has_late_join);
    channel->driver.awaits_event = !channel->carries_market;
}

static void follow(void *context, tw_decoded outcome) {
    tw_decoder_channel *channel = context;
    note_event(channel, outcome);
    if (channel->decoder->keeps_order)
        tw_follow_in_order(channel, outcome);
}

static void note_unreadable(void *context, tw_gap numbers, const char *what, const char *cause) {
    tw_decoder_channel *channel = context;
    (void)numbers, (void)what, (void)cause;
    doubt_orders(channel);
    if (channel->decoder->keeps_order)
        tw_give_staged_rows(channel);
}

tw_driver_sink tw_decoder_driver_sink(tw_decoder_channel *channel) {
    return (tw_driver_sink){note_unreadable, follow, take_gap, forget_order, .context = channel};
}

/* ---- Extents ---- */

/* A session that starts with a gap has no day until its first packet. */
static void date_extent(tw_decoder *decoder, tw_decoder_channel *channel) {
    channel->extent.span.day = channel->session.day = decoder->day.number;
    if (channel->late_join.span.day == TW_NULL)
        channel->late_join.span.day = decoder->day.number;
    if (channel->driver.gap.span.day == TW_NULL)
        channel->driver.gap.span.day = decoder->day.number;
}

static void close_extent(tw_decoder *decoder, tw_decoder_channel *channel) {
    if (channel->has_extent && channel->extent.span.day == TW_NULL) {
        if (decoder->day.end_ns == 0)
            tw_decoder_open_day(decoder, channel->driver.gap.ts_recv, 0);
        date_extent(decoder, channel);
    }
    channel->extent.span.ts_event_end = channel->driver.event_ns;
    channel->extent.ts_proc = channel->last_packet_ns;
    close_span(channel, TW_ROW_EXTENT, &channel->extent, &channel->has_extent);
}

static void open_undated_extent(tw_decoder *decoder, tw_decoder_channel *channel, uint64_t first) {
    bool is_first = channel->last_packet_ns == 0 && !channel->previous.label[0];
    close_extent(decoder, channel);
    channel->extent = (tw_row){.ts_event = TW_NULL,
                               .ts_recv = TW_NULL,
                               .seq = first,
                               .session = channel->extent.session,
                               .channel = channel->extent.channel,
                               .span.day = TW_NULL};
    channel->has_extent = true;
    tw_driver_await_event(&channel->driver);
    if (is_first && first > 1) {
        channel->late_join =
            tw_driver_gap_row(&channel->driver, (tw_gap){1, first - 1, TW_NULL}, TW_GAP_LATE_JOIN);
        channel->has_late_join = true;
        channel->driver.next_flags |= decoder->keeps_order ? TW_FLAG(AFTER_GAP) : 0;
    }
}

void tw_decoder_open_extent(tw_decoder *decoder, tw_decoder_channel *channel, uint64_t first,
                            int64_t time_ns) {
    if (!channel->has_extent || channel->extent.span.day != TW_NULL)
        open_undated_extent(decoder, channel, first);
    channel->extent.ts_recv = time_ns;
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
    bool has_ended = was_seen_to_end(channel, reason) || !(channel->carries_market || is_broken);
    channel->extent.event = has_ended;
    close_extent(decoder, channel);
    close_span(channel, TW_ROW_GAP, &channel->conflict, &channel->has_conflict);
    channel->has_late_join &= !channel->driver.venue->loops; /* a loop has no start to miss */
    close_span(channel, TW_ROW_GAP, &channel->late_join, &channel->has_late_join);
    if (has_ended)
        return;
    int64_t last_ns = channel->last_packet_ns ? channel->last_packet_ns : TW_NULL;
    tw_driver_open_gap(&channel->driver, (tw_gap){channel->extent.span.last + 1, 0, last_ns},
                       reason);
    channel->driver.gap.span.missing = is_broken;
}

static void forget_session(const tw_decoder_channel *channel, tw_decoder_session *session) {
    if (session->label[0] && channel->driver.order_log)
        tw_orders_clear_scope(&channel->decoder->orders, session->scope);
    session->label[0] = '\0';
}

/* Order ids are given out afresh in each session, and the venue's own state starts again. */
bool tw_decoder_open_session(tw_decoder *decoder, tw_decoder_channel *channel, const char *label) {
    tw_decoder_session *session = &channel->session, next;
    if (!channel->driver.landmarks && !tw_decoder_equip_channel(decoder, channel))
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
    if (tw_decoder_catch_up(decoder) != TW_OK)
        return decoder->decoding.status;
    if (decoder->undated.channel == channel)
        tw_decoder_settle_undated(decoder);
    channel->driver.venue = venue;
    if (strcmp(channel->session.label, session) != 0 &&
        !tw_decoder_open_session(decoder, channel, session))
        return decoder->decoding.status;
    if (!channel->has_extent)
        open_undated_extent(decoder, channel, gap.first);
    tw_driver_open_gap(&channel->driver, gap, TW_GAP_LOST);
    doubt_orders(channel);
    channel->extent.span.last = gap.last;
    channel->extent.span.missing += gap.last - gap.first + 1;
    return decoder->decoding.status;
}

/* Nothing is remembered of an earlier session but its day, so the whole of that is in doubt. */
static void flag_earlier_session(tw_decoder *decoder, uint32_t index, tw_gap numbers,
                                 const char *label) {
    tw_decoder_channel *channel = &decoder->channels[index];
    tw_row row = tw_driver_gap_row(&channel->driver, numbers, TW_GAP_CONFLICT);
    row.ts_event = TW_NULL;
    row.span.ts_event_end = INT64_MAX;
    row.span.day = strcmp(channel->previous.label, label) == 0 ? channel->previous.day : TW_NULL;
    if (decoder->sink.open_session(decoder->sink.context, index, label, &row))
        give_span(channel, TW_ROW_GAP, &row);
    else
        tw_decoding_fail(&decoder->decoding, TW_STOPPED, NULL);
}

tw_status tw_decoder_conflict(tw_decoder *decoder, uint32_t index, const tw_conflict *conflict) {
    tw_decoder_channel *channel = &decoder->channels[index];
    tw_gap numbers = {conflict->first, conflict->last, conflict->ts_recv};
    if (tw_decoder_catch_up(decoder) != TW_OK)
        return decoder->decoding.status;
    if (decoder->undated.channel == channel)
        tw_decoder_settle_undated(decoder);
    if (decoder->decoding.status != TW_OK || !channel->driver.place)
        return decoder->decoding.status;
    if (strcmp(channel->session.label, conflict->session) == 0) {
        doubt_orders(channel);
        tw_driver_take_conflict(&channel->driver, channel->session.state,
                                &decoder->decoding.instruments, numbers);
    } else {
        flag_earlier_session(decoder, index, numbers, conflict->session);
    }
    return decoder->decoding.status;
}

tw_status tw_decoder_finish(tw_decoder *decoder) {
    tw_decoder_settle_undated(decoder);
    for (uint32_t index = 0; index < decoder->channel_count; index++) {
        tw_decoder_channel *channel = &decoder->channels[index];
        if (channel->session.label[0])
            close_session(decoder, channel, TW_GAP_CUT);
        tw_driver_close_gap(&channel->driver, TW_NULL);
        tw_release(&decoder->allocator, channel->driver.landmarks);
    }
    if (decoder->keeps_order)
        tw_forget_given_definitions(decoder);
    memset(decoder->channels, 0, decoder->channel_count * sizeof *decoder->channels);
    tw_orders_init(&decoder->orders);
    /* The instruments outlast the channels, so no later channel has had their definitions. */
    for (uint32_t index = 0; index < decoder->decoding.instruments.ids.count; index++)
        decoder->decoding.instruments.by_id[index].defined_in = 0;
    tw_decoding_flush_all(&decoder->decoding);
    decoder->day = (tw_day){0};
    decoder->last_packet_ns = decoder->latest_day_start_ns = 0;
    return decoder->decoding.status;
}
