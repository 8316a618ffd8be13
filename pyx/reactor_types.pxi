# The C side of a reactor and its live source. Some of these fields are atomic in C, where a plain
# read or write of one is sequentially consistent, so it is safe from any thread.

cdef extern from "reactor.h" nogil:
    ctypedef struct tw_address:
        uint16_t port
    c_bool tw_address_parse(const char* text, tw_address* address)
    ctypedef struct tw_lock:
        pass
    void tw_lock_acquire(tw_lock* lock)
    void tw_lock_release(tw_lock* lock)
    ctypedef struct tw_container:
        pass
    ctypedef struct tw_archive_entry:
        int64_t time_ns
        uint16_t length, channel
        uint8_t kind, origin, line
    ctypedef struct tw_place_to_listen:
        tw_address address, source
        uint32_t interface_index
    ctypedef struct tw_reactor_channel:
        tw_handler* handler
        tw_lock lock
        c_bool has_stopped
        uint32_t place_counts[6]
        tw_place_to_listen places[6][TW_HANDLER_MAX_LINES]
        uint64_t socket_drops[TW_HANDLER_MAX_LINES]
    ctypedef struct tw_posted_health:
        int64_t time_ns
        tw_handler_health health
    ctypedef struct tw_reactor_event:
        tw_handler_event event
        uint64_t rows_before
        uint8_t* saved
        size_t saved_length
    ctypedef struct tw_reactor_config:
        uint32_t channel_count
        size_t queue_rows, archive_bytes
        c_bool waits_for_room
        int row_signal, event_signal
    ctypedef struct tw_byte_ring:
        uint64_t published, taken
    ctypedef struct tw_writer:
        size_t used
        uint8_t* buffer
    ctypedef struct tw_reactor:
        tw_reactor_config config
        tw_reactor_channel* channels
        void (*serve)(void*, uint16_t, const tw_request*) noexcept nogil
        void* server
        c_bool is_stopping, is_held_up
        uint64_t dropped_rows, dropped_events, unarchived
        tw_byte_ring rows
        tw_writer* writer
    size_t tw_reactor_size(const tw_reactor_config* config)
    tw_reactor* tw_reactor_init(void* memory, const tw_reactor_config* config)
    tw_status tw_reactor_add_handler(
        tw_reactor* reactor, void* memory, size_t size, const tw_handler_config* config)
    void tw_reactor_destroy(tw_reactor* reactor)
    tw_status tw_reactor_apply_one(tw_reactor* reactor, tw_archive_entry entry, const uint8_t* data)
    const char* tw_reactor_replay(
        tw_reactor* reactor, tw_container* container, const uint8_t* data, size_t length,
        size_t* used)
    void tw_reactor_read_posted(tw_reactor_channel* channel, tw_posted_health* posted)
    c_bool tw_reactor_may_sleep(tw_reactor* reactor)
    tw_vector tw_reactor_take_events(tw_reactor* reactor)
    size_t tw_reactor_take_archive(tw_reactor* reactor)
    void tw_byte_ring_take(tw_byte_ring* ring, void* data, size_t size)
    void tw_vector_release(tw_vector* vector, const tw_allocator* allocator)

cdef extern from "live.h" nogil:
    ctypedef struct tw_live:
        pass
    ctypedef struct tw_socket_options:
        int receive_buffer
        c_bool wants_hardware_times, polls_busily
    size_t tw_live_size(const tw_reactor* reactor)
    int tw_live_open(
        tw_live* live, tw_reactor* reactor, tw_socket_options options, int stop_signal,
        uint32_t* culprit)
    int tw_live_watch(tw_live* live, int descriptor)
    void tw_live_turn(tw_live* live, int most_wait_ms)
    void tw_live_run(tw_live* live)
    void tw_live_abandon(tw_live* live)
