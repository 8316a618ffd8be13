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
from .._tables.numbers import Units, is_unscaled
from .._tables.schemas import SCHEMAS, TABLES, plain_schema
from .format_1 import OldLoad
from .late_amendments import find_late_amendments
from .manifest import Manifest, list_partitions, read_manifest
from .table_files import naming_errors, read_table, stream_table

NET_TRADES = "net_trades"

_NET_COLUMNS = [
    *(name for name in SCHEMAS["trades"].names if not name.endswith("_decimals")),
    "is_unscaled",
]


def refuse_if_replaced(partition: Path, manifest: Manifest) -> None:
    """Call this after reading a partition, so that no result mixes an old file with a new one."""
    if read_manifest(partition).output_hash != manifest.output_hash:
        raise InputError(f"{partition} was replaced while it was being read; try again")


def choose_partitions(store: File, feed: str | None, date: dt.date | str | None) -> list[Path]:
    day = None if date is None else read_date(date)
    if not (partitions := list_partitions(Path(store), feed, day)):
        raise InputError(f"{store}: it has no partition feed={feed or '*'}/date={day or '*'}")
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


def _read_net_table(partition: Path, manifest: Manifest, names: list[str], units: Units) -> Any:
    needed = {*names, "price", "size", "display_factor", "message_type"}
    stored = [name for name in SCHEMAS["trades"].names if name in needed]
    plain = plain_schema("trades", stored)
    batches = list(read_net_trades(partial(stream_table, partition, "trades"), stored))
    tables = []
    for batch in batches or [pa.RecordBatch.from_pylist([], plain)]:
        columns = {field.name: batch[field.name].cast(field.type) for field in plain} | {
            "price": units.prices(manifest.price_decimals, batch["display_factor"])(batch["price"]),
            "size": units.sizes(manifest.size_decimals)(batch["size"]),
            "is_unscaled": is_unscaled(batch),
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables).select(names)


@checked()
def read_store(
    store: File,
    table: str = "trades",
    *,
    feed: str | None = None,
    date: dt.date | str | None = None,
    columns: Iterable[str] | None = None,
) -> Any:
    """Return one table of a store as a pyarrow.Table, with `feed` and `date` columns added.

    "net_trades" holds the trades that stand, with prices and sizes as exact decimals. The other
    tables hold every stored row, with the stored integers. docs/store.md describes both.
    """
    table = choose("table", table, (*TABLES, NET_TRADES))
    known = _NET_COLUMNS if table == NET_TRADES else SCHEMAS[table].names
    columns = [columns] if isinstance(columns, str) else columns
    names = [
        name for name in (known if columns is None else columns) if name not in ("feed", "date")
    ]
    for name in set(names) - set(known):
        raise InputError(f"{table} has no column {name!r}")
    manifests = {path: read_manifest(path) for path in choose_partitions(store, feed, date)}
    units = Units(
        "decimal",
        max(each.price_decimals for each in manifests.values()),
        max(each.size_decimals for each in manifests.values()),
    )
    late = find_late_amendments(list(manifests), stream_table) if table == "gaps" else {}
    starts = read_starts(list(manifests)) if table == "gaps" else {}
    parts = []
    for partition, manifest in manifests.items():
        if table == NET_TRADES:
            with naming_errors(partition, table):
                rows = _read_net_table(partition, manifest, names, units)
        elif table == "gaps":
            rows = read_gaps(partition, manifest, starts[partition], late[partition]).select(names)
        else:
            rows = read_table(partition, table, names)
        refuse_if_replaced(partition, manifest)
        rows = rows.append_column("feed", pa.repeat(manifest.feed, len(rows)))
        parts.append(rows.append_column("date", pa.repeat(manifest.date, len(rows))))
    return pa.concat_tables(parts)
