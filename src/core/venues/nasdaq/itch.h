/* What the files of Nasdaq's folder share. */
#ifndef TW_VENUES_NASDAQ_ITCH_H
#define TW_VENUES_NASDAQ_ITCH_H

#include "transport/moldudp64.h"
#include "venues/venue.h"

/* A stock locate code. All zeros is one that has not been seen. */
typedef struct tw_locate {
    uint64_t stock;
    uint32_t symbol_after; /* its symbol's index + 1 */
} tw_locate;

/* A message that gave a known locate code another stock. */
typedef struct tw_renaming {
    uint64_t seq, stock;
    tw_locate *locate, before;
} tw_renaming;

typedef struct tw_itch_state {
    tw_locate locates[UINT16_MAX + 1];
    tw_renaming renamings[16]; /* a ring of the latest */
    uint64_t renaming_count;
} tw_itch_state;

tw_decode_message tw_itch_decode;
tw_decode_run tw_itch_decode_packet, tw_itch_decode_to_columns, tw_itch_decode_to_books,
    tw_itch_decode_file, tw_itch_decode_file_to_columns;
const char *tw_itch_begin_packet(tw_decoding *decoding, const uint8_t *packet, const uint8_t *end);
bool tw_itch_is_readable(const uint8_t *packet, size_t length);

/* The length of a message of this type, or 0 if the type is unknown. */
size_t tw_itch_length(uint8_t type);

/* A message's time, in nanoseconds since midnight. */
TW_INLINE int64_t tw_itch_timestamp(const uint8_t *message) {
    return (int64_t)(tw_load_be64(message + 3) & UINT64_C(0xffffffffffff));
}

/* The last midnight in New York. */
int64_t tw_itch_midnight(int64_t time_ns);

/* The time of a timestamp that is not near the last, or TW_NULL if it is impossible. */
int64_t tw_itch_time_slowly(tw_decoding *decoding, int64_t timestamp);

#endif
