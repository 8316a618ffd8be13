"""Each trade date's trades, gaps and scales, from a store or from anything that `load` reads."""

import datetime as dt
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from .._config import File
from .._errors import InputError
from .._files.options import Options
from .._files.reading import stream
from .._files.summary import SessionExtent, Summary
from .._io.inputs import Progress
from .._store.late_amendments import find_late_amendments
from .._store.late_starts import find_starts
from .._store.manifest import read_manifest
from .._store.reading import choose_partitions, read_table, refuse_if_replaced, stream_table
from .._store.record import Record, make_record, read_record
from .._tables.doubts import find_doubts
from .._tables.gaps import GapRow, can_show_gaps
from .._tables.repeats import ReadTrades, Repeats
from .._venues import calendars, venue_of
from .._venues.venue import Venue

_COLUMNS = {
    "trades": [
        *("ts_event", "channel", "seq", "seq_index", "flags", "rpt_seq", "message_type", "symbol"),
        *("instrument_id", "venue", "price", "size", "trade_id", "conditions", "action"),
    ],
    "reference": ["symbol", "instrument_id", "display_factor"],
    "gaps": list(GapRow._fields),
}


@dataclass(kw_only=True)
class Day:
    """Its trades can be read only until the next day is asked for."""

    feed: str | None
    date: dt.date
    protocol: str
    calendar: str
    clock: str | None
    price_decimals: int
    size_decimals: int
    read_trades: ReadTrades
    record: Record
    definitions: list[dict[str, Any]]

    @property
    def venue(self) -> Venue:
        return venue_of(self.protocol)

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats(self.read_trades)

    @cached_property
    def gaps_checked(self) -> bool:
        return can_show_gaps(self.protocol, self.read_trades)


def _rows(batches: Iterable[Any]) -> list[dict[str, Any]]:
    return [row for batch in batches for row in batch.to_pylist()]


def from_store(store: File, feed: str | None, date: str | None) -> Iterator[Day]:
    partitions = choose_partitions(store, feed, date)
    for partition, late_amendments in find_late_amendments(partitions, stream_table).items():
        manifest = read_manifest(partition)
        yield Day(
            feed=manifest.feed,
            date=manifest.date,
            protocol=manifest.protocol,
            calendar=manifest.calendar,
            clock=manifest.clock,
            price_decimals=manifest.price_decimals,
            size_decimals=manifest.size_decimals,
            read_trades=partial(stream_table, partition, "trades"),
            record=read_record(partition, manifest, late_amendments),
            definitions=read_table(partition, "reference", _COLUMNS["reference"]).to_pylist(),
        )
        refuse_if_replaced(partition, manifest)


class _Spool:
    """Trades wait on disk, since the gaps and definitions that qualify them come last."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: dict[tuple[dt.date, str], list[Path]] = defaultdict(list)
        self._count = 0

    def write(self, date: dt.date, table: str, rows: Any) -> None:
        rows, path = rows.select(_COLUMNS[table]), self._folder / str(self._count)
        self._count += 1
        settings = pa.ipc.IpcWriteOptions(compression="lz4")
        try:
            with (
                pa.OSFile(os.fsencode(path), "wb") as file,
                pa.ipc.new_stream(file, rows.schema, options=settings) as writer,
            ):
                writer.write(rows)
        except OSError as error:
            raise InputError(f"{self._folder}: cannot write: {error}; set TMPDIR") from None
        self._paths[date, table].append(path)

    def read(self, date: dt.date, table: str, columns: list[str] | None = None) -> Iterator[Any]:
        columns = columns or _COLUMNS[table]
        settings = pa.ipc.IpcReadOptions(included_fields=list(map(_COLUMNS[table].index, columns)))
        for path in self._paths[date, table]:
            with pa.OSFile(os.fsencode(path)) as file:
                yield from (
                    rows.select(columns) for rows in pa.ipc.open_stream(file, options=settings)
                )


def from_files(
    paths: list[File], options: Options, progress: Progress | None, warnings: list[str]
) -> Iterator[Day]:
    with ExitStack() as stack:
        spool = _Spool(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tickweave-"))))
        for item in stack.enter_context(closing(stream(paths, options, progress, {}))):
            if isinstance(item, Summary):
                summary = item
            elif item.table in _COLUMNS:
                spool.write(item.date, item.table, item.rows)
        warnings += summary.warnings
        readers = {date: partial(spool.read, date, "trades") for date in summary.days}
        doubts, before = find_doubts(readers), list[SessionExtent]()
        for date, day in sorted(summary.days.items()):
            gaps = [GapRow(**row) for row in _rows(spool.read(date, "gaps"))] + doubts[date].gaps
            opening_ns = calendars()[summary.calendar].opening_ns(date)
            starts = find_starts(day.sessions, before, summary.covers_ns, opening_ns)
            yield Day(
                feed=None,
                date=date,
                protocol=summary.protocol,
                calendar=summary.calendar,
                clock=summary.clock,
                price_decimals=options.price_decimals,
                size_decimals=summary.size_decimals,
                read_trades=readers[date],
                record=make_record(gaps, starts),
                definitions=_rows(spool.read(date, "reference")),
            )
            before = day.sessions
