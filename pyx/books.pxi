# Copies a book out of a handler or its replica, and makes a side's levels when that side is read.

from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.object cimport PyTypeObject

cdef extern from "named_tuples.h":
    object tw_py_new_named_tuple(type kind, Py_ssize_t size)
    int tw_py_set_integer(object made, Py_ssize_t index, int64_t value, int64_t null) except -1

cdef extern from "plain_arguments.h":
    bint tw_py_text(object text, tw_name* name)

cdef enum:
    LEVELS_ON_STACK = 256

cdef tuple EMPTY_TUPLE = ()


cdef inline object level_to_python(type level_type, const tw_book_level* level):
    made = tw_py_new_named_tuple(level_type, 4)
    tw_py_set_integer(made, 0, level.price, TW_NULL)
    tw_py_set_integer(made, 1, level.size, TW_NULL)
    tw_py_set_integer(made, 2, level.order_count, TW_NULL_COUNT)
    tw_py_set_integer(made, 3, level.level, TW_NULL)
    return made


cdef class BookCopy:
    """The storage behind tickweave.Book, which adds what a dataclass has."""

    cdef readonly object symbol, channel, orders
    cdef readonly int price_decimals, size_decimals
    cdef tw_book_copy copy
    cdef bytes levels
    cdef type level_type
    cdef list sides  # the list of each side that has been read, or None until the first is

    def __init__(
            self, *, symbol, channel, stale, bids, asks, implied_bids, implied_asks, orders,
            orders_stale, mid_event, ts_event, display_factor, lacks_display_factor, seq=None,
            seq_index=None, price_decimals=9, size_decimals=0):
        self.price_decimals, self.size_decimals = price_decimals, size_decimals
        self.copy.seq = TW_NULL if seq is None else <int64_t>seq
        self.copy.seq_index = TW_NULL if seq_index is None else <int64_t>seq_index
        self.symbol, self.channel, self.orders = symbol, channel, orders
        self.sides = [bids, asks, implied_bids, implied_asks]
        self.copy.state.is_stale, self.copy.state.orders_are_stale = stale, orders_stale
        self.copy.state.is_mid_event = mid_event
        self.copy.state.ts_event = TW_NULL if ts_event is None else <int64_t>ts_event
        self.copy.state.display_factor = display_factor or 0
        self.copy.state.lacks_display_factor = lacks_display_factor

    cdef list make_side(self, int side):
        cdef size_t start = self.copy.side_starts[side], index
        cdef size_t count = self.copy.side_starts[side + 1] - start
        cdef list made = PyList_New(count)
        for index in range(count):
            level = level_to_python(
                self.level_type, <tw_book_level*>PyBytes_AS_STRING(self.levels) + start + index)
            Py_INCREF(level)
            PyList_SET_ITEM(made, index, level)
        return made

    cdef object levels_of(self, tw_side which):
        cdef int side = <int>which - <int>TW_SIDE_BID
        with cython.critical_section(self):
            if self.sides is None:
                self.sides = [None, None, None, None]
            if self.sides[side] is None:
                self.sides[side] = self.make_side(side)
            return self.sides[side]

    @property
    def bids(self):
        return self.levels_of(TW_SIDE_BID)

    @property
    def asks(self):
        return self.levels_of(TW_SIDE_ASK)

    @property
    def implied_bids(self):
        return self.levels_of(TW_SIDE_IMPLIED_BID)

    @property
    def implied_asks(self):
        return self.levels_of(TW_SIDE_IMPLIED_ASK)

    @property
    def stale(self):
        return self.copy.state.is_stale

    @property
    def orders_stale(self):
        return self.copy.state.orders_are_stale

    @property
    def mid_event(self):
        return self.copy.state.is_mid_event

    @property
    def ts_event(self):
        return None if self.copy.state.ts_event == TW_NULL else self.copy.state.ts_event

    @property
    def seq(self):
        return None if self.copy.seq == TW_NULL else self.copy.seq

    @property
    def seq_index(self):
        return None if self.copy.seq_index == TW_NULL else self.copy.seq_index

    @property
    def display_factor(self):
        return None if self.copy.state.display_factor == 0 else self.copy.state.display_factor

    @property
    def lacks_display_factor(self):
        return self.copy.state.lacks_display_factor


@cython.final
cdef class BookReader:
    """Reads the books of one channel. Any thread may call it.

    `queue` has the books that are in step with the records, if any are given. `newest` is the
    Reactor or the Playback that has the newest. `look` has the channel's name and scales, the types
    of a book and of a level, and a function that turns packed tw_resting_order structs into a
    book's `orders`. `silence_ns` is 0 unless the feed is live.
    """

    cdef RecordQueue queue
    cdef Reactor reactor
    cdef Playback playback
    cdef tw_reactor_channel* channel
    cdef uint32_t index
    cdef int64_t silence_ns
    cdef object name, read_orders
    cdef type book_type, level_type
    cdef int price_decimals, size_decimals

    def __cinit__(self, RecordQueue queue, newest, uint32_t index, tuple look, int64_t silence_ns):
        self.name, self.price_decimals, self.size_decimals = look[:3]
        self.book_type, self.level_type, self.read_orders = look[3:]
        if not (issubclass(self.book_type, BookCopy) and issubclass(self.level_type, tuple)):
            raise TypeError("a book must be a BookCopy, and a level must be a tuple")
        self.queue, self.index, self.silence_ns = queue, index, silence_ns
        if isinstance(newest, Reactor):
            self.reactor, self.channel = newest, (<Reactor>newest).channel_at(index)
        else:
            self.playback = <Playback?>newest

    cdef inline int copy_replica(
            self, const tw_playback* playback, const tw_book_query* query, tw_book_copy* copy,
    ) noexcept nogil:
        if self.index >= playback.replica_count:
            return TW_MISSING_VALUE
        return tw_copy_replica_book(playback.replicas[self.index], query, copy)

    cdef inline int copy_from_handler(
            self, const tw_book_query* query, tw_book_copy* copy) noexcept nogil:
        """Hold the channel's lock."""
        cdef int status = tw_copy_handler_book(self.channel.handler, query, copy)
        if self.silence_ns and tw_reactor_is_behind(self.channel.reactor, query.now_ns):
            copy.state.is_stale = copy.state.orders_are_stale = True
        return status

    cdef int copy_newest(self, const tw_book_query* query, tw_book_copy* copy) noexcept:
        """A short copy keeps the GIL. The feed's thread never has to wait for the GIL."""
        cdef int status
        cdef tw_lock* lock = &self.channel.lock if self.channel else &self.playback.lock
        cdef const tw_playback* playback = NULL if self.channel else &self.playback.state
        cdef bint is_short = query.level_room <= LEVELS_ON_STACK and not query.with_orders
        if is_short and self.channel and tw_lock_try(lock):
            status = self.copy_from_handler(query, copy)
            tw_lock_release(lock)
            return status
        with nogil:
            tw_lock_acquire(lock)
            if playback == NULL:
                status = self.copy_from_handler(query, copy)
            else:
                status = self.copy_replica(playback, query, copy)
            tw_lock_release(lock)
        return status

    cdef int copy_while_idle(self, const tw_book_query* query, tw_book_copy* copy) noexcept nogil:
        """Return TW_STOPPED if records are waiting, and otherwise copy the handler's own book.

        That is in step then, and it knows of silence and of open holes. But a book that queued
        packets have carried ahead cannot be shown, and the one that is in step is then out of date.
        """
        cdef int status = TW_STOPPED
        cdef const tw_replica* replica = self.queue.state.replicas[self.index]
        tw_lock_acquire(&self.channel.lock)
        if self.queue.is_caught_up_with(self.channel):
            status = self.copy_from_handler(query, copy)
        tw_lock_release(&self.channel.lock)
        if status in (TW_OK, TW_FULL) and copy.is_ahead:
            status = TW_FULL if tw_copy_replica_book(replica, query, copy) == TW_FULL else TW_OK
            copy.state.is_stale = copy.state.orders_are_stale = True
        copy.seq = <int64_t>replica.seq if replica.has_position else TW_NULL
        copy.seq_index = <int64_t>replica.seq_index if replica.has_position else TW_NULL
        return status

    cdef bint is_in_handler(self, tw_name symbol) noexcept nogil:
        tw_lock_acquire(&self.channel.lock)
        cdef bint is_known = tw_handler_find_symbol(self.channel.handler, symbol) != TW_NO_SYMBOL
        tw_lock_release(&self.channel.lock)
        return is_known

    cdef inline bint is_far_behind(self, int64_t now_ns) noexcept:
        return tw_reactor_lag_ns(self.queue.reactor, now_ns) > self.silence_ns or (
            now_ns - self.queue.last_made_ns > self.silence_ns
            and tw_platform_steady_ns() - self.queue.caught_up_ns > self.silence_ns)

    cdef int copy_in_step(self, const tw_book_query* query, tw_book_copy* copy) noexcept:
        cdef int status = TW_STOPPED
        cdef RecordQueue queue = self.queue
        acquire_lock(&queue.lock)
        if cython.unlikely(queue.may_owe_copy):
            with nogil:
                queue.copy_owed_books()
        cdef bint may_be_idle = self.silence_ns and not queue.has_record_in_hand
        if may_be_idle:
            status = self.copy_while_idle(query, copy)
        if status == TW_STOPPED:
            status = self.copy_replica(&queue.state, query, copy)
            if status == TW_MISSING_VALUE and may_be_idle and self.is_in_handler(query.symbol):
                status = TW_OK  # the book is empty so far; `symbols()` may just have listed it
            if self.silence_ns and self.is_far_behind(query.now_ns):
                copy.state.is_stale = copy.state.orders_are_stale = True
        tw_lock_release(&queue.lock)
        return status

    cdef inline int copy_book(
            self, const tw_book_query* query, tw_book_copy* copy, bint is_latest) noexcept:
        if is_latest or self.queue is None or not self.queue.has_been_read:
            return self.copy_newest(query, copy)
        return self.copy_in_step(query, copy)

    def read(self, symbol, int64_t now_ns, size_t depth, bint with_orders, bint is_latest):
        """Return the symbol's book as of one moment, or None if it has none."""
        cdef tw_book_level[<int>LEVELS_ON_STACK] few_levels
        cdef tw_book_query query = tw_book_query(
            tw_name(NULL, 0), now_ns, depth, with_orders, &few_levels[0], LEVELS_ON_STACK, NULL, 0)
        cdef bytes encoded
        if not tw_py_text(symbol, &query.symbol):
            encoded = symbol.encode(errors="replace")
            query.symbol = tw_name(encoded, len(encoded))
        cdef BookCopy book = (<PyTypeObject*>self.book_type).tp_new(
            self.book_type, <PyObject*>EMPTY_TUPLE, NULL)
        cdef int status = self.copy_book(&query, &book.copy, is_latest)
        while status == TW_FULL:  # twice the room is made, since the book may grow meanwhile
            query.level_room = 2 * book.copy.side_starts[<int>TW_COPIED_SIDES]
            query.order_room = 2 * book.copy.order_count
            level_bytes = bytearray(query.level_room * sizeof(tw_book_level))
            order_bytes = bytearray(query.order_room * sizeof(tw_resting_order))
            query.levels = <tw_book_level*><char*>level_bytes
            query.orders = <tw_resting_order*><char*>order_bytes
            status = self.copy_book(&query, &book.copy, is_latest)
        if status != TW_OK:
            return None
        book.symbol, book.channel, book.level_type = symbol, self.name, self.level_type
        book.levels = PyBytes_FromStringAndSize(
            <char*>query.levels,
            book.copy.side_starts[<int>TW_COPIED_SIDES] * sizeof(tw_book_level))
        book.price_decimals, book.size_decimals = self.price_decimals, self.size_decimals
        if with_orders:
            book.orders = self.read_orders(PyBytes_FromStringAndSize(
                <char*>query.orders, book.copy.order_count * sizeof(tw_resting_order)))
        return book
