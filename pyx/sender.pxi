# The numbering sender.


@cython.final
cdef class Sender:
    """A method that has no packet to give returns no bytes. One thread at a time."""

    cdef tw_sender* sender
    cdef Pages pages
    cdef uint8_t[65536] packet

    def __cinit__(
            self, bytes session not None, uint32_t packet_size, uint32_t kept_messages,
            uint64_t kept_bytes):
        cdef tw_sender_config config
        if len(session) != TW_SENDER_SESSION_SIZE:
            raise ValueError("a session's name takes ten bytes")
        memcpy(config.session, <const char*>session, len(session))
        config.packet_size, config.kept_messages = packet_size, kept_messages
        config.kept_bytes = kept_bytes
        self.pages = Pages(tw_sender_size(&config) + 1, 0)
        check(tw_sender_init(self.pages.memory, self.pages.size, &config, &self.sender))

    def add(self, bytes message not None):
        """Return its number."""
        check(tw_sender_add(self.sender, message, len(message)))
        return self.last

    @property
    def last(self):
        return tw_sender_next(self.sender) - 1

    def pack(self, uint64_t first, uint64_t count):
        return self.packet[:tw_sender_pack(self.sender, first, count, self.packet)]

    def heartbeat(self, bint ends_session):
        return self.packet[:tw_sender_heartbeat(self.sender, ends_session, self.packet)]

    def answer(self, bytes request not None):
        return self.packet[:tw_sender_answer(self.sender, request, len(request), self.packet)]
