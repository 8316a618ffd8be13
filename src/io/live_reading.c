/* Reads a channel's sockets, and merges its lines by time. */
#define _GNU_SOURCE
#include "live.h"

#ifdef __linux__
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "live_state.h"

/* About as much work as a batch of datagrams. */
#define STREAM_PIECE 16384

static const char *const ORIGIN_NAMES[] = {"lines", "retransmit", "snapshots", "order_snapshots",
                                           "definitions"};

void tw_live_note(tw_live_channel *own, uint32_t issue, const char *format, ...) {
    char text[TW_DETAIL_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    tw_archive_entry entry = {
        .length = (uint16_t)strlen(text), .kind = TW_ENTRY_NOTE, .line = (uint8_t)issue};
    tw_reactor_apply(own->channel, entry, (const uint8_t *)text);
}

static void end_origin(tw_live_channel *own, tw_origin origin, int error) {
    const char *cause = error ? strerror(error) : "";
    tw_live_close(own, origin);
    tw_archive_entry entry = {
        .length = (uint16_t)strlen(cause), .kind = TW_ENTRY_END, .origin = (uint8_t)origin};
    tw_reactor_apply(own->channel, entry, (const uint8_t *)cause);
}

/* The next attempt may fail at once too. That is left to the next turn. */
void tw_live_report_failures(tw_live_channel *own) {
    for (tw_origin origin = TW_FROM_RETRANSMISSION; origin < TW_FROM_CACHE; origin++)
        if (own->origins[origin].error)
            end_origin(own, origin, own->origins[origin].error);
    for (tw_origin origin = TW_FROM_RETRANSMISSION; origin < TW_FROM_CACHE; origin++)
        own->has_more |= own->origins[origin].error != 0;
}

void tw_live_count_drops(tw_live_channel *own) {
    for (tw_origin origin = 0; origin < TW_FROM_CACHE; origin++) {
        for (uint32_t line = 0; line < own->channel->place_counts[origin]; line++) {
            tw_live_socket *socket = &own->origins[origin].sockets[line];
            uint32_t more =
                socket->has_read ? tw_socket_drops(socket->descriptor) - socket->drops : 0;
            socket->has_read = false;
            socket->drops += more;
            if (more && origin == TW_FROM_LINE)
                tw_counter_add(&own->channel->socket_drops[line], more);
            if (more)
                tw_live_note(own, TW_ISSUE_SOCKET_DROPS,
                             "%s[%u]: the kernel dropped %u datagrams; raise receive_buffer_bytes",
                             ORIGIN_NAMES[origin], line, more);
        }
    }
}

/* ---- Datagrams ---- */

static void prepare(tw_batch *batch) {
    for (size_t index = 0; index < TW_BATCH; index++) {
        batch->vectors[index] = (struct iovec){batch->buffers[index], TW_MOST_ENTRY_BYTES};
        batch->headers[index].msg_hdr =
            (struct msghdr){.msg_iov = &batch->vectors[index],
                            .msg_iovlen = 1,
                            .msg_control = batch->controls[index],
                            .msg_controllen = sizeof batch->controls[index]};
    }
    batch->is_prepared = true;
}

static int64_t to_ns(const struct timespec *time) {
    return time->tv_sec * TW_SECOND_NS + time->tv_nsec;
}

/* With both clocks asked for, three times come: the kernel's first, and the card's last. */
static int64_t time_of(const tw_live *live, tw_live_channel *own, const struct msghdr *header) {
    const struct cmsghdr *control = CMSG_FIRSTHDR(header);
    const struct timespec *times = control ? (const void *)CMSG_DATA(control) : NULL;
    if (TW_UNLIKELY(live->options.wants_hardware_times)) {
        if (times && times[2].tv_sec > 0)
            return to_ns(&times[2]);
        if (!own->has_lacked_hardware_time)
            tw_live_note(own, TW_ISSUE_SOCKET_SETUP,
                         "a packet has no hardware time, so the kernel's is used; turn stamping on "
                         "with hwstamp_ctl");
        own->has_lacked_hardware_time = true;
    }
    return TW_LIKELY(times && times->tv_sec > 0) ? to_ns(times) : live->now_ns;
}

/* Returns 0 or errno. */
static int receive(tw_live *live, tw_live_channel *own, tw_live_socket *socket, tw_batch *batch) {
    if (TW_UNLIKELY(!batch->is_prepared))
        prepare(batch);
    int count = recvmmsg(socket->descriptor, batch->headers, TW_BATCH, MSG_DONTWAIT, NULL);
    int error = count < 0 && errno != EAGAIN && errno != EINTR ? errno : 0;
    batch->next = 0;
    batch->count = count > 0 ? (uint32_t)count : 0;
    socket->is_ready = count == TW_BATCH;
    socket->has_read |= count > 0;
    for (uint32_t index = 0; index < batch->count; index++) {
        struct msghdr *header = &batch->headers[index].msg_hdr;
        batch->times_ns[index] = time_of(live, own, header);
        batch->segment_sizes[index] =
            own->channel->venue->is_relay ? tw_socket_segment_size(header) : 0;
        header->msg_controllen = sizeof batch->controls[index];
    }
    return error;
}

static void apply_segments(tw_live_channel *own, tw_archive_entry entry, const uint8_t *bytes,
                           uint32_t size) {
    for (uint32_t at = 0, length = entry.length; at < length; at += size) {
        entry.length = (uint16_t)tw_min(size, length - at);
        tw_reactor_apply(own->channel, entry, bytes + at);
    }
}

TW_INLINE void apply_next(tw_live_channel *own, tw_origin origin, uint32_t line, tw_batch *batch) {
    uint32_t index = batch->next++;
    const uint8_t *ahead = batch->buffers[(index + 2) % TW_BATCH];
    __builtin_prefetch(ahead);
    __builtin_prefetch(ahead + TW_ALIGNMENT);
    tw_archive_entry entry = {batch->times_ns[index], (uint16_t)batch->headers[index].msg_len,
                              .kind = TW_ENTRY_DATAGRAM, (uint8_t)origin, (uint8_t)line};
    if (batch->segment_sizes[index])
        apply_segments(own, entry, batch->buffers[index], batch->segment_sizes[index]);
    else
        tw_reactor_apply(own->channel, entry, batch->buffers[index]);
}

/* After a stall, one line's backlog must not run ahead of another's: its holes would be given up
 * while the packets that fill them lay unread. So when a full batch runs out, the merge waits for
 * more. */
static void read_lines(tw_live *live, tw_live_channel *own, bool reads_all) {
    uint32_t count = own->channel->place_counts[TW_FROM_LINE];
    tw_batch *batches = own->batches;
    for (uint32_t line = 0; line < count; line++) {
        tw_live_socket *socket = &own->origins[TW_FROM_LINE].sockets[line];
        if (batches[line].next == batches[line].count && (socket->is_ready || reads_all))
            receive(live, own, socket, &batches[line]);
    }
    for (;;) {
        uint32_t first = count;
        int64_t first_ns = INT64_MAX;
        for (uint32_t line = 0; line < count; line++) {
            const tw_batch *batch = &batches[line];
            if (batch->next < batch->count && batch->times_ns[batch->next] < first_ns)
                first_ns = batch->times_ns[batch->next], first = line;
        }
        if (first == count)
            return;
        apply_next(own, TW_FROM_LINE, first, &batches[first]);
        if (batches[first].next == TW_BATCH) {
            own->has_more = true;
            return;
        }
    }
}

static void read_datagrams(tw_live *live, tw_live_channel *own, tw_origin origin, uint32_t line) {
    tw_live_origin *from = &own->origins[origin];
    uint32_t generation = from->generation;
    int error = receive(live, own, &from->sockets[line], live->spare);
    if (error && origin == TW_FROM_RETRANSMISSION)
        from->error = error;
    while (live->spare->next < live->spare->count && from->generation == generation)
        apply_next(own, origin, line, live->spare);
}

/* ---- Streams ---- */

static void read_stream(tw_live *live, tw_live_channel *own, tw_origin origin, uint32_t line) {
    tw_live_origin *stream = &own->origins[origin];
    uint8_t *piece = live->spare->buffers[0];
    if (stream->unsent_length)
        tw_live_flush(live, own, origin);
    stream->sockets[line].is_ready = false;
    ssize_t length = recv(stream->sockets[line].descriptor, piece, STREAM_PIECE, 0);
    int error = length < 0 ? errno : 0;
    if (length > 0)
        tw_reactor_apply(own->channel,
                         (tw_archive_entry){live->now_ns, (uint16_t)length, .kind = TW_ENTRY_STREAM,
                                            (uint8_t)origin},
                         piece);
    else if (error != EAGAIN && error != EINTR)
        end_origin(own, origin, stream->stream_error ? stream->stream_error : error);
}

void tw_live_read(tw_live *live, tw_live_channel *own, bool reads_all) {
    own->has_more = false;
    if (!live->capture)
        read_lines(live, own, reads_all);
    for (tw_origin origin = TW_FROM_RETRANSMISSION; own->open_origins >> origin; origin++) {
        for (uint32_t line = 0; line < own->channel->place_counts[origin]; line++) {
            const tw_live_socket *socket = &own->origins[origin].sockets[line];
            if (socket->is_open && (socket->is_ready || reads_all))
                (tw_live_is_stream(own, origin) ? read_stream : read_datagrams)(live, own, origin,
                                                                                line);
        }
    }
}
#endif
