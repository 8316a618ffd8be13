/* The inside of a tw_handler:
 *
 *   setup.c           settings and layout
 *   inputs.c          the calls that drive it
 *   short_path.c      takes the usual packets of a channel that needs no steering
 *   steering.c        decides what to do next, and gives the events and requests that follow
 *   delivery.h        gives what the engine releases to the decode driver
 *   records.c         answers the driver, and follows sessions
 *   gaps.c            hands on the driver's gap rows, and acts on losses and conflicts
 *   delay.c           tells whether the feed is long out of date
 *   kept_books.c      gives each instrument a book, for as long as it lives
 *   freshness.c       knows which books are whole
 *   book_updates.c    applies rows to books in their turn
 *   read_ahead.c      applies queued packets early, to the books that they prove
 *   retransmission.c  asks for a gap again
 *   replies.c         checks what a retransmission server sends, and gives it to the engine
 *   snapshot_loops.c  market recovery from multicast loops
 *   snapshot_server.c market recovery from one snapshot over TCP
 *   instruments.c     definitions, from the loop or the cache
 *   twins.c           compares the two lines' copies of a loop
 *   freeing.c         frees the symbols that have ended
 *   reading.c         health and books
 *   tops.c            tells a sink when the top of a book changes
 *
 * replica.h describes the books that are rebuilt from its rows. */
#ifndef TW_HANDLER_STATE_H
#define TW_HANDLER_STATE_H

#include "channel/steering.h"
#include "decode/driver.h"
#include "decode/notes.h"
#include "handler/owner.h"
#include "handler/tops.h"
#include "recovery/phases.h"
#include "transport/stream.h"

#define TW_NEVER INT64_MAX
#define TW_HANDLER_MAX_CREDENTIAL 64
#define TW_LOOP_PACKETS 1024
#define TW_WAITING_GAPS 64
#define TW_USUAL_MAX_ORDERS 20000000
#define TW_USUAL_MAX_SYMBOLS 1000000

/* A recovery source that is heard, but brings nothing of use, is given this many timeouts. */
#define TW_MOST_TIMEOUTS 12

/* A place in the channel: the number that the engine must reach. */
typedef struct tw_mark {
    uint64_t session, end;
} tw_mark;

typedef enum tw_timeliness {
    TW_TIMELINESS_UNKNOWN, /* it may be a recording */
    TW_ON_TIME,
    TW_DELAYED
} tw_timeliness;

/* A recovery that is owed. */
typedef struct tw_need {
    bool is_wanted;
    uint32_t failures;
    int64_t not_before_ns; /* TW_NEVER until its loop is heard again */
} tw_need;

typedef struct tw_gap_request {
    uint64_t session, last;
    uint64_t began_at, asked_first, asked_last;
    uint64_t brought; /* numbers, in this attempt */
    int64_t rest_ns;  /* unless it is 0, this attempt has yet to ask, and waits so long first */
    uint32_t failures, server;
    bool has_reply, is_logged_on, is_down; /* the last says how the last gap went */
    bool has_own_schema;                   /* see tw_reply */
} tw_gap_request;

typedef struct tw_market_attempt {
    uint32_t id;
    uint64_t least_through; /* an older snapshot would leave a hole before the queue */
    uint64_t lowest_through, highest_through;
    uint32_t totals[TW_VIEWS], previous_totals[TW_VIEWS], restored[TW_VIEWS];
    uint64_t too_old;
    int64_t send_at_ns; /* when a snapshot server is due its login, and then each heartbeat */
    tw_snapshot_connection connection;
    bool awaits_lines;
    const char *why_again; /* unless it is null, the snapshots so far cannot be trusted */
} tw_market_attempt;

typedef struct tw_instrument_attempt {
    uint32_t id, total, defined, disagreements;
    bool reads_cache, has_tried_cache, has_ended;
    tw_vector file; /* the cache's bytes, as they are read or gathered */
    tw_vector seen; /* a hash set of the definitions counted so far */
} tw_instrument_attempt;

typedef struct tw_loop_packet {
    uint64_t send_ns;
    uint32_t checksum, number, round;
    uint8_t line;
    bool is_paired;
} tw_loop_packet;

/* A round lasts for one count of a loop. */
typedef struct tw_twins {
    uint32_t round, awaited_in, unpaired;
    bool has_twins; /* both lines have brought some packet in this round */
    int64_t until_ns;
} tw_twins;

typedef struct tw_line_state {
    uint64_t packets;
    int64_t last_receipt_ns;
} tw_line_state;

/* They take a datagram from a line on which the engine's short path is open. `now_ns` must have
 * been set. The first is for a line that is in the lead, and the second for one that is behind. */
typedef struct tw_short_push {
    tw_status (*next)(tw_handler *handler, uint32_t line, tw_bytes bytes, int64_t ts_recv);
    tw_status (*duplicate)(tw_handler *handler, uint32_t line, tw_bytes bytes, int64_t ts_recv);
} tw_short_push;

struct tw_handler {
    tw_handler_config config;
    tw_handler_sink sink;
    tw_venue venue; /* a copy of its row, which saves a load on each packet */
    tw_driver driver;
    tw_decode_run *decode; /* straight into books, if the venue can and the sink takes no rows */
    tw_engine *engine;
    tw_short_push short_push;
    tw_phase phase;
    bool has_run, is_polling, gives_notes;
    bool is_cut; /* the input broke off */
    int64_t now_ns, deadline_ns, last_receipt_ns;
    int64_t clock_steps_ns; /* how far the caller's clock has been set back; `now_ns` includes it */
    uint64_t usual_delay_ns; /* a packet that is less late than this need not be judged */
    tw_timeliness timeliness, last_timeliness; /* as believed, and as the last packet showed it */
    uint32_t allowance;                        /* of queued packets, for this call */

    /* The session being delivered. */
    uint64_t session_count, next;
    uint64_t last_row_seq; /* and its `seq_index`, of the rows that the sink has been given */
    uint32_t last_row_index;
    uint64_t last_send_ns, previous_send_ns; /* of the last two packets, if they say */
    uint64_t doubted_through;                /* the highest number in a gap row */
    int64_t gap_due_ns; /* when the open gap stops waiting for the next event */
    uint32_t waiting_gap_count;
    tw_words session_id, ended_id;
    uint64_t ended_at; /* the number in the latest end-of-session packet */
    tw_vector labels;

    /* What is known of the books. */
    uint64_t covered_through; /* every snapshot reflects this number */
    /* Of the queued packets: the last with a channel reset, the last that shows a reset in a hole
     * before it, and the number after the highest. */
    uint64_t held_reset, hidden_reset, held_frontier;
    uint64_t held_deletion;   /* the last queued packet that ends an instrument */
    uint32_t holes_seen;      /* rises with whatever undoes the proofs that early packets gave */
    bool rows_lack_prices;    /* a consumer was told to clear them, and no snapshot has followed */
    uint64_t early_event;     /* counts the events that end in the queue, from 1 */
    bool is_conflict_covered; /* a snapshot has replaced the orders of the latest conflict */
    uint64_t conflict_from;   /* the lowest number in conflict since every book was last checked */
    tw_books books;
    /* The order table as it was when a snapshot was asked for. It prices the queued messages that
     * the snapshot reflects already, and it comes back into use if the snapshot fails. */
    tw_orders earlier_orders;

    /* Freeing. */
    tw_renumber_symbols *renumber; /* null unless the owner allows it */
    uint32_t *new_numbers;
    uint32_t free_at_count;        /* with so many symbols, it looks for those that have ended */
    uint32_t first_session_symbol; /* none from here on has ended; TW_NO_SYMBOL if any may have */

    /* Recovery. */
    tw_need market_need, instrument_need;
    tw_mark give_up_before, recover_from;
    tw_words skipped_session; /* whose holes below `skipped_before` are not worth asking for */
    uint64_t skipped_before;
    uint32_t attempt, open_origins;
    uint64_t event_first, event_last;
    int64_t timeout_ns, progress_ns;  /* the second is when the attempt began, or last gained */
    char failure[TW_DETAIL_SIZE / 2]; /* why the attempt's origin ended; empty while it has not */
    tw_gap_request request;
    tw_market_attempt market;
    tw_instrument_attempt instruments;
    tw_twins twins;

    uint64_t delivered, conflicts, malformed, processing_failures, queue_overflows;
    tw_line_state lines[TW_HANDLER_MAX_LINES];
    char user[TW_HANDLER_MAX_CREDENTIAL + 1], password[TW_HANDLER_MAX_CREDENTIAL + 1];
    tw_stream stream_buffer;
    tw_row waiting_gaps[TW_WAITING_GAPS]; /* they came before the open gap, with no event between */
    tw_loop_packet loop_packets[TW_FROM_CACHE - TW_FROM_SNAPSHOTS][TW_LOOP_PACKETS];
    tw_decoding decoding;
    tw_tops *tops; /* null unless they are followed */
};

#define TW_FORMATS(format_at) __attribute__((format(printf, format_at, format_at + 1)))

TW_INLINE bool tw_has_level_books(const tw_handler *handler) {
    return handler->venue.books == TW_BOOKS_BY_LEVEL;
}

/* Whether the feed has yet to pass the last message that a snapshot server's orders reflect. */
TW_INLINE bool tw_uses_earlier_orders(const tw_handler *handler) {
    return handler->decoding.orders == &handler->earlier_orders;
}

/* The caller's time, on the handler's own clock, which never goes back. */
TW_INLINE int64_t tw_steady_time(const tw_handler *handler, int64_t now_ns) {
    return (int64_t)tw_min((uint64_t)now_ns + (uint64_t)handler->clock_steps_ns, INT64_MAX / 2);
}

TW_INLINE bool tw_handler_has(const tw_handler *handler, tw_origin origin) {
    return handler->config.origins >> origin & 1;
}

TW_INLINE bool tw_handler_has_snapshots(const tw_handler *handler) {
    return tw_handler_has(handler, TW_FROM_SNAPSHOTS) ||
           tw_handler_has(handler, TW_FROM_ORDER_SNAPSHOTS);
}

TW_INLINE bool tw_handler_has_open(const tw_handler *handler, tw_origin origin) {
    return handler->open_origins >> origin & 1;
}

TW_INLINE bool tw_view_is_whole(const tw_handler *handler, const tw_kept_book *book,
                                tw_view_kind view) {
    return book->views[view].epoch == handler->books.epochs[view];
}

TW_INLINE bool tw_handler_skips_next(const tw_handler *handler) {
    const tw_session *session = handler->engine->releasing;
    return session->next < handler->skipped_before &&
           tw_same_id(session->id, handler->skipped_session);
}

/* True in the usual case. Otherwise every call ends by steering, which closes the short path. */
TW_INLINE bool tw_handler_needs_no_recovery(const tw_handler *handler) {
    return handler->phase == TW_PHASE_REALTIME && !handler->market_need.is_wanted &&
           !handler->instrument_need.is_wanted;
}

/* ---- setup.c ---- */

/* With a null handler it only measures. */
void tw_lay_out_books(tw_handler *handler, tw_layout *layout, tw_book_kind kind,
                      const tw_handler_config *config);

/* Call it once the tables are laid out, and `venue` is set. */
void tw_init_books(tw_handler *handler);

/* ---- inputs.c ---- */

/* As tw_handler_push, for a datagram that the short path has refused. */
tw_status tw_push_from_line_slowly(tw_handler *handler, uint32_t line, tw_bytes bytes,
                                   int64_t ts_recv);

/* Steers, if the push has made that necessary. */
tw_status tw_end_push(tw_handler *handler);

TW_INLINE void tw_note_receipt(tw_handler *handler, uint32_t line, int64_t ts_recv) {
    handler->last_receipt_ns = ts_recv;
    handler->lines[line] = (tw_line_state){handler->lines[line].packets + 1, ts_recv};
}

/* ---- short_path.c ---- */

tw_short_push tw_choose_short_push(const tw_framing *framing);

/* ---- steering.c ---- */

/* Does all that can be done now, and sets the deadline. */
void tw_steer(tw_handler *handler);

/* Ends the phase with this result, and begins the one that the trigger leads to. */
TW_FORMATS(4)
void tw_move(tw_handler *handler, tw_trigger trigger, tw_recovery_result result, const char *detail,
             ...);

/* Notes why the attempt cannot go on. Its next review ends it. */
TW_FORMATS(2)
void tw_fail(tw_handler *handler, const char *cause, ...);

/* Whether a timer may act. If not, it counts towards the deadline. */
bool tw_has_come(tw_handler *handler, int64_t time_ns);

/* Delivers one queued packet, if this call may still. */
bool tw_release_one(tw_handler *handler);

/* Ends a recovery that did not succeed. The feed flows, marked stale, until it is tried again. */
void tw_put_off(tw_handler *handler, tw_need *need, tw_recovery_result result, const char *detail);

/* The same, if its origin has failed or fallen silent. Returns whether it had. */
bool tw_put_off_if_failed(tw_handler *handler, tw_need *need);

/* A loop or a snapshot server has been heard. That shows that it is alive, but one that brings
 * nothing of use may not hold the feed up for ever. */
void tw_extend_timeout(tw_handler *handler);

/* Waits a little for the lines to reach a snapshot that is ahead of them, and then ends the
 * attempt. Returns whether it has ended it. */
bool tw_wait_for_lines(tw_handler *handler);

/* Notes the recovery that the policy calls for. */
void tw_want_recovery(tw_handler *handler);
void tw_market_is_whole(tw_handler *handler);

void tw_announce(tw_handler *handler, tw_handler_event *event);
TW_FORMATS(5)
void tw_raise(tw_handler *handler, tw_issue issue, uint64_t first, uint64_t last,
              const char *detail, ...);
void tw_open_origin(tw_handler *handler, tw_origin origin, uint32_t server);
void tw_close_origin(tw_handler *handler, tw_origin origin);
void tw_send(tw_handler *handler, tw_request_kind kind, tw_origin origin, uint32_t server,
             const void *bytes, size_t length);

/* Gives the staged rows to the sink. */
TW_INLINE void tw_hand_on(tw_handler *handler) {
    const tw_row *rows = handler->decoding.stages;
    uint32_t count = handler->decoding.staged[0];
    if (count && handler->sink.rows) {
        handler->last_row_seq = rows[count - 1].seq;
        handler->last_row_index = rows[count - 1].seq_index;
        handler->sink.rows(handler->sink.context, rows, count);
    }
    handler->decoding.staged[0] = 0;
}

/* ---- records.c ---- */

tw_engine_sink tw_records_sink(tw_handler *handler);
tw_driver_sink tw_records_driver_sink(tw_handler *handler);

/* Opens the session that is being released, if it is new. `first` is its first packet, or empty. */
void tw_open_session(tw_handler *handler, tw_bytes first);

TW_INLINE void tw_enter_session(tw_handler *handler, tw_bytes first) {
    if (TW_UNLIKELY(handler->engine->releasing->ordinal + 1 != handler->session_count))
        tw_open_session(handler, first);
}

/* Whether the transport has said that the session being delivered ends where it has got to. */
TW_INLINE bool tw_session_has_ended(const tw_handler *handler) {
    return tw_same_id(handler->ended_id, handler->session_id) && handler->ended_at == handler->next;
}

/* Makes the next rows ones that come from no live message. */
void tw_records_begin_aside(tw_handler *handler, uint64_t seq, int64_t ts_recv);

/* Gives the sink a note at once, if it takes them. `note` need have only the fields of its kind. */
void tw_give_note(tw_handler *handler, tw_note kind, tw_view_kind view, tw_row note);

/* Tells the consumer to empty every book. */
void tw_records_clear(tw_handler *handler);

/* If the decoder has failed, drops the staged rows, and returns why. */
TW_INLINE const char *tw_records_take_failure(tw_handler *handler) {
    return tw_decoding_take_failure(&handler->decoding, handler->decoding.staged[0]);
}

TW_COLD void tw_allow_for_old_events(tw_handler *handler, tw_bytes packet);

/* The decoder refuses an event time that is far from its packet's, once the two have agreed. */
TW_INLINE void tw_set_send_time(tw_handler *handler, const tw_delivery *delivery,
                                uint64_t sent_ns) {
    handler->decoding.sent_ns = (int64_t)sent_ns;
    if (TW_UNLIKELY(sent_ns - handler->decoding.usual_ns > TW_DAY_NS))
        tw_allow_for_old_events(handler, (tw_bytes){delivery->bytes, delivery->length});
}

/* ---- gaps.c ---- */

/* Gives a gap row that begins at the last event. `next_event_ns` may be TW_NULL. */
void tw_report_gap(tw_handler *handler, tw_gap gap, tw_gap_reason reason, int64_t next_event_ns);

/* The gap that has just been opened waits for its end as long as a hole waits for its packet. */
void tw_time_new_gap(tw_handler *handler);

/* Gives the open gap's row, if there is one, without waiting longer for the next event. */
void tw_close_gap(tw_handler *handler);
void tw_close_gap_at(tw_handler *handler, int64_t next_event_ns);

/* The driver's callbacks. */
void tw_take_gap(void *context, tw_row *gap);
void tw_forget_order(void *context, uint64_t id);

/* The time of a valid packet's first event, or TW_NULL. */
int64_t tw_first_event_time(const tw_handler *handler, tw_bytes packet);

/* The engine's callbacks. */
void tw_take_loss(void *context, const char *label, tw_gap gap);
void tw_take_conflict(void *context, const tw_conflict *conflict);

/* ---- delay.c ---- */

/* Revises `timeliness` by one delivered packet. */
void tw_judge_delay(tw_handler *handler, int64_t sent_ns, int64_t ts_recv);

/* A duplicate or a heartbeat that is on time counts against a delay too. */
void tw_reconsider_delay(tw_handler *handler, const tw_arrival *arrival);

/* ---- kept_books.c ---- */

void tw_free_book(tw_handler *handler, tw_instrument *instrument);

/* Frees every book. It is for a venue whose instruments last one session, and for the very end. */
void tw_drop_books(tw_handler *handler);

/* Gives an instrument that has no book one. Returns false if there is no room. */
bool tw_add_instrument_book(tw_handler *handler, tw_instrument *instrument);

/* For books by level. Null if there is no room. */
TW_INLINE tw_kept_book *tw_book_of_instrument(tw_handler *handler, uint32_t instrument_id) {
    tw_instrument *instrument = tw_instruments_open(&handler->decoding.instruments, instrument_id);
    if (TW_UNLIKELY(!instrument || !instrument->book_after) &&
        !(instrument && tw_add_instrument_book(handler, instrument)))
        return NULL;
    return tw_books_at(&handler->books, instrument->book_after);
}

/* The row has been named, so the instrument table had room, and there are as many books as names.
 */
TW_INLINE tw_kept_book *tw_book_of_row(tw_handler *handler, const tw_row *row) {
    return tw_book_of_instrument(handler, row->instrument_id);
}

TW_INLINE tw_status tw_apply_whole_order(tw_handler *handler, const tw_kept_book *book,
                                         const tw_row *row) {
    uint32_t book_after = (uint32_t)(book - handler->books.all) + 1;
    return tw_books_apply_whole_order(&handler->books, book_after, row);
}

/* Gives the instrument's book its name, its factor and its depths. */
void tw_describe_book(tw_handler *handler, const tw_instrument *instrument, uint32_t symbol,
                      double display_factor);

/* Null if the symbol has no book, or is TW_NO_SYMBOL. */
TW_INLINE const tw_kept_book *tw_book_of_symbol(const tw_handler *handler, uint32_t symbol) {
    bool has_book = symbol < handler->config.max_symbols && handler->books.by_symbol[symbol];
    return has_book ? tw_books_at(&handler->books, handler->books.by_symbol[symbol]) : NULL;
}

void tw_follow_definition(tw_handler *handler, const tw_row *row);

/* The driver's callback. */
void tw_doubt_definition(void *context, const tw_instrument *instrument);

/* ---- book_updates.c ---- */

/* Applies the staged rows to their books, and flags them. */
void tw_follow_rows(tw_handler *handler);

/* The same for one row of an instrument. `applied` says how a change to an order went. */
void tw_follow_row(tw_handler *handler, tw_row *row, tw_status applied);

/* Notes the books by level that the staged rows of an unfinished event have changed. */
void tw_mark_open_event(tw_handler *handler);

TW_INLINE bool tw_is_about_prices(const tw_row *row) {
    return row->rpt_seq || (row->kind == TW_ROW_BOOK && row->level != TW_NULL_CODE);
}

TW_INLINE bool tw_is_channel_reset(const tw_row *row) {
    return row->kind == TW_ROW_BOOK && row->action == TW_ACTION_CLEAR &&
           row->symbol == TW_NO_SYMBOL;
}

/* ---- read_ahead.c ---- */

/* The engine's callbacks, for a packet that must wait and for a conflict in one. */
void tw_read_ahead(void *context, const tw_delivery *early, uint64_t session);
void tw_take_notice(void *context, tw_notice notice, const tw_arrival *arrival, uint64_t number);

/* ---- freshness.c ---- */

/* These numbers will never come. */
void tw_note_loss(tw_handler *handler, uint64_t last);

/* These numbers were applied, and may have been wrong. */
void tw_note_conflict(tw_handler *handler, uint64_t first, uint64_t last);

/* RptSeq cannot show that an update had the wrong price or size. So a book that has changed since
 * the first number in conflict stays broken until it has a snapshot. Each is checked when it is
 * next used, so that a conflict takes no longer with many books. */
TW_INLINE void tw_check_for_conflict(const tw_handler *handler, tw_kept_book *book) {
    if (book->conflicts_seen != handler->books.conflict_count)
        book->is_broken |=
            tw_max(book->last_applied, book->read_ahead_through) >= handler->conflict_from;
    book->conflicts_seen = handler->books.conflict_count;
}

/* RptSeq no longer proves a book that has changed since this number. */
void tw_doubt_early_prices(tw_handler *handler, uint64_t first);

/* Empties every book, but for the prices that RptSeq may yet prove. */
void tw_clear_books(tw_handler *handler);

/* Every book is now known to be empty. */
void tw_reset_books(tw_handler *handler);

/* A new numbering has begun. Unless a reset ended the last, nothing is known of any book by level.
 */
void tw_doubt_books(tw_handler *handler);
void tw_make_view_whole(tw_handler *handler, tw_view_kind view);

/* A new session has begun. Books by level carry on into it. Others start empty and whole. */
void tw_start_books_again(tw_handler *handler);

/* These are the steps of a market recovery. Each gives a note, so that a replica can take it too.
 */
void tw_mark_restored(tw_handler *handler, tw_kept_book *book, tw_view_kind view, uint64_t through,
                      uint32_t rpt_seq, int64_t event_ns);
void tw_discard_view(tw_handler *handler, tw_kept_book *book, tw_view_kind view);
void tw_complete_view(tw_handler *handler, tw_view_kind view);
void tw_cover_through(tw_handler *handler, uint64_t seq);

/* Empties the prices of a book that has been marked restored, for its snapshot's rows to fill. */
void tw_restart_prices(tw_handler *handler, tw_kept_book *book);

/* ---- reading.c ---- */

/* A null book stands for an instrument that has not been seen. */
bool tw_book_is_whole(const tw_handler *handler, const tw_kept_book *book, tw_view_kind view);
bool tw_book_is_mid_event(const tw_handler *handler, const tw_kept_book *book);

/* Whether its lines are making progress, and whether it has delivered all that they have shown. */
bool tw_is_listening(const tw_handler *handler, int64_t now_ns);
bool tw_is_level_with_feed(const tw_handler *handler);

/* ---- freeing.c ---- */

TW_COLD void tw_free_symbols(tw_handler *handler);
void tw_end_session_symbols(tw_handler *handler);

/* No row may be staged, and the caller may hold no instrument, book or symbol's index. */
TW_INLINE void tw_free_symbols_if_due(tw_handler *handler) {
    if (TW_UNLIKELY(handler->decoding.instruments.symbols.count >= handler->free_at_count))
        tw_free_symbols(handler);
}

/* ---- twins.c ---- */

void tw_twins_forget(tw_handler *handler);

/* Notes a loop's packet, and returns whether another line has brought it with other bytes. */
bool tw_twins_differ(tw_handler *handler, tw_origin origin, uint32_t line, const tw_packet *packet);

/* Whether a loop that is otherwise whole should wait a moment for the other line's last copies. */
bool tw_twins_are_awaited(tw_handler *handler);

/* ---- The recoveries. A review returns whether it changed anything. ---- */

bool tw_retransmission_suits(const tw_handler *handler, const tw_wait *hole);
void tw_retransmission_begin(tw_handler *handler, bool is_new_gap);
void tw_retransmission_send(tw_handler *handler, const void *bytes, size_t length);
void tw_retransmission_take(tw_handler *handler, tw_bytes bytes, int64_t ts_recv);
bool tw_retransmission_review(tw_handler *handler);

void tw_snapshot_loops_begin(tw_handler *handler);
void tw_snapshot_loops_take(tw_handler *handler, tw_view_kind view, const tw_packet *packet,
                            int64_t ts_recv);
bool tw_snapshot_loops_review(tw_handler *handler);
void tw_snapshot_loops_discard_unconfirmed(tw_handler *handler);
void tw_snapshot_loops_distrust(tw_handler *handler);

void tw_snapshot_server_begin(tw_handler *handler);
void tw_snapshot_server_take(tw_handler *handler, tw_bytes bytes, int64_t ts_recv);
bool tw_snapshot_server_review(tw_handler *handler);

/* For an attempt that has not succeeded. With `is_last`, no other attempt follows at once. */
void tw_snapshot_server_abandon(tw_handler *handler, bool is_last);

void tw_instruments_begin(tw_handler *handler);
void tw_instruments_take_loop(tw_handler *handler, const tw_packet *packet, int64_t ts_recv);
void tw_instruments_distrust(tw_handler *handler);
void tw_instruments_take_cache(tw_handler *handler, tw_bytes bytes);
bool tw_instruments_review(tw_handler *handler);

#endif
