/* The inside of a tw_feed, and the steps that a burst takes through it:
 *
 *   check.c     checks a configuration
 *   setup.c     lays it out
 *   unpack.h    from a frame to its channel, line and packet
 *   burst.c     first copy wins: the quick way, for a packet that follows the last on its line
 *   streak.c    the quickest, for more packets like that one
 *   grants.c    asks the tracker for a run of such packets at once, and writes their verdicts
 *   slow_way.c  any other packet, under the channel's lock. It uses the next six:
 *   choice.c    which session the packet is in
 *   sessions.c      opens, confirms and ends sessions
 *   courses.c   follows each line through each session
 *   reach.c     takes back the hole before a step ahead that turns out to be false
 *   splits.c    leaves out the holes of a session that false copies have split in two
 *   copies.c    compares the packet with earlier copies
 *   lead.c      samples how far the lines lead one another
 *   in_order.c  drives the channel engine instead of all those
 *   clock.c     keeps its time steady
 *   health.c    reads the counters */
#ifndef TW_FEED_STATE_H
#define TW_FEED_STATE_H

#include "base/address.h"
#include "channel/placement.h"
#include "tickweave/feed.h"
#include "tracker/window.h"

#define TW_LEAD_SAMPLES 256
#define TW_NUMBERS_PER_SAMPLE 64

#define TW_COPIES_REMEMBERED 256

/* One past the last number of a packet, and when it was sent, or 0 if it does not say. */
typedef struct tw_mark {
    uint64_t end, send_ns;
    uint64_t received; /* how many numbers its line had brought by then, in any session */
} tw_mark;

/* What one line has brought to one session. */
typedef struct tw_course {
    uint64_t packets;
    int64_t joined_ns;
    tw_mark top;  /* its highest packet */
    bool is_idle; /* that was a heartbeat */
    tw_mark latest;
    uint64_t lowest, skipped; /* `skipped` counts numbers that it stepped over and may yet bring */

    /* Its latest step ahead, which may be false. Its first packet counts as one. */
    tw_mark before;
    uint64_t step_to;
    uint64_t packets_before, since_step;
    uint64_t quick_from; /* the line's count of packets when the quick way opened, or 0 */

    uint64_t reach;                /* as much of `top` as is believed */
    uint32_t denials, own_denials; /* of `reach` by other lines, and of `top` by its own */
} tw_course;

typedef struct tw_copy {
    uint64_t number;
    uint32_t checksum;
} tw_copy;

typedef enum tw_feed_session_state {
    TW_FEED_SESSION_UNUSED,
    TW_FEED_SESSION_TENTATIVE,
    TW_FEED_SESSION_LIVE,
    TW_FEED_SESSION_CLOSED
} tw_feed_session_state;

/* A session of a first-copy channel. */
typedef struct tw_feed_session {
    tw_sequence *sequence;   /* never written again, so health may read it */
    _Atomic bool is_counted; /* it is live, so its figures are not in the channel's totals */
    _Atomic uint64_t samples[TW_LEAD_SAMPLES]; /* who first brought a sampled number, and when */
    _Atomic uint64_t true_end;   /* nothing from here on is missing, whatever has been granted */
    _Atomic uint64_t true_start; /* nor is anything below here, which came in an earlier session */
    _Atomic uint64_t inherited;  /* how many numbers that leaves out */
    uint64_t ordinal;            /* how many the channel had opened before it */

    /* The channel's lock guards the rest, which starts as zeros. */
    tw_feed_session_state state;
    tw_words id;
    uint64_t stream;
    uint64_t lowest, first_send_ns;
    uint8_t opener;             /* the line that brought its first packet */
    int64_t opened_ns, left_ns; /* the stamps of that packet, and of the line's last before it */
    uint32_t contradictions;    /* packets that the opener has since brought to other sessions */
    tw_course courses[TW_FEED_MAX_LINES];
    tw_copy copies[TW_COPIES_REMEMBERED];
    tw_ledger ledger;
} tw_feed_session;

typedef struct tw_line_tally {
    uint64_t packets, heartbeats, received, wins, distinct;
    int64_t last_receipt_ns;
} tw_line_tally;

/* All but `shown` and `lead` belongs to the thread that is bringing the line. */
typedef struct tw_feed_line {
    /* The quick way is open to a packet numbered `due`, with this id, while the channel's
     * `generation` is this one. A `due` of 0 closes it. */
    _Alignas(TW_ALIGNMENT) uint64_t due;
    uint64_t wrapped; /* what to add to the numbers on the wire */
    tw_words id;
    uint64_t generation;
    tw_feed_session *session; /* written under the lock, and not reused while a line points to it */
    tw_sequence *sequence;
    uint64_t top_send_ns;   /* of the last packet to take the quick way */
    uint64_t quick_packets; /* since the session last heard of this line's progress */
    tw_line_tally tally;
    uint64_t unclaimed; /* numbers in the open run, which it wins if the run is granted */
    tw_mark unbroken;   /* its numbers have followed one another since here; guarded by the lock */
    struct tw_feed_lane *lane;
    const tw_framing *framing;
    tw_histogram *lead;
    uint16_t channel;
    uint8_t index;

    /* A copy of the tally for health, on a cache line that the next packet does not need. */
    struct {
        _Alignas(TW_ALIGNMENT) tw_counter packets;
        tw_counter heartbeats, received, wins, distinct;
        _Atomic int64_t last_receipt_ns;
        /* If its last packet was stamped `stalled_at_ns`, it last made progress at `alive_ns`. The
         * quick way, where every packet is progress, need not keep these. */
        _Atomic int64_t stalled_at_ns, alive_ns;
    } shown;
} tw_feed_line;

/* An in-order channel's clock, which is made from stamps that cannot all be trusted.
 *
 * Each line stamps its own packets, and polls bring times too. Any of those clocks may be stepped,
 * or give one wild stamp. So each source has an offset that keeps it in step with the channel's
 * clock, and a step neither stops the timers nor cuts a wait short. */
/* The source after the lines. */
#define TW_CLOCK_OF_POLLS TW_FEED_MAX_LINES

typedef struct tw_feed_clock {
    uint64_t offsets[TW_CLOCK_OF_POLLS + 1]; /* added to a source's stamps, modulo 2^64 */
    bool has_ignored_jump; /* the last jump forward was ignored, so the next is not */
    bool is_time_unknown;  /* of the stepped source's last packet */
    uint8_t stepped_source;
    uint8_t readings_to_settle; /* until it is 0, each must go to tw_feed_clock_follow_jump */
    /* The time of the last poll before the first packet. It is read and written without the lock,
     * and relaxed, since nothing else depends on it. */
    _Atomic int64_t early_poll_ns;
} tw_feed_clock;

/* With `may_ignore`, a first jump forward is taken for a step of that source's clock. */
int64_t tw_feed_clock_follow_jump(tw_feed_clock *clock, uint32_t source, int64_t stamp_ns,
                                  int64_t now_ns, bool may_ignore);

/* One channel. */
typedef struct tw_feed_lane {
    _Alignas(TW_ALIGNMENT) tw_counter generation; /* changed under the lock */
    _Atomic uint32_t stream;
    bool has_given_stream; /* otherwise `stream` is the one that it follows for now */
    uint32_t line_count;
    const tw_framing *framing;
    tw_feed_line *lines;
    tw_feed_session *session_slots;
    uint32_t session_count;
    tw_engine *engine; /* null unless in order */

    _Alignas(TW_ALIGNMENT) tw_lock lock; /* guards the rest; the atomics may be read without */
    tw_feed_session *live[TW_LIVE_SESSIONS + 1]; /* the newest first, and ended by a null */
    uint64_t sessions_opened;
    uint32_t slow_packets_due; /* before any line may take the quick way again */
    const tw_feed_sink *sink;  /* of the call in progress */
    _Atomic bool is_waiting;   /* for the time limit, so that a poll has something to do */
    tw_counter sessions, missing, rejected, held, too_old, conflicts;
    tw_feed_clock clock;
} tw_feed_lane;

/* A slot of the table of destinations. One destination has a slot for each line that uses it. */
typedef struct tw_feed_route {
    uint64_t key; /* 0 if the slot is free */
    tw_feed_line *line;
    tw_address address;
} tw_feed_route;

struct tw_feed {
    tw_feed_lane *lanes;
    uint32_t channel_count;
    bool in_order;
    tw_feed_route *routes; /* null if no channel has destinations */
    uint64_t route_mask;
    int64_t silence_threshold_ns;
    _Alignas(TW_ALIGNMENT) tw_counter refused[TW_FEED_STATUS_COUNT];
    tw_counter refused_bursts;
};

/* Numbers that follow on from one another, to be claimed together. */
typedef struct tw_run {
    tw_sequence *sequence; /* null if there are none */
    uint64_t first, end, limit;
    size_t first_index;
} tw_run;

/* A call of tw_feed_burst. */
typedef struct tw_burst {
    tw_feed *feed;
    const tw_feed_packet *packets;
    tw_feed_verdict *verdicts;
    size_t used, room; /* of the verdicts */
    tw_run run;
    tw_feed_lane *lane;  /* the channel of the run, or whose lock is held; and of the lines below */
    uint32_t busy_lines; /* a bit for each line whose tally has changed since it was shown */
} tw_burst;

TW_INLINE tw_burst tw_burst_start(tw_feed *feed, const tw_feed_packet *packets, size_t count,
                                  tw_feed_verdict *verdicts, size_t room) {
    return (tw_burst){feed, packets, verdicts, .used = count, .room = tw_min(room, INT32_MAX)};
}

static inline bool tw_feed_has_destinations(const tw_feed_config *config) {
    return config->channels[0].destinations[0] != NULL;
}

/* Whether any of the `count` numbers from `first` is a multiple of TW_NUMBERS_PER_SAMPLE. */
TW_INLINE bool tw_holds_sampled_number(uint64_t first, uint64_t count) {
    return -first % TW_NUMBERS_PER_SAMPLE < count;
}

/* Never 0. It is exact for IPv4; for IPv6 the address must be compared too. */
TW_INLINE uint64_t tw_route_key(const uint8_t *address, size_t length, uint16_t port) {
    uint64_t word = length == 4 ? tw_load_le32(address) : tw_hash_bytes(address, 16, 0);
    return word << 32 | length << 16 | port;
}

TW_INLINE uint64_t tw_route_slot(uint64_t mask, uint64_t key) {
    return key * TW_HASH_ODD_A >> 44 & mask;
}

TW_INLINE void tw_line_show(tw_feed_line *line) {
    TW_POKE(line->shown.packets, line->tally.packets);
    TW_POKE(line->shown.heartbeats, line->tally.heartbeats);
    TW_POKE(line->shown.received, line->tally.received);
    TW_POKE(line->shown.wins, line->tally.wins);
    TW_POKE(line->shown.distinct, line->tally.distinct);
    TW_POKE(line->shown.last_receipt_ns, line->tally.last_receipt_ns);
}

/* When the line last made progress, given the stamp of its last packet. */
static inline int64_t tw_line_alive_ns(const tw_feed_line *line, int64_t last_ns) {
    return last_ns == TW_PEEK(line->shown.stalled_at_ns) ? TW_PEEK(line->shown.alive_ns) : last_ns;
}

/* Notes that the line's latest packet, stamped `ts_recv`, showed no progress. */
static inline void tw_line_note_stall(tw_feed_line *line, int64_t alive_ns, int64_t ts_recv) {
    TW_POKE(line->shown.alive_ns, alive_ns);
    TW_POKE(line->shown.stalled_at_ns, ts_recv);
}

static inline void tw_feed_refuse(tw_feed *feed, tw_feed_verdict *verdict, tw_feed_status status) {
    verdict->status = (uint8_t)status;
    verdict->count = 0;
    tw_counter_add_shared(&feed->refused[status], 1);
}

/* Claims the open run, if any, for the packets before `end_index`, and shows the busy lines. */
void tw_burst_settle(tw_burst *burst, size_t end_index);

/* Claims one packet by itself. Its verdict holds its own first number, count and offset. */
void tw_burst_claim_alone(tw_burst *burst, tw_feed_line *line, tw_sequence *sequence,
                          tw_feed_verdict *verdict);

/* Compares this copy's stamp with the first copy's, if the packet holds a sampled number. */
void tw_feed_session_sample(tw_feed_session *session, tw_feed_line *line, uint64_t first,
                            uint64_t count, int64_t ts_recv);

/* Any thread may call it. */
uint64_t tw_feed_session_count_missing(const tw_feed_session *session);

/* Judges any packet the slow way. No run may be open. */
void tw_judge_slowly(tw_burst *burst, tw_feed_line *line, tw_packet *packet,
                     tw_feed_verdict *verdict);

/* As tw_feed_burst, for arguments that it has checked. */
int tw_in_order_burst(tw_feed *feed, tw_feed_layer layer, const tw_feed_packet *packets,
                      size_t count, tw_feed_verdict *verdicts, size_t room,
                      const tw_feed_sink *sink);
tw_engine_sink tw_in_order_sink(tw_feed_lane *lane);

#endif
