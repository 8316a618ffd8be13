"""Each trade date's trades, gaps and scales, from a store or from anything that `load` reads."""

import datetime as dt
import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from .._config import File
from .._decode.options import Options
from .._decode.reading import stream
from .._decode.summary import SessionExtent, Summary
from .._errors import InputError
from .._sources.inputs import Progress
from .._store.manifest import list_partitions, read_manifest
from .._store.reading import choose_partitions, open_table
from .._tables.calendars import CALENDARS
from .._tables.gaps import END_OF_TIME

BATCH_ROWS = 131_072

# CME's trade date turns half an hour before anything can trade.
_CLOSED_NS = {"cme": 1800 * 10**9}
_COLUMNS = {
    "trades": ["symbol", "ts_event", "price", "size", "trade_id", "venue", "conditions", "action"],
    "reference": ["symbol", "instrument_id", "display_factor"],
    "gaps": ["ts_event_start", "ts_event_end", "symbols"],
}


class Gap(NamedTuple):
    start_ns: int
    end_ns: int
    symbols: list[str] | None


@dataclass(kw_only=True)
class Day:
    """`trades` can be read once, and only until the next day is asked for."""

    feed: str | None
    date: dt.date
    protocol: str
    calendar: str
    clock: str | None
    price_decimals: int
    size_decimals: int
    joined_ns: int | None  # when the input begins, if trades of the day may have come before
    trades: Iterator[Any]
    gaps: list[Gap]
    definitions: list[dict[str, Any]]


def _rows(batches: Iterable[Any]) -> list[dict[str, Any]]:
    return [row for batch in batches for row in batch.to_pylist()]


def _gaps(batches: Iterable[Any], protocol: str) -> list[Gap]:
    """CME's list of symbols leaves out those that cannot be told, so there a gap touches all."""
    gaps = []
    for row in _rows(batches):
        start, end = row["ts_event_start"] or 0, row["ts_event_end"]
        start, end = sorted((start, END_OF_TIME if end is None else end))
        gaps.append(Gap(max(start, 0), max(end, 0), None if protocol == "mdp3" else row["symbols"]))
    return gaps


def _joined_ns(
    date: dt.date,
    calendar: str,
    sessions: list[SessionExtent],
    day_before: list[SessionExtent],
    covers_ns: tuple[int, int] | None,
) -> int | None:
    """A channel is joined late unless it starts at 1, or carries on from the day before."""
    next_numbers = {(each.channel, each.session, each.last + 1) for each in day_before}
    firsts = {each.channel: each for each in reversed(sessions)}.values()
    times = [
        each.first_ts_event
        for each in firsts
        if each.first > 1 and (each.channel, each.session, each.first) not in next_numbers
    ]
    joined = covers_ns[0] if covers_ns else min(filter(None, times), default=0)
    opening = CALENDARS[calendar].bounds_ns(date)[0] + _CLOSED_NS.get(calendar, 0)
    return joined if joined > max(opening, 0) else None


def _read_table(partition: Path, table: str) -> Iterator[Any]:
    names = ["symbol", "venue", "action"] if table == "trades" else None
    try:
        with open_table(partition, table, read_dictionary=names) as file:
            for group in range(file.num_row_groups):
                yield from file.iter_batches(BATCH_ROWS, [group], _COLUMNS[table])
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{partition}: cannot read {table}: {error}") from None


def _sessions_before(store: Path, partition: Path, feed: str) -> list[SessionExtent]:
    earlier = [each for each in list_partitions(store, feed) if each < partition]
    with suppress(InputError):
        return read_manifest(earlier[-1]).sessions if earlier else []
    return []


def from_store(store: File, feed: str | None, date: str | None) -> Iterator[Day]:
    for partition in choose_partitions(store, feed, date):
        manifest = read_manifest(partition)
        before = _sessions_before(Path(store), partition, manifest.feed)
        yield Day(
            feed=manifest.feed,
            date=manifest.date,
            protocol=manifest.protocol,
            calendar=manifest.calendar,
            clock=manifest.clock,
            price_decimals=round(math.log10(manifest.price_scale)),
            size_decimals=round(math.log10(manifest.size_scale)),
            joined_ns=_joined_ns(
                manifest.date, manifest.calendar, manifest.sessions, before, manifest.covers_ns
            ),
            trades=_read_table(partition, "trades"),
            gaps=_gaps(_read_table(partition, "gaps"), manifest.protocol),
            definitions=_rows(_read_table(partition, "reference")),
        )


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

    def read(self, date: dt.date, table: str) -> Iterator[Any]:
        for path in self._paths[date, table]:
            with pa.OSFile(os.fsencode(path)) as file:
                yield from pa.ipc.open_stream(file)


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
        before: list[SessionExtent] = []
        for date, day in sorted(summary.days.items()):
            yield Day(
                feed=None,
                date=date,
                protocol=summary.protocol,
                calendar=summary.calendar,
                clock=summary.clock,
                price_decimals=options.price_decimals,
                size_decimals=summary.size_decimals,
                joined_ns=_joined_ns(
                    date, summary.calendar, day.sessions, before, summary.covers_ns
                ),
                trades=spool.read(date, "trades"),
                gaps=_gaps(spool.read(date, "gaps"), summary.protocol),
                definitions=_rows(spool.read(date, "reference")),
            )
            before = day.sessions
