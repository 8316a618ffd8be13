"""When each venue's trade dates begin, for a partition whose settings have no session_start."""

import datetime as dt
from array import array
from functools import cache

from .._tables.calendars import CALENDARS
from .._vwap.config import VwapConfig

# In the order of the relay's venues: CME, Nasdaq, IEX and an arbiter.
_VENUE_CALENDARS = ("cme", "us-equities", "us-equities", "utc")
_DAY_NS = 86_400 * 10**9
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday


@cache
def _starts(name: str) -> "array[int]":
    calendar = CALENDARS[name]
    turn = calendar.roll or dt.time()
    daily = VwapConfig(session_start=turn, timezone=calendar.zone).session_starts
    if calendar.roll is None:
        return daily
    # The weekend belongs to Monday. CME's turn falls on the same day in UTC as in Chicago.
    return array("q", [each for each in daily if (each // _DAY_NS + _FIRST_WEEKDAY) % 7 < 5])


def trade_date_starts() -> tuple["array[int]", ...]:
    """In nanoseconds, for each of the relay's venues. Those of one calendar share one array."""
    return tuple(map(_starts, _VENUE_CALENDARS))
