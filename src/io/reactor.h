/* A reactor: the handlers of several channels, driven by one thread and read by others.
 *
 * Every input is an entry, which is archived and then applied. So sockets, an archive and a test's
 * fake clock all drive it alike. Rows, events and the archive each leave by a queue of their own,
 * with one reader, and the driving thread waits for none of them unless `waits_for_room` says so,
 * or it is stopping. */
#ifndef TW_IO_REACTOR_H
#define TW_IO_REACTOR_H

#include "base/counter.h"
#include "base/lock.h"
#include "base/memory.h"
#include "capture/archive.h"
#include "handler/book_copy.h"
#include "handler/owner.h"
#include "ring.h"
#include "tickweave/handler.h"
#include "venues/registry.h"

/* These follow the handler's own issues, and are stored in archives. */
typedef enum tw_reactor_issue {
    TW_ISSUE_SOCKET_DROPS = TW_ISSUE_QUEUE_OVERFLOW + 1,
    TW_ISSUE_SOCKET_SETUP,
    TW_ISSUE_SLOW_CONSUMER
} tw_reactor_issue;

/* An address, and for a group the sender and interface to take it from. A length of 0 is none. */
typedef struct tw_place_to_listen {
    tw_address address, source;
    uint32_t interface_index;
} tw_place_to_listen;

typedef struct tw_posted_health {
    int64_t time_ns;
    tw_handler_health health;
} tw_posted_health;

#define TW_COUNT_ONE(name) +1
enum {
    TW_EXACT_GAPS = 64,
    TW_MOST_KEPT_GAPS = TW_EXACT_GAPS TW_ROW_GAP_REASONS(TW_COUNT_ONE)
};
#undef TW_COUNT_ONE

/* The gap rows that are owed to a slow consumer. All zeros is none. */
typedef struct tw_drops {
    bool has_span;
    uint32_t gap_count;
    tw_row span;                    /* of all that was dropped */
    tw_row gaps[TW_MOST_KEPT_GAPS]; /* those that were among it */
} tw_drops;

typedef struct tw_reactor tw_reactor;

typedef struct tw_reactor_channel {
    tw_reactor *reactor;
    tw_handler *handler;
    tw_lock lock; /* held to drive the handler, and to read it */
    uint16_t index;
    const tw_venue *venue;
    bool is_dropping, has_stopped;
    uint32_t place_counts[TW_ORIGINS];
    tw_place_to_listen places[TW_ORIGINS][TW_HANDLER_MAX_LINES];
    tw_counter socket_drops[TW_HANDLER_MAX_LINES];
    tw_book_survey survey;
    tw_drops drops;
    uint32_t generation;   /* of its symbols' indexes: how many reindexings it has queued */
    uint64_t rows_end;     /* how many rows the queue had been given after this channel's last */
    uint64_t reindexed_at; /* the bytes that the row queue had been given at the last */
    _Alignas(TW_ALIGNMENT) tw_lock notice_lock; /* apart, since readers write to it */
    tw_posted_health notice;
} tw_reactor_channel;

/* An event or, with `saved`, an instrument cache to write. A reindexing, in which a channel frees
 * some symbols and gives the others new indexes, has the same form: `saved` then holds the names
 * of the channel's symbols in the rows before it. The reader frees `saved`. */
typedef struct tw_reactor_event {
    tw_handler_event event;
    uint64_t rows_before;
    uint8_t *saved;
    size_t saved_length;
} tw_reactor_event;

typedef struct tw_reactor_config {
    uint32_t channel_count;
    size_t queue_rows, archive_bytes; /* the second is 0 for no archive */
    bool waits_for_room;
    int row_signal, event_signal; /* descriptors that do not block, to write a byte to */
} tw_reactor_config;

typedef void tw_serve_request(void *context, uint16_t channel, const tw_request *request);

/* With no queue for rows, a role of the plant may take them on the driving thread. `rows` runs
 * under the channel's lock. `turn` follows each live turn: `is_tick` says that a tenth of a second
 * has passed, and `is_called` that a descriptor of the role's own is readable. */
typedef struct tw_role {
    void (*rows)(void *context, tw_reactor_channel *channel, const tw_row *rows, size_t count);
    void (*turn)(void *context, int64_t now_ns, bool is_tick, bool is_called);
    void *context;
} tw_role;

/* The reading end of the row queue. Rows are spilled from the ring to the heap to make room when
 * nothing reads them, and are then taken before those in the ring. */
typedef struct tw_row_reader {
    _Alignas(TW_ALIGNMENT) tw_counter rows_taken;
    tw_vector spilled;
    size_t next_spilled;
} tw_row_reader;

struct tw_reactor {
    tw_role role;
    tw_reactor_config config;
    tw_reactor_channel *channels;
    int64_t now_ns;
    tw_serve_request *serve; /* null in a replay */
    void *server;
    bool archive_has_hole;
    bool wakes_reader_later; /* publishing rows then leaves that to tw_reactor_wake_reader */
    _Atomic bool is_stopping, is_handing_over, reader_sleeps;
    _Atomic bool waits_for_room; /* as configured, unless its owner has set it since */
    _Atomic bool is_held_up;     /* by the rows' reader or a stall, so no book is being kept up */
    /* 0 unless the driving thread also calls back; then, when it last had no backlog. It is
     * relaxed, since it carries nothing with it. */
    _Atomic int64_t caught_up_ns;
    /* Unless it is null, a full queue is spilled under this lock, which is that of its reader. */
    tw_lock *_Atomic spilling_lock;
    tw_counter dropped_rows, dropped_events, unarchived;
    tw_counter reindexing_count;
    tw_lock event_lock;
    tw_vector events, reindexings; /* of tw_reactor_event */
    tw_byte_ring rows, archive;
    tw_writer *writer; /* the archive's reader's own, with room for one entry after it */
    uint8_t *entry_bytes;
    tw_row_reader reader;
};

/* The memory must be zeros. */
size_t tw_reactor_size(const tw_reactor_config *config);
tw_reactor *tw_reactor_init(void *memory, const tw_reactor_config *config);
tw_status tw_reactor_add_handler(tw_reactor *reactor, void *memory, size_t size,
                                 const tw_handler_config *config);

/* A role frees symbols itself. Call this once every handler has been added. */
void tw_reactor_set_role(tw_reactor *reactor, tw_role role);
void tw_reactor_destroy(tw_reactor *reactor);

/* ---- The driving thread ---- */

/* A channel's entries are applied between these two. Leaving publishes what they gave. */
void tw_reactor_enter(tw_reactor_channel *channel);
void tw_reactor_leave(tw_reactor_channel *channel);
tw_status tw_reactor_apply(tw_reactor_channel *channel, tw_archive_entry entry,
                           const uint8_t *bytes);

/* Wakes the rows' reader if it sleeps while rows wait. Any thread may call it. */
void tw_reactor_wake_reader(tw_reactor *reactor);

/* Posts the channel's health, in a short and bounded time. It waits for no reader. */
void tw_reactor_post(tw_reactor_channel *channel, int64_t now_ns);

/* Enters, applies one entry and leaves, with its channel checked. */
tw_status tw_reactor_apply_one(tw_reactor *reactor, tw_archive_entry entry, const uint8_t *bytes);

/* Applies the whole records in a piece of an archive. Returns null, or why it cannot go on. */
const char *tw_reactor_replay(tw_reactor *reactor, tw_container *container, const uint8_t *bytes,
                              size_t length, size_t *used);

/* For a reactor with no channels, whose rows and events are made elsewhere. Adding rows waits for
 * room. Once the reactor is stopping, it leaves out those that find none. */
void tw_reactor_add_rows(tw_reactor *reactor, const tw_row *rows, size_t count);
void tw_reactor_add_event(tw_reactor *reactor, const tw_handler_event *event);

/* ---- The readers ---- */

/* For how long a driving thread that also calls back has left packets unread, or else 0. */
static inline int64_t tw_reactor_lag_ns(const tw_reactor *reactor, int64_t now_ns) {
    int64_t caught_up_ns = TW_PEEK(reactor->caught_up_ns);
    return caught_up_ns ? now_ns - caught_up_ns : 0;
}

/* Whether no book is being kept up. An idle thread takes a turn ten times a second, so a lag of a
 * quarter of a second means that callbacks are holding it up. */
static inline bool tw_reactor_is_behind(const tw_reactor *reactor, int64_t now_ns) {
    return TW_PEEK(reactor->is_held_up) || tw_reactor_lag_ns(reactor, now_ns) > TW_SECOND_NS / 4;
}

/* The health that was last posted, with the leads as they are now. Any thread may call it. */
void tw_reactor_read_posted(tw_reactor_channel *channel, tw_posted_health *posted);

/* How many rows of the run have been queued so far. Any thread may call it. */
uint64_t tw_reactor_rows_published(const tw_reactor *reactor);

/* One thread at a time may call these two. It takes only rows that have been published. */
void tw_reactor_take_rows(tw_reactor *reactor, tw_row *rows, size_t count);
tw_status tw_reactor_spill_rows(tw_reactor *reactor);

/* Says that the rows' reader will sleep on `row_signal`. False if there are rows already. */
bool tw_reactor_may_sleep(tw_reactor *reactor);

/* The caller releases the vector, with the heap's allocator. */
tw_vector tw_reactor_take_events(tw_reactor *reactor);
tw_vector tw_reactor_take_reindexings(tw_reactor *reactor);

/* Writes as many names as fit, each after its length in a byte, and returns their size. A null
 * `text` only measures them. The caller holds the channel's lock. */
size_t tw_reactor_copy_names(const tw_reactor_channel *channel, bool of_sessions, uint32_t start,
                             uint8_t *text, size_t room);

/* Puts waiting entries in the writer's buffer, after what it holds, and returns how many. */
size_t tw_reactor_take_archive(tw_reactor *reactor);

/* ---- Between the reactor's own files ---- */

tw_handler_sink tw_reactor_sink(tw_reactor_channel *channel);
bool tw_reactor_reindex(void *channel, const uint32_t *numbers, uint32_t count);
void tw_reactor_publish(tw_reactor *reactor);
void tw_reactor_raise(tw_reactor_channel *channel, uint32_t issue, tw_name detail);
void tw_reactor_archive(tw_reactor *reactor, const tw_archive_entry *entry, const uint8_t *bytes);

/* Tells a slow consumer what it has missed, once there is room or if this is the last chance. */
void tw_reactor_end_dropping(tw_reactor_channel *channel, bool is_last_chance);

#endif
