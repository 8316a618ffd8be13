"""All that a stored day says of what it lacks: its gap rows, and the channels that begin late."""

import datetime as dt
from pathlib import Path
from typing import NamedTuple

from .._files.late_starts import Starts
from .._tables.gaps import GapRow, reaches
from .late_starts import read_starts
from .manifest import Manifest
from .reading import read_table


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
    bounds_ns, unreadable = manifest.trade_calendar.bounds_ns(manifest.date), []
    if manifest.format_version == 1:
        for other in (_other_date(partition, each) for each in manifest.dates):
            if other != partition and other.exists():
                gaps = read_table(other, "gaps", list(GapRow._fields))
                tables.append(gaps.filter(reaches(gaps, bounds_ns)))
        if manifest.malformed_messages:
            unreadable.append(GapRow(None, None, None, "unreadable", None, None, None, None))
    return [GapRow(**row) for table in tables for row in table.to_pylist()] + unreadable


def make_record(gaps: list[GapRow], starts: Starts) -> Record:
    return Record([gap for gap in gaps if not starts.withdraws(gap)], starts.late)


def read_record(partition: Path, manifest: Manifest, late_amendments: list[GapRow]) -> Record:
    gaps = _read_gaps(partition, manifest) + late_amendments
    return make_record(gaps, read_starts(partition, manifest))
