# The handle by which a user's capture loop reaches a live reactor.


@cython.final
cdef class CaptureInput:
    """Any thread may call it. Native code may keep the handle for longer than this object lives."""

    cdef tw_capture* capture

    def __cinit__(self):
        self.capture = tw_capture_new()
        if self.capture == NULL:
            raise MemoryError

    def __dealloc__(self):
        tw_capture_release(self.capture)

    def capsule(self):
        return make_capsule(self.capture, "tickweave.Handler")

    def counters(self):
        return tw_capture_read_counters(self.capture)
