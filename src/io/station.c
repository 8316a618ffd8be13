#include <stdlib.h>

#include "notice.h"
#include "station_queues.h"

/* Each is likely a miss of the cache, and the feed waits meanwhile. */
enum {
    BOOKS_PER_POSTING = 1024
};

static void lay_out(tw_station *station, tw_layout *layout, const tw_station_config *config) {
    tw_layout_take(layout, 1, sizeof *station);
    station->config = *config;
    size_t owed_rows = config->queue_rows ? config->channel_count * (1 + TW_MOST_KEPT_GAPS) : 1;
    station->rows.capacity = (config->queue_rows + owed_rows) * sizeof(tw_row);
    station->rows.bytes = tw_layout_take(layout, station->rows.capacity, 1);
    station->archive.capacity = config->archive_bytes;
    station->archive.bytes = tw_layout_take(layout, config->archive_bytes, 1);
    station->channels = tw_layout_take(layout, config->channel_count, sizeof *station->channels);
    station->writer = tw_layout_take(layout, 1, sizeof *station->writer);
    station->entry_bytes = tw_layout_take(layout, TW_MOST_ENTRY_BYTES, 1);
}

size_t tw_station_size(const tw_station_config *config) {
    tw_station measured;
    tw_layout layout = {0};
    lay_out(&measured, &layout, config);
    return layout.used;
}

tw_station *tw_station_init(void *memory, const tw_station_config *config) {
    tw_station *station = memory;
    lay_out(station, &(tw_layout){.base = memory}, config);
    if (config->archive_bytes)
        tw_writer_start(station->writer, (tw_output){.as_pcapng = true});
    return station;
}

tw_status tw_station_add_handler(tw_station *station, void *memory, size_t size,
                                 const tw_handler_config *config) {
    tw_station_channel *channel = &station->channels[config->channel];
    channel->station = station;
    channel->index = config->channel;
    channel->is_cme = strcmp(config->protocol, "mdp3") == 0;
    channel->is_relay = strcmp(config->protocol, "relay") == 0;
    tw_handler_sink sink = tw_station_sink(channel);
    return tw_handler_init(memory, size, config, &sink, &channel->handler);
}

void tw_station_destroy(tw_station *station) {
    tw_allocator heap = tw_heap_allocator();
    for (uint32_t index = 0; index < station->config.channel_count; index++)
        if (station->channels[index].handler)
            tw_handler_destroy(station->channels[index].handler);
    for (size_t index = 0; index < station->events.count; index++)
        free(((tw_station_event *)station->events.items)[index].saved);
    tw_vector_release(&station->events, &heap);
}

void tw_station_enter(tw_station_channel *channel) {
    tw_lock_acquire_politely(&channel->lock);
}

void tw_station_leave(tw_station_channel *channel) {
    if (TW_UNLIKELY(channel->is_dropping))
        tw_station_end_dropping(channel, tw_handler_phase(channel->handler) == TW_PHASE_STOPPED);
    tw_lock_release(&channel->lock);
    tw_station_publish(channel->station);
}

void tw_station_post(tw_station_channel *channel, int64_t now_ns) {
    tw_posted_health posted = {.time_ns = now_ns};
    tw_handler_glance(channel->handler, now_ns, &channel->survey, BOOKS_PER_POSTING,
                      &posted.health);
    tw_notice_post(&channel->notice_lock, &channel->notice, &posted, sizeof posted);
}

void tw_station_read_posted(tw_station_channel *channel, tw_posted_health *posted) {
    tw_notice_read(&channel->notice_lock, &channel->notice, posted, sizeof *posted);
    tw_handler_read_leads(channel->handler, &posted->health);
}

static tw_status end_origin(tw_station_channel *channel, tw_archive_entry entry,
                            const uint8_t *bytes) {
    char cause[TW_DETAIL_SIZE] = "";
    memcpy(cause, bytes, tw_min(entry.length, sizeof cause - 1));
    return tw_handler_end(channel->handler, entry.origin, entry.length ? cause : NULL,
                          channel->station->now_ns);
}

TW_NOINLINE static tw_status apply_control(tw_station_channel *channel, tw_archive_entry entry,
                                           const uint8_t *bytes) {
    tw_station *station = channel->station;
    switch (entry.kind) {
    case TW_ENTRY_END:
        return end_origin(channel, entry, bytes);
    case TW_ENTRY_CLOCK:
        station->now_ns = entry.time_ns;
        return TW_OK;
    case TW_ENTRY_START:
        return tw_handler_start(channel->handler, station->now_ns);
    case TW_ENTRY_POLL:
        return tw_handler_poll(channel->handler, station->now_ns);
    case TW_ENTRY_STOP:
        channel->has_stopped = tw_handler_phase(channel->handler) != TW_PHASE_STOPPED;
        return tw_handler_stop(channel->handler, station->now_ns);
    case TW_ENTRY_NOTE:
        tw_station_raise(channel, entry.line, (tw_name){(const char *)bytes, entry.length});
        return TW_OK;
    default:
        return TW_DAMAGED;
    }
}

tw_status tw_station_apply(tw_station_channel *channel, tw_archive_entry entry,
                           const uint8_t *bytes) {
    tw_station *station = channel->station;
    entry.channel = channel->index;
    if (station->archive.capacity)
        tw_station_archive(station, &entry, bytes);
    if (TW_UNLIKELY(entry.kind > TW_ENTRY_STREAM))
        return apply_control(channel, entry, bytes);
    return tw_handler_push(channel->handler, entry.origin, entry.line, bytes, entry.length,
                           entry.time_ns, station->now_ns);
}

tw_status tw_station_apply_one(tw_station *station, tw_archive_entry entry, const uint8_t *bytes) {
    if (entry.channel >= station->config.channel_count || entry.origin >= TW_ORIGINS ||
        (entry.kind == TW_ENTRY_NOTE ? entry.line > TW_ISSUE_SLOW_CONSUMER
                                     : entry.line >= TW_HANDLER_MAX_LINES))
        return TW_INVALID_ARGUMENT;
    tw_station_channel *channel = &station->channels[entry.channel];
    tw_station_enter(channel);
    tw_status status = tw_station_apply(channel, entry, bytes);
    tw_station_leave(channel);
    return status;
}

const char *tw_station_replay(tw_station *station, tw_container *container, const uint8_t *bytes,
                              size_t length, size_t *used) {
    size_t size;
    /* Relaxed: the flag carries nothing with it. */
    for (*used = 0; *used < length && !TW_PEEK(station->is_stopping); *used += size) {
        tw_archive_entry entry;
        const uint8_t *payload;
        tw_record_kind kind =
            tw_archive_read(container, bytes + *used, length - *used, &entry, &payload, &size);
        if (kind == TW_RECORD_INCOMPLETE || kind == TW_RECORD_DAMAGED)
            return container->damage;
        if (kind == TW_RECORD_FRAME && entry.kind == TW_ENTRY_LOSS)
            return "the disk fell behind here, and some inputs were not archived";
        if (kind == TW_RECORD_FRAME && tw_station_apply_one(station, entry, payload) != TW_OK)
            return "this record does not fit the run's settings";
    }
    return NULL;
}
