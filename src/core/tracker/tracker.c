/* The directory of sequences, by channel and session. */
#include "tickweave/tracker.h"

#include "base/lock.h"
#include "base/names.h"

/* Each has its own block, so that forgetting it frees its names too. Their text follows it. */
typedef struct entry {
    struct entry *next; /* in its bucket */
    tw_sequence *sequence;
    tw_name channel, session;
} entry;

struct tw_tracker {
    tw_lock lock;
    tw_sequence_config config;
    entry **buckets;
    entry **opened; /* in order of opening */
    size_t count;
};

static void lay_out(tw_tracker *tracker, tw_layout *layout) {
    tw_layout_take(layout, 1, sizeof *tracker);
    tracker->buckets = tw_layout_take(layout, TW_MAX_SEQUENCES, sizeof *tracker->buckets);
    tracker->opened = tw_layout_take(layout, TW_MAX_SEQUENCES, sizeof *tracker->opened);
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
    memset(tracker->buckets, 0, TW_MAX_SEQUENCES * sizeof *tracker->buckets);
    *made = tracker;
    return TW_OK;
}

static void free_entry(const tw_tracker *tracker, entry *item) {
    tw_sequence_destroy(item->sequence);
    tw_release(&tracker->config.allocator, item->sequence);
    tw_release(&tracker->config.allocator, item);
}

void tw_tracker_destroy(tw_tracker *tracker) {
    for (size_t index = 0; index < tracker->count; index++)
        free_entry(tracker, tracker->opened[index]);
}

static tw_status check_names(tw_name channel, tw_name session) {
    tw_status status = tw_name_check(channel);
    return status == TW_OK && session.text ? tw_name_check(session) : status;
}

/* Returns the link to the entry, which is null if there is none. */
static entry **find(const tw_tracker *tracker, tw_name channel, tw_name session) {
    uint64_t hash = tw_hash_bytes((const uint8_t *)channel.text, channel.length, 0);
    if (session.text)
        hash = tw_hash_bytes((const uint8_t *)session.text, session.length, hash);
    entry **link = &tracker->buckets[(hash ^ hash >> 32) % TW_MAX_SEQUENCES];
    while (*link &&
           !(tw_name_equals((*link)->channel, channel) &&
             (session.text ? tw_name_equals((*link)->session, session) : !(*link)->session.text)))
        link = &(*link)->next;
    return link;
}

static tw_status add(tw_tracker *tracker, entry **link, tw_name channel, tw_name session) {
    if (tracker->count == TW_MAX_SEQUENCES)
        return TW_FULL;
    const tw_allocator *allocator = &tracker->config.allocator;
    size_t size = tw_sequence_size(&tracker->config);
    void *memory = tw_allocate(allocator, size);
    entry *item =
        tw_allocate(allocator, sizeof *item + channel.length + (session.text ? session.length : 0));
    tw_status status = memory && item
                           ? tw_sequence_init(memory, size, &tracker->config, &item->sequence)
                           : TW_NO_MEMORY;
    if (status != TW_OK) {
        tw_release(allocator, memory);
        tw_release(allocator, item);
        return status;
    }
    char *text = memcpy(item + 1, channel.text, channel.length);
    item->next = NULL;
    item->channel = (tw_name){text, channel.length};
    item->session =
        session.text
            ? (tw_name){memcpy(text + channel.length, session.text, session.length), session.length}
            : (tw_name){0};
    *link = tracker->opened[tracker->count++] = item;
    return TW_OK;
}

tw_status tw_tracker_open(tw_tracker *tracker, tw_name channel, tw_name session,
                          tw_sequence **sequence) {
    tw_status status = check_names(channel, session);
    *sequence = NULL;
    if (status != TW_OK)
        return status;
    tw_lock_acquire(&tracker->lock);
    entry **link = find(tracker, channel, session);
    if (*link || (status = add(tracker, link, channel, session)) == TW_OK)
        *sequence = (*link)->sequence;
    tw_lock_release(&tracker->lock);
    return status;
}

tw_status tw_tracker_forget(tw_tracker *tracker, tw_name channel, tw_name session) {
    tw_status status = check_names(channel, session);
    if (status != TW_OK)
        return status;
    tw_lock_acquire(&tracker->lock);
    entry **link = find(tracker, channel, session), *item = *link, **place = tracker->opened;
    if (item) {
        *link = item->next;
        while (*place != item)
            place++;
        memmove(place, place + 1,
                (size_t)(tracker->opened + --tracker->count - place) * sizeof *place);
        free_entry(tracker, item);
    }
    tw_lock_release(&tracker->lock);
    return TW_OK;
}

tw_sequence *tw_tracker_at(tw_tracker *tracker, size_t index, tw_name *channel, tw_name *session) {
    tw_sequence *sequence = NULL;
    tw_lock_acquire(&tracker->lock);
    if (index < tracker->count) {
        sequence = tracker->opened[index]->sequence;
        *channel = tracker->opened[index]->channel;
        *session = tracker->opened[index]->session;
    }
    tw_lock_release(&tracker->lock);
    return sequence;
}
