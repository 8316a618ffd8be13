/* The inside of a tw_engine, and the steps that a packet takes through it:
 *
 *   engine.c     the entry points
 *   placement.c  which session a packet belongs to, or why that is in doubt
 *   suspects.c   keeps doubtful packets aside until later ones bear them out or contradict them
 *   sessions.c   opens sessions
 *   admission.c  admits a packet to one, through the tracker and the ledger
 *   release.c    delivers in order, holds what is early, and declares what is lost
 *   steering.c   lets a recovering owner take those decisions instead */
#ifndef TW_CHANNEL_STATE_H
#define TW_CHANNEL_STATE_H

#include "channel/hold.h"
#include "channel/placement.h"

#define TW_MAX_SUSPECTS 8

typedef struct tw_suspect {
    tw_arrival arrival; /* with its own copy of the bytes */
    uint64_t unique;    /* the channel's count when it came */
    uint64_t due;       /* the number that its line was due to bring then */
    int64_t since_ns;
    uint32_t contradictions;
    bool is_skip;
} tw_suspect;

struct tw_engine {
    tw_engine_config config;
    int64_t now_ns;
    int64_t waiting_since_ns; /* when the packet being admitted came: `now_ns`, but for a suspect */
    int64_t progress_ns; /* when a line last moved forward at or below the hole being waited for */
    tw_session *releasing; /* sessions before it are closed, and those after it wait */
    tw_hold hold;
    uint16_t suspect_lines;
    uint32_t ended_lines; /* a bit for each */
    uint32_t suspect_count;
    tw_status failure;
    bool has_delivered, has_ended;
    bool is_paused; /* even the next number is held */
    const tw_arrival *pushed;
    tw_engine_finding finding; /* about `pushed` */
    tw_sessions live;
    int64_t line_heard_ns[TW_MAX_LINES];
    tw_engine_counters counters;

    tw_suspect suspects[TW_MAX_SUSPECTS];
    uint8_t *suspect_rooms; /* one datagram each */
    uint32_t taken_rooms;   /* a bit for each of those */
    uint8_t *excerpt;       /* room for one re-framed packet */
    char *session_rooms;    /* one more than can be alive, taken in turn */
    size_t session_size;
    tw_histogram *leads;
};

TW_INLINE tw_session *tw_engine_newest(const tw_engine *engine) {
    return engine->live.by_age[0];
}

/* A wait that began in the future began at a wild stamp, and is over too. */
TW_INLINE bool tw_engine_has_waited(const tw_engine *engine, int64_t since_ns) {
    return (uint64_t)(engine->now_ns - since_ns) >= (uint64_t)engine->config.hold_ns;
}

static inline void tw_engine_notify(const tw_engine *engine, tw_notice notice,
                                    const tw_arrival *arrival, uint64_t number) {
    if (engine->config.sink.notice)
        engine->config.sink.notice(engine->config.sink.context, notice, arrival, number);
}

/* Places the packet, and admits it or keeps it as a suspect. */
void tw_suspects_screen(tw_engine *engine, const tw_arrival *arrival);
void tw_suspects_settle_all(tw_engine *engine);

/* For a live feed, settles those that have waited out the time limit and safely can be. */
void tw_suspects_settle_due(tw_engine *engine);

/* Counts the packet as corrupt, and tells the sink. */
void tw_engine_reject(tw_engine *engine, const tw_arrival *arrival);

size_t tw_session_size(const tw_engine_config *config);
tw_session *tw_session_open(tw_engine *engine, const tw_packet *first_packet);
void tw_session_destroy(tw_engine *engine, tw_session *session);
void tw_session_admit(tw_engine *engine, tw_session *session, const tw_arrival *arrival);

/* Delivers or holds the new numbers `part`, which lie from `start` to `end` in the packet. */
void tw_release_part(tw_engine *engine, tw_session *session, const tw_arrival *arrival,
                     tw_range part, size_t start, size_t end);

/* Gives up every hole that has waited out the time limit. */
void tw_release_due(tw_engine *engine);

/* Delivers the lowest packet held, if its turn has come. */
bool tw_release_next(tw_engine *engine);

/* Reports the numbers from the session's next to just before `end` as a gap, and moves past them.
 */
void tw_release_declare_lost(tw_engine *engine, tw_session *session, uint64_t end);

/* The session after the one being released, or null. */
TW_INLINE tw_session *tw_release_successor(const tw_engine *engine) {
    uint64_t age = tw_engine_newest(engine)->ordinal - engine->releasing->ordinal;
    return age ? engine->live.by_age[age - 1] : NULL;
}

TW_INLINE bool tw_release_holds_part_of(const tw_engine *engine, const tw_session *session) {
    return tw_hold_count(&engine->hold) &&
           tw_hold_lowest(&engine->hold)->session == session->ordinal;
}

/* Whether a heartbeat has told of numbers that the session being released has yet to deliver. */
TW_INLINE bool tw_release_awaits_tail(const tw_engine *engine) {
    const tw_session *session = engine->releasing;
    return session && session->announced > (session->started ? session->next : session->lowest);
}

/* Gives up waiting in every session up to this one, and closes them. */
void tw_release_through(tw_engine *engine, const tw_session *session);

/* Numbers below this can no longer be delivered. */
TW_INLINE uint64_t tw_release_floor(const tw_engine *engine, const tw_session *session) {
    bool closed = !engine->releasing || session->ordinal < engine->releasing->ordinal;
    return closed ? UINT64_MAX : session->next;
}

#endif
