# The short way through the merging of trades, for a symbol with no hole.
# Whatever it does not take goes to the Python subclass, which has the general way.

from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_New

include "numbering.pxi"


cdef extern from "slots.h":
    Py_ssize_t tw_py_slot_offset(object member) except -1
    object tw_py_slot_get(object owner, Py_ssize_t offset)
    void tw_py_slot_set(object owner, Py_ssize_t offset, object value)


cdef struct TradeSlots:
    Py_ssize_t symbol, trade_id, ts_event, price, size, side
    Py_ssize_t is_history, source, region, ts_recv, session, is_late, condition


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


cdef class InletCore(CompiledInlet):
    """Its subclass has `hear`, `take_unusual` and `refuse`.

    `least_delay_ns` is the least time from event to receipt among the copies that were progress,
    since the subclass last set it to NO_PROGRESS.
    """

    cdef ArbiterCore arbiter
    cdef object merger, callback, trade_type
    cdef TradeSlots slots
    cdef dict numberings
    cdef readonly object source, region
    cdef tw_trade_arrival arrival
    cdef public int64_t least_delay_ns
    cdef readonly uint64_t given
    cdef readonly int64_t heard_ns
    cdef public bint is_connected

    def __init__(self, merger, source, region, dict numberings not None, trade_type):
        self.merger, self.source, self.region = merger, source, region
        self.arbiter, self.numberings, self.trade_type = merger.arbiter, numberings, trade_type
        self.slots = {
            name: tw_py_slot_offset(getattr(trade_type, name))
            for name in trade_type.__struct_fields__}
        self.callback, self.least_delay_ns = merger.callback, NO_PROGRESS
        self.arrival.region = self.arbiter._open_region(region)
        self.arrival.most_ahead_ns = TW_TRADE_TIME_MARGIN_NS

    @property
    def region_id(self):
        return self.arrival.region

    @property
    def most_ahead_ns(self):
        return self.arrival.most_ahead_ns

    @most_ahead_ns.setter
    def most_ahead_ns(self, value):
        self.arrival.most_ahead_ns = value

    @cython.final
    cdef inline int judge(
            self, NumberingCore numbering, const tw_venue_trade* trade, int64_t ts_recv,
            uint8_t side) except -1:
        self.heard_ns = ts_recv
        if numbering is None or not self.is_connected:
            return TW_COPY_UNUSUAL
        self.arrival.ts_recv, self.arrival.side = ts_recv, side
        cdef int kind = tw_trade_progress_take(
            &numbering.progress, self.arbiter.arbiter, trade, &self.arrival)
        if kind != TW_COPY_UNUSUAL:
            self.least_delay_ns = min(self.least_delay_ns, ts_recv - trade.ts_event)
        if kind == TW_COPY_NEXT:
            numbering.check_room(trade.trade_id)
        return kind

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
        cdef int kind = self.judge(
            numbering, trade, received.ns, BUY_CODE if trade.buyer_is_aggressor else SELL_CODE)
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
            and tw_py_slot_get(parsed, self.slots.condition) is None
            and tw_py_natural(tw_py_slot_get(parsed, self.slots.trade_id), &trade.trade_id)
            and tw_py_natural(tw_py_slot_get(parsed, self.slots.ts_event), &trade.ts_event)
            and tw_py_text(price, &trade.price) and tw_py_text(size, &trade.size)
        ):
            return False
        cdef NumberingCore numbering = self.numberings.get(
            tw_py_slot_get(parsed, self.slots.symbol))
        cdef int kind = self.judge(numbering, &trade, received.ns, side_code(side))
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
        if not self.is_connected:
            self.hear(ts_recv)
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
