/* A venue's row: all that the rest of the library knows of it. Each venue's folder defines one, and
 * registry.h lists them. A field that is left out means that the venue has no such thing. */
#ifndef TW_VENUES_VENUE_H
#define TW_VENUES_VENUE_H

#include "venues/recovery.h"

typedef enum tw_book_kind {
    TW_NO_BOOKS,
    /* A book row gives the size at one price, and a quote row replaces the whole book. The last row
     * of each event has the flag END_OF_EVENT. */
    TW_BOOKS_BY_PRICE,
    /* The levels are the sums of the orders. See order_rows.h. */
    TW_BOOKS_BY_ORDER,
    /* Instruments go by id, and number their own updates. A row names a level by its place, or else
     * carries a whole order. The feed must number packets. */
    TW_BOOKS_BY_LEVEL
} tw_book_kind;

/* How many of a line's messages look like the venue's own, and how many do not. */
typedef struct tw_message_tally {
    uint32_t own, other;
} tw_message_tally;

/* A file of one day's messages, with no packets. */
typedef struct tw_file_format {
    /* When it ends or fails, it leaves the cursor at the first message that it has not decoded.
     * When it pauses after a message that it did not decode, the blank row has the time of the
     * event before. The output of the second may be TW_TO_COLUMNS. */
    tw_decode_run *decode, *decode_to_columns;
    size_t (*message_length)(uint8_t type); /* 0 if the type is unknown */
} tw_file_format;

/* The venue's own defaults for the settings of tw_handler_config, and its limits on them. */
typedef struct tw_venue_settings {
    int64_t hole_wait_ns, reply_timeout_ns, silence_ns;
    uint32_t attempts, request_size;
    uint64_t longest_replay;
    uint32_t largest_request, longest_user, longest_password;
} tw_venue_settings;

typedef struct tw_venue {
    const char *protocol; /* the name by which users choose it */
    const char *folder;   /* its package in tickweave._venues, if it has a decoder */
    const char *mic;      /* four letters, by which the relay knows it too */
    const tw_framing *framing;
    /* Other feeds may share the framing. This is given a line's first packets in turn, and returns
     * what the feed is if it is not the venue's. */
    const char *(*find_foreign_feed)(const tw_packet *packet, tw_message_tally *tally);
    /* Our own relay carries other venues' rows, and is not looked for in captures. */
    bool is_relay;

    /* ---- Decoding. A venue with no `decode` can only be arbitrated. ---- */

    tw_decode_run *decode;
    /* Optional: the same decoder, with the outputs TW_TO_COLUMNS and TW_TO_BOOKS. */
    tw_decode_run *decode_to_columns, *decode_to_books;
    /* Optional, and called before each packet's messages are decoded. It may prefetch. It returns
     * what the feed is, if the header shows that the messages are not the venue's. */
    const char *(*begin_packet)(tw_decoding *decoding, const uint8_t *packet, const uint8_t *end);
    /* The message that starts at this place in a parsed packet. The next one starts at its end. */
    tw_bytes (*message_at)(const uint8_t *at);
    /* Optional: whether a packet's own bytes show that every message can be decoded. */
    bool (*is_readable)(const uint8_t *packet, size_t length);
    /* The time of the first event among a packet's messages, or TW_NULL. */
    int64_t (*first_time)(const uint8_t *at, const uint8_t *end);
    /* For a venue whose messages give only the time of day: the last midnight by its clock. Then
     * `first_time` counts from midnight too. */
    int64_t (*midnight)(int64_t time_ns);
    /* Optional: the trade date that a packet's messages state, in days since 1970, or 0. */
    uint16_t (*stated_date)(const uint8_t *at, const uint8_t *end);
    /* Decodes one message alone. Only TW_BOOKS_BY_LEVEL and a `snapshot_server` need it. */
    tw_decode_message *decode_message;
    const tw_file_format *file;
    /* Its decoder calls tw_end_session when the numbering is reset, not when a day ends. */
    bool has_no_end_of_day;

    /* The decoder's private state is zeros when each session starts. A handler also gives it
     * `state_size_per_symbol` for each of max_symbols, after that, and zeroes those only once. */
    size_t state_size, state_size_per_symbol;
    /* Optional: forgets what the state learnt from these numbers, which are in conflict. Returns
     * whether the rows of other messages may have been made from that. */
    bool (*forget_conflict)(void *state, uint64_t first, uint64_t last);
    /* Needed if the state holds symbols' indexes: replaces each with what `visit` returns. */
    void (*visit_symbols)(tw_decoding *decoding, tw_symbol_visitor *visit, uint32_t *numbers);

    /* ---- Books and recovery ---- */

    tw_book_kind books;
    bool needs_display_factor; /* its prices mean nothing without their instrument's definition */
    /* The type of a message that is ignored, and that leaves the books by order out of date. */
    uint16_t restates_orders;
    /* With no `replay`, a gap is asked for with the framing's `write_request`, if there is one. */
    const tw_replay_server *replay;
    uint16_t request_flags; /* they are added to the count of such a request */
    bool replies_once;      /* such a request brings one datagram, however many it asks for */
    const tw_snapshot_server *snapshot_server;
    const tw_loops *loops;
    tw_venue_settings settings;
} tw_venue;

/* A bit for each tw_origin that a handler of this venue can use. */
uint32_t tw_venue_origins(const tw_venue *venue);

TW_INLINE bool tw_venue_decodes_captures(const tw_venue *venue) {
    return venue->decode && !venue->is_relay;
}

TW_INLINE int64_t tw_venue_first_time(const tw_venue *venue, const uint8_t *packet, size_t length) {
    size_t header_size = venue->framing->header_size;
    return venue->first_time && length > header_size
               ? venue->first_time(packet + header_size, packet + length)
               : TW_NULL;
}

#endif
