/* Compares the venue's times with the host's, to tell whether the feed is long out of date. */
#include "handler/state.h"

/* A host's clock that is wrong by less than this never makes a feed seem delayed. */
#define LEAST_DELAY_NS (60 * TW_SECOND_NS)

/* The host's wall clock may have stepped, and a packet may have waited in the queue. Each of those
 * lengthens only one of the two measures, so the shorter counts. */
static int64_t delay_of(const tw_handler *handler, int64_t sent_ns, int64_t ts_recv) {
    int64_t by_receipt_ns = ts_recv - sent_ns, by_timer_ns = handler->now_ns - sent_ns;
    return by_receipt_ns < by_timer_ns ? by_receipt_ns : by_timer_ns;
}

/* A recording that is being played has old times, and is not a delayed feed. So only a feed that is
 * known to be live is judged: one that has been on time, or whose packets say that they were sent
 * within the last day. A venue that gives only the time of day does not say so. Each change of
 * opinion takes two packets in a row, so that one wild time changes nothing. */
void tw_judge_delay(tw_handler *handler, int64_t sent_ns, int64_t ts_recv) {
    if (sent_ns <= 0)
        return;
    int64_t delay_ns = delay_of(handler, sent_ns, ts_recv),
            limit_ns = tw_later(handler->config.silence_ns, LEAST_DELAY_NS);
    bool is_late = delay_ns > limit_ns, is_on_time = !is_late && ts_recv - sent_ns >= -limit_ns;
    bool has_date = !handler->venue.midnight;
    tw_timeliness seen = TW_TIMELINESS_UNKNOWN;
    if (is_on_time || (!is_late && handler->timeliness != TW_TIMELINESS_UNKNOWN))
        seen = TW_ON_TIME;
    else if (is_late &&
             (handler->timeliness != TW_TIMELINESS_UNKNOWN || (has_date && delay_ns < TW_DAY_NS)))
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

void tw_reconsider_delay(tw_handler *handler, const tw_arrival *arrival) {
    const tw_packet *packet = &arrival->packet;
    const tw_session *newest = tw_engine_newest(handler->engine);
    if (handler->engine->finding.is_admitted && !handler->engine->finding.count &&
        packet->first + packet->count >= newest->all.frontier &&
        tw_distance(packet->send_ns, (uint64_t)arrival->ts_recv) <= LEAST_DELAY_NS)
        tw_judge_delay(handler, (int64_t)packet->send_ns, arrival->ts_recv);
}
