"""When each venue's trade dates begin, for a partition whose settings have no session_start."""

from array import array
from functools import cache

from .._venues import relayed_venues
from .._venues.calendar import Calendar


@cache
def _starts(calendar: Calendar) -> "array[int]":
    return array("q", calendar.starts_ns())


def trade_date_starts() -> tuple["array[int]", ...]:
    """Return nanoseconds for each of the relay's venues. Those of one calendar share one array."""
    return tuple(_starts(venue.calendar) for venue in relayed_venues())
