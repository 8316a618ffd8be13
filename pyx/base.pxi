# What every binding shares: statuses, names, times and memory.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

cdef extern from "<stdbool.h>":
    ctypedef bint c_bool "bool"

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL

cdef extern from "tickweave/base.h" nogil:
    const int64_t TW_NO_TIME
    enum:
        TW_NUMBER_NAME_LENGTH
        TW_HISTOGRAM_BUCKETS
    ctypedef enum tw_status:
        TW_OK
        TW_NO_MEMORY
        TW_FULL
        TW_TOO_MANY_REGIONS
        TW_EMPTY_TEXT
        TW_TEXT_TOO_LONG
        TW_OUT_OF_RANGE
        TW_MISSING_VALUE
        TW_WRONG_TYPE
        TW_DAMAGED
        TW_STOPPED
    ctypedef struct tw_name:
        const char* text
        size_t length
    ctypedef struct tw_allocator:
        void* (*allocate)(void* context, size_t size) noexcept
        void (*release)(void* context, void* memory) noexcept
        void* context
    ctypedef struct tw_durations:
        uint64_t count, sum_low, sum_high, p50, p90, p99, p999, max
    ctypedef struct tw_bucket:
        uint64_t upper_ns, count
    const char* tw_status_text(int status)
    tw_name tw_name_from_number(char* storage, int64_t number)
    c_bool tw_name_to_number(tw_name name, int64_t* number)
    tw_allocator tw_heap_allocator()

cdef extern from "base/names.h" nogil:
    tw_status tw_name_check(tw_name name)

cdef extern from "platform.h" nogil:
    int64_t tw_platform_now_ns()
    void* tw_platform_reserve(size_t size, size_t dense_size)
    void tw_platform_unreserve(void* memory, size_t size)

cdef extern from "plain_arguments.h":
    bint tw_py_natural(object number, int64_t* value)

from numbers import Integral
from reprlib import repr as shorten

cdef tw_allocator heap = tw_heap_allocator()
cdef object MAX_INT64 = 0x7FFFFFFFFFFFFFFF
cdef object MIN_INT64 = -MAX_INT64 - 1


@cython.final
@cython.internal
cdef class Pages:
    """Address space that costs memory only where it is touched."""

    cdef void* memory
    cdef size_t size

    def __cinit__(self, size_t size, size_t dense_size):
        self.size = size
        self.memory = tw_platform_reserve(size, dense_size)
        if self.memory == NULL:
            raise MemoryError(f"could not reserve {size:,} bytes")

    def __dealloc__(self):
        if self.memory != NULL:
            tw_platform_unreserve(self.memory, self.size)


cdef str status_text(int status):
    return tw_status_text(status).decode("ascii")


cdef int check(int status) except -1:
    if status == TW_NO_MEMORY:
        raise MemoryError
    if status < 0:
        raise ValueError(status_text(status))
    return status


cdef object refusal(str argument, value, int status):
    text = f"{argument}={shorten(value)} is refused: {status_text(status)}"
    return TypeError(text) if status in (TW_WRONG_TYPE, TW_MISSING_VALUE) else ValueError(text)


cdef object wrong_type(str argument, value, str wanted):
    return TypeError(f"{argument} must be {wanted}, not {type(value).__name__} ({shorten(value)})")


cdef inline bint is_integer(value) except -1:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


cdef int64_t read_any_natural(value, str argument) except -1:
    if not is_integer(value):
        raise wrong_type(argument, value, "an integer")
    if not 0 <= int(value) <= MAX_INT64:
        raise ValueError(f"{argument} must be from 0 to 2**63 - 1, not {shorten(value)}")
    return int(value)


cdef inline int64_t read_natural(value, str argument) except -1:
    cdef int64_t number
    return number if tw_py_natural(value, &number) else read_any_natural(value, argument)


cdef int read_name(value, str argument, char* storage, tw_name* name) except -1:
    """Text or, given storage, an integer. The name borrows from `value` or from `storage`."""
    cdef Py_ssize_t length
    if isinstance(value, str):
        name.text = PyUnicode_AsUTF8AndSize(value, &length)
        name.length = length
        if tw_name_check(name[0]) != TW_OK:
            raise refusal(argument, value, tw_name_check(name[0]))
    elif storage == NULL or not is_integer(value):
        raise wrong_type(argument, value, "text" if storage == NULL else "text or an integer")
    elif MIN_INT64 <= int(value) <= MAX_INT64:
        name[0] = tw_name_from_number(storage, int(value))
    else:
        raise refusal(argument, value, TW_OUT_OF_RANGE)
    return 0


cdef int read_optional_name(value, str argument, char* storage, tw_name* name) except -1:
    name[0] = tw_name(NULL, 0)
    return 0 if value is None else read_name(value, argument, storage, name)


cdef object name_to_python(tw_name name):
    cdef int64_t number
    if name.text == NULL:
        return None
    if tw_name_to_number(name, &number):
        return number
    return name.text[:name.length].decode("utf-8", "backslashreplace")


cdef object time_to_python(int64_t time_ns):
    return None if time_ns == TW_NO_TIME else time_ns


cdef object durations_to_python(const tw_durations* durations):
    if durations.count == 0:
        return None
    total = (<object>durations.sum_high << 64) + durations.sum_low
    return {
        "count": durations.count,
        "mean": total / <object>durations.count,
        "p50": durations.p50,
        "p90": durations.p90,
        "p99": durations.p99,
        "p999": durations.p999,
        "max": durations.max,
    }
