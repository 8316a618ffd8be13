"""Reads a store back: its tables, and what each day says that it lacks."""

import datetime as dt
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .._config import File, choose
from .._config.arguments import checked
from .._errors import InputError
from .._files.coverage import marks_days
from .._files.options import read_date
from .._files.starts import EDGE_REASONS, Heard, Starts, find_starts
from .._tables.amendments import read_net_trades
from .._tables.gaps import UNCHECKED, GapRow, count_reasons, read_gap_rows, whole_day
from .._tables.numbers import NUMBERS, Units, convert_rows, is_unscaled
from .._tables.schemas import SCHEMAS, TABLES, plain_schema
from .._tables.selection import Selection, Time, list_symbols
from .._venues import venue_of
from .filters import (
    SELECTED_BY,
    check_range,
    find_names,
    meets_range,
    read_selected,
    select_gaps,
    select_rows,
)
from .format_1 import OldLoad
from .late_amendments import find_late_amendments
from .manifest import Manifest, list_partitions, read_manifest
from .table_files import naming_errors, read_table, stream_table

NET_TRADES = "net_trades"

_SCALES = ("price_decimals", "size_decimals")


def refuse_if_replaced(partition: Path, manifest: Manifest) -> None:
    """Call this after reading a partition, so that no result mixes an old file with a new one."""
    if read_manifest(partition).output_hash != manifest.output_hash:
        raise InputError(f"{partition} was replaced while it was being read; try again")


def choose_partitions(store: File, feed: str | None, date: dt.date | str | None) -> list[Path]:
    """The folder of a feed or of a date stands for that part of its store."""
    folder = Path(store).resolve()
    if folder.name.startswith("date=") and folder.parent.name.startswith("feed="):
        folder, date = folder.parent, date or folder.name.partition("=")[2]
    if folder.name.startswith("feed=") and not any(folder.glob("feed=*")):
        store, feed = folder.parent, feed or folder.name.partition("=")[2]
    day = None if date is None else read_date(date)
    if not (partitions := list_partitions(Path(store), feed, day)):
        if not Path(store).is_dir():
            raise InputError(f"{store}: there is no such folder")
        held = [f"{each.parent.name}/{each.name}" for each in list_partitions(Path(store))]
        raise InputError(
            f"{store}: it has no partition feed={feed or '*'}/date={day or '*'}; its partitions "
            f"are {list_symbols(held)}"
        )
    return partitions


def _read_heard(partition: Path) -> tuple[Heard, OldLoad | None]:
    day = read_manifest(partition)
    old = OldLoad(partition, day) if day.format_version == 1 else None
    shows_end = marks_days(day.protocol, day.tables["status"].rows > 0, day.messages)
    recorded = (old or day).sessions, day.lines, day.covers_ns, shows_end
    return Heard(day.date, day.protocol, day.trade_calendar, *recorded), old


def read_starts(partitions: list[Path]) -> dict[Path, Starts]:
    """Find what each of these days lacks, in the light of every stored date of its feed.

    It is worked out when the store is read, so it does not depend on how the inputs were split into
    loads, or on their order. A damaged day is `unchecked`, and is for verify to report.
    """
    found = {path: Starts.of(whole_day(UNCHECKED)) for path in partitions}
    for folder in {path.parent for path in partitions}:
        days = {}
        for path in sorted(folder.glob("date=*")):
            with suppress(InputError):
                days[path] = _read_heard(path)
        every = find_starts([heard for heard, _ in days.values()])
        for (path, (_, old)), starts in zip(days.items(), every, strict=True):
            if path in found:
                with suppress(InputError):
                    if old:
                        old.add_to(starts)
                    found[path] = starts
    return found


class Record(NamedTuple):
    """All that a day says of what it lacks: its gap rows, and when each late channel begins.

    Among `late_joins`, the key None stands for every channel. `reasons` counts the rows that the
    day has in the gaps table, where each late channel has one too.
    """

    gaps: list[GapRow]
    late_joins: dict[str | None, int]
    reasons: dict[str, int]


def make_record(gaps: list[GapRow], starts: Starts, protocol: str) -> Record:
    kept = [gap for gap in gaps if not starts.withdraws(gap)]
    reasons = count_reasons(gap.reason for gap in kept + starts.rows_lacking(kept, protocol))
    return Record(kept + starts.unheard_lacking(kept), starts.late, reasons)


def read_record(
    partition: Path, manifest: Manifest, starts: Starts, late_amendments: list[GapRow]
) -> Record:
    gaps = read_gap_rows(read_table(partition, "gaps", list(GapRow._fields))) + late_amendments
    return make_record(gaps, starts, manifest.protocol)


def read_gaps(
    partition: Path, manifest: Manifest, starts: Starts, late_amendments: list[GapRow]
) -> Any:
    """Return the stored gap rows, revised by what the feed's other dates show."""
    rows = read_table(partition, "gaps", SCHEMAS["gaps"].names)
    edges: list[GapRow] = []
    if len(rows):
        is_edge = pc.is_in(rows["reason"], pa.array(EDGE_REASONS)).to_numpy()
        edges, is_kept = read_gap_rows(rows.filter(is_edge)), ~is_edge
        is_kept[is_edge] = [not starts.withdraws(gap) for gap in edges]
        rows = rows.filter(is_kept)
    parts = [rows]
    if added := starts.rows_lacking(edges, manifest.protocol) + late_amendments:
        parts.append(pa.Table.from_pylist([gap._asdict() for gap in added], rows.schema))
    return pa.concat_tables(parts)


def _choose_columns(table: str, numbers: str | None, columns: Iterable[str] | None) -> list[str]:
    """Only integers need their scales."""
    known = SCHEMAS["trades" if table == NET_TRADES else table].names
    if numbers != "fixed":
        known = [name for name in known if name not in _SCALES]
    if table == NET_TRADES or (numbers != "fixed" and table != "gaps"):
        known = [*known, "is_unscaled"]
    columns = [columns] if isinstance(columns, str) else columns
    names = [
        name for name in (known if columns is None else columns) if name not in ("feed", "date")
    ]
    for name in set(names) - set(known):
        raise InputError(f"{table} has no column {name!r}")
    return names


def _needed_for_units(table: str, names: list[str], manifest: Manifest) -> list[str]:
    """Return the stored columns from which these are made in other units."""
    needed = {*names, *_SCALES, "display_factor"}
    needed |= {f"{name[:4]}{end}" for name in names for end in ("price", "size")}  # a quote's side
    if venue_of(manifest.protocol).has_templates:
        needed |= {"message_type", "instrument_id"}
    return [name for name in SCHEMAS[table].names if name in needed]


def _to_units(rows: Any, names: list[str], units: Units, *, keeps_wire: bool = False) -> Any:
    """With `keeps_wire`, a price that lacks its display factor stays, and so do the times."""
    tables = []
    for batch in rows.to_batches() or [pa.RecordBatch.from_pylist([], rows.schema)]:
        is_unknown = pa.repeat(False, len(batch))
        if {"message_type", "instrument_id", "display_factor"} <= {*batch.schema.names}:
            is_unknown = pc.and_(is_unscaled(batch), batch["instrument_id"].is_valid())
        batch = batch.append_column("is_unscaled", is_unknown)
        found = convert_rows(batch, names, units, None if keeps_wire else is_unknown)
        if keeps_wire:
            found |= {name: batch[name] for name in names if name.startswith("ts_")}
        if "strike_price" in found:  # it needs the factor of its future, which no row names
            has_factor = pc.or_(is_unknown, batch["display_factor"].is_valid())
            found["strike_price"] = pc.if_else(has_factor, None, found["strike_price"])
        tables.append(pa.table(found) if names else pa.table(batch).select([]))
    return pa.concat_tables(tables).select(names)


def _read_net_trades(
    partition: Path, columns: list[str], selection: Selection, symbols: list[str] | None
) -> Any:
    """The selection comes last, since a trade may be cancelled or corrected after the range."""
    stored = list(dict.fromkeys([*columns, *SELECTED_BY]))
    plain = plain_schema("trades", stored)
    tables = [
        pa.table(batch.take(select_rows(batch, "trades", selection, symbols))).cast(plain)
        for batch in read_net_trades(partial(stream_table, partition, "trades"), stored)
    ]
    return pa.concat_tables(tables or [plain.empty_table()])


def _read_messages(
    partition: Path,
    manifest: Manifest,
    table: str,
    columns: list[str],
    selection: Selection,
    symbols: list[str] | None,
) -> Any:
    if not meets_range(manifest, selection):
        return plain_schema("trades" if table == NET_TRADES else table, columns).empty_table()
    if table == NET_TRADES:
        return _read_net_trades(partition, columns, selection, symbols)
    if selection == Selection():
        return read_table(partition, table, columns)
    return read_selected(partition, table, columns, selection, symbols)


@checked()
def read_store(
    store: File,
    table: str = "trades",
    *,
    feed: str | None = None,
    date: dt.date | str | None = None,
    columns: Iterable[str] | None = None,
    symbols: Iterable[str | int] | None = None,
    start: Time | None = None,
    end: Time | None = None,
    numbers: str | None = None,
) -> Any:
    """Return one table of a store as a pyarrow.Table, with `feed` and `date` columns added.

    `start` is inclusive and `end` exclusive, on `ts_event`. Of "gaps", every row that may touch the
    selection is kept.

    `numbers` is "fixed" for the stored integers, with their scales. "float" and "decimal" give
    currency units and UTC timestamps. The default is "fixed", but "net_trades", which holds the
    trades that stand, then has exact decimals. docs/store.md describes each.
    """
    table = choose("table", table, (*TABLES, NET_TRADES))
    if numbers is not None or table != NET_TRADES:
        numbers = choose("numbers", "fixed" if numbers is None else numbers, NUMBERS)
    selection, names = Selection.of(symbols, start, end), _choose_columns(table, numbers, columns)
    manifests = {path: read_manifest(path) for path in choose_partitions(store, feed, date)}
    units = Units(
        numbers or "decimal",
        max(each.price_decimals for each in manifests.values()),
        max(each.size_decimals for each in manifests.values()),
    )
    symbols_of = find_names(manifests, selection)
    late = find_late_amendments(list(manifests), stream_table) if table == "gaps" else {}
    starts = read_starts(list(manifests)) if table == "gaps" else {}
    is_converted, parts = numbers != "fixed" or table == NET_TRADES, []
    stored = "trades" if table == NET_TRADES else table
    for partition, manifest in manifests.items():
        own = symbols_of.get(partition)
        needed = _needed_for_units(stored, names, manifest) if is_converted else names
        with naming_errors(partition, table):
            if table == "gaps":
                rows = read_gaps(partition, manifest, starts[partition], late[partition])
                rows = select_gaps(rows, manifest, selection, own).select(needed)
            else:
                rows = _read_messages(partition, manifest, table, needed, selection, own)
            if is_converted:
                rows = _to_units(rows, names, units, keeps_wire=numbers is None)
        refuse_if_replaced(partition, manifest)
        rows = rows.append_column("feed", pa.repeat(manifest.feed, len(rows)))
        parts.append(rows.append_column("date", pa.repeat(manifest.date, len(rows))))
    if not any(map(len, parts)):
        check_range(manifests, selection)
    return pa.concat_tables(parts)
