/* The directory of sequences, by channel and session. */
#include "tickweave/tracker.h"

#include "base/lock.h"
#include "base/names.h"

/* A channel is a name in scope 0, and a session one in the scope of its channel's id plus 1. */
enum {
    MOST_NAMES = 2 * TW_MAX_SEQUENCES,
    TEXT_PER_NAME = 64
};

struct tw_tracker {
    tw_lock lock;
    tw_sequence_config config;
    tw_names names;
    tw_sequence **by_name;
    uint32_t *opened; /* the name of each sequence, in order of opening */
    size_t count;
};

static void lay_out(tw_tracker *tracker, tw_layout *layout) {
    tw_layout_take(layout, 1, sizeof *tracker);
    tracker->by_name = tw_layout_take(layout, MOST_NAMES, sizeof *tracker->by_name);
    tracker->opened = tw_layout_take(layout, TW_MAX_SEQUENCES, sizeof *tracker->opened);
    tw_names_lay_out(&tracker->names, layout, MOST_NAMES, MOST_NAMES * TEXT_PER_NAME, 0);
}

size_t tw_tracker_size(const tw_sequence_config *config) {
    tw_tracker measured;
    tw_layout layout = {0};
    if (tw_sequence_size(config) && config->allocator.allocate)
        lay_out(&measured, &layout);
    return layout.used;
}

tw_status tw_tracker_init(void *memory, size_t size, const tw_sequence_config *config,
                          tw_tracker **made) {
    tw_status status = tw_memory_check(memory, size, tw_tracker_size(config));
    if (status != TW_OK)
        return status;
    tw_tracker *tracker = memset(memory, 0, sizeof *tracker);
    tracker->config = *config;
    lay_out(tracker, &(tw_layout){.base = memory});
    tw_names_clear(&tracker->names);
    *made = tracker;
    return TW_OK;
}

void tw_tracker_destroy(tw_tracker *tracker) {
    for (size_t index = 0; index < tracker->count; index++) {
        tw_sequence *sequence = tracker->by_name[tracker->opened[index]];
        tw_sequence_destroy(sequence);
        tw_release(&tracker->config.allocator, sequence);
    }
}

static tw_status open_name(tw_tracker *tracker, uint32_t scope, tw_name name, uint32_t *id) {
    uint32_t known = tracker->names.count;
    tw_status status = tw_names_open(&tracker->names, scope, name, id);
    if (status == TW_OK && *id == known)
        tracker->by_name[*id] = NULL;
    return status;
}

static tw_status make_sequence(tw_tracker *tracker, uint32_t id) {
    if (tracker->count == TW_MAX_SEQUENCES)
        return TW_FULL;
    size_t size = tw_sequence_size(&tracker->config);
    void *memory = tw_allocate(&tracker->config.allocator, size);
    if (!memory)
        return TW_NO_MEMORY;
    tw_status status = tw_sequence_init(memory, size, &tracker->config, &tracker->by_name[id]);
    if (status == TW_OK)
        tracker->opened[tracker->count++] = id;
    else
        tw_release(&tracker->config.allocator, memory);
    return status;
}

tw_status tw_tracker_open(tw_tracker *tracker, tw_name channel, tw_name session,
                          tw_sequence **sequence) {
    uint32_t id;
    tw_lock_acquire(&tracker->lock);
    tw_status status = open_name(tracker, 0, channel, &id);
    if (status == TW_OK && session.text)
        status = open_name(tracker, id + 1, session, &id);
    if (status == TW_OK && !tracker->by_name[id])
        status = make_sequence(tracker, id);
    *sequence = status == TW_OK ? tracker->by_name[id] : NULL;
    tw_lock_release(&tracker->lock);
    return status;
}

tw_sequence *tw_tracker_at(tw_tracker *tracker, size_t index, tw_name *channel, tw_name *session) {
    tw_sequence *sequence = NULL;
    tw_lock_acquire(&tracker->lock);
    if (index < tracker->count) {
        uint32_t id = tracker->opened[index], scope = tw_names_scope(&tracker->names, id);
        sequence = tracker->by_name[id];
        *channel = tw_names_text(&tracker->names, scope ? scope - 1 : id);
        *session = scope ? tw_names_text(&tracker->names, id) : (tw_name){0};
    }
    tw_lock_release(&tracker->lock);
    return sequence;
}
