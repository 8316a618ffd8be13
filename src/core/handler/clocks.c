/* Compares the venue's times with the host's: whether the feed is long out of date, and which
 * midnight an ITCH time counts from. */
#include "handler/state.h"

#define HOUR_NS (3600 * TW_SECOND_NS)
#define DAY_NS (24 * HOUR_NS)

/* A host's clock that is wrong by less than this never makes a feed seem delayed. */
#define LEAST_DELAY_NS (60 * TW_SECOND_NS)

/* ---- A delayed feed ---- */

/* The host's wall clock may have stepped, and a packet may have waited in the queue. Each of those
 * lengthens only one of the two measures, so the shorter counts. */
static int64_t delay_of(const tw_handler *handler, int64_t sent_ns, int64_t ts_recv) {
    int64_t by_receipt_ns = ts_recv - sent_ns, by_timer_ns = handler->now_ns - sent_ns;
    return by_receipt_ns < by_timer_ns ? by_receipt_ns : by_timer_ns;
}

/* A recording that is being played has old times, and is not a delayed feed. So only a feed that is
 * known to be live is judged: one that has been on time, or whose packets say that they were sent
 * within the last day. ITCH's do not, since its times have no date. Each change of opinion takes
 * two packets in a row, so that one wild time changes nothing. */
void tw_judge_delay(tw_handler *handler, int64_t sent_ns, int64_t ts_recv) {
    if (sent_ns <= 0 || handler->is_relay)
        return;
    int64_t delay_ns = delay_of(handler, sent_ns, ts_recv),
            limit_ns = tw_later(handler->config.silence_ns, LEAST_DELAY_NS);
    bool is_late = delay_ns > limit_ns, is_on_time = !is_late && ts_recv - sent_ns >= -limit_ns;
    bool has_date = handler->framing != &tw_framing_moldudp64;
    tw_timeliness seen = TW_TIMELINESS_UNKNOWN;
    if (is_on_time || (!is_late && handler->timeliness != TW_TIMELINESS_UNKNOWN))
        seen = TW_ON_TIME;
    else if (is_late &&
             (handler->timeliness != TW_TIMELINESS_UNKNOWN || (has_date && delay_ns < DAY_NS)))
        seen = TW_DELAYED;
    bool is_borne_out = seen == handler->last_timeliness;
    handler->last_timeliness = seen;
    handler->usual_delay_ns = is_borne_out && seen == TW_ON_TIME ? (uint64_t)limit_ns : 0;
    if (!is_borne_out || seen == handler->timeliness)
        return;
    handler->timeliness = seen;
    if (seen == TW_DELAYED)
        tw_raise(handler, TW_ISSUE_SEQUENCE_ERROR, 0, 0,
                 "the feed is %lld seconds behind this host's clock, so its books are stale",
                 (long long)(delay_ns / TW_SECOND_NS));
}

/* ---- ITCH's midnight ---- */

static bool is_within_an_hour(int64_t left_ns, int64_t right_ns) {
    return tw_distance((uint64_t)left_ns, (uint64_t)right_ns) < HOUR_NS;
}

/* ITCH's clock may return to 0 at midnight, or run on past 24 hours. Another midnight is taken only
 * if it puts the event close to its receipt. So a morning's message that is retransmitted in the
 * evening keeps its date, as does a recording. */
int64_t tw_choose_midnight(int64_t midnight_ns, int64_t since_midnight_ns, int64_t ts_recv) {
    if (is_within_an_hour(midnight_ns + since_midnight_ns, ts_recv) || ts_recv < since_midnight_ns)
        return midnight_ns;
    int64_t nearest_ns = tw_itch_midnight(
        (int64_t)tw_min((uint64_t)(ts_recv - since_midnight_ns), INT64_MAX / 2) + 12 * HOUR_NS);
    return is_within_an_hour(nearest_ns + since_midnight_ns, ts_recv) ? nearest_ns : midnight_ns;
}

void tw_redate_rows(tw_handler *handler) {
    tw_decoding *decoding = &handler->decoding;
    int64_t used_ns = decoding->midnight_ns;
    for (tw_row *row = decoding->stages; row < decoding->stages + decoding->staged[0]; row++) {
        int64_t since_midnight_ns = row->ts_event - used_ns;
        row->ts_event =
            since_midnight_ns + tw_choose_midnight(used_ns, since_midnight_ns, row->ts_recv);
        decoding->midnight_ns = row->ts_event - since_midnight_ns;
    }
}
