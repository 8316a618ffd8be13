/* Gives each of a loader's symbols its id and its partition. */
#include <stdio.h>

#include "plant/loader.h"

_Static_assert(TW_MOST_PARTITIONS <= UINT8_MAX + 1, "a symbol's partition is one byte");

/* Each id has room for the longest name, so any name can take a free one. */
static tw_status add_name(tw_loader *loader, tw_name name, uint32_t *id) {
    if (loader->free_count) {
        tw_names_rename(&loader->names, *id = loader->free_ids[--loader->free_count], 0, name);
        return TW_OK;
    }
    tw_status status = tw_names_add(&loader->names, 0, name, id);
    loader->names.text_used = (size_t)loader->names.count * TW_RELAY_LONGEST_NAME;
    return status;
}

static tw_status place(tw_loader *loader, tw_name name, uint32_t partition, uint32_t *id) {
    tw_status status = name.length > TW_RELAY_LONGEST_NAME ? TW_TEXT_TOO_LONG : tw_name_check(name);
    if (status == TW_OK && (*id = tw_names_find(&loader->names, 0, name)) == TW_NO_NAME)
        status = add_name(loader, name, id);
    if (status == TW_OK)
        loader->symbols[*id].partition = (uint8_t)partition;
    return status;
}

tw_status tw_loader_place(tw_loader *loader, tw_name name, uint32_t partition) {
    return place(loader, name, partition, &(uint32_t){0});
}

/* It depends only on the name, the source and the settings, so it is the same after a restart. */
static uint32_t choose_partition(const tw_loader *loader, uint32_t source, tw_name name) {
    uint32_t choices[TW_MOST_PARTITIONS], count = 0;
    for (uint32_t index = 0; index < loader->config.partition_count; index++)
        if (!loader->partitions[index].is_reserved &&
            loader->partitions[index].sources >> source & 1)
            choices[count++] = index;
    uint64_t hash = tw_hash_salt(tw_hash_bytes(name.text, name.length, 0), 0);
    return count ? choices[hash % count] : TW_NOT_RELAYED;
}

static uint32_t refuse(tw_loader *loader, uint32_t source, const char *name, const char *cause) {
    char text[TW_DETAIL_SIZE];
    snprintf(text, sizeof text, "%s is not relayed: %s", name, cause);
    loader->sink.complain(loader->sink.context, source, text);
    return TW_NOT_RELAYED;
}

/* Stock exchanges share a symbol's VWAP by design. A future of the same name is another instrument,
 * and so is a name that two prefixes happen to make. */
static bool may_share_names(const tw_loader_source *one, const tw_loader_source *other) {
    return one->venue->needs_display_factor == other->venue->needs_display_factor &&
           strcmp(one->prefix, other->prefix) == 0;
}

/* A source whose partitions are all reserved relays only the symbols that they name. */
uint32_t tw_loader_admit(tw_loader *loader, uint32_t index, tw_name own) {
    char text[TW_LONGEST_PREFIX + TW_RELAY_LONGEST_NAME + 1];
    const tw_loader_source *source = &loader->sources[index];
    tw_name name = {text, strlen(source->prefix)};
    bool is_too_long = name.length + own.length > TW_RELAY_LONGEST_NAME;
    own.length = tw_min(own.length, TW_RELAY_LONGEST_NAME);
    memcpy(text, source->prefix, name.length);
    memcpy(text + name.length, own.text, own.length);
    text[name.length += own.length] = '\0';
    if (is_too_long)
        return refuse(loader, index, text, "its name is longer than 32 bytes");
    uint32_t id = tw_names_find(&loader->names, 0, name);
    if (id == TW_NO_NAME) {
        uint32_t partition = choose_partition(loader, index, name);
        if (partition == TW_NOT_RELAYED)
            return TW_NOT_RELAYED;
        if (place(loader, name, partition, &id) != TW_OK) {
            refuse(loader, index, text, "there are more symbols than max_symbols");
            return TW_NO_ROOM;
        }
    }
    tw_plant_symbol *symbol = &loader->symbols[id];
    if (!(loader->partitions[symbol->partition].sources >> index & 1)) {
        refuse(loader, index, text,
               "that name is in a partition of other channels; give this one a prefix");
        return TW_NAME_CLASHES | (id + 1);
    }
    if (!symbol->owner_after)
        symbol->owner_after = (uint8_t)(index + 1);
    if (may_share_names(source, &loader->sources[symbol->owner_after - 1]))
        return id + 1;
    refuse(loader, index, text, "another instrument has that name; use a prefix");
    return TW_NAME_CLASHES | (id + 1);
}
