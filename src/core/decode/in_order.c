/* Gives a file's rows in the order of their feed, with its gaps among them, as a handler gives
 * them. The rows of a packet share one stage, and a gap goes out ahead of those that ended it. */
#include "decode/decoder.h"
#include "decode/notes.h"

static void give(tw_decoder *decoder, const tw_row *rows, size_t count) {
    if (count && decoder->decoding.status == TW_OK &&
        !decoder->sink.take(decoder->sink.context, TW_ROW_KINDS, rows, count))
        tw_decoding_fail(&decoder->decoding, TW_STOPPED, NULL);
}

static tw_row row_of_no_message(const tw_row *place, tw_row_kind kind) {
    return (tw_row){TW_NULL,
                    TW_NULL,
                    TW_NULL,
                    .price = TW_NULL,
                    .size = TW_NULL,
                    .session = place->session,
                    .symbol = TW_NO_SYMBOL,
                    .channel = place->channel,
                    .side = TW_NULL_CODE,
                    .level = TW_NULL_CODE,
                    .kind = (uint8_t)kind};
}

void tw_give_stale_note(tw_decoder_channel *channel, tw_view_kind view) {
    tw_row note = row_of_no_message(&channel->extent, TW_ROW_NOTE);
    note.event = TW_NOTE_STALE;
    note.level = (uint8_t)view;
    give(channel->decoder, &note, 1);
}

/* A new session clears books that are not by level. They are whole only if it starts at 1. */
static void enter_session_of(tw_decoder_channel *channel, const tw_row *row) {
    uint32_t *last_after = &channel->decoder->given_sessions[row->channel % TW_DECODER_CHANNELS];
    bool follows_another = *last_after && *last_after != row->session + 1;
    *last_after = row->session + 1;
    if (TW_LIKELY(!follows_another) || channel->driver.venue->books == TW_BOOKS_BY_LEVEL)
        return;
    tw_row clear = row_of_no_message(row, TW_ROW_BOOK);
    clear.action = TW_ACTION_CLEAR;
    clear.flags = TW_FLAG(SNAPSHOT);
    clear.book.order_count = TW_NULL_COUNT;
    give(channel->decoder, &clear, 1);
    if (channel->extent.seq > 1)
        tw_give_stale_note(channel, TW_PRICES);
}

void tw_give_gap_in_order(tw_decoder_channel *channel, const tw_row *gap) {
    tw_row row = *gap;
    row.span.silent = row.event == TW_GAP_CUT && !row.span.missing;
    if (row.span.ts_event_end == INT64_MAX)
        row.span.ts_event_end = TW_NULL;
    if (row.span.ts_event_end != TW_NULL && row.ts_event > row.span.ts_event_end)
        row.ts_event = row.span.ts_event_end = TW_NULL; /* one is wild, and nothing says which */
    if (row.event != TW_GAP_CONFLICT)
        enter_session_of(channel, &row);
    give(channel->decoder, &row, 1);
}

/* A definition may have come on another channel or from another file, and a book by level needs its
 * depths. So a channel that has not had the definition is given one with the flag CARRIED. */
static void carry_definitions(tw_decoder *decoder, const tw_row *row, const tw_row *end) {
    for (; row < end; row++) {
        if (!row->instrument_id || (row->kind != TW_ROW_BOOK && row->kind != TW_ROW_REFERENCE))
            continue;
        tw_instrument *instrument =
            tw_instruments_open(&decoder->decoding.instruments, row->instrument_id);
        bool is_news = instrument->defined_in != row->channel + 1u;
        instrument->defined_in = row->channel + 1u;
        if (TW_LIKELY(!is_news) || row->kind == TW_ROW_REFERENCE || !instrument->depth)
            continue;
        tw_row carried = *row;
        carried.kind = TW_ROW_REFERENCE;
        carried.action = TW_ACTION_NEW;
        carried.flags = TW_FLAG(CARRIED);
        carried.rpt_seq = 0;
        carried.event = instrument->depth;
        carried.side = instrument->implied_depth;
        give(decoder, &carried, 1);
    }
}

/* The reader may have thrown the rows so far away, as it does those of a file of definitions. */
void tw_forget_given_definitions(tw_decoder *decoder) {
    tw_instruments *table = &decoder->decoding.instruments;
    for (uint32_t index = 0; index < table->ids.count; index++)
        table->by_id[index].defined_in = 0;
}

void tw_give_staged_rows(tw_decoder_channel *channel) {
    tw_decoding *decoding = &channel->decoder->decoding;
    const tw_row *rows = decoding->stages;
    uint32_t count = decoding->staged[0];
    decoding->staged[0] = decoding->open_event_row = 0;
    if (!count || decoding->status != TW_OK)
        return;
    enter_session_of(channel, rows);
    if (channel->driver.venue->books == TW_BOOKS_BY_LEVEL)
        carry_definitions(channel->decoder, rows, rows + count);
    give(channel->decoder, rows, count);
}

void tw_follow_in_order(tw_decoder_channel *channel, tw_decoded outcome) {
    const tw_decoding *decoding = &channel->decoder->decoding;
    uint16_t type = decoding->blank.message_type;
    if (outcome == TW_IGNORED && type && type == channel->driver.venue->restates_orders)
        tw_give_stale_note(channel, TW_ORDERS);
    if (decoding->staged[0])
        tw_driver_close_gap(&channel->driver, TW_NULL); /* no row may overtake it */
    if (decoding->staged[0] > TW_ROWS_BEFORE_HANDING_ON)
        tw_give_staged_rows(channel);
}

void tw_decoder_keep_order(tw_decoder *decoder) {
    decoder->keeps_order = true;
    decoder->decoding.stage_mask = 0;
    decoder->decoding.stage_rows = TW_COUNT_OF(decoder->decoding.stages);
}
