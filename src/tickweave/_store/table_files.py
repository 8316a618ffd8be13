"""Reads one Parquet file of a partition."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .._errors import InputError
from .._tables.schemas import BATCH_ROWS

_FEW_ROWS = 10_000  # so few are not worth a thread
_REPEATED_TEXT = ["channel", "session", "message_type", "symbol", "venue", "action"]


def open_table(partition: Path, table: str, **settings: Any) -> Any:
    file = pa.OSFile(os.fsencode(partition / f"{table}.parquet"))
    return pq.ParquetFile(file, page_checksum_verification=True, **settings)


@contextmanager
def naming_errors(partition: Path, table: str) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, pa.ArrowException) as error:
        raise InputError(f"{partition}: cannot read {table}: {error}") from None


def read_table(partition: Path, table: str, columns: list[str]) -> Any:
    """Read some columns of one table. Format 1 has no venue in its gaps, so that reads as null."""
    with naming_errors(partition, table), open_table(partition, table) as file:
        rows = file.read(columns, use_threads=file.metadata.num_rows > _FEW_ROWS)
        if table == "gaps" and "venue" in columns and "venue" not in rows.column_names:
            rows = rows.append_column("venue", pa.nulls(len(rows), pa.string()))
        return rows.select(columns)


def stream_table(partition: Path, table: str, columns: list[str]) -> Generator[Any, None, None]:
    """Yield some columns of a table of messages, with repeated text dictionary-encoded."""
    coded = [name for name in _REPEATED_TEXT if name in columns]
    with (
        naming_errors(partition, table),
        open_table(partition, table, read_dictionary=coded) as file,
    ):
        for group in range(file.num_row_groups):
            for rows in file.iter_batches(BATCH_ROWS, [group], columns):
                yield rows.select(columns)
