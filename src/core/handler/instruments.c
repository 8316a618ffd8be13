/* Instrument recovery: from the cache at start-up, and otherwise from the definition loop.
 * What one turn of the loop loses is taken from the next.
 *
 * The loop's total counts messages. It includes the week's changes and deletions, in no order, so
 * one id can have several, of which the latest holds. */
#include "handler/state.h"
#include "recovery/cache_file.h"

enum {
    FEWEST_SLOTS = 1024
};

static void keep_bytes(tw_handler *handler, const void *bytes, size_t length) {
    tw_vector *file = &handler->instruments.file;
    if (!length)
        return;
    void *room = file->count + length <= TW_MOST_CACHE_BYTES
                     ? tw_vector_extend(file, &handler->config.allocator, 1, length)
                     : NULL;
    if (room)
        memcpy(room, bytes, length);
    else
        tw_fail(handler, "the definitions take more than 1 GiB, or more memory than there is");
}

/* ---- The messages seen so far: an open-addressed set of hashes, in which 0 is an empty slot ----
 */

static uint64_t *find_slot(const tw_vector *seen, uint64_t hash) {
    uint64_t *slots = seen->items;
    size_t index = hash >> 1;
    while (slots[index &= seen->count - 1] && slots[index] != hash)
        index++;
    return &slots[index];
}

static bool make_room(tw_handler *handler) {
    tw_vector *seen = &handler->instruments.seen, larger = {0};
    size_t count = tw_max(2 * seen->count, FEWEST_SLOTS);
    if (2 * (size_t)handler->instruments.defined < seen->count)
        return true;
    if (!tw_vector_extend(&larger, &handler->config.allocator, sizeof(uint64_t), count))
        return false;
    memset(larger.items, 0, count * sizeof(uint64_t));
    for (size_t index = 0; index < seen->count; index++) {
        uint64_t hash = ((uint64_t *)seen->items)[index];
        if (hash)
            *find_slot(&larger, hash) = hash;
    }
    tw_vector_release(seen, &handler->config.allocator);
    *seen = larger;
    return true;
}

/* Returns whether the message is new. */
static bool count_message(tw_handler *handler, const tw_definition *definition) {
    if (!make_room(handler)) {
        tw_fail(handler, "%s", tw_status_text(TW_NO_MEMORY));
        return false;
    }
    uint64_t hash = definition->identity | 1;
    uint64_t *slot = find_slot(&handler->instruments.seen, hash);
    bool is_new = *slot == 0;
    *slot = hash;
    handler->instruments.defined += is_new;
    return is_new;
}

static void forget_messages(tw_handler *handler) {
    tw_vector_release(&handler->instruments.seen, &handler->config.allocator);
    handler->instruments.id++;
    handler->instruments.defined = 0;
}

/* ---- Taking definitions ---- */

static void start_counting(tw_handler *handler, uint32_t total) {
    tw_instrument_attempt *attempt = &handler->instruments;
    forget_messages(handler);
    attempt->total = total;
    attempt->file.count = 0;
    keep_bytes(handler, (uint8_t[TW_CACHE_HEADER_SIZE]){0}, TW_CACHE_HEADER_SIZE);
}

void tw_instruments_begin(tw_handler *handler) {
    tw_instrument_attempt *attempt = &handler->instruments;
    attempt->reads_cache = tw_handler_has(handler, TW_FROM_CACHE) && !attempt->has_tried_cache;
    attempt->has_tried_cache = true;
    attempt->disagreements = 0;
    handler->progress_ns = handler->now_ns;
    handler->timeout_ns = handler->now_ns + handler->config.recovery_timeout_ns;
    tw_open_origin(handler, attempt->reads_cache ? TW_FROM_CACHE : TW_FROM_DEFINITIONS, 0);
}

/* Returns whether it is new in this count, and was read or is out of date. */
static bool define(tw_handler *handler, tw_bytes message, const tw_definition *definition,
                   int64_t ts_recv) {
    tw_instrument *instrument =
        tw_instruments_open(&handler->decoding.instruments, definition->instrument_id);
    uint64_t time_ns = definition->time_ns;
    if (!count_message(handler, definition))
        return false;
    if (instrument && instrument->defined_in == handler->instruments.id &&
        time_ns < instrument->defined_ns)
        return true;
    tw_records_begin_aside(handler, 0, ts_recv);
    tw_decoded outcome =
        handler->venue.decode_message(&handler->decoding, message.start, message.length);
    const char *failure = tw_records_take_failure(handler);
    if (failure || outcome != TW_DECODED) {
        tw_fail(handler, "%s", failure ? failure : "a definition is too short");
        return false;
    }
    instrument->defined_in = handler->instruments.id;
    instrument->defined_ns = time_ns;
    tw_follow_rows(handler);
    tw_hand_on(handler);
    return true;
}

/* When the total changes, so has the list, and the count starts again. */
void tw_instruments_take_loop(tw_handler *handler, const tw_packet *packet, int64_t ts_recv) {
    const uint8_t *end = packet->bytes + packet->length;
    tw_definition definition;
    for (const uint8_t *at = packet->bytes + handler->venue.framing->header_size; at < end;) {
        tw_bytes message = handler->venue.message_at(at);
        at = message.start + message.length;
        if (!handler->venue.loops->read_definition(message, &definition) ||
            definition.total - 1 >= UINT32_MAX - 1)
            continue;
        if (handler->instrument_need.not_before_ns == TW_NEVER)
            handler->instrument_need.not_before_ns = 0;
        if (handler->phase != TW_PHASE_INSTRUMENT_RECOVERY)
            return;
        if (definition.total != handler->instruments.total)
            start_counting(handler, definition.total);
        if (define(handler, message, &definition, ts_recv)) {
            keep_bytes(handler, message.start, message.length);
            handler->progress_ns = handler->now_ns;
        }
        tw_extend_timeout(handler);
    }
}

/* The count starts again, so that the true definitions replace any wrong one. */
void tw_instruments_distrust(tw_handler *handler) {
    handler->instruments.total = 0;
    if (++handler->instruments.disagreements >= handler->config.attempts)
        tw_fail(handler, "the two lines' copies of the definitions keep differing");
}

void tw_instruments_take_cache(tw_handler *handler, tw_bytes bytes) {
    keep_bytes(handler, bytes.start, bytes.length);
}

static void succeed(tw_handler *handler, const char *origin) {
    tw_instrument_attempt *attempt = &handler->instruments;
    tw_vector_release(&attempt->file, &handler->config.allocator);
    tw_vector_release(&attempt->seen, &handler->config.allocator);
    attempt->total = 0;
    handler->instrument_need = (tw_need){0};
    tw_close_origin(handler, TW_FROM_DEFINITIONS);
    tw_move(handler, TW_ON_LAST_ATTEMPT_OVER, TW_RECOVERY_SUCCEEDED, "%u definitions, from the %s",
            attempt->defined, origin);
}

/* With no loop, definitions can still come on the incremental feed. */
static void fall_back(tw_handler *handler, tw_recovery_result result, const char *cause) {
    bool has_loop = handler->instrument_need.is_wanted =
        tw_handler_has(handler, TW_FROM_DEFINITIONS);
    tw_vector_release(&handler->instruments.file, &handler->config.allocator);
    tw_move(handler, has_loop ? TW_ON_ANOTHER_ATTEMPT : TW_ON_LAST_ATTEMPT_OVER, result,
            "the cache is not used: %s", cause);
}

static void use_cache(tw_handler *handler) {
    tw_bytes file = {handler->instruments.file.items, handler->instruments.file.count};
    int64_t saved_ns;
    const char *fault = tw_cache_check(file, handler->config.venue_channel, &saved_ns);
    if (fault) {
        fall_back(handler, TW_RECOVERY_FAILED, fault);
        return;
    }
    if (tw_handler_has(handler, TW_FROM_DEFINITIONS) &&
        handler->now_ns - handler->clock_steps_ns - saved_ns > handler->config.cache_age_ns) {
        fall_back(handler, TW_RECOVERY_INCOMPLETE, "it is too old");
        return;
    }
    forget_messages(handler);
    for (size_t at = TW_CACHE_HEADER_SIZE; at < file.length; at += tw_load_le16(file.start + at)) {
        tw_bytes message = {file.start + at, tw_load_le16(file.start + at)};
        tw_definition definition;
        if (handler->venue.loops->read_definition(message, &definition))
            define(handler, message, &definition, TW_NULL);
    }
    if (handler->failure[0])
        fall_back(handler, TW_RECOVERY_FAILED, handler->failure);
    else
        succeed(handler, "cache");
}

static bool review_cache(tw_handler *handler) {
    if (handler->failure[0])
        fall_back(handler, TW_RECOVERY_INCOMPLETE, handler->failure);
    else if (handler->instruments.has_ended)
        use_cache(handler);
    else if (tw_has_come(handler, handler->timeout_ns))
        fall_back(handler, TW_RECOVERY_INCOMPLETE, "it did not come in time");
    else
        return false;
    return true;
}

bool tw_instruments_review(tw_handler *handler) {
    tw_instrument_attempt *attempt = &handler->instruments;
    if (attempt->reads_cache)
        return review_cache(handler);
    if (!tw_handler_has(handler, TW_FROM_DEFINITIONS)) {
        fall_back(handler, TW_RECOVERY_INCOMPLETE, "its reading was interrupted");
        return true;
    }
    if (handler->failure[0])
        attempt->total = 0;
    if (attempt->total == 0 || attempt->defined < attempt->total)
        return tw_put_off_if_failed(handler, &handler->instrument_need);
    if (tw_twins_are_awaited(handler))
        return false;
    if (tw_handler_has(handler, TW_FROM_CACHE)) {
        tw_cache_seal(attempt->file.items, attempt->file.count, handler->config.venue_channel,
                      handler->now_ns - handler->clock_steps_ns);
        tw_send(handler, TW_REQUEST_SAVE, TW_FROM_CACHE, 0, attempt->file.items,
                attempt->file.count);
    }
    succeed(handler, "loop");
    return true;
}
