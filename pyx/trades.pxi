# The short way through the merging of trades, for a symbol with no hole.
# Whatever it does not take goes to the Python subclass, which has the general way.

from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_New

cdef extern from "trades/progress.h" nogil:
    enum: TW_NOT_STARTED, TW_NOT_HEARD, TW_COPY_UNUSUAL, TW_COPY_NEXT
    ctypedef struct tw_venue_trade:
        tw_name symbol, price, size
        int64_t trade_id, ts_event
        c_bool buyer_is_aggressor
    ctypedef struct tw_trade_progress:
        int64_t session, ends_ns, next, unbroken_from, newest_ns
        c_bool is_settled
        int64_t seen_by[TW_MAX_REGIONS]
    void tw_trade_progress_init(
        tw_trade_progress* progress, int64_t session, int64_t ends_ns, uint32_t series)
    int tw_trade_progress_take(
        tw_trade_progress* progress, tw_arbiter* arbiter, uint8_t region,
        const tw_venue_trade* trade, int64_t ts_recv)

cdef extern from "plain_arguments.h":
    bint tw_py_text(object text, tw_name* name)


cdef extern from "slots.h":
    Py_ssize_t tw_py_slot_offset(object member) except -1
    object tw_py_slot_get(object owner, Py_ssize_t offset)
    void tw_py_slot_set(object owner, Py_ssize_t offset, object value)


cdef struct TradeSlots:
    Py_ssize_t symbol, trade_id, ts_event, price, size, side
    Py_ssize_t is_history, source, region, ts_recv, session, is_late


cdef inline str ascii_to_python(tw_name name):
    cdef str text = PyUnicode_New(name.length, 127)
    memcpy(PyUnicode_1BYTE_DATA(text), name.text, name.length)
    return text


cdef inline str side_of(const tw_venue_trade* trade):
    return "buy" if trade.buyer_is_aggressor else "sell"


cdef struct Stamp:  # a time in both its forms, of which `number` is borrowed
    int64_t ns
    PyObject* number


cdef class CompiledInlet:
    """What compiled code calls an Inlet by. A subclass gives it `take`."""

    cdef bint take_scanned(self, const tw_venue_trade* trade, Stamp* received) except -1:
        """Returns False, having done nothing, for one that must go the general way."""
        return False

    cdef int take_items(self, items, ts_recv) except -1:
        self.take(items, ts_recv)
        return 0


cdef class NumberingCore:
    """A view of tw_trade_progress. `key` names it in the arbiter."""

    cdef tw_trade_progress progress
    cdef readonly object key, session

    def __init__(self, ArbiterCore arbiter not None, key, session, int64_t ends_ns):
        cdef tw_series_name name
        cdef uint32_t series
        memset(&name, 0, sizeof(name))
        read_name(key, "symbol", NULL, &name.symbol)
        check(tw_arbiter_open_series(arbiter.handle(), &name, &series))
        tw_trade_progress_init(&self.progress, session, ends_ns, series)
        self.key, self.session = key, session

    @property
    def next(self):
        return None if self.progress.next == TW_NOT_STARTED else self.progress.next

    @next.setter
    def next(self, value):
        self.progress.next = value

    @property
    def ends_ns(self):
        return self.progress.ends_ns

    @ends_ns.setter
    def ends_ns(self, value):
        self.progress.ends_ns = value

    @property
    def newest_ns(self):
        return self.progress.newest_ns

    def note_time(self, int64_t ts_event):
        self.progress.newest_ns = max(self.progress.newest_ns, ts_event)

    def skip_to(self, int64_t trade_id):
        self.progress.next = self.progress.unbroken_from = trade_id

    def set_settled(self, bint is_settled):
        self.progress.is_settled = is_settled

    def has_heard(self, uint8_t region):
        check_below(region, TW_MAX_REGIONS)
        return self.progress.seen_by[region] != TW_NOT_HEARD

    def has_seen(self, uint8_t region, int64_t trade_id):
        check_below(region, TW_MAX_REGIONS)
        return trade_id <= self.progress.seen_by[region]

    def note_seen(self, uint8_t region, int64_t trade_id):
        check_below(region, TW_MAX_REGIONS)
        self.progress.seen_by[region] = max(self.progress.seen_by[region], trade_id)


cdef class InletCore(CompiledInlet):
    """Its subclass has `hear`, `take_unusual` and `refuse`."""

    cdef ArbiterCore arbiter
    cdef object merger, callback, trade_type
    cdef TradeSlots slots
    cdef dict numberings
    cdef readonly object source, region
    cdef readonly uint8_t region_id
    cdef readonly uint64_t given
    cdef readonly int64_t heard_ns
    cdef public bint is_connected

    def __init__(self, merger, source, region, dict numberings not None, trade_type):
        self.merger, self.source, self.region = merger, source, region
        self.arbiter, self.numberings, self.trade_type = merger.arbiter, numberings, trade_type
        self.slots = {
            name: tw_py_slot_offset(getattr(trade_type, name))
            for name in trade_type.__struct_fields__}
        self.callback, self.region_id = merger.callback, self.arbiter._open_region(region)

    @cython.final
    cdef inline int judge(
            self, NumberingCore numbering, const tw_venue_trade* trade, int64_t ts_recv) noexcept:
        self.heard_ns = ts_recv
        if numbering is None or not self.is_connected:
            return TW_COPY_UNUSUAL
        return tw_trade_progress_take(
            &numbering.progress, self.arbiter.arbiter, self.region_id, trade, ts_recv)

    @cython.final
    cdef inline int give(self, trade) except -1:
        self.given += 1
        try:
            self.callback(trade)
        except BaseException:
            self.merger.note_callback_failure()
        return 0

    cdef bint take_scanned(self, const tw_venue_trade* trade, Stamp* received) except -1:
        symbol = ascii_to_python(trade.symbol)
        cdef NumberingCore numbering = self.numberings.get(symbol)
        cdef int kind = self.judge(numbering, trade, received.ns)
        if kind == TW_COPY_NEXT:
            self.give(self.trade_type(
                symbol, trade.trade_id, trade.ts_event, ascii_to_python(trade.price),
                ascii_to_python(trade.size), side_of(trade), False, self.source, self.region,
                <object>received.number, numbering.session))
        return kind != TW_COPY_UNUSUAL

    @cython.final
    cdef bint take_parsed(self, parsed, Stamp* received) except -1:
        cdef tw_venue_trade trade
        price = tw_py_slot_get(parsed, self.slots.price)
        size = tw_py_slot_get(parsed, self.slots.size)
        side = tw_py_slot_get(parsed, self.slots.side)
        if tw_py_slot_get(parsed, self.slots.is_history) or not (
            (side is None or type(side) is str)
            and tw_py_natural(tw_py_slot_get(parsed, self.slots.trade_id), &trade.trade_id)
            and tw_py_natural(tw_py_slot_get(parsed, self.slots.ts_event), &trade.ts_event)
            and tw_py_text(price, &trade.price) and tw_py_text(size, &trade.size)
        ):
            return False
        cdef NumberingCore numbering = self.numberings.get(
            tw_py_slot_get(parsed, self.slots.symbol))
        cdef int kind = self.judge(numbering, &trade, received.ns)
        if kind == TW_COPY_NEXT:
            self.give(self.fill(parsed, numbering.session, <object>received.number))
        return kind != TW_COPY_UNUSUAL

    @cython.final
    cdef inline object fill(self, trade, session, ts_recv):
        tw_py_slot_set(trade, self.slots.source, self.source)
        tw_py_slot_set(trade, self.slots.region, self.region)
        tw_py_slot_set(trade, self.slots.ts_recv, ts_recv)
        tw_py_slot_set(trade, self.slots.session, session)
        tw_py_slot_set(trade, self.slots.is_history, False)
        tw_py_slot_set(trade, self.slots.is_late, False)
        return trade

    def stamp(self, trade, session, ts_recv):
        """Fill the fields that are the stream's."""
        if type(trade) is not self.trade_type:
            raise wrong_type("trade", trade, "a Trade")
        return self.fill(trade, session, ts_recv)

    def take(self, items, ts_recv):
        self.take_items(items, ts_recv)

    cdef int take_items(self, items, ts_recv) except -1:
        if not self.is_connected or not items:
            self.hear(ts_recv, not items)
        cdef Stamp received = Stamp(read_natural(ts_recv, "the time"), <PyObject*>ts_recv)
        self.heard_ns, failure = received.ns, None
        for item in items:
            try:
                if type(item) is not self.trade_type or not self.take_parsed(item, &received):
                    self.take_unusual(item, ts_recv)
            except Exception as error:
                failure = error
                self.refuse(item, ts_recv)
        if failure is not None:
            raise failure
        return 0
