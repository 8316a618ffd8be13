/* The feed: raw frames or UDP payloads go in by the burst, and each gets a verdict.
 *
 * By default the first copy of each number wins at once, whatever holes lie before it. With
 * `in_order`, each channel's engine also holds what is early and releases it in order to a sink.
 *
 * Threads. One thread at a time may bring a given line of a given channel; different lines and
 * channels may be brought at once. Nothing here allocates, reads a clock or calls the system,
 * except that a thread which finds a lock held by a descheduled thread sleeps instead of spinning.
 */
#ifndef TICKWEAVE_FEED_H
#define TICKWEAVE_FEED_H

#include "tickweave/base.h"
#include "tickweave/tracker.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_FEED_MAX_CHANNELS 1024
#define TW_FEED_MAX_LINES 8
#define TW_FEED_MAX_BURST (1 << 24)
#define TW_FEED_MAX_HOLD_PACKETS 10000000
#define TW_FEED_MAX_HOLD_BYTES (UINT64_C(1) << 34)

/* A burst's verdicts need this much more room than it has packets; see tw_feed_burst. */
#define TW_FEED_SPARE_VERDICTS 512

/* As a frame's line: whichever line of the channel has the frame's destination. */
#define TW_LINE_BY_ADDRESS 255

typedef struct tw_feed tw_feed;

typedef struct tw_feed_channel {
    const char *protocol; /* one of those that docs/feed.md lists */
    uint32_t line_count;
    /* The unit or channel id in its packets' headers, for channels that share a destination. With
     * 0, the channel keeps to the one that its lines agree on, for as long as that one is alive. */
    uint32_t stream;
    /* Each line's "233.252.0.1:31001" or "[ff3e::1]:31001". If no channel has any, a frame's
     * channel and line are those that the caller gives. */
    const char *destinations[TW_FEED_MAX_LINES];
} tw_feed_channel;

/* A zero takes the default. Nothing in it need outlive tw_feed_init. */
typedef struct tw_feed_config {
    const tw_feed_channel *channels;
    uint32_t channel_count;
    uint32_t window;   /* 16,384; as in tw_sequence_config */
    uint32_t max_gaps; /* 4,096; likewise */
    bool in_order;
    int64_t silence_threshold_ns; /* 5 seconds */
    /* With `in_order`, a hole is declared lost when any of these passes. */
    int64_t hold_ns;       /* 10 milliseconds */
    uint32_t hold_packets; /* 4,096 */
    uint64_t hold_bytes;   /* 1,536 for each of `hold_packets` */
} tw_feed_config;

/* Says what is wrong with a configuration, and in which channel: `channel_count` if in none.
 * `channel` may be null. These two are pure functions. */
tw_status tw_feed_check(const tw_feed_config *config, uint32_t *channel);

/* The bytes a feed needs, or 0 if tw_feed_check refuses it. */
size_t tw_feed_size(const tw_feed_config *config);

/* Builds a feed in `memory`, which need not be zeroed. To destroy it, free the memory. Parts of it
 * are first touched when a hole or a session needs them: to take no page fault then, pass memory
 * that is already resident. */
tw_status tw_feed_init(void *memory, size_t size, const tw_feed_config *config, tw_feed **feed);

/* ---- Bursts ---- */

typedef enum tw_feed_layer {
    TW_FEED_ETHERNET, /* with any VLAN tags, IPv4 or IPv6; padding and trailers are ignored */
    TW_FEED_PAYLOAD   /* the bytes after the UDP header, exactly */
} tw_feed_layer;

typedef struct tw_feed_packet {
    const void *bytes; /* at any alignment */
    int64_t ts_recv;
    uint32_t length;
    uint16_t channel; /* an index into the configuration; not read if the destination tells */
    uint8_t line;
    uint8_t reserved;
} tw_feed_packet;

typedef enum tw_feed_status {
    /* It has new numbers. */
    TW_FEED_IN_ORDER,  /* the next ones */
    TW_FEED_AFTER_GAP, /* leaving some missing below them */
    TW_FEED_LATE_FILL, /* they were missing */
    /* It has none. */
    TW_FEED_DUPLICATE,
    TW_FEED_TOO_OLD, /* behind the window and in no open gap; in order, given up already */
    TW_FEED_HEARTBEAT,
    TW_FEED_UNSEQUENCED,
    TW_FEED_SET_ASIDE, /* in order only: its number is in doubt, and the sink gets it if it holds */
    /* It is refused, and counted. */
    TW_FEED_NOT_UDP,
    TW_FEED_FRAGMENT,
    TW_FEED_CUT_SHORT,  /* the frame ends before its headers say, or they are impossible */
    TW_FEED_NO_CHANNEL, /* no channel has its destination and stream */
    TW_FEED_MALFORMED,  /* it is no packet of its channel's protocol */
    TW_FEED_INVALID,    /* null bytes, a negative time, or no such channel or line */
    TW_FEED_NO_ROOM,    /* it might need more spare verdicts than were left; bring it again */
    TW_FEED_CONFLICT, /* an earlier copy of its numbers had other bytes, and may be the wrong one */
    TW_FEED_STATUS_COUNT
} tw_feed_status;

/* Offsets count from the packet's `bytes`. */
typedef struct tw_feed_verdict {
    uint64_t first;   /* the first new number; with none, the packet's own */
    uint32_t index;   /* of its packet in the burst */
    uint32_t session; /* rises each time the channel's numbering starts again */
    uint32_t payload_offset;
    uint32_t message_offset; /* of number `first` */
    uint16_t payload_length;
    uint16_t count; /* how many numbers from `first` are new: unless in order, use them */
    uint16_t channel;
    uint8_t line;
    uint8_t status;
} tw_feed_verdict;

/* A valid packet of the channel's protocol that holds only new numbers. */
typedef struct tw_feed_delivery {
    const uint8_t *bytes; /* valid until the callback returns */
    uint64_t first;
    int64_t ts_recv;
    uint32_t length, count;
    uint32_t session;
    uint16_t channel;
} tw_feed_delivery;

/* Any may be null. They run on the calling thread with the channel's lock held, so a channel's
 * calls never overlap. They may call only tw_feed_read_*. */
typedef struct tw_feed_sink {
    void (*deliver)(void *context, const tw_feed_delivery *delivery);
    void (*gap)(void *context, uint16_t channel, uint32_t session, const tw_gap *gap);
    void *context;
    /* These numbers were delivered, but another copy has other bytes, and nothing shows which is
     * true. If it is null, `gap` is called instead. */
    void (*conflict)(void *context, uint16_t channel, uint32_t session, const tw_gap *numbers);
} tw_feed_sink;

/* Judges `count` packets, and returns how many verdicts it wrote. Verdict i is for packet i. A
 * packet whose new numbers form several runs gets one more for each further run, after all of
 * those; so `room` must be at least count + TW_FEED_SPARE_VERDICTS. `sink` must be given for an
 * in-order feed, whose data comes only through it, and for no other.
 *
 * A bad array or sink returns TW_TOO_SMALL, TW_MISALIGNED or TW_INVALID_ARGUMENT, and is counted;
 * no packet is judged.
 *
 * A packet that follows the last on its line is judged lock-free, as by tw_sequence_claim. Any
 * other takes a short lock of its channel. An in-order feed takes that lock once for each run of a
 * channel's packets. */
int tw_feed_burst(tw_feed *feed, tw_feed_layer layer, const tw_feed_packet *packets, size_t count,
                  tw_feed_verdict *verdicts, size_t room, const tw_feed_sink *sink);

/* Lets time pass for an in-order feed, so that a hole on a quiet channel is given up. Use the clock
 * of `ts_recv`. Any thread; locks each channel that is waiting for something. */
tw_status tw_feed_poll(tw_feed *feed, int64_t now_ns, const tw_feed_sink *sink);

/* The input of an in-order feed has ended: releases all that is held, and declares every hole.
 * Numbers of the same sessions are TW_FEED_TOO_OLD from then on. Any thread; locks. */
tw_status tw_feed_finish(tw_feed *feed, const tw_feed_sink *sink);

/* ---- Health ----
 *
 * Any thread may read at any time. The reads take no lock, write nothing shared, and so delay no
 * burst. Figures may trail the feed by the bursts in progress. */

/* Counts other than `packets` and `heartbeats` are of numbers. */
typedef struct tw_feed_line_health {
    tw_region_status status; /* active only while it makes progress */
    int64_t last_receipt_ns; /* TW_NO_TIME if it has brought nothing */
    uint64_t packets, heartbeats;
    uint64_t received, wins;
    uint64_t missed; /* brought by another line, and not yet by this one */
    /* How far its stamps led the runner-up's: for one number in 64 or, in order, for all. */
    tw_durations lead;
} tw_feed_line_health;

typedef struct tw_feed_channel_health {
    uint64_t sessions;
    uint64_t unique;
    uint64_t missing;  /* now in a hole or, in order, declared lost */
    uint64_t held;     /* packets that wait to be released in order */
    uint64_t too_old;  /* numbers refused as TW_FEED_TOO_OLD */
    uint64_t rejected; /* jumps and restarts found to be corrupt */
    uint32_t line_count;
    uint64_t conflicts; /* numbers that came with different bytes, as far as they are compared */
} tw_feed_channel_health;

typedef struct tw_feed_counters {
    uint64_t refused[TW_FEED_STATUS_COUNT]; /* packets, by status, from TW_FEED_NOT_UDP on */
    uint64_t refused_bursts;
} tw_feed_counters;

tw_status tw_feed_read_channel(const tw_feed *feed, uint32_t channel,
                               tw_feed_channel_health *health);
tw_status tw_feed_read_line(const tw_feed *feed, uint32_t channel, uint32_t line, int64_t now_ns,
                            tw_feed_line_health *health);
tw_status tw_feed_read_counters(const tw_feed *feed, tw_feed_counters *counters);

/* Lists the open holes in a channel's last eight sessions, with the session of each, oldest first.
 * Returns how many there are, which may be more than `capacity`. Either array may be null. An
 * in-order feed has none: its gaps go to the sink. Any thread; takes the channel's lock. */
size_t tw_feed_gaps(tw_feed *feed, uint32_t channel, tw_gap *gaps, uint32_t *sessions,
                    size_t capacity);

#ifdef __cplusplus
}
#endif
#endif
