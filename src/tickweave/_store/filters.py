"""Applies a selection of symbols and times to the partitions of a store."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from .._tables.schemas import MESSAGE_TABLES
from .._tables.selection import Selection
from .manifest import Manifest
from .table_files import naming_errors, open_table, read_table


def _table_ranges(day: Manifest) -> dict[str, tuple[int, int]]:
    """A definition may bear a time long before its date, so it counts only if it is alone."""
    ranges = {
        table: (entry.first_ts_event, entry.last_ts_event)
        for table in MESSAGE_TABLES
        if (entry := day.tables[table]).first_ts_event is not None
        and entry.last_ts_event is not None
    }
    return {table: own for table, own in ranges.items() if table != "reference"} or ranges


def event_range(day: Manifest) -> tuple[int, int]:
    """Return the first and last time of a trade date, and of any event that it holds."""
    start_ns, end_ns = day.trade_calendar.bounds_ns(day.date)
    times = [start_ns, end_ns - 1, *(ns for own in _table_ranges(day).values() for ns in own)]
    return min(times), max(times)


def read_directory(partition: Path) -> Any:
    return read_table(partition, "reference", ["symbol", "instrument_id"])


def _groups_in_range(file: Any, selection: Selection) -> Iterator[tuple[int, list[int]]]:
    """Yield each row group that may have a selected time, with its first and last if it has any."""
    for group in range(file.num_row_groups):
        known = file.metadata.row_group(group).column(0).statistics  # of ts_event
        if known is None or not known.has_min_max:
            yield group, []
        elif known.null_count or (known.min < selection.end_ns and known.max >= selection.start_ns):
            yield group, [known.min, known.max]


def _is_in_range(times: Any, selection: Selection) -> Any:
    return pc.and_(pc.greater_equal(times, selection.start_ns), pc.less(times, selection.end_ns))


def _has_event(partition: Path, table: str, selection: Selection) -> bool:
    with naming_errors(partition, table), open_table(partition, table) as file:
        for group, ends in _groups_in_range(file, selection):
            if any(selection.start_ns <= each < selection.end_ns for each in ends):
                return True
            times = file.read_row_group(group, ["ts_event"])["ts_event"]
            if pc.any(_is_in_range(times, selection)).as_py():
                return True
    return False


def check_range(days: Mapping[Path, Manifest], selection: Selection) -> None:
    """Raise if the partitions have events, and none is in the selected range."""
    ranges = {
        (partition, table): own
        for partition, day in days.items()
        for table, own in _table_ranges(day).items()
    }
    if not (ranges and selection.has_times) or any(
        first < selection.end_ns and last >= selection.start_ns and _has_event(*place, selection)
        for place, (first, last) in ranges.items()
    ):
        return
    firsts, lasts = zip(*ranges.values(), strict=True)
    raise selection.empty_range_error(min(firsts), max(lasts))
