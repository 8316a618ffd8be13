#include "merge/progress.h"

#include "arbiter/form.h"
#include "base/compiler.h"

enum {
    MOST_TWINS_SEARCHED = 4096
};

void tw_trade_progress_init(tw_trade_progress *progress) {
    *progress = (tw_trade_progress){.next = TW_NOT_STARTED};
    for (size_t region = 0; region < TW_MAX_REGIONS; region++)
        progress->regions[region].seen = progress->regions[region].last = TW_NOT_HEARD;
}

/* ---- Comparing copies ---- */

bool tw_trade_times_agree(int64_t one_ns, int64_t other_ns) {
    uint64_t apart_ns = tw_distance((uint64_t)one_ns, (uint64_t)other_ns);
    for (int64_t unit_ns = 1; unit_ns <= TW_SECOND_NS; unit_ns *= 1000)
        if (apart_ns < (uint64_t)unit_ns)
            return one_ns % unit_ns == 0 || other_ns % unit_ns == 0;
    return false;
}

TW_INLINE tw_value as_value(tw_name text) {
    return (tw_value){
        TW_VALUE_TEXT, (uint32_t)tw_min(text.length, UINT32_MAX), {.text = text.text}};
}

/* The id is left as 0, so that the signature of the amounts does not depend on it. */
TW_INLINE bool sign_amounts(tw_tick *tick, const tw_venue_trade *trade) {
    static const tw_value no_id = {TW_VALUE_INTEGER};
    tw_value price = as_value(trade->price), size = as_value(trade->size);
    tw_field culprit;
    return tw_tick_set_signature(tick, &no_id, &price, &size, &culprit) == TW_OK;
}

TW_INLINE uint32_t digest_of(const tw_tick *tick, uint8_t side) {
    uint64_t mixed = ((uint64_t)tick->price + side) * UINT64_C(0x9e3779b97f4a7c15);
    mixed = ((mixed ^ mixed >> 32) + (uint64_t)tick->volume) * UINT64_C(0xd6e8feb86659fd93);
    return (uint32_t)(mixed >> 32) + side;
}

bool tw_trade_digest(const tw_venue_trade *trade, uint8_t side, uint32_t *digest) {
    tw_tick tick = {0};
    bool is_signed = sign_amounts(&tick, trade);
    *digest = digest_of(&tick, side);
    return is_signed;
}

/* ---- The memory of recent trades ---- */

TW_INLINE bool has_many_regions(const tw_known_trade *trade) {
    return trade->regions & (trade->regions - 1);
}

void tw_trade_progress_move(tw_trade_progress *progress, tw_known_trade *known, size_t room) {
    uint64_t count = progress->known ? tw_min(room, progress->known_mask + 1) : 0;
    for (uint64_t id = (uint64_t)progress->next - 1; count--; id--)
        known[id & (room - 1)] = progress->known[id & progress->known_mask];
    progress->known = known;
    progress->known_mask = room - 1;
}

void tw_trade_progress_remember(tw_trade_progress *progress, const tw_known_trade *trade) {
    if (trade->id < progress->next &&
        (uint64_t)progress->next - (uint64_t)trade->id <= progress->known_mask + 1)
        progress->known[(uint64_t)trade->id & progress->known_mask] = *trade;
}

const tw_known_trade *tw_trade_progress_recall(const tw_trade_progress *progress, int64_t id) {
    const tw_known_trade *known = &progress->known[(uint64_t)id & progress->known_mask];
    return known->id == id && known->ts_event && id < progress->next ? known : NULL;
}

bool tw_trade_progress_awaits_copies(const tw_trade_progress *progress, int64_t end_id,
                                     uint32_t regions) {
    int64_t first_id = end_id, oldest_id = progress->next - 1 - (int64_t)progress->known_mask;
    for (size_t region = 0; region < TW_MAX_REGIONS; region++)
        if (regions >> region & 1 && progress->regions[region].last < first_id)
            first_id = progress->regions[region].last + 1;
    for (int64_t id = tw_later(first_id, oldest_id); id < end_id; id++) {
        const tw_known_trade *known = tw_trade_progress_recall(progress, id);
        if (known && !has_many_regions(known) && regions & ~known->regions)
            return true;
    }
    return false;
}

const tw_known_trade *tw_trade_progress_find_twin(const tw_trade_progress *progress,
                                                  const tw_known_trade *copy) {
    uint64_t count = tw_min(progress->known_mask + 1, MOST_TWINS_SEARCHED);
    for (uint64_t id = (uint64_t)progress->next - 1; count--; id--) {
        const tw_known_trade *known = &progress->known[id & progress->known_mask];
        if (known->ts_event && known->ts_event < copy->ts_event - TW_TRADE_TIME_MARGIN_NS)
            break;
        if (known->digest == copy->digest && known->id != copy->id &&
            !(known->regions & copy->regions) &&
            tw_trade_times_agree(known->ts_event, copy->ts_event))
            return known;
    }
    return NULL;
}

/* ---- Moving on ---- */

/* One copy's time may be wild, so it counts only as far as the trade before it bears it out. */
TW_INLINE void advance(tw_trade_progress *progress, const tw_known_trade *trade,
                       bool is_confirmed) {
    bool is_borne_out = is_confirmed || trade->ts_event < progress->last_ns;
    progress->newest_ns =
        tw_later(progress->newest_ns, is_borne_out ? trade->ts_event : progress->last_ns);
    progress->last_ns = trade->ts_event;
    progress->next = trade->id + 1;
    progress->known[(uint64_t)trade->id & progress->known_mask] = *trade;
}

void tw_trade_progress_advance(tw_trade_progress *progress, const tw_known_trade *trade) {
    advance(progress, trade, has_many_regions(trade));
}

void tw_trade_progress_skip_to(tw_trade_progress *progress, int64_t id) {
    progress->next = progress->unbroken_from = id;
    for (size_t region = 0; region < TW_MAX_REGIONS; region++)
        if (progress->regions[region].seen >= id)
            progress->regions[region].seen = id - 1;
}

/* ---- The usual copies ---- */

/* The text is a number. One with an exponent is left to the caller. */
static bool spells_positive(tw_name text) {
    bool has_value = false;
    for (size_t index = 0; index < text.length; index++) {
        if (text.text[index] < '.' || text.text[index] > '9')
            return false;
        has_value |= text.text[index] > '0';
    }
    return has_value;
}

/* A signature holds an integer or the bits of a double, and either has the sign of its value. */
TW_INLINE bool has_positive_amounts(const tw_tick *tick, const tw_venue_trade *trade) {
    if (TW_UNLIKELY(tick->form & TW_FORM_DIGEST))
        return spells_positive(trade->price) && spells_positive(trade->size);
    return tick->price > 0 && tick->volume > 0;
}

TW_INLINE void ingest(const tw_trade_progress *progress, tw_arbiter *arbiter, tw_tick *tick,
                      int64_t id, uint8_t region, int64_t ts_recv) {
    tick->sequence_id = (uint64_t)id + progress->id_offset;
    tick->receipt_ns = ts_recv;
    tick->series = progress->series;
    tick->region = region;
    tw_arbiter_ingest(arbiter, tick, NULL);
}

void tw_trade_progress_show(const tw_trade_progress *progress, tw_arbiter *arbiter, uint8_t region,
                            const tw_venue_trade *trade, int64_t ts_recv) {
    tw_tick tick = {0};
    if (sign_amounts(&tick, trade))
        ingest(progress, arbiter, &tick, trade->trade_id, region, ts_recv);
}

/* A region that has skipped an id may have damaged this one, so the caller looks at its copy. */
TW_INLINE bool is_next(const tw_trade_progress *progress, const tw_venue_trade *trade,
                       const tw_trade_inlet *inlet) {
    int64_t id = trade->trade_id;
    return progress->is_settled && progress->regions[inlet->region].last == id - 1 &&
           id < INT64_MAX - 1 && trade->ts_event >= progress->newest_ns - TW_TRADE_TIME_MARGIN_NS &&
           trade->ts_event - inlet->heard_ns <= inlet->most_ahead_ns;
}

/* Once a trade is forgotten, only a newer time shows that a copy under its id is another trade. */
TW_INLINE bool take_duplicate(tw_trade_progress *progress, tw_known_trade *known,
                              const tw_known_trade *copy) {
    if (TW_UNLIKELY(known->id != copy->id || !known->ts_event))
        return copy->id >= progress->unbroken_from && copy->ts_event <= progress->newest_ns;
    if (known->digest != copy->digest || (TW_UNLIKELY(known->ts_event != copy->ts_event) &&
                                          !tw_trade_times_agree(known->ts_event, copy->ts_event)))
        return false;
    known->regions |= copy->regions;
    progress->newest_ns = tw_later(progress->newest_ns, known->ts_event);
    return true;
}

tw_copy_kind tw_trade_progress_take(tw_trade_progress *progress, tw_arbiter *arbiter,
                                    tw_trade_inlet *inlet, const tw_venue_trade *trade,
                                    uint8_t side, int64_t ts_recv) {
    int64_t id = trade->trade_id, ts_event = trade->ts_event;
    tw_tick tick = {0};
    inlet->heard_ns = ts_recv;
    if (!progress || !inlet->is_connected || ts_event < progress->from_ns ||
        ts_event >= progress->ends_ns || id > progress->next ||
        id <= progress->regions[inlet->region].seen || !sign_amounts(&tick, trade) ||
        !has_positive_amounts(&tick, trade))
        return TW_COPY_UNUSUAL;

    tw_known_trade copy = {id, ts_event, digest_of(&tick, side), UINT32_C(1) << inlet->region};
    tw_known_trade *known = &progress->known[(uint64_t)id & progress->known_mask];
    tw_copy_kind kind = id == progress->next ? TW_COPY_NEXT : TW_COPY_DUPLICATE;
    if (kind == TW_COPY_NEXT ? !is_next(progress, trade, inlet)
                             : !take_duplicate(progress, known, &copy))
        return TW_COPY_UNUSUAL;
    if (kind == TW_COPY_NEXT)
        advance(progress, &copy, false);
    progress->regions[inlet->region].seen = progress->regions[inlet->region].last = id;
    if (inlet->heard_ns - ts_event < inlet->least_delay_ns)
        inlet->least_delay_ns = inlet->heard_ns - ts_event;
    ingest(progress, arbiter, &tick, id, inlet->region, inlet->heard_ns);
    return kind;
}
