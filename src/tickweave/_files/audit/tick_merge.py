"""Merges files of tick copies by receipt time, in bounded memory."""

import heapq
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..._core import FIELDS
from ..._io.tick_files import TickFile

# The reorder horizon, in rows. It grows with the files, so that it spans a batch of each.
LEAST_HORIZON = 262_144
HORIZON_PER_FILE = 65_536


def _common_schema(tables: list[Any]) -> Any:
    """Where the files disagree on a column's type it becomes text, which compares by value."""
    fields = {"file": pa.int32(), "position": pa.int64()}
    for name in FIELDS:
        types = {table[name].type for table in tables if name in table.column_names}
        fields[name] = types.pop() if len(types) == 1 else pa.string()
    return pa.schema(fields)


def _conform(table: Any, file: int, schema: Any) -> Any:
    table = table.append_column("file", pa.repeat(pa.scalar(file, pa.int32()), len(table)))
    columns = [
        table[field.name] if field.name in table.column_names else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, names=schema.names).cast(schema)


def _batches(file: int, tables: Iterator[Any], schema: Any) -> Iterator[tuple[float, Any]]:
    for table in tables:  # placed by the median, which one wild stamp does not move
        yield float(np.median(table["receipt_ns"])), _conform(table, file, schema)


def merge_by_time(files: list[TickFile]) -> tuple[Any, Iterator[Any]]:
    """Return the schema, and tables in time order. A tie goes to the earlier file, then row."""
    streams = [iter(file) for file in files]
    firsts = [next(stream, None) for stream in streams]
    schema = _common_schema([table for table in firsts if table is not None])
    batches = [
        _batches(index, chain([first], stream), schema)
        for index, (first, stream) in enumerate(zip(firsts, streams, strict=True))
        if first is not None
    ]
    horizon = max(LEAST_HORIZON, HORIZON_PER_FILE * len(files))
    return schema, _sort(heapq.merge(*batches, key=lambda batch: batch[0]), horizon)


def _sort(batches: Iterator[tuple[float, Any]], horizon: int) -> Iterator[Any]:
    order = [(name, "ascending") for name in ("receipt_ns", "file", "position")]
    pool: list[Any] = []
    for _, table in batches:
        pool.append(table)
        if sum(map(len, pool)) >= 2 * horizon:
            rows = pa.concat_tables(pool).sort_by(order)
            yield rows[:-horizon]
            pool = [rows[-horizon:]]
    if pool:
        yield pa.concat_tables(pool).sort_by(order)
