# Writes WebSocket frames as a recording's lines, which in Python costs as much as parsing them.

from libc.string cimport memchr


cdef inline char* put_digits(char* at, uint64_t number, int width) noexcept:
    cdef int place
    for place in range(width - 1, -1, -1):
        at[place] = <char>(48 + number % 10)
        number //= 10
    return at + width


cdef inline bint is_one_line_of_json(frame) except -1:
    cdef Py_ssize_t length
    if type(frame) is not str:
        return False
    cdef const char* text = PyUnicode_AsUTF8AndSize(frame, &length)
    return text[0] in b"{[" and not memchr(text, 10, length) and not memchr(text, 13, length)


def format_frames(list pending not None, as_one_line):
    """`pending` has each frame after its time in nanoseconds, and odd frames are replaced in it."""
    cdef Py_ssize_t index, length, size = 0, count = len(pending) // 2
    cdef uint64_t time_ns
    cdef const char* text
    for index in range(count):
        if not is_one_line_of_json(pending[2 * index + 1]):
            pending[2 * index + 1] = as_one_line(pending[2 * index + 1])
        PyUnicode_AsUTF8AndSize(pending[2 * index + 1], &length)
        size += len(b"0123456789.123456789: \n") + length
    lines = PyBytes_FromStringAndSize(NULL, size)
    cdef char* at = PyBytes_AS_STRING(lines)
    for index in range(count):
        time_ns = pending[2 * index]
        text = PyUnicode_AsUTF8AndSize(pending[2 * index + 1], &length)
        at = put_digits(at, time_ns // 1_000_000_000U, 10)
        at[0] = b"."
        at = put_digits(at + 1, time_ns, 9)
        memcpy(at, b": ", 2)
        memcpy(at + 2, text, length)
        at[2 + length] = b"\n"
        at += 3 + length
    return lines
