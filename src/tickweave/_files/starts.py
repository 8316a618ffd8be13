"""Follows each channel from one trade date to the next, to find what each date lacks.

The dates may be those of one load, or all that a feed has in a store. One date can add a gap row to
another, or show that a stored row no longer applies.
"""

import datetime as dt
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from .._tables.gaps import VENDOR_FORMATS, GapRow
from .._venues import NO_VENUE, venue_of
from .._venues.calendar import DAY, Calendar
from .coverage import Unheard, marks_days, unheard_row
from .summary import SessionExtent, Summary

# The reasons of the rows that say where an input begins or ends.
EDGE_REASONS = ["late_join", "restart", "cut"]


def _symbols_of(channel: str | None, protocol: str) -> list[str] | None:
    """Return the symbols that a channel may carry, or None for any.

    A channel of WebSocket trades is named after its one symbol, and a restart adds a suffix such
    as /2. A journal's own symbol may end like that too, so both readings are listed.
    """
    if channel is None or protocol in VENDOR_FORMATS or venue_of(protocol) is not NO_VENUE:
        return None
    name = re.sub(r"/\d+$", "", channel)
    return sorted({name, channel}) if protocol == "journal" else [name.partition(":")[2]]


class Starts(NamedTuple):
    """What the feed's other dates show about one date.

    `late` gives the time at which each late channel begins. The key None means every channel.
    `carried_on` has each channel that continues from an earlier date, with that date's last number.
    `resumed` has each channel that a later date continues, with the first number of that date.
    `unheard` has a row for each channel that the other dates show to be missing from this one.
    `unstored` has the rows that a load would now store, but that the day's format lacks.
    """

    late: dict[str | None, int]
    carried_on: set[tuple[str | None, int | None]]
    resumed: set[tuple[str | None, int | None]]
    unheard: list[GapRow]
    unstored: list[GapRow]

    @classmethod
    def of(cls, *unstored: GapRow) -> "Starts":
        return cls({}, set(), set(), [], list(unstored))

    def withdraws(self, gap: GapRow) -> bool:
        """Return whether readers leave out this stored row.

        A day that was loaded alone may have a row for numbers that another date holds. A
        `late_join` row with no numbers and no start time came from `rows_lacking`. It is always
        left out, because readers make it again if it still applies.
        """
        if gap.reason in ("cut", "restart"):
            return (gap.channel, gap.gap_start) in self.resumed
        is_made_here = (gap.gap_start, gap.ts_event_start) == (None, None)
        is_carried_on = (gap.channel, gap.gap_end) in self.carried_on
        return gap.reason == "late_join" and (is_made_here or is_carried_on)

    def unheard_lacking(self, stored: list[GapRow]) -> list[GapRow]:
        """Return the rows of `unstored` and `unheard` that still apply and are not yet stored.

        A load that read the files of both dates has already stored the rows of `unheard`.
        """
        unstored = [gap for gap in self.unstored if not self.withdraws(gap)]
        known = {(g.channel, g.gap_start, g.gap_end) for g in stored + unstored}
        return unstored + [
            g for g in self.unheard if (g.channel, g.gap_start, g.gap_end) not in known
        ]

    def rows_lacking(self, stored: list[GapRow], protocol: str) -> list[GapRow]:
        """Return the rows that readers add to the stored ones.

        A late channel gets a `late_join` row, unless it has one for the numbers that it missed.
        """
        joined = {
            gap.channel
            for gap in stored
            if gap.reason == "late_join" and gap.gap_end is not None and not self.withdraws(gap)
        }
        rows = self.unheard_lacking(stored)
        for channel, time_ns in self.late.items():
            if channel not in joined:
                symbols = _symbols_of(channel, protocol)
                rows.append(
                    GapRow(channel, None, None, "late_join", symbols, None, None, time_ns - 1)
                )
        return rows


class Heard(NamedTuple):
    """What one date records about its channels."""

    date: dt.date
    protocol: str
    calendar: Calendar
    sessions: list[SessionExtent]
    lines: dict[str, list[str]]
    covers_ns: tuple[int, int] | None
    shows_end: bool  # the result of `marks_days`


# One channel's extents on each day that it was heard. The key is the day's index in the days.
_History = dict[int, list[SessionExtent]]


def _follow_channels(days: list[Heard]) -> Iterable[_History]:
    """Return the history of each channel.

    A channel is named after its lowest line, so its name can differ from one day to another. Two
    names that share a line are therefore one channel.
    """
    same_as: dict[str, str] = {}

    def first_name(name: str) -> str:
        while name in same_as:
            name = same_as[name]
        return name

    for name, lines in (each for day in days for each in day.lines.items()):
        for line in lines:
            other = first_name(line + "".join(name.partition("/")[1:]))
            if other != first_name(name):
                same_as[other] = first_name(name)
    histories: dict[tuple[str, str], _History] = defaultdict(dict)
    for place, day in enumerate(days):
        for each in day.sessions:
            histories[day.protocol, first_name(each.channel)].setdefault(place, []).append(each)
    return histories.values()


def numbers_by_week(protocol: str) -> bool:
    """Return whether the venue starts its sequence numbers again every weekend.

    Such a venue's sessions have no ids, so their labels cannot be compared between loads.
    """
    return venue_of(protocol).calendar.daily_break is not None


def _sunday_of(time_ns: int, calendar: Calendar) -> dt.date:
    """Return the first day of the week that holds this time."""
    day = calendar.local_day(time_ns)
    return day - day.isoweekday() % 7 * DAY


def _find_joins(
    before: list[SessionExtent], after: list[SessionExtent], day: Heard
) -> list[tuple[SessionExtent, SessionExtent]]:
    """Return each pair of extents whose numbers follow on from one date to a later one.

    If the numbers start again every week, they follow on across a weekend only by chance.
    """
    if numbers_by_week(day.protocol):
        old, new = before[-1], after[0]
        # Either of an extent's two times may be damaged, so one that agrees is enough.
        old_weeks, new_weeks = (
            {_sunday_of(each, day.calendar) for each in times if each}
            for times in (
                (old.last_packet_ns, old.last_ts_event),
                (new.first_packet_ns, new.first_ts_event),
            )
        )
        is_same_week = bool(old_weeks & new_weeks) or not (old_weeks and new_weeks)
        return [(old, new)] if old.last + 1 == new.first and is_same_week else []
    ends = {(each.session, each.last + 1): each for each in before}
    return [(ends[key], each) for each in after if (key := (each.session, each.first)) in ends]


def _rows_before(
    days: list[Heard], place: int, first: SessionExtent
) -> Iterator[tuple[int, GapRow]]:
    """Yield a row, with its day's index, for each earlier day of the week of a channel's first day.

    If a channel's weekly numbers are first heard above 1, it has been sending since the weekend.
    """
    if first.first > 1 and first.first_packet_ns and numbers_by_week(days[place].protocol):
        sunday = _sunday_of(first.first_packet_ns, days[place].calendar)
        times = None, None, first.first_packet_ns
        for at in range(bisect_left(days, sunday, key=lambda day: day.date), place):
            yield at, GapRow(first.channel, 1, first.first - 1, "late_join", None, *times)


def _dates_held(days: list[Heard], place: int) -> list[dt.date]:
    """Return the calendar's dates whose trading may belong to the day at `place`.

    If the day before it is absent, that may have been a holiday which only the feed announced.
    """
    day, eve = days[place], days[place].date - DAY
    is_absent = days[place - 1].date < eve and day.calendar.is_trade_date(eve)
    return [eve, day.date] if is_absent and numbers_by_week(day.protocol) else [day.date]


def _rows_after(
    days: list[Heard], history: _History, place: int, next_place: int, *, must_end: bool
) -> Iterator[tuple[int, GapRow]]:
    """Yield the rows for a channel whose numbers do not follow on after the day at `place`.

    Each row comes with its day's index. The channel is next heard on the day at `next_place`.
    `must_end` is true if any day of the feed shows how it ends.
    """
    day, old = days[place], history[place][-1]
    new = history[next_place][0] if next_place in history else None
    is_open, span = old.is_idle or not old.has_ended, Unheard.between(old, new)
    row = unheard_row(old, new if is_open else None)
    for at in range(place + 1, next_place):
        yield at, row
    if not is_open:
        return
    # The day's own load has already stored any cut, unless it took the channel for an idle one.
    is_judged = day.shows_end and not old.is_idle
    is_cut = day.date in span.dates([day.date], [day.date], day.calendar, day.protocol)
    skips = (
        new
        and new.first > old.last
        and (numbers_by_week(day.protocol) or new.session == old.session)
    )
    close_ns = day.calendar.trading_hours_ns(day.date)[1]
    if (is_cut and not is_judged and (new or must_end)) or (skips and span.after_ns < close_ns):
        yield place, row
    if new and (new.first == 1 or new.is_idle):  # otherwise that day has a `late_join` row
        later = days[next_place]
        dates = _dates_held(days, next_place)
        if any(span.meets(date, later.calendar, later.protocol) for date in dates):
            yield next_place, row._replace(channel=new.channel)


def _add_channel(
    days: list[Heard], history: _History, found: list[Starts], *, must_end: bool
) -> None:
    """Add what one channel's history shows to `found`, which has an entry for each day."""
    first_place = min(history)
    rows = list(_rows_before(days, first_place, history[first_place][0]))
    for place, next_place in pairwise([*history, len(days)]):
        day, own = days[place], history[place]
        joins = _find_joins(own, history[next_place], day) if next_place in history else []
        for old, new in joins:
            found[next_place].carried_on.add((new.channel, old.last))
            for at in range(place, next_place):
                if at > place and old.missing:  # the missing numbers may belong to this date
                    rows.append((at, unheard_row(old, None)))
                else:
                    found[at].resumed.add((old.channel, new.first))
        if not any(old is own[-1] for old, _ in joins):
            rows += _rows_after(days, history, place, next_place, must_end=must_end)
        first, starts = own[0], found[place]
        if first.first > 1:
            time_ns = first.first_ts_event or 0
            is_carried_on = (first.channel, first.first - 1) in starts.carried_on
            if not is_carried_on and time_ns > day.calendar.opening_ns(day.date):
                starts.late[first.channel] = time_ns
        elif first.round_the_clock and first.first_packet_ns and place == first_place:
            starts.late[first.channel] = first.first_packet_ns
    protocol, extents = days[first_place].protocol, (e for own in history.values() for e in own)
    if venue_of(protocol) is not NO_VENUE and not all(each.is_idle for each in extents):
        for at, row in rows:
            if days[at].protocol == protocol:
                found[at].unheard.append(row)


def find_starts(days: list[Heard]) -> list[Starts]:
    """Return what each of a feed's days lacks. The days must be in date order.

    A channel is on time if it carries on from an earlier date, or starts at 1. But a channel that
    trades round the clock was trading before its number 1, so it is late on its first day.
    """
    found, must_end = [Starts.of() for _ in days], any(day.shows_end for day in days)
    for history in _follow_channels(days):
        _add_channel(days, history, found, must_end=must_end)
    for day, starts in zip(days, found, strict=True):
        if day.covers_ns:
            starts.late.clear()
            if day.covers_ns[0] > day.calendar.opening_ns(day.date):
                starts.late[None] = day.covers_ns[0]
    return found


def starts_by_date(summary: Summary) -> dict[dt.date, Starts]:
    """Return what each date of one load lacks, judged from that load alone."""
    protocol, calendar, days = summary.protocol, summary.trade_calendar, []
    for date, day in sorted(summary.days.items()):
        shows_end = marks_days(protocol, "status" in day.tables, day.messages)
        days.append(
            Heard(
                date, protocol, calendar, day.sessions, summary.lines, summary.covers_ns, shows_end
            )
        )
    return dict(zip(sorted(summary.days), find_starts(days), strict=True))
