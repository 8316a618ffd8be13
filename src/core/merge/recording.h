/* Writes the lines of a recording of frames, which are "SECONDS.NANOSECONDS: FRAME". */
#ifndef TW_MERGE_RECORDING_H
#define TW_MERGE_RECORDING_H

#include <stdbool.h>

#include "base/bytes.h"

enum {
    TW_RECORDING_LINE_OVERHEAD = sizeof "0123456789.123456789: \n" - 1
};

TW_INLINE void tw_recording_write_digits(char *digits, uint32_t number, size_t width) {
    for (; width > 0; number /= 10)
        digits[--width] = (char)('0' + number % 10);
}

/* Whether the frame can stand in a line as it is: JSON by its first byte, in printable ASCII. */
static inline bool tw_recording_is_plain(const char *frame, size_t length) {
    uint8_t has_other = 0;
    for (size_t index = 0; index < length; index++)
        has_other |= (int8_t)frame[index] < ' ';
    return !has_other && length > 0 && (frame[0] == '{' || frame[0] == '[');
}

/* Lines that wait to be written, in the caller's memory. */
typedef struct tw_recording {
    char *lines;
    size_t room, used, count;
    int64_t first_ns; /* the receipt of the first line */
} tw_recording;

/* The frame has no line end. Returns false, having done nothing, if there is no room for it. */
static inline bool tw_recording_append(tw_recording *recording, int64_t ts_recv, const char *frame,
                                       size_t length) {
    if (recording->used + length + TW_RECORDING_LINE_OVERHEAD > recording->room)
        return false;
    char *line = recording->lines + recording->used;
    recording->used += length + TW_RECORDING_LINE_OVERHEAD;
    if (recording->count++ == 0)
        recording->first_ns = ts_recv;
    tw_recording_write_digits(line, (uint32_t)(ts_recv / TW_SECOND_NS), 10);
    line[10] = '.';
    tw_recording_write_digits(line + 11, (uint32_t)(ts_recv % TW_SECOND_NS), 9);
    memcpy(line + 20, ": ", 2);
    memcpy(line + 22, frame, length);
    line[22 + length] = '\n';
    return true;
}

#endif
