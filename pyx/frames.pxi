# The way of a connection's whole messages: to the archive, the scanner or parser, and the inlet.
# Control frames, fragments and failures go to the Python subclass.

from cpython cimport datetime as dates
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize

cdef extern from "merge/scan.h" nogil:
    ctypedef c_bool (*tw_trade_scanner)(const char*, size_t, tw_venue_trade*) noexcept
    c_bool tw_scan_coinbase_match(const char* frame, size_t length, tw_venue_trade* trade)
    c_bool tw_scan_binance_trade(const char* frame, size_t length, tw_venue_trade* trade)
    c_bool tw_scan_binance_aggregate(const char* frame, size_t length, tw_venue_trade* trade)

cdef extern from "merge/recording.h" nogil:
    enum: TW_RECORDING_LINE_OVERHEAD
    c_bool tw_recording_is_plain(const char* frame, size_t length)
    void tw_recording_write_line(char* line, int64_t ts_recv, const char* frame, size_t length)

cdef enum:
    LONGEST_CONTROL_FRAME = 125

dates.import_datetime()

cdef object EPOCH = dates.datetime(1970, 1, 1, tzinfo=dates.get_utc())


def datetime_to_ns(moment):
    """It must have a zone."""
    cdef dates.timedelta since = <dates.timedelta?>(moment - EPOCH)
    if not 0 <= since.day < 100_000:
        raise ValueError(f"{moment} is no time of a trade")
    return ((since.day * 86_400LL + since.second) * 1_000_000LL + since.microsecond) * 1000


cdef tw_trade_scanner scanner_named(name) except? NULL:
    if name == "coinbase match":
        return tw_scan_coinbase_match
    if name == "binance trade":
        return tw_scan_binance_trade
    if name == "binance aggTrade":
        return tw_scan_binance_aggregate
    return NULL


cdef class RecordingCore:
    """Gathers a recording's lines. Its subclass has `PIECE_BYTES`, `flush` and `as_one_line`."""

    cdef bytearray lines
    cdef Py_ssize_t used
    cdef readonly Py_ssize_t count
    cdef readonly int64_t first_ns

    def __cinit__(self):
        self.lines = bytearray()

    @cython.final
    cdef inline int append(self, int64_t ts_recv, bytes line) except -1:
        cdef Py_ssize_t size = len(line) + TW_RECORDING_LINE_OVERHEAD
        if self.used + size > len(self.lines):
            self.make_room(size)
        if self.count == 0:
            self.first_ns = ts_recv
        tw_recording_write_line(
            PyByteArray_AS_STRING(self.lines) + self.used, ts_recv, line, len(line))
        self.used += size
        self.count += 1
        return 0

    cdef int make_room(self, Py_ssize_t size) except -1:
        if self.used >= self.PIECE_BYTES:
            self.flush()
        if self.used + size > len(self.lines):
            PyByteArray_Resize(self.lines, 2 * self.used + size)
        return 0

    def take_lines(self):
        lines = PyByteArray_AS_STRING(self.lines)[:self.used]
        self.used = self.count = 0
        return lines


cdef class FrameCore:
    """Its subclass has `take_other`, `in_rising_order`, `note_unparsed` and `note_unreadable`."""

    cdef tw_trade_scanner scan
    cdef CompiledInlet inlet
    cdef RecordingCore archive
    cdef object parse, now, trade_type, text_type
    cdef public object last_frame_ns
    cdef public uint64_t frames, trades
    cdef public bint is_between_fragments, is_halted

    def __init__(
            self, venue, CompiledInlet inlet not None, RecordingCore archive, now, trade_type,
            text_type):
        self.scan, self.parse = scanner_named(venue.scanner), venue.parse
        self.inlet, self.archive = inlet, archive
        self.now, self.trade_type, self.text_type = now, trade_type, text_type

    def on_ws_frame(self, transport, frame):
        cdef tw_venue_trade trade
        if self.is_halted:
            return
        self.last_frame_ns = ts_recv = self.now()
        cdef bytes payload = frame.get_payload_as_bytes()
        cdef bint is_whole = not self.is_between_fragments and frame.fin
        # Reading the type makes a Python enum, and a long frame cannot be a control frame.
        if (
            is_whole and self.scan != NULL and self.scan(payload, len(payload), &trade)
            and (len(payload) > LONGEST_CONTROL_FRAME or frame.msg_type is self.text_type)
        ):
            self.take_scanned(payload, &trade, ts_recv)
        elif is_whole and frame.msg_type is self.text_type:
            self.parse_message(payload, True, ts_recv)
        else:
            self.take_other(transport, frame, ts_recv)

    @cython.final
    cdef inline int take_scanned(
            self, bytes payload, const tw_venue_trade* trade, ts_recv) except -1:
        cdef Stamp received = Stamp(read_natural(ts_recv, "the time"), <PyObject*>ts_recv)
        if self.archive is not None:
            self.archive.append(received.ns, payload)
        self.frames += 1
        self.trades += 1
        if not self.inlet.take_scanned(trade, &received):
            parsed = self.trade_type(
                ascii_to_python(trade.symbol), trade.trade_id, trade.ts_event,
                ascii_to_python(trade.price), ascii_to_python(trade.size), side_of(trade))
            self.hand_on((parsed,), payload, ts_recv)
        return 0

    def take_message(self, bytes payload not None, bint is_text, ts_recv):
        self.parse_message(payload, is_text, ts_recv)

    @cython.final
    cdef int parse_message(self, bytes payload, bint is_text, ts_recv) except -1:
        if self.archive is not None:
            is_plain = tw_recording_is_plain(payload, len(payload))
            line = payload if is_plain else self.archive.as_one_line(payload, is_text)
            self.archive.append(read_natural(ts_recv, "the time"), line)
        self.frames += 1
        try:
            items = self.parse(payload.decode("utf-8") if is_text else payload)
            if not isinstance(items, (list, tuple)):
                raise wrong_type("what a parser returns", items, "a list")
            if len(items) > 1:
                items = self.in_rising_order(items)
            for item in items:
                self.trades += type(item) is self.trade_type
        except BaseException as error:  # even SystemExit must not end the stream
            self.note_unparsed(payload, error, ts_recv)
        else:
            self.hand_on(items, payload, ts_recv)
        return 0

    @cython.final
    cdef int hand_on(self, items, bytes payload, ts_recv) except -1:
        try:
            self.inlet.take_items(items, ts_recv)
        except Exception as error:
            self.note_unreadable(payload, error)
        return 0
