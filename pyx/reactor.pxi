# Drives a reactor without the GIL, and empties its queues.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdlib cimport free


cdef void read_handler_config(dict given, tw_handler_config* config) except *:
    """Its text is borrowed from `given`."""
    memset(config, 0, sizeof(tw_handler_config))
    config.protocol = <bytes?>given["protocol"]
    config.user = <bytes?>given["user"]
    config.password = <bytes?>given["password"]
    config.policy, config.origins = given["policy"], given["origins"]
    config.line_count, config.venue_channel = len(given["places"][0]), given["venue_channel"]
    config.hole_wait_ns = given["hole_wait_seconds"]
    config.hole_wait_packets = given["hole_wait_packets"]
    config.attempts, config.request_size = given["attempts"], given["request_size"]
    config.reply_timeout_ns = given["reply_timeout_seconds"]
    config.longest_replay = given["longest_replay"]
    config.recovery_timeout_ns = given["recovery_timeout_seconds"]
    config.silence_ns = given["silence_threshold_seconds"]
    config.cache_age_ns = given["cache_age_seconds"]
    config.queue_packets, config.queue_bytes = given["queue_packets"], given["queue_bytes"]
    config.max_orders, config.max_symbols = given["max_orders"], given["max_symbols"]


cdef void read_places(list given, tw_reactor_channel* channel) except *:
    cdef tw_place_to_listen* place
    for origin, places in enumerate(given[:<int>TW_FROM_CACHE]):
        if len(places) > TW_HANDLER_MAX_LINES:
            raise ValueError("there are too many addresses")
        channel.place_counts[origin] = len(places)
        for line, (address, source, interface_index) in enumerate(places):
            place = &channel.places[<int>origin][<int>line]
            place.interface_index = interface_index
            if not tw_address_parse(address, &place.address):
                raise ValueError(f"{address!r} is no address")
            if source and not tw_address_parse(source, &place.source):
                raise ValueError(f"{source!r} is no address")


cdef void keep_request(void* context, uint16_t channel, const tw_request* asked) noexcept with gil:
    data = PyBytes_FromStringAndSize(<const char*>asked.bytes, asked.length)
    (<list>context).append((channel, <int>asked.kind, <int>asked.origin, asked.server, data))


cdef dict event_to_python(const tw_reactor_event* queued):
    saved = None if queued.saved == NULL else queued.saved[:queued.saved_length]
    detail = (<const char*>queued.event.detail).decode("ascii", "backslashreplace")
    return dict(<dict>queued.event, detail=detail, rows_before=queued.rows_before, saved=saved)


cdef list events_to_python(tw_vector events):
    """It frees them."""
    cdef tw_reactor_event* each = <tw_reactor_event*>events.items
    try:
        return [event_to_python(&each[index]) for index in range(events.count)]
    finally:
        for index in range(events.count):
            free(each[index].saved)
        tw_vector_release(&events, &heap)


@cython.final
@cython.no_gc  # or the collector could empty `pages` before __dealloc__ has used them
cdef class Reactor:
    """One thread drives it, and one at a time takes from each queue."""

    cdef tw_reactor* reactor
    cdef tw_live* live
    cdef CaptureInput capture
    cdef list pages
    cdef list requests
    cdef tw_container container
    cdef bint is_abandoned

    def __cinit__(self, dict settings, list channels):
        cdef tw_reactor_config config = dict(settings, channel_count=len(channels))
        cdef tw_handler_config own
        self.pages = []
        self.reactor = tw_reactor_init(
            self.reserve(tw_reactor_size(&config), config.queue_rows * sizeof(tw_row)), &config)
        for index, given in enumerate(channels):
            read_handler_config(given, &own)
            own.channel = index
            size = tw_handler_size(&own)
            check(tw_reactor_add_handler(self.reactor, self.reserve(size), size, &own))
            read_places(given["places"], &self.reactor.channels[<int>index])

    def __dealloc__(self):
        if self.reactor != NULL:
            tw_reactor_destroy(self.reactor)

    cdef void* reserve(self, size_t size, size_t dense_size=0) except NULL:
        self.pages.append(Pages(size + 1, dense_size))
        return (<Pages>self.pages[len(self.pages) - 1]).memory

    cdef tw_reactor_channel* channel_at(self, uint32_t channel) except NULL:
        if channel >= self.reactor.config.channel_count:
            raise IndexError(f"there is no channel {channel}")
        return &self.reactor.channels[channel]

    def apply(
            self, uint8_t kind, uint16_t channel, uint8_t origin, uint8_t line,
            bytes data not None, int64_t time_ns):
        cdef tw_archive_entry entry
        cdef const uint8_t* start = data
        cdef int status
        entry.time_ns, entry.length, entry.channel = time_ns, <object>len(data), channel
        entry.kind, entry.origin, entry.line = kind, origin, line
        with nogil:
            status = tw_reactor_apply_one(self.reactor, entry, start)
        check(status)

    def add_rows(self, rows):
        cdef list owners = []
        cdef const tw_row* start = borrow_rows(rows, owners)
        cdef size_t count = len(rows)
        with nogil:
            tw_reactor_add_rows(self.reactor, start, count)

    def add_event(
            self, tw_happening happening, tw_phase phase, uint32_t issue, uint16_t channel,
            int64_t time_ns, uint64_t first, uint64_t last, bytes detail not None):
        cdef tw_handler_event event
        memset(&event, 0, sizeof(event))
        event.happening, event.phase, event.issue, event.channel = happening, phase, issue, channel
        event.time_ns, event.first, event.last = time_ns, first, last
        memcpy(event.detail, <char*>detail, min(<size_t>len(detail), sizeof(event.detail) - 1))
        tw_reactor_add_event(self.reactor, &event)

    def deadline(self, uint32_t channel):
        return tw_handler_deadline(self.channel_at(channel).handler)

    def record_requests(self):
        """For a driver with no sockets: return a list to which the handlers' requests are added."""
        self.requests = []
        self.reactor.serve, self.reactor.server = keep_request, <void*>self.requests
        return self.requests

    def open(self, dict options, int stop_signal, CaptureInput capture=None):
        """Return errno, or 0, and the channel and line at fault."""
        cdef uint32_t[2] culprit
        cdef tw_live* live = <tw_live*>self.reserve(tw_live_size(self.reactor, capture is not None))
        cdef tw_capture* lines = NULL if capture is None else capture.capture
        self.capture = capture
        error = tw_live_open(live, self.reactor, options, stop_signal, lines, culprit)
        self.live = NULL if error else live
        return error, culprit[0], culprit[1]

    def turn(self, int most_wait_ms):
        check(TW_STOPPED if self.live == NULL else TW_OK)
        with nogil:
            tw_live_turn(self.live, most_wait_ms)

    def run(self):
        """Return True once it has stopped and closed, or False if it is being handed over."""
        cdef bint has_stopped
        if self.live == NULL:
            return True
        with nogil:
            has_stopped = tw_live_run(self.live)
        self.reactor.is_handing_over = False
        if has_stopped:
            self.live = NULL
        return has_stopped

    def ask_to_hand_over(self):
        self.reactor.is_handing_over = True

    def abandon(self):
        """In a forked child, close its copies of the sockets, and end any iteration of records."""
        self.is_abandoned = True
        if self.live != NULL:
            tw_live_abandon(self.live)
        self.live = NULL

    def replay(self, bytes data not None, bint is_new_file):
        """Return the bytes used, and the cause if it cannot go on."""
        cdef const uint8_t* start = data
        cdef size_t length = len(data), used = 0
        cdef const char* cause
        if is_new_file:
            memset(&self.container, 0, sizeof(tw_container))
        with nogil:
            cause = tw_reactor_replay(self.reactor, &self.container, start, length, &used)
        return used, None if cause == NULL else cause.decode()

    def wait_for_room(self):
        """From now on a full queue holds the feed up, whatever the settings were."""
        self.reactor.waits_for_room = True

    def ask_to_stop(self):
        self.reactor.is_stopping = True

    def is_held_up(self):
        return self.reactor.is_held_up

    def is_behind(self, int64_t now_ns):
        return tw_reactor_is_behind(self.reactor, now_ns)

    def rows_published(self):
        return tw_reactor_rows_published(self.reactor)

    def take_events(self):
        return events_to_python(tw_reactor_take_events(self.reactor))

    def reindexing_count(self):
        return self.reactor.reindexing_count

    def take_reindexings(self):
        return events_to_python(tw_reactor_take_reindexings(self.reactor))

    def take_archive(self):
        """Whole pcapng blocks, and how many entries they are. The first call gives the header."""
        cdef size_t count = 0, used = self.reactor.writer.used
        if used == 0:
            with nogil:
                count = tw_reactor_take_archive(self.reactor)
        used, self.reactor.writer.used = self.reactor.writer.used, 0
        return self.reactor.writer.buffer[:used], count

    def counters(self):
        return {
            "dropped_records": self.reactor.dropped_rows,
            "dropped_events": self.reactor.dropped_events,
            "unarchived": self.reactor.unarchived,
        }
