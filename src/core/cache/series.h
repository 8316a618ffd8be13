/* The tree of streams, channels, sessions and symbols, with each node's state.
 *
 * A node is a name in the scope of its parent; a level that a tick does not use is skipped. The
 * leaves are the series. One thread at a time. */
#ifndef TW_CACHE_SERIES_H
#define TW_CACHE_SERIES_H

#include "base/names.h"
#include "cache/continuity.h"

typedef enum tw_level {
    TW_LEVEL_SYMBOL,
    TW_LEVEL_STREAM,
    TW_LEVEL_CHANNEL,
    TW_LEVEL_SESSION
} tw_level;

#define TW_LEVEL_BITS 2

typedef struct tw_series {
    /* No signature of this series has a higher id, so a tick above it needs no search. */
    _Alignas(TW_ALIGNMENT) uint64_t ceiling;
    tw_counter oldest_position; /* signatures before this one have been forgotten */
    tw_continuity *space;       /* its own, or that of its channel's session */
    tw_continuity own_space;
} tw_series;

typedef struct tw_series_table {
    tw_series *nodes;
    tw_names names;
    tw_names non_consecutive_streams;
    bool default_stream_non_consecutive;
    tw_counter oldest_position; /* where the last full reset left the ring */
    uint64_t holds;
} tw_series_table;

void tw_series_lay_out(tw_series_table *table, tw_layout *layout, uint32_t capacity, uint64_t seed);
void tw_series_init(tw_series_table *table, uint64_t position);
tw_status tw_series_add(tw_series_table *table, const tw_series_name *name, uint32_t *id);
tw_status tw_series_declare_non_consecutive(tw_series_table *table, tw_name stream);

/* Forgets what the matching series put in the ring before `position`, and their continuity. */
void tw_series_reset(tw_series_table *table, tw_name channel, tw_name symbol, uint64_t position);

/* A scope is the parent's id plus 1, above the level. So the root, TW_NO_NAME, becomes 0. */
TW_INLINE uint32_t tw_series_scope(uint32_t parent, tw_level level) {
    return (parent + 1) << TW_LEVEL_BITS | level;
}

TW_INLINE bool tw_series_descend(const tw_series_table *table, uint32_t *node, tw_level level,
                                 tw_name name) {
    if (!name.text)
        return true;
    *node = tw_names_find(&table->names, tw_series_scope(*node, level), name);
    return *node != TW_NO_NAME;
}

/* Finds the series or adds it. */
TW_INLINE tw_status tw_series_open(tw_series_table *table, const tw_series_name *name,
                                   uint32_t *id) {
    uint32_t node = TW_NO_NAME;
    if (TW_UNLIKELY(!name->symbol.text ||
                    !tw_series_descend(table, &node, TW_LEVEL_STREAM, name->stream) ||
                    !tw_series_descend(table, &node, TW_LEVEL_CHANNEL, name->channel) ||
                    !tw_series_descend(table, &node, TW_LEVEL_SESSION, name->session) ||
                    !tw_series_descend(table, &node, TW_LEVEL_SYMBOL, name->symbol))) {
        /* Copies go out of line, so that the originals can stay in registers. */
        uint32_t added;
        tw_status status = tw_series_add(
            table, &(tw_series_name){name->symbol, name->stream, name->channel, name->session},
            &added);
        *id = added;
        return status;
    }
    *id = node;
    return TW_OK;
}

#endif
