/* The relay's messages, which travel in MoldUDP64 packets. docs/relay.md gives their layout.
 *
 * They are little-endian. A later version may lengthen a message or add a type, and no more. */
#ifndef TW_VENUES_RELAY_WIRE_H
#define TW_VENUES_RELAY_WIRE_H

#include <stddef.h>

#include "tickweave/row.h"

enum {
    TW_RELAY_TRADE = 'T',
    TW_RELAY_QUOTE = 'Q',
    TW_RELAY_SYMBOL = 'S',
    TW_RELAY_GAP = 'G',
    TW_RELAY_CLOCK = 'K',
    TW_RELAY_DOUBT = 'D',

    /* A clock row's `status.code`. A doubt's is its type. */
    TW_RELAY_TICK = 'T',
    TW_RELAY_CHECKPOINT = 'K',

    /* A re-request's count, if it is this plus 1 to TW_RELAY_LONGEST_TRAIN, asks for that many
     * messages in as many packets as they take. */
    TW_RELAY_TRAIN = 0x8000,
    TW_RELAY_LONGEST_TRAIN = 1000,

    TW_RELAY_LONGEST_NAME = 32,
    TW_RELAY_MOST_SOURCES = 64,
    TW_RELAY_OTHER_VENUE = 3,
    TW_RELAY_VENUE_BITS = 2 /* of `source`, a tw_protocol; the loader's channel is above them */
};

/* A gap's row has this as its `level`. */
typedef enum tw_relay_gap_scope {
    TW_RELAY_GAP_OF_ALL,
    TW_RELAY_GAP_OF_ONE_SYMBOL,
    TW_RELAY_GAP_AGAIN /* its source's last gap, now that its end is known */
} tw_relay_gap_scope;

typedef struct tw_relay_message {
    uint8_t type, source;
    union {
        struct {
            uint8_t action, side;
        };
        struct {
            uint8_t is_stale, is_checkpoint;
        };
        struct {
            uint8_t gap_reason, gap_scope;
        };
        uint8_t name_length;
    };
    uint32_t symbol;
    int64_t ts_event, ts_recv;
    union {
        struct {
            int64_t price, size;
            uint64_t id;
            uint32_t conditions;
            int32_t order_count;
        } trade;
        struct {
            int64_t bid_price, bid_size, ask_price, ask_size;
        } quote;
        struct {
            double display_factor;
            char name[TW_RELAY_LONGEST_NAME];
        } definition;
        int64_t ts_event_end;
    };
} tw_relay_message;

enum {
    TW_RELAY_CLOCK_SIZE = offsetof(tw_relay_message, trade),
    TW_RELAY_GAP_SIZE = TW_RELAY_CLOCK_SIZE + 8,
    TW_RELAY_SYMBOL_SIZE = offsetof(tw_relay_message, definition.name), /* and then the name */
    TW_RELAY_TICK_SIZE = TW_RELAY_CLOCK_SIZE + 32                       /* a trade or a quote */
};
_Static_assert(TW_RELAY_CLOCK_SIZE == 24 && sizeof(tw_relay_message) == 64, "the wire's layout");

#endif
