"""Prepares columns of trades for the core."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._columns import Column, checked_array, count_rows, describe
from .._core import TRADE_COLUMNS, TradeColumns, VwapCore


def _each_row(convert: Callable[[Any], int], rows: Iterable[Any]) -> NDArray[np.uint8]:
    converted = bytearray()
    try:
        for value in rows:
            converted.append(convert(value))
    except (TypeError, ValueError) as error:
        located = type(error)(f"row {len(converted)}: {error}")
        located.row = len(converted)  # type: ignore[union-attr]
        raise located from None
    return np.frombuffer(converted, np.uint8)


def _as_arrow(name: str, values: Any) -> Any:
    """One Arrow array, if that is what holds the values; otherwise None."""
    if hasattr(values, "__arrow_c_stream__") and not isinstance(
        getattr(values, "dtype", None), np.dtype
    ):
        import pyarrow

        values = pyarrow.chunked_array(values)
    pa = sys.modules.get("pyarrow")  # whoever has an Arrow array has loaded it
    is_arrow = pa and isinstance(values, pa.Array | pa.ChunkedArray)
    return checked_array(pa, name, values) if is_arrow else None


def _each_distinct(convert: Callable[[Any], int], array: Any, null: int) -> NDArray[np.uint8]:
    coded = array.dictionary_encode()
    names = coded.dictionary.to_pylist()
    codes: NDArray[np.int32] = coded.indices.cast("int32").fill_null(len(names)).to_numpy()
    table = np.full(len(names) + 1, null, np.uint8)
    for code in np.flatnonzero(np.bincount(codes)[: len(names)]):
        table[code] = convert(names[code])
    return table.take(codes)


def _read_venues(core: VwapCore, venue: Any) -> int | NDArray[np.uint8]:
    column = describe("venue", venue)
    if column.rows is None:
        return core._venue(venue)
    if (array := _as_arrow("venue", column.rows)) is not None:
        return _each_distinct(core._venue, array, 0)
    return _each_row(core._venue, column.rows)


def _read_exclusions(core: VwapCore, conditions: Any) -> NDArray[np.uint8] | None:
    """Each row's conditions are a list of names. An empty tuple means none, as in `add`."""
    if conditions is None or (isinstance(conditions, tuple) and not conditions):
        return None
    if isinstance(conditions, str | bytes) or not hasattr(conditions, "__len__"):
        raise TypeError(f"conditions must hold a list of names for each row, not {conditions!r}")
    if (array := _as_arrow("conditions", conditions)) is None:
        return _each_row(core._excludes, conditions)
    if not hasattr(array, "value_lengths"):
        return _each_row(core._excludes, array.to_pylist())
    hits = _each_distinct(lambda name: core._excludes([name]), array.flatten(), 0)
    is_excluded = np.zeros(len(array), np.uint8)
    if hits.any():
        ends = np.cumsum(array.value_lengths().fill_null(0).to_numpy())
        is_excluded[np.searchsorted(ends, np.flatnonzero(hits), "right")] = 1
    return is_excluded


def prepare(
    core: VwapCore,
    values: Sequence[Any],
    venue: Any,
    conditions: Any,
    actions: NDArray[np.uint8] | None = None,
) -> tuple[TradeColumns, int]:
    """Check `values`, given in the order of TRADE_COLUMNS. Return the batch and its length."""
    columns = list(map(describe, TRADE_COLUMNS, values))
    venues, is_excluded = _read_venues(core, venue), _read_exclusions(core, conditions)
    others = [
        Column("uint8", each, each if isinstance(each, np.ndarray) else None)
        for each in (venues, is_excluded, actions)
    ]
    count = count_rows([*TRADE_COLUMNS, "venue", "conditions", "action"], columns + others)
    if count is None:
        raise TypeError("add_batch needs at least one column; use add for a single trade")
    scratch = np.empty(count, np.uint32)
    return TradeColumns(core, columns, scratch, venues, is_excluded, actions), count
