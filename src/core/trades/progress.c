#include "trades/progress.h"

#include "base/compiler.h"

#define FURTHEST_AHEAD_NS (86400 * TW_SECOND_NS)

void tw_trade_progress_init(tw_trade_progress *progress, int64_t session, int64_t ends_ns,
                            uint32_t series) {
    *progress = (tw_trade_progress){
        .session = session, .ends_ns = ends_ns, .next = TW_NOT_STARTED, .series = series};
    for (size_t region = 0; region < TW_MAX_REGIONS; region++)
        progress->seen_by[region] = TW_NOT_HEARD;
}

/* A copy has its twin's time, so an old id with a newer time is no duplicate. */
static tw_copy_kind classify(const tw_trade_progress *progress, uint8_t region,
                             const tw_venue_trade *trade, int64_t ts_recv) {
    int64_t id = trade->trade_id, ts_event = trade->ts_event;
    if (ts_event <= 0 || ts_event < progress->session || ts_event >= progress->ends_ns ||
        ts_event - FURTHEST_AHEAD_NS >= ts_recv || id <= progress->seen_by[region])
        return TW_COPY_UNUSUAL;
    if (id == progress->next && id < INT64_MAX - 1 && progress->is_settled)
        return TW_COPY_NEXT;
    if (id >= progress->unbroken_from && id < progress->next && ts_event <= progress->newest_ns)
        return TW_COPY_DUPLICATE;
    return TW_COPY_UNUSUAL;
}

static tw_value as_value(tw_name text) {
    return (tw_value){
        TW_VALUE_TEXT, (uint32_t)tw_min(text.length, UINT32_MAX), {.text = text.text}};
}

static bool show_arbiter(tw_arbiter *arbiter, tw_tick tick, const tw_venue_trade *trade) {
    tw_value id = {TW_VALUE_INTEGER, 0, {.integer = trade->trade_id}};
    tw_value price = as_value(trade->price), size = as_value(trade->size);
    tw_field culprit;
    return tw_tick_set_signature(&tick, &id, &price, &size, &culprit) == TW_OK &&
           tw_arbiter_ingest(arbiter, &tick, NULL) >= 0;
}

tw_copy_kind tw_trade_progress_take(tw_trade_progress *progress, tw_arbiter *arbiter,
                                    uint8_t region, const tw_venue_trade *trade, int64_t ts_recv) {
    tw_copy_kind kind = classify(progress, region, trade, ts_recv);
    tw_tick tick = {.receipt_ns = ts_recv, .series = progress->series, .region = region};
    if (kind == TW_COPY_UNUSUAL || !show_arbiter(arbiter, tick, trade))
        return TW_COPY_UNUSUAL;
    progress->seen_by[region] = trade->trade_id;
    if (kind == TW_COPY_NEXT) {
        progress->next++;
        progress->newest_ns = tw_later(progress->newest_ns, trade->ts_event);
    }
    return kind;
}
