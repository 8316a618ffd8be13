"""Writes a load's partitions where no reader looks, and checks them before they are published."""

import datetime as dt
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import asdict

from .._errors import InputError
from .._io.output import sync
from .._tables.schemas import SCHEMAS, TABLES, Batch
from .accounting import count_numbers, read_accounts
from .manifest import FORMAT_VERSION, HANDLER_VERSION, Manifest, TableEntry, describe_file

MOST_DATES = 150  # each keeps up to six files open

# A day's events may begin or end this far outside it, since its packets decide where they go.
SLACK_NS = 3600 * 10**9

_RISING = ("ts_event", "ts_recv", "ts_proc", "seq", "order_id", "priority")
_WITH_STATISTICS = ("ts_event", "ts_recv", "seq", "symbol", "channel")


def parquet_settings(schema: Any) -> dict[str, Any]:
    return {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [each.name for each in schema if pa.types.is_dictionary(each.type)],
        "column_encoding": {
            each.name: "DELTA_BINARY_PACKED"
            for each in schema
            if each.name in _RISING or (pa.types.is_integer(each.type) and each.type.bit_width < 64)
        },
        "write_statistics": [name for name in schema.names if name in _WITH_STATISTICS],
        "write_page_checksum": True,
        "store_schema": False,  # so that every reader sees text as plain text
    }


def _event_range(metadata: Any) -> tuple[int | None, int | None]:
    """`ts_event` is the first column of every table that has it."""
    groups = [metadata.row_group(at).column(0) for at in range(metadata.num_row_groups)]
    found = [each.statistics for each in groups if each.path_in_schema == "ts_event"]
    known = [each for each in found if each is not None and each.has_min_max]
    first = min((each.min for each in known), default=None)
    return first, max((each.max for each in known), default=None)


class StagedDays:
    def __init__(self, work: Path) -> None:
        self._work = work
        self._writers: dict[dt.date, dict[str, Any]] = {}
        self._rows: Counter[tuple[dt.date, str]] = Counter()

    def folder(self, date: dt.date) -> Path:
        return self._work / str(date)

    def _writer(self, date: dt.date, table: str) -> Any:
        if date not in self._writers and len(self._writers) == MOST_DATES:
            raise InputError(f"a load fills at most {MOST_DATES} dates; use backfill, or --date")
        writers = self._writers.setdefault(date, {})
        if table not in writers:
            self.folder(date).mkdir(exist_ok=True)
            sink = pa.OSFile(os.fsencode(self.folder(date) / f"{table}.parquet"), "w")
            writers[table] = (
                pq.ParquetWriter(sink, SCHEMAS[table], **parquet_settings(SCHEMAS[table])),
                sink,
            )
        return writers[table][0]

    def write(self, batch: Batch) -> None:
        self._writer(batch.date, batch.table).write_batch(batch.rows)
        self._rows[batch.date, batch.table] += len(batch.rows)

    def seal(self, date: dt.date, table: str, price_scale: int, size_scale: int) -> None:
        """Finish writing one file, so that it can be read."""
        versions = {"format_version": FORMAT_VERSION, "handler_version": HANDLER_VERSION}
        metadata = {"price_scale": price_scale, "size_scale": size_scale, **versions}
        self._writer(date, table).add_key_value_metadata({k: str(v) for k, v in metadata.items()})
        for each in self._writers[date][table]:
            each.close()

    def describe(self, date: dt.date) -> dict[str, TableEntry]:
        """Sync the day's six sealed files, and describe them as they now are on disk."""
        entries = {}
        for table in TABLES:
            path = self.folder(date) / f"{table}.parquet"
            sync(path)
            with path.open("rb") as file:
                written = pq.read_metadata(file)
            if written.num_rows != self._rows[date, table]:
                raise InputError(
                    f"{date}: {table} holds {written.num_rows:,} rows, not those written"
                )
            (first, last), described = _event_range(written), asdict(describe_file(path))
            entries[table] = TableEntry(
                **described, rows=written.num_rows, first_ts_event=first, last_ts_event=last
            )
        return entries

    def close(self) -> None:
        for parts in (parts for writers in self._writers.values() for parts in writers.values()):
            for each in parts:
                with suppress(OSError, pa.ArrowException):
                    each.close()


def validate(manifest: Manifest, folder: Path) -> None:
    """Refuse a day whose numbers do not add up, or none of whose events is on it."""
    for (channel, session), account in read_accounts(folder, manifest.sessions).items():
        if not account.adds_up():
            raise InputError(
                f"{manifest.date}: the gap rows of {channel} session {session} hold "
                f"{count_numbers(account.absent):,} numbers, not {account.missing:,}"
            )
    for each in manifest.sessions:
        if each.received + each.missing != each.last - each.first + 1:
            raise InputError(
                f"{manifest.date}: {each.channel} session {each.session} runs from {each.first} to "
                f"{each.last}, but has {each.received:,} numbers and {each.missing:,} in gaps; "
                "if its times go back across midnight, give --date"
            )
    start_ns, end_ns = manifest.trade_calendar.bounds_ns(manifest.date)
    for table in ("trades", "quotes", "book"):
        first, last = manifest.tables[table].first_ts_event, manifest.tables[table].last_ts_event
        if (
            first is not None
            and last is not None
            and (last < start_ns - SLACK_NS or first > end_ns + SLACK_NS)
        ):
            found = manifest.trade_calendar.date_of(max(first, 0))
            raise InputError(
                f"none of the events in {table} is on {manifest.date}: they start on {found}"
            )
