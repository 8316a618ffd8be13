# Turns a playback's rows into the records of a file in Databento's schemas.


@cython.final
@cython.no_gc  # or the collector could take the playback away before __dealloc__
cdef class Exporter:
    cdef tw_exporter state
    cdef Playback playback
    cdef readonly bint has_finished

    def __cinit__(self, Playback playback not None, bint writes_orders, uint32_t depth):
        if depth > TW_MOST_DEPTH:
            raise ValueError(f"depth must be at most {TW_MOST_DEPTH}")
        self.playback = playback
        self.state.playback, self.state.allocator = &playback.state, heap
        self.state.writes_orders, self.state.depth = writes_orders, depth
        self.state.first_ns = self.state.late_ns = TW_NULL

    def __dealloc__(self):
        tw_exporter_destroy(&self.state)

    def take(self, size_t enough):
        """Return the bytes of about so many more tw_exported, and of their tw_book_level."""
        cdef tw_playback_need need
        tw_exporter_drain(&self.state)
        while not self.has_finished:
            with nogil:
                need = tw_exporter_run(&self.state, enough)
            if need == TW_NEEDS_NOTHING:
                break
            if not self.playback.supply(need):
                self.has_finished = True
                tw_exporter_finish(&self.state)
            elif need == TW_NEEDS_REPLICA:
                tw_exporter_add_channel(&self.state)
        if self.state.lacks_memory:
            raise MemoryError
        cdef tw_vector records = self.state.records, levels = self.state.levels
        return (
            bytearray((<char*>records.items)[:records.count * sizeof(tw_exported)]),
            bytearray((<char*>levels.items)[:levels.count * sizeof(tw_book_level)]))

    def findings(self):
        """Return three things: the time that the input is known to begin after, or None; the count
        of gaps of each tw_gap_reason; and the count of trades that could not be written."""
        late_ns = None if self.state.late_ns == TW_NULL else self.state.late_ns
        counts = [self.state.gap_counts[reason] for reason in range(<int>TW_GAP_UNWRITTEN + 1)]
        return late_ns, counts, self.state.unusable_trades
