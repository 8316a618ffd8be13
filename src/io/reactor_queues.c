/* The queues by which a reactor's rows, events and archive leave it. */
#define _POSIX_C_SOURCE 200809L
#include <stdlib.h>
#include <unistd.h>

#include "reactor.h"

enum {
    MOST_WAITING_EVENTS = 100000,
    NAP_NS = 100000,
    MOST_NAPS_ON_STOPPING = 10000
};

/* If the pipe is full, its reader has a byte to wake it already. */
static void signal_on(int descriptor) {
    ssize_t written = write(descriptor, "", 1);
    (void)written;
}

/* The flag is sequentially consistent, as the ring's positions are: either the reader sees the
 * rows, or this sees that it sleeps. */
void tw_reactor_wake_reader(tw_reactor *reactor) {
    if (atomic_load(&reactor->reader_sleeps) && tw_byte_ring_waiting(&reactor->rows) &&
        atomic_exchange(&reactor->reader_sleeps, false))
        signal_on(reactor->config.row_signal);
}

/* The peeks are relaxed, since only the driving thread publishes. */
void tw_reactor_publish(tw_reactor *reactor) {
    if (reactor->archive.written != TW_PEEK(reactor->archive.published))
        tw_byte_ring_publish(&reactor->archive);
    if (reactor->rows.written == TW_PEEK(reactor->rows.published))
        return;
    tw_byte_ring_publish(&reactor->rows);
    if (!reactor->wakes_reader_later)
        tw_reactor_wake_reader(reactor);
}

/* ---- Events ---- */

/* Behind a listener that is stuck, issues are only counted, so that each BEGIN keeps its END. */
static void queue_event(tw_reactor *reactor, tw_reactor_event event) {
    tw_allocator heap = tw_heap_allocator();
    tw_reactor_publish(reactor);
    event.rows_before = reactor->rows.written / sizeof(tw_row);
    tw_lock_acquire(&reactor->event_lock);
    bool is_first = reactor->events.count == 0;
    bool is_wanted =
        reactor->events.count < MOST_WAITING_EVENTS || event.event.happening != TW_ISSUE_ARISES;
    tw_reactor_event *room =
        is_wanted ? tw_vector_append(&reactor->events, &heap, sizeof event) : NULL;
    if (room)
        *room = event;
    tw_lock_release(&reactor->event_lock);
    if (!room) {
        free(event.saved);
        tw_counter_add(&reactor->dropped_events, 1);
    } else if (is_first) {
        signal_on(reactor->config.event_signal);
    }
}

static tw_vector take_all(tw_reactor *reactor, tw_vector *queue) {
    tw_lock_acquire(&reactor->event_lock);
    tw_vector events = *queue;
    *queue = (tw_vector){0};
    tw_lock_release(&reactor->event_lock);
    return events;
}

tw_vector tw_reactor_take_events(tw_reactor *reactor) {
    return take_all(reactor, &reactor->events);
}

void tw_reactor_add_event(tw_reactor *reactor, const tw_handler_event *event) {
    queue_event(reactor, (tw_reactor_event){*event});
}

static void take_event(void *context, const tw_handler_event *event) {
    tw_reactor_add_event(((tw_reactor_channel *)context)->reactor, event);
}

void tw_reactor_raise(tw_reactor_channel *channel, uint32_t issue, tw_name detail) {
    tw_handler_event event = {TW_ISSUE_ARISES, tw_handler_phase(channel->handler), .issue = issue,
                              .channel = channel->index, .time_ns = channel->reactor->now_ns};
    memcpy(event.detail, detail.text, tw_min(detail.length, sizeof event.detail - 1));
    take_event(channel, &event);
}

static void take_request(void *context, const tw_request *request) {
    tw_reactor_channel *channel = context;
    tw_reactor *reactor = channel->reactor;
    if (!reactor->serve)
        return;
    uint8_t *saved = request->kind == TW_REQUEST_SAVE ? malloc(request->length) : NULL;
    if (saved)
        queue_event(reactor,
                    (tw_reactor_event){.event.channel = channel->index,
                                       .saved = memcpy(saved, request->bytes, request->length),
                                       request->length});
    else
        reactor->serve(reactor->server, channel->index, request);
}

/* ---- What a slow consumer is owed: one gap row for the dropped records, and the gap rows that
 * were among them ---- */

static bool is_in_sequence(const tw_row *row) {
    return row->kind != TW_ROW_GAP || row->event != TW_GAP_CONFLICT;
}

static int64_t earlier_bound(int64_t left_ns, int64_t right_ns) {
    return left_ns < right_ns ? left_ns : right_ns; /* TW_NULL is the lowest */
}

static int64_t later_bound(int64_t left_ns, int64_t right_ns) {
    return left_ns == TW_NULL || right_ns == TW_NULL ? TW_NULL : tw_later(left_ns, right_ns);
}

/* Past the end of a session, the numbers no longer say how far it reaches. */
static void widen(tw_row *gap, const tw_row *other) {
    bool has_end = gap->span.last && other->span.last && gap->session == other->session;
    gap->seq = gap->session == other->session ? tw_min(gap->seq, other->seq) : gap->seq;
    gap->span.last = has_end ? tw_max(gap->span.last, other->span.last) : 0;
    gap->ts_event = earlier_bound(gap->ts_event, other->ts_event);
    gap->span.ts_event_end = later_bound(gap->span.ts_event_end, other->span.ts_event_end);
    gap->source = gap->source == other->source ? gap->source : 0;
    gap->symbol = gap->symbol == other->symbol ? gap->symbol : TW_NO_SYMBOL;
}

/* Once TW_EXACT_GAPS are kept, each further one widens the last that has its reason. */
static void keep_gap(tw_drops *drops, const tw_row *gap) {
    for (uint32_t index = drops->gap_count; drops->gap_count >= TW_EXACT_GAPS && index--;) {
        if (drops->gaps[index].event == gap->event) {
            widen(&drops->gaps[index], gap);
            return;
        }
    }
    drops->gaps[drops->gap_count++] = *gap;
}

/* A snapshot's rows have no numbers of their own, and its times say nothing of what it replaces. */
static tw_row span_of(const tw_row *row) {
    bool is_snapshot = row->flags & TW_FLAG(SNAPSHOT), is_gap = row->kind == TW_ROW_GAP;
    uint64_t last = is_snapshot                               ? 0
                    : is_gap && row->event != TW_GAP_UPSTREAM ? row->span.last
                                                              : row->seq;
    return (tw_row){is_snapshot ? TW_NULL : row->ts_event,
                    row->ts_recv,
                    row->ts_proc,
                    row->seq,
                    .session = row->session,
                    .symbol = TW_NO_SYMBOL,
                    .channel = row->channel,
                    .event = TW_GAP_SLOW_CONSUMER,
                    .kind = TW_ROW_GAP,
                    .source = row->source,
                    .span = {last, .ts_event_end = is_snapshot ? TW_NULL
                                                   : is_gap    ? row->span.ts_event_end
                                                               : row->ts_event}};
}

static void note_dropped(tw_drops *drops, const tw_row *rows, size_t count) {
    for (const tw_row *row = rows; row < rows + count; row++) {
        if (row->kind == TW_ROW_GAP)
            keep_gap(drops, row);
        if (row->kind == TW_ROW_NOTE || !is_in_sequence(row))
            continue;
        tw_row span = span_of(row);
        uint64_t first = drops->has_span ? drops->span.seq : span.seq;
        if (drops->has_span)
            widen(&drops->span, &span);
        else
            drops->span = span;
        drops->span.seq = first;
        drops->has_span = true;
    }
}

/* ---- Rows ---- */

static size_t row_limit(const tw_reactor *reactor) {
    return reactor->config.queue_rows * sizeof(tw_row);
}

/* The ring has room beyond its limit for each channel's note and gap rows. */
void tw_reactor_end_dropping(tw_reactor_channel *channel, bool is_last_chance) {
    tw_reactor *reactor = channel->reactor;
    if (!is_last_chance && tw_byte_ring_used(&reactor->rows) > row_limit(reactor) / 2)
        return;
    tw_drops *drops = &channel->drops;
    tw_row note = {.session = TW_NO_SESSION,
                   .symbol = TW_NO_SYMBOL,
                   .channel = channel->index,
                   .event = TW_NOTE_ROWS_DROPPED,
                   .kind = TW_ROW_NOTE};
    tw_byte_ring_put(&reactor->rows, &note, sizeof note);
    if (drops->has_span)
        tw_byte_ring_put(&reactor->rows, &drops->span, sizeof(tw_row));
    tw_byte_ring_put(&reactor->rows, drops->gaps, drops->gap_count * sizeof(tw_row));
    channel->rows_end = reactor->rows.written / sizeof(tw_row);
    drops->gap_count = 0;
    channel->is_dropping = drops->has_span = false;
}

static void drop(tw_reactor_channel *channel, const tw_row *rows, size_t count) {
    static const char DETAIL[] = "the record queue is full, so records are being dropped; books "
                                 "are stale until you have caught up";
    if (!channel->is_dropping)
        tw_reactor_raise(channel, TW_ISSUE_SLOW_CONSUMER, (tw_name){DETAIL, sizeof DETAIL});
    channel->is_dropping = true;
    note_dropped(&channel->drops, rows, count);
    tw_counter_add(&channel->reactor->dropped_rows, rows->kind == TW_ROW_NOTE ? 0 : count);
}

/* The load is sequentially consistent, though the lock that it names orders all that matters. */
static bool spill(tw_reactor *reactor) {
    tw_lock *lock = atomic_load(&reactor->spilling_lock);
    if (!lock)
        return false;
    tw_lock_acquire(lock);
    tw_status status = tw_reactor_spill_rows(reactor);
    tw_lock_release(lock);
    return status == TW_OK;
}

/* `held` is null, or a lock that is let go meanwhile, since the consumer may be reading a book
 * before it polls. On stopping, a reader that makes no room for a second or so is given up. */
static void wait_for_room(tw_reactor *reactor, size_t size, tw_lock *held) {
    tw_reactor_publish(reactor);
    tw_reactor_wake_reader(reactor);
    /* Relaxed: neither flag carries anything with it. */
    atomic_store_explicit(&reactor->is_held_up, true, memory_order_relaxed);
    if (held)
        tw_lock_release(held);
    for (uint32_t naps = 0; naps < MOST_NAPS_ON_STOPPING &&
                            !tw_byte_ring_fits(&reactor->rows, size, row_limit(reactor));
         naps += TW_PEEK(reactor->is_stopping))
        if (!spill(reactor))
            tw_platform_nap(NAP_NS);
    if (held)
        tw_lock_acquire(held);
    atomic_store_explicit(&reactor->is_held_up, false, memory_order_relaxed);
}

void tw_reactor_add_rows(tw_reactor *reactor, const tw_row *rows, size_t count) {
    for (size_t piece; count && reactor->config.queue_rows; rows += piece, count -= piece) {
        size_t size = (piece = tw_min(count, reactor->config.queue_rows / 2)) * sizeof *rows;
        if (!tw_byte_ring_fits(&reactor->rows, size, row_limit(reactor)))
            wait_for_room(reactor, size, NULL);
        if (!tw_byte_ring_fits(&reactor->rows, size, row_limit(reactor)))
            break;
        tw_byte_ring_put(&reactor->rows, rows, size);
    }
    tw_reactor_publish(reactor);
}

TW_NOINLINE static bool make_room(tw_reactor_channel *channel, size_t size) {
    tw_reactor *reactor = channel->reactor;
    if (channel->is_dropping)
        tw_reactor_end_dropping(channel, false);
    else if (TW_PEEK(reactor->waits_for_room) || TW_PEEK(reactor->is_stopping))
        wait_for_room(reactor, size, &channel->lock);
    return !channel->is_dropping && tw_byte_ring_fits(&reactor->rows, size, row_limit(reactor));
}

static void take_rows(void *context, const tw_row *rows, size_t count) {
    tw_reactor_channel *channel = context;
    tw_reactor *reactor = channel->reactor;
    size_t size = count * sizeof *rows;
    if (TW_LIKELY(!channel->is_dropping &&
                  tw_byte_ring_fits(&reactor->rows, size, row_limit(reactor))) ||
        make_room(channel, size))
        tw_byte_ring_put(&reactor->rows, rows, size);
    else
        drop(channel, rows, count);
    channel->rows_end = reactor->rows.written / sizeof(tw_row);
}

tw_handler_sink tw_reactor_sink(tw_reactor_channel *channel) {
    return (tw_handler_sink){channel->reactor->config.queue_rows ? take_rows : NULL, take_event,
                             take_request, channel};
}

/* ---- Reindexings: the rows that came before one keep the names that they had ---- */

size_t tw_reactor_copy_names(const tw_reactor_channel *channel, bool of_sessions, uint32_t start,
                             uint8_t *text, size_t room) {
    for (size_t used = 0;; start++) {
        tw_name name = (of_sessions ? tw_handler_session_name
                                    : tw_handler_symbol_name)(channel->handler, start);
        if (!name.text || used + 1 + name.length > room)
            return used;
        if (text) {
            text[used] = (uint8_t)name.length;
            memcpy(text + used + 1, name.text, name.length);
        }
        used += 1 + name.length;
    }
}

/* The count is relaxed: it is stored before any later row is published, and the reader looks at it
 * after the rows. */
static bool queue_reindexing(tw_reactor_channel *channel) {
    tw_reactor *reactor = channel->reactor;
    tw_allocator heap = tw_heap_allocator();
    size_t size = tw_reactor_copy_names(channel, false, 0, NULL, SIZE_MAX);
    uint8_t *names = malloc(size);
    if (!names)
        return false;
    tw_reactor_copy_names(channel, false, 0, names, size);
    tw_lock_acquire(&reactor->event_lock);
    tw_reactor_event *room = tw_vector_append(&reactor->reindexings, &heap, sizeof *room);
    if (room)
        *room = (tw_reactor_event){
            {.channel = channel->index}, reactor->rows.written / sizeof(tw_row), names, size};
    else
        free(names);
    tw_counter_add(&reactor->reindexing_count, room != NULL);
    tw_lock_release(&reactor->event_lock);
    channel->generation += room != NULL;
    return room != NULL;
}

/* Names that no queued row can have need not be kept, so a reader that is stuck costs no more. A
 * gap that is owed for a freed symbol becomes one of any symbol. */
bool tw_reactor_reindex(void *context, const uint32_t *numbers, uint32_t count) {
    tw_reactor_channel *channel = context;
    uint64_t written = channel->reactor->rows.written;
    if (written != channel->reindexed_at && !queue_reindexing(channel))
        return false;
    channel->reindexed_at = written;
    for (tw_row *gap = channel->drops.gaps; gap < channel->drops.gaps + channel->drops.gap_count;
         gap++)
        gap->symbol = gap->symbol < count ? numbers[gap->symbol] : TW_NO_SYMBOL;
    return true;
}

tw_vector tw_reactor_take_reindexings(tw_reactor *reactor) {
    return take_all(reactor, &reactor->reindexings);
}

/* ---- The archive ---- */

void tw_reactor_archive(tw_reactor *reactor, const tw_archive_entry *entry, const uint8_t *bytes) {
    tw_byte_ring *ring = &reactor->archive;
    if (TW_UNLIKELY(!tw_byte_ring_fits(ring, 2 * sizeof *entry + entry->length, ring->capacity))) {
        reactor->archive_has_hole = true;
        tw_counter_add(&reactor->unarchived, 1);
        return;
    }
    if (TW_UNLIKELY(reactor->archive_has_hole))
        tw_byte_ring_put(ring, &(tw_archive_entry){reactor->now_ns, .kind = TW_ENTRY_LOSS},
                         sizeof *entry);
    reactor->archive_has_hole = false;
    tw_byte_ring_put(ring, entry, sizeof *entry);
    tw_byte_ring_put(ring, bytes, entry->length);
}

/* It stops short of a full buffer, so the writer never needs an output. */
size_t tw_reactor_take_archive(tw_reactor *reactor) {
    size_t count = 0;
    for (; tw_byte_ring_waiting(&reactor->archive) && reactor->writer->used < TW_WRITER_BUFFER / 2;
         count++) {
        tw_archive_entry entry;
        tw_byte_ring_take(&reactor->archive, &entry, sizeof entry);
        tw_byte_ring_take(&reactor->archive, reactor->entry_bytes, entry.length);
        const tw_reactor_channel *channel = &reactor->channels[entry.channel];
        tw_archive_write(reactor->writer, entry, reactor->entry_bytes,
                         entry.kind == TW_ENTRY_DATAGRAM
                             ? &channel->places[entry.origin][entry.line].address
                             : NULL);
    }
    return count;
}
