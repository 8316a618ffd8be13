#include "vwap/symbols.h"

enum {
    FIRST_SYMBOLS = 4096,
    GROWTH = 4,
    NAME_BYTES_PER_SYMBOL = 64
};

_Static_assert(sizeof(tw_symbol_total) <= TW_ALIGNMENT, "a trade touches one line of its symbol");
_Static_assert(TW_NO_NAME == TW_NO_SYMBOL, "symbols are the ids of their names");

/* The names' text is kept when the tables move, since callers may still point into it. */
typedef struct tw_name_text {
    struct tw_name_text *older;
    char text[];
} tw_name_text;

static size_t text_room(uint32_t capacity) {
    return (size_t)capacity * NAME_BYTES_PER_SYMBOL + TW_MAX_TEXT_LENGTH;
}

static void lay_out(tw_vwap *vwap, tw_layout *layout, uint32_t capacity, size_t text_size,
                    uint64_t seed) {
    tw_names_lay_out(&vwap->names, layout, capacity, text_size, seed);
    vwap->totals = tw_layout_take(layout, capacity, sizeof *vwap->totals);
    vwap->standings = tw_layout_take(layout, capacity, sizeof *vwap->standings);
    for (uint32_t index = 0; index < vwap->window_count; index++)
        vwap->windows[index].expired = tw_layout_take(layout, capacity, sizeof(tw_sums));
}

void tw_vwap_lay_out_symbols(tw_vwap *vwap, tw_layout *layout, uint64_t seed) {
    uint32_t capacity = (uint32_t)tw_min(FIRST_SYMBOLS, vwap->max_symbols);
    lay_out(vwap, layout, capacity, text_room(capacity), seed);
}

void tw_vwap_destroy_symbols(tw_vwap *vwap) {
    tw_release(&vwap->buckets.allocator, vwap->grown_symbols);
    while (vwap->name_texts) {
        tw_name_text *newest = vwap->name_texts;
        vwap->name_texts = newest->older;
        tw_release(&vwap->buckets.allocator, newest);
    }
}

static tw_status grow(tw_vwap *vwap) {
    const tw_vwap old = *vwap;
    tw_vwap measured = old;
    tw_layout layout = {0};
    const tw_allocator *allocator = &old.buckets.allocator;
    uint32_t capacity = (uint32_t)tw_min((uint64_t)old.names.capacity * GROWTH, old.max_symbols);
    lay_out(&measured, &layout, capacity, 0, 0);
    layout = (tw_layout){.base = tw_allocate(allocator, layout.used)};
    tw_name_text *text = tw_allocate(allocator, sizeof *text + text_room(capacity));
    if (!layout.base || !text) {
        tw_release(allocator, layout.base);
        tw_release(allocator, text);
        return TW_NO_MEMORY;
    }
    text->older = old.name_texts;
    vwap->name_texts = text;
    lay_out(vwap, &layout, capacity, 0, old.names.salts[0]);
    vwap->names.text = text->text;
    vwap->names.text_capacity = text_room(capacity);
    tw_names_clear(&vwap->names);
    uint32_t count = old.names.count, same;
    for (uint32_t symbol = 0; symbol < count; symbol++)
        tw_names_add(&vwap->names, 0, tw_names_text(&old.names, symbol), &same);
    memcpy(vwap->totals, old.totals, count * sizeof *old.totals);
    memcpy(vwap->standings, old.standings, count * sizeof *old.standings);
    for (uint32_t index = 0; index < old.window_count; index++)
        memcpy(vwap->windows[index].expired, old.windows[index].expired, count * sizeof(tw_sums));
    tw_release(allocator, old.grown_symbols);
    vwap->grown_symbols = layout.base;
    return TW_OK;
}

TW_NOINLINE static tw_status add_symbol(tw_vwap *vwap, tw_name name, uint32_t *symbol) {
    tw_status status = tw_names_add(&vwap->names, 0, name, symbol);
    if (status == TW_FULL && vwap->names.capacity < vwap->max_symbols &&
        (status = grow(vwap)) == TW_OK)
        status = tw_names_add(&vwap->names, 0, name, symbol);
    if (status != TW_OK)
        return status;
    vwap->totals[*symbol] = (tw_symbol_total){0};
    vwap->standings[*symbol] = (tw_standing){0};
    for (uint32_t index = 0; index < vwap->window_count; index++)
        vwap->windows[index].expired[*symbol] = (tw_sums){0};
    return TW_OK;
}

tw_status tw_vwap_open_symbol(tw_vwap *vwap, tw_name name, uint32_t *symbol) {
    *symbol = tw_vwap_find_symbol(vwap, name);
    return TW_LIKELY(*symbol != TW_NO_SYMBOL) ? TW_OK : add_symbol(vwap, name, symbol);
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
