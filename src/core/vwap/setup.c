/* The settings, and the layout in memory. */
#include "vwap/symbols.h"

enum {
    DEFAULT_WINDOW_SECONDS = 300,
    DEFAULT_MAX_SYMBOLS = 1000000,
    DEFAULT_KEPT_TRADES = 1000000,
    DEFAULT_JUMP_MARGIN_SECONDS = 1800,
    MOST_SESSION_STARTS = 1 << 24
};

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
    uint64_t seed = (uintptr_t)memory;
    *vwap = (tw_vwap){.time.open_ns = TW_NO_TIME,
                      .max_symbols = (uint32_t)or_default(config->max_symbols, DEFAULT_MAX_SYMBOLS),
                      .excluded_conditions = config->excluded_conditions,
                      .notices_late_join = config->notices_late_join,
                      .session_start_count = config->session_start_count};
    tw_layout_take(&layout, 1, sizeof *vwap);
    vwap->session_starts = tw_layout_take(&layout, config->session_start_count, sizeof(int64_t));
    lay_out_windows(vwap, &layout, config);
    tw_vwap_lay_out_symbols(vwap, &layout, seed);
    tw_kept_lay_out(&vwap->kept, &layout, or_default(config->kept_trades, DEFAULT_KEPT_TRADES),
                    vwap->buckets.allocator, seed);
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
    tw_vwap_destroy_symbols(vwap);
    tw_kept_destroy(&vwap->kept);
    tw_buckets_destroy(&vwap->buckets);
}
