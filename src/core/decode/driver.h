/* The decode driver: takes one channel's packets through its venue's decoder, for files and for
 * live feeds alike. It decides which messages leave a gap, which rows follow a gap, and whether a
 * session was seen to end. Its owner makes the gap rows, and takes the other rows. One thread at a
 * time. */
#ifndef TW_DECODE_DRIVER_H
#define TW_DECODE_DRIVER_H

#include "channel/engine.h"
#include "venues/venue.h"

/* Where rows stay in one stage, the owner must empty it once it has more than this many. No message
 * makes more rows than the stage then has room for. */
#define TW_ROWS_BEFORE_HANDING_ON 500

typedef struct tw_driver_sink {
    /* These numbers could not be read, so they are a gap. `what` names the message or the packet.
     */
    void (*refuse)(void *context, tw_gap numbers, const char *what, const char *cause);
    /* A message has been decoded or ignored. This is called for each one that is ignored, while an
     * event is awaited, and when the stage must be emptied. It may be called for others too. */
    void (*follow)(void *context, tw_decoded outcome);
    void *context;
} tw_driver_sink;

/* To start one, zero it and set the first two fields. */
typedef struct tw_driver {
    const tw_venue *venue;
    tw_driver_sink sink;
    uint32_t pause_at; /* these two are the channel's copies of those in tw_decoding */
    uint16_t next_flags;
    bool awaits_event;                  /* the owner clears it once it has what it needs */
    bool has_ended;                     /* the latest rows were those of a session's last message */
    uint64_t unreadable_end;            /* the number after the last that could not be read */
    uint64_t ignored_from, ignored_end; /* the last run of messages that were skipped as harmless */
    uint64_t skipped;                   /* messages that were unknown or ignored */
} tw_driver;

/* Makes the driver call `follow` for every message from now on. */
TW_INLINE void tw_driver_await_event(tw_driver *driver) {
    driver->awaits_event = true;
    driver->pause_at = 0;
}

/* The next message that makes rows will flag them AFTER_GAP. */
TW_INLINE void tw_driver_note_gap(tw_driver *driver) {
    driver->next_flags = TW_FLAG(AFTER_GAP);
    driver->has_ended = false;
    driver->pause_at = 0;
}

TW_INLINE void tw_driver_open_session(tw_driver *driver) {
    driver->ignored_end = driver->unreadable_end = 0;
}

/* These two are the rare parts of the functions below. The second returns false if a file's run has
 * failed. */
void tw_driver_refuse_packet(tw_driver *driver, tw_decoding *decoding, uint64_t count,
                             const char *foreign_feed);
bool tw_driver_review_message(tw_driver *driver, tw_decoding *decoding, const tw_cursor *cursor);

/* Points the cursor at a packet's messages. Returns false if the whole packet has been refused. */
TW_INLINE bool tw_driver_begin_packet(tw_driver *driver, tw_decoding *decoding,
                                      const tw_delivery *delivery, int64_t now_ns,
                                      tw_cursor *cursor) {
    const tw_venue *venue = driver->venue;
    cursor->at = delivery->bytes + venue->framing->header_size;
    cursor->end = delivery->bytes + delivery->length;
    tw_begin_rows(decoding, delivery->first, delivery->ts_recv, now_ns);
    const char *foreign_feed =
        venue->begin_packet ? venue->begin_packet(decoding, delivery->bytes, cursor->end) : NULL;
    if (TW_LIKELY(!foreign_feed && cursor->at < cursor->end))
        return true;
    tw_driver_refuse_packet(driver, decoding, delivery->count, foreign_feed);
    return false;
}

/* Decodes the cursor's messages with one of the venue's runs. */
TW_INLINE void tw_drive(tw_driver *driver, tw_decoding *decoding, tw_decode_run *run,
                        tw_cursor *cursor) {
    do {
        decoding->next_flags = driver->next_flags;
        decoding->pause_at = driver->pause_at;
    } while (TW_UNLIKELY(run(decoding, cursor)) &&
             tw_driver_review_message(driver, decoding, cursor));
}

#endif
