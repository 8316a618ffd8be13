/* The inside of a tw_engine, and the steps that a packet takes through it:
 *
 *   engine.c     the entry points
 *   placement.c  which session a packet belongs to, or why that is in doubt
 *   suspects.c   keeps doubtful packets aside until later ones bear them out or contradict them
 *   sessions.c   opens sessions, and admits packets to them through the tracker and the ledger
 *   release.c    delivers in order, holds what is early, and declares what is lost */
#ifndef TW_CHANNEL_STATE_H
#define TW_CHANNEL_STATE_H

#include "channel/hold.h"
#include "channel/ledger.h"

/* A line's packets are taken to be out of order by at most this many places. */
#define TW_REORDER_DEPTH 64

#define TW_LIVE_SESSIONS 8
#define TW_MAX_SUSPECTS 8

/* How far a line, or all lines together, have got in a session. */
typedef struct tw_progress {
    uint64_t frontier;    /* one past the highest number */
    uint64_t top_first;   /* the first number of the packet that set it */
    uint64_t top_send_ns; /* and when that was sent */
    uint64_t packets;
    bool has_brought_one;
} tw_progress;

typedef struct tw_session {
    tw_words id;
    uint64_t ordinal;
    tw_sequence *sequence;
    tw_ledger ledger;
    uint64_t review_ledger_at;
    uint64_t unique;
    uint64_t lowest, first_send_ns;
    uint64_t announced, announced_from; /* heartbeats told of these, from the then frontier */
    int64_t announced_ns;
    bool started; /* its first number is decided, and `next` is the one to deliver */
    uint64_t next;
    tw_progress all, by_line[TW_MAX_LINES];
    char label[TW_SESSION_LABEL_SIZE];
} tw_session;

typedef enum tw_doubt {
    TW_NO_DOUBT,
    TW_DOUBT_NEW_ID,  /* no session has this id */
    TW_DOUBT_RESTART, /* the numbering seems to have started again */
    TW_DOUBT_SKIP,    /* it is a little ahead of its session */
    TW_DOUBT_JUMP     /* it is far ahead */
} tw_doubt;

typedef struct tw_placement {
    tw_session *session; /* null for a new id */
    tw_doubt doubt;

} tw_placement;

typedef struct tw_suspect {
    tw_arrival arrival; /* with its own copy of the bytes */
    uint64_t unique;    /* the channel's count when it came */
    uint64_t due;       /* the number that its line was due to bring then */
    uint32_t contradictions;
    bool is_skip;
} tw_suspect;

struct tw_engine {
    tw_engine_config config;
    int64_t now_ns;
    int64_t progress_ns; /* when a line last moved forward at or below the hole being waited for */
    tw_session *newest;
    tw_session *releasing; /* sessions before it are closed, and those after it wait */
    tw_hold hold;
    uint16_t suspect_lines;
    uint32_t suspect_count;
    tw_status failure;
    bool has_delivered, has_ended;
    tw_session *line_sessions[TW_MAX_LINES];
    int64_t line_heard_ns[TW_MAX_LINES];
    tw_engine_counters counters;

    tw_session *sessions[TW_LIVE_SESSIONS]; /* by ordinal */
    tw_suspect suspects[TW_MAX_SUSPECTS];
    uint8_t *excerpt; /* room for one re-framed packet */
};

/* The session `age` before the newest, or null. */
static inline tw_session *tw_engine_session(const tw_engine *engine, uint64_t age) {
    uint64_t count = engine->counters.sessions;
    return age < tw_min(count, TW_LIVE_SESSIONS)
               ? engine->sessions[(count - 1 - age) % TW_LIVE_SESSIONS]
               : NULL;
}

TW_INLINE bool tw_same_id(tw_words left, tw_words right) {
    return left.low == right.low && left.high == right.high;
}

static inline void tw_engine_notify(const tw_engine *engine, tw_notice notice,
                                    const tw_arrival *arrival, uint64_t number) {
    if (engine->config.sink.notice)
        engine->config.sink.notice(engine->config.sink.context, notice, arrival, number);
}

tw_placement tw_place(const tw_engine *engine, const tw_arrival *arrival);

/* How the packet's first unit compares with what the session has at that number. */
tw_likeness tw_session_compare(const tw_engine *engine, const tw_session *session,
                               const tw_packet *packet, uint64_t number);

/* Places the packet, and admits it or keeps it as a suspect. */
void tw_suspects_screen(tw_engine *engine, const tw_arrival *arrival);
void tw_suspects_settle_all(tw_engine *engine);
void tw_engine_reject(tw_engine *engine, const tw_arrival *arrival);

/* Null, with the engine's `failure` set, if memory ran out. */
tw_session *tw_session_open(tw_engine *engine, const tw_packet *first_packet);
void tw_session_destroy(tw_engine *engine, tw_session *session);
void tw_session_admit(tw_engine *engine, tw_session *session, const tw_arrival *arrival);

/* Delivers or holds the new numbers `part`, which lie from `start` to `end` in the packet. */
void tw_release_part(tw_engine *engine, tw_session *session, const tw_arrival *arrival,
                     tw_range part, size_t start, size_t end);
void tw_release_due(tw_engine *engine);

/* Gives up waiting in every session up to this one, and closes them. */
void tw_release_through(tw_engine *engine, const tw_session *session);

/* Numbers below this can no longer be delivered. */
TW_INLINE uint64_t tw_release_floor(const tw_engine *engine, const tw_session *session) {
    bool closed = !engine->releasing || session->ordinal < engine->releasing->ordinal;
    return closed ? UINT64_MAX : session->next;
}

#endif
