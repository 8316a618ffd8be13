# The short ways through a stream of trades, for a frame of one trade and a symbol with no hole.
# Whatever they do not take goes to the Python subclass, which has the general way.

from cpython cimport datetime as dates

dates.import_datetime()

cdef object EPOCH = dates.datetime(1970, 1, 1, tzinfo=dates.get_utc())
cdef int64_t DAY_NS = 86_400 * 1_000_000_000LL


def datetime_to_ns(moment):
    """It must have a zone."""
    cdef dates.timedelta since = <dates.timedelta?>(moment - EPOCH)
    if not 0 <= since.day < 100_000:
        raise ValueError(f"{moment} is no time of a trade")
    return since.day * DAY_NS + (since.second * 1_000_000LL + since.microsecond) * 1000


cdef class NumberingCore:
    cdef public object key, session, next, expected
    cdef public int64_t newest_ns
    cdef public uint64_t ends_ns
    cdef public dict seen_by
    cdef public object lost_end


cdef class InletCore:
    cdef public object merger, source, region, accept, trade_type, heard_ns
    cdef public dict current
    cdef public bint is_connected
    cdef readonly uint64_t given

    cdef void take_next(self, NumberingCore numbering, trade, trade_id, ts_recv) except *:
        self.accept(self.region, numbering.key, trade_id, trade.price, trade.size, ts_recv)
        numbering.seen_by[self.region] = trade_id
        numbering.next = numbering.expected = trade_id + 1
        trade.source, trade.region, trade.ts_recv = self.source, self.region, ts_recv
        trade.session = numbering.session
        self.given += 1

    cdef bint take_copy(self, NumberingCore numbering, trade, trade_id, ts_recv) except -1:
        """Of a trade that another region has brought."""
        if not numbering.lost_end <= trade_id < numbering.next:
            return False
        if trade_id <= numbering.seen_by.get(self.region, -1):
            return False
        self.accept(self.region, numbering.key, trade_id, trade.price, trade.size, ts_recv)
        numbering.seen_by[self.region] = trade_id
        return True

    cdef bint take_usual(self, trade, ts_recv) except -1:
        cdef NumberingCore numbering = self.current.get(trade.symbol)
        cdef int64_t event_ns, number
        if numbering is None or numbering.expected is None or numbering.newest_ns == 0:
            return False
        trade_id, ts_event = trade.trade_id, trade.ts_event
        if not (tw_py_natural(trade_id, &number) and tw_py_natural(ts_event, &event_ns)):
            return False
        if type(trade.price) is not str or type(trade.size) is not str:
            return False
        if trade.is_history or <uint64_t>event_ns >= numbering.ends_ns:
            return False
        if trade_id != numbering.expected:
            return (event_ns <= numbering.newest_ns and numbering.session <= ts_event
                    and self.take_copy(numbering, trade, trade_id, ts_recv))
        if event_ns < numbering.newest_ns or event_ns - DAY_NS >= <int64_t>ts_recv:
            return False
        self.take_next(numbering, trade, trade_id, ts_recv)
        numbering.newest_ns = event_ns
        try:
            self.merger.callback(trade)
        except BaseException:
            self.merger.note_callback_failure()
        return True

    def take(self, items, ts_recv):
        if not self.is_connected or not items:
            self.hear(ts_recv, not items)
        self.heard_ns, failure = ts_recv, None
        for item in items:
            try:
                if type(item) is not self.trade_type or not self.take_usual(item, ts_recv):
                    self.take_unusual(item, ts_recv)
            except Exception as error:
                failure = error
                self.refuse(item, ts_recv)
        if failure is not None:
            raise failure


cdef class FrameCore:
    cdef public object parse, inlet_take, now, trade_type, text_type, binary_type, last_frame_ns
    cdef public list pending
    cdef public uint64_t frames, trades

    def take(self, message):
        """Return False for a message that is no frame of data."""
        kind, frame = message.type, message.data
        self.last_frame_ns = ts_recv = self.now()
        if kind is not self.text_type and kind is not self.binary_type:
            return False
        if self.pending is not None:
            self.pending.append(ts_recv)
            self.pending.append(frame)
        self.frames += 1
        items = None
        try:
            items = self.parse(frame)
            for item in items:
                self.trades += type(item) is self.trade_type
            self.inlet_take(items if len(items) < 2 else self.in_order(items), ts_recv)
        except Exception as error:
            self.note_failure(frame, error, items is not None)
        return True
