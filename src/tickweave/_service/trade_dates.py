"""When each venue's trade dates begin, for a partition whose settings have no session_start."""

import datetime as dt
from array import array
from functools import cache

from .._venues import relayed_venues
from .._venues.calendar import Calendar
from .._vwap.config import VwapConfig

_DAY_NS = 86_400 * 10**9
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday


@cache
def _starts(calendar: Calendar) -> "array[int]":
    turn = calendar.roll or dt.time()
    daily = VwapConfig(session_start=turn, timezone=calendar.zone).session_starts
    if calendar.roll is None:
        return daily
    # The weekend belongs to Monday. The turn falls on the same day in UTC.
    return array("q", [each for each in daily if (each // _DAY_NS + _FIRST_WEEKDAY) % 7 < 5])


def trade_date_starts() -> tuple["array[int]", ...]:
    """In nanoseconds, for each of the relay's venues. Those of one calendar share one array."""
    return tuple(_starts(venue.calendar) for venue in relayed_venues())
