/* The inside of a tw_feed, and the steps that a burst takes through it:
 *
 *   check.c     checks a configuration
 *   setup.c     lays it out
 *   unpack.h    from a frame to its channel, line and packet
 *   burst.c     first copy wins: the quick way, for a packet that follows the last on its line
 *   streak.c    the quickest, for more packets like that one
 *   grants.c    asks the tracker for a run of such packets at once, and writes their verdicts
 *   eras.c      the slow way, under the channel's lock: which session any other packet is in
 *   leaps.c     limits the harm of a step ahead that turns out to be false
 *   lead.c      samples how far the lines lead one another
 *   in_order.c  drives the channel engine instead of those six
 *   clock.c     keeps its time steady
 *   health.c    reads the counters */
#ifndef TW_FEED_STATE_H
#define TW_FEED_STATE_H

#include "base/address.h"
#include "channel/placement.h"
#include "feed/clock.h"
#include "sequence/window.h"
#include "tickweave/feed.h"

#define TW_LEAD_SAMPLES 256
#define TW_NUMBERS_PER_SAMPLE 64

#define TW_STEPS_REMEMBERED 16

/* A line's latest step ahead. */
typedef struct tw_line_leap {
    tw_progress before;
    uint64_t to, end; /* the numbers that it stepped to; `to` is 0 if there is no such step */
    uint64_t send_ns;
    uint64_t line_packets;  /* the line's count then */
    uint32_t packets_below; /* that it has brought since */
} tw_line_leap;

typedef struct tw_step {
    uint64_t number;
    uint32_t checksum;
} tw_step;

/* A session of a first-copy channel. */
typedef struct tw_era {
    tw_session session;
    tw_sequence *sequence;   /* the session's, but never written again, so health may read it */
    _Atomic bool is_counted; /* its figures are not yet in the channel's totals of ended sessions */
    _Atomic uint64_t samples[TW_LEAD_SAMPLES]; /* who first brought a sampled number, and when */
    _Atomic uint64_t true_end; /* nothing from here on is missing, whatever has been granted */
    /* The channel's lock guards the rest. */
    bool has_false_leap;
    tw_line_leap leaps[TW_FEED_MAX_LINES];
    tw_step steps[TW_STEPS_REMEMBERED];
    uint64_t step_count;
} tw_era;

/* A line's belief in a session that may be corrupt or old, and so is not yet the channel's. */
typedef struct tw_tentative {
    tw_era *era; /* null if it has none */
    int64_t opened_ns;
    int64_t left_ns;         /* the stamp of its last packet before that */
    uint32_t packets;        /* that it has brought to it */
    uint32_t contradictions; /* packets that it has since brought to other sessions */
    uint64_t next;
} tw_tentative;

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
    tw_era *era; /* written under the lock, and not reused while a line points to it */
    tw_sequence *sequence;
    uint64_t top_first, top_send_ns; /* of the last packet to take the quick way */
    uint64_t quick_packets;          /* since the era last heard of this line's progress */
    tw_line_tally tally;
    uint64_t unclaimed; /* numbers in the open run, which it wins if the run is granted */
    uint64_t step_end;  /* where a packet ended that stepped ahead and awaits a witness, or 0 */
    uint64_t skipped;   /* numbers that it stepped over and may yet bring */
    uint64_t lowest;    /* that it has brought in its session */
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

/* One channel. */
typedef struct tw_feed_lane {
    _Alignas(TW_ALIGNMENT) tw_counter generation; /* changed under the lock */
    _Atomic uint32_t stream;
    bool has_given_stream; /* otherwise `stream` is the one that it follows for now */
    uint32_t line_count;
    tw_feed_line *lines;
    tw_era *eras;
    uint32_t era_count;
    tw_engine *engine; /* null unless in order */

    _Alignas(TW_ALIGNMENT) tw_lock lock; /* guards the rest; the atomics may be read without */
    tw_sessions live;
    tw_tentative tentatives[TW_FEED_MAX_LINES];
    uint64_t eras_opened;
    const tw_feed_sink *sink; /* of the call in progress */
    _Atomic bool is_waiting;  /* for the time limit, so that a poll has something to do */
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
    tw_feed_lane *lane;  /* the channel of the run, and of the lines below */
    uint32_t busy_lines; /* a bit for each line whose tally has changed since it was shown */
} tw_burst;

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

TW_INLINE uint64_t tw_route_slot(const tw_feed *feed, uint64_t key) {
    return key * TW_HASH_ODD_A >> 44 & feed->route_mask;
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
void tw_era_sample(tw_era *era, tw_feed_line *line, uint64_t first, uint64_t count,
                   int64_t ts_recv);

/* These five need the channel's lock. The first returns true if the packet lies below a step that
 * its line took, and so is no restart; it retracts any step that the packet shows to be false. */
bool tw_leaps_explain(tw_feed_line *line, tw_era *era, const tw_arrival *arrival);
void tw_leaps_note(tw_feed_line *line, tw_era *era, const tw_packet *packet);
void tw_leaps_show_end(const tw_feed_lane *lane, tw_era *era, const tw_packet *latest);

/* Whether the line may take the quick way, which keeps no record of its position. */
bool tw_leaps_are_settled(const tw_feed_line *line, const tw_era *era);

/* How many of the packet's numbers are remembered with other bytes. It remembers the lowest. */
uint32_t tw_leaps_count_conflicts(tw_era *era, const tw_framing *framing, const tw_packet *packet);

/* Judges any packet the slow way. No run may be open. */
void tw_eras_judge(tw_burst *burst, tw_feed_line *line, tw_packet *packet,
                   tw_feed_verdict *verdict);

void tw_in_order_burst(tw_burst *burst, tw_feed_layer layer, size_t count,
                       const tw_feed_sink *sink);
tw_engine_sink tw_in_order_sink(tw_feed_lane *lane);

#endif
