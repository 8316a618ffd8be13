# Reads one channel of a running reactor. No Python code runs while its lock is held.


@cython.final
cdef class ChannelReader:
    """Any thread may call it."""

    cdef Reactor owner
    cdef tw_reactor_channel* channel

    def __cinit__(self, Reactor reactor not None, uint32_t channel):
        self.owner, self.channel = reactor, reactor.channel_at(channel)

    def phase(self):
        cdef tw_phase phase
        with nogil:
            tw_lock_acquire(&self.channel.lock)
            phase = tw_handler_phase(self.channel.handler)
            tw_lock_release(&self.channel.lock)
        return <int>phase

    def silence_ns(self):
        return tw_handler_silence_threshold(self.channel.handler)

    def has_stopped(self):
        """Whether it ran and was stopped. Only the driving thread may ask."""
        return self.channel.has_stopped

    def health(self, int64_t now_ns):
        cdef tw_handler_health health
        with nogil:
            tw_lock_acquire(&self.channel.lock)
            tw_handler_read_health(self.channel.handler, now_ns, &health)
            tw_lock_release(&self.channel.lock)
        return self.to_figures(&health)

    def posted_health(self):
        """When a live feed last posted its health, and that health. The feed never waits for it."""
        cdef tw_posted_health posted
        with nogil:
            tw_reactor_read_posted(self.channel, &posted)
        return posted.time_ns, self.to_figures(&posted.health)

    cdef dict to_figures(self, const tw_handler_health* health):
        count = self.channel.place_counts[<int>TW_FROM_LINE]
        figures = <object>health[0]
        figures["lines"] = [
            dict(figures["lines"][line], lead=durations_to_python(&health.lines[line].lead))
            for line in range(count)]
        figures["socket_drops"] = [self.channel.socket_drops[line] for line in range(count)]
        return figures

    cdef tuple names_from(self, uint32_t start, bint of_sessions):
        cdef uint8_t[16384] text
        cdef size_t used
        cdef uint32_t generation
        with nogil:
            tw_lock_acquire(&self.channel.lock)
            used = tw_reactor_copy_names(self.channel, of_sessions, start, text, sizeof(text))
            generation = self.channel.generation
            tw_lock_release(&self.channel.lock)
        return text[:used], generation

    def sessions_from(self, uint32_t start):
        """The next few sessions' names, packed."""
        return self.names_from(start, True)[0]

    def symbols_from(self, uint32_t start):
        """The next few symbols, packed, and the generation that they are of."""
        return self.names_from(start, False)

    def symbols(self):
        """Every symbol of one moment, packed."""
        cdef size_t size = 0, room
        cdef uint8_t* text
        while True:
            room = 2 * size
            packed = bytearray(room)
            text = <uint8_t*><char*>packed
            with nogil:
                tw_lock_acquire(&self.channel.lock)
                size = tw_reactor_copy_names(self.channel, False, 0, NULL, <size_t>-1)
                tw_reactor_copy_names(self.channel, False, 0, text, room)
                tw_lock_release(&self.channel.lock)
            if size <= room:
                return text[:size]
