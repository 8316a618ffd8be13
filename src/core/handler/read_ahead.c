/* Reads a packet of a channel with books by level while it waits in the queue. An update whose
 * RptSeq follows its book's own is applied at once, so a book that a loss did not touch stays
 * current through the recovery. */
#include "handler/state.h"

/* An RptSeq that goes back shows that a hole hides a channel reset. After that, one that happens to
 * follow a book's own proves nothing. */
static void watch_for_hidden_reset(tw_handler *handler, tw_kept_book *book, const tw_row *row) {
    if (row->seq < book->last_numbered || !row->rpt_seq)
        return;
    if (row->rpt_seq <= book->last_rpt_seq) {
        handler->hidden_reset = tw_max(handler->hidden_reset, row->seq);
        handler->holes_seen++;
    }
    book->last_numbered = row->seq;
    book->last_rpt_seq = row->rpt_seq;
}

static void apply_early_prices(tw_handler *handler, tw_kept_book *book, const tw_row *row,
                               bool is_latest) {
    bool is_in_same_packet = row->seq == book->read_ahead_through;
    bool follows = row->rpt_seq ? row->rpt_seq == book->rpt_seq + 1 : is_in_same_packet;
    watch_for_hidden_reset(handler, book, row);
    tw_check_for_conflict(handler, book);
    if (row->rpt_seq == 1)
        book->first_numbered = row->seq;
    if (follows &&
        (is_in_same_packet || (!book->is_broken && row->seq > book->read_ahead_through &&
                               row->seq > book->views[TW_PRICES].through &&
                               tw_max(handler->held_reset, handler->hidden_reset) < handler->next &&
                               handler->held_deletion < handler->next))) {
        book->rpt_seq += row->rpt_seq != 0;
        book->read_ahead_through = row->seq;
        book->proven_at = is_latest ? handler->holes_seen : 0;
        if (row->kind == TW_ROW_BOOK) {
            tw_book_apply_level(&book->book, row);
            book->early_open_event = handler->early_event;
        }
    } else if (row->rpt_seq - 1 >= book->rpt_seq) {
        book->proven_at = 0;
    }
    book->is_broken |= !row->rpt_seq;
}

static void apply_early_rows(tw_handler *handler, bool is_latest) {
    const tw_row *row = handler->decoding.stages;
    for (const tw_row *end = row + handler->decoding.staged[0]; row < end; row++) {
        if (tw_is_channel_reset(row)) {
            handler->held_reset = tw_max(handler->held_reset, row->seq);
            handler->holes_seen++;
        } else if (row->symbol != TW_NO_SYMBOL && (row->kind == TW_ROW_BOOK || row->rpt_seq)) {
            tw_kept_book *book = tw_book_of_row(handler, row);
            if (row->kind == TW_ROW_BOOK)
                book->last_queued = tw_max(book->last_queued, row->seq);
            if (tw_is_about_prices(row))
                apply_early_prices(handler, book, row, is_latest);
        }
    }
    if (handler->tops)
        tw_tops_note_rows(handler, handler->decoding.stages, handler->decoding.staged[0]);
    handler->decoding.staged[0] = 0;
}

/* After a deletion, the instrument's id may be another's, so RptSeq proves nothing until its turn.
 */
static void read_message(tw_handler *handler, tw_bytes message, uint64_t number, bool is_latest) {
    tw_decoding *decoding = &handler->decoding;
    decoding->blank.flags = 0;
    decoding->deletions = 0;
    tw_decoded outcome = handler->venue.decode_message(decoding, message.start, message.length);
    bool is_read =
        !tw_records_take_failure(handler) && (outcome == TW_DECODED || outcome == TW_IGNORED);
    handler->holes_seen += !is_read || decoding->deletions;
    if (decoding->deletions)
        handler->held_deletion = tw_max(handler->held_deletion, number);
    apply_early_rows(handler, is_latest);
    handler->early_event += is_read && is_latest && decoding->blank.flags & TW_FLAG(END_OF_EVENT);
}

void tw_read_ahead(void *context, const tw_delivery *early, uint64_t session) {
    tw_handler *handler = context;
    const tw_framing *framing = handler->venue.framing;
    if (!tw_has_level_books(handler) || session + 1 != tw_max(handler->session_count, 1)) {
        handler->holes_seen++;
        return;
    }
    uint64_t expected = tw_max(handler->held_frontier, handler->next);
    handler->holes_seen += early->first > expected;
    handler->held_frontier = tw_max(expected, early->first + 1);
    tw_begin_rows(&handler->decoding, early->first, early->ts_recv, handler->now_ns);
    tw_set_send_time(handler, early, tw_send_time(framing, early->bytes));
    handler->decoding.is_reading_ahead = true;
    for (const uint8_t *at = early->bytes + framing->header_size;
         at < early->bytes + early->length;) {
        tw_bytes message = handler->venue.message_at(at);
        read_message(handler, message, early->first, early->first >= expected);
        at = message.start + message.length;
    }
    handler->decoding.is_reading_ahead = false;
}

/* A conflict in a queued packet is reported in its turn, but books may have that packet already. */
void tw_take_notice(void *context, tw_notice notice, const tw_arrival *arrival, uint64_t number) {
    tw_handler *handler = context;
    (void)arrival;
    if (notice == TW_NOTICE_CONFLICT && number >= handler->next && tw_has_level_books(handler))
        tw_doubt_early_prices(handler, number);
}
