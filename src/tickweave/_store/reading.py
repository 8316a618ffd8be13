"""Reads a store back."""

import datetime as dt
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .._config import File, choose
from .._decode.options import read_date
from .._errors import InputError
from .._tables.schemas import SCHEMAS, TABLES
from .manifest import list_partitions, read_manifest


def open_table(partition: Path, table: str, **settings: Any) -> Any:
    return pq.ParquetFile(pa.OSFile(os.fsencode(partition / f"{table}.parquet")), **settings)


def read_table(partition: Path, table: str, columns: list[str]) -> Any:
    """Read some columns of one table. Format 1 has no venue in its gaps, so that reads as null."""
    try:
        with open_table(partition, table) as file:
            rows = file.read(columns)
        if table == "gaps" and "venue" in columns and "venue" not in rows.column_names:
            rows = rows.append_column("venue", pa.nulls(len(rows), pa.string()))
        return rows.select(columns)
    except (OSError, KeyError, pa.ArrowException) as error:
        raise InputError(f"{partition}: cannot read {table}: {error}") from None


def choose_partitions(store: File, feed: str | None, date: dt.date | str | None) -> list[Path]:
    day = None if date is None else read_date(date)
    if not (partitions := list_partitions(Path(store), feed, day)):
        raise InputError(f"{store}: it has no partition feed={feed or '*'}/date={day or '*'}")
    return partitions


def read_store(
    store: File,
    table: str = "trades",
    *,
    feed: str | None = None,
    date: dt.date | str | None = None,
    columns: Iterable[str] | None = None,
) -> Any:
    """Return one table of a store as a pyarrow.Table, with `feed` and `date` columns added."""
    table = choose("table", table, TABLES)
    columns = [columns] if isinstance(columns, str) else columns
    names = SCHEMAS[table].names if columns is None else list(columns)
    names = [name for name in names if name not in ("feed", "date")]
    for name in set(names) - set(SCHEMAS[table].names):
        raise InputError(f"{table} has no column {name!r}")
    parts = []
    for partition in choose_partitions(store, feed, date):
        manifest = read_manifest(partition)
        rows = read_table(partition, table, names)
        rows = rows.append_column("feed", pa.repeat(manifest.feed, len(rows)))
        parts.append(rows.append_column("date", pa.repeat(manifest.date, len(rows))))
    return pa.concat_tables(parts)
