"""A load's inputs and options, and the staged partitions that they make."""

import datetime as dt
import os
import threading
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

import msgspec

from .._config import File
from .._core import BUILD_ID, GIT_COMMIT
from .._errors import InputError, os_errors_at
from .._files.options import Options
from .._files.reading import stream
from .._files.summary import Hindsight, Summary
from .._io.inputs import Progress
from .._io.output import sync
from .._tables.doubts import find_doubts
from .._tables.gaps import gap_batch
from .._tables.schemas import MESSAGE_TABLES, Batch
from .._venues import venue_of
from .._venues.calendar import date_in_name
from . import manifest as manifests
from . import staging
from .late_amendments import trade_names
from .manifest import FileEntry, Manifest, TableEntry
from .table_files import stream_table
from .threads import Threads


def _about_unscaled_prices(manifest: Manifest, folder: Path) -> list[str]:
    symbols: set[str] = set()
    for table in ("trades", "book") if venue_of(manifest.protocol).defines_instruments else ():
        for rows in stream_table(folder, table, ["symbol", "display_factor"]):
            symbols.update(
                rows["symbol"].filter(rows["display_factor"].is_null()).unique().to_pylist()
            )
    count = len(symbols - {None})
    text = "instruments with unscaled prices, since no definition gave their display factor"
    return [f"{manifest.date}: {text} (see --definitions): {count:,}"] if count else []


def _size_of(path: Path) -> int:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise InputError(f"{path}: a load hashes its inputs first, so each must be a file")
    with os_errors_at(path), path.open("rb") as file:
        return os.fstat(file.fileno()).st_size


class Job:
    """The inputs are hashed while they are decoded, unless their hashes are needed sooner."""

    def __init__(self, paths: list[File], feed: str, options: Options) -> None:
        self._sizes = {Path(path): _size_of(Path(path)) for path in paths}
        self.feed, self.options = manifests.check_feed_name(feed), options
        self._entries: dict[Path, FileEntry] = {}
        names = Counter(Path(path).name for path in paths)
        distinct = {}
        for given, path in zip(paths, map(Path, paths), strict=True):
            distinct[path.name, names[path.name] > 1 and self._entry(path).sha256] = given
        self.paths = list(distinct.values())
        hashed = {
            name: manifests.describe_file(Path(path)).sha256
            for name, path in options.files().items()
        }
        self.recorded = msgspec.json.decode(msgspec.json.encode(options.changed() | hashed))

    def _entry(self, path: Path, stopping: threading.Event | None = None) -> FileEntry:
        if path not in self._entries:
            self._entries[path] = manifests.describe_file(path, stopping)
        return self._entries[path]

    def inputs(self, stopping: threading.Event | None = None) -> list[FileEntry]:
        return [self._entry(Path(path), stopping) for path in self.paths]

    def _input_hash(self) -> str:
        return manifests.combine_hashes([each.sha256 for each in self.inputs()])

    def made(self, manifest: Manifest) -> bool:
        sizes = sorted(self._sizes[Path(path)] for path in self.paths)
        if sizes != sorted(each.size for each in manifest.inputs):
            return False
        made_by = manifest.input_hash, manifest.options, manifest.handler_version
        is_dated_by_name = venue_of(manifest.protocol).is_file(manifest.protocol)
        if is_dated_by_name and not self.options.date:
            made_as, given_as = (
                {(date_in_name(f.name), f.sha256) for f in files}
                for files in (manifest.inputs, self.inputs())
            )
            if made_as != given_as:
                return False
        return made_by == (self._input_hash(), self.recorded, manifests.HANDLER_VERSION)

    def _describe(self, date: dt.date, summary: Summary, tables: dict[str, TableEntry]) -> Manifest:
        day = summary.days[date]
        return Manifest(
            format_version=manifests.FORMAT_VERSION,
            handler_version=manifests.HANDLER_VERSION,
            build_id=BUILD_ID,
            git_commit=GIT_COMMIT,
            feed=self.feed,
            date=date,
            dates=sorted(summary.days),
            inputs=self.inputs(),
            input_hash=self._input_hash(),
            options=self.recorded,
            protocol=summary.protocol,
            calendar=summary.calendar,
            stated_days=summary.stated_days,
            book_depths=day.book_depths,
            clock=summary.clock,
            covers_ns=summary.covers_ns,
            pauses_ns=summary.pauses_ns,
            book_ends=summary.book_ends,
            has_sampled_books=summary.has_sampled_books,
            price_scale=10**self.options.price_decimals,
            size_scale=10**summary.size_decimals,
            lines=summary.lines,
            sessions=day.sessions,
            tables=tables,
            output_hash=manifests.combine_hashes([each.sha256 for each in tables.values()]),
            messages=dict(sorted(day.messages.items())),
            skipped_messages=dict(sorted(day.unknown.items())),
            malformed_messages=dict(sorted(day.malformed.items())),
            gaps=tables["gaps"].rows,
            missing=sum(each.missing for each in day.sessions),
            duplicates=summary.duplicates,
            warnings=[text.encode(errors="backslashreplace").decode() for text in summary.warnings],
        )

    def _finish_days(self, days: staging.StagedDays, summary: Summary) -> dict[Path, Manifest]:
        """The gaps are sealed last, since a cancel that cannot be applied adds to them."""
        dates, staged = sorted(summary.days), {}
        scales = 10**self.options.price_decimals, 10**summary.size_decimals
        for date, table in product(dates, MESSAGE_TABLES):
            days.seal(date, table, *scales)
        doubts = find_doubts({d: partial(stream_table, days.folder(d), "trades") for d in dates})
        for date in dates:
            gaps, unmatched = doubts[date]
            if gaps:
                days.write(gap_batch(date, gaps))
            days.seal(date, "gaps", *scales)
            manifest, folder = self._describe(date, summary, days.describe(date)), days.folder(date)
            staging.validate(manifest, folder)
            manifest.warnings += _about_unscaled_prices(manifest, folder)
            if unmatched:
                text = "cancels or corrections of no earlier trade that day"
                manifest.warnings += [
                    f"{date}: {text}, which net_trades cannot apply: {len(unmatched):,}"
                ]
                manifest.amended_elsewhere = trade_names(unmatched)
            (folder / manifests.MANIFEST).write_bytes(manifest.to_json())
            sync(folder / manifests.MANIFEST)
            staged[folder] = manifest
        return staged

    def stage(
        self, work: Path, progress: Progress | None, hindsight: Hindsight
    ) -> dict[Path, Manifest]:
        """The load starts again if a late line renames its channel, or a date is stated late."""
        summary = Summary()
        work.mkdir()
        with closing(Threads()) as threads, closing(staging.StagedDays(work, threads)) as days:
            wait_for_hashes = threads.start(self.inputs, threads.stopping)
            with closing(stream(self.paths, self.options, progress, hindsight)) as items:
                for item in items:
                    if isinstance(item, Batch):
                        days.write(item)
                    else:
                        summary = item
            wait_for_hashes()
            stated_days = hindsight.stated_days or (summary.stated_days if summary.misdated else {})
            learnt = Hindsight({**hindsight.renames, **summary.renames}, stated_days)
            staged = self._finish_days(days, summary) if learnt == hindsight else {}
        if learnt != hindsight:
            return self.stage(work / "again", progress, learnt)
        for path in map(Path, self.paths):
            if not self._sizes[path] == self._entry(path).size == path.stat().st_size:
                raise InputError(f"{path} changed while it was being loaded")
        return staged
