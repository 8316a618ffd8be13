"""Chooses how each column of a table is stored, and encodes a batch as one row group."""

from functools import lru_cache
from typing import Any

import pyarrow as pa

from .._io.parquet_chunks import Chunk, encode_chunks
from .._tables.schemas import SCHEMAS, is_price, is_size

_RISING = ("ts_event", "ts_recv", "ts_proc", "seq", "order_id", "priority")
_WITH_STATISTICS = ("ts_event", "ts_recv", "seq", "symbol", "channel")

# pyarrow works out a text column's statistics afresh for each step of so many rows.
_STEP_ROWS = 32_768

# A column's name, and the value that it has in every row of a batch.
_Constant = tuple[str, int | str | None]


def _has_few_values(table: str, field: Any) -> bool:
    """A dictionary of prices or sizes makes a book smaller, and leaves zstd less to compress."""
    is_amount = is_price(field.name) or is_size(field.name)
    return bool(pa.types.is_dictionary(field.type)) or (table == "book" and is_amount)


def _is_stored_as_deltas(field: Any) -> bool:
    is_narrow = pa.types.is_integer(field.type) and field.type.bit_width < 64
    return field.name in _RISING or (is_narrow and field.name != "flags")


@lru_cache(len(SCHEMAS))
def parquet_settings(table: str) -> dict[str, Any]:
    """BYTE_STREAM_SPLIT would be faster still, but many readers cannot take it for integers."""
    schema = SCHEMAS[table]
    return {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [each.name for each in schema if _has_few_values(table, each)],
        "column_encoding": {
            each.name: "DELTA_BINARY_PACKED" for each in schema if _is_stored_as_deltas(each)
        },
        "write_statistics": [name for name in schema.names if name in _WITH_STATISTICS],
        "write_batch_size": _STEP_ROWS,
        "write_page_checksum": True,
        "store_schema": False,  # so that every reader sees text as plain text
    }


def _is_constant(column: Any) -> bool:
    values = column.indices if pa.types.is_dictionary(column.type) else column
    if values.null_count or not pa.types.is_integer(values.type):
        return bool(values.null_count == len(values))
    return bool(values[1:].equals(values[:-1]))


def _repeat(value: int | str | None, kind: Any, count: int) -> Any:
    return pa.nulls(count, kind) if value is None else pa.repeat(pa.scalar(value, kind), count)


@lru_cache(32)
def _encode_constants(table: str, count: int, constants: tuple[_Constant, ...]) -> dict[str, Chunk]:
    """About half the columns of a batch are null or constant, and the same in the next batch.

    Their statistics cost nothing, and spare a reader from decoding them.
    """
    schema = SCHEMAS[table]
    columns = {name: _repeat(value, schema.field(name).type, count) for name, value in constants}
    settings = parquet_settings(table) | {"write_statistics": True}
    return encode_chunks(pa.record_batch(columns), settings)


def encode_row_group(table: str, rows: Any) -> dict[str, Chunk]:
    """Any thread may call this. The result depends only on the batch, which must have a row."""
    if not rows.schema.equals(SCHEMAS[table]):
        raise ValueError(f"these are not the columns of {table}: {rows.schema}")
    columns = dict(zip(rows.schema.names, rows.columns, strict=True))
    constants = {name: each[0].as_py() for name, each in columns.items() if _is_constant(each)}
    chunks: dict[str, Chunk] = {}
    if constants:
        chunks |= _encode_constants(table, len(rows), tuple(constants.items()))
    if varied := [name for name in columns if name not in constants]:
        chunks |= encode_chunks(rows.select(varied), parquet_settings(table))
    return chunks
