"""Each table's columns, the same for every feed. docs/tables.md defines them."""

import datetime
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

BATCH_ROWS = 131_072


class Batch(NamedTuple):
    """Rows of one table and one trade date, as a pyarrow.RecordBatch."""

    table: str
    date: datetime.date
    rows: Any


# Text is dictionary-encoded in memory, and is plain text in Parquet.
_CODE, _SHORT, _NAME = (
    pa.dictionary(index, pa.string()) for index in (pa.int8(), pa.int16(), pa.int32())
)
_INT, _ID, _TEXTS = pa.int64(), pa.uint64(), pa.list_(pa.string())

_FIRST = {
    **dict.fromkeys(("ts_event", "ts_recv", "ts_proc"), _INT),
    "channel": _SHORT,
    "session": _NAME,
    "seq": _INT,
    "seq_index": pa.int32(),
    "flags": pa.int16(),
    "rpt_seq": pa.uint32(),
    "message_type": _SHORT,
    "symbol": _NAME,
    "instrument_id": pa.uint32(),
    "venue": _NAME,
}
_LAST = {"display_factor": pa.float64(), "price_decimals": pa.int8(), "size_decimals": pa.int8()}
_OWN = {
    "trades": {
        "price": _INT,
        "size": _INT,
        "side": _CODE,
        "trade_id": pa.string(),
        "conditions": _TEXTS,
        "action": _CODE,
        "order_id": _ID,
        "order_count": pa.int32(),
        "source_seq": _INT,
        "ts_consolidator": _INT,
    },
    "quotes": {
        **dict.fromkeys(("bid_price", "bid_size", "ask_price", "ask_size"), _INT),
        "conditions": _TEXTS,
    },
    "book": {
        "action": _CODE,
        "side": _CODE,
        "price": _INT,
        "size": _INT,
        "level": pa.uint8(),
        "order_count": pa.int32(),
        **dict.fromkeys(("order_id", "previous_order_id", "priority"), _ID),
        "attribution": _NAME,
    },
    "status": {
        "event": _CODE,
        "code": _NAME,
        "reason": _NAME,
        "action": _CODE,
        **dict.fromkeys(
            ("price", "size", "high_price", "low_price", "other_price", "other_size"), _INT
        ),
    },
    "reference": {
        "action": _CODE,
        **dict.fromkeys(("security_type", "security_group", "attributes", "currency"), _NAME),
        "maturity": pa.uint32(),
        **dict.fromkeys(("round_lot", "tick_size", "strike_price", "previous_close"), _INT),
    },
}
_GAPS = {
    "channel": _SHORT,
    "session": _NAME,
    **dict.fromkeys(("gap_start", "gap_end", "ts_recv", "ts_event_start", "ts_event_end"), _INT),
    "symbols": _TEXTS,
    "reason": _CODE,
    "venue": _NAME,
}

MESSAGE_TABLES = tuple(_OWN)
SCHEMAS = {name: pa.schema(_FIRST | own | _LAST) for name, own in _OWN.items()}
SCHEMAS["gaps"] = pa.schema(_GAPS)
TABLES = tuple(SCHEMAS)


def _plain_type(kind: Any) -> Any:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def plain_schema(table: str, columns: list[str]) -> Any:
    """The schema of these columns as a Parquet file gives them."""
    return pa.schema({name: _plain_type(SCHEMAS[table].field(name).type) for name in columns})


def coded_columns(table: str) -> list[str]:
    """Return the columns of text that are dictionary-encoded in memory."""
    return [each.name for each in SCHEMAS[table] if pa.types.is_dictionary(each.type)]


def is_price(column: str) -> bool:
    return column.endswith("price") or column in ("tick_size", "previous_close")


def is_size(column: str) -> bool:
    return column.endswith("size") and not is_price(column)


def as_column(values: Any, kind: Any, count: int) -> Any:
    """Make a column from an array, a list or a constant. None makes a column of nulls."""
    if values is None:
        return pa.nulls(count, kind)
    if isinstance(values, str) and pa.types.is_dictionary(kind):
        codes = pa.repeat(pa.scalar(0, kind.index_type), count)
        texts = pa.array([values][:count], pa.string())
        return pa.DictionaryArray.from_arrays(codes, texts, safe=False)
    if isinstance(values, str | int):
        values = pa.repeat(pa.scalar(values, _plain_type(kind)), count)
    elif isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    elif not isinstance(values, pa.Array):
        values = pa.array(values, _plain_type(kind))
    if pa.types.is_dictionary(kind):
        values = values.cast(pa.string()).dictionary_encode()
    return values.cast(kind)


def make_rows(table: str, count: int, columns: Mapping[str, Any]) -> Any:
    """A batch from arrays, lists or constants. A column that is not given is null."""
    schema = SCHEMAS[table]
    arrays = [as_column(columns.get(field.name), field.type, count) for field in schema]
    return pa.record_batch(arrays, schema=schema)
