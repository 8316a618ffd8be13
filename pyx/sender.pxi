# The numbering sender.

cdef extern from "relay/sender.h" nogil:
    enum:
        TW_SENDER_SESSION_SIZE
    ctypedef struct tw_sender_config:
        char session[TW_SENDER_SESSION_SIZE]
        uint32_t packet_size, kept_messages
        uint64_t kept_bytes
    ctypedef struct tw_sender:
        pass
    size_t tw_sender_size(const tw_sender_config* config)
    tw_status tw_sender_init(
        void* memory, size_t size, const tw_sender_config* config, tw_sender** sender)
    tw_status tw_sender_add(tw_sender* sender, const uint8_t* message, size_t length)
    uint64_t tw_sender_next(const tw_sender* sender)
    size_t tw_sender_pack(const tw_sender* sender, uint64_t first, uint64_t count, uint8_t* packet)
    size_t tw_sender_heartbeat(const tw_sender* sender, c_bool ends_session, uint8_t* packet)
    size_t tw_sender_answer(
        const tw_sender* sender, const uint8_t* request, size_t length, uint8_t* packet)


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
