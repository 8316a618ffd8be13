/* The decoder of files: the channel engine's packets and gaps go in, in order, and rows come out.
 *
 * It keeps each channel's session and trade date, and accounts for every number: what a session
 * brought on a day goes out as an extent row, and what is in doubt as a gap row. An extent's
 * `ts_recv` and `ts_proc` are the times of its first and last packets. Its `event` is 1 if nothing
 * more is to come in its session. One thread at a time, but for tw_decode_block.
 *
 *   decoder.c    gives packets and pieces of files to the driver, and accounts for their numbers
 *   backlog.c    gathers packets in blocks, for a second thread to decode
 *   dating.c     decides which trade date a packet belongs to
 *   sessions.c   sessions, extents, and the days of gaps
 *   in_order.c   gives rows in the order of their feed, for a replay
 *   tables.c     gives the tables their memory */
#ifndef TW_DECODE_DECODER_H
#define TW_DECODE_DECODER_H

#include "decode/driver.h"

#define TW_DECODER_CHANNELS 1024
#define TW_MOST_LIVE_ORDERS 100000000
#define TW_MOST_INSTRUMENTS 8000000

/* A trade date, and the times that belong to it. A date that the user gave starts at 0. */
typedef struct tw_day {
    int64_t number; /* of days since 1970 */
    int64_t start_ns, end_ns;
    int64_t midnight_ns; /* by the venue's clock */
    /* Between these times the date is settled. Outside them, the feed may state another. */
    int64_t regular_start_ns, regular_end_ns;
} tw_day;

/* A backlog of two such blocks fits one huge page. */
#define TW_MOST_BLOCK_BYTES ((1 << 20) - 1024)

/* Copies of packets that have yet to be decoded. */
typedef struct tw_packet_block {
    _Alignas(TW_ALIGNMENT) uint8_t bytes[TW_MOST_BLOCK_BYTES];
    size_t used;
} tw_packet_block;

/* One block is filled while the other is decoded. Only the thread that fills them uses this. */
typedef struct tw_backlog {
    tw_packet_block blocks[2];
    size_t block_size; /* at most TW_MOST_BLOCK_BYTES. With 0, each packet is decoded at once */
    uint32_t filling;
    bool is_open, has_handed_over;
} tw_backlog;

/* Each returns false to stop the run. */
typedef struct tw_decoder_sink {
    tw_take_rows *take;
    tw_take_book_columns *take_book_columns;
    /* Sets the row's `channel` and `session`, by the caller's own lists of names. */
    bool (*open_session)(void *context, uint32_t channel, const char *label, tw_row *row);
    /* All rows and counts so far belong to the day before. `stated` is the trade date that the
     * packet states, in days since 1970, or 0. */
    bool (*open_day)(void *context, int64_t time_ns, uint16_t stated, tw_day *day);
    /* Needed only with a backlog. It waits until the block before has been decoded. Then, unless
     * the run has failed or `block` is null, it has another thread call tw_decode_block. */
    bool (*hand_over)(void *context, tw_packet_block *block);
    void *context;
} tw_decoder_sink;

/* What the caller knows of the end of a channel's input. */
typedef enum tw_ending {
    TW_ENDING_UNKNOWN,
    TW_ENDING_BROKEN, /* something more was sent, but it is cut short or damaged */
    TW_ENDING_MARKED  /* the file marks the end of the session */
} tw_ending;

typedef struct tw_decoder_session {
    /* It is empty if there is none. Both threads read it, so it has its own cache lines. */
    _Alignas(TW_ALIGNMENT) char label[TW_SESSION_LABEL_SIZE];
    _Alignas(TW_ALIGNMENT) uint32_t session_serial;
    int64_t day;    /* of its latest extent */
    bool has_ended; /* the driver's, while this is the previous session */
    uint16_t scope; /* in the order table */
    void *state;    /* the venue's own */
} tw_decoder_session;

typedef struct tw_decoder_channel {
    tw_driver driver;
    struct tw_decoder *decoder;
    /* The engine may go back to the previous session, so that one's orders are kept too. */
    tw_decoder_session session, previous;
    tw_ending ending;
    int64_t last_packet_ns;
    uint64_t end_announced_at; /* the number in the latest end-of-session packet */
    bool carries_market;       /* it is not a loop of definitions or snapshots */
    bool has_extent, has_late_join, has_conflict;
    tw_row extent; /* it holds the codes of the channel and the session too */
    tw_row late_join, conflict;
    uint64_t conflict_count;
} tw_decoder_channel;

/* A packet whose time would turn the date, and which waits for the next to bear that out. */
typedef struct tw_undated_packet {
    tw_decoder_channel *channel; /* null if there is none */
    tw_delivery delivery;
    char label[TW_SESSION_LABEL_SIZE];
    uint8_t bytes[TW_MAX_DATAGRAM];
} tw_undated_packet;

typedef struct tw_decoder {
    tw_backlog backlog; /* first, so that it can be given a huge page */
    tw_decoding decoding;
    tw_decoder_sink sink;
    tw_allocator allocator, order_allocator;
    tw_day day;
    uint16_t stated_date; /* the one with which `day` was opened */
    int64_t last_packet_ns, latest_day_start_ns;
    tw_orders orders;
    void *order_memory, *instrument_memory;
    int64_t room; /* this many more bytes of messages cannot fill a table */
    uint32_t channel_count;
    bool keeps_order;
    uint32_t given_sessions[TW_DECODER_CHANNELS]; /* of each channel's last row, plus 1 */
    tw_decoder_channel channels[TW_DECODER_CHANNELS];
    tw_undated_packet undated;
} tw_decoder;

/* The decoder must be zeros. Its tables come from the allocator, and grow with the input. The order
 * table has an allocator of its own, since it alone is dense enough to gain from huge pages at any
 * size. */
tw_status tw_decoder_init(tw_decoder *decoder, tw_decoder_sink sink, tw_allocator allocator,
                          tw_allocator order_allocator, int price_decimals);

/* From now on the sink's `take` is given rows of all kinds together, with gaps and notes and with
 * no extents. A cut whose input is not broken has `span.silent` set. */
void tw_decoder_keep_order(tw_decoder *decoder);
void tw_decoder_destroy(tw_decoder *decoder);

/* These return the status of the run, which stays failed once it has. */
tw_status tw_decoder_packet(tw_decoder *decoder, uint32_t channel, const tw_venue *venue,
                            const tw_delivery *delivery);
tw_status tw_decoder_gap(tw_decoder *decoder, uint32_t channel, const tw_venue *venue,
                         const char *session, tw_gap gap);
tw_status tw_decoder_conflict(tw_decoder *decoder, uint32_t channel, const tw_conflict *conflict);

/* As tw_decoder_packet, but the packet may wait in the backlog, and a failure may be returned late.
 * Catch up before any other use of the decoder; gaps and conflicts do so themselves. */
tw_status tw_decoder_queue_packet(tw_decoder *decoder, uint32_t channel, const tw_venue *venue,
                                  const tw_delivery *delivery);
tw_status tw_decoder_catch_up(tw_decoder *decoder);

/* Decodes and empties a block that was handed over. It never calls the sink's `open_session`. */
void tw_decode_block(tw_decoder *decoder, tw_packet_block *block);

/* Decodes the whole messages in a piece of a venue's own file, of the day that holds `time_ns`.
 * `*seq` is the number of the next, and `*used` returns the bytes taken. It uses channel 0. */
tw_status tw_decoder_binary_file(tw_decoder *decoder, const tw_venue *venue, const char *session,
                                 int64_t time_ns, const uint8_t *bytes, size_t length,
                                 uint64_t *seq, size_t *used);

/* Decodes the packet that waits for its date, if one does, without waiting for the next. */
void tw_decoder_settle_undated(tw_decoder *decoder);

/* Hands on all that is left, and forgets the channels. The instruments stay. Set each channel's
 * `ending` first.
 *
 * A session that was not seen to end leaves a `cut` gap, whose `span.missing` is 1 if its input is
 * broken. Its `ts_recv`, like that of a `restart` gap, is when the session's last packet came. */
tw_status tw_decoder_finish(tw_decoder *decoder);

/* ---- Between the decoder's own files ---- */

TW_INLINE bool tw_decoder_is_in_day(const tw_decoder *decoder, int64_t time_ns) {
    return time_ns >= decoder->day.start_ns && time_ns < decoder->day.end_ns;
}

TW_INLINE bool tw_decoder_is_in_regular_session(const tw_decoder *decoder, int64_t time_ns) {
    return time_ns >= decoder->day.regular_start_ns && time_ns < decoder->day.regular_end_ns;
}

/* Returns 0 if the packet does not give a sending time. */
TW_INLINE int64_t tw_sent_ns(const tw_venue *venue, const tw_delivery *delivery) {
    uint64_t sent_ns = tw_send_time(venue->framing, delivery->bytes);
    return sent_ns < INT64_MAX / 2 ? (int64_t)sent_ns : 0;
}

/* The sending time decides the day where there is one, so that all lines agree on it. */
TW_INLINE int64_t tw_claimed_ns(const tw_venue *venue, const tw_delivery *delivery) {
    int64_t sent_ns = tw_sent_ns(venue, delivery);
    return sent_ns ? sent_ns : delivery->ts_recv;
}

/* Decodes a packet as one of the day that holds `time_ns`. */
void tw_decode_dated(tw_decoder *decoder, tw_decoder_channel *channel, const tw_delivery *delivery,
                     int64_t time_ns);

/* Decodes a packet that may be of another day than the last, now or when the next one comes. */
void tw_decode_undated(tw_decoder *decoder, tw_decoder_channel *channel,
                       const tw_delivery *delivery);

/* These return false if the run has failed. */
bool tw_decoder_open_session(tw_decoder *decoder, tw_decoder_channel *channel, const char *label);
bool tw_decoder_equip_channel(tw_decoder *decoder, tw_decoder_channel *channel);
bool tw_decoder_make_room(tw_decoder *decoder, size_t length);

void tw_decoder_open_day(tw_decoder *decoder, int64_t time_ns, uint16_t stated);
void tw_decoder_open_extent(tw_decoder *decoder, tw_decoder_channel *channel, uint64_t first,
                            int64_t time_ns);

/* These are for a decoder that keeps the feed's order. */
void tw_give_staged_rows(tw_decoder_channel *channel);
void tw_give_gap_in_order(tw_decoder_channel *channel, const tw_row *gap);
void tw_give_stale_note(tw_decoder_channel *channel, tw_view_kind view);
void tw_forget_given_definitions(tw_decoder *decoder);
void tw_follow_in_order(tw_decoder_channel *channel, tw_decoded outcome);

/* What the channel's driver reports goes to sessions.c. */
tw_driver_sink tw_decoder_driver_sink(tw_decoder_channel *channel);

#endif
