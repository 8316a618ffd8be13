/* Which times are believed.
 *
 * The caller's own are. A trade that is far ahead is a suspect: it is counted at the present time,
 * and moves to the time that it claims only if the next trade, or an advance, bears it out. The
 * very first trade has nothing to be judged by, so the two after it can overrule it.
 * Smaller errors are the subject of disputes.h. */
#include "vwap/clock.h"
#include "vwap/disputes.h"
#include "vwap/gaps.h"
#include "vwap/posting.h"

static bool is_far_ahead(const tw_vwap *vwap, int64_t ts_event, int64_t of_ns) {
    return ts_event - of_ns > vwap->max_jump_ns;
}

static void set_footing(tw_vwap *vwap, tw_footing footing) {
    vwap->time.footing = footing;
    tw_vwap_derive_time(vwap);
}

static tw_status post_trade(tw_vwap *vwap, const tw_vwap_trade *trade) {
    if (trade->is_excluded)
        return TW_OK;
    tw_status status = tw_vwap_post(vwap, trade->symbol, trade->ts_event, trade->price, trade->size,
                                    trade->ts_event >= vwap->time.open_ns);
    return status == TW_OK ? TW_OK : tw_vwap_refuse(vwap, trade->symbol, status);
}

static tw_status count_trade(tw_vwap *vwap, const tw_vwap_trade *trade) {
    tw_vwap_move_time(vwap, trade->ts_event);
    tw_status status = post_trade(vwap, trade);
    if (status == TW_OK && trade->has_id)
        tw_kept_push(&vwap->kept, trade);
    return status;
}

/* ---- The suspect ---- */

static tw_status hold_suspect(tw_vwap *vwap, const tw_vwap_trade *trade) {
    tw_timeline *time = &vwap->time;
    time->suspect = *trade;
    time->suspect.ts_event = time->now_ns;
    time->claimed_ns = trade->ts_event;
    time->is_suspect_in_session = true;
    time->is_suspect_doubted = false;
    tw_status status = count_trade(vwap, &time->suspect);
    set_footing(vwap, status == TW_OK ? TW_FOOTING_SUSPECT : TW_FOOTING_FIRM);
    return status;
}

/* Its true time lies somewhere between its arrival and the next trade. */
static void condemn_suspect(tw_vwap *vwap, int64_t next_ns) {
    const tw_vwap_trade *suspect = &vwap->time.suspect;
    vwap->counters.wild_times++;
    tw_standing *standing = &vwap->standings[suspect->symbol];
    if (!suspect->is_excluded)
        tw_doubt_until(tw_vwap_session_starts_by(vwap, next_ns) ? &standing->gaps.doubt_end
                                                                : &standing->window_doubt_end,
                       tw_later(suspect->ts_event, next_ns));
    set_footing(vwap, TW_FOOTING_FIRM);
}

/* Takes the suspect out of the sums, to be put back by `clear_suspect`. */
static void lift_suspect(tw_vwap *vwap) {
    tw_vwap_trade *suspect = &vwap->time.suspect;
    set_footing(vwap, TW_FOOTING_FIRM);
    if (suspect->is_excluded)
        return;
    tw_status status = tw_vwap_post(vwap, suspect->symbol, suspect->ts_event, suspect->price,
                                    -suspect->size, vwap->time.is_suspect_in_session);
    if (status != TW_OK)
        tw_vwap_refuse(vwap, suspect->symbol, status);
}

/* No trade has come since the suspect, so it is the newest of those kept, if it has an id. */
static void clear_suspect(tw_vwap *vwap) {
    tw_timeline *time = &vwap->time;
    if (time->is_suspect_doubted)
        tw_doubt_until(&vwap->standings[time->suspect.symbol].gaps.doubt_end, time->claimed_ns);
    time->suspect.ts_event = time->claimed_ns;
    tw_vwap_move_time(vwap, time->claimed_ns);
    tw_status status = post_trade(vwap, &time->suspect);
    if (!time->suspect.has_id)
        return;
    tw_kept_trade *kept = tw_kept_at(&vwap->kept, vwap->kept.end - 1);
    kept->ts_event = time->claimed_ns;
    kept->is_cancelled |= status != TW_OK;
    time->open_position = tw_min(time->open_position, vwap->kept.end - 1);
}

/* The next trade bears the suspect out unless it is far before it. Either way, the two vouch for
 * the earlier of their times. */
static void judge_suspect(tw_vwap *vwap, int64_t next_ns) {
    if (!is_far_ahead(vwap, vwap->time.claimed_ns, tw_later(next_ns, vwap->time.now_ns))) {
        lift_suspect(vwap);
        tw_vwap_note_cleared_suspect(vwap, next_ns);
        clear_suspect(vwap);
        return;
    }
    tw_timeline *time = &vwap->time;
    /* A late trade does not show that the old session goes on, so either session may be wrong. */
    if (next_ns < time->now_ns && tw_vwap_suspect_opens_session(vwap) &&
        !time->suspect.is_excluded) {
        tw_vwap_doubt(vwap, time->suspect.symbol);
        tw_vwap_mark_gap(vwap, time->suspect.symbol, time->claimed_ns, time->claimed_ns);
    }
    if (!time->suspect.is_excluded)
        tw_vwap_doubt_through_next_leap(vwap, time->suspect.symbol, next_ns);
    condemn_suspect(vwap, next_ns);
    if (is_far_ahead(vwap, next_ns, time->now_ns)) {
        tw_vwap_confirm_leap(vwap, next_ns);
        tw_vwap_move_time(vwap, next_ns);
    }
}

/* ---- The first trade ---- */

static void forget_sums(tw_vwap *vwap, uint32_t symbol) {
    vwap->totals[symbol] = (tw_symbol_total){.has_open_gap = vwap->totals[symbol].has_open_gap};
    vwap->standings[symbol].late = (tw_open_bucket){0};
    for (uint32_t index = 0; index < vwap->window_count; index++)
        vwap->windows[index].expired[symbol] = (tw_sums){0};
}

/* Starts again from the second trade, after which the first is an ordinary suspect. */
static void overrule_first_trade(tw_vwap *vwap) {
    tw_vwap_trade first = vwap->time.witnesses[0], second = vwap->time.witnesses[1];
    forget_sums(vwap, first.symbol);
    forget_sums(vwap, second.symbol);
    tw_vwap_forget_time(vwap);
    count_trade(vwap, &second);
    hold_suspect(vwap, &first);
}

static void judge_first_trade(tw_vwap *vwap, const tw_vwap_trade *trade) {
    if (!is_far_ahead(vwap, vwap->time.now_ns, trade->ts_event)) {
        set_footing(vwap, TW_FOOTING_FIRM);
    } else if (vwap->time.footing == TW_FOOTING_ONE_TRADE) {
        vwap->time.witnesses[1] = *trade;
        set_footing(vwap, TW_FOOTING_DISPUTED);
    } else {
        overrule_first_trade(vwap);
    }
}

static bool rests_on_first_trade(const tw_vwap *vwap) {
    return vwap->time.footing == TW_FOOTING_ONE_TRADE || vwap->time.footing == TW_FOOTING_DISPUTED;
}

/* ---- What callers see ---- */

static tw_status judge_trade(tw_vwap *vwap, const tw_vwap_trade *trade) {
    if (vwap->time.footing == TW_FOOTING_NONE) {
        tw_vwap_note_trade_time(vwap, trade);
        tw_status status = count_trade(vwap, trade);
        vwap->time.witnesses[0] = *trade;
        set_footing(vwap, TW_FOOTING_ONE_TRADE);
        return status;
    }
    if (rests_on_first_trade(vwap))
        judge_first_trade(vwap, trade);
    if (vwap->time.footing == TW_FOOTING_SUSPECT)
        judge_suspect(vwap, trade->ts_event);
    if (is_far_ahead(vwap, trade->ts_event, vwap->time.now_ns))
        return hold_suspect(vwap, trade);
    bool had_leap = vwap->time.leap.to_ns != 0;
    tw_vwap_note_trade_time(vwap, trade);
    tw_status status = count_trade(vwap, trade);
    if (had_leap)
        tw_vwap_derive_time(vwap);
    return status;
}

tw_status tw_vwap_add_unusual(tw_vwap *vwap, const tw_vwap_trade *trade) {
    vwap->counters.trades++;
    if (trade->ts_event < TW_VWAP_EARLIEST_NS || trade->size < 0)
        return tw_vwap_refuse(vwap, trade->symbol, TW_INVALID_ARGUMENT);
    vwap->counters.excluded += trade->is_excluded;
    tw_status status = judge_trade(vwap, trade);
    if (vwap->time.footing != TW_FOOTING_SUSPECT)
        tw_vwap_close_gaps(vwap, trade->symbol, trade->venue, trade->ts_event);
    return status;
}

/* A suspect that the trusted time bears out is put back last, so it can join a new session. */
static void trust_time(tw_vwap *vwap, int64_t ts_event, bool starts_session) {
    tw_timeline *time = &vwap->time;
    bool clears_suspect =
        time->footing == TW_FOOTING_SUSPECT && !is_far_ahead(vwap, time->claimed_ns, ts_event);
    if (clears_suspect)
        lift_suspect(vwap);
    if (rests_on_first_trade(vwap) &&
        (starts_session || !is_far_ahead(vwap, time->now_ns, ts_event)))
        time->footing = TW_FOOTING_FIRM;
    if (time->footing == TW_FOOTING_FIRM && !clears_suspect)
        tw_vwap_note_trusted_time(vwap, ts_event);
    else
        tw_vwap_confirm_leap(vwap, clears_suspect ? time->claimed_ns : ts_event);
    tw_vwap_move_time(vwap, ts_event);
    if (starts_session && ts_event > time->open_ns)
        tw_vwap_open_session(vwap, ts_event);
    if (clears_suspect)
        clear_suspect(vwap);
    tw_vwap_derive_time(vwap);
}

tw_status tw_vwap_advance(tw_vwap *vwap, int64_t ts_event) {
    if (ts_event < TW_VWAP_EARLIEST_NS)
        return TW_INVALID_ARGUMENT;
    trust_time(vwap, ts_event, false);
    return TW_OK;
}

tw_status tw_vwap_start_session(tw_vwap *vwap, int64_t ts_event) {
    if (ts_event < TW_VWAP_EARLIEST_NS)
        return TW_INVALID_ARGUMENT;
    if (ts_event < vwap->time.open_ns)
        return TW_OUT_OF_RANGE;
    bool is_first = vwap->time.footing == TW_FOOTING_NONE;
    trust_time(vwap, ts_event, true);
    if (is_first)
        vwap->time.join_doubt_end = 0;
    return TW_OK;
}
