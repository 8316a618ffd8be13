#include <stdlib.h>

#include "reactor.h"

/* Each is likely a miss of the cache, and the feed waits meanwhile. */
enum {
    BOOKS_PER_POSTING = 1024
};

static void lay_out(tw_reactor *reactor, tw_layout *layout, const tw_reactor_config *config) {
    tw_layout_take(layout, 1, sizeof *reactor);
    reactor->config = *config;
    size_t owed_rows = config->queue_rows ? config->channel_count * (2 + TW_MOST_KEPT_GAPS) : 1;
    reactor->rows.capacity = (config->queue_rows + owed_rows) * sizeof(tw_row);
    reactor->rows.bytes = tw_layout_take(layout, reactor->rows.capacity, 1);
    reactor->archive.capacity = config->archive_bytes;
    reactor->archive.bytes = tw_layout_take(layout, config->archive_bytes, 1);
    reactor->channels = tw_layout_take(layout, config->channel_count, sizeof *reactor->channels);
    reactor->writer = tw_layout_take(layout, 1, sizeof *reactor->writer);
    reactor->entry_bytes = tw_layout_take(layout, TW_MOST_ENTRY_BYTES, 1);
}

size_t tw_reactor_size(const tw_reactor_config *config) {
    tw_reactor measured;
    tw_layout layout = {0};
    lay_out(&measured, &layout, config);
    return layout.used;
}

tw_reactor *tw_reactor_init(void *memory, const tw_reactor_config *config) {
    tw_reactor *reactor = memory;
    lay_out(reactor, &(tw_layout){.base = memory}, config);
    atomic_init(&reactor->waits_for_room, config->waits_for_room);
    if (config->archive_bytes)
        tw_writer_start(reactor->writer, (tw_output){.as_pcapng = true});
    return reactor;
}

tw_status tw_reactor_add_handler(tw_reactor *reactor, void *memory, size_t size,
                                 const tw_handler_config *config) {
    tw_reactor_channel *channel = &reactor->channels[config->channel];
    channel->reactor = reactor;
    channel->index = config->channel;
    channel->venue = tw_venue_named(config->protocol);
    tw_handler_sink sink = tw_reactor_sink(channel);
    tw_status status = tw_handler_init(memory, size, config, &sink, &channel->handler);
    if (status != TW_OK)
        return status;
    tw_handler_allow_freeing(channel->handler, tw_reactor_reindex);
    if (reactor->config.queue_rows)
        tw_handler_give_notes(channel->handler);
    return TW_OK;
}

static void give_rows_to_role(void *context, const tw_row *rows, size_t count) {
    tw_reactor_channel *channel = context;
    const tw_role *role = &channel->reactor->role;
    role->rows(role->context, channel, rows, count);
}

void tw_reactor_set_role(tw_reactor *reactor, tw_role role) {
    reactor->role = role;
    for (uint32_t index = 0; index < reactor->config.channel_count; index++) {
        tw_handler_allow_freeing(reactor->channels[index].handler, NULL);
        if (!reactor->config.queue_rows)
            tw_handler_set_rows(reactor->channels[index].handler, give_rows_to_role);
    }
}

static void release_events(tw_vector *events) {
    tw_allocator heap = tw_heap_allocator();
    for (size_t index = 0; index < events->count; index++)
        free(((tw_reactor_event *)events->items)[index].saved);
    tw_vector_release(events, &heap);
}

void tw_reactor_destroy(tw_reactor *reactor) {
    for (uint32_t index = 0; index < reactor->config.channel_count; index++)
        if (reactor->channels[index].handler)
            tw_handler_destroy(reactor->channels[index].handler);
    release_events(&reactor->events);
    release_events(&reactor->reindexings);
    tw_allocator heap = tw_heap_allocator();
    tw_vector_release(&reactor->reader.spilled, &heap);
}

void tw_reactor_enter(tw_reactor_channel *channel) {
    tw_lock_acquire_politely(&channel->lock);
}

void tw_reactor_leave(tw_reactor_channel *channel) {
    if (TW_UNLIKELY(channel->is_dropping))
        tw_reactor_end_dropping(channel, tw_handler_phase(channel->handler) == TW_PHASE_STOPPED);
    tw_lock_release(&channel->lock);
    tw_reactor_publish(channel->reactor);
}

void tw_reactor_post(tw_reactor_channel *channel, int64_t now_ns) {
    tw_posted_health posted = {.time_ns = now_ns};
    tw_handler_glance(channel->handler, now_ns, &channel->survey, BOOKS_PER_POSTING,
                      &posted.health);
    tw_notice_post(&channel->notice_lock, &channel->notice, &posted, sizeof posted);
}

void tw_reactor_read_posted(tw_reactor_channel *channel, tw_posted_health *posted) {
    tw_notice_read(&channel->notice_lock, &channel->notice, posted, sizeof *posted);
    tw_handler_read_leads(channel->handler, &posted->health);
}

static tw_status end_origin(tw_reactor_channel *channel, tw_archive_entry entry,
                            const uint8_t *bytes) {
    char cause[TW_DETAIL_SIZE] = "";
    memcpy(cause, bytes, tw_min(entry.length, sizeof cause - 1));
    return tw_handler_end(channel->handler, entry.origin, entry.length ? cause : NULL,
                          channel->reactor->now_ns);
}

TW_NOINLINE static tw_status apply_control(tw_reactor_channel *channel, tw_archive_entry entry,
                                           const uint8_t *bytes) {
    tw_reactor *reactor = channel->reactor;
    switch (entry.kind) {
    case TW_ENTRY_END:
        return end_origin(channel, entry, bytes);
    case TW_ENTRY_CLOCK:
        reactor->now_ns = entry.time_ns;
        return TW_OK;
    case TW_ENTRY_START:
        return tw_handler_start(channel->handler, reactor->now_ns);
    case TW_ENTRY_POLL:
        return tw_handler_poll(channel->handler, reactor->now_ns);
    case TW_ENTRY_STOP:
        channel->has_stopped = tw_handler_phase(channel->handler) != TW_PHASE_STOPPED;
        return tw_handler_stop(channel->handler, reactor->now_ns);
    case TW_ENTRY_NOTE:
        tw_reactor_raise(channel, entry.line, (tw_name){(const char *)bytes, entry.length});
        return TW_OK;
    default:
        return TW_DAMAGED;
    }
}

tw_status tw_reactor_apply(tw_reactor_channel *channel, tw_archive_entry entry,
                           const uint8_t *bytes) {
    tw_reactor *reactor = channel->reactor;
    entry.channel = channel->index;
    if (reactor->archive.capacity)
        tw_reactor_archive(reactor, &entry, bytes);
    if (TW_UNLIKELY(entry.kind > TW_ENTRY_STREAM))
        return apply_control(channel, entry, bytes);
    return tw_handler_push(channel->handler, entry.origin, entry.line, bytes, entry.length,
                           entry.time_ns, reactor->now_ns);
}

tw_status tw_reactor_apply_one(tw_reactor *reactor, tw_archive_entry entry, const uint8_t *bytes) {
    if (entry.channel >= reactor->config.channel_count || entry.origin >= TW_ORIGINS ||
        (entry.kind == TW_ENTRY_NOTE ? entry.line > TW_ISSUE_SLOW_CONSUMER
                                     : entry.line >= TW_HANDLER_MAX_LINES))
        return TW_INVALID_ARGUMENT;
    tw_reactor_channel *channel = &reactor->channels[entry.channel];
    tw_reactor_enter(channel);
    tw_status status = tw_reactor_apply(channel, entry, bytes);
    tw_reactor_leave(channel);
    return status;
}

const char *tw_reactor_replay(tw_reactor *reactor, tw_container *container, const uint8_t *bytes,
                              size_t length, size_t *used) {
    size_t size;
    /* Relaxed: the flag carries nothing with it. */
    for (*used = 0; *used < length && !TW_PEEK(reactor->is_stopping); *used += size) {
        tw_archive_entry entry;
        const uint8_t *payload;
        tw_record_kind kind =
            tw_archive_read(container, bytes + *used, length - *used, &entry, &payload, &size);
        if (kind == TW_RECORD_INCOMPLETE || kind == TW_RECORD_DAMAGED)
            return container->damage;
        if (kind == TW_RECORD_FRAME && entry.kind == TW_ENTRY_LOSS)
            return "the disk fell behind here, and some inputs were not archived";
        if (kind == TW_RECORD_FRAME && tw_reactor_apply_one(reactor, entry, payload) != TW_OK)
            return "this record does not fit the run's settings";
    }
    return NULL;
}
