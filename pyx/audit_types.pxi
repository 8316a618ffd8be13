# The parts of the core's audit that the binding sets or reads.

from libc.stddef cimport ptrdiff_t

include "audit_timeline.pxi"

cdef extern from "audit/audit.h" nogil:
    enum:
        TW_FRAMING_COUNT
        TW_LABEL_SIZE
        TW_SKIP_KINDS
        TW_MAX_CHANNELS
        TW_PACKET_HEARTBEAT
    ctypedef enum tw_clock:
        pass
    ctypedef enum tw_protocol:
        pass
    ctypedef struct tw_framing:
        const char* name
        uint8_t length_width
        void (*label_stream)(uint64_t stream, char* label) noexcept
    const tw_framing* tw_framings[TW_FRAMING_COUNT]
    const tw_framing* tw_framing_named(const char* name)

    ctypedef struct tw_endpoint:
        tw_name address
        uint16_t port
    ctypedef struct tw_source:
        ptrdiff_t (*read)(void* context, uint8_t* buffer, size_t size) noexcept
        void* context
    ctypedef struct tw_output:
        c_bool (*write)(void* context, const uint8_t* data, size_t size) noexcept
        void* context
        c_bool as_pcapng
    ctypedef struct tw_tally:
        uint64_t count, first_offset
    ctypedef struct tw_reader_counters:
        uint64_t frames
        int64_t first_ns, last_ns
        tw_tally skipped[TW_SKIP_KINDS]
        tw_tally untimed, wild_stamps, beyond_horizon, cut
        uint64_t dropped
    ctypedef struct tw_reader:
        tw_source source
        tw_clock clock
        tw_allocator allocator
        int64_t next_order_ns "next->order_ns"
        void* next
        void* ready_end
        tw_reader_counters counters
        const char* damage "counters.damage"
    ctypedef struct tw_input:
        tw_reader reader
    tw_status tw_reader_refill(tw_reader* reader)
    void tw_reader_close(tw_reader* reader)

    ctypedef struct tw_engine:
        pass
    ctypedef struct tw_line_counters:
        uint64_t received, distinct, wins, heartbeats, unsequenced
        tw_histogram* lead
    ctypedef struct tw_engine_counters:
        uint64_t sessions, unique, duplicates, late, rejected, conflicts, uncompared
        uint64_t gaps, missing, first, last
        uint32_t line_count
        tw_line_counters* lines
    const tw_engine_counters* tw_engine_read_counters(const tw_engine* engine)

    ctypedef struct tw_declaration:
        int32_t group, rank
    ctypedef struct tw_audit_config:
        const tw_framing* framing
        tw_clock clock
        int64_t hold_ns
        uint32_t hold_packets
        c_bool waits_for_lines
        tw_output output
        c_bool (*declare)(void* context, tw_endpoint place, tw_declaration* declaration) noexcept
        void* context
        tw_allocator allocator
        void* decoder
        c_bool keeps_timelines
    ctypedef struct tw_vector:
        void* items
        size_t count
    ctypedef struct tw_names:
        uint32_t count
    ctypedef enum tw_flow_state:
        TW_FLOW_FEED
        TW_FLOW_AMBIGUOUS
    ctypedef struct tw_flow:
        tw_flow_state state
        const tw_framing* framing
        const tw_framing* rival
        uint32_t id, input
        tw_endpoint destination
        uint16_t interface
        int64_t damaged_ns
        uint64_t skipped, cut_short
        tw_tally malformed
        const char* first_fault
    ctypedef struct tw_notice_tally:
        tw_tally tally
        uint64_t first_number
        uint32_t first_input
    ctypedef struct tw_listed_gap:
        tw_gap gap
        size_t session
    enum:
        TW_SESSION_LABEL_SIZE
    ctypedef struct tw_route:
        tw_flow* flow
        tw_route* next_in_channel
        uint64_t stream, datagrams, early_heartbeats, early_unsequenced, next, highest_next
        int64_t last_ns
        uint8_t line, last_kind
        const char* foreign_feed
    ctypedef struct tw_channel:
        tw_engine* engine
        tw_time_series* timeline
        tw_route* routes
        tw_vector gaps, conflicts, session_labels
        uint64_t unsettled, marked
        c_bool is_decoded
        tw_notice_tally notices[3]
        uint8_t* told_apart
    ctypedef struct tw_audit:
        const char* failure
        uint32_t failed_input
        uint64_t failed_offset, strays
        tw_input* inputs
        tw_names flow_names
        tw_flow* flows
        tw_channel* channels
        uint32_t channel_count
    size_t tw_audit_size(uint32_t input_count)
    tw_status tw_audit_init(
        void* memory, size_t size, const tw_audit_config* config, uint32_t input_count,
        tw_audit** audit)
    void tw_audit_set_input(tw_audit* audit, uint32_t input, tw_source source, int64_t not_before)
    tw_status tw_audit_run(tw_audit* audit)
    void tw_audit_destroy(tw_audit* audit)
