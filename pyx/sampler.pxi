# Samples a playback's books into the buffers of Arrow columns.

from libc.stdlib cimport calloc, free

MOST_SAMPLED_DEPTH = TW_MOST_SAMPLED_DEPTH


@cython.final
@cython.no_gc  # or the collector could take the playback away before __dealloc__
cdef class BookSampler:
    """`decimals_of` takes a channel's index, and returns the decimals of its prices and sizes."""

    cdef tw_sampler state
    cdef Playback playback
    cdef object decimals_of
    cdef bint has_all_rows

    def __cinit__(
            self, Playback playback not None, decimals_of, uint32_t depth, bint as_floats,
            bint follows_events, int64_t first_sample_ns, int64_t step_ns):
        self.playback, self.decimals_of = playback, decimals_of
        self.state.playback, self.state.allocator = &playback.state, heap
        self.state.format.depth, self.state.format.as_floats = depth, as_floats
        self.state.follows_events = follows_events
        self.state.first_sample_ns, self.state.step_ns = first_sample_ns, step_ns
        self.state.columns.levels = <tw_level_columns*>calloc(2 * depth, sizeof(tw_level_columns))
        if self.state.columns.levels == NULL:
            raise MemoryError

    def __dealloc__(self):
        tw_sampler_destroy(&self.state)
        free(self.state.columns.levels)

    def write_to(self, size_t capacity, size_t address, places):
        """Start a batch, whose buffers lie at `places`, int64 offsets from the address.

        They are in the order of tw_depth_columns and then of each tw_level_columns. The caller
        keeps their memory until the batch is done.
        """
        cdef tw_depth_columns* columns = &self.state.columns
        cdef list owners = []
        cdef const int64_t* offsets = <const int64_t*>borrow(places, owners)
        cdef char* base = <char*>address
        cdef size_t place, at
        columns.count, columns.capacity = 0, capacity
        columns.ts_event = <int64_t*>(base + offsets[0])
        columns.ts_recv = <int64_t*>(base + offsets[1])
        columns.seq = <int64_t*>(base + offsets[2])
        columns.display_factor = <double*>(base + offsets[3])
        columns.symbol = <uint32_t*>(base + offsets[4])
        columns.channel = <uint16_t*>(base + offsets[5])
        columns.has_ts_recv = <uint8_t*>(base + offsets[6])
        columns.has_seq = <uint8_t*>(base + offsets[7])
        columns.is_stale = <uint8_t*>(base + offsets[8])
        columns.is_unscaled = <uint8_t*>(base + offsets[9])
        for place in range(2 * self.state.format.depth):
            at = 10 + 5 * place
            columns.levels[place] = tw_level_columns(
                <tw_number*>(base + offsets[at]), <tw_number*>(base + offsets[at + 1]),
                <int32_t*>(base + offsets[at + 2]), <uint8_t*>(base + offsets[at + 3]),
                <uint8_t*>(base + offsets[at + 4]))

    def run(self):
        """Take rows until the batch is full. Return True if the input has ended first."""
        cdef tw_playback_need need
        while not self.has_all_rows:
            with nogil:
                need = tw_sampler_run(&self.state)
            if self.state.lacks_memory:
                raise MemoryError
            if need == TW_NEEDS_NOTHING:
                return False
            self.has_all_rows = not self.playback.supply(need)
            if need == TW_NEEDS_REPLICA:
                price_decimals, size_decimals = self.decimals_of(self.state.channels.count)
                if not tw_sampler_add_channel(&self.state, price_decimals, size_decimals):
                    raise MemoryError
        return True

    def finish(self, int64_t until_ns):
        """Take the last samples. Return False if the batch is full first."""
        cdef bint is_done
        with nogil:
            is_done = tw_sampler_finish(&self.state, until_ns)
        return is_done

    def last_time(self):
        """Return the time of the latest event, or None."""
        cdef int64_t last_ns = tw_sampler_last_ns(&self.state)
        return None if last_ns == TW_NULL else last_ns

    def count_rows(self):
        return self.state.columns.count

    def count_gaps(self):
        """Return how many gap rows of each tw_gap_reason may touch the selection."""
        return [self.state.gap_counts[reason] for reason in range(TW_COUNTED_REASONS)]
