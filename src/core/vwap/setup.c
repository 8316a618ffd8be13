/* The settings, the layout in memory, and the symbols. */
#include "vwap/state.h"

enum {
    DEFAULT_WINDOW_SECONDS = 300,
    DEFAULT_MAX_SYMBOLS = 1000000,
    DEFAULT_KEPT_TRADES = 1000000,
    DEFAULT_JUMP_MARGIN_SECONDS = 1800,
    MOST_SESSION_STARTS = 1 << 24,
    NAME_BYTES_PER_SYMBOL = 64
};

_Static_assert(sizeof(tw_symbol_total) <= TW_ALIGNMENT, "a trade touches one line of its symbol");
_Static_assert(TW_NO_NAME == TW_NO_SYMBOL, "symbols are the ids of their names");

static bool is_valid(const tw_vwap_config *config) {
    if (!config || config->window_count > TW_VWAP_MAX_WINDOWS ||
        config->max_symbols > TW_VWAP_MAX_SYMBOLS ||
        config->kept_trades > TW_VWAP_MAX_KEPT_TRADES ||
        config->session_start_count > MOST_SESSION_STARTS ||
        (config->session_start_count && !config->session_starts))
        return false;
    for (uint32_t index = 0; index < config->window_count; index++)
        if (config->window_seconds[index] > TW_VWAP_MAX_WINDOW_SECONDS)
            return false;
    for (size_t index = 0; index < config->session_start_count; index++)
        if (config->session_starts[index] <= (index ? config->session_starts[index - 1] : -1))
            return false;
    return true;
}

static uint64_t or_default(uint64_t given, uint64_t fallback) {
    return given ? given : fallback;
}

static void lay_out_windows(tw_vwap *vwap, tw_layout *layout, const tw_vwap_config *config) {
    vwap->window_count = (uint32_t)or_default(config->window_count, 1);
    for (uint32_t index = 0; index < vwap->window_count; index++) {
        tw_window *window = &vwap->windows[index];
        window->seconds =
            (int64_t)or_default(config->window_seconds[index], DEFAULT_WINDOW_SECONDS);
        window->expired = tw_layout_take(layout, vwap->names.capacity, sizeof *window->expired);
        if (window->seconds > vwap->windows[vwap->longest].seconds)
            vwap->longest = index;
    }
    uint32_t longest = (uint32_t)vwap->windows[vwap->longest].seconds;
    tw_buckets_lay_out(&vwap->buckets, layout, longest,
                       config->allocator.allocate ? config->allocator : tw_heap_allocator());
    vwap->max_jump_ns = TW_SECOND_NS * (int64_t)or_default(config->max_jump_seconds,
                                                           longest + DEFAULT_JUMP_MARGIN_SECONDS);
}

/* The address seeds the tables' hashes, on which no result depends. */
static size_t lay_out(tw_vwap *vwap, void *memory, const tw_vwap_config *config) {
    tw_layout layout = {.base = memory};
    uint32_t symbols = (uint32_t)or_default(config->max_symbols, DEFAULT_MAX_SYMBOLS);
    uint64_t seed = (uintptr_t)memory;
    *vwap = (tw_vwap){.time.open_ns = TW_NO_TIME,
                      .excluded_conditions = config->excluded_conditions,
                      .notices_late_join = config->notices_late_join,
                      .session_start_count = config->session_start_count};
    tw_layout_take(&layout, 1, sizeof *vwap);
    tw_names_lay_out(&vwap->names, &layout, symbols,
                     (size_t)symbols * NAME_BYTES_PER_SYMBOL + TW_MAX_TEXT_LENGTH, seed);
    vwap->totals = tw_layout_take(&layout, symbols, sizeof *vwap->totals);
    vwap->standings = tw_layout_take(&layout, symbols, sizeof *vwap->standings);
    vwap->session_starts = tw_layout_take(&layout, config->session_start_count, sizeof(int64_t));
    lay_out_windows(vwap, &layout, config);
    tw_kept_lay_out(&vwap->kept, &layout, or_default(config->kept_trades, DEFAULT_KEPT_TRADES),
                    seed);
    return layout.used;
}

size_t tw_vwap_size(const tw_vwap_config *config) {
    tw_vwap measured;
    return is_valid(config) ? lay_out(&measured, NULL, config) : 0;
}

tw_status tw_vwap_init(void *memory, size_t size, const tw_vwap_config *config, tw_vwap **result) {
    tw_status status = tw_memory_check(memory, size, tw_vwap_size(config));
    if (status != TW_OK || !result)
        return status != TW_OK ? status : TW_INVALID_ARGUMENT;
    tw_vwap *vwap = *result = memory;
    lay_out(vwap, memory, config);
    tw_names_clear(&vwap->names);
    for (size_t index = 0; index < config->session_start_count; index++)
        vwap->session_starts[index] = config->session_starts[index];
    return TW_OK;
}

void tw_vwap_destroy(tw_vwap *vwap) {
    tw_buckets_destroy(&vwap->buckets);
}

tw_status tw_vwap_open_symbol(tw_vwap *vwap, tw_name name, uint32_t *symbol) {
    return tw_names_open(&vwap->names, 0, name, symbol);
}

uint32_t tw_vwap_find_symbol(const tw_vwap *vwap, tw_name name) {
    return name.text ? tw_names_find(&vwap->names, 0, name) : TW_NO_SYMBOL;
}

uint32_t tw_vwap_symbol_count(const tw_vwap *vwap) {
    return vwap->names.count;
}

tw_name tw_vwap_symbol_name(const tw_vwap *vwap, uint32_t symbol) {
    return symbol < vwap->names.count ? tw_names_text(&vwap->names, symbol) : (tw_name){0};
}
