# The short way through Arbiter.accept and Arbiter.ingest, for arguments of the plainest types.
# A call that it does not take, or that the core refuses, goes the general way to be explained.

cdef extern from "shortcuts.h":
    ctypedef object (*tw_py_method)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*)
    tw_py_method tw_py_put_in_front(object descriptor, tw_py_method shortcut)
    int tw_py_add_slot_member(type owner, const char* name, Py_ssize_t offset) except -1
    bint tw_py_gather(
        PyObject** arguments, PyObject* const* given, Py_ssize_t count, PyObject* keywords,
        PyObject* names, int known)

cdef extern from "plain_arguments.h":
    bint tw_py_plain_call(tw_py_call* call, PyObject** arguments)

from sys import intern

cdef tuple KEYWORDS = tuple([intern(name) for name in FIELDS])


cdef object accept_shortcut(
        PyObject* self, PyObject* const* given, Py_ssize_t count, PyObject* keywords):
    cdef PyObject* arguments[<int>TW_FIELD_COUNT]
    cdef tw_py_call call
    cdef tw_arbiter* arbiter = (<ArbiterCore>self).arbiter
    cdef int outcome = -1
    if cython.likely(
        arbiter != NULL
        and tw_py_gather(
            arguments, given, count, keywords, <PyObject*>KEYWORDS, TW_FIELD_PREVIOUS_ID)
        and tw_py_plain_call(&call, arguments)
    ):
        outcome = tw_lock_and_judge_named(arbiter, &call.region, &call.name, &call.tick, NULL)
    if cython.unlikely(outcome < 0):
        return general_accept(self, given, count, keywords)
    return outcome == TW_FIRST_ARRIVAL


cdef object ingest_shortcut(
        PyObject* self, PyObject* const* given, Py_ssize_t count, PyObject* keywords):
    cdef PyObject* arguments[<int>TW_FIELD_COUNT]
    cdef tw_py_call call
    cdef Verdict verdict
    if cython.likely(
        tw_py_gather(arguments, given, count, keywords, <PyObject*>KEYWORDS, TW_FIELD_COUNT)
        and tw_py_plain_call(&call, arguments)
    ):
        verdict = Verdict.__new__(Verdict)
        if cython.likely((<ArbiterCore>self).judge(&call, verdict) >= 0):
            return verdict
    return general_ingest(self, given, count, keywords)


cdef tw_py_method general_accept = tw_py_put_in_front(ArbiterCore.accept, accept_shortcut)
cdef tw_py_method general_ingest = tw_py_put_in_front(ArbiterCore.ingest, ingest_shortcut)

cdef Verdict specimen = Verdict.__new__(Verdict)
tw_py_add_slot_member(
    Verdict, "is_duplicate", <char*>&specimen.duplicate_flag - <char*><PyObject*>specimen)
