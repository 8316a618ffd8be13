#include "vwap/resent.h"

#include "vwap/posting.h"

/* A longer search would make a feed that shares one id between its trades quadratic. */
enum {
    MOST_STEPS = 256
};

typedef enum finding {
    IS_NEW,
    IS_REPEAT,
    IS_UNKNOWN
} finding;

/* A cancel has its own time, and a cancelled trade has lost its price and size. */
static bool is_repeated_by(const tw_kept_trade *kept, uint8_t action, const tw_vwap_trade *trade) {
    if (action == TW_ACTION_CANCEL)
        return kept->is_cancelled;
    return kept->is_cancelled ? kept->ts_event == trade->ts_event
                              : kept->price == trade->price && kept->size == trade->size;
}

static finding search_kept(tw_vwap *vwap, uint8_t action, const tw_vwap_trade *trade) {
    tw_kept *kept = &vwap->kept;
    uint32_t owner = tw_kept_owner(trade->symbol, trade->venue);
    uint64_t position = tw_kept_chain_start(kept, owner, trade->id);
    for (unsigned steps = 0; position != TW_NO_POSITION; steps++) {
        const tw_kept_trade *candidate = tw_kept_at(kept, position);
        if (candidate->owner == owner && candidate->id == trade->id) {
            if (is_repeated_by(candidate, action, trade))
                return IS_REPEAT;
            if (action == TW_ACTION_CANCEL)
                return IS_NEW;
        }
        if (steps == MOST_STEPS)
            return IS_UNKNOWN;
        position = tw_kept_chain_next(kept, position);
    }
    return IS_NEW;
}

/* Whether a trade of this time could have been counted, and yet no longer be found as it was. */
static bool may_be_forgotten(const tw_vwap *vwap, const tw_vwap_trade *trade) {
    uint64_t oldest = tw_kept_oldest(&vwap->kept);
    return trade->ts_event <= vwap->standings[trade->symbol].amended_ns ||
           (oldest != 0 && trade->ts_event <= tw_kept_at(&vwap->kept, oldest)->ts_event);
}

static finding judge(tw_vwap *vwap, uint8_t action, const tw_vwap_trade *trade) {
    const tw_timeline *time = &vwap->time;
    if (action != TW_ACTION_NEW) /* applying a correction twice does no harm */
        return action == TW_ACTION_CANCEL && trade->has_id ? search_kept(vwap, action, trade)
                                                           : IS_NEW;
    if (trade->is_excluded)
        return IS_NEW;
    if (!trade->has_id) {
        bool is_outlier =
            time->footing == TW_FOOTING_OUTLIER && time->claimed_ns == trade->ts_event;
        return trade->ts_event > vwap->totals[trade->symbol].newest_ns && !is_outlier ? IS_NEW
                                                                                      : IS_UNKNOWN;
    }
    finding found = search_kept(vwap, action, trade);
    return found == IS_NEW && may_be_forgotten(vwap, trade) ? IS_UNKNOWN : found;
}

bool tw_vwap_admit_resent(tw_vwap *vwap, uint8_t action, const tw_vwap_trade *trade) {
    finding found = judge(vwap, action, trade);
    vwap->counters.repeats += found != IS_NEW;
    if (found == IS_UNKNOWN && action == TW_ACTION_NEW && trade->ts_event <= vwap->time.now_ns)
        tw_doubt_until(&vwap->standings[trade->symbol].gaps.doubt_end,
                       tw_later(trade->ts_event, 0));
    else if (found == IS_UNKNOWN)
        tw_vwap_doubt(vwap, trade->symbol);
    return found == IS_NEW;
}
