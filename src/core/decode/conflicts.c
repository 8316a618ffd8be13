/* A conflict comes to light after its messages were decoded, so this looks back for the events on
 * either side of them. Where books are by order, it also follows the orders that they named, since
 * an execution takes its price from its order. */
#include "decode/steps.h"

/* Past these, a search gives up, and all events up to now are in doubt. An end of INT64_MAX stands
 * for the end of the day. */
enum {
    MOST_ORDERS_FOLLOWED = 64,
    MOST_USES_SEARCHED = 8192,
    MOST_QUIET_PACKETS = 16
};

static const tw_landmark *landmark(const tw_decoder_channel *channel, uint64_t place) {
    return &channel->landmarks[place % TW_LANDMARKS];
}

static uint64_t oldest(uint64_t count, uint64_t capacity) {
    return count - tw_min(count, capacity);
}

/* The place of the first remembered packet that starts after the number. */
static uint64_t landmark_after(const tw_decoder_channel *channel, uint64_t number) {
    uint64_t low = oldest(channel->landmark_count, TW_LANDMARKS), high = channel->landmark_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (landmark(channel, middle)->first > number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The time of an event after the packet that holds the number, or TW_NULL if none has come. */
static int64_t event_after(const tw_decoder_channel *channel, uint64_t number) {
    uint64_t next = landmark_after(channel, number), count = channel->landmark_count;
    if (next == count)
        return TW_NULL;
    int64_t own_ns = landmark(channel, next)->event_before_ns;
    for (uint64_t place = next + 1; place < count && place < next + MOST_QUIET_PACKETS; place++)
        if (landmark(channel, place)->event_before_ns != own_ns)
            return landmark(channel, place)->event_before_ns;
    return channel->last_event_ns == own_ns ? TW_NULL : channel->last_event_ns;
}

/* Conflicts that follow one another make one row. A row with no end takes the next event's time. */
static void flag(tw_decoder *decoder, tw_decoder_channel *channel, tw_gap numbers, int64_t end_ns) {
    tw_row *open = &channel->conflict;
    bool is_waiting = open->span.ts_event_end == TW_NULL;
    if (!channel->has_conflict || numbers.first < open->seq ||
        numbers.first > open->span.last + 1) {
        if (is_waiting && end_ns != TW_NULL) /* its own packet's events are all that is known */
            open->span.ts_event_end = channel->last_event_ns;
        tw_decoder_close_span(decoder, TW_ROW_GAP, open, &channel->has_conflict);
        uint64_t next = landmark_after(channel, numbers.first);
        bool is_remembered = next > oldest(channel->landmark_count, TW_LANDMARKS);
        *open = tw_decoder_gap_row(channel, numbers, TW_GAP_CONFLICT);
        open->ts_event = is_remembered ? landmark(channel, next - 1)->event_before_ns : TW_NULL;
        if (next < channel->landmark_count || is_remembered)
            open->span.day = landmark(channel, next - is_remembered)->day;
        channel->has_conflict = true;
    }
    if (numbers.last >= open->span.last && open->span.ts_event_end != INT64_MAX) {
        open->span.ts_event_end = end_ns;
        if (end_ns == TW_NULL)
            tw_driver_await_event(&channel->driver);
    }
    open->span.last = tw_max(open->span.last, numbers.last);
}

/* A wrong definition would misname or misprice every later row of its instrument. */
static bool may_hold_definition(const tw_decoder_channel *channel, tw_gap numbers) {
    uint64_t start = landmark_after(channel, numbers.first),
             end = landmark_after(channel, numbers.last);
    bool is_remembered = start > oldest(channel->landmark_count, TW_LANDMARKS);
    uint64_t before = is_remembered ? landmark(channel, start - 1)->definitions_before : 0;
    return before != (end == channel->landmark_count ? channel->definitions
                                                     : landmark(channel, end)->definitions_before);
}

/* ---- Orders ---- */

static const tw_order_use *use_at(const tw_order_log *log, uint64_t place) {
    return &log->uses[place % TW_LOGGED_USES];
}

static uint64_t first_use_from(const tw_order_log *log, uint64_t number) {
    uint64_t low = oldest(log->count, TW_LOGGED_USES), high = log->count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (use_at(log, middle)->seq >= number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* A forgotten order makes each later message that names it say that its order is unknown. */
static void forget_order(tw_decoder *decoder, const tw_decoder_channel *channel, uint64_t id) {
    uint32_t *link = tw_orders_find(&decoder->orders, channel->session.scope, id);
    if (*link)
        tw_orders_remove(&decoder->orders, link);
}

/* Flags the messages that have already used the orders in doubt, and forgets those orders. */
static void flag_with_orders(tw_decoder *decoder, tw_decoder_channel *channel, tw_gap numbers) {
    tw_order_log *log = channel->order_log;
    log->doubtful_id = log->highest_id;
    uint64_t start = first_use_from(log, numbers.first),
             end = first_use_from(log, numbers.last + 1);
    bool is_forgotten = log->count > TW_LOGGED_USES && start == oldest(log->count, TW_LOGGED_USES);
    for (uint64_t place = start; place < end; place++)
        forget_order(decoder, channel, use_at(log, place)->order_id);
    if (is_forgotten) {
        flag(decoder, channel, numbers, INT64_MAX);
        return;
    }
    if (end > start &&
        (end - start > MOST_ORDERS_FOLLOWED || log->count - end > MOST_USES_SEARCHED)) {
        flag(decoder, channel, numbers, TW_NULL);
        return;
    }
    flag(decoder, channel, numbers, event_after(channel, numbers.last));
    for (uint64_t later = end; later < log->count && end > start; later++) {
        const tw_order_use *use = use_at(log, later);
        for (uint64_t place = start; place < end; place++)
            if (use_at(log, place)->order_id == use->order_id)
                flag(decoder, channel, (tw_gap){use->seq, use->seq, numbers.ts_recv},
                     event_after(channel, use->seq));
    }
}

/* Nothing is remembered of an earlier session but its day, so the whole of that is in doubt. */
static void flag_earlier_session(tw_decoder *decoder, tw_decoder_channel *channel, tw_gap numbers,
                                 const char *label) {
    tw_row row = tw_decoder_gap_row(channel, numbers, TW_GAP_CONFLICT);
    bool is_named = decoder->sink.open_session(
        decoder->sink.context, (uint32_t)(channel - decoder->channels), label, &row);
    if (!is_named)
        tw_decoding_fail(&decoder->decoding, TW_STOPPED, NULL);
    row.ts_event = TW_NULL;
    row.span.ts_event_end = INT64_MAX;
    row.span.day = strcmp(channel->previous.label, label) == 0 ? channel->previous.day : TW_NULL;
    tw_decoder_close_span(decoder, TW_ROW_GAP, &row, &is_named);
}

tw_status tw_decoder_conflict(tw_decoder *decoder, uint32_t index, const tw_conflict *conflict) {
    tw_decoder_channel *channel = &decoder->channels[index];
    tw_gap numbers = {conflict->first, conflict->last, conflict->ts_recv};
    if (decoder->undated.channel == channel)
        tw_decoder_settle_undated(decoder);
    if (decoder->decoding.status != TW_OK)
        return decoder->decoding.status;
    bool is_of_live_session = strcmp(channel->session.label, conflict->session) == 0;
    if (is_of_live_session && channel->session.state && channel->driver.venue->forget_conflict)
        channel->driver.venue->forget_conflict(channel->session.state, numbers.first, numbers.last);
    if (!is_of_live_session)
        flag_earlier_session(decoder, channel, numbers, conflict->session);
    else if (channel->order_log)
        flag_with_orders(decoder, channel, numbers);
    else if (may_hold_definition(channel, numbers))
        flag(decoder, channel, numbers, INT64_MAX);
    else
        flag(decoder, channel, numbers, event_after(channel, numbers.last));
    return decoder->decoding.status;
}
