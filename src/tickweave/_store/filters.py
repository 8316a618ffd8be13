"""Applies a selection of symbols and times to the partitions of a store."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._config import END_OF_TIME
from .._tables.repeats import is_among
from .._tables.schemas import MESSAGE_TABLES, coded_columns, plain_schema
from .._tables.selection import START_OF_TIME, Selection
from .._venues import venue_of
from .manifest import Manifest
from .table_files import naming_errors, open_table, read_table

SELECTED_BY = ["ts_event", "symbol"]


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
        if not file.metadata.row_group(group).num_rows:
            continue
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


def check_range(
    days: Mapping[Path, Manifest], selection: Selection, *, may_be_quiet: bool = False
) -> None:
    """Raise if the partitions have events, and none is in the selected range.

    With `may_be_quiet`, a range between two events passes, since books stand through it.
    """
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
    if not (may_be_quiet and min(firsts) < selection.end_ns and selection.start_ns <= max(lasts)):
        raise selection.empty_range_error(min(firsts), max(lasts))


def meets_range(day: Manifest, selection: Selection) -> bool:
    first_ns, last_ns = event_range(day)
    return first_ns < selection.end_ns and last_ns >= selection.start_ns


def _other_names(directory: Any, wanted: frozenset[str]) -> set[str]:
    """Return the ids of the wanted symbols, and the symbols of the wanted ids.

    An instrument's rows go by its id until it is defined. An id that is also some instrument's
    symbol means that instrument.
    """
    defined = directory.drop_null()
    symbols, ids = defined["symbol"], defined["instrument_id"].cast(pa.string())
    listed = pa.array(wanted, pa.string())
    is_wanted = pc.or_(pc.is_in(symbols, listed), pc.is_in(ids, listed))
    is_wanted = pc.and_not(is_wanted, pc.is_in(ids, symbols.combine_chunks()))
    return {*symbols.filter(is_wanted).to_pylist(), *ids.filter(is_wanted).to_pylist()}


def find_names(days: Mapping[Path, Manifest], selection: Selection) -> dict[Path, list[str]]:
    """Return the names that the selected symbols have on each date.

    Raise if one is on no date at all. A date outside the range is read only to find such a symbol.
    """
    if selection.symbols is None:
        return {}
    names, known = dict.fromkeys(days, sorted(selection.symbols)), set[str]()
    for partition in sorted(days, key=lambda each: not meets_range(days[each], selection)):
        if meets_range(days[partition], selection) or not selection.symbols <= known:
            directory = read_directory(partition)
            others = _other_names(directory, selection.symbols)
            names[partition] = sorted(selection.symbols | others)
            known |= {*directory["symbol"].drop_null().to_pylist(), *others}
    for partition in days if not selection.symbols <= known else ():
        known.update(read_table(partition, "status", ["symbol"])["symbol"].unique().to_pylist())
        known.update(pc.list_flatten(read_table(partition, "gaps", ["symbols"])[0]).to_pylist())
    selection.check_symbols(set(filter(None, known)))
    return names


def select_rows(rows: Any, table: str, selection: Selection, names: list[str] | None) -> Any:
    """Return the places of a batch's selected rows. Its symbols must be dictionary-encoded.

    A row with no time is kept. So is a book or status row with no symbol, since it is of them all.
    """
    if names is None:
        places = np.arange(len(rows))
    else:
        known, codes = rows["symbol"].dictionary, rows["symbol"].indices
        codes = codes.fill_null(len(known)) if codes.null_count else codes
        is_named = np.append(is_among(known, names), table in ("book", "status"))
        places = np.flatnonzero(is_named.take(codes))
    if not selection.has_times:
        return places
    is_in_range = _is_in_range(rows["ts_event"].take(places), selection)
    return places[np.asarray(is_in_range.fill_null(True))]


def _find_constants(file: Any, group: int, columns: list[str]) -> dict[str, Any]:
    """Return the one value of each column whose statistics show that it has no other."""
    metadata, constants = file.metadata.row_group(group), dict[str, Any]()
    for at, name in enumerate(file.schema.names):
        if name in columns and (known := metadata.column(at).statistics) is not None:
            if known.null_count == metadata.num_rows:
                constants[name] = None
            elif known.has_min_max and known.null_count == 0 and known.min == known.max:
                constants[name] = known.min
    return constants


def _take_from_group(file: Any, group: int, columns: list[str], places: Any) -> dict[str, Any]:
    """Return the values at these places. The row group is decoded only as far as the last."""
    found = _find_constants(file, group, columns)
    varied = [name for name in columns if name not in found]
    if varied:
        parts, count = [], 0
        for batch in file.iter_batches(int(places[-1]) + 1, [group], varied):
            parts.append(batch)
            if (count := count + len(batch)) > places[-1]:
                break
        rows = pa.Table.from_batches(parts)
        rows = rows[: len(places)] if places[-1] < len(places) else rows.take(places)
        found |= {name: rows[name] for name in varied}
    return found


def _as_plain(values: Any, kind: Any, count: int) -> Any:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        return pa.repeat(pa.scalar(values, kind), count)
    return values if values.type == kind else values.cast(kind)


def read_selected(
    partition: Path, table: str, columns: list[str], selection: Selection, names: list[str] | None
) -> Any:
    """Read the selected rows of a table of messages. Text is made only for those rows."""
    others = [name for name in columns if name not in SELECTED_BY]
    plain, parts = plain_schema(table, [*SELECTED_BY, *others]), []
    with (
        naming_errors(partition, table),
        open_table(partition, table, read_dictionary=coded_columns(table)) as file,
    ):
        for group, _ in _groups_in_range(file, selection):
            (keys,) = file.read_row_group(group, SELECTED_BY).combine_chunks().to_batches()
            if len(places := select_rows(keys, table, selection, names)):
                keys = keys.take(places)
                found = _take_from_group(file, group, others, places)
                found |= {name: keys[name] for name in SELECTED_BY}
                arrays = [_as_plain(found[each.name], each.type, len(places)) for each in plain]
                parts.append(pa.Table.from_arrays(arrays, schema=plain))
    return pa.concat_tables(parts or [plain.empty_table()]).select(columns)


def select_gaps(gaps: Any, day: Manifest, selection: Selection, names: list[str] | None) -> Any:
    """Return the gap rows that may touch the selection.

    An open side reaches the edge of the row's date, since each date that it touches has a row. If a
    venue numbers its instruments' updates, a loss names only some of the symbols that it touches.
    """
    first_ns, last_ns = event_range(day)
    starts = gaps["ts_event_start"].fill_null(START_OF_TIME).to_numpy()
    ends = gaps["ts_event_end"].fill_null(END_OF_TIME).to_numpy()
    starts, ends = np.minimum(starts, ends), np.maximum(starts, ends)
    is_kept = (
        np.where(starts == START_OF_TIME, np.minimum(ends, first_ns), starts) < selection.end_ns
    ) & (np.where(ends == END_OF_TIME, np.maximum(starts, last_ns), ends) >= selection.start_ns)
    if names is not None:
        lists = gaps["symbols"].combine_chunks()
        is_touched = np.array(pc.list_value_length(lists).fill_null(0)) == 0
        named = pc.list_parent_indices(lists).filter(is_among(lists.flatten(), names))
        is_touched[named.to_numpy()] = True
        if venue_of(day.protocol).numbers_updates:
            is_touched |= gaps["gap_start"].is_valid().to_numpy()
        is_kept &= is_touched
    return gaps.filter(is_kept)
