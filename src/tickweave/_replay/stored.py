"""Gives the rows of a store, or of a vendor's files, in the order of their feed."""

import datetime as dt
import tempfile
import warnings
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from .._config import File
from .._errors import os_errors_at
from .._files.options import Options
from .._io.inputs import Progress
from .._store.filters import check_range, event_range, read_directory
from .._store.job import Job
from .._store.late_amendments import find_late_amendments
from .._store.load import Destination, run_job
from .._store.manifest import MANIFEST, Manifest, read_manifest
from .._store.reading import choose_partitions, read_starts
from .._store.table_files import stream_table
from .._tables.schemas import MESSAGE_TABLES
from .._tables.selection import Selection
from .blocks import BLOCK_ROWS, BookKind, RowBlock
from .ordering import NO_ROWS, Rows, merge_feeds
from .stored_channels import FeedChannels
from .stored_day import StoredDay, books_of
from .stored_rows import Names


def is_store(path: File) -> bool:
    """Return whether this is the folder of a store, of one of its feeds, or of one date."""
    patterns = f"feed=*/date=*/{MANIFEST}", f"date=*/{MANIFEST}", MANIFEST
    return Path(path).is_dir() and any(any(Path(path).glob(each)) for each in patterns)


def _may_start_at(day: Manifest, earlier: list[Manifest]) -> bool:
    """Return whether this date's books owe nothing to the earlier dates."""
    if (books := books_of(day)) is None:
        return not any(each.tables["book"].rows or each.tables["quotes"].rows for each in earlier)
    return books != BookKind.BY_LEVEL and all(each.first == 1 for each in day.sessions)


def _needed_dates(days: dict[Path, Manifest], selection: Selection) -> list[Path]:
    """Leave out one feed's dates after the range, and those before it that no book needs."""
    paths, manifests = list(days), list(days.values())
    ranges = list(map(event_range, manifests))
    end = max((at + 1 for at, (ns, _) in enumerate(ranges) if ns < selection.end_ns), default=0)
    first = next((at for at, (_, ns) in enumerate(ranges) if ns >= selection.start_ns), end - 1)
    starts = range(min(first, end - 1), 0, -1)
    return paths[
        next((at for at in starts if _may_start_at(manifests[at], manifests[:at])), 0) : end
    ]


def read_store_blocks(
    path: File,
    selection: Selection,
    progress: Progress | None = None,
    *,
    feed: str | None = None,
    date: dt.date | str | None = None,
) -> Iterator[RowBlock]:
    """Yield the rows of every table, in the order in which a live handler would give them.

    Rows outside the selection may come too, since books need them. The first block's `symbols` has
    all those of the store. A block is empty only if it is the only one.
    """
    days = {
        partition: read_manifest(partition) for partition in choose_partitions(path, feed, date)
    }
    check_range(days, selection, may_be_quiet=True)
    names = Names(has_vendor=any(books_of(day) is None for day in days.values()))
    for partition in days:
        for symbol in read_directory(partition)["symbol"].drop_null().unique().to_pylist():
            names.symbol_index(symbol)
    feeds = [
        _needed_dates({each: days[each] for each in own}, selection)
        for _, own in groupby(days, lambda partition: partition.parent)
    ]
    last_dates = {partition.parent: day.date for partition, day in days.items()}
    needed = [partition for own in feeds for partition in own]
    starts, late = read_starts(needed), find_late_amendments(needed, stream_table)
    done, total = 0, sum(days[p].tables[table].size for p in needed for table in MESSAGE_TABLES)

    def on_read(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, total)

    def read_feed(partitions: list[Path]) -> Iterator[Rows]:
        channels = FeedChannels(names, last_dates[partitions[0].parent], days[partitions[-1]].date)
        for each in partitions:
            day = StoredDay(each, days[each], names, selection.symbols, on_read)
            yield from day.read(channels, starts[each], late[each])

    first_days = [days[own[0]] for own in feeds if own]
    shows_start = all(day.covers_ns or books_of(day) is not None for day in first_days)
    has_every_change = not any(days[each].has_sampled_books for each in needed)
    is_empty = True
    for rows in merge_feeds([read_feed(own) for own in feeds if own]):
        for start in range(0, len(rows), BLOCK_ROWS):
            is_empty = False
            block = names.make_block(rows[start : start + BLOCK_ROWS])
            yield block._replace(shows_start=shows_start, has_every_change=has_every_change)
    on_read(total - done)
    if is_empty:
        yield names.make_block(NO_ROWS)


def read_vendor_blocks(
    paths: list[File], selection: Selection, options: Options, progress: Progress | None = None
) -> Iterator[RowBlock]:
    """Yield the rows of files that are not a venue's own, as `read_store_blocks` would.

    Their gaps are known only once they have been read whole, so they go through a temporary store.
    """
    with os_errors_at("cannot make a temporary folder"):
        folder = tempfile.TemporaryDirectory(prefix="tickweave-")
    with folder as store:
        destination = Destination(Path(store), replace=False, allow_loss=False, renews=False)
        for text in run_job(Job(paths, "input", options), destination, progress).warnings:
            warnings.warn(text, stacklevel=2)
        yield from read_store_blocks(store, selection)
