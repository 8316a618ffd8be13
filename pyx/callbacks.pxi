# Gives records to their callbacks, and takes a live feed's turns on the callbacks' own thread.

from cpython.exc cimport PyErr_CheckSignals


@cython.final
cdef class RecordCallbacks:
    """`on_failure(name, error, value)` is called for whatever a callback raises, and may raise."""

    cdef RecordQueue queue
    cdef object on_records, on_record, on_failure
    cdef size_t batch_size
    cdef public bint is_paused  # another thread sets it, to end a delivery after the call in hand

    def __cinit__(self, RecordQueue queue not None, on_records, on_record, on_failure, size_t most):
        self.queue, self.on_failure = queue, on_failure
        self.on_records, self.on_record = on_records, on_record
        # With both callbacks a batch is one record, so that books are in step for each.
        self.batch_size = most if on_record is None else 1

    cdef inline int call(self, str name, function, value) except -1:
        try:
            function(value)
        except BaseException as error:
            self.on_failure(name, error, value)
        return 0

    cdef inline int deliver_each(self, uint64_t until) except -1:
        cdef Record record
        while not self.is_paused:
            record = self.queue.take_one(until)
            if record is None:
                break
            self.call("on_record", self.on_record, record)
        return 0

    cdef int deliver_batches(self, uint64_t until) except -1:
        cdef Records records
        while not self.is_paused:
            records = self.queue.take(self.batch_size, until, True)
            if records.count == 0:
                break
            self.call("on_records", self.on_records, records)
            if self.on_record is not None:
                self.call("on_record", self.on_record, make_record(records.rows, records.tables))
        return 0

    cpdef deliver(self, uint64_t until):
        """Give the callbacks every record before row `until` of the run."""
        if self.on_records is not None:
            self.deliver_batches(until)
        elif self.on_record is not None:
            self.deliver_each(until)


@cython.final
cdef class FeedLoop:
    """Drives a live reactor and calls back, on one thread.

    Plain records go straight to `delivery`. When there are events, and ten times a second, the
    Python function `tend` is called instead, and gives the events and records in their order.
    """

    cdef Reactor owner
    cdef RecordCallbacks delivery
    cdef object tend

    def __cinit__(self, Reactor reactor not None, RecordCallbacks delivery not None, tend):
        self.owner, self.delivery, self.tend = reactor, delivery, tend

    cdef inline int call_back(self, tw_live_news news) except -1:
        if cython.unlikely(news == TW_LIVE_CHORES):
            self.tend()
        elif news == TW_LIVE_ROWS:
            self.delivery.deliver(UINT64_MAX)
        return 0

    cdef inline bint is_running(self) noexcept:
        return self.owner.live != NULL and not self.owner.reactor.is_stopping

    def run(self):
        """Take turns until the reactor is asked to stop."""
        cdef tw_live_news news
        while self.is_running():
            with nogil:
                news = tw_live_wait_for_news(self.owner.live)
            PyErr_CheckSignals()  # so that Ctrl-C does not cut the next callback short
            self.call_back(news)
            PyErr_CheckSignals()

    def step(self):
        """Take one turn, and return the seconds until the next, or None if it is stopping.

        The next turn is due sooner if `descriptor` becomes readable. It keeps the GIL, since it
        does not wait.
        """
        if self.is_running():
            self.call_back(tw_live_look_for_news(self.owner.live))
        return tw_live_wait_ms(self.owner.live) / 1000.0 if self.is_running() else None

    def descriptor(self):
        check(TW_STOPPED if self.owner.live == NULL else TW_OK)
        return tw_live_descriptor(self.owner.live)
