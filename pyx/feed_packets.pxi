# Lends a burst's buffers to the core, without copying them.

from libc.stdlib cimport calloc, free, malloc


@cython.final
@cython.internal
cdef class Integers:
    """One integer for every packet, or an array with one each."""

    cdef const int64_t* values
    cdef int64_t constant
    cdef size_t count
    cdef list owners

    cdef inline int64_t at(self, size_t index) noexcept:
        return self.constant if self.values == NULL else self.values[index]


cdef Integers read_integers(given, str argument, Py_ssize_t count, int64_t most):
    """With a negative count, it must be an array, of any length."""
    cdef Integers integers = Integers.__new__(Integers)
    cdef size_t index
    if count >= 0 and is_integer(given):
        integers.constant = read_natural(given, argument)
        integers.count = 1
    else:
        import numpy as np
        array = np.asarray(given)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise wrong_type(argument, given, "integers" if count < 0 else "one or more integers")
        if 0 <= count != len(array):
            raise ValueError(f"{argument} has {len(array):,} values for {count:,} packets")
        integers.owners, integers.count = [], len(array)
        array = np.require(array, "int64", ("C", "A"))
        integers.values = <const int64_t*>borrow(array, integers.owners)
    for index in range(integers.count):
        if not 0 <= integers.at(index) <= most:
            raise ValueError(
                f"packet {index}: {argument} must be from 0 to {most:,}, not {integers.at(index)}")
    return integers


@cython.final
@cython.internal
cdef class Packets:
    """The buffers stay put while this lives."""

    cdef tw_feed_packet* items
    cdef Py_buffer* views
    cdef size_t count, view_count

    def __dealloc__(self):
        for index in range(self.view_count):
            PyBuffer_Release(&self.views[index])
        free(self.views)
        free(self.items)

    cdef int make_room(self, size_t count, size_t views) except -1:
        if count > TW_FEED_MAX_BURST:
            raise ValueError(f"a burst holds at most {<int>TW_FEED_MAX_BURST:,} packets")
        self.items = <tw_feed_packet*>calloc(count + 1, sizeof(tw_feed_packet))
        self.views = <Py_buffer*>malloc((views + 1) * sizeof(Py_buffer))
        self.count = count
        return check(TW_OK if self.items != NULL and self.views != NULL else TW_NO_MEMORY)

    cdef Py_buffer* view(self, buffer) except NULL:
        try:
            PyObject_GetBuffer(buffer, &self.views[self.view_count], PyBUF_SIMPLE)
        except (TypeError, ValueError, BufferError) as error:
            raise TypeError(f"buffer {self.view_count}: {error}") from None
        self.view_count += 1
        return &self.views[self.view_count - 1]

    cdef int lend_each(self, tuple buffers) except -1:
        cdef Py_buffer* view
        self.make_room(len(buffers), len(buffers))
        for index in range(self.count):
            view = self.view(buffers[index])
            self.items[index].bytes = view.buf if view.buf != NULL else <void*>view
            self.items[index].length = <uint32_t>min(view.len, 0x7FFFFFFF)
        return 0

    cdef int lend_slices(self, buffer, given_offsets, given_lengths) except -1:
        """Without offsets, the packets lie end to end."""
        cdef Integers lengths = read_integers(given_lengths, "lengths", -1, 0x7FFFFFFF)
        cdef Integers offsets = None
        if given_offsets is not None:
            offsets = read_integers(given_offsets, "offsets", lengths.count, 1 << 62)
        self.make_room(lengths.count, 1)
        cdef Py_buffer* view = self.view(buffer)
        cdef int64_t offset = 0, length
        for index in range(self.count):
            offset, length = offset if offsets is None else offsets.at(index), lengths.at(index)
            if offset < 0 or length < 0 or length > view.len - offset:
                raise ValueError(
                    f"packet {index}: {length:,} bytes at offset {offset:,} run past the end of "
                    f"a buffer of {view.len:,}")
            self.items[index].bytes = <char*>view.buf + offset
            self.items[index].length = <uint32_t>length
            offset += length
        return 0

    cdef uint32_t label(self, line, ts_recv, channel) except? 0:
        """Returns a bit for each line that may be among them."""
        cdef Integers lines = read_integers(line, "line", self.count, TW_LINE_BY_ADDRESS)
        cdef Integers times = read_integers(ts_recv, "ts_recv", self.count, MAX_INT64)
        cdef Integers channels = read_integers(channel, "channel", self.count, 0xFFFF)
        cdef uint32_t used = 0
        cdef tw_feed_packet* packet
        for index in range(self.count):
            packet = &self.items[index]
            packet.line, packet.ts_recv = <uint8_t>lines.at(index), times.at(index)
            packet.channel = <uint16_t>channels.at(index)
            used |= 1 << packet.line if packet.line < TW_FEED_MAX_LINES else ALL_LINES
        return used
