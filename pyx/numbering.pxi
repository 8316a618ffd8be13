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
    ctypedef struct tw_trade_inlet:
        int64_t heard_ns, most_ahead_ns, least_delay_ns
        uint8_t region
        c_bool is_connected
    void tw_trade_progress_init(tw_trade_progress*)
    int tw_trade_progress_take(
        tw_trade_progress*, tw_arbiter*, tw_trade_inlet*, const tw_venue_trade*, uint8_t side,
        int64_t ts_recv)
    void tw_trade_progress_show(
        const tw_trade_progress*, tw_arbiter*, uint8_t region, const tw_venue_trade*,
        int64_t ts_recv)
    void tw_trade_progress_advance(tw_trade_progress*, const tw_known_trade*)
    void tw_trade_progress_skip_to(tw_trade_progress*, int64_t trade_id)
    void tw_trade_progress_move(tw_trade_progress*, tw_known_trade* known, size_t room)
    c_bool tw_trade_progress_is_half_way(const tw_trade_progress*)
    void tw_trade_progress_remember(tw_trade_progress*, const tw_known_trade*)
    const tw_known_trade* tw_trade_progress_recall(const tw_trade_progress*, int64_t trade_id)
    c_bool tw_trade_progress_awaits_copies(
        const tw_trade_progress*, int64_t end_id, uint32_t regions)
    const tw_known_trade* tw_trade_progress_find_twin(
        const tw_trade_progress*, const tw_known_trade*)
    uint8_t tw_trade_side_code(tw_name side)
    c_bool tw_trade_digest(const tw_venue_trade* trade, uint8_t side, uint32_t* digest)
    c_bool tw_trade_times_agree(int64_t one_ns, int64_t other_ns)

cdef extern from "plain_arguments.h":
    bint tw_py_text(object text, tw_name* name)

EARLIEST_TRADE_NS, TRADE_TIME_MARGIN_NS = TW_EARLIEST_TRADE_NS, TW_TRADE_TIME_MARGIN_NS
NO_PROGRESS = INT64_MAX


cdef uint8_t BUY_CODE = tw_trade_side_code(tw_name(b"buy", 3))
cdef uint8_t SELL_CODE = tw_trade_side_code(tw_name(b"sell", 4))


def digest_trade(str price not None, str size not None, str side):
    """Return a number that is the same for equal values, however they are spelled."""
    cdef tw_venue_trade trade
    cdef uint32_t digest = 0
    cdef bytes letters = (side or "").encode("utf-8", "replace")
    cdef uint8_t side_code = tw_trade_side_code(tw_name(letters, len(letters)))
    if not (
        tw_py_text(price, &trade.price) and tw_py_text(size, &trade.size)
        and tw_trade_digest(&trade, side_code, &digest)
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
        tw_trade_progress_skip_to(&self.progress, trade_id)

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
        trade.trade_id = trade_id
        if self.arbiter is None or not (
                tw_py_text(price, &trade.price) and tw_py_text(size, &trade.size)):
            return
        tw_trade_progress_show(&self.progress, self.arbiter.handle(), region, &trade, ts_recv)

    # ---- Recent trades ----

    @property
    def room(self):
        return self.progress.known_mask + 1

    cpdef resize(self, size_t room):
        """`room` is a power of two. The latest trades are kept."""
        check(TW_OK if room and not room & (room - 1) else TW_INVALID_ARGUMENT)
        cdef tw_known_trade* old = self.progress.known
        cdef tw_known_trade* new = <tw_known_trade*>PyMem_Calloc(room, sizeof(tw_known_trade))
        if new == NULL:
            raise MemoryError
        tw_trade_progress_move(&self.progress, new, room)
        PyMem_Free(old)

    @cython.final
    cdef inline int check_room(self) except -1:
        if cython.unlikely(tw_trade_progress_is_half_way(&self.progress)):
            self.review_room()
        return 0

    def remember(self, int64_t trade_id, int64_t ts_event, uint32_t digest, uint32_t regions):
        cdef tw_known_trade trade = tw_known_trade(trade_id, ts_event, digest, regions)
        tw_trade_progress_remember(&self.progress, &trade)

    def note_delivered(self, int64_t trade_id, int64_t ts_event, uint32_t digest, uint32_t regions):
        cdef tw_known_trade trade = tw_known_trade(trade_id, ts_event, digest, regions)
        tw_trade_progress_advance(&self.progress, &trade)
        self.check_room()

    def recall(self, int64_t trade_id):
        """Return a delivered trade's time, digest and regions, or None if it is not remembered."""
        cdef const tw_known_trade* known = tw_trade_progress_recall(&self.progress, trade_id)
        return None if known == NULL else (known.ts_event, known.digest, known.regions)

    def awaits_copies(self, int64_t end_id, uint32_t regions):
        return tw_trade_progress_awaits_copies(&self.progress, end_id, regions)

    def find_twin(self, int64_t trade_id, int64_t ts_event, uint32_t digest, uint32_t regions):
        """Return the id of the trade that this copy seems to be, or None."""
        cdef tw_known_trade copy = tw_known_trade(trade_id, ts_event, digest, regions)
        cdef const tw_known_trade* twin = tw_trade_progress_find_twin(&self.progress, &copy)
        return None if twin == NULL else twin.id
