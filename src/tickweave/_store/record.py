"""All that a stored day says of what it lacks: its gap rows, and the channels that begin late."""

import datetime as dt
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._decode.summary import SessionExtent
from .._errors import InputError
from .._tables.calendars import CALENDARS
from .._tables.gaps import GapRow, reaches
from .manifest import Manifest, read_manifest
from .reading import read_table

_LONGEST_BREAK_DAYS = 7


class Record(NamedTuple):
    """`late_joins` gives the time at which each late channel begins. None stands for them all."""

    gaps: list[GapRow]
    late_joins: dict[str | None, int]


def _other_date(partition: Path, date: dt.date) -> Path:
    return partition.with_name(f"date={date}")


def _read_gaps(partition: Path, manifest: Manifest) -> list[GapRow]:
    """Return the day's gap rows, with those that format 1 did not write.

    That format keeps a gap on only one of its dates, and only counts a message that is too short.
    """
    tables = [read_table(partition, "gaps", list(GapRow._fields))]
    bounds_ns, unreadable = CALENDARS[manifest.calendar].bounds_ns(manifest.date), []
    if manifest.format_version == 1:
        for other in (_other_date(partition, each) for each in manifest.dates):
            if other != partition and other.exists():
                gaps = read_table(other, "gaps", list(GapRow._fields))
                tables.append(gaps.filter(reaches(gaps, bounds_ns)))
        if manifest.malformed_messages:
            unreadable.append(GapRow(None, None, None, "unreadable", None, None, None, None))
    return [GapRow(**row) for table in tables for row in table.to_pylist()] + unreadable


def _read_sessions_before(partition: Path, manifest: Manifest) -> list[SessionExtent]:
    """Return the sessions of the feed's previous trade date, if it is stored."""
    for days in range(1, _LONGEST_BREAK_DAYS + 1):
        with suppress(InputError):
            return read_manifest(
                _other_date(partition, manifest.date - dt.timedelta(days))
            ).sessions
    return []


def make_record(
    gaps: list[GapRow],
    sessions: list[SessionExtent],
    sessions_before: list[SessionExtent],
    covers_ns: tuple[int, int] | None,
    opening_ns: int,
) -> Record:
    """A channel is on time if it starts at 1, or carries on from the day before.

    A day that was loaded alone may have a `late_join` row for numbers that the day before holds.
    That row is left out.
    """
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
    return Record(
        [g for g in gaps if g.reason != "late_join" or (g.channel, g.gap_end) not in carried_on],
        {channel: time_ns for channel, time_ns in starts.items() if time_ns > opening_ns},
    )


def read_record(partition: Path, manifest: Manifest, late_amendments: list[GapRow]) -> Record:
    return make_record(
        _read_gaps(partition, manifest) + late_amendments,
        manifest.sessions,
        _read_sessions_before(partition, manifest),
        manifest.covers_ns,
        CALENDARS[manifest.calendar].opening_ns(manifest.date),
    )
