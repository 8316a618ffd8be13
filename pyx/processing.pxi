# The processor's role on a reactor. No Python code runs while the channel's lock is held.

from libc.stdint cimport INT64_MAX

cdef extern from "processing.h" nogil:
    enum: TW_KEPT_CHECKPOINTS, TW_LONGEST_VALUE, TW_RELAY_VENUES
    ctypedef struct tw_stream_place:
        char session[16]
        uint64_t seq
    ctypedef struct tw_checkpoint:
        tw_stream_place place
        uint64_t digest, trades, missing
    ctypedef struct tw_processor_counters:
        uint64_t trades, quotes, repeated, unnamed, refused, late
        uint64_t gaps, missing, conflicts, upstream_gaps, restarts, unscaled
    ctypedef struct tw_restart:
        tw_stream_place last
        int64_t start_ns, end_ns
    ctypedef struct tw_trade_dates:
        int64_t* starts
        size_t count
    ctypedef struct tw_processor_config:
        uint32_t max_symbols, window_count
        uint32_t window_seconds[TW_VWAP_MAX_WINDOWS]
        tw_trade_dates dates[TW_RELAY_VENUES]
    ctypedef struct tw_processor:
        tw_processor_config config
        tw_histogram delay
        c_bool gives_all
    ctypedef struct tw_processing_figures:
        tw_stream_place place
        c_bool is_stale
        tw_processor_counters counters
        tw_restart restart
        tw_checkpoint checkpoints[TW_KEPT_CHECKPOINTS]
    ctypedef struct tw_symbol_value:
        char name[32]
        uint8_t name_length
        c_bool is_utf8
    ctypedef struct tw_processing:
        tw_processor* processor
        tw_reactor_channel* channel
        int64_t stale_after_ns, max_delay_ns
    size_t tw_processor_size(const tw_processor_config* config)
    tw_processor* tw_processor_init(void* memory, const tw_processor_config* config, tw_vwap* vwap)
    size_t tw_processor_collect(
        tw_processor* processor, c_bool is_behind, uint32_t* next, tw_symbol_value* values,
        size_t room)
    size_t tw_symbol_value_write(
        const tw_symbol_value* value, const tw_processor_config* config, tw_name partition,
        char* text)
    size_t tw_processor_save(tw_processor* processor, uint8_t* data, size_t room)
    tw_status tw_processor_restore(
        tw_processor* processor, tw_handler* handler, const uint8_t* data, size_t length)
    void tw_processing_attach(tw_processing* processing)
    void tw_processing_read(const tw_processing* processing, tw_processing_figures* figures)
    void tw_processing_post(tw_processing* processing)
    void tw_processing_read_posted(tw_processing* processing, tw_processing_figures* figures)
    c_bool tw_processing_is_behind(tw_processing* processing, int64_t now_ns)

cdef enum:
    VALUES_PER_LOCKING = 64
    LONGEST_PARTITION_NAME = 128


cdef str read_symbol_name(tw_symbol_value* value):
    try:
        value.is_utf8 = True
        return (<char*>value.name)[:value.name_length].decode("utf-8")
    except UnicodeDecodeError:
        value.is_utf8 = False
        return (<char*>value.name)[:value.name_length].decode("latin-1")


cdef dict place_to_python(const tw_stream_place* place):
    return {"session": (<const char*>place.session).decode("latin-1") or None, "seq": place.seq}


cdef dict history_to_python(const tw_processing_figures* figures):
    cdef const tw_restart* restart = &figures.restart
    cdef const tw_checkpoint* checkpoints = &figures.checkpoints[0]
    return {
        **place_to_python(&figures.place),
        "last_restart": None if figures.counters.restarts == 0 else {
            **place_to_python(&restart.last), "ts_event_start": restart.start_ns,
            "ts_event_end": time_to_python(restart.end_ns)},
        "checkpoints": [
            {
                **place_to_python(&checkpoints[index].place),
                "digest": f"{checkpoints[index].digest:016x}",
                "trades": checkpoints[index].trades, "missing": checkpoints[index].missing,
            }
            for index in range(<int>TW_KEPT_CHECKPOINTS) if checkpoints[index].place.seq],
    }


@cython.final
cdef class Processing:
    """One thread at a time may take changes. Any may save it or read its status."""

    cdef Reactor owner
    cdef tw_processing* processing
    cdef bytes partition
    cdef set given  # the symbols that have had a value, and have not been said to have ended

    def __cinit__(
            self, Reactor reactor not None, NativeVwap vwap not None, list windows,
            uint32_t max_symbols, int64_t stale_after_ns, bytes partition_json not None,
            tuple trade_dates=(), int64_t max_delay_ns=INT64_MAX):
        """`trade_dates` has, for each of the relay's venues, an array of when its dates begin."""
        cdef tw_processor_config config
        cdef int64_t[::1] starts
        memset(&config, 0, sizeof(config))
        check_below(len(trade_dates), <size_t>TW_RELAY_VENUES + 1)
        for index, starts in enumerate(trade_dates):
            config.dates[<int>index] = tw_trade_dates(&starts[0], starts.shape[0])
        reactor.pages.append(trade_dates)
        check_below(len(windows), <size_t>TW_VWAP_MAX_WINDOWS + 1)
        check_below(len(partition_json), LONGEST_PARTITION_NAME)
        config.max_symbols, config.window_count = max_symbols, len(windows)
        for index, seconds in enumerate(windows):
            config.window_seconds[<int>index] = seconds
        self.owner, self.partition, self.given = reactor, partition_json, set()
        reactor.pages.append(vwap)  # it must last as long as the reactor can be driven
        self.processing = <tw_processing*>reactor.reserve(sizeof(tw_processing))
        self.processing.processor = tw_processor_init(
            reactor.reserve(tw_processor_size(&config)), &config, vwap.vwap)
        self.processing.channel = reactor.channel_at(0)
        self.processing.stale_after_ns, self.processing.max_delay_ns = stale_after_ns, max_delay_ns
        tw_processing_attach(self.processing)

    def changes(self, int64_t now_ns):
        """Each symbol whose value has changed since the last call, with that value as JSON.

        A symbol that has been freed comes once more, with an empty value.
        """
        cdef tw_symbol_value[<int>VALUES_PER_LOCKING] values
        cdef char[<int>TW_LONGEST_VALUE + <int>LONGEST_PARTITION_NAME] text
        cdef tw_processor* processor = self.processing.processor
        cdef tw_lock* lock = &self.processing.channel.lock
        cdef tw_name partition = tw_name(self.partition, len(self.partition))
        cdef bint is_behind = tw_processing_is_behind(self.processing, now_ns)
        cdef uint32_t next_symbol = 0
        cdef size_t count, length, index
        cdef bint gives_all
        cdef list changes = []
        while True:
            with nogil:
                tw_lock_acquire(lock)
                count = tw_processor_collect(
                    processor, is_behind, &next_symbol, values, VALUES_PER_LOCKING)
                gives_all = processor.gives_all
                tw_lock_release(lock)
            for index in range(count):
                symbol = read_symbol_name(&values[index])
                length = tw_symbol_value_write(&values[index], &processor.config, partition, text)
                changes.append((symbol, <bytes>text[:length]))
                self.given.add(symbol)
            if next_symbol == 0:
                break
        if gives_all:
            left = {change[0] for change in changes}
            changes += [(symbol, b"") for symbol in self.given - left]
            self.given = left
        return changes

    def save(self):
        """The room is written to first, so that the feed does not wait for its pages."""
        cdef bytearray snapshot = bytearray()
        cdef size_t size, room
        cdef uint8_t* start
        while True:
            start, room = snapshot, len(snapshot)
            with nogil:
                memset(start, 0, room)
                tw_lock_acquire(&self.processing.channel.lock)
                size = tw_processor_save(self.processing.processor, start, room)
                tw_lock_release(&self.processing.channel.lock)
            if size <= room:
                del snapshot[size:]
                return snapshot
            snapshot = bytearray(size + size // 4 + 65536)

    def restore(self, bytes snapshot not None):
        """Before the reactor is driven."""
        cdef const uint8_t* start = snapshot
        cdef size_t length = len(snapshot)
        cdef int status
        with nogil:
            status = tw_processor_restore(
                self.processing.processor, self.processing.channel.handler, start, length)
        if status == TW_INVALID_ARGUMENT:
            raise ValueError("it is of other settings, or of a later version")
        check(status)
        tw_processing_post(self.processing)

    def status(self, int64_t now_ns):
        """Of this moment, under the channel's lock."""
        cdef tw_processing_figures figures
        with nogil:
            tw_lock_acquire(&self.processing.channel.lock)
            tw_processing_read(self.processing, &figures)
            tw_lock_release(&self.processing.channel.lock)
        return self.to_status(&figures, now_ns)

    def posted_status(self, int64_t now_ns):
        """As of the feed's last tick. The feed never waits for it."""
        cdef tw_processing_figures figures
        with nogil:
            tw_processing_read_posted(self.processing, &figures)
        return self.to_status(&figures, now_ns)

    def posted_history(self):
        """Of the posted status, only its place, its last restart and its checkpoints."""
        cdef tw_processing_figures figures
        with nogil:
            tw_processing_read_posted(self.processing, &figures)
        return history_to_python(&figures)

    cdef dict to_status(self, const tw_processing_figures* figures, int64_t now_ns):
        return {
            **history_to_python(figures),
            "stale": figures.is_stale or tw_processing_is_behind(self.processing, now_ns),
            **<dict>figures.counters,
            "delay_ns": histogram_to_python(&self.processing.processor.delay),
        }
