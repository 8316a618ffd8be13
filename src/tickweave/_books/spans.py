"""Reads a length of time, such as the interval of bars."""

import datetime as dt
import re

from .._config import DAY_NS
from .._errors import InputError, InputTypeError

Span = str | dt.timedelta

_UNITS_NS = {"d": DAY_NS, "h": 3600 * 10**9, "m": 60 * 10**9, "s": 10**9, "ms": 10**6, "us": 1000}
_UNITS_NS |= {"D": DAY_NS, "min": _UNITS_NS["m"]}  # as pandas spells them


def read_span(name: str, value: Span) -> int:
    """Return nanoseconds. A bare number is refused, since it could be in any unit."""
    if isinstance(value, dt.timedelta):
        span_ns = value // dt.timedelta(microseconds=1) * 1000
    elif isinstance(value, str):
        match = re.fullmatch(r"([0-9]{1,12})([A-Za-z]+)", value.strip())
        span_ns = int(match[1]) * _UNITS_NS.get(match[2], 0) if match else 0
    else:
        raise InputTypeError(f"{name} must be text such as '1s', or a timedelta, not {value!r}")
    if not 0 < span_ns <= DAY_NS:
        raise InputError(
            f"{name} must be a whole number and a unit, from 1us to 1d, such as 100ms, 1s, 5m or "
            f"1h, not {str(value)!r}"
        )
    return span_ns
