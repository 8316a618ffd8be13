#include "decode/driver.h"

#include <stdio.h>

void tw_driver_lay_out(tw_driver *driver, tw_layout *layout) {
    driver->landmarks = tw_layout_take(layout, TW_LANDMARKS, sizeof *driver->landmarks);
    if (driver->venue->books == TW_BOOKS_BY_ORDER)
        driver->order_log = tw_layout_take(layout, 1, sizeof *driver->order_log);
    if (driver->venue->books == TW_BOOKS_BY_LEVEL)
        driver->definition_log = tw_layout_take(layout, 1, sizeof *driver->definition_log);
}

void tw_driver_open_session(tw_driver *driver) {
    driver->ignored_end = driver->unreadable_end = driver->landmark_count = 0;
    if (driver->order_log)
        memset(driver->order_log, 0, offsetof(tw_order_log, uses));
    if (driver->definition_log)
        driver->definition_log->count = 0;
}

/* ---- Gaps ---- */

tw_row tw_driver_gap_row(const tw_driver *driver, tw_gap numbers, tw_gap_reason reason) {
    const tw_row *place = driver->place;
    return (tw_row){.ts_event = driver->event_ns,
                    .ts_recv = numbers.ts_recv,
                    .seq = numbers.first,
                    .session = place->session,
                    .symbol = TW_NO_SYMBOL,
                    .channel = place->channel,
                    .event = (uint8_t)reason,
                    .kind = TW_ROW_GAP,
                    .span = {numbers.last, .ts_event_end = TW_NULL, .day = place->span.day}};
}

/* Times that are a little out of order are usual between instruments. */
void tw_driver_give_gap(tw_driver *driver, tw_row *gap, int64_t end_ns) {
    int64_t start_ns = gap->ts_event;
    bool is_swapped = end_ns > 0 && start_ns > end_ns && start_ns - end_ns <= TW_SECOND_NS;
    gap->ts_event = is_swapped ? end_ns : start_ns;
    gap->span.ts_event_end = is_swapped ? start_ns : end_ns;
    driver->sink.take_gap(driver->sink.context, gap);
}

void tw_driver_close_gap(tw_driver *driver, int64_t next_event_ns) {
    if (!driver->has_gap)
        return;
    driver->has_gap = false;
    tw_driver_give_gap(driver, &driver->gap, next_event_ns);
}

void tw_driver_open_gap(tw_driver *driver, tw_gap numbers, tw_gap_reason reason) {
    tw_driver_close_gap(driver, TW_NULL);
    driver->gap = tw_driver_gap_row(driver, numbers, reason);
    driver->has_gap = true;
    driver->next_flags = TW_FLAG(AFTER_GAP);
    driver->has_ended = false;
    driver->pause_at = 0;
}

/* A definition may bear the time of its last change, which can be long before the gap. */
static bool ends_gap(const tw_driver *driver, const tw_row *message) {
    const tw_loops *loops = driver->venue->loops;
    return message->ts_event != TW_NULL && !(message->ts_event < driver->gap.ts_event && loops &&
                                             loops->is_definition(message->message_type));
}

/* ---- Messages ---- */

static tw_numbering_unit unit_of(const tw_driver *driver) {
    return driver->venue->framing->length_width ? TW_NUMBERS_MESSAGES : TW_NUMBERS_PACKETS;
}

/* Unknown messages just before one that cannot be read are probably as foreign as it is, however
 * harmless they seemed. So the gap starts with them.
 *
 * The message's own time cannot be trusted, so the gap starts at the end of the packet before. In a
 * file with no packets, it starts at the event before. */
static void refuse(tw_driver *driver, tw_row *blank, uint64_t last, const char *what,
                   const char *cause) {
    uint64_t first = driver->ignored_end == blank->seq ? driver->ignored_from : blank->seq;
    tw_gap numbers = {first, last, blank->ts_recv};
    tw_row *gap = &driver->gap;
    if (blank->ts_recv == TW_NULL && blank->ts_event != TW_NULL)
        driver->event_ns = blank->ts_event;
    blank->ts_event = TW_NULL;
    if (driver->has_gap && gap->event == TW_GAP_UNREADABLE &&
        gap->session == driver->place->session && gap->span.day == driver->place->span.day &&
        gap->span.last + 1 >= first)
        gap->span.last = last;
    else
        tw_driver_open_gap(driver, numbers, TW_GAP_UNREADABLE);
    driver->sink.refuse(driver->sink.context, numbers, what, cause);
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
        if (driver->has_gap && cursor->outcome == TW_DECODED && ends_gap(driver, &decoding->blank))
            tw_driver_close_gap(driver, decoding->blank.ts_event);
        driver->sink.follow(driver->sink.context, cursor->outcome);
    }
    decoding->ends_session = false;
    tw_end_message(decoding, unit_of(driver));
    bool watches_next =
        driver->awaits_event || driver->has_gap || driver->next_flags || driver->has_ended;
    driver->pause_at = watches_next           ? 0
                       : decoding->stage_mask ? UINT32_MAX
                                              : TW_ROWS_BEFORE_HANDING_ON + 1;
    return true;
}
