/* The inside of a tw_handler:
 *
 *   setup.c           settings and layout
 *   inputs.c          the calls that drive it
 *   steering.c        decides what to do next, and moves between phases
 *   outputs.c         events and requests
 *   records.c         decodes what the engine releases, and reports gaps and sessions
 *   freshness.c       applies rows to books, and knows which books are whole
 *   retransmission.c  asks for a gap again
 *   snapshots.c       CME's market recovery
 *   glimpse.c         Nasdaq's market recovery
 *   instruments.c     CME's definitions, from the loop or the cache
 *   reading.c         health and books */
#ifndef TW_HANDLER_STATE_H
#define TW_HANDLER_STATE_H

#include "book/books.h"
#include "channel/steering.h"
#include "handler/owner.h"
#include "recovery/phases.h"
#include "recovery/stream.h"
#include "venues/decoding.h"

#define TW_NEVER INT64_MAX
#define TW_HANDLER_MAX_CREDENTIAL 64

/* A book has two views, which CME loses and restores apart. Other venues have only the first. */
typedef enum tw_view_kind {
    TW_PRICES,
    TW_ORDERS,
    TW_VIEWS
} tw_view_kind;

/* A view is whole while its epoch is the channel's, so a loss makes every book stale at once. */
typedef struct tw_view {
    uint32_t epoch;
    uint32_t restored_in; /* the market recovery that gave it a snapshot */
    uint64_t through;     /* the last packet that the snapshot reflects */
} tw_view;

typedef struct tw_kept_book {
    tw_view views[TW_VIEWS];
    /* CME's alone. Unless it is broken, its prices are right as of `rpt_seq`. */
    bool is_broken;
    uint32_t rpt_seq, restored_rpt_seq;
    uint32_t proven_at;       /* the handler's `holes_seen` when an early packet last proved it */
    uint64_t scouted_through; /* early packets up to this one are in its prices already */
    uint64_t last_queued, first_numbered; /* packets: of an early update, and of RptSeq 1 */
    uint64_t last_numbered; /* the highest early packet with an RptSeq, and that RptSeq */
    uint32_t last_rpt_seq;
    uint32_t chunks_in, chunks_left; /* a recovery, and what its order snapshot lacks */
    tw_vector chunks;                /* a flag for each */
    double display_factor;
    tw_book book;
} tw_kept_book;

/* A place in the channel: the number that the engine must reach. */
typedef struct tw_mark {
    uint64_t session, end;
} tw_mark;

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
} tw_gap_request;

typedef struct tw_market_attempt {
    uint32_t id;
    uint64_t least_through; /* an older snapshot would leave a hole before the queue */
    uint64_t lowest_through;
    uint32_t totals[TW_VIEWS], restored[TW_VIEWS];
    uint64_t too_old;
    int64_t send_at_ns; /* GLIMPSE's login, and then each heartbeat */
    uint64_t resume_at; /* from GLIMPSE's last message */
} tw_market_attempt;

typedef struct tw_instrument_attempt {
    uint32_t id, total, defined;
    bool reads_cache, has_tried_cache, has_ended;
    tw_vector file; /* the cache's bytes, as they are read or gathered */
} tw_instrument_attempt;

typedef struct tw_line_state {
    uint64_t packets;
    int64_t last_receipt_ns, heard_ns;
} tw_line_state;

struct tw_handler {
    tw_handler_config config;
    tw_handler_sink sink;
    const tw_framing *framing;
    tw_engine *engine;
    tw_phase phase;
    bool is_relay; /* it has no books, since its quotes are of several venues */
    bool has_run, is_polling;
    int64_t now_ns, deadline_ns, heard_ns, last_receipt_ns;
    uint32_t allowance; /* of queued packets, for this call */

    /* The session being delivered. */
    uint64_t session_count, stream, next, last_send_ns;
    tw_words session_id, ended_id;
    uint64_t ended_at;   /* from MoldUDP64's end of session */
    bool last_row_ends;  /* it was a channel reset, or the day's last message */
    uint16_t next_flags; /* of the next message */
    tw_vector labels;

    /* What is known of the books. */
    uint32_t epochs[TW_VIEWS];
    uint32_t whole_epochs[TW_VIEWS]; /* when an unseen instrument was last known to be empty */
    uint64_t covered_through;        /* every snapshot reflects this number */
    /* Of the queued packets: the last with a channel reset, the last that shows a reset in a hole
     * before it, and the number after the highest. */
    uint64_t held_reset, hidden_reset, held_frontier;
    uint32_t holes_seen;   /* rises with whatever undoes the proofs that early packets gave */
    bool rows_lack_prices; /* a consumer was told to clear them, and no snapshot has followed */
    bool has_spare_orders; /* GLIMPSE's, to be used from `covered_through` on */
    tw_kept_book *books, *last_book;
    uint32_t book_count, last_instrument_id;
    uint32_t *books_after; /* by symbol: an index + 1, or 0 */
    tw_books order_books;
    tw_orders spare_orders;

    /* Recovery. */
    tw_need market_need, instrument_need;
    tw_mark give_up_before, recover_from;
    tw_words skipped_session; /* whose holes below `skipped_before` are not worth asking for */
    uint64_t skipped_before;
    uint32_t attempt, open_origins;
    uint64_t event_first, event_last;
    int64_t timeout_ns;
    char failure[TW_DETAIL_SIZE / 2]; /* why the attempt's origin ended; empty while it has not */
    tw_gap_request request;
    tw_market_attempt market;
    tw_instrument_attempt instruments;

    uint64_t delivered, malformed, unknown_messages, processing_failures, queue_overflows;
    tw_line_state lines[TW_HANDLER_MAX_LINES];
    char user[TW_HANDLER_MAX_CREDENTIAL + 1], password[TW_HANDLER_MAX_CREDENTIAL + 1];
    tw_stream stream_buffer;
    tw_decoding decoding;
};

#define TW_FORMATS(format_at) __attribute__((format(printf, format_at, format_at + 1)))

TW_INLINE bool tw_handler_is_cme(const tw_handler *handler) {
    return handler->framing == &tw_framing_mdp3;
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
    return book->views[view].epoch == handler->epochs[view];
}

TW_INLINE bool tw_handler_skips_next(const tw_handler *handler) {
    const tw_session *session = handler->engine->releasing;
    return session->next < handler->skipped_before &&
           tw_same_id(session->id, handler->skipped_session);
}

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

/* Notes the recovery that the policy calls for. */
void tw_want_recovery(tw_handler *handler);
void tw_market_is_whole(tw_handler *handler);

/* ---- outputs.c ---- */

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
    if (handler->decoding.staged[0] && handler->sink.rows)
        handler->sink.rows(handler->sink.context, handler->decoding.stages,
                           handler->decoding.staged[0]);
    handler->decoding.staged[0] = 0;
}

/* ---- records.c ---- */

tw_engine_sink tw_records_sink(tw_handler *handler);

/* Makes the next rows ones that come from no live message. */
void tw_records_begin_aside(tw_handler *handler, uint64_t seq, int64_t ts_recv);

/* Tells the consumer to empty every book. */
void tw_records_clear(tw_handler *handler);

/* If the decoder has failed, drops the rows staged from `before` on, and returns why. */
const char *tw_records_take_failure(tw_handler *handler, uint32_t before);

/* ---- freshness.c ---- */

/* Null if there is no room. */
tw_kept_book *tw_book_of_instrument(tw_handler *handler, uint32_t instrument_id);

/* Apply the staged rows: in their turn, flagging them; or early, dropping them. */
void tw_follow_rows(tw_handler *handler);
void tw_scout_rows(tw_handler *handler, bool is_latest);

/* These numbers will never come. */
void tw_note_loss(tw_handler *handler, uint64_t last);

/* Empties every book, but for the prices that RptSeq may yet prove. */
void tw_clear_books(tw_handler *handler);

/* Every book is now known to be empty. */
void tw_reset_books(tw_handler *handler);

/* CME has begun a new numbering. Unless a reset ended the last, nothing is known of any book. */
void tw_doubt_books(tw_handler *handler);
void tw_make_view_whole(tw_handler *handler, tw_view_kind view);

/* ---- The recoveries. A review returns whether it changed anything. ---- */

bool tw_retransmission_suits(const tw_handler *handler, const tw_wait *hole);
void tw_retransmission_begin(tw_handler *handler, bool is_new_gap);
void tw_retransmission_take(tw_handler *handler, tw_bytes bytes, int64_t ts_recv);
bool tw_retransmission_review(tw_handler *handler);

void tw_snapshots_begin(tw_handler *handler);
void tw_snapshots_take(tw_handler *handler, tw_view_kind view, const tw_packet *packet,
                       int64_t ts_recv);
bool tw_snapshots_review(tw_handler *handler);

void tw_glimpse_begin(tw_handler *handler);
void tw_glimpse_take(tw_handler *handler, tw_bytes bytes, int64_t ts_recv);
bool tw_glimpse_review(tw_handler *handler);
void tw_glimpse_swap_orders(tw_handler *handler);

void tw_instruments_begin(tw_handler *handler);
void tw_instruments_take_loop(tw_handler *handler, const tw_packet *packet, int64_t ts_recv);
void tw_instruments_take_cache(tw_handler *handler, tw_bytes bytes);
bool tw_instruments_review(tw_handler *handler);

#endif
