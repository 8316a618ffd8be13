"""Turns a day's gap rows and late starts into the marks that make figures incomplete."""

from collections.abc import Iterator
from typing import NamedTuple

from .._tables.calendars import CALENDARS
from .._tables.gaps import END_OF_TIME, GapRow
from .days import Day
from .instruments import Instruments, Keys

# TW_VWAP_EARLIEST_NS: a time before 1971 is in some other unit.
EARLIEST_NS = 31_536_000 * 10**9


class Mark(NamedTuple):
    """Trades of these keys, or with None of any, may be missing or wrong between the two times."""

    start_ns: int
    end_ns: int
    keys: Keys | None
    is_after_input: bool = False  # the input ends at `start_ns`, before its day does


def _carried_on(day: Day) -> set[tuple[str | None, int | None]]:
    """The channel and first number of each session that carries on from the day before."""
    next_numbers = {(each.channel, each.session, each.last + 1) for each in day.sessions_before}
    return {
        (each.channel, each.first)
        for each in day.sessions
        if (each.channel, each.session, each.first) in next_numbers
    }


def find_late_joins(day: Day) -> dict[str | None, int]:
    """Return when each channel begins, if trades of the day may have come before that.

    A channel is on time if it starts at 1 or carries on from the day before. The key None stands
    for every channel of a file that states the time it covers.
    """
    opening_ns = CALENDARS[day.calendar].opening_ns(day.date)
    carried_on = _carried_on(day)
    starts: dict[str | None, int] = {
        each.channel: each.first_ts_event or 0
        for each in {each.channel: each for each in reversed(day.sessions)}.values()
        if each.first > 1 and (each.channel, each.first) not in carried_on
    }
    if day.covers_ns:
        starts = {None: day.covers_ns[0]}
    return {
        channel: time_ns
        for channel, time_ns in starts.items()
        if time_ns > max(opening_ns, EARLIEST_NS)
    }


def _to_mark(gap: GapRow, instruments: Instruments) -> Mark:
    """A time that cannot be right says no more than a missing one."""
    start_ns, end_ns = max(gap.ts_event_start or 0, 0), gap.ts_event_end or 0
    end_ns = END_OF_TIME if end_ns < EARLIEST_NS else end_ns
    if start_ns > end_ns:
        start_ns, end_ns = end_ns, start_ns
    is_after_input = gap.reason == "cut" and gap.ts_event_end is None
    return Mark(start_ns, end_ns, instruments.touched_by(gap), is_after_input)


def find_marks(day: Day, instruments: Instruments) -> Iterator[Mark]:
    """A symbol's `aggTrade` rows do not count beside its `trade` rows, so nor do their gaps."""
    unused = {f"aggTrade:{symbol}" for symbol in day.repeats.with_both_streams}
    carried_on = _carried_on(day)
    for gap in day.gaps:
        is_in_day_before = (
            gap.reason == "late_join" and (gap.channel, (gap.gap_end or -1) + 1) in carried_on
        )
        if gap.channel not in unused and not is_in_day_before:
            yield _to_mark(gap, instruments)
    for channel, time_ns in find_late_joins(day).items():
        if channel not in unused:
            yield Mark(0, time_ns - 1, None if channel is None else instruments.of_channel(channel))
