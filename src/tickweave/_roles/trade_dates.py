"""When each venue's trade dates begin, for a partition whose settings have no session_start."""

import datetime as dt
from array import array
from functools import cache

from .._tables.calendars import CALENDARS

# In the order of the relay's venues: CME, Nasdaq, IEX and an arbiter.
_VENUE_CALENDARS = ("cme", "us-equities", "us-equities", "utc")
_DAYS = range(dt.date(2000, 1, 1).toordinal(), dt.date(2100, 1, 1).toordinal())


@cache
def _starts(name: str) -> "array[int]":
    calendar = CALENDARS[name]
    days = map(dt.date.fromordinal, _DAYS)
    # Where a date turns at a time of day, the weekend belongs to Monday.
    trading = (day for day in days if calendar.roll is None or day.weekday() < 5)
    return array("q", [calendar.bounds_ns(day)[0] for day in trading])


def trade_date_starts() -> tuple["array[int]", ...]:
    """In nanoseconds, for each of the relay's venues. Those of one calendar share one array."""
    return tuple(map(_starts, _VENUE_CALENDARS))
