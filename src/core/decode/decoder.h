/* The decoder: the channel engine's packets and gaps go in, in order, and rows come out.
 *
 * It keeps each channel's session and trade date, and accounts for every number: what a session
 * brought on a day goes out as an extent row. One thread at a time. */
#ifndef TW_DECODE_DECODER_H
#define TW_DECODE_DECODER_H

#include "channel/engine.h"
#include "venues/decoding.h"

#define TW_DECODER_CHANNELS 1024
#define TW_MOST_LIVE_ORDERS 100000000
#define TW_MOST_INSTRUMENTS 8000000

/* A trade date, and the times that belong to it. */
typedef struct tw_day {
    int64_t number; /* of days since 1970 */
    int64_t start_ns, end_ns;
    int64_t midnight_ns; /* by the venue's clock */
} tw_day;

/* Each returns false to stop the run. */
typedef struct tw_decoder_sink {
    tw_take_rows *take;
    /* Sets the row's `channel` and `session`, by the caller's own lists of names. */
    bool (*open_session)(void *context, uint32_t channel, const char *label, tw_row *row);
    /* All rows and counts so far belong to the day before. */
    bool (*open_day)(void *context, tw_protocol protocol, int64_t time_ns, tw_day *day);
    void *context;
} tw_decoder_sink;

typedef struct tw_decoder_channel {
    char label[TW_SESSION_LABEL_SIZE]; /* empty until it has a session */
    uint32_t era;
    int64_t last_event_ns;
    bool has_extent, has_gap, has_locates;
    tw_row extent; /* it holds the codes of the channel and the session too */
    tw_row gap;    /* waits for the time of the next event */
} tw_decoder_channel;

typedef struct tw_decoder {
    tw_decoding decoding;
    tw_decoder_sink sink;
    tw_day day;
    /* Messages by type. The caller reads and clears them as it likes. */
    uint64_t counts[TW_OUTCOMES][TW_MESSAGE_TYPES];
    uint32_t channel_count;
    tw_decoder_channel *channels;
    tw_locate *locates;
} tw_decoder;

/* The memory must be zeros. Most of it is never touched. */
size_t tw_decoder_size(void);
tw_decoder *tw_decoder_init(void *memory, tw_decoder_sink sink, int price_decimals);

TW_INLINE bool tw_decoder_reads(tw_protocol protocol) {
    return protocol == TW_PROTOCOL_MDP3 || protocol == TW_PROTOCOL_MOLDUDP64 ||
           protocol == TW_PROTOCOL_IEX_TP;
}

/* These return the status of the run, which stays failed once it has. */
tw_status tw_decoder_packet(tw_decoder *decoder, uint32_t channel, tw_protocol protocol,
                            const tw_delivery *delivery);
tw_status tw_decoder_gap(tw_decoder *decoder, uint32_t channel, tw_protocol protocol,
                         const char *session, tw_gap gap);

/* Decodes the whole messages in a piece of an ITCH BinaryFILE of the day that holds `time_ns`.
 * `*seq` is the number of the next, and `*used` returns the bytes taken. */
tw_status tw_decoder_binary_file(tw_decoder *decoder, const char *session, int64_t time_ns,
                                 const uint8_t *bytes, size_t length, uint64_t *seq, size_t *used);

/* Hands on all that is left, and forgets the channels. The instruments stay. */
tw_status tw_decoder_finish(tw_decoder *decoder);

#endif
