"""A partition's manifest.json, and finding the partitions of a store."""

import datetime as dt
import hashlib
import re
import threading
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from .._errors import InputError, os_errors_at
from .._files.summary import SessionExtent
from .._tables.schemas import TABLES
from .._venues import calendars
from .._venues.calendar import Calendar

# Format 2 added `venue` to the gaps table.
FORMAT_VERSION = 2

# Rises whenever the same input and options would give other rows.
HANDLER_VERSION = "2"

MANIFEST = "manifest.json"
OWN_FILES = frozenset({MANIFEST, *(f"{table}.parquet" for table in TABLES)})
LARGEST_MANIFEST = 256 << 20
_HASHED_PIECE_SIZE = 1 << 20

TradeName = tuple[str, str, str]  # venue, instrument and trade id


class FileEntry(msgspec.Struct, kw_only=True):
    name: str
    size: int
    sha256: str


class TableEntry(FileEntry, kw_only=True):
    rows: int
    first_ts_event: int | None
    last_ts_event: int | None


class Manifest(msgspec.Struct, kw_only=True):
    """It holds no time or path of the load itself, so two loads of one input write the same one."""

    format_version: int
    handler_version: str
    build_id: str
    git_commit: str | None
    feed: str
    date: dt.date
    dates: list[dt.date]  # all that the load filled
    inputs: list[FileEntry]
    input_hash: str
    options: dict[str, Any]
    protocol: str
    calendar: str
    clock: str | None
    covers_ns: tuple[int, int] | None
    price_scale: int
    size_scale: int
    lines: dict[str, list[str]]
    sessions: list[SessionExtent]
    tables: dict[str, TableEntry]
    output_hash: str
    messages: dict[str, int]
    skipped_messages: dict[str, int]
    malformed_messages: dict[str, int]
    gaps: int
    missing: int
    duplicates: int  # in the whole load
    warnings: list[str]
    # The trades that this date cancels or corrects but does not hold. An earlier date may.
    amended_elsewhere: list[TradeName] = []
    # Whether each of these days is a trade date, where the feed stated otherwise than the calendar.
    stated_days: dict[dt.date, bool] = {}
    # Where books are by level: runs of the reference table's rows, each as its length, and the
    # depth and the implied depth that its definitions give. A depth of 0 is not known.
    book_depths: list[tuple[Annotated[int, msgspec.Meta(ge=0)], int, int]] | None = None
    # Of DBN files: the times from which none of them covers any symbol, until a later one starts.
    pauses_ns: list[int] = []
    # The same for the files that give books, each with the symbols concerned, or None for all.
    book_ends: list[tuple[int, list[str] | None]] = []
    has_sampled_books: bool = False  # they were recorded only at trades, or at fixed steps

    def __post_init__(self) -> None:
        if not {self.price_scale, self.size_scale} <= {10**power for power in range(19)}:
            raise ValueError("a scale is not a power of ten up to 1e18")
        if self.calendar not in calendars() or not 1969 <= self.date.year <= 2262:
            raise ValueError(f"{self.date} of the calendar {self.calendar!r} is no trade date")
        if any(not 1969 <= day.year <= 2262 for day in self.stated_days):
            raise ValueError("a stated day is out of range")
        if {(name, each.name) for name, each in self.tables.items()} != {
            (name, f"{name}.parquet") for name in TABLES
        }:
            raise ValueError("it does not list each table's file")

    @property
    def trade_calendar(self) -> Calendar:
        return replace(calendars()[self.calendar], stated_days=self.stated_days)

    @property
    def price_decimals(self) -> int:
        return len(str(self.price_scale)) - 1

    @property
    def size_decimals(self) -> int:
        return len(str(self.size_scale)) - 1

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class _Version(msgspec.Struct):
    format_version: int


def describe_file(path: Path, stopping: threading.Event | None = None) -> FileEntry:
    """Raise InputError if `stopping` is set before the file has been read."""
    with os_errors_at(path), path.open("rb") as file:
        digest = hashlib.sha256()
        while piece := file.read(_HASHED_PIECE_SIZE):
            if stopping and stopping.is_set():
                raise InputError(f"{path}: hashing was stopped")
            digest.update(piece)
        name = path.name.encode(errors="backslashreplace").decode()
        return FileEntry(name=name, size=file.tell(), sha256=digest.hexdigest())


def combine_hashes(hashes: list[str]) -> str:
    """One file's own hash, or the hash of several, sorted, each on a line."""
    lines = "".join(f"{each}\n" for each in sorted(hashes))
    return hashes[0] if len(hashes) == 1 else hashlib.sha256(lines.encode()).hexdigest()


def read_manifest(partition: Path) -> Manifest:
    path = partition / MANIFEST
    try:
        if path.stat().st_size > LARGEST_MANIFEST:
            raise InputError(f"{path}: it is too large to be a manifest")
        text = path.read_bytes()
        version = msgspec.json.decode(text, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: its format is {version}; upgrade tickweave to read it")
        return msgspec.json.decode(text, type=Manifest)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def check_feed_name(feed: str) -> str:
    """It goes into paths that readers parse, and into globs."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", feed):
        raise InputError(f"--feed may hold up to 100 letters, digits, and . _ -, not {feed!r}")
    return feed


def partition_path(store: Path, feed: str, date: dt.date) -> Path:
    return store / f"feed={feed}" / f"date={date}"


def list_partitions(
    store: Path, feed: str | None = None, date: dt.date | None = None
) -> list[Path]:
    pattern = f"feed={check_feed_name(feed) if feed else '*'}/date={date or '*'}"
    return sorted(path for path in store.glob(pattern) if path.is_dir())
