#include "cache/series.h"

/* Room for names is shared, so one long name borrows from the many short ones. */
enum {
    TEXT_PER_NAME = 64,
    MOST_DECLARED_STREAMS = 1024
};

static size_t text_room(uint32_t names) {
    return (size_t)names * TEXT_PER_NAME + 4 * TW_MAX_TEXT_LENGTH;
}

void tw_series_lay_out(tw_series_table *table, tw_layout *layout, uint32_t capacity,
                       uint64_t seed) {
    *table = (tw_series_table){.nodes = tw_layout_take(layout, capacity, sizeof *table->nodes)};
    tw_names_lay_out(&table->names, layout, capacity, text_room(capacity), seed);
    tw_names_lay_out(&table->non_consecutive_streams, layout, MOST_DECLARED_STREAMS,
                     text_room(MOST_DECLARED_STREAMS), seed);
}

void tw_series_init(tw_series_table *table, uint64_t position) {
    TW_POKE(table->oldest_position, position);
    tw_names_clear(&table->names);
    tw_names_clear(&table->non_consecutive_streams);
}

tw_status tw_series_declare_non_consecutive(tw_series_table *table, tw_name stream) {
    uint32_t id;
    if (stream.text)
        return tw_names_open(&table->non_consecutive_streams, 0, stream, &id);
    table->default_stream_non_consecutive = true;
    return TW_OK;
}

static bool is_non_consecutive(const tw_series_table *table, tw_name stream) {
    return stream.text ? tw_names_find(&table->non_consecutive_streams, 0, stream) != TW_NO_NAME
                       : table->default_stream_non_consecutive;
}

tw_status tw_series_add(tw_series_table *table, const tw_series_name *name, uint32_t *id) {
    const struct {
        tw_level level;
        tw_name name;
    } path[] = {{TW_LEVEL_STREAM, name->stream},
                {TW_LEVEL_CHANNEL, name->channel},
                {TW_LEVEL_SESSION, name->session},
                {TW_LEVEL_SYMBOL, name->symbol}};
    *id = TW_NO_NAME;
    for (size_t step = 0; step < TW_COUNT_OF(path); step++) {
        bool is_leaf = path[step].level == TW_LEVEL_SYMBOL;
        if (!path[step].name.text && !is_leaf)
            continue;
        uint32_t parent = *id, known = table->names.count;
        tw_status status = tw_names_open(&table->names, tw_series_scope(parent, path[step].level),
                                         path[step].name, id);
        if (status != TW_OK)
            return status;
        if (*id != known)
            continue;
        tw_series *node = &table->nodes[*id];
        node->ceiling = 0;
        TW_POKE(node->oldest_position, TW_PEEK(table->oldest_position));
        node->space = &table->nodes[is_leaf && name->channel.text ? parent : *id].own_space;
        node->own_space =
            (tw_continuity){.non_consecutive = is_non_consecutive(table, name->stream)};
    }
    return TW_OK;
}

/* Whether the node, or one above it, has this name at this level. A null name matches all. */
static bool lies_under(const tw_series_table *table, uint32_t node, tw_level level, tw_name name) {
    while (name.text && node != TW_NO_NAME) {
        uint32_t scope = tw_names_scope(&table->names, node);
        if (scope % (1 << TW_LEVEL_BITS) == level)
            return tw_name_equals(tw_names_text(&table->names, node), name);
        node = (scope >> TW_LEVEL_BITS) - 1;
    }
    return !name.text;
}

void tw_series_reset(tw_series_table *table, tw_name channel, tw_name symbol, uint64_t position) {
    if (!channel.text && !symbol.text) {
        TW_POKE(table->oldest_position, position);
        if (table->holds == 0)
            tw_names_clear(&table->names);
    }
    for (uint32_t node = 0; node < table->names.count; node++) {
        if (!lies_under(table, node, TW_LEVEL_SYMBOL, symbol) ||
            !lies_under(table, node, TW_LEVEL_CHANNEL, channel))
            continue;
        table->nodes[node].ceiling = 0;
        TW_POKE(table->nodes[node].oldest_position, position);
        tw_continuity_forget(&table->nodes[node].own_space);
    }
}
