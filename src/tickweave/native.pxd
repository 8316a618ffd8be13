# The C library for Cython. Every call but the three *_from_python is nogil.
# The headers in tickweave.get_include() document each; link tickweave.get_library().

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "<stdbool.h>":
    ctypedef bint c_bool "bool"

cdef extern from "tickweave/base.h" nogil:
    const int64_t TW_NO_TIME
    enum:
        TW_ABI_VERSION
        TW_ALIGNMENT
        TW_MAX_TEXT_LENGTH
        TW_NUMBER_NAME_LENGTH
        TW_HISTOGRAM_BUCKETS
    ctypedef enum tw_status:
        TW_OK
        TW_INVALID_ARGUMENT
        TW_TOO_SMALL
        TW_MISALIGNED
        TW_NO_MEMORY
        TW_FULL
        TW_TOO_MANY_REGIONS
        TW_EMPTY_TEXT
        TW_TEXT_TOO_LONG
        TW_NOT_A_NUMBER
        TW_NOT_FINITE
        TW_OUT_OF_RANGE
        TW_MISSING_VALUE
        TW_WRONG_TYPE
        TW_DAMAGED
        TW_STOPPED
        TW_UNKNOWN_PROTOCOL
        TW_BAD_ADDRESS
        TW_SHARED_ADDRESS
    ctypedef enum tw_region_status:
        TW_REGION_ACTIVE
        TW_REGION_SILENT
        TW_REGION_NEVER_SEEN
    ctypedef struct tw_name:
        const char* text
        size_t length
    ctypedef struct tw_allocator:
        void* (*allocate)(void* context, size_t size) noexcept nogil
        void (*release)(void* context, void* memory) noexcept nogil
        void* context
    ctypedef struct tw_durations:
        uint64_t count, sum_low, sum_high, p50, p90, p99, p999, max
    ctypedef struct tw_bucket:
        uint64_t upper_ns, count
    const char* tw_status_text(int status)
    const char* tw_build_id()
    tw_name tw_name_from_number(char* storage, int64_t number)
    c_bool tw_name_to_number(tw_name name, int64_t* number)
    tw_allocator tw_heap_allocator()

cdef extern from "tickweave/tick.h" nogil:
    ctypedef struct tw_tick:
        uint64_t sequence_id
        int64_t price, volume, receipt_ns
        uint64_t previous_id
        uint32_t series
        uint8_t form, region, chained, reserved
    ctypedef enum tw_value_kind:
        TW_VALUE_NONE
        TW_VALUE_INTEGER
        TW_VALUE_UNSIGNED
        TW_VALUE_FLOAT
        TW_VALUE_TEXT
    ctypedef struct tw_value:
        tw_value_kind kind
        uint32_t length
        int64_t integer "as.integer"
        uint64_t unsigned_integer "as.unsigned_integer"
        double real "as.real"
        const char* text "as.text"
    ctypedef enum tw_field:
        TW_FIELD_REGION
        TW_FIELD_SYMBOL
        TW_FIELD_SEQUENCE_ID
        TW_FIELD_PRICE
        TW_FIELD_VOLUME
        TW_FIELD_RECEIPT
        TW_FIELD_STREAM
        TW_FIELD_CHANNEL
        TW_FIELD_SESSION
        TW_FIELD_PREVIOUS_ID
        TW_FIELD_COUNT
    tw_status tw_tick_set_signature(
        tw_tick* tick, const tw_value* sequence_id, const tw_value* price, const tw_value* volume,
        tw_field* culprit)
    tw_status tw_tick_set_previous_id(tw_tick* tick, const tw_value* previous_id)

cdef extern from "tickweave/arbiter.h" nogil:
    enum:
        TW_MAX_REGIONS
    ctypedef struct tw_arbiter:
        pass
    ctypedef struct tw_arbiter_config:
        int64_t ttl_ns, silence_threshold_ns
        uint32_t max_signatures, max_symbols, win_rate_window
        uint64_t seed
    ctypedef struct tw_series_name:
        tw_name symbol, stream, channel, session
    ctypedef enum tw_outcome:
        TW_FIRST_ARRIVAL
        TW_CROSS_REGION_DUPLICATE
        TW_SAME_REGION_DUPLICATE
    ctypedef struct tw_verdict:
        int64_t lag_ns
        uint64_t gap
        uint32_t earlier_regions
        uint8_t outcome, first_region, out_of_order
    ctypedef struct tw_region_health:
        tw_region_status status
        int64_t last_receipt_ns
        uint64_t first_arrivals, cross_region_duplicates, same_region_duplicates
        uint64_t inverted_arrivals, wild_timestamps
    ctypedef struct tw_arbiter_counters:
        int64_t latest_receipt_ns
        uint64_t first_arrivals, capacity_evictions, expired_repeats
        uint64_t gaps, missing, out_of_order, retracted_jumps
        c_bool saturated
    size_t tw_arbiter_size(const tw_arbiter_config* config)
    size_t tw_arbiter_cache_size(const tw_arbiter_config* config)
    tw_status tw_arbiter_init(
        void* memory, size_t size, const tw_arbiter_config* config, tw_arbiter** arbiter)
    tw_status tw_arbiter_open_regions(
        tw_arbiter* arbiter, const tw_name* names, size_t count, uint8_t* regions)
    tw_status tw_arbiter_open_series(
        tw_arbiter* arbiter, const tw_series_name* name, uint32_t* series)
    tw_status tw_arbiter_declare_non_consecutive(tw_arbiter* arbiter, tw_name stream)
    void tw_arbiter_hold_series(tw_arbiter* arbiter)
    void tw_arbiter_release_series(tw_arbiter* arbiter)
    int tw_arbiter_ingest(tw_arbiter* arbiter, const tw_tick* tick, tw_verdict* verdict)
    int tw_arbiter_ingest_named(
        tw_arbiter* arbiter, const tw_name* region, const tw_series_name* name, tw_tick* tick,
        tw_verdict* verdict)
    size_t tw_arbiter_ingest_batch(
        tw_arbiter* arbiter, const tw_tick* ticks, size_t count, uint8_t* outcomes,
        tw_verdict* verdicts)
    tw_status tw_arbiter_heartbeat(tw_arbiter* arbiter, uint8_t region, int64_t receipt_ns)
    void tw_arbiter_reset(tw_arbiter* arbiter, tw_name channel, tw_name symbol)
    uint32_t tw_arbiter_region_count(const tw_arbiter* arbiter)
    tw_name tw_arbiter_region_name(const tw_arbiter* arbiter, uint8_t region)
    tw_status tw_arbiter_region_health(
        const tw_arbiter* arbiter, uint8_t region, int64_t now_ns, tw_region_health* health)
    void tw_arbiter_read_counters(const tw_arbiter* arbiter, tw_arbiter_counters* counters)
    void tw_arbiter_rolling_wins(const tw_arbiter* arbiter, uint32_t* wins)
    int tw_arbiter_region_lag(
        const tw_arbiter* arbiter, uint8_t region, tw_durations* lag, tw_bucket* buckets)
    void tw_arbiter_expired_lag(const tw_arbiter* arbiter, tw_durations* lag)
    int64_t tw_arbiter_time_to_fill(const tw_arbiter* arbiter, uint32_t count)
    uint32_t tw_arbiter_count_live(const tw_arbiter* arbiter, int64_t now_ns)

cdef extern from "tickweave/tracker.h" nogil:
    enum:
        TW_MAX_WINDOW
        TW_MAX_CLAIM
        TW_MAX_GAPS
        TW_MAX_SEQUENCES
    ctypedef enum tw_sequence_status:
        TW_IN_ORDER
        TW_AFTER_GAP
        TW_LATE_FILL
        TW_DUPLICATE
        TW_TOO_OLD
    ctypedef struct tw_tracker:
        pass
    ctypedef struct tw_sequence:
        pass
    ctypedef struct tw_sequence_config:
        uint32_t window, max_gaps
        c_bool trust_jumps
        tw_allocator allocator
    ctypedef struct tw_range:
        uint64_t first, count
    ctypedef struct tw_gap:
        uint64_t first, last
        int64_t ts_recv
    ctypedef struct tw_sequence_counters:
        uint64_t too_old, retracted_jumps, abandoned_gaps, missing
    size_t tw_sequence_size(const tw_sequence_config* config)
    tw_status tw_sequence_init(
        void* memory, size_t size, const tw_sequence_config* config, tw_sequence** sequence)
    void tw_sequence_destroy(tw_sequence* sequence)
    int tw_sequence_observe(tw_sequence* sequence, uint64_t number, int64_t ts_recv)
    int tw_sequence_claim(
        tw_sequence* sequence, uint64_t first, uint32_t count, int64_t ts_recv, tw_range* parts,
        size_t* part_count)
    tw_status tw_sequence_heartbeat(tw_sequence* sequence, uint64_t next, int64_t ts_recv)
    size_t tw_sequence_gaps(tw_sequence* sequence, tw_gap* gaps, size_t capacity)
    void tw_sequence_read_counters(const tw_sequence* sequence, tw_sequence_counters* counters)
    size_t tw_tracker_size(const tw_sequence_config* config)
    tw_status tw_tracker_init(
        void* memory, size_t size, const tw_sequence_config* config, tw_tracker** tracker)
    void tw_tracker_destroy(tw_tracker* tracker)
    tw_status tw_tracker_open(
        tw_tracker* tracker, tw_name channel, tw_name session, tw_sequence** sequence)
    tw_sequence* tw_tracker_at(
        tw_tracker* tracker, size_t index, tw_name* channel, tw_name* session)

cdef extern from "tickweave/feed.h" nogil:
    enum:
        TW_FEED_MAX_CHANNELS
        TW_FEED_MAX_LINES
        TW_FEED_MAX_BURST
        TW_FEED_SPARE_VERDICTS
        TW_LINE_BY_ADDRESS
    ctypedef struct tw_feed:
        pass
    ctypedef struct tw_feed_channel:
        const char* protocol
        uint32_t line_count, stream
        const char* destinations[TW_FEED_MAX_LINES]
    ctypedef struct tw_feed_config:
        const tw_feed_channel* channels
        uint32_t channel_count, window, max_gaps
        c_bool in_order
        int64_t silence_threshold_ns, hold_ns
        uint32_t hold_packets
        uint64_t hold_bytes
    ctypedef enum tw_feed_layer:
        TW_FEED_ETHERNET
        TW_FEED_PAYLOAD
    ctypedef struct tw_feed_packet:
        const void* bytes
        int64_t ts_recv
        uint32_t length
        uint16_t channel
        uint8_t line, reserved
    ctypedef enum tw_feed_status:
        TW_FEED_IN_ORDER
        TW_FEED_AFTER_GAP
        TW_FEED_LATE_FILL
        TW_FEED_DUPLICATE
        TW_FEED_TOO_OLD
        TW_FEED_HEARTBEAT
        TW_FEED_UNSEQUENCED
        TW_FEED_SET_ASIDE
        TW_FEED_NOT_UDP
        TW_FEED_FRAGMENT
        TW_FEED_CUT_SHORT
        TW_FEED_NO_CHANNEL
        TW_FEED_MALFORMED
        TW_FEED_INVALID
        TW_FEED_NO_ROOM
        TW_FEED_STATUS_COUNT
    ctypedef struct tw_feed_verdict:
        uint64_t first
        uint32_t index, session, payload_offset, message_offset
        uint16_t payload_length, count, channel
        uint8_t line, status
    ctypedef struct tw_feed_delivery:
        const uint8_t* bytes
        uint64_t first
        int64_t ts_recv
        uint32_t length, count, session
        uint16_t channel
    ctypedef struct tw_feed_sink:
        void (*deliver)(void* context, const tw_feed_delivery* delivery) noexcept nogil
        void (*gap)(
            void* context, uint16_t channel, uint32_t session, const tw_gap* gap) noexcept nogil
        void* context
    ctypedef struct tw_feed_line_health:
        tw_region_status status
        int64_t last_receipt_ns
        uint64_t packets, heartbeats, received, wins, missed
        tw_durations lead
    ctypedef struct tw_feed_channel_health:
        uint64_t sessions, unique, missing, held, too_old, rejected
        uint32_t line_count
    ctypedef struct tw_feed_counters:
        uint64_t refused[<int>TW_FEED_STATUS_COUNT]
        uint64_t refused_bursts
    tw_status tw_feed_check(const tw_feed_config* config, uint32_t* channel)
    size_t tw_feed_size(const tw_feed_config* config)
    tw_status tw_feed_init(void* memory, size_t size, const tw_feed_config* config, tw_feed** feed)
    int tw_feed_burst(
        tw_feed* feed, tw_feed_layer layer, const tw_feed_packet* packets, size_t count,
        tw_feed_verdict* verdicts, size_t room, const tw_feed_sink* sink)
    tw_status tw_feed_poll(tw_feed* feed, int64_t now_ns, const tw_feed_sink* sink)
    tw_status tw_feed_finish(tw_feed* feed, const tw_feed_sink* sink)
    tw_status tw_feed_read_channel(
        const tw_feed* feed, uint32_t channel, tw_feed_channel_health* health)
    tw_status tw_feed_read_line(
        const tw_feed* feed, uint32_t channel, uint32_t line, int64_t now_ns,
        tw_feed_line_health* health)
    tw_status tw_feed_read_counters(const tw_feed* feed, tw_feed_counters* counters)
    size_t tw_feed_gaps(
        tw_feed* feed, uint32_t channel, tw_gap* gaps, uint32_t* sessions, size_t capacity)

cdef extern from "tickweave/row.h" nogil:
    const int64_t TW_NULL
    const int32_t TW_NULL_COUNT
    const uint32_t TW_NO_SYMBOL
    ctypedef enum tw_row_kind:
        TW_ROW_TRADE
        TW_ROW_QUOTE
        TW_ROW_BOOK
        TW_ROW_STATUS
        TW_ROW_REFERENCE
        TW_ROW_GAP
    ctypedef enum tw_side:
        TW_SIDE_BUY
        TW_SIDE_SELL
        TW_SIDE_BID
        TW_SIDE_ASK
        TW_SIDE_IMPLIED_BID
        TW_SIDE_IMPLIED_ASK
    ctypedef struct tw_trade_fields:
        uint64_t id, order_id
        int32_t order_count
        uint32_t conditions
    ctypedef struct tw_quote_fields:
        int64_t ask_price, ask_size
        uint32_t conditions
    ctypedef struct tw_book_fields:
        uint64_t order_id, previous_order_id, priority
        int32_t order_count
        uint32_t attribution
    ctypedef struct tw_status_fields:
        int64_t high_price, low_price, other_price, other_size
        uint32_t code, reason
    ctypedef struct tw_reference_fields:
        int64_t strike
        uint64_t security_type, group, attributes
        uint32_t currency, maturity
    ctypedef struct tw_span_fields:
        uint64_t last
    ctypedef struct tw_row:
        int64_t ts_event, ts_recv, ts_proc, price, size
        uint64_t seq
        double display_factor
        uint32_t seq_index, rpt_seq, session, symbol, instrument_id
        uint16_t channel, flags, message_type
        uint8_t action, side, level, event, kind
        tw_trade_fields trade
        tw_quote_fields quote
        tw_book_fields book
        tw_status_fields status
        tw_reference_fields reference
        tw_span_fields span

cdef extern from "tickweave/handler.h" nogil:
    enum:
        TW_HANDLER_MAX_LINES
        TW_DETAIL_SIZE
    ctypedef struct tw_handler:
        pass
    ctypedef enum tw_origin:
        TW_FROM_LINE
        TW_FROM_RETRANSMISSION
        TW_FROM_SNAPSHOTS
        TW_FROM_ORDER_SNAPSHOTS
        TW_FROM_DEFINITIONS
        TW_FROM_CACHE
    ctypedef enum tw_policy:
        TW_RECOVER_MARKET
        TW_RECOVER_INSTRUMENTS_AND_MARKET
        TW_CONTINUE_STALE
    ctypedef enum tw_phase:
        TW_PHASE_STOPPED
        TW_PHASE_INSTRUMENT_RECOVERY
        TW_PHASE_MARKET_RECOVERY
        TW_PHASE_RETRANSMISSION
        TW_PHASE_CATCHING_UP
        TW_PHASE_REALTIME
    ctypedef enum tw_recovery_result:
        TW_RECOVERY_SUCCEEDED
        TW_RECOVERY_FAILED
        TW_RECOVERY_INCOMPLETE
    ctypedef enum tw_issue:
        TW_ISSUE_SEQUENCE_ERROR
        TW_ISSUE_PROCESSING_FAILURE
        TW_ISSUE_QUEUE_OVERFLOW
    ctypedef enum tw_happening:
        TW_HANDLER_STARTED
        TW_HANDLER_STOPPED
        TW_PHASE_BEGINS
        TW_PHASE_ENDS
        TW_ISSUE_ARISES
    ctypedef enum tw_request_kind:
        TW_REQUEST_OPEN
        TW_REQUEST_SEND
        TW_REQUEST_CLOSE
        TW_REQUEST_SAVE
    ctypedef struct tw_handler_config:
        const char* protocol
        const char* user
        const char* password
        tw_policy policy
        uint16_t channel
        uint32_t line_count, origins, cme_channel, hole_wait_packets, attempts, request_size
        uint32_t queue_packets, max_orders, max_symbols
        uint64_t longest_replay, queue_bytes
        int64_t hole_wait_ns, reply_timeout_ns, recovery_timeout_ns, silence_ns, cache_age_ns
        tw_allocator allocator
    ctypedef struct tw_handler_event:
        tw_happening happening
        tw_phase phase
        tw_recovery_result result
        uint32_t issue, attempt
        uint16_t channel
        int64_t time_ns
        uint64_t first, last
        char detail[TW_DETAIL_SIZE]
    ctypedef struct tw_request:
        tw_request_kind kind
        tw_origin origin
        uint32_t server
        const uint8_t* bytes
        size_t length
    ctypedef struct tw_handler_sink:
        void (*rows)(void* context, const tw_row* rows, size_t count) noexcept nogil
        void (*event)(void* context, const tw_handler_event* event) noexcept nogil
        void (*request)(void* context, const tw_request* request) noexcept nogil
        void* context
    ctypedef struct tw_handler_line_health:
        int64_t last_receipt_ns
        c_bool is_silent
        uint64_t packets, heartbeats, received, wins, missed
        tw_durations lead
    ctypedef struct tw_handler_health:
        tw_phase phase
        c_bool is_current
        uint64_t sessions, delivered, duplicates, retransmitted, gaps, missing, too_old, rejected
        uint64_t queued, malformed, unknown_messages, processing_failures, queue_overflows
        tw_handler_line_health lines[TW_HANDLER_MAX_LINES]
    ctypedef struct tw_book_state:
        c_bool is_stale, orders_are_stale, is_mid_event
        int64_t ts_event
        double display_factor
    ctypedef struct tw_book_level:
        int64_t price, size
        int32_t order_count
        uint32_t level
    ctypedef struct tw_resting_order:
        uint64_t id, priority
        int64_t price, size
        uint8_t side
    size_t tw_handler_size(const tw_handler_config* config)
    tw_status tw_handler_init(
        void* memory, size_t size, const tw_handler_config* config, const tw_handler_sink* sink,
        tw_handler** handler)
    void tw_handler_destroy(tw_handler* handler)
    tw_status tw_handler_start(tw_handler* handler, int64_t now_ns)
    tw_status tw_handler_stop(tw_handler* handler, int64_t now_ns)
    tw_status tw_handler_push(
        tw_handler* handler, tw_origin origin, uint32_t line, const void* data, size_t length,
        int64_t ts_recv, int64_t now_ns)
    tw_status tw_handler_end(
        tw_handler* handler, tw_origin origin, const char* cause, int64_t now_ns)
    tw_status tw_handler_poll(tw_handler* handler, int64_t now_ns)
    int64_t tw_handler_deadline(const tw_handler* handler)
    void tw_handler_read_health(
        const tw_handler* handler, int64_t now_ns, tw_handler_health* health)
    tw_phase tw_handler_phase(const tw_handler* handler)
    tw_name tw_handler_symbol_name(const tw_handler* handler, uint32_t symbol)
    tw_name tw_handler_session_name(const tw_handler* handler, uint32_t session)
    uint32_t tw_handler_find_symbol(const tw_handler* handler, tw_name name)
    tw_status tw_handler_read_book(
        const tw_handler* handler, uint32_t symbol, int64_t now_ns, tw_book_state* state)
    size_t tw_handler_read_levels(
        const tw_handler* handler, uint32_t symbol, tw_side side, tw_book_level* levels,
        size_t room)
    size_t tw_handler_read_orders(
        const tw_handler* handler, uint32_t symbol, tw_resting_order* orders, size_t room)

cdef extern from "tickweave/python.h":
    tw_arbiter* tw_arbiter_from_python(object arbiter) except NULL
    tw_tracker* tw_tracker_from_python(object tracker) except NULL
    tw_feed* tw_feed_from_python(object feed) except NULL


cdef extern from "tickweave/vwap.h" nogil:
    enum:
        TW_VWAP_MAX_WINDOWS
        TW_VWAP_MAX_WINDOW_SECONDS
        TW_VWAP_MAX_SYMBOLS
        TW_VWAP_MAX_KEPT_TRADES
    const uint32_t TW_VWAP_SINCE_OPEN
    const uint32_t TW_VWAP_OPENING_CROSS
    const uint32_t TW_VWAP_CLOSING_CROSS
    const uint32_t TW_VWAP_HALT_CROSS
    const uint32_t TW_VWAP_INTRADAY_CROSS

    ctypedef struct tw_vwap:
        pass
    ctypedef struct tw_vwap_config:
        uint32_t window_count
        uint32_t[8] window_seconds
        uint32_t max_symbols
        uint64_t kept_trades
        uint32_t excluded_conditions
        const int64_t* session_starts
        size_t session_start_count
        tw_allocator allocator
        uint32_t max_jump_seconds
        c_bool notices_late_join
    ctypedef struct tw_vwap_trade:
        int64_t ts_event, price, size
        uint64_t id
        uint32_t symbol
        uint8_t venue
        c_bool has_id, is_excluded
    ctypedef struct tw_vwap_figure:
        uint64_t notional_low
        int64_t notional_high, volume
        c_bool is_complete
    ctypedef struct tw_vwap_counters:
        uint64_t trades, excluded, late, wild_times, refused, cancels, corrections
        uint64_t unknown_ids, ambiguous_corrections, kept_trades, bucket_bytes

    size_t tw_vwap_size(const tw_vwap_config* config)
    tw_status tw_vwap_init(void* memory, size_t size, const tw_vwap_config* config, tw_vwap** vwap)
    void tw_vwap_destroy(tw_vwap* vwap)
    tw_status tw_vwap_open_symbol(tw_vwap* vwap, tw_name name, uint32_t* symbol)
    uint32_t tw_vwap_find_symbol(const tw_vwap* vwap, tw_name name)
    uint32_t tw_vwap_symbol_count(const tw_vwap* vwap)
    tw_name tw_vwap_symbol_name(const tw_vwap* vwap, uint32_t symbol)
    tw_status tw_vwap_add(tw_vwap* vwap, const tw_vwap_trade* trade)
    tw_status tw_vwap_add_batch(
        tw_vwap* vwap, const tw_vwap_trade* trades, size_t count, double* prices, size_t* failed)
    int tw_vwap_cancel(tw_vwap* vwap, uint32_t symbol, uint8_t venue, uint64_t id)
    int tw_vwap_correct(
        tw_vwap* vwap, uint32_t symbol, uint8_t venue, uint64_t id, int64_t price, int64_t size)
    uint64_t tw_vwap_id_from_text(tw_name text)
    tw_status tw_vwap_apply_row(tw_vwap* vwap, uint32_t symbol, uint8_t venue, const tw_row* row)
    tw_status tw_vwap_advance(tw_vwap* vwap, int64_t ts_event)
    tw_status tw_vwap_start_session(tw_vwap* vwap, int64_t ts_event)
    int64_t tw_vwap_time(const tw_vwap* vwap)
    tw_status tw_vwap_mark_gap(tw_vwap* vwap, uint32_t symbol, int64_t start_ns, int64_t end_ns)
    tw_status tw_vwap_read(tw_vwap* vwap, uint32_t symbol, uint32_t window, tw_vwap_figure* figure)
    void tw_vwap_read_counters(const tw_vwap* vwap, tw_vwap_counters* counters)
    uint64_t tw_vwap_digest(tw_vwap* vwap)
    size_t tw_vwap_save(tw_vwap* vwap, uint8_t* bytes, size_t room)
    tw_status tw_vwap_restore(tw_vwap* vwap, const uint8_t* bytes, size_t length)
