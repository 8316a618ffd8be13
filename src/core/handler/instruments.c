/* CME's instrument recovery: from the cache at start-up, and otherwise from the definition loop.
 * What one turn of the loop loses is taken from the next. */
#include "handler/state.h"
#include "recovery/cache_file.h"
#include "venues/mdp3/recovery.h"

enum {
    TOTAL_AT = TW_MDP3_MESSAGE_HEADER_SIZE + 1,
    ID_AT = TW_MDP3_MESSAGE_HEADER_SIZE + 55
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

static void start_counting(tw_handler *handler, uint32_t total) {
    tw_instrument_attempt *attempt = &handler->instruments;
    attempt->id++;
    attempt->total = total;
    attempt->defined = 0;
    attempt->file.count = 0;
    keep_bytes(handler, (uint8_t[TW_CACHE_HEADER_SIZE]){0}, TW_CACHE_HEADER_SIZE);
}

void tw_instruments_begin(tw_handler *handler) {
    tw_instrument_attempt *attempt = &handler->instruments;
    attempt->reads_cache = tw_handler_has(handler, TW_FROM_CACHE) && !attempt->has_tried_cache;
    attempt->has_tried_cache = true;
    handler->timeout_ns = handler->now_ns + handler->config.recovery_timeout_ns;
    tw_open_origin(handler, attempt->reads_cache ? TW_FROM_CACHE : TW_FROM_DEFINITIONS, 0);
}

static bool is_definition(const uint8_t *message) {
    return tw_mdp3_is_definition(tw_load_le16(message + 4)) && tw_load_le16(message) >= ID_AT + 4;
}

/* Returns whether it was read, and is the first of its instrument in this count. */
static bool define(tw_handler *handler, const uint8_t *message, int64_t ts_recv) {
    tw_instrument *instrument =
        tw_instruments_open(&handler->decoding.instruments, tw_load_le32(message + ID_AT));
    if (instrument && instrument->defined_in == handler->instruments.id)
        return false;
    tw_records_begin_aside(handler, 0, ts_recv);
    tw_decoded outcome = tw_mdp3_decode(&handler->decoding, message, tw_load_le16(message));
    const char *failure = tw_records_take_failure(handler, 0);
    if (failure || outcome != TW_DECODED) {
        tw_fail(handler, "%s", failure ? failure : "a definition is too short");
        return false;
    }
    instrument->defined_in = handler->instruments.id;
    handler->instruments.defined++;
    tw_follow_rows(handler);
    tw_hand_on(handler);
    return true;
}

/* When the total changes, so has the list, and the count starts again. */
void tw_instruments_take_loop(tw_handler *handler, const tw_packet *packet, int64_t ts_recv) {
    const uint8_t *end = packet->bytes + packet->length;
    for (const uint8_t *at = packet->bytes + TW_MDP3_HEADER_SIZE; at < end;
         at += tw_load_le16(at)) {
        if (!is_definition(at) || tw_load_le32(at + TOTAL_AT) - 1 >= UINT32_MAX - 1)
            continue;
        if (handler->instrument_need.not_before_ns == TW_NEVER)
            handler->instrument_need.not_before_ns = 0;
        if (handler->phase != TW_PHASE_INSTRUMENT_RECOVERY)
            return;
        handler->timeout_ns = handler->now_ns + handler->config.recovery_timeout_ns;
        if (tw_load_le32(at + TOTAL_AT) != handler->instruments.total)
            start_counting(handler, tw_load_le32(at + TOTAL_AT));
        if (define(handler, at, ts_recv))
            keep_bytes(handler, at, tw_load_le16(at));
    }
}

void tw_instruments_take_cache(tw_handler *handler, tw_bytes bytes) {
    keep_bytes(handler, bytes.start, bytes.length);
}

static void succeed(tw_handler *handler, const char *origin) {
    tw_instrument_attempt *attempt = &handler->instruments;
    tw_vector_release(&attempt->file, &handler->config.allocator);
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
    const char *fault = tw_cache_check(file, handler->config.cme_channel, &saved_ns);
    if (fault) {
        fall_back(handler, TW_RECOVERY_FAILED, fault);
        return;
    }
    if (tw_handler_has(handler, TW_FROM_DEFINITIONS) &&
        handler->now_ns - saved_ns > handler->config.cache_age_ns) {
        fall_back(handler, TW_RECOVERY_INCOMPLETE, "it is too old");
        return;
    }
    handler->instruments.id++;
    for (size_t at = TW_CACHE_HEADER_SIZE; at < file.length; at += tw_load_le16(file.start + at))
        if (is_definition(file.start + at))
            define(handler, file.start + at, TW_NULL);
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
    if (tw_handler_has(handler, TW_FROM_CACHE)) {
        tw_cache_seal(attempt->file.items, attempt->file.count, handler->config.cme_channel,
                      handler->now_ns);
        tw_send(handler, TW_REQUEST_SAVE, TW_FROM_CACHE, 0, attempt->file.items,
                attempt->file.count);
    }
    succeed(handler, "loop");
    return true;
}
