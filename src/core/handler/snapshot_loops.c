/* Market recovery from multicast loops. Each instrument's snapshot is applied as it comes, from
 * whichever line and whichever turn of the loop, until as many are held as the loop says that it
 * has. */
#include <stdio.h>

#include "handler/state.h"

static const tw_origin ORIGINS[TW_VIEWS] = {TW_FROM_SNAPSHOTS, TW_FROM_ORDER_SNAPSHOTS};

void tw_snapshot_loops_begin(tw_handler *handler) {
    for (size_t view = 0; view < TW_VIEWS; view++)
        tw_open_origin(handler, ORIGINS[view], 0);
}

static void fail(tw_handler *handler, const char *cause) {
    handler->decoding.staged[0] = 0;
    tw_fail(handler, "%s", cause);
}

static void note_restored(tw_handler *handler, tw_kept_book *book, tw_view_kind view,
                          const tw_snapshot *snapshot) {
    tw_market_attempt *market = &handler->market;
    tw_mark_restored(handler, book, view, snapshot->through, snapshot->rpt_seq, snapshot->event_ns);
    market->restored[view]++;
    market->lowest_through = tw_min(market->lowest_through, snapshot->through);
    market->highest_through = tw_max(market->highest_through, snapshot->through);
}

/* Prices that early packets have already carried past the snapshot are kept. */
static void restore_prices(tw_handler *handler, tw_kept_book *book, const tw_snapshot *snapshot) {
    const tw_decoding *decoding = &handler->decoding;
    note_restored(handler, book, TW_PRICES, snapshot);
    tw_tops_note_symbol(handler, book->symbol); /* an empty snapshot has no rows */
    tw_check_for_conflict(handler, book);
    if (!book->is_broken && book->read_ahead_through >= snapshot->through)
        return;
    tw_restart_prices(handler, book);
    for (const tw_row *row = decoding->stages; row < decoding->stages + decoding->staged[0]; row++)
        if (row->kind == TW_ROW_BOOK)
            tw_book_apply_level(&book->book, row);
}

/* Only chunks of one moment add up, so a later turn of the loop starts the book again. */
static bool start_chunks(tw_handler *handler, tw_kept_book *book, const tw_snapshot *snapshot) {
    if (book->book.newest_order) {
        tw_row *row = tw_new_row(&handler->decoding, TW_ROW_BOOK);
        tw_name_by_id(&handler->decoding, row, snapshot->instrument_id);
        row->action = TW_ACTION_CLEAR;
        row->book.order_count = TW_NULL_COUNT;
    }
    book->chunks.count = 0;
    if (!tw_vector_extend(&book->chunks, &handler->config.allocator, 1, snapshot->chunks))
        return false;
    memset(book->chunks.items, 0, snapshot->chunks);
    book->chunks_in = handler->market.id;
    book->chunks_left = snapshot->chunks;
    book->views[TW_ORDERS].through = snapshot->through;
    return true;
}

static bool wants_chunk(tw_handler *handler, tw_kept_book *book, const tw_snapshot *snapshot) {
    if ((book->chunks_in != handler->market.id ||
         snapshot->through > book->views[TW_ORDERS].through) &&
        !start_chunks(handler, book, snapshot)) {
        fail(handler, tw_status_text(TW_NO_MEMORY));
        return false;
    }
    return snapshot->through == book->views[TW_ORDERS].through &&
           snapshot->chunks == book->chunks.count &&
           !((bool *)book->chunks.items)[snapshot->chunk - 1];
}

static void restore_orders(tw_handler *handler, tw_kept_book *book, const tw_snapshot *snapshot) {
    const tw_decoding *decoding = &handler->decoding;
    for (const tw_row *row = decoding->stages; row < decoding->stages + decoding->staged[0]; row++)
        if (tw_apply_whole_order(handler, book, row) != TW_OK)
            fail(handler, "more orders are live than max_orders");
    ((bool *)book->chunks.items)[snapshot->chunk - 1] = true;
    if (--book->chunks_left == 0)
        note_restored(handler, book, TW_ORDERS, snapshot);
}

/* A snapshot may reflect only part of its last packet, so that packet must be in the queue. The
 * packet just before the queue will do only if it was read, and the snapshot is as recent as the
 * book that it made. */
static bool is_too_old(const tw_handler *handler, const tw_kept_book *book,
                       const tw_snapshot *snapshot) {
    uint64_t before_queue = handler->market.least_through;
    if (snapshot->through != before_queue || before_queue == 0)
        return snapshot->through < before_queue;
    return handler->doubted_through >= before_queue || snapshot->event_ns < book->book.ts_event;
}

static void take_snapshot(tw_handler *handler, tw_view_kind view, tw_bytes message,
                          const tw_snapshot *snapshot, int64_t ts_recv) {
    tw_market_attempt *market = &handler->market;
    if (market->awaits_lines)
        return;
    tw_kept_book *book = tw_book_of_instrument(handler, snapshot->instrument_id);
    if (!book) {
        fail(handler, "there are more symbols than max_symbols");
        return;
    }
    tw_extend_timeout(handler);
    if (is_too_old(handler, book, snapshot)) {
        market->too_old++;
        return;
    }
    market->previous_totals[view] = market->totals[view];
    market->totals[view] = snapshot->total;
    tw_records_begin_aside(handler, snapshot->through, ts_recv);
    if (book->views[view].restored_in == market->id ||
        (view == TW_ORDERS && !wants_chunk(handler, book, snapshot)))
        return;
    handler->progress_ns = handler->now_ns;
    tw_extend_timeout(handler);
    handler->venue.loops->make_snapshot_rows(&handler->decoding, message, snapshot);
    const char *failure = tw_records_take_failure(handler);
    if (failure)
        fail(handler, failure);
    else
        (view == TW_PRICES ? restore_prices : restore_orders)(handler, book, snapshot);
    tw_hand_on(handler);
}

/* A snapshot that was sent before this numbering began counts in the last one's numbers. */
void tw_snapshot_loops_take(tw_handler *handler, tw_view_kind view, const tw_packet *packet,
                            int64_t ts_recv) {
    const tw_session *session = handler->engine->releasing;
    const uint8_t *end = packet->bytes + packet->length;
    tw_snapshot snapshot;
    for (const uint8_t *at = packet->bytes + handler->venue.framing->header_size; at < end;) {
        tw_bytes message = handler->venue.message_at(at);
        at = message.start + message.length;
        if (!handler->venue.loops->read_snapshot(message, &snapshot) ||
            snapshot.is_of_orders != (view == TW_ORDERS) ||
            (session->ordinal > 0 ? packet->send_ns < session->first_send_ns
                                  : tw_predates(packet, session)))
            continue;
        if (handler->phase == TW_PHASE_MARKET_RECOVERY)
            take_snapshot(handler, view, message, &snapshot, ts_recv);
        else if (handler->market_need.not_before_ns == TW_NEVER)
            handler->market_need.not_before_ns = 0;
    }
}

/* ---- The end of the loops ---- */

static bool is_restored(const tw_handler *handler, const tw_kept_book *book, tw_view_kind view) {
    return book->views[view].restored_in == handler->market.id;
}

/* An instrument that no snapshot names is empty, unless the queue shows that it has a past. */
static bool lacks_snapshot(const tw_handler *handler, const tw_kept_book *book, tw_view_kind view) {
    uint64_t start = handler->market.least_through;
    return tw_handler_has(handler, ORIGINS[view]) && !is_restored(handler, book, view) &&
           ((book->last_queued > start && book->first_numbered <= start) ||
            (view == TW_ORDERS && book->chunks_in == handler->market.id));
}

static uint32_t count_lacking(const tw_handler *handler) {
    uint32_t count = 0;
    for (const tw_kept_book *book = handler->books.all;
         book < handler->books.all + handler->books.count; book++)
        count +=
            lacks_snapshot(handler, book, TW_PRICES) || lacks_snapshot(handler, book, TW_ORDERS);
    return count;
}

static void settle_view(tw_handler *handler, tw_view_kind view) {
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++)
        if ((book->lacks_snapshot = lacks_snapshot(handler, book, view)))
            tw_give_note(handler, TW_NOTE_LACKS_SNAPSHOT, view,
                         (tw_row){.instrument_id = book->instrument_id});
    tw_complete_view(handler, view);
}

/* The larger of the last two totals counts, so that one wrong total ends no loop early. */
static bool loops_are_whole(const tw_handler *handler) {
    const tw_market_attempt *market = &handler->market;
    for (size_t view = 0; view < TW_VIEWS; view++)
        if (tw_handler_has(handler, ORIGINS[view]) &&
            market->restored[view] <
                tw_max(tw_max(market->totals[view], market->previous_totals[view]), 1))
            return false;
    return true;
}

/* A snapshot of another numbering or channel would hide every update below its number. Once an
 * attempt is over, the lines must have reached any that is still in use. */
void tw_snapshot_loops_discard_unconfirmed(tw_handler *handler) {
    uint64_t frontier = handler->engine->releasing->all.frontier;
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++) {
        if (book->views[TW_ORDERS].through >= frontier)
            tw_discard_view(handler, book, TW_ORDERS);
        if (book->views[TW_PRICES].through >= frontier)
            tw_discard_view(handler, book, TW_PRICES);
    }
}

/* Nothing shows which line's copy is true, so the attempt starts again. */
void tw_snapshot_loops_distrust(tw_handler *handler) {
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++)
        if (is_restored(handler, book, TW_PRICES))
            tw_discard_view(handler, book, TW_PRICES);
    handler->market.why_again = "the two lines' copies of a snapshot differ";
}

bool tw_snapshot_loops_review(tw_handler *handler) {
    tw_market_attempt *market = &handler->market;
    if (market->why_again) {
        if (handler->attempt < handler->config.attempts)
            tw_move(handler, TW_ON_ANOTHER_ATTEMPT, TW_RECOVERY_INCOMPLETE, "%s",
                    market->why_again);
        else
            tw_put_off(handler, &handler->market_need, TW_RECOVERY_INCOMPLETE, market->why_again);
        return true;
    }
    if (handler->failure[0] || !loops_are_whole(handler))
        return tw_put_off_if_failed(handler, &handler->market_need);
    if (market->highest_through >= handler->engine->releasing->all.frontier)
        return tw_wait_for_lines(handler);
    if (tw_twins_are_awaited(handler))
        return false;
    uint32_t lacking = count_lacking(handler);
    char detail[TW_DETAIL_SIZE];
    snprintf(detail, sizeof detail, "instruments with queued updates and no snapshot: %u", lacking);
    if (lacking && handler->attempt < handler->config.attempts) {
        tw_move(handler, TW_ON_ANOTHER_ATTEMPT, TW_RECOVERY_INCOMPLETE, "%s", detail);
        return true;
    }
    for (tw_view_kind view = 0; view < TW_VIEWS; view++)
        if (tw_handler_has(handler, ORIGINS[view]))
            settle_view(handler, view);
    handler->event_last = market->lowest_through;
    tw_cover_through(handler, market->lowest_through - (market->lowest_through > 0));
    if (lacking) {
        tw_put_off(handler, &handler->market_need, TW_RECOVERY_INCOMPLETE, detail);
        return true;
    }
    tw_market_is_whole(handler);
    tw_move(handler, TW_ON_LAST_ATTEMPT_OVER, TW_RECOVERY_SUCCEEDED,
            "%u books by price and %u by order; %llu snapshots were older than the queue",
            market->restored[TW_PRICES], market->restored[TW_ORDERS],
            (unsigned long long)market->too_old);
    return true;
}
