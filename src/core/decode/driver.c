#include "decode/driver.h"

#include <stdio.h>

static tw_numbering_unit unit_of(const tw_driver *driver) {
    return driver->venue->framing->length_width ? TW_NUMBERS_MESSAGES : TW_NUMBERS_PACKETS;
}

/* Unknown messages just before one that cannot be read are probably as foreign as it is, however
 * harmless they seemed. So the gap starts with them. */
static void refuse(tw_driver *driver, const tw_row *blank, uint64_t last, const char *what,
                   const char *cause) {
    uint64_t first = driver->ignored_end == blank->seq ? driver->ignored_from : blank->seq;
    driver->sink.refuse(driver->sink.context, (tw_gap){first, last, blank->ts_recv}, what, cause);
    driver->unreadable_end = last + 1;
}

void tw_driver_refuse_packet(tw_driver *driver, tw_decoding *decoding, uint64_t count,
                             const char *foreign_feed) {
    uint64_t last = decoding->blank.seq + count - 1;
    if (foreign_feed)
        refuse(driver, &decoding->blank, last, "this feed is not decoded", foreign_feed);
    else
        refuse(driver, &decoding->blank, last, "a packet is cut short", "it holds no message");
    decoding->blank.seq += count;
    decoding->silent += count;
}

static void refuse_message(tw_driver *driver, tw_row *blank, const char *cause) {
    unsigned type = blank->message_type;
    char what[32] = "the relay";
    if (type >= TW_TEMPLATE_BASE)
        snprintf(what, sizeof what, "template %u", type - TW_TEMPLATE_BASE);
    else if (!driver->venue->is_relay)
        snprintf(what, sizeof what, type > ' ' && type <= '~' ? "type '%c'" : "type 0x%02x", type);
    blank->flags = 0; /* what the message said of its event's end is not believed */
    refuse(driver, blank, blank->seq, what, cause);
}

/* A numbered message that directly follows an unreadable one is not trusted to be harmless. */
static bool may_ignore(tw_driver *driver, uint64_t seq) {
    if (unit_of(driver) == TW_NUMBERS_PACKETS)
        return true;
    if (seq == driver->unreadable_end)
        return false;
    driver->ignored_from = driver->ignored_end == seq ? driver->ignored_from : seq;
    driver->ignored_end = seq + 1;
    return true;
}

/* Returns why the message leaves a gap, or null. One of an unknown type may be a trade. */
static const char *find_fault(tw_driver *driver, tw_decoding *decoding, const tw_cursor *cursor) {
    const char *failure = tw_decoding_take_failure(decoding, cursor->rows);
    if (failure || cursor->outcome == TW_DECODED)
        return failure;
    if (cursor->outcome == TW_IGNORED)
        return may_ignore(driver, decoding->blank.seq) ? NULL : TW_NOT_KNOWN;
    return decoding->fault ? decoding->fault : TW_WRONG_LENGTH;
}

/* A file can be read again with other settings, so a value that does not fit fails its run. A live
 * feed must go on, so there the message is a gap. */
bool tw_driver_review_message(tw_driver *driver, tw_decoding *decoding, const tw_cursor *cursor) {
    bool is_live = !decoding->take;
    decoding->counts[cursor->outcome][decoding->blank.message_type]++;
    driver->skipped += cursor->outcome == TW_UNKNOWN_TYPE || cursor->outcome == TW_IGNORED;
    if (!is_live && decoding->status != TW_OK)
        return false;
    const char *fault = find_fault(driver, decoding, cursor);
    if (fault) {
        refuse_message(driver, &decoding->blank, fault);
    } else {
        if (cursor->rows) {
            driver->next_flags = 0;
            driver->has_ended = decoding->ends_session;
        }
        driver->sink.follow(driver->sink.context, cursor->outcome);
    }
    decoding->ends_session = false;
    tw_end_message(decoding, unit_of(driver));
    bool watches_next = driver->awaits_event || driver->next_flags || driver->has_ended;
    driver->pause_at = watches_next ? 0 : is_live ? TW_ROWS_BEFORE_HANDING_ON + 1 : UINT32_MAX;
    return true;
}
