# cython: language_level=3, freethreading_compatible=True
"""Loops that drive objects which Python made, without the GIL. setup.py builds it."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from tickweave cimport native as tw

cdef enum:
    BURST = 32
    ROOM = BURST + tw.TW_FEED_SPARE_VERDICTS


def receive(feed, uint8_t line, const uint8_t[:, ::1] frames, const uint32_t[::1] lengths,
            const int64_t[::1] times_ns):
    """Bring a line's frames, one a row. Return how many numbers were new, and their total."""
    cdef tw.tw_feed* handle = tw.tw_feed_from_python(feed)
    cdef tw.tw_feed_packet[BURST] packets
    cdef tw.tw_feed_verdict[ROOM] verdicts
    cdef uint64_t used = 0, total = 0
    cdef Py_ssize_t row = 0, count, index
    with nogil:
        while row < frames.shape[0]:
            count = min(<Py_ssize_t>BURST, frames.shape[0] - row)
            for index in range(count):
                packets[index].bytes = &frames[row, 0]
                packets[index].length = min(lengths[row], frames.shape[1])
                packets[index].ts_recv = times_ns[row]
                packets[index].channel, packets[index].line = 0, line
                row += 1
            count = tw.tw_feed_burst(
                handle, tw.TW_FEED_ETHERNET, packets, count, verdicts, ROOM, NULL)
            for index in range(count):
                if verdicts[index].count:  # a strategy would decode the packet here
                    used += verdicts[index].count
                    total += verdicts[index].first
    return used, total


cdef void keep_top(void* context, const tw.tw_top_of_book* top) noexcept with gil:
    """A strategy would work without the GIL. This one only keeps the tops for Python."""
    symbol = top.symbol.text[:top.symbol.length].decode()
    (<list>context).append(
        (symbol, top.bid.price, top.bid.size, top.ask.price, top.ask.size, top.is_stale, top.seq))


def keep_books(handler, const uint8_t[:, ::1] frames, const uint32_t[::1] lengths, list tops):
    """Bring frames to a handler, one a row, and add its tops to the list until it stops."""
    cdef tw.tw_capture* capture = tw.tw_capture_from_python(handler)
    cdef tw.tw_top_sink sink = tw.tw_top_sink(keep_top, <void*>tops)
    cdef tw.tw_feed_packet[BURST] packets
    cdef Py_ssize_t row = 0, count, index
    cdef int status = tw.TW_OK
    with nogil:
        while status >= 0:
            count = min(<Py_ssize_t>BURST, frames.shape[0] - row)
            for index in range(count):
                packets[index].bytes = &frames[row, 0]
                packets[index].length = min(lengths[row], frames.shape[1])
                packets[index].ts_recv, packets[index].line = 0, tw.TW_LINE_BY_ADDRESS
                row += 1
            status = tw.tw_capture_burst(capture, tw.TW_FEED_ETHERNET, packets, count, &sink)
        tw.tw_capture_release(capture)


cdef tw.tw_name name_of(bytes text) noexcept:
    return tw.tw_name(text, len(text))


def ingest(arbiter, bytes region, bytes symbol, const uint64_t[::1] ids, int64_t receipt_ns):
    """Bring a region's ticks of one symbol. Return how many came first."""
    cdef tw.tw_arbiter* handle = tw.tw_arbiter_from_python(arbiter)
    cdef tw.tw_name region_name = name_of(region), none = tw.tw_name(NULL, 0)
    cdef tw.tw_series_name series = tw.tw_series_name(name_of(symbol), none, none, none)
    cdef tw.tw_tick tick = tw.tw_tick(0, 100, 1, receipt_ns, 0, 0, 0, 0, 0, 0)  # 1 at 100
    cdef Py_ssize_t index, first_arrivals = 0
    cdef int status = tw.tw_arbiter_open_series(handle, &series, &tick.series)
    status = status or tw.tw_arbiter_open_regions(handle, &region_name, 1, &tick.region)
    if status != tw.TW_OK:
        raise ValueError(tw.tw_status_text(status).decode())
    with nogil:
        for index in range(ids.shape[0]):
            tick.sequence_id = ids[index]
            first_arrivals += tw.tw_arbiter_ingest(handle, &tick, NULL) == tw.TW_FIRST_ARRIVAL
    return first_arrivals


def observe(tracker, bytes channel, const uint64_t[::1] numbers, int64_t ts_recv):
    """Ask for a channel's numbers. Return how many were granted."""
    cdef tw.tw_sequence* sequence
    cdef Py_ssize_t index, granted = 0
    cdef int status = tw.tw_tracker_open(
        tw.tw_tracker_from_python(tracker), name_of(channel), tw.tw_name(NULL, 0), &sequence)
    if status != tw.TW_OK:
        raise ValueError(tw.tw_status_text(status).decode())
    with nogil:
        for index in range(numbers.shape[0]):
            status = tw.tw_sequence_observe(sequence, numbers[index], ts_recv)
            granted += 0 <= status < tw.TW_DUPLICATE
    return granted
