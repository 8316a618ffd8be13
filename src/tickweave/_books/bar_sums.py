"""Sums trades into bars, exactly.

A part is a row that sums some of one bar's trades. A bar is named by the number of its interval and
by its instrument's key. Each trade starts as a part of its own, and so does each doubt.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._tables.repeats import is_among

TRADE_COLUMNS = ["ts_event", "symbol", "venue", "price", "size", "side"]

_INT, _WIDE = pa.int64(), pa.decimal256(76, 0)
_BAR = ["interval", "key"]
_IN_ORDER = [(name, "ascending") for name in _BAR]

# Each column's type, and how the parts of one bar are merged in the order of their first trades.
_COLUMNS = {
    "first_ns": (_INT, "min"),
    "last_ns": (_INT, "max"),
    "open": (_INT, "first"),
    "high": (_INT, "max"),
    "low": (_INT, "min"),
    "volume": (pa.decimal128(38, 0), "sum"),
    "notional": (_WIDE, "sum"),
    "trades": (_INT, "sum"),
    "net_bought": (pa.float64(), "sum"),  # what aggressors bought, less what they sold
    "in_doubt": (pa.bool_(), "any"),
}
PARTS = pa.schema(
    dict.fromkeys([*_BAR, "close"], _INT) | {name: kind for name, (kind, _) in _COLUMNS.items()}
)


def _make_parts(columns: dict[str, Any]) -> Any:
    count = len(columns["key"])
    arrays = [columns.get(field.name, pa.nulls(count, field.type)) for field in PARTS]
    return pa.table(arrays, schema=PARTS)


def parts_of_trades(trades: Any, intervals: NDArray[np.int64], keys: NDArray[np.int64]) -> Any:
    price, size = (trades[name].cast(pa.decimal256(19, 0)) for name in ("price", "size"))
    buys, sells = (np.array(is_among(trades["side"], [side]), float) for side in ("buy", "sell"))
    return _make_parts(
        dict.fromkeys(("open", "high", "low", "close"), trades["price"])
        | dict.fromkeys(("first_ns", "last_ns"), trades["ts_event"])
        | {
            "interval": intervals,
            "key": keys,
            "volume": trades["size"].cast(PARTS.field("volume").type),
            "notional": pc.multiply(price, size).cast(_WIDE),
            "trades": np.ones(len(keys), np.int64),
            "net_bought": (buys - sells) * trades["size"].to_numpy(),
        }
    )


def parts_in_doubt(intervals: NDArray[np.int64], keys: NDArray[np.int64]) -> Any:
    return _make_parts({"interval": intervals, "key": keys, "in_doubt": pa.repeat(True, len(keys))})


def merge_parts(tables: list[Any]) -> Any:
    """Return one part for each bar, in order. Trades of one time keep the order given."""

    def merge(order: str, merges: dict[str, str]) -> Any:
        groups = parts.select([*_BAR, *merges]).take(pc.sort_indices(parts[order]))
        merged = groups.group_by(_BAR, use_threads=False).aggregate(list(merges.items()))
        merged = merged.select([*_BAR, *(f"{name}_{how}" for name, how in merges.items())])
        return merged.rename_columns([*_BAR, *merges]).sort_by(_IN_ORDER)

    parts = pa.concat_tables(tables)
    bars = merge("first_ns", {name: how for name, (_, how) in _COLUMNS.items()})
    return bars.add_column(len(_BAR), "close", merge("last_ns", {"close": "last"})["close"])


class OpenBars:
    """Holds the parts of the bars that may still get trades."""

    def __init__(self) -> None:
        self._tables, self._added = [PARTS.empty_table()], 0

    def add(self, parts: Any) -> None:
        """What is held is merged with what is new only once the new part is as long."""
        self._tables.append(merge_parts([parts]))
        self._added += len(self._tables[-1])
        if self._added >= len(self._tables[0]):
            self._tables, self._added = [merge_parts(self._tables)], 0

    def take_before(self, interval: int) -> Any:
        """Remove the bars of all earlier intervals, and return them in order."""
        counts = [np.searchsorted(each["interval"].to_numpy(), interval) for each in self._tables]
        taken = [each[:count] for each, count in zip(self._tables, counts, strict=True)]
        self._tables = [each[count:] for each, count in zip(self._tables, counts, strict=True)]
        return merge_parts(taken)
