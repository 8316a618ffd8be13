/* The figures, whether they are complete, and their digest. Nothing here depends on being read. */
#include "vwap/state.h"

tw_status tw_vwap_mark_gap(tw_vwap *vwap, uint32_t symbol, int64_t start_ns, int64_t end_ns) {
    if (end_ns < 0 || end_ns < start_ns || (symbol != TW_NO_SYMBOL && symbol >= vwap->names.count))
        return TW_INVALID_ARGUMENT;
    /* Every figure runs up to the present, so only the gap's end decides which it touches. */
    tw_doubt_until(symbol == TW_NO_SYMBOL ? &vwap->doubt_end : &vwap->standings[symbol].doubt_end,
                   end_ns);
    return TW_OK;
}

/* The suspect may belong to another second and, if one is due by then, to another session. */
static bool holds_suspect(const tw_vwap *vwap, uint32_t symbol, uint32_t window) {
    const tw_timeline *time = &vwap->time;
    if (time->footing != TW_FOOTING_SUSPECT || time->suspect.symbol != symbol)
        return false;
    return window != TW_VWAP_SINCE_OPEN ||
           (vwap->next_session < vwap->session_start_count &&
            vwap->session_starts[vwap->next_session] <= time->claimed_ns);
}

static bool is_complete(const tw_vwap *vwap, uint32_t symbol, uint32_t window) {
    bool is_rolling = window != TW_VWAP_SINCE_OPEN;
    int64_t from_ns =
        is_rolling ? tw_vwap_first_second(vwap, window) * TW_SECOND_NS : vwap->time.open_ns;
    uint64_t doubt_end = tw_max(vwap->doubt_end, vwap->time.join_doubt_end);
    if (symbol != TW_NO_SYMBOL) {
        const tw_standing *standing = &vwap->standings[symbol];
        doubt_end = tw_max(doubt_end, standing->doubt_end);
        doubt_end = tw_max(doubt_end, is_rolling ? standing->window_doubt_end : 0);
    }
    return doubt_end <= (uint64_t)tw_later(from_ns, 0) && !holds_suspect(vwap, symbol, window);
}

static tw_vwap_figure figure_of(const tw_vwap *vwap, uint32_t symbol, uint32_t window) {
    tw_sums sums = {0};
    if (symbol != TW_NO_SYMBOL)
        sums = window == TW_VWAP_SINCE_OPEN ? vwap->totals[symbol].sums
                                            : tw_vwap_window_sums(vwap, symbol, window);
    return (tw_vwap_figure){sums.notional_low, (int64_t)sums.notional_high, (int64_t)sums.volume,
                            is_complete(vwap, symbol, window)};
}

tw_status tw_vwap_read(const tw_vwap *vwap, uint32_t symbol, uint32_t window,
                       tw_vwap_figure *figure) {
    if ((symbol != TW_NO_SYMBOL && symbol >= vwap->names.count) ||
        (window != TW_VWAP_SINCE_OPEN && window >= vwap->window_count))
        return TW_INVALID_ARGUMENT;
    *figure = figure_of(vwap, symbol, window);
    return TW_OK;
}

void tw_vwap_read_counters(const tw_vwap *vwap, tw_vwap_counters *counters) {
    *counters = vwap->counters;
    counters->kept_trades = tw_kept_count(&vwap->kept);
    counters->bucket_bytes = vwap->buckets.block_count * sizeof(tw_bucket_block);
}

static uint64_t hash_figures(const tw_vwap *vwap, uint32_t symbol) {
    uint64_t words[4 * (1 + TW_VWAP_MAX_WINDOWS)], *word = words;
    for (uint32_t index = 0; index <= vwap->window_count; index++) {
        tw_vwap_figure figure = figure_of(vwap, symbol, index ? index - 1 : TW_VWAP_SINCE_OPEN);
        *word++ = figure.notional_low;
        *word++ = (uint64_t)figure.notional_high;
        *word++ = (uint64_t)figure.volume;
        *word++ = figure.is_complete;
    }
    return tw_hash_bytes(words, (size_t)(word - words) * sizeof *word, 0);
}

/* The symbols' hashes are summed, so their order does not count. */
uint64_t tw_vwap_digest(const tw_vwap *vwap) {
    uint64_t untouched = hash_figures(vwap, TW_NO_SYMBOL), sum = 0;
    for (uint32_t symbol = 0; symbol < vwap->names.count; symbol++) {
        uint64_t figures = hash_figures(vwap, symbol);
        if (figures == untouched)
            continue;
        tw_name name = tw_names_text(&vwap->names, symbol);
        sum += tw_hash_salt(figures ^ tw_hash_bytes(name.text, name.length, 0), 0);
    }
    uint64_t words[] = {sum, untouched, (uint64_t)tw_vwap_time(vwap), tw_kept_count(&vwap->kept)};
    return tw_digest(words, sizeof words).low;
}
