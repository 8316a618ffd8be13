"""Which field of the C record fills each column, and how its buffers become an Arrow array."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .._core import row_layout

FIELDS, NAMES = row_layout()

# In the order of tw_row_kind.
KINDS = ("trades", "quotes", "book", "status", "reference", "gap", "touch", "extent")

_LETTERS = [chr(n) if 32 < n < 127 else f"0x{n:02x}" for n in range(256)]
_TEMPLATES = [*(f"0x{n:02x}" for n in range(256)), *map(str, range(255)), "255 or more"]

_NULL, _NULL_COUNT, _NULL_CODE, _NO_SYMBOL = 1 << 63, 1 << 31, 0xFF, 0xFFFFFFFF
_UNSIGNED = {1: pa.uint8(), 2: pa.uint16(), 4: pa.uint32(), 8: pa.uint64()}
_CROSSES = {"O": "opening_cross", "C": "closing_cross", "H": "halt_cross", "I": "intraday_cross"}


def message_types(protocol: str) -> list[str]:
    """No dictionary may hold a value twice: pyarrow would write stray memory after it."""
    return _TEMPLATES if protocol == "mdp3" else _LETTERS


class Source(NamedTuple):
    """`convert` takes the field as unsigned integers. Without one, the buffer is the column."""

    field: str
    null: int | None = None
    convert: Callable[[Any], Any] | None = None


def _by_distinct(raw: Any, read: Callable[[int], Any], kind: Any) -> tuple[Any, Any]:
    coded = raw.dictionary_encode()
    return coded.indices, pa.array(map(read, coded.dictionary.to_pylist()), kind)


def _text(raw: Any) -> Any:
    def read(word: int) -> str | None:
        return word.to_bytes(8, "little").rstrip(b"\0 ").decode("ascii", "backslashreplace") or None

    indices, texts = _by_distinct(raw, read, pa.string())
    coded = texts.dictionary_encode()  # two paddings of one text are one value
    return coded.take(indices)


def _conditions(raw: Any) -> Any:
    def read(mask: int) -> list[str]:
        names = [name for bit, name in enumerate(NAMES["conditions"]) if mask >> bit & 1]
        letter = _LETTERS[mask >> 16]
        return [*names, _CROSSES.get(letter, f"cross_{letter}")] if mask >> 16 else names

    indices, lists = _by_distinct(raw, read, pa.list_(pa.string()))
    return lists.take(indices)


def _nullable(**fields: str) -> dict[str, Source]:
    return {column: Source(field, _NULL) for column, field in fields.items()}


_COMMON = {
    **_nullable(
        ts_event="ts_event", ts_recv="ts_recv", ts_proc="ts_proc", price="price", size="size"
    ),
    **{
        name: Source(name)
        for name in ("channel", "session", "seq", "seq_index", "flags", "message_type", "event")
    },
    **{name: Source(name, 0) for name in ("rpt_seq", "instrument_id", "display_factor")},
    **{name: Source(name, _NULL_CODE) for name in ("action", "side", "level")},
    "symbol": Source("symbol", _NO_SYMBOL),
}
_OWN = {
    "trades": {
        "trade_id": Source("trade.id", 0, lambda raw: pc.cast(raw, pa.string())),
        "conditions": Source("trade.conditions", None, _conditions),
        "order_id": Source("trade.order_id", 0),
        "order_count": Source("trade.order_count", _NULL_COUNT),
    },
    "quotes": {
        **_nullable(
            bid_price="price",
            bid_size="size",
            ask_price="quote.ask_price",
            ask_size="quote.ask_size",
        ),
        "conditions": Source("quote.conditions", None, _conditions),
    },
    "book": {
        **{
            name: Source(f"book.{name}", 0)
            for name in ("order_id", "previous_order_id", "priority")
        },
        "order_count": Source("book.order_count", _NULL_COUNT),
        "attribution": Source("book.attribution", 0, _text),
    },
    "status": {
        **{
            name: Source(f"status.{name}", _NULL)
            for name in ("high_price", "low_price", "other_price", "other_size")
        },
        **{name: Source(f"status.{name}", 0, _text) for name in ("code", "reason")},
    },
    "reference": {
        **_nullable(
            round_lot="size",
            tick_size="price",
            previous_close="price",
            strike_price="reference.strike",
        ),
        **{
            name: Source(f"reference.{name}", 0, _text)
            for name in ("security_type", "attributes", "currency")
        },
        "security_group": Source("reference.group", 0, _text),
        "maturity": Source("reference.maturity", 0),
    },
}
SPANS = {
    **{
        name: _COMMON[name]
        for name in ("channel", "session", "symbol", "seq", "size", "ts_event", "ts_recv")
    },
    **{name: Source(f"span.{name}") for name in ("last", "missing", "silent", "day")},
    "ts_event_end": Source("span.ts_event_end", _NULL),
}

# Columns that a protocol never fills are not read from its rows at all.
_NOT_CME = {"rpt_seq", "display_factor", "level", "order_count", "priority", "tick_size"}
_NEVER_FILLED = {
    "mdp3": {"previous_order_id", "attribution", "previous_close"},
    "iex-tp": _NOT_CME | {"instrument_id", "order_id", "previous_order_id", "attribution"},
    "moldudp64": _NOT_CME | {"previous_close"},
    "itch": _NOT_CME | {"previous_close", "ts_recv", "ts_proc"},
}


@cache
def sources(table: str, protocol: str, columns: tuple[str, ...]) -> dict[str, Source]:
    known = _COMMON | _OWN[table]
    return {n: known[n] for n in columns if n in known and n not in _NEVER_FILLED[protocol]}


def allocate(source: Source, capacity: int) -> tuple[int, int, int, Any, Any]:
    """A column as the core wants it."""
    offset, width = FIELDS[source.field]
    validity = None if source.null is None else pa.allocate_buffer(capacity // 8)
    return offset, width, source.null or 0, pa.allocate_buffer(capacity * width), validity


def to_array(
    source: Source, column: tuple[Any, ...], count: int, kind: Any = None, dictionary: Any = None
) -> Any:
    """With no `kind`, the field comes as unsigned integers."""
    _, width, _, values, validity = column
    if dictionary is not None:
        return pa.DictionaryArray.from_buffers(kind, count, [validity, values], dictionary)
    if kind is not None and source.convert is None:
        return pa.Array.from_buffers(kind, count, [validity, values])
    raw = pa.Array.from_buffers(_UNSIGNED[width], count, [validity, values])
    return source.convert(raw) if source.convert else raw
