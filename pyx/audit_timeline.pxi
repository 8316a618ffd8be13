# The core's timeline: read out for captures, and filled from arrays for ticks.

BURST_NS = TW_BURST_NS


cdef tuple timeline_to_python(const tw_time_series* timeline):
    """The shift, the bytes of the bins, and the bytes of each line's bins."""
    return (
        timeline.shift,
        (<const char*>timeline.bins)[:timeline.bin_count * sizeof(tw_time_bin)],
        [
            (<const char*>timeline.lines[line])[:timeline.bin_count * sizeof(tw_line_bin)]
            for line in range(timeline.line_count)
        ],
    )


@cython.final
cdef class Timeline:
    """Its methods take a contiguous int64 array, with a row for each event."""

    cdef tw_time_series timeline

    def __cinit__(self):
        tw_time_series_init(&self.timeline)

    def add_copies(self, rows):
        """A row is the time of the first copy, the line, and whether this is that copy."""
        cdef list owners = []
        cdef const int64_t* row = <const int64_t*>borrow(rows, owners)
        for _ in range(<size_t>rows.nbytes // (3 * sizeof(int64_t))):
            if not 0 <= row[1] < <int64_t>TW_TIMELINE_LINES:
                raise ValueError(f"a timeline has no line {row[1]}")
            if row[2]:
                tw_time_series_add_first(&self.timeline, row[0], <uint8_t>row[1], 1)
            else:
                tw_time_series_add_copy(&self.timeline, row[0], <uint8_t>row[1])
            row += 3

    def add_gaps(self, rows):
        """A row is the time and the size."""
        cdef list owners = []
        cdef const int64_t* row = <const int64_t*>borrow(rows, owners)
        for _ in range(<size_t>rows.nbytes // (2 * sizeof(int64_t))):
            tw_time_series_add_missing(&self.timeline, row[0], <uint64_t>row[1])
            row += 2

    def read(self):
        return timeline_to_python(&self.timeline)
