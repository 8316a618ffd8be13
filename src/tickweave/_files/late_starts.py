"""Finds the channels whose input begins after their day does."""

import datetime as dt
import re
from typing import NamedTuple

from .._tables.gaps import VENDOR_FORMATS, GapRow
from .._venues import NO_VENUE, venue_of
from .summary import SessionExtent, Summary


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
    """`late` gives the time at which each late channel begins. None stands for them all.

    `carried_on` has each channel that goes on from the day before, with that day's last number.
    """

    late: dict[str | None, int]
    carried_on: set[tuple[str | None, int | None]]

    def withdraws(self, gap: GapRow) -> bool:
        """Return whether readers leave out this stored row.

        A day that was loaded alone may have a row for numbers that the day before holds. A row of
        `rows_lacking` is always left out, since readers make it again if it still applies.
        """
        is_made_here = (gap.gap_start, gap.ts_event_start) == (None, None)
        is_carried_on = (gap.channel, gap.gap_end) in self.carried_on
        return gap.reason == "late_join" and (is_made_here or is_carried_on)

    def rows_lacking(self, stored: list[GapRow], protocol: str) -> list[GapRow]:
        """Return a gap row for each late channel that has none for the numbers before its first."""
        joined = {
            gap.channel
            for gap in stored
            if gap.reason == "late_join" and gap.gap_end is not None and not self.withdraws(gap)
        }
        rows = []
        for channel, time_ns in self.late.items():
            if channel not in joined:
                symbols = _symbols_of(channel, protocol)
                rows.append(
                    GapRow(channel, None, None, "late_join", symbols, None, None, time_ns - 1)
                )
        return rows


def find_starts(
    sessions: list[SessionExtent],
    sessions_before: list[SessionExtent],
    covers_ns: tuple[int, int] | None,
    opening_ns: int,
) -> Starts:
    """A channel is on time if it starts at 1, or carries on from the day before."""
    next_numbers = {(each.channel, each.session, each.last + 1) for each in sessions_before}
    carried_on: set[tuple[str | None, int | None]] = {
        (each.channel, each.first - 1)
        for each in sessions
        if (each.channel, each.session, each.first) in next_numbers
    }
    starts: dict[str | None, int] = {
        each.channel: each.first_ts_event or 0
        for each in {each.channel: each for each in reversed(sessions)}.values()
        if each.first > 1 and (each.channel, each.first - 1) not in carried_on
    }
    if covers_ns:
        starts = {None: covers_ns[0]}
    late = {channel: time_ns for channel, time_ns in starts.items() if time_ns > opening_ns}
    return Starts(late, carried_on)


def starts_by_date(summary: Summary) -> dict[dt.date, Starts]:
    """Return the starts of each date of one load, as far as that load alone can show them."""
    found, before = {}, list[SessionExtent]()
    for date, day in sorted(summary.days.items()):
        opening_ns = summary.trade_calendar.opening_ns(date)
        found[date] = find_starts(day.sessions, before, summary.covers_ns, opening_ns)
        before = day.sessions
    return found
