/* Applies a partition's rows. */
#include "plant/processor.h"

#include <string.h>

#include "base/memory.h"
#include "vwap/foresight.h"

static void lay_out(tw_processor *processor, tw_layout *layout, const tw_processor_config *config) {
    tw_layout_take(layout, 1, sizeof *processor);
    processor->symbols_after = tw_layout_take(layout, config->max_symbols, sizeof(uint32_t));
    processor->symbols = tw_layout_take(layout, config->max_symbols, sizeof *processor->symbols);
}

size_t tw_processor_size(const tw_processor_config *config) {
    tw_processor measured;
    tw_layout layout = {0};
    lay_out(&measured, &layout, config);
    return layout.used;
}

tw_processor *tw_processor_init(void *memory, const tw_processor_config *config, tw_vwap *vwap) {
    tw_processor *processor = memory;
    processor->config = *config;
    processor->vwap = vwap;
    processor->row_session = TW_NO_SESSION;
    lay_out(processor, &(tw_layout){.base = memory}, config);
    return processor;
}

bool tw_processor_is_stale(const tw_processor *processor) {
    return processor->state.place.seq == 0 || processor->state.is_stale_upstream ||
           processor->is_behind_snapshot;
}

void tw_processor_read_counters(const tw_processor *processor, tw_processor_counters *counters) {
    *counters = processor->counters;
    counters->late = processor->vwap->counters.late - processor->inherited_late;
}

/* ---- Gaps ---- */

static int64_t time_or_zero(const tw_processor *processor) {
    return tw_later(tw_vwap_time(processor->vwap), 0);
}

static void mark(tw_processor *processor, uint32_t symbol, int64_t start_ns, int64_t end_ns) {
    start_ns = tw_later(start_ns, 0);
    tw_vwap_mark_gap(processor->vwap, symbol, start_ns, tw_later(start_ns, end_ns));
    processor->marks++;
}

/* It reaches as far as the next clock message, which no message before it is ahead of. */
static void open_gap(tw_processor *processor) {
    if (!processor->state.has_open_gap)
        processor->state.gap_start_ns = time_or_zero(processor);
    processor->state.has_open_gap = true;
}

/* Nothing says which symbols a lost message was about. */
static void extend_gap(tw_processor *processor) {
    mark(processor, TW_NO_SYMBOL, processor->state.gap_start_ns, time_or_zero(processor));
}

/* A handler's RESTART comes only if the old loader did not say that it had ended. Either way the
 * new session is a gap. */
static void take_loss(tw_processor *processor, const tw_row *row) {
    uint64_t *seq = &processor->state.place.seq;
    if (row->event == TW_GAP_RESTART || row->span.last <= *seq)
        return;
    processor->counters.gaps++;
    uint64_t missing = row->span.last - tw_max(row->seq - 1, *seq);
    processor->counters.missing += missing;
    processor->state.missing += missing;
    *seq = row->span.last;
    open_gap(processor);
}

/* ---- Sessions ---- */

/* Each symbol is in doubt until the new loader names it, since its partition may have changed. */
static void follow_restart(tw_processor *processor) {
    tw_processor_state *state = &processor->state;
    int64_t time_ns = time_or_zero(processor);
    for (size_t source = 0; source < TW_RELAY_MOST_SOURCES; source++)
        state->counted_through_ns[source] =
            state->last_trade_ns[source] < time_ns ? state->last_trade_ns[source] : time_ns;
    memset(processor->symbols_after, 0, state->id_count * sizeof(uint32_t));
    state->id_count = 0;
    for (uint32_t symbol = tw_vwap_symbol_count(processor->vwap); symbol--;)
        processor->symbols[symbol].is_doubted = true;
    processor->counters.restarts++;
    processor->restart = (tw_restart){state->place, time_ns, TW_NULL};
    open_gap(processor);
}

/* Only a snapshot can be ahead of the lines. Later, any other name is a new loader's, even if its
 * clock has been set back. */
TW_NOINLINE static void enter_session(tw_processor *processor, const tw_handler *handler,
                                      uint32_t session) {
    tw_stream_place entered = {0}, *place = &processor->state.place;
    tw_name name = tw_handler_session_name(handler, session);
    if (name.text)
        memcpy(entered.session, name.text, tw_min(name.length, TW_SENDER_SESSION_SIZE));
    int order = memcmp(entered.session, place->session, sizeof entered.session);
    processor->is_behind_snapshot = order < 0 && processor->row_session == TW_NO_SESSION;
    processor->row_session = session;
    if (order == 0 || processor->is_behind_snapshot)
        return;
    if (place->session[0])
        follow_restart(processor);
    *place = entered;
}

/* ---- Messages ---- */

static void open_symbol(tw_processor *processor, tw_name name, uint32_t id) {
    uint32_t symbol;
    if (name.length > TW_RELAY_LONGEST_NAME ||
        tw_vwap_open_symbol(processor->vwap, name, &symbol) != TW_OK)
        return;
    processor->symbols_after[id] = symbol + 1;
    processor->symbols[symbol].is_doubted = false;
    processor->symbols[symbol].is_touched = processor->symbols[symbol].has_traded;
    processor->state.id_count = (uint32_t)tw_max(processor->state.id_count, id + 1);
}

static void define(tw_processor *processor, const tw_handler *handler, const tw_row *row) {
    uint32_t id = row->instrument_id;
    if (id >= processor->config.max_symbols)
        return;
    if (!processor->symbols_after[id])
        open_symbol(processor, tw_handler_symbol_name(handler, row->symbol), id);
    if (processor->symbols_after[id])
        processor->symbols[processor->symbols_after[id] - 1].display_factor = row->display_factor;
}

/* The Vwap's symbol + 1, or 0. */
TW_INLINE uint32_t symbol_after(const tw_processor *processor, const tw_row *row) {
    return row->instrument_id < processor->state.id_count
               ? processor->symbols_after[row->instrument_id]
               : 0;
}

/* A packet's symbols are fetched together, and then their buckets, so that the misses overlap. It
 * must be inlined, or GCC drops the call as having no effect. */
TW_INLINE void foresee(const tw_processor *processor, const tw_row *rows, size_t count) {
    uint32_t after;
    for (const tw_row *row = rows; row < rows + count; row++)
        if (row->kind == TW_ROW_TRADE && (after = symbol_after(processor, row))) {
            tw_vwap_fetch_symbol(processor->vwap, after - 1);
            __builtin_prefetch(&processor->symbols[after - 1]);
        }
    for (const tw_row *row = rows; row < rows + count; row++)
        if (row->kind == TW_ROW_TRADE && (after = symbol_after(processor, row)))
            tw_vwap_fetch_bucket(processor->vwap, after - 1);
}

TW_INLINE void take_trade(tw_processor *processor, const tw_row *row) {
    tw_processor_state *state = &processor->state;
    size_t source = row->source >> TW_RELAY_VENUE_BITS;
    uint32_t after = symbol_after(processor, row);
    if (TW_UNLIKELY(row->ts_event <= state->counted_through_ns[source]) && row->ts_event > 0) {
        processor->counters.repeated++;
    } else if (TW_UNLIKELY(!after)) {
        processor->counters.unnamed++;
        open_gap(processor);
    } else {
        processor->counters.trades++;
        state->trades++;
        processor->counters.refused +=
            tw_vwap_apply_row(processor->vwap, after - 1, (uint8_t)source, row) < 0;
        processor->symbols[after - 1].has_traded = processor->symbols[after - 1].is_touched = true;
        state->last_trade_ns[source] = tw_later(state->last_trade_ns[source], row->ts_event);
    }
}

static void take_clock(tw_processor *processor, const tw_row *row) {
    tw_processor_state *state = &processor->state;
    bool has_time = row->ts_event > 0 && tw_vwap_advance(processor->vwap, row->ts_event) == TW_OK;
    state->is_stale_upstream = (row->flags & TW_FLAG(STALE)) != 0;
    if (state->has_open_gap)
        extend_gap(processor);
    state->has_open_gap &= !has_time;
    if (has_time && processor->restart.end_ns == TW_NULL)
        processor->restart.end_ns = time_or_zero(processor);
    if (row->status.code == TW_RELAY_CHECKPOINT)
        processor->checkpoints[processor->checkpoint_count++ % TW_KEPT_CHECKPOINTS] =
            (tw_checkpoint){state->place, tw_vwap_digest(processor->vwap), state->trades,
                            state->missing};
}

static void take_doubt(tw_processor *processor, const tw_row *row) {
    uint32_t after = symbol_after(processor, row);
    if (after)
        processor->symbols[after - 1].is_doubted = (row->flags & TW_FLAG(STALE)) != 0;
    processor->marks++;
}

static void take_upstream_gap(tw_processor *processor, const tw_row *row) {
    uint32_t after = row->level == TW_RELAY_GAP_OF_ONE_SYMBOL ? symbol_after(processor, row) : 0;
    processor->counters.upstream_gaps += row->level != TW_RELAY_GAP_AGAIN;
    if (after)
        mark(processor, after - 1, row->ts_event,
             tw_later(row->span.ts_event_end, time_or_zero(processor)));
    else
        mark(processor, TW_NO_SYMBOL, row->ts_event, row->span.ts_event_end);
}

TW_INLINE void take_message(tw_processor *processor, const tw_handler *handler, const tw_row *row) {
    if (TW_LIKELY(row->kind == TW_ROW_TRADE)) {
        take_trade(processor, row);
    } else if (row->kind == TW_ROW_QUOTE) {
        processor->counters.quotes++;
    } else if (row->kind == TW_ROW_REFERENCE) {
        define(processor, handler, row);
    } else if (row->kind == TW_ROW_STATUS) {
        (row->status.code == TW_RELAY_DOUBT ? take_doubt : take_clock)(processor, row);
    } else {
        take_upstream_gap(processor, row);
    }
}

void tw_processor_take(tw_processor *processor, const tw_handler *handler, const tw_row *rows,
                       size_t count, int64_t now_ns) {
    if (TW_UNLIKELY(rows->session != processor->row_session))
        enter_session(processor, handler, rows->session);
    if (TW_UNLIKELY(processor->is_behind_snapshot))
        return;
    foresee(processor, rows, count);
    for (const tw_row *row = rows; row < rows + count; row++) {
        if (TW_UNLIKELY(row->kind == TW_ROW_GAP) && row->event != TW_GAP_UPSTREAM) {
            take_loss(processor, row);
        } else if (TW_LIKELY(row->seq > processor->state.place.seq)) {
            processor->state.place.seq = row->seq;
            take_message(processor, handler, row);
            tw_histogram_record(&processor->delay, tw_later(now_ns - tw_later(row->ts_recv, 0), 0));
        }
    }
    if (TW_UNLIKELY(processor->state.has_open_gap))
        extend_gap(processor);
}
