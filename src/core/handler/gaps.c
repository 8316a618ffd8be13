/* Makes the gap rows, which are the record of doubt, and finds the event times on either side. */
#include "handler/state.h"
#include "venues/relay/wire.h"

/* ---- Event times ---- */

int64_t tw_first_event_time(const tw_handler *handler, tw_bytes packet) {
    int64_t time_ns = tw_venue_first_time(&handler->venue, packet.start, packet.length);
    return time_ns != TW_NULL && handler->venue.midnight ? time_ns + handler->decoding.midnight_ns
                                                         : time_ns;
}

/* The time of the first event that is queued behind the numbers just given up. */
static int64_t next_event_time(const tw_handler *handler) {
    if (!tw_hold_count(&handler->engine->hold))
        return TW_NULL;
    const tw_held *held = tw_hold_lowest(&handler->engine->hold);
    return tw_first_event_time(handler, (tw_bytes){held->bytes, held->length});
}

/* With no later event to go by, the end is the moment at which the doubt arose, and a second more
 * in case the host's clock is behind. Times that are a little out of order are usual between
 * instruments. If they are far out of order then one is wild, and since nothing says which, neither
 * is given. */
static void set_times(const tw_handler *handler, tw_row *gap, int64_t start_ns, int64_t end_ns) {
    int64_t arose_ns = (int64_t)tw_min((uint64_t)gap->ts_proc, INT64_MAX - TW_SECOND_NS);
    bool has_next_event = end_ns > 0;
    end_ns = has_next_event ? end_ns : arose_ns + TW_SECOND_NS;
    if (handler->venue.is_relay)
        return;
    if (start_ns <= end_ns) {
        gap->ts_event = start_ns > 0 ? start_ns : TW_NULL;
        gap->span.ts_event_end = end_ns;
    } else if (has_next_event && start_ns - end_ns <= TW_SECOND_NS) {
        gap->ts_event = end_ns;
        gap->span.ts_event_end = start_ns;
    }
}

/* ---- Rows ---- */

static tw_row *stage_gap(tw_handler *handler, tw_gap gap, tw_gap_reason reason) {
    tw_decoding *decoding = &handler->decoding;
    int64_t ts_recv = gap.ts_recv ? gap.ts_recv : handler->last_receipt_ns;
    tw_row *row = &decoding->stages[decoding->staged[0]++];
    *row = (tw_row){TW_NULL,
                    ts_recv,
                    tw_later(handler->now_ns, ts_recv),
                    gap.first,
                    .session = decoding->blank.session,
                    .symbol = TW_NO_SYMBOL,
                    .channel = handler->config.channel,
                    .event = (uint8_t)reason,
                    .kind = TW_ROW_GAP,
                    .source =
                        handler->venue.is_relay ? TW_RELAY_OTHER_VENUE : 0, /* it may be of any */
                    .span = {gap.last, .ts_event_end = TW_NULL}};
    return row;
}

void tw_report_gap(tw_handler *handler, tw_gap gap, tw_gap_reason reason, int64_t next_event_ns) {
    set_times(handler, stage_gap(handler, gap, reason), handler->event_ns, next_event_ns);
    tw_driver_note_gap(&handler->driver);
    handler->doubted_through = tw_max(handler->doubted_through, gap.last);
    tw_hand_on(handler);
}

void tw_report_cut(tw_handler *handler) {
    tw_row *row = stage_gap(handler, (tw_gap){tw_max(handler->next, 1)}, TW_GAP_CUT);
    row->ts_event = handler->event_ns <= row->ts_proc ? handler->event_ns : TW_NULL;
    tw_hand_on(handler);
}

void tw_take_loss(void *context, const char *label, tw_gap gap) {
    tw_handler *handler = context;
    bool is_late_join = handler->session_count == 0;
    tw_enter_session(handler, NULL);
    tw_report_gap(handler, gap, is_late_join ? TW_GAP_LATE_JOIN : TW_GAP_LOST,
                  next_event_time(handler));
    handler->next = gap.last + 1;
    if (!is_late_join)
        tw_raise(handler, TW_ISSUE_SEQUENCE_ERROR, gap.first, gap.last,
                 "numbers %llu to %llu of session %s never came", (unsigned long long)gap.first,
                 (unsigned long long)gap.last, label);
    tw_note_loss(handler, gap.last);
}

/* ---- Conflicts ---- */

/* Neither copy's own time can be trusted, so the times come from the packets around them. The same
 * packets show which orders arrived under those numbers. */
static void place_conflict(tw_handler *handler, tw_row *gap) {
    tw_doubtful_orders orders = {0, handler->order_books.arrivals, gap->seq, gap->span.last};
    int64_t start_ns = TW_NULL, end_ns = TW_NULL;
    const tw_milestone *later = NULL;
    for (uint64_t age = 1; age <= tw_min(handler->milestone_count, TW_MILESTONES); age++) {
        const tw_milestone *each =
            &handler->milestones[(handler->milestone_count - age) % TW_MILESTONES];
        if (later && each->next > gap->span.last && later->event_ns != each->event_ns)
            end_ns = later->event_ns;
        if (each->next > gap->span.last)
            orders.through = each->arrivals;
        if (each->next <= gap->seq) {
            orders.after = each->arrivals;
            start_ns = each->event_ns;
            break;
        }
        later = each;
    }
    /* An order in doubt may have been executed before the conflict came to light. */
    if (end_ns != TW_NULL && orders.through > orders.after)
        end_ns = tw_later(end_ns, handler->event_ns);
    set_times(handler, gap, start_ns, end_ns);
    if (handler->doubtful.first) {
        orders.after = tw_min(orders.after, handler->doubtful.after);
        orders.through = tw_max(orders.through, handler->doubtful.through);
    }
    /* Once a snapshot's orders are in use, those that came before them are gone. */
    if (gap->span.last > handler->covered_through || tw_uses_earlier_orders(handler))
        handler->doubtful = orders;
}

/* An execution takes its price from the resting order and its symbol from an earlier message. So
 * the conflict reaches the time of this trade too, for any symbol. */
void tw_doubt_execution(tw_handler *handler, const tw_kept_book *book, tw_row *execution) {
    const tw_doubtful_orders *doubtful = &handler->doubtful;
    const tw_order_links *links =
        tw_books_find_links(&handler->order_books, tw_order_change_of(handler, execution)->from);
    if (links && links->book == &book->book && execution->seq > handler->covered_through &&
        (links->priority <= doubtful->after || links->priority > doubtful->through))
        return;
    execution[-1].flags |= TW_FLAG(STALE); /* its trade */
    tw_row *gap = stage_gap(handler, (tw_gap){doubtful->first, doubtful->last, execution->ts_recv},
                            TW_GAP_CONFLICT);
    gap->ts_event = gap->span.ts_event_end = execution->ts_event;
}

static uint32_t find_session(const tw_handler *handler, const char *label) {
    uint32_t index = (uint32_t)handler->labels.count;
    while (index-- && strcmp(tw_handler_session_name(handler, index).text, label) != 0)
        continue;
    return index; /* TW_NO_SESSION if there is none */
}

/* A conflict in a session that has ended touches no book: the new session made them all again. */
void tw_take_conflict(void *context, const tw_conflict *conflict) {
    tw_handler *handler = context;
    tw_row *row = stage_gap(handler, (tw_gap){conflict->first, conflict->last, conflict->ts_recv},
                            TW_GAP_CONFLICT);
    bool is_of_live_session = conflict->ordinal + 1 == handler->session_count;
    if (is_of_live_session)
        place_conflict(handler, row);
    else
        row->session = find_session(handler, conflict->session);
    handler->conflicts += conflict->last - conflict->first + 1;
    if (is_of_live_session)
        tw_note_conflict(handler, conflict->first, conflict->last);
    /* The times that showed a delay may have been the false ones. A true delay shows again. */
    if (handler->timeliness == TW_DELAYED)
        handler->timeliness = TW_ON_TIME;
    tw_hand_on(handler);
    tw_raise(handler, TW_ISSUE_SEQUENCE_ERROR, conflict->first, conflict->last,
             "numbers %llu to %llu of session %s came again with other bytes, so what was "
             "delivered may be wrong",
             (unsigned long long)conflict->first, (unsigned long long)conflict->last,
             conflict->session);
}
