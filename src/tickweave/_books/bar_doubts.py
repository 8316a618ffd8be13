"""Finds the bars of one day that are in doubt, whether or not they have a trade."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._config import END_OF_TIME
from .._tables.gaps import GapRow
from .._tables.repeats import is_among
from .._venues import NO_VENUE, calendars, venues
from .._vwap.days import Day
from .._vwap.marks import Mark
from .bar_sums import parts_in_doubt
from .ranges import Ranges

MOST_ROWS_AT_ONCE = 65_536


def find_edges(day: Day, first_ns: int, last_ns: int) -> Iterator[Mark]:
    """Yield a mark for each end of the input that may lie within a bar, though it has no gap row.

    A VWAP is read as of the last trade, so it needs none. A bar claims the whole of its interval.
    """
    calendar, is_wire = calendars()[day.calendar], day.venue is not NO_VENUE
    if not (is_wire or day.is_preceded or day.covers_ns or day.gaps_checked):
        yield Mark(0, first_ns - 1, None)
    # The files may stop after this date's last event, and start again on a later date.
    for pause_ns in day.pauses_ns:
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


def widen_gaps(day: Day) -> Day:
    """Return the day with each gap made longer, if its venue sends events out of order of time.

    On such a feed, a lost event may be earlier or later than both of its neighbours.
    """
    by_mic = {venue.mic: venue.most_lateness_ns for venue in venues()}
    own_ns = 0 if day.venue is NO_VENUE else day.venue.most_lateness_ns

    def widen(gap: GapRow) -> GapRow:
        lateness_ns = by_mic.get(gap.venue, own_ns)
        start_ns, end_ns = gap.ts_event_start, gap.ts_event_end
        return gap._replace(
            ts_event_start=start_ns and start_ns - lateness_ns,
            ts_event_end=end_ns and min(end_ns + lateness_ns, END_OF_TIME),
        )

    return replace(day, record=day.record._replace(gaps=list(map(widen, day.record.gaps))))


class Conflicts:
    """The time of a trade in conflict may itself be wrong, and so lie outside its gap's times."""

    def __init__(self, day: Day) -> None:
        numbers = defaultdict(list)
        for gap in day.record.gaps:
            if gap.reason == "conflict" and gap.channel and gap.gap_start and gap.gap_end:
                numbers[gap.channel].append((gap.gap_start, gap.gap_end))
        self._numbers = {name: Ranges(own) for name, own in numbers.items()}

    def holds(self, trades: Any) -> NDArray[np.bool_]:
        """Return which of the trades have a number that is in conflict."""
        is_held, seq = np.zeros(len(trades), bool), np.asarray(trades["seq"].fill_null(0))
        for channel, numbers in self._numbers.items():
            is_held |= numbers.hold(seq) & np.array(is_among(trades["channel"], [channel]), bool)
        return is_held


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
