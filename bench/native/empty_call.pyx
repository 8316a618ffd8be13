# cython: language_level=3, binding=False
"""The floor under any Cython method with the arguments of Arbiter.accept."""


cdef class Empty:
    def accept(self, region, symbol, sequence_id, price=None, volume=None, receipt_ns=None,
               stream=None, channel=None, session=None):
        return False
