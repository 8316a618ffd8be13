/* Cuts a TCP stream into frames that follow a two-byte length, wherever its pieces are split. */
#ifndef TW_TRANSPORT_STREAM_H
#define TW_TRANSPORT_STREAM_H

#include "base/bytes.h"
#include "tickweave/base.h"

/* Set `used` to 0 for each new connection. */
typedef struct tw_stream {
    size_t used;
    uint8_t bytes[2 + UINT16_MAX];
} tw_stream;

/* Takes from `piece` until a frame is whole, and returns false if it runs out first. The frame
 * lasts until the next call. */
bool tw_stream_take(tw_stream *stream, tw_bytes *piece, bool is_big_endian, tw_bytes *frame);

#endif
