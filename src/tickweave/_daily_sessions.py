"""Sessions that start at the same local time each day."""

import datetime as dt
from array import array
from functools import lru_cache
from zoneinfo import ZoneInfo

_SCHEDULED_DAYS = range(dt.date(1970, 1, 1).toordinal(), dt.date(2100, 1, 1).toordinal())


def check_time_of_day(given: object) -> dt.time:
    try:
        time = dt.time.fromisoformat(given) if isinstance(given, str) else given
    except ValueError:
        raise ValueError(f"session_start must be a time such as '09:30', not {given!r}") from None
    if not isinstance(time, dt.time):
        raise TypeError(f"session_start must be a time such as '09:30', not {given!r}")
    if time.tzinfo is not None:
        raise ValueError(f"session_start takes its zone from timezone, so it cannot be {given!r}")
    return time


def check_zone(given: object) -> None:
    if not isinstance(given, str):
        raise TypeError(f"timezone must be text, not {given!r}")
    try:
        ZoneInfo(given)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"timezone must be a name such as 'America/New_York', not {given!r}"
        ) from None


@lru_cache(maxsize=8)
def _daily_starts(time: dt.time, timezone: str) -> "array[int]":
    zone, whole = ZoneInfo(timezone), time.replace(microsecond=0)
    days = map(dt.date.fromordinal, _SCHEDULED_DAYS)
    # A zone that skips a day gives two days the same start.
    seconds = dict.fromkeys(int(dt.datetime.combine(day, whole, zone).timestamp()) for day in days)
    return array("q", [each * 10**9 + time.microsecond * 1000 for each in seconds if each >= 0])


def session_starts(session_start: object, timezone: str) -> "array[int]":
    """Return every day's start in nanoseconds, or none if `session_start` is None."""
    check_zone(timezone)
    if session_start is None:
        return array("q")
    return _daily_starts(check_time_of_day(session_start), timezone)
