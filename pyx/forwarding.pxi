# The short way through an ingest node: a scanned trade goes straight into the sender's store.

cdef extern from "merge/relay_copy.h" nogil:
    enum: TW_RELAY_COPY_ROOM
    size_t tw_relay_copy_write(
        uint8_t* message, tw_name source, int64_t ts_recv, const tw_venue_trade* trade)


cdef class ForwardingCore(CompiledInlet):
    """While anything is in `sleepers`, it calls `wake` after each message."""

    cdef Sender sender
    cdef bytes source
    cdef object wake
    cdef set sleepers
    cdef public object sent_ns

    def __init__(self, Sender sender not None, str source, set sleepers not None, wake):
        self.sender, self.source, self.sleepers, self.wake = sender, source.encode(), sleepers, wake

    cdef bint take_scanned(self, const tw_venue_trade* trade, Stamp* received) except -1:
        cdef uint8_t[TW_RELAY_COPY_ROOM] message
        cdef size_t length = tw_relay_copy_write(
            message, tw_name(self.source, len(self.source)), received.ns, trade)
        if length == 0:
            return False
        check(tw_sender_add(self.sender.sender, message, length))
        self.sent_ns = <object>received.number
        if self.sleepers:
            self.wake()
        return True
