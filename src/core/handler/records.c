/* Decodes what the engine releases, and reports gaps and the ends of sessions. */
#include "handler/state.h"

/* No message makes more rows than the stage has left beyond this. */
#define ROWS_BEFORE_HANDING_ON 500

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

/* ---- Gaps and sessions ---- */

static void stage_gap(tw_handler *handler, uint64_t first, uint64_t last, int64_t ts_recv,
                      tw_gap_reason reason) {
    tw_decoding *decoding = &handler->decoding;
    decoding->stages[decoding->staged[0]++] = (tw_row){TW_NULL,
                                                       ts_recv,
                                                       tw_later(handler->now_ns, ts_recv),
                                                       first,
                                                       .session = decoding->blank.session,
                                                       .symbol = TW_NO_SYMBOL,
                                                       .channel = handler->config.channel,
                                                       .event = (uint8_t)reason,
                                                       .kind = TW_ROW_GAP,
                                                       .span = {last, .ts_event_end = TW_NULL}};
    handler->next_flags = TW_FLAG(AFTER_GAP);
}

/* Unless the venue said that it had ended, nothing shows whether a session's tail was lost. */
static void close_session(tw_handler *handler) {
    if (handler->last_row_ends ||
        (tw_same_id(handler->ended_id, handler->session_id) && handler->ended_at == handler->next))
        return;
    stage_gap(handler, handler->next, 0, handler->last_receipt_ns, TW_GAP_RESTART);
    tw_hand_on(handler);
    tw_raise(handler, TW_ISSUE_SEQUENCE_ERROR, handler->next, 0,
             "a new session began, and the last was not seen to end");
}

/* Nasdaq and IEX give out order references and locate codes afresh, and start with empty books. */
static void start_books_again(tw_handler *handler) {
    /* What was queued of this session before its turn was not read, and may hold a reset. */
    handler->held_frontier = handler->engine->releasing->all.frontier;
    handler->hidden_reset = handler->held_frontier - (handler->held_frontier > 0);
    handler->held_reset = 0;
    handler->decoding.era = ++handler->decoding.eras;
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
    tw_reset_books(handler);
    tw_records_clear(handler);
}

TW_NOINLINE static void open_session(tw_handler *handler, const tw_session *session) {
    bool follows_another = handler->session_count > 0;
    if (follows_another)
        close_session(handler);
    handler->decoding.blank.session = (uint32_t)handler->labels.count;
    char *label =
        tw_vector_append(&handler->labels, &handler->config.allocator, sizeof session->label);
    if (label)
        memcpy(label, session->label, sizeof session->label);
    handler->session_count = session->ordinal + 1;
    handler->session_id = session->id;
    handler->last_send_ns = 0;
    handler->decoding.midnight_ns = tw_itch_midnight(handler->last_receipt_ns);
    if (follows_another)
        start_books_again(handler);
}

TW_INLINE void enter_session(tw_handler *handler) {
    const tw_session *session = handler->engine->releasing;
    if (TW_UNLIKELY(session->ordinal + 1 != handler->session_count))
        open_session(handler, session);
}

static void report_gap(void *context, const char *label, tw_gap gap) {
    tw_handler *handler = context;
    bool is_late_join = handler->session_count == 0;
    enter_session(handler);
    stage_gap(handler, gap.first, gap.last, gap.ts_recv ? gap.ts_recv : handler->last_receipt_ns,
              is_late_join ? TW_GAP_LATE_JOIN : TW_GAP_LOST);
    tw_hand_on(handler);
    handler->next = gap.last + 1;
    handler->last_row_ends = false;
    if (!is_late_join)
        tw_raise(handler, TW_ISSUE_SEQUENCE_ERROR, gap.first, gap.last,
                 "numbers %llu to %llu of session %s never came", (unsigned long long)gap.first,
                 (unsigned long long)gap.last, label);
    tw_note_loss(handler, gap.last);
}

/* ---- Messages ---- */

/* A reset's last row clears every book. `C` is the last system event of Nasdaq's and IEX's day. */
TW_INLINE void hand_on(tw_handler *handler) {
    uint32_t count = handler->decoding.staged[0];
    if (count == 0)
        return;
    const tw_row *last = &handler->decoding.stages[count - 1];
    handler->last_row_ends = TW_UNLIKELY(last->symbol == TW_NO_SYMBOL) &&
                             (last->kind == TW_ROW_BOOK
                                  ? last->action == TW_ACTION_CLEAR
                                  : last->kind == TW_ROW_STATUS && last->event == TW_EVENT_SYSTEM &&
                                        last->status.code == 'C');
    if (!handler->is_relay)
        tw_follow_rows(handler);
    tw_hand_on(handler);
}

TW_NOINLINE static void note_unread(tw_handler *handler, tw_decoded outcome, uint32_t before) {
    const char *cause = tw_records_take_failure(handler, before);
    uint64_t seq = handler->decoding.blank.seq;
    if (!cause && outcome == TW_UNKNOWN_TYPE) {
        handler->unknown_messages++;
        return;
    }
    hand_on(handler);
    stage_gap(handler, seq, seq, handler->decoding.blank.ts_recv, TW_GAP_UNREADABLE);
    tw_hand_on(handler);
    tw_raise(handler, TW_ISSUE_PROCESSING_FAILURE, seq, seq, "%s",
             cause ? cause : "a message is too short for its type");
    tw_note_loss(handler, seq);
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

/* Messages that GLIMPSE reflects already are priced from the orders as they were before it. */
static void decode_numbered(tw_handler *handler, const uint8_t *at, const uint8_t *end) {
    tw_decoding *decoding = &handler->decoding;
    bool is_iex = handler->framing == &tw_framing_iex_tp;
    venue_decoder *venue = is_iex              ? tw_iex_decode
                           : handler->is_relay ? tw_relay_decode
                                               : tw_itch_decode;
    if (is_iex)
        tw_iex_foresee(decoding, at, end);
    else if (handler->is_relay)
        tw_relay_foresee(decoding, at, end);
    for (size_t length; at < end; at += 2 + length, decoding->blank.seq++) {
        if (TW_UNLIKELY(handler->has_spare_orders) &&
            decoding->blank.seq > handler->covered_through) {
            tw_glimpse_swap_orders(handler);
            handler->has_spare_orders = false;
        }
        length = is_iex ? tw_load_le16(at) : tw_load_be16(at);
        decoding->seq_index = 0;
        decode(handler, venue, at + 2, length);
    }
}

static void deliver(void *context, const tw_delivery *delivery) {
    tw_handler *handler = context;
    const uint8_t *at = delivery->bytes + handler->framing->header_size,
                  *end = delivery->bytes + delivery->length;
    enter_session(handler);
    set_blank(handler, delivery->first, delivery->ts_recv);
    handler->next = delivery->first + delivery->count;
    handler->delivered += delivery->count;
    if (tw_handler_is_cme(handler)) {
        handler->last_send_ns = tw_load_le64(delivery->bytes + 4);
        for (; at < end; at += tw_load_le16(at))
            decode(handler, tw_mdp3_decode, at, tw_load_le16(at));
    } else {
        decode_numbered(handler, at, end);
    }
    hand_on(handler);
}

/* A CME packet that must wait is read all the same, for what its RptSeq can prove. */
static void scout(void *context, const tw_delivery *early, uint64_t session) {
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
    decoding->is_scouting = true;
    const uint8_t *end = early->bytes + early->length;
    for (const uint8_t *at = early->bytes + handler->framing->header_size; at < end;
         at += tw_load_le16(at)) {
        bool is_malformed = tw_mdp3_decode(decoding, at, tw_load_le16(at)) == TW_MALFORMED_MESSAGE;
        handler->holes_seen += tw_records_take_failure(handler, 0) || is_malformed;
        tw_scout_rows(handler, early->first >= expected);
    }
    decoding->is_scouting = false;
}

tw_engine_sink tw_records_sink(tw_handler *handler) {
    return (tw_engine_sink){deliver, report_gap, NULL, handler, scout};
}
