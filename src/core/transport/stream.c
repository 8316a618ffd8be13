#include "transport/stream.h"

static bool fill_to(tw_stream *stream, tw_bytes *piece, size_t size) {
    size_t taken = tw_min(size - tw_min(size, stream->used), piece->length);
    memcpy(stream->bytes + stream->used, piece->start, taken);
    stream->used += taken;
    *piece = (tw_bytes){piece->start + taken, piece->length - taken};
    return stream->used >= size;
}

bool tw_stream_take(tw_stream *stream, tw_bytes *piece, bool is_big_endian, tw_bytes *frame) {
    if (!fill_to(stream, piece, 2))
        return false;
    size_t length = is_big_endian ? tw_load_be16(stream->bytes) : tw_load_le16(stream->bytes);
    if (!fill_to(stream, piece, 2 + length))
        return false;
    *frame = (tw_bytes){stream->bytes + 2, length};
    stream->used = 0;
    return true;
}
