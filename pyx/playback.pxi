# Takes rows through each channel's replica of its books, and supplies what that asks for.

from libc.stdint cimport INT64_MAX, UINT16_MAX, UINT64_MAX

NOTE_INPUT_ENDS = <int>TW_NOTE_INPUT_ENDS


cdef inline void acquire_lock(tw_lock* lock) noexcept:
    """It gives up the GIL only if it must wait, since getting the GIL back can take long."""
    if not tw_lock_try(lock):
        with nogil:
            tw_lock_wait(lock)


cdef void keep_book_fault(void* context, const tw_handler_event* event) noexcept with gil:
    cdef Playback playback = <Playback>context
    detail = (<const char*>event.detail).decode("ascii", "backslashreplace")
    playback.faults.append(
        (playback.position() - 1, (playback.state.next - 1).channel, <int>event.issue, detail))


@cython.no_gc  # or the collector could empty `pages` before __dealloc__ has used them
cdef class Playback:
    """Holds `lock` while it is used, unless only one thread ever uses it.

    `source` has the methods of tickweave._replay.playback.RowSource. `symbols` is the selected
    symbols, encoded, or None for all. With `keeps_faults`, each update that does not fit its book
    adds its row's number, its channel, its tw_issue and its cause to `faults`.
    """

    cdef tw_playback state
    cdef tw_lock lock
    cdef tw_names selection
    cdef bint has_selection
    cdef object source
    cdef list pages, owners
    cdef readonly list faults
    cdef tw_row* first  # of the rows in hand
    cdef uint64_t rows_before  # those

    def __cinit__(
            self, source, list symbols, int64_t start_ns, int64_t end_ns, bint keeps_faults=False):
        self.source, self.pages, self.faults = source, [], [] if keeps_faults else None
        self.state.start_ns, self.state.end_ns = start_ns, end_ns
        self.state.latest_ns, self.state.last_ns = TW_NULL + 1, TW_NULL
        self.state.first_ns = INT64_MAX
        self.state.replicas = <tw_replica**>self.reserve((UINT16_MAX + 1) * sizeof(tw_replica*))
        if symbols is not None:
            self.select(symbols)

    def __dealloc__(self):
        for index in range(self.state.replica_count):
            tw_replica_destroy(self.state.replicas[index])

    cdef void* reserve(self, size_t size) except NULL:
        self.pages.append(Pages(size + 1, 0))
        return (<Pages>self.pages[len(self.pages) - 1]).memory

    cdef int select(self, list symbols) except -1:
        cdef tw_layout layout = tw_layout(NULL, 0)
        cdef uint32_t index
        cdef size_t text_size = sum(map(len, symbols))
        tw_names_lay_out(&self.selection, &layout, len(symbols), text_size, 0)
        layout = tw_layout(<char*>self.reserve(layout.used), 0)
        tw_names_lay_out(&self.selection, &layout, len(symbols), text_size, 0)
        tw_names_clear(&self.selection)
        for name in symbols:  # one that no feed could have is left out
            tw_names_open(&self.selection, 0, tw_name(<bytes?>name, len(name)), &index)
        self.has_selection = True
        return 0

    cpdef add_channel(self, dict settings):
        """Give the next channel its replica. `protocol` is None for a vendor's rows."""
        cdef tw_replica_config config
        memset(&config, 0, sizeof(config))
        if settings["protocol"] is not None:
            config.venue = tw_venue_named(<bytes?>settings["protocol"])
        config.books, config.origins = settings["books"], settings["origins"]
        config.max_orders, config.max_symbols = settings["max_orders"], settings["max_symbols"]
        config.most_indexes, config.allocator = settings["most_indexes"], heap
        config.selection = &self.selection if self.has_selection else NULL
        if self.faults is not None:
            config.event, config.context = keep_book_fault, <void*>self
        self.state.replicas[self.state.replica_count] = tw_replica_init(
            self.reserve(tw_replica_size(&config)), &config)
        self.state.replica_count += 1

    cdef inline uint64_t position(self) noexcept nogil:
        """Return how many rows have been taken."""
        return self.rows_before + (self.state.next - self.first)

    cdef inline void set_rows(self, tw_row* rows, size_t count) noexcept nogil:
        """Those before must all have been taken."""
        self.rows_before = self.position()
        self.first = self.state.next = rows
        self.state.end = rows + count

    cdef bint fetch_rows(self) except -1:
        cdef list owners = []
        rows = self.source.next_rows()
        if rows is None:
            return False
        self.set_rows(borrow_rows(rows, owners), len(rows))
        self.owners = owners
        return True

    cdef bint supply(self, tw_playback_need need) except -1:
        """Meet the need. Return False if it is for rows, and the source has none now."""
        cdef const tw_row* row = self.state.next
        cdef bytes name
        if need == TW_NEEDS_ROWS:
            return self.fetch_rows()
        if need == TW_NEEDS_REPLICA:
            self.add_channel(self.source.channel_settings(self.state.replica_count))
        elif need == TW_NEEDS_NAME:
            name = self.source.symbol_name(row.channel, row.symbol).encode()
            tw_replica_name(self.state.replicas[row.channel], row.symbol, tw_name(name, len(name)))
        return True

    def apply_all(self):
        """Apply the rows that the source has now, and give none."""
        cdef tw_playback_need need = TW_NEEDS_NOTHING
        acquire_lock(&self.lock)
        try:
            while self.supply(need):
                with nogil:
                    need = tw_playback_run(&self.state)
        finally:
            tw_lock_release(&self.lock)

    def event_times(self):
        """Return the first and last times of any event, or None, and how many were in range."""
        times = None if self.state.last_ns == TW_NULL else (self.state.first_ns, self.state.last_ns)
        return times, self.state.events_in_range

    def count_numbers(self, uint32_t channel):
        """Return how many of the channel's numbers have made a row."""
        return self.state.replicas[channel].numbers if channel < self.state.replica_count else 0

    def has_whole_books(self, uint32_t channel):
        acquire_lock(&self.lock)
        cdef bint is_so = channel < self.state.replica_count and tw_replica_has_whole_books(
            self.state.replicas[channel])
        tw_lock_release(&self.lock)
        return is_so
