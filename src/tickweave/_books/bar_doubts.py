"""Finds the bars of one day that are in doubt, whether or not they have a trade."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._config import END_OF_TIME
from .._venues import NO_VENUE, calendars
from .._vwap.days import Day
from .._vwap.marks import Mark
from .bar_sums import parts_in_doubt

MOST_ROWS_AT_ONCE = 65_536


def find_edges(day: Day, first_ns: int, last_ns: int) -> Iterator[Mark]:
    """Yield a mark for each end of the input that may lie within a bar, though it has no gap row.

    A VWAP is read as of the last trade, so it needs none. A bar claims the whole of its interval.
    """
    calendar, is_wire = calendars()[day.calendar], day.venue is not NO_VENUE
    if not (is_wire or day.is_preceded or day.covers_ns or day.gaps_checked):
        yield Mark(0, first_ns - 1, None)
    for pause_ns in day.pauses_ns:  # one that ends on its own date has a gap row
        if last_ns < pause_ns < calendar.trading_hours_ns(day.date)[1]:
            yield Mark(pause_ns, END_OF_TIME, None, is_after_input=True)
    if day.covers_ns:
        last_ns = day.covers_ns[1]
        is_cut = last_ns < calendar.trading_hours_ns(day.date)[1]
    elif is_wire and day.sessions:
        last = max(day.sessions, key=lambda session: session.last_packet_ns or 0)
        heard_ns = last.last_packet_ns or last_ns
        is_cut = not last.has_ended and calendar.meets_hours(
            day.date, heard_ns, END_OF_TIME, last.round_the_clock
        )
    else:
        is_cut = True
    if is_cut and not day.is_followed:
        yield Mark(last_ns, END_OF_TIME, None, is_after_input=True)


def widen(mark: Mark, day: Day) -> Mark:
    """A lost event need not lie between its neighbours' times, if the feed is not in that order."""
    lateness_ns = 0 if day.venue is NO_VENUE else day.venue.most_lateness_ns
    end_ns = min(mark.end_ns + lateness_ns, END_OF_TIME)
    return mark._replace(start_ns=max(mark.start_ns - lateness_ns, 0), end_ns=end_ns)


class Stretch(NamedTuple):
    """The bars of these keys, from one interval to another inclusive."""

    first: int
    last: int
    keys: NDArray[np.int64]


def _joined(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """Join the stretches that overlap and share one array of keys."""
    by_keys: dict[int, list[Stretch]] = defaultdict(list)
    for stretch in sorted(stretches, key=lambda each: each.first):
        own = by_keys[id(stretch.keys)]
        if own and stretch.first <= own[-1].last + 1:
            own[-1] = own[-1]._replace(last=max(stretch.last, own[-1].last))
        elif len(stretch.keys):
            own.append(stretch)
    return (stretch for own in by_keys.values() for stretch in own)


class BarsInDoubt:
    """Makes their parts a few intervals at a time, since a long gap may touch millions of bars."""

    def __init__(self, stretches: Iterable[Stretch], key_count: int) -> None:
        self._waiting = sorted(_joined(stretches), key=lambda each: -each.first)
        self._step = max(MOST_ROWS_AT_ONCE // max(key_count, 1), 1)

    def take_before(self, interval: int) -> Iterator[tuple[int, Any]]:
        """Yield the parts of all earlier intervals, each table with the interval that ends it."""
        waiting = self._waiting
        while waiting and waiting[-1].first < interval:
            stop = min(waiting[-1].first + self._step, interval)
            intervals, keys, unfinished = [], [], []
            while waiting and waiting[-1].first < stop:
                stretch = waiting.pop()
                own = np.arange(stretch.first, min(stretch.last + 1, stop))
                intervals.append(np.repeat(own, len(stretch.keys)))
                keys.append(np.tile(stretch.keys, len(own)))
                if stretch.last >= stop:
                    unfinished.append(stretch._replace(first=stop))
            waiting += unfinished
            yield stop, parts_in_doubt(np.concatenate(intervals), np.concatenate(keys))
