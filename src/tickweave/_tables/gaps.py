"""What the rows of the gaps table say about trade dates."""

import datetime as dt
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow.compute as pc

from .calendars import Calendar
from .schemas import Batch

END_OF_TIME = 2**63 - 1


def reaches(gaps: Any, bounds_ns: tuple[int, int]) -> Any:
    """Return which gap rows of other trade dates also touch the date with these bounds.

    A gap with no end time lasts until it came to light, if its numbers are known. One that follows
    a reconnection lasts for good. Any other open side stays within the gap's own date.
    """
    came_to_light = pc.if_else(gaps["gap_end"].is_valid(), gaps["ts_recv"], None)
    for_good = pc.if_else(pc.equal(gaps["reason"], "reconnect"), END_OF_TIME, None)
    start, end = gaps["ts_event_start"], pc.coalesce(gaps["ts_event_end"], came_to_light, for_good)
    touches = pc.and_(pc.less(start, bounds_ns[1]), pc.greater(end, bounds_ns[0]))
    return touches.fill_null(False)


def copy_to_other_dates(
    batches: Iterable[Batch], dates: Iterable[dt.date], calendar: Calendar
) -> Iterator[Batch]:
    """Yield a copy of each gap row for every other one of `dates` that it touches."""
    bounds = {date: calendar.bounds_ns(date) for date in sorted(dates)}
    for batch in batches:
        for date in (each for each in bounds if each != batch.date):
            rows = batch.rows.filter(reaches(batch.rows, bounds[date]))
            if len(rows):
                yield Batch("gaps", date, rows)
