"""Which trade date a time belongs to."""

import datetime as dt
import re
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

EPOCH = dt.date(1970, 1, 1)
_DAY = dt.timedelta(days=1)
_YEAR_FIRST = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)")
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d)(\d\d)(20\d\d)(?!\d)")


@dataclass(frozen=True, slots=True)
class Calendar:
    """With a `roll`, a trade date ends at that time of day, and weekends belong to Monday."""

    name: str
    zone: str
    roll: dt.time | None = None
    closed_seconds: int = 0  # how long after the roll nothing can trade
    # A symbol is one security on every venue of this calendar, and its price is above zero.
    lists_shares: bool = False

    def _time_ns(self, day: dt.date, time: dt.time) -> int:
        return int(dt.datetime.combine(day, time, ZoneInfo(self.zone)).timestamp()) * 10**9

    def midnight_ns(self, day: dt.date) -> int:
        return self._time_ns(day, dt.time())

    def bounds_ns(self, day: dt.date) -> tuple[int, int]:
        """Its first nanosecond, and the first after it."""
        if self.roll is None:
            return self.midnight_ns(day), self.midnight_ns(day + _DAY)
        before = day - _DAY * (3 if day.weekday() == 0 else 1)
        return self._time_ns(before, self.roll), self._time_ns(day, self.roll)

    def opening_ns(self, day: dt.date) -> int:
        """The first time at which a trade of this date can happen."""
        return self.bounds_ns(day)[0] + self.closed_seconds * 10**9

    def date_of(self, time_ns: int) -> dt.date:
        moment = dt.datetime.fromtimestamp(time_ns // 10**9, ZoneInfo(self.zone))
        if self.roll is None:
            return moment.date()
        day = moment.date() + _DAY * (moment.time() >= self.roll)
        return day + _DAY * (7 - day.weekday() if day.weekday() > 4 else 0)


UTC = Calendar("utc", "UTC")
US_EQUITIES = Calendar("us-equities", "America/New_York", lists_shares=True)


def date_in_name(path: str | Path) -> dt.date | None:
    """The date in a file's name: year first, or else month, day and year."""
    name = Path(path).name
    found = [match.groups() for match in _YEAR_FIRST.finditer(name)]
    for parts in found + [(m[3], m[1], m[2]) for m in _YEAR_LAST.finditer(name)]:
        try:
            return dt.date(*map(int, parts))
        except ValueError:
            continue
    return None
