/* Decodes what the engine releases, and follows the ends and beginnings of sessions. */
#include <stdio.h>

#include "handler/state.h"
#include "venues/mdp3/recovery.h"

/* No message makes more rows than the stage has left beyond this. */
#define ROWS_BEFORE_HANDING_ON 500

#define IEX_SEND_TIME_AT 32
#define YEAR_2000_NS (946684800 * TW_SECOND_NS)
#define CME_TOP_ORDERS (TW_TEMPLATE_BASE + 59)

typedef tw_decoded venue_decoder(tw_decoding *decoding, const uint8_t *message, size_t length);

static void set_blank(tw_handler *handler, uint64_t seq, int64_t ts_recv) {
    tw_row *blank = &handler->decoding.blank;
    handler->decoding.seq_index = 0;
    blank->ts_event = TW_NULL;
    blank->ts_recv = ts_recv;
    blank->ts_proc = tw_later(handler->now_ns, ts_recv);
    blank->seq = seq;
}

void tw_records_begin_aside(tw_handler *handler, uint64_t seq, int64_t ts_recv) {
    set_blank(handler, seq, ts_recv);
    handler->decoding.blank.flags = TW_FLAG(SNAPSHOT);
    handler->decoding.blank.message_type = 0;
    handler->decoding.sent_ns = 0;
}

void tw_records_clear(tw_handler *handler) {
    tw_records_begin_aside(handler, 0, TW_NULL);
    tw_row *row = tw_new_row(&handler->decoding, TW_ROW_BOOK);
    row->action = TW_ACTION_CLEAR;
    row->book.order_count = TW_NULL_COUNT;
    tw_hand_on(handler);
}

const char *tw_records_take_failure(tw_handler *handler, uint32_t before) {
    tw_decoding *decoding = &handler->decoding;
    if (TW_LIKELY(decoding->status == TW_OK))
        return NULL;
    bool is_full = decoding->status == TW_FULL;
    decoding->staged[0] = before;
    decoding->status = TW_OK;
    return is_full ? decoding->failure : "a price or a size is out of range";
}

/* ---- Sessions ---- */

/* Unless the venue said that it had ended, nothing shows whether a session's tail was lost. */
static void close_session(tw_handler *handler, int64_t next_event_ns) {
    if (handler->last_row_ends || tw_session_has_ended(handler) ||
        handler->engine->releasing->corrects_id)
        return;
    tw_report_gap(handler, (tw_gap){handler->next}, TW_GAP_RESTART, next_event_ns);
    tw_raise(handler, TW_ISSUE_SEQUENCE_ERROR, handler->next, 0,
             "a new session began, and the last was not seen to end");
}

/* Nasdaq and IEX give out order references and locate codes afresh, and start with empty books. */
static void start_books_again(tw_handler *handler) {
    /* What was queued of this session before its turn was not read, and may hold a reset. */
    handler->held_frontier = handler->engine->releasing->all.frontier;
    handler->hidden_reset = handler->held_frontier - (handler->held_frontier > 0);
    handler->held_reset = handler->held_deletion = 0;
    handler->decoding.session_serial = ++handler->decoding.last_session_serial;
    if (handler->is_relay)
        return;
    if (tw_handler_is_cme(handler)) {
        tw_doubt_books(handler);
        return;
    }
    if (handler->framing == &tw_framing_moldudp64)
        memset(handler->decoding.locates, 0, TW_LOCATES * sizeof(tw_locate));
    tw_orders_init(&handler->decoding.orders);
    handler->has_spare_orders = false;
    tw_drop_books(handler);
    tw_reset_books(handler);
    tw_records_clear(handler);
    /* A session that the engine has resumed begins in the middle, where books are not empty. */
    if (handler->engine->releasing->is_resumed)
        tw_note_loss(handler, UINT64_MAX);
}

void tw_open_session(tw_handler *handler, const tw_delivery *first) {
    const tw_session *session = handler->engine->releasing;
    bool follows_another = handler->session_count > 0;
    handler->decoding.midnight_ns = tw_itch_midnight(handler->last_receipt_ns);
    if (follows_another)
        close_session(handler,
                      first ? tw_first_event_time(handler, (tw_bytes){first->bytes, first->length})
                            : TW_NULL);
    handler->decoding.blank.session = (uint32_t)handler->labels.count;
    char *label =
        tw_vector_append(&handler->labels, &handler->config.allocator, sizeof session->label);
    if (label)
        memcpy(label, session->label, sizeof session->label);
    handler->session_count = session->ordinal + 1;
    handler->session_id = session->id;
    handler->last_send_ns = handler->previous_send_ns = 0;
    handler->doubted_through = handler->milestone_count = 0;
    handler->ignored_end = handler->unreadable_end = handler->definition_count = 0;
    handler->doubtful = (tw_doubtful_orders){0};
    if (follows_another)
        start_books_again(handler);
}

/* ---- Messages ---- */

/* A reset's last row clears every book. `C` is the last system event of Nasdaq's and IEX's day. */
TW_INLINE void hand_on(tw_handler *handler) {
    uint32_t count = handler->decoding.staged[0];
    if (count == 0)
        return;
    const tw_row *last = &handler->decoding.stages[count - 1];
    handler->event_ns = last->ts_event;
    handler->last_row_ends = TW_UNLIKELY(last->symbol == TW_NO_SYMBOL) &&
                             (last->kind == TW_ROW_BOOK
                                  ? last->action == TW_ACTION_CLEAR
                                  : last->kind == TW_ROW_STATUS && last->event == TW_EVENT_SYSTEM &&
                                        last->status.code == 'C');
    if (!handler->is_relay)
        tw_follow_rows(handler);
    if (handler->open_event_row < count && tw_handler_is_cme(handler))
        tw_mark_open_event(handler);
    handler->open_event_row = 0;
    tw_hand_on(handler);
}

/* A CME packet is one gap, however many of its messages cannot be read. Unknown messages just
 * before one that cannot be read are probably as foreign as it is, however harmless they seemed. */
static void refuse(tw_handler *handler, uint64_t last, const char *what, const char *cause) {
    const tw_row *blank = &handler->decoding.blank;
    hand_on(handler);
    if (last > handler->doubted_through) {
        uint64_t first = handler->ignored_end == blank->seq ? handler->ignored_from : blank->seq;
        tw_report_gap(handler, (tw_gap){first, last, blank->ts_recv}, TW_GAP_UNREADABLE, TW_NULL);
        /* A whole foreign feed would otherwise raise an issue for each of its messages. */
        uint64_t count = handler->processing_failures + 1;
        if (first == handler->unreadable_end && tw_power_of_two(count) != count)
            handler->processing_failures = count;
        else
            tw_raise(handler, TW_ISSUE_PROCESSING_FAILURE, first, last, "%s: %s", what, cause);
    }
    handler->unreadable_end = last + 1;
    tw_note_loss(handler, last);
}

static void name_type(const tw_handler *handler, char *text, size_t room) {
    unsigned type = handler->decoding.blank.message_type;
    if (tw_handler_is_cme(handler))
        snprintf(text, room, "template %u", type - TW_TEMPLATE_BASE);
    else
        snprintf(text, room, type > ' ' && type <= '~' ? "type '%c'" : "type 0x%02x", type);
}

/* Returns whether the message can be skipped. One that directly follows an unreadable one is not
 * trusted to be harmless. On a conflated CME channel, the best orders are restated in a form that
 * is not read. */
static bool may_ignore(tw_handler *handler) {
    const tw_row *blank = &handler->decoding.blank;
    if (tw_handler_is_cme(handler)) {
        handler->epochs[TW_ORDERS] += blank->message_type == CME_TOP_ORDERS;
        return true;
    }
    if (blank->seq == handler->unreadable_end)
        return false;
    handler->ignored_from = handler->ignored_end == blank->seq ? handler->ignored_from : blank->seq;
    handler->ignored_end = blank->seq + 1;
    return true;
}

/* A message of an unknown type may be a trade or a book update, so it is a gap too. */
TW_NOINLINE static void note_unread(tw_handler *handler, tw_decoded outcome, uint32_t before) {
    tw_decoding *decoding = &handler->decoding;
    const char *cause = tw_records_take_failure(handler, before);
    handler->unknown_messages += outcome == TW_UNKNOWN_TYPE || outcome == TW_IGNORED;
    if (!cause && outcome == TW_IGNORED && may_ignore(handler))
        return;
    if (!cause && outcome == TW_IGNORED)
        cause = TW_NOT_KNOWN;
    char type[32] = "the relay";
    if (!handler->is_relay)
        name_type(handler, type, sizeof type);
    decoding->blank.flags = 0; /* what it said of its event's end is not believed */
    refuse(handler, decoding->blank.seq, type,
           cause             ? cause
           : decoding->fault ? decoding->fault
                             : TW_WRONG_LENGTH);
}

TW_INLINE void decode(tw_handler *handler, venue_decoder *venue, const uint8_t *message,
                      size_t length) {
    tw_decoding *decoding = &handler->decoding;
    uint32_t before = decoding->staged[0];
    decoding->blank.flags = handler->next_flags;
    handler->next_flags = 0;
    tw_decoded outcome = venue(decoding, message, length);
    if (TW_UNLIKELY(outcome != TW_DECODED || decoding->status != TW_OK))
        note_unread(handler, outcome, before);
    else if (TW_UNLIKELY(decoding->staged[0] > ROWS_BEFORE_HANDING_ON))
        hand_on(handler);
}

TW_INLINE void decode_numbered(tw_handler *handler, venue_decoder *venue, const uint8_t *at,
                               const uint8_t *end) {
    tw_decoding *decoding = &handler->decoding;
    for (size_t length; at < end; at += 2 + length, decoding->blank.seq++) {
        length = venue == tw_iex_decode ? tw_load_le16(at) : tw_load_be16(at);
        decoding->seq_index = 0;
        decode(handler, venue, at + 2, length);
    }
}

/* Messages that GLIMPSE reflects already are priced from the orders as they were before it. Returns
 * where the rest of the packet starts. */
TW_COLD static const uint8_t *decode_before_glimpse(tw_handler *handler, const uint8_t *at,
                                                    const uint8_t *end) {
    for (; at < end && handler->decoding.blank.seq <= handler->covered_through;
         at += 2 + tw_load_be16(at))
        decode_numbered(handler, tw_itch_decode, at, at + 2 + tw_load_be16(at));
    if (at < end) {
        hand_on(handler);
        tw_glimpse_swap_orders(handler);
        handler->has_spare_orders = false;
        handler->doubtful = (tw_doubtful_orders){0};
    }
    return at;
}

/* A test exchange plays old events in new packets. Their times cannot be held to the send time. */
TW_NOINLINE static void allow_for_old_events(tw_handler *handler, const tw_delivery *delivery) {
    int64_t event_ns = tw_first_event_time(handler, (tw_bytes){delivery->bytes, delivery->length});
    if (event_ns > YEAR_2000_NS && event_ns < handler->decoding.sent_ns)
        handler->decoding.sent_ns = event_ns;
}

/* The decoder refuses an event time that is far from its packet's, once the two have agreed. */
TW_INLINE void set_send_time(tw_handler *handler, const tw_delivery *delivery, uint64_t sent_ns) {
    handler->decoding.sent_ns = (int64_t)sent_ns;
    if (TW_UNLIKELY(sent_ns - handler->decoding.usual_ns > TW_DAY_NS))
        allow_for_old_events(handler, delivery);
}

/* A message can end an event and yet make no row. */
TW_INLINE void decode_cme(tw_handler *handler, const uint8_t *at, const uint8_t *end) {
    for (; at < end; at += tw_load_le16(at)) {
        decode(handler, tw_mdp3_decode, at, tw_load_le16(at));
        if (handler->decoding.blank.flags & TW_FLAG(END_OF_EVENT)) {
            handler->event++;
            handler->open_event_row = handler->decoding.staged[0];
        }
    }
}

static void deliver(void *context, const tw_delivery *delivery) {
    tw_handler *handler = context;
    const uint8_t *at = delivery->bytes + handler->framing->header_size,
                  *end = delivery->bytes + delivery->length;
    uint64_t sent_ns;
    tw_enter_session(handler, delivery);
    set_blank(handler, delivery->first, delivery->ts_recv);
    handler->next = delivery->first + delivery->count;
    handler->delivered += delivery->count;
    if (tw_handler_is_cme(handler)) {
        handler->previous_send_ns = handler->last_send_ns;
        sent_ns = handler->last_send_ns = tw_load_le64(delivery->bytes + 4);
        set_send_time(handler, delivery, sent_ns);
        if (TW_UNLIKELY(at == end))
            refuse(handler, delivery->first, "a packet is cut short", "it holds no message");
        decode_cme(handler, at, end);
        hand_on(handler);
    } else if (handler->framing == &tw_framing_iex_tp) {
        const char *foreign_feed = tw_iex_foreign_feed(delivery->bytes);
        sent_ns = tw_load_le64(delivery->bytes + IEX_SEND_TIME_AT);
        set_send_time(handler, delivery, sent_ns);
        if (TW_UNLIKELY(foreign_feed))
            refuse(handler, handler->next - 1, "this feed is not decoded", foreign_feed);
        else {
            tw_iex_prefetch(&handler->decoding, at, end);
            decode_numbered(handler, tw_iex_decode, at, end);
        }
        hand_on(handler);
    } else if (handler->is_relay) {
        tw_relay_prefetch(&handler->decoding, at, end);
        decode_numbered(handler, tw_relay_decode, at, end);
        hand_on(handler);
        return;
    } else {
        if (TW_UNLIKELY(handler->has_spare_orders))
            at = decode_before_glimpse(handler, at, end);
        decode_numbered(handler, tw_itch_decode, at, end);
        hand_on(handler);
        sent_ns = (uint64_t)handler->event_ns;
    }
    handler->milestones[handler->milestone_count++ % TW_MILESTONES] =
        (tw_milestone){handler->next, handler->event_ns, handler->order_books.arrivals};
    if (TW_UNLIKELY((uint64_t)handler->decoding.blank.ts_recv - sent_ns >= handler->usual_delay_ns))
        tw_judge_delay(handler, (int64_t)sent_ns, handler->decoding.blank.ts_recv);
}

/* After a deletion its id may be another instrument's, so RptSeq proves nothing until then. */
static bool ends_instrument(const uint8_t *message) {
    enum {
        ACTION_AT = TW_MDP3_MESSAGE_HEADER_SIZE + 5
    };
    return tw_load_le16(message) > ACTION_AT && message[ACTION_AT] == 'D' &&
           tw_mdp3_is_definition(tw_load_le16(message + 4));
}

/* A CME packet that must wait is read all the same, for what its RptSeq can prove. */
static void read_ahead(void *context, const tw_delivery *early, uint64_t session) {
    tw_handler *handler = context;
    tw_decoding *decoding = &handler->decoding;
    if (!tw_handler_is_cme(handler) || session + 1 != tw_max(handler->session_count, 1)) {
        handler->holes_seen++;
        return;
    }
    uint64_t expected = tw_max(handler->held_frontier, handler->next);
    handler->holes_seen += early->first > expected;
    handler->held_frontier = tw_max(expected, early->first + 1);
    set_blank(handler, early->first, early->ts_recv);
    set_send_time(handler, early, tw_load_le64(early->bytes + 4));
    decoding->is_reading_ahead = true;
    const uint8_t *end = early->bytes + early->length;
    for (const uint8_t *at = early->bytes + handler->framing->header_size; at < end;
         at += tw_load_le16(at)) {
        decoding->blank.flags = 0;
        tw_decoded outcome = tw_mdp3_decode(decoding, at, tw_load_le16(at));
        bool is_read = !tw_records_take_failure(handler, 0) &&
                       (outcome == TW_DECODED || outcome == TW_IGNORED);
        handler->holes_seen += !is_read || ends_instrument(at);
        if (ends_instrument(at))
            handler->held_deletion = tw_max(handler->held_deletion, early->first);
        tw_apply_early_rows(handler, early->first >= expected);
        handler->early_event +=
            is_read && early->first >= expected && decoding->blank.flags & TW_FLAG(END_OF_EVENT);
    }
    decoding->is_reading_ahead = false;
}

/* A conflict in a queued packet is reported in its turn, but books may have that packet already. */
static void take_notice(void *context, tw_notice notice, const tw_arrival *arrival,
                        uint64_t number) {
    tw_handler *handler = context;
    (void)arrival;
    if (notice == TW_NOTICE_CONFLICT && number >= handler->next && tw_handler_is_cme(handler))
        tw_doubt_early_prices(handler, number);
}

tw_engine_sink tw_records_sink(tw_handler *handler) {
    return (tw_engine_sink){deliver, tw_take_loss, take_notice,
                            handler, read_ahead,   .conflict = tw_take_conflict};
}
