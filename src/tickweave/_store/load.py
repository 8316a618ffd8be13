"""load: hash, stop if it is already there, stage, validate, and publish."""

import datetime as dt
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from .._audit.arbitrate import File, Progress
from .._core import BUILD_ID, GIT_COMMIT
from .._decode.options import Options
from .._decode.reading import as_paths, stream
from .._decode.summary import Summary
from .._errors import InputError
from .._tables.calendars import date_in_name
from .._tables.schemas import Batch
from . import manifest as manifests
from . import publishing, replacing, staging
from .manifest import FileEntry, Manifest, TableEntry, partition_path, read_manifest
from .views import write_views


class PartitionReport(msgspec.Struct, frozen=True, kw_only=True):
    """One trade date. `status` is "loaded", "replaced" or "unchanged"."""

    date: dt.date
    status: str
    rows: dict[str, int]
    gaps: int
    missing: int


class LoadReport(msgspec.Struct, frozen=True, kw_only=True):
    """What load returns. Its fields are those of the JSON."""

    feed: str
    protocol: str
    clock: str | None
    duplicates: int
    partitions: list[PartitionReport]
    warnings: list[str]


class Job:
    """A load's inputs and options, as its manifests record them."""

    def __init__(self, paths: list[File], feed: str, options: Options) -> None:
        for path in map(Path, paths):
            if str(path) == "-" or (path.exists() and not path.is_file()):
                raise InputError(f"{path}: a load hashes its inputs first, so each must be a file")
        self.paths, self.feed, self.options = paths, manifests.check_feed_name(feed), options
        self.inputs: list[FileEntry] = [manifests.describe_file(Path(path)) for path in paths]
        self.input_hash = manifests.combine_hashes([each.sha256 for each in self.inputs])
        hashed = {
            name: manifests.describe_file(Path(path)).sha256
            for name, path in options.files().items()
        }
        self.recorded = msgspec.json.decode(msgspec.json.encode(options.changed() | hashed))

    def made(self, manifest: Manifest) -> bool:
        made_by = manifest.input_hash, manifest.options, manifest.handler_version
        if manifest.protocol == "itch" and not self.options.date:  # its name gave the date
            made_as, given_as = (
                {(date_in_name(f.name), f.sha256) for f in files}
                for files in (manifest.inputs, self.inputs)
            )
            if made_as != given_as:
                return False
        return made_by == (self.input_hash, self.recorded, manifests.HANDLER_VERSION)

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
            inputs=self.inputs,
            input_hash=self.input_hash,
            options=self.recorded,
            protocol=summary.protocol,
            calendar=summary.calendar,
            clock=summary.clock,
            covers_ns=summary.covers_ns,
            price_scale=10**self.options.price_decimals,
            size_scale=10**summary.size_decimals,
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

    def stage(
        self, work: Path, progress: Progress | None, renames: Mapping[str, str]
    ) -> dict[Path, Manifest]:
        """A line that appears late may rename its channel, and then the load starts again."""
        staged, summary = {}, Summary()
        work.mkdir()
        with closing(staging.StagedDays(work)) as days:
            with closing(stream(self.paths, self.options, progress, renames)) as items:
                for item in items:
                    if isinstance(item, Batch):
                        days.write(item)
                    else:
                        summary = item
            for date in () if summary.renames else sorted(summary.days):
                tables = days.finish(
                    date, 10**self.options.price_decimals, 10**summary.size_decimals
                )
                manifest = staged[days.folder(date)] = self._describe(date, summary, tables)
                staging.validate(manifest, days.folder(date))
                (days.folder(date) / manifests.MANIFEST).write_bytes(manifest.to_json())
                staging.sync(days.folder(date) / manifests.MANIFEST)
        if summary.renames:
            return self.stage(work / "again", progress, {**renames, **summary.renames})
        for path, entry in zip(map(Path, self.paths), self.inputs, strict=True):
            if path.stat().st_size != entry.size:
                raise InputError(f"{path} changed while it was being loaded")
        return staged


def _whole_manifest(partition: Path) -> Manifest | None:
    """None unless each file is there, at its size. verify checks the hashes."""
    with suppress(InputError, OSError):
        manifest = read_manifest(partition)
        if all(
            (partition / each.name).stat().st_size == each.size for each in manifest.tables.values()
        ):
            return manifest
    return None


def _already_loaded(store: Path, job: Job) -> list[Manifest]:
    found = map(_whole_manifest, manifests.list_partitions(store, job.feed))
    own = [manifest for manifest in found if manifest and job.made(manifest)]
    return own if own and [each.date for each in own] == own[0].dates else []


def _status(store: Path, job: Job, new: Manifest, staged: Path, *, replace: bool) -> str:
    target = partition_path(store, job.feed, new.date)
    if not target.exists():
        return "loaded"
    if not replace:
        if (whole := _whole_manifest(target)) and job.made(whole):
            return "unchanged"
        try:
            losses = list(replacing.losses(read_manifest(target), new, staged))
        except InputError as error:
            losses = [f"what it holds cannot be told ({error})"]
        if losses:
            raise InputError(
                f"{target} is kept, since {losses[0]}; give --replace to replace it anyway"
            )
    return "replaced"


def _report(statuses: list[tuple[Manifest, str]]) -> LoadReport:
    first = statuses[0][0]
    return LoadReport(
        feed=first.feed,
        protocol=first.protocol,
        clock=first.clock,
        duplicates=first.duplicates,
        partitions=[
            PartitionReport(
                date=manifest.date,
                status=status,
                rows={name: entry.rows for name, entry in manifest.tables.items()},
                gaps=manifest.gaps,
                missing=manifest.missing,
            )
            for manifest, status in statuses
        ],
        warnings=first.warnings,
    )


def _load(store: Path, job: Job, progress: Progress | None, *, replace: bool) -> LoadReport:
    with staging.store_lock(store):
        publishing.finish_interrupted(store)
        staging.sweep(store)
        if not replace and (present := _already_loaded(store, job)):
            write_views(store)
            return _report([(manifest, "unchanged") for manifest in present])
    with staging.workspace(store) as work:
        staged = job.stage(work / "days", progress, {})
        with staging.store_lock(store):
            publishing.finish_interrupted(store)
            statuses = {
                folder: _status(store, job, new, folder, replace=replace)
                for folder, new in staged.items()
            }
            for folder, new in staged.items():
                if statuses[folder] != "unchanged":
                    publishing.publish(store, folder, partition_path(store, job.feed, new.date))
            write_views(store)
    return _report([(new, statuses[folder]) for folder, new in staged.items()])


def load(
    inputs: File | Iterable[File],
    *,
    store: File,
    feed: str,
    replace: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> LoadReport:
    """Load captures, recordings or vendor files into a store, a partition for each trade date.

    The options are those of `tickweave load`; see docs/store.md. Bad input, a refusal to replace a
    partition, or a failure to write raises InputError, and leaves every partition whole.
    """
    job = Job(as_paths(inputs), feed, Options(**options))
    try:
        return _load(Path(store), job, progress, replace=replace)
    except OSError as error:
        raise InputError(f"{store}: cannot write: {error.strerror or error}") from None
