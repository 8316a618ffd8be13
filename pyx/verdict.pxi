# The result of Arbiter.ingest.

from cpython.object cimport PyObject

cdef extern from "Python.h":
    PyObject* Py_True
    PyObject* Py_False

from tickweave._enums import Outcome

cdef tuple OUTCOMES = tuple(Outcome)


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Verdict:
    """What an Arbiter made of one copy of a tick."""

    cdef tw_verdict verdict
    cdef readonly int64_t receipt_ns
    cdef readonly str first_arrived_region
    cdef PyObject* duplicate_flag  # True or False, uncounted; Python sees it as is_duplicate

    def __init__(self):
        raise TypeError("only Arbiter.ingest makes verdicts")

    cdef inline bint has_latency(self) noexcept:
        return self.verdict.outcome == TW_CROSS_REGION_DUPLICATE and self.verdict.lag_ns >= 0

    @property
    def outcome(self):
        return OUTCOMES[self.verdict.outcome]

    @property
    def latency_delta_ns(self):
        return self.verdict.lag_ns if self.has_latency() else None

    @property
    def latency_delta_ms(self):
        return self.verdict.lag_ns / 1e6 if self.has_latency() else None

    @property
    def arrival_order_inverted(self):
        cdef bint is_cross = self.verdict.outcome == TW_CROSS_REGION_DUPLICATE
        return is_cross and TW_NO_TIME < self.verdict.lag_ns < 0

    @property
    def is_conflict(self):
        return self.verdict.is_conflict != 0

    @property
    def emitted_sequence_gap(self):
        return self.verdict.gap

    @property
    def emitted_out_of_order(self):
        return self.verdict.out_of_order != 0

    def __repr__(self):
        names = (
            "first_arrived_region", "receipt_ns", "latency_delta_ns", "arrival_order_inverted",
            "emitted_sequence_gap", "emitted_out_of_order", "is_conflict",
        )
        fields = ", ".join([f"{name}={getattr(self, name)!r}" for name in names])
        return f"Verdict({self.outcome.name}, {fields})"
