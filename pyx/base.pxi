# What every binding shares: statuses, names, times and memory.

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_New, PyCapsule_SetContext
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

# The build writes these two from the C headers. See internal.h.
from internal cimport *
from tickweave.native cimport *

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL

cdef extern from "plain_arguments.h":
    bint tw_py_natural(object number, int64_t* value)

cdef extern from *:
    const char* TW_GIT_COMMIT

from numbers import Integral
from reprlib import repr as shorten

BUILD_ID = tw_build_id().decode()
GIT_COMMIT = TW_GIT_COMMIT.decode() or None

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


cdef void* borrow(array, list owners) except? NULL:
    """Return the array's memory, which stays valid as long as the list `owners` lives."""
    cdef Py_buffer buffer
    if array is None:
        return NULL
    view = memoryview(array)
    owners.append(view)
    PyObject_GetBuffer(view, &buffer, PyBUF_SIMPLE)
    cdef void* memory = buffer.buf
    PyBuffer_Release(&buffer)
    return memory


def share_one_heap():
    tw_platform_share_one_heap()


def trim_heap():
    tw_platform_trim_heap()


cdef object make_capsule(void* handle, const char* kind):
    """What tickweave/python.h unwraps."""
    capsule = PyCapsule_New(handle, kind, NULL)
    PyCapsule_SetContext(capsule, <void*>tw_build_id())
    return capsule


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


cdef uint32_t read_count(value, str argument, int64_t most) except 0:
    cdef int64_t count = read_natural(value, argument)
    if not 1 <= count <= most:
        raise ValueError(f"{argument} must be from 1 to {most:,}, not {count:,}")
    return <uint32_t>count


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
    cdef dict fields = durations[0]
    fields["mean"] = ((fields.pop("sum_high") << 64) + fields.pop("sum_low")) / fields["count"]
    return fields


cdef tw_row* borrow_rows(rows, list owners) except? NULL:
    """An array whose fields overlap gives no buffer, so it is viewed as bytes."""
    return <tw_row*>borrow(rows.view("u1"), owners)
