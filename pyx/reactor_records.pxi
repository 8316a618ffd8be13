# Takes rows as Record and Records objects, and keeps the books in step with them.

cdef enum:
    BUFFERED_ROWS = 64  # so few stay in the processor's cache
    FIRST_BATCH_ROWS = 16


@cython.final
cdef class RecordQueue(Playback):
    """Any thread may call it. Iterating takes one record at a time, for as long as any wait.

    Its rows come from the reactor that is attached, and not from the source.
    `source.find_tables(row)` returns each channel's tables for the row of that number in the run,
    and the number of the first row that is known to need other tables, or None. It is called again
    at that row, and whenever the reactor has queued another reindexing.
    """

    cdef Reactor owner
    cdef tw_reactor* reactor
    cdef tw_row buffer[<int>BUFFERED_ROWS]
    cdef tuple tables
    cdef uint64_t tables_end, reindexings_seen
    cdef readonly bint has_been_read
    cdef bint has_record_in_hand, may_owe_copy
    cdef public bint is_closed  # then no more records are given
    # How late the reader is: when the last record was made, and when none was last found waiting.
    cdef int64_t last_made_ns, caught_up_ns

    def attach(self, Reactor reactor not None):
        self.owner, self.reactor = reactor, reactor.reactor

    cdef bint fetch_rows(self) except -1:
        check(TW_STOPPED if self.reactor == NULL else TW_OK)
        # The rows are counted first, so that every reindexing among them is seen.
        cdef size_t count = min(
            tw_reactor_rows_published(self.reactor) - self.position(), <uint64_t>BUFFERED_ROWS)
        cdef uint64_t reindexings = self.reactor.reindexing_count
        if cython.unlikely(reindexings != self.reindexings_seen):
            self.reindexings_seen, self.tables_end = reindexings, 0
        if count:
            tw_reactor_take_rows(self.reactor, self.buffer, count)
            self.set_rows(self.buffer, count)
        return count > 0

    cdef int find_tables(self) except -1:
        cdef tuple before = self.tables
        self.tables, end = self.source.find_tables(self.position())
        self.tables_end = UINT64_MAX if end is None else <uint64_t>end
        for channel in range(self.state.replica_count if before else 0):
            if channel < len(before) and self.tables[channel] is not before[channel]:
                tw_replica_forget_names(self.state.replicas[channel])
        return 0

    cdef inline bint is_caught_up_with(self, const tw_reactor_channel* channel) noexcept nogil:
        """Hold the channel's lock too."""
        return self.position() >= channel.rows_end and not channel.is_dropping

    cdef void copy_owed_books(self) noexcept nogil:
        """After rows were dropped, copy the handlers' books for as long as no new row comes."""
        cdef tw_reactor_channel* channel
        cdef bint goes_on
        self.may_owe_copy = False
        for index in range(self.state.replica_count):
            channel, goes_on = &self.reactor.channels[index], self.state.replicas[index].owes_copy
            while goes_on:
                tw_lock_acquire_politely(&channel.lock)
                goes_on = self.is_caught_up_with(channel) and not self.reactor.is_held_up
                goes_on = goes_on and tw_replica_copy_some(
                    self.state.replicas[index], channel.handler)
                tw_lock_release(&channel.lock)
            self.may_owe_copy |= self.state.replicas[index].owes_copy

    cdef inline int note_caught_up(self) except -1:
        self.caught_up_ns = tw_platform_steady_ns()
        for index in range(self.state.replica_count):
            tw_replica_note_pause(self.state.replicas[index])
        if cython.unlikely(self.may_owe_copy):
            with nogil:
                self.copy_owed_books()
        return 0

    cdef inline const tw_row* advance(self, uint64_t until, bint may_turn) except? NULL:
        """Apply rows up to the next record, and return that, or null. Hold the lock.

        It stops before row `until` of the run, and, without `may_turn`, before other tables.
        """
        cdef tw_playback_need need
        cdef tw_row* row
        while not self.is_closed:
            if self.state.next == self.state.end and not self.fetch_rows():
                self.note_caught_up()
                break
            if self.position() >= until:
                break
            if cython.unlikely(self.position() >= self.tables_end):
                if not may_turn:
                    break
                self.find_tables()
            need, row = tw_playback_peek(&self.state), self.state.next
            if cython.unlikely(need != TW_NEEDS_NOTHING):
                self.supply(need)
                continue
            self.last_made_ns = row.ts_proc
            if tw_playback_take(&self.state):
                return row
            self.may_owe_copy |= self.state.replicas[row.channel].owes_copy
        return NULL

    cdef inline Record take_one(self, uint64_t until):
        """Return the next record, or None."""
        cdef const tw_row* row
        if cython.unlikely(self.owner is not None and self.owner.is_abandoned):
            return None
        acquire_lock(&self.lock)
        try:
            self.has_been_read = True
            row = self.advance(until, True)
            self.has_record_in_hand = row != NULL
            return None if row == NULL else make_record(row, self.tables)
        finally:
            tw_lock_release(&self.lock)

    cdef int fill(self, Records records, size_t most, uint64_t until) except -1:
        """Hold the lock."""
        cdef size_t room = 0
        cdef const tw_row* row
        cdef void* rows
        if self.tables is None:
            self.find_tables()
        while records.count < most:
            if records.count == room:  # room is made first, so that no row is lost for lack of it
                room = min(most, max(4 * room, <size_t>FIRST_BATCH_ROWS))
                rows = PyMem_Realloc(records.rows, room * sizeof(tw_row))
                if rows == NULL and records.count:
                    break
                check(TW_NO_MEMORY if rows == NULL else TW_OK)
                records.rows = <tw_row*>rows
            row = self.advance(until, records.count == 0)
            if row == NULL:
                break
            records.rows[records.count] = row[0]
            records.count += 1
        records.tables = self.tables
        return 0

    cpdef Records take(
            self, size_t most, uint64_t until=UINT64_MAX, bint is_for_callback=False):
        """Take at most `most` records, stopping before row `until` of the run or other tables."""
        cdef Records records = Records.__new__(Records)
        acquire_lock(&self.lock)
        try:
            self.has_been_read = True
            self.fill(records, most, until)
            self.has_record_in_hand = is_for_callback and records.count > 0
        finally:
            tw_lock_release(&self.lock)
        return records

    def __iter__(self):
        return self

    def __next__(self):
        record = self.take_one(UINT64_MAX)
        if record is None:
            raise StopIteration
        return record

    def put_down_record(self):
        """Say that the reader no longer has the last record in hand."""
        self.has_record_in_hand = False

    def spill(self):
        """Make room in the reactor's queue. The rows that were in it can still be taken."""
        if self.reactor == NULL or not tw_lock_try(&self.lock):
            return  # whoever holds the lock is making room
        status = tw_reactor_spill_rows(self.reactor)
        tw_lock_release(&self.lock)
        check(status)

    def spill_when_full(self):
        """From now on the feed makes room itself, and neither waits nor drops a record."""
        self.reactor.spilling_lock = &self.lock

    def may_sleep(self):
        """Return True if no records wait. The row signal is then set when some come."""
        check(TW_STOPPED if self.reactor == NULL else TW_OK)
        return self.is_closed or (
            self.state.next == self.state.end and tw_reactor_may_sleep(self.reactor))

    @property
    def rows_taken(self):
        return self.position()
