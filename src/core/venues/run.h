/* The loop over a packet's messages. Each venue makes a copy of it with its own decoder inlined, so
 * that a packet costs one indirect call. The loop pauses after any message that needs more than its
 * rows, and decode/driver.c then decides what that message means. */
#ifndef TW_VENUES_RUN_H
#define TW_VENUES_RUN_H

#include "venues/decoding.h"

typedef struct tw_cursor {
    const uint8_t *at, *end;
    /* These describe the message after which the run paused. */
    tw_decoded outcome;
    uint32_t rows;
} tw_cursor;

/* Sets the blank row's `ts_event` and `message_type`, and makes the message's rows. */
typedef tw_decoded tw_decode_message(tw_decoding *decoding, const uint8_t *message, size_t length);

/* Decodes messages from the cursor on. Returns true if it has paused, and false at the end. */
typedef bool tw_decode_run(tw_decoding *decoding, tw_cursor *cursor);

/* What the feed's sequence numbers count. */
typedef enum tw_numbering_unit {
    TW_NUMBERS_PACKETS,
    TW_NUMBERS_MESSAGES
} tw_numbering_unit;

TW_INLINE void tw_end_number(tw_decoding *decoding) {
    if (TW_UNLIKELY(decoding->seq_index == 0))
        decoding->silent++;
    decoding->seq_index = 0;
    decoding->blank.seq++;
}

/* Returns the index that the message's first row will have within its number. */
TW_INLINE uint32_t tw_begin_message(tw_decoding *decoding, tw_numbering_unit unit) {
    decoding->blank.flags = decoding->next_flags;
    return unit == TW_NUMBERS_MESSAGES ? 0 : decoding->seq_index;
}

/* A message can end an event and yet make no row. */
TW_INLINE void tw_end_message(tw_decoding *decoding, tw_numbering_unit unit) {
    if (unit == TW_NUMBERS_MESSAGES) {
        tw_end_number(decoding);
    } else if (decoding->blank.flags & TW_FLAG(END_OF_EVENT)) {
        decoding->event++;
        decoding->open_event_row = decoding->staged[0];
    }
}

/* Ends a usual message. Any other is described in the cursor, and then the run must pause. */
TW_INLINE bool tw_must_pause(tw_decoding *decoding, tw_cursor *cursor, tw_numbering_unit unit,
                             uint32_t first_index, tw_decoded outcome) {
    if (TW_UNLIKELY(outcome != TW_DECODED || decoding->staged[0] >= decoding->pause_at)) {
        cursor->outcome = outcome;
        cursor->rows = decoding->seq_index - first_index;
        return true;
    }
    decoding->counts[TW_DECODED][decoding->blank.message_type]++;
    tw_end_message(decoding, unit);
    return false;
}

/* Defines a tw_decode_run from a transport's `message_at` and a tw_decode_message. */
#define TW_DEFINE_RUN(name, unit, message_at, decode)                             \
    bool name(tw_decoding *decoding, tw_cursor *cursor) {                         \
        for (const uint8_t *at = cursor->at, *end = cursor->end; at < end;) {     \
            tw_bytes message = message_at(at);                                    \
            uint32_t first_index = tw_begin_message(decoding, unit);              \
            at = message.start + message.length;                                  \
            if (tw_must_pause(decoding, cursor, unit, first_index,                \
                              decode(decoding, message.start, message.length))) { \
                cursor->at = at;                                                  \
                return true;                                                      \
            }                                                                     \
        }                                                                         \
        if (unit == TW_NUMBERS_PACKETS)                                           \
            tw_end_number(decoding);                                              \
        return false;                                                             \
    }                                                                             \
    tw_decode_run name

#endif
