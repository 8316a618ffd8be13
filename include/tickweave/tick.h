/* One copy of a tick, and how numbers of any spelling become its signature.
 *
 * Everything here is a pure function: any thread may call it at any time. */
#ifndef TICKWEAVE_TICK_H
#define TICKWEAVE_TICK_H

#include "tickweave/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A feed with integer ids, prices and volumes fills the fields directly and leaves `form` 0. Any
 * other goes through tw_tick_set_signature. */
typedef struct tw_tick {
    uint64_t sequence_id;
    int64_t price;
    int64_t volume;
    int64_t receipt_ns;
    uint64_t previous_id; /* read only if `chained` */
    uint32_t series;      /* from tw_arbiter_open_series */
    uint8_t form;         /* how the three numbers are encoded; part of the signature */
    uint8_t region;       /* from tw_arbiter_open_regions */
    uint8_t chained;      /* 1 if the feed names each tick's predecessor */
    uint8_t reserved;
} tw_tick;

typedef enum tw_value_kind {
    TW_VALUE_NONE,
    TW_VALUE_INTEGER,
    TW_VALUE_UNSIGNED,
    TW_VALUE_FLOAT,
    TW_VALUE_TEXT
} tw_value_kind;

/* An id, price, volume or name as the caller has it. */
typedef struct tw_value {
    tw_value_kind kind;
    uint32_t length; /* of the text */
    union {
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
        const char *text;
    } as;
} tw_value;

/* Names the input that a failure is about. */
typedef enum tw_field {
    TW_FIELD_REGION,
    TW_FIELD_SYMBOL,
    TW_FIELD_SEQUENCE_ID,
    TW_FIELD_PRICE,
    TW_FIELD_VOLUME,
    TW_FIELD_RECEIPT,
    TW_FIELD_STREAM,
    TW_FIELD_CHANNEL,
    TW_FIELD_SESSION,
    TW_FIELD_PREVIOUS_ID,
    TW_FIELD_COUNT
} tw_field;

/* Sets `sequence_id`, `price`, `volume` and `form`, so that equal values give equal signatures:
 * 150, 150.0 and "150.00" are one price. A float that is a whole number below 2^63 stands for
 * that integer, and any other for the shortest decimal that reads back as it. What does not fit
 * 64 bits is kept as a 128-bit digest. On failure `*culprit` names the field. */
tw_status tw_tick_set_signature(tw_tick *tick, const tw_value *sequence_id, const tw_value *price,
                                const tw_value *volume, tw_field *culprit);

/* Sets `previous_id` and `chained`. None keeps the +1 rule; a negative id starts a new chain. */
tw_status tw_tick_set_previous_id(tw_tick *tick, const tw_value *previous_id);

#ifdef __cplusplus
}
#endif
#endif
