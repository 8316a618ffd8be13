"""Each trade date's trades, gaps and scales, from a store or from anything that `load` reads."""

import datetime as dt
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from .._config import File
from .._errors import InputError
from .._files.options import Options
from .._files.reading import stream
from .._files.spool import TradeSpool
from .._files.starts import starts_by_date
from .._files.summary import Hindsight, SessionExtent, Summary
from .._io.inputs import Progress
from .._store.late_amendments import find_late_amendments
from .._store.manifest import Manifest, read_manifest
from .._store.reading import (
    Record,
    choose_partitions,
    make_record,
    read_record,
    read_starts,
    refuse_if_replaced,
)
from .._store.table_files import read_table, stream_table
from .._tables.doubts import find_doubts
from .._tables.gaps import VENDOR_FORMATS, GapRow, can_show_gaps, read_gap_rows
from .._tables.repeats import ReadTrades, Repeats
from .._venues import venue_of
from .._venues.calendar import DAY
from .._venues.venue import Venue

_DEFINITION_COLUMNS = ["symbol", "instrument_id", "display_factor", "venue", "channel"]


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
    sessions: list[SessionExtent]
    covers_ns: tuple[int, int] | None
    pauses_ns: list[int]
    # Whether the input goes on from an earlier date, and whether it goes on into a later one.
    is_preceded: bool
    is_followed: bool

    @property
    def venue(self) -> Venue:
        return venue_of(self.protocol)

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats(self.read_trades)

    @cached_property
    def gaps_checked(self) -> bool:
        return can_show_gaps(self.protocol, self.read_trades)


def _has_neighbour(partition: Path, manifest: Manifest, step: dt.timedelta) -> bool:
    """A vendor's files have no numbers that could show more, so a stored date is enough."""
    if any((date - manifest.date) / step > 0 for date in manifest.dates):
        return True
    beside = partition.with_name(f"date={manifest.date + step}")
    return manifest.protocol in VENDOR_FORMATS and beside.exists()


def from_store(
    store: File, feed: str | None, date: dt.date | None, progress: Progress | None
) -> Generator[Day, None, None]:
    partitions = choose_partitions(store, feed, date)
    starts = read_starts(partitions)
    sizes = {path: read_manifest(path).tables["trades"].size for path in partitions}
    done, total = 0, sum(sizes.values())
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
            record=read_record(partition, manifest, starts[partition], late_amendments),
            definitions=read_table(partition, "reference", _DEFINITION_COLUMNS).to_pylist(),
            sessions=manifest.sessions,
            covers_ns=manifest.covers_ns,
            pauses_ns=manifest.pauses_ns,
            is_preceded=_has_neighbour(partition, manifest, -DAY),
            is_followed=bool(starts[partition].resumed) or _has_neighbour(partition, manifest, DAY),
        )
        refuse_if_replaced(partition, manifest)
        if progress:
            progress(done := done + sizes[partition], total)


def from_files(
    paths: list[File], options: Options, progress: Progress | None, warnings: list[str]
) -> Generator[Day, None, None]:
    gaps: dict[dt.date, list[GapRow]] = defaultdict(list)
    definitions: dict[dt.date, list[dict[str, Any]]] = defaultdict(list)
    with closing(stream(paths, options, progress, Hindsight())) as items, TradeSpool() as spool:
        for item in items:
            if isinstance(item, Summary):
                summary = item
            elif item.table == "trades":
                spool.add(item.date, item.rows)
            elif item.table == "gaps":
                gaps[item.date] += read_gap_rows(item.rows)
            elif item.table == "reference":
                definitions[item.date] += item.rows.select(_DEFINITION_COLUMNS).to_pylist()
        warnings += summary.warnings
        readers = spool.readers(summary.days)
        doubts = find_doubts(readers)
        for date, starts in starts_by_date(summary).items():
            yield Day(
                feed=None,
                date=date,
                protocol=summary.protocol,
                calendar=summary.calendar,
                clock=summary.clock,
                price_decimals=options.price_decimals,
                size_decimals=summary.size_decimals,
                read_trades=readers[date],
                record=make_record(gaps[date] + doubts[date].gaps, starts, summary.protocol),
                definitions=definitions[date],
                sessions=summary.days[date].sessions,
                covers_ns=summary.covers_ns,
                pauses_ns=summary.pauses_ns,
                is_preceded=date > min(summary.days),
                is_followed=date < max(summary.days),
            )


def open_days(
    paths: list[File],
    options: Options,
    feed: str | None,
    progress: Progress | None,
    warnings: list[str],
) -> Generator[Day, None, None]:
    """Read one store, or files. Of a store, `feed` and the option `date` choose partitions."""
    stores = [path for path in paths if Path(path).is_dir()]
    if not stores:
        if feed:
            raise InputError("--feed applies only to a store")
        return from_files(paths, options, progress, warnings)
    if len(paths) > 1:
        raise InputError(f"{stores[0]} is a store, so it must be the only input")
    options.allow_only("a store")
    for name in sorted(options.changed().keys() - {"date"}):
        raise InputError(f"--{name.replace('_', '-')} does not apply to a store")
    return from_store(stores[0], feed, options.date, progress)
