# A symbol's progress through its ids, and its memory of recent trades.

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport INT64_MAX

cdef extern from "merge/progress.h" nogil:
    enum: TW_NOT_STARTED, TW_NOT_HEARD, TW_COPY_UNUSUAL, TW_COPY_NEXT
    const int64_t TW_EARLIEST_TRADE_NS, TW_TRADE_TIME_MARGIN_NS
    ctypedef struct tw_venue_trade:
        tw_name symbol, price, size
        int64_t trade_id, ts_event
        c_bool buyer_is_aggressor
    ctypedef struct tw_known_trade:
        int64_t id, ts_event
        uint32_t digest, regions
    ctypedef struct tw_region_place:
        int64_t seen, last
    ctypedef struct tw_trade_progress:
        int64_t from_ns, ends_ns, next, unbroken_from, last_ns, newest_ns
        tw_known_trade* known
        uint64_t known_mask, id_offset
        uint32_t series
        c_bool is_settled
        tw_region_place regions[TW_MAX_REGIONS]
    ctypedef struct tw_trade_arrival:
        int64_t ts_recv, most_ahead_ns
        uint8_t region, side
    void tw_trade_progress_init(tw_trade_progress* progress)
    int tw_trade_progress_take(
        tw_trade_progress* progress, tw_arbiter* arbiter, const tw_venue_trade* trade,
        const tw_trade_arrival* arrival)
    void tw_trade_progress_show(
        const tw_trade_progress* progress, tw_arbiter* arbiter, const tw_venue_trade* trade,
        const tw_trade_arrival* arrival)
    c_bool tw_trade_progress_has_twin(
        const tw_trade_progress* progress, const tw_known_trade* copy)
    c_bool tw_trade_digest(const tw_venue_trade* trade, uint8_t side, uint32_t* digest)
    c_bool tw_trade_times_agree(int64_t one_ns, int64_t other_ns)

cdef extern from "plain_arguments.h":
    bint tw_py_text(object text, tw_name* name)

EARLIEST_TRADE_NS, TRADE_TIME_MARGIN_NS = TW_EARLIEST_TRADE_NS, TW_TRADE_TIME_MARGIN_NS
NO_PROGRESS = INT64_MAX


cdef inline uint8_t side_code(side) except? 0:
    """The side is text or None. The case of its letters makes no difference."""
    cdef uint8_t code = 0
    cdef Py_UCS4 letter
    if side is not None:
        for letter in <str>side:
            code = code * 31 + (<uint8_t>letter | 0x20)
    return code


cdef uint8_t BUY_CODE = side_code("buy"), SELL_CODE = side_code("sell")


def digest_trade(str price not None, str size not None, str side):
    """Return a number that is the same for equal values, however they are spelled."""
    cdef tw_venue_trade trade
    cdef uint32_t digest = 0
    if not (
        tw_py_text(price, &trade.price) and tw_py_text(size, &trade.size)
        and tw_trade_digest(&trade, side_code(side), &digest)
    ):
        raise ValueError(f"a price and a size must be numbers, not {price!r} and {size!r}")
    return digest


def times_agree(int64_t one_ns, int64_t other_ns):
    """Return True if the times are equal, or one is the other at a coarser precision."""
    return tw_trade_times_agree(one_ns, other_ns)


cdef class NumberingCore:
    """A view of tw_trade_progress.

    Its subclass has `review_room`, which is called each time that the ids have gone half-way
    round the memory of recent trades.
    """

    cdef tw_trade_progress progress
    cdef ArbiterCore arbiter
    cdef readonly object session

    def __cinit__(self):
        tw_trade_progress_init(&self.progress)
        self.resize(1)

    def __dealloc__(self):
        PyMem_Free(self.progress.known)

    def __init__(
            self, ArbiterCore arbiter not None, series, uint64_t id_offset, session,
            int64_t ends_ns):
        cdef tw_series_name name
        memset(&name, 0, sizeof(name))
        read_name(series, "symbol", NULL, &name.symbol)
        check(tw_arbiter_open_series(arbiter.handle(), &name, &self.progress.series))
        self.progress.from_ns = max(session, TW_EARLIEST_TRADE_NS)
        self.progress.ends_ns, self.progress.id_offset = ends_ns, id_offset
        self.arbiter, self.session = arbiter, session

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

    @newest_ns.setter
    def newest_ns(self, value):
        self.progress.newest_ns = value

    @property
    def last_ns(self):
        return self.progress.last_ns

    @last_ns.setter
    def last_ns(self, value):
        self.progress.last_ns = value

    def skip_to(self, int64_t trade_id):
        """No id from here on counts as seen by any region."""
        self.progress.next = self.progress.unbroken_from = trade_id
        for region in range(TW_MAX_REGIONS):
            self.progress.regions[region].seen = min(
                self.progress.regions[region].seen, trade_id - 1)

    def set_settled(self, bint is_settled):
        self.progress.is_settled = is_settled

    # ---- Each region's place ----

    @cython.final
    cdef inline tw_region_place* place_of(self, uint8_t region) except NULL:
        check_below(region, TW_MAX_REGIONS)
        return &self.progress.regions[region]

    def has_seen(self, uint8_t region, int64_t trade_id):
        return trade_id <= self.place_of(region).seen

    def note_seen(self, uint8_t region, int64_t trade_id):
        cdef tw_region_place* place = self.place_of(region)
        place.seen = max(place.seen, trade_id)

    def last_id(self, uint8_t region):
        """Return the id of the region's previous copy, or None."""
        cdef int64_t last = self.place_of(region).last
        return None if last == TW_NOT_HEARD else last

    def set_last_id(self, uint8_t region, trade_id):
        self.place_of(region).last = TW_NOT_HEARD if trade_id is None else trade_id

    def show_arbiter(self, uint8_t region, int64_t trade_id, price, size, int64_t ts_recv):
        cdef tw_venue_trade trade
        cdef tw_trade_arrival arrival = tw_trade_arrival(ts_recv, 0, region, 0)
        trade.trade_id = trade_id
        if self.arbiter is None or not (
                tw_py_text(price, &trade.price) and tw_py_text(size, &trade.size)):
            return
        tw_trade_progress_show(&self.progress, self.arbiter.handle(), &trade, &arrival)

    # ---- Recent trades ----

    @property
    def room(self):
        return self.progress.known_mask + 1

    cpdef resize(self, size_t room):
        """`room` is a power of two. The latest trades are kept."""
        check(TW_OK if room and not room & (room - 1) else TW_INVALID_ARGUMENT)
        cdef tw_known_trade* old = self.progress.known
        cdef tw_known_trade* new = <tw_known_trade*>PyMem_Calloc(room, sizeof(tw_known_trade))
        cdef uint64_t trade_id = self.progress.next
        if new == NULL:
            raise MemoryError
        for _ in range(min(room, self.progress.known_mask + 1) if old != NULL else 0):
            trade_id -= 1
            new[trade_id & (room - 1)] = old[trade_id & self.progress.known_mask]
        PyMem_Free(old)
        self.progress.known, self.progress.known_mask = new, room - 1

    @cython.final
    cdef inline int check_room(self, uint64_t trade_id) except -1:
        if cython.unlikely(not (trade_id + 1) & self.progress.known_mask >> 1):
            self.review_room()
        return 0

    def remember(self, int64_t trade_id, int64_t ts_event, uint32_t digest, uint32_t regions):
        """A trade that is too far behind to fit is not remembered."""
        if 0 < self.progress.next - trade_id <= <int64_t>self.progress.known_mask + 1:
            self.progress.known[trade_id & self.progress.known_mask] = tw_known_trade(
                trade_id, ts_event, digest, regions)

    def note_delivered(self, int64_t trade_id, int64_t ts_event, uint32_t digest, uint32_t regions):
        """Take the next trade, as tw_trade_progress_take does."""
        cdef bint is_confirmed = regions & (regions - 1) != 0
        self.progress.newest_ns = max(
            self.progress.newest_ns,
            ts_event if is_confirmed else min(ts_event, self.progress.last_ns))
        self.progress.last_ns, self.progress.next = ts_event, trade_id + 1
        self.remember(trade_id, ts_event, digest, regions)
        self.check_room(trade_id)

    def recall(self, int64_t trade_id):
        """Return a delivered trade's time, digest and regions, or None if it is not remembered."""
        cdef tw_known_trade known = self.progress.known[trade_id & self.progress.known_mask]
        if known.id != trade_id or not known.ts_event or trade_id >= self.progress.next:
            return None
        return known.ts_event, known.digest, known.regions

    def awaits_copies(self, int64_t end_id, uint32_t regions):
        """Return True if a trade below this id has had one copy, and another may yet come."""
        cdef int64_t first_id = end_id, trade_id
        cdef const tw_known_trade* known
        for region in range(TW_MAX_REGIONS):
            if regions >> region & 1:
                first_id = min(first_id, self.progress.regions[region].last + 1)
        first_id = max(first_id, self.progress.next - 1 - <int64_t>self.progress.known_mask)
        for trade_id in range(first_id, end_id):
            known = &self.progress.known[trade_id & self.progress.known_mask]
            if known.id == trade_id and known.ts_event and not known.regions & (known.regions - 1):
                if regions & ~known.regions:
                    return True
        return False

    def has_twin(self, int64_t trade_id, int64_t ts_event, uint32_t digest, uint32_t regions):
        cdef tw_known_trade copy = tw_known_trade(trade_id, ts_event, digest, regions)
        return tw_trade_progress_has_twin(&self.progress, &copy)
