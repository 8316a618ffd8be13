"""Lays out the buffers that the core's sampler fills, and makes record batches of them."""

from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from .._core import BookSampler
from .._replay.blocks import RowBlock
from .._tables.numbers import Units
from .readers import scale_columns

BATCH_BYTES = 8 << 20
SIDES = ("bid", "ask")

_LINE = 64

# The bits of each row in each buffer, in the order of tw_depth_columns and of tw_level_columns.
_OF_ROW = {
    **dict.fromkeys(("ts_event", "ts_recv", "seq", "display_factor"), 64),
    "symbol": 32,
    "channel": 16,
    "has_ts_recv": 1,
    "has_seq": 1,
    "stale": 1,
    "is_unscaled": 1,
}
_OF_LEVEL = {"px": 64, "sz": 64, "ct": 32, "has_level": 1, "has_count": 1}


def level_name(side: str, field: str, level: int) -> str:
    return f"{side}_{field}_{level:02}"


class DepthBatches:
    """All of a batch's buffers lie in one block of memory, with the null maps first."""

    def __init__(self, depth: int) -> None:
        bits = dict(_OF_ROW)
        for side in SIDES:
            for level in range(depth):
                bits |= {level_name(side, name, level): size for name, size in _OF_LEVEL.items()}
        self._capacity = max(BATCH_BYTES // sum(bits.values()) // _LINE, 1) * 8 * _LINE
        self._places: dict[str, tuple[int, int]] = {}
        self._size = 0
        for name in sorted(bits, key=lambda name: (bits[name], "has_" not in name)):
            size = self._capacity * bits[name] // 8
            self._places[name] = self._size, size
            # With an odd number of cache lines each, the columns do not compete for the same sets.
            self._size += size | _LINE
        self._offsets = np.array([self._places[name][0] for name in bits], np.int64)
        self._level_places = {}
        for level, side in product(range(depth), SIDES):
            names = [level_name(side, field, level) for field in _OF_LEVEL]
            self._level_places[tuple(names[:3])] = [self._places[name] for name in names]
        self._symbols = self._one_venue = pa.array([], pa.string())
        self._schema: Any = None
        self._memory: Any = None

    def begin(self, sampler: BookSampler) -> None:
        self._memory = pa.allocate_buffer(self._size)
        whole, first_flag = np.frombuffer(self._memory, np.uint8), self._places["stale"][0]
        whole[:first_flag] = 0xFF
        whole[first_flag : self._places["channel"][0]] = 0
        sampler.write_to(self._capacity, self._memory.address, self._offsets)

    def _array(self, kind: Any, count: int, name: str, null_map: str | None = None) -> Any:
        memory, places = self._memory, self._places
        buffers = [null_map and memory.slice(*places[null_map]), memory.slice(*places[name])]
        return pa.Array.from_buffers(kind, count, buffers)

    def _levels(self, count: int, kind: Any, prices: Any, sizes: Any) -> dict[str, Any]:
        columns, memory, counts = {}, self._memory, pa.int32()
        for (px, sz, ct), places in self._level_places.items():
            *values, has_level, has_count = (memory.slice(*place) for place in places)
            columns[px] = prices(pa.Array.from_buffers(kind, count, [has_level, values[0]]))
            columns[sz] = sizes(pa.Array.from_buffers(kind, count, [has_level, values[1]]))
            columns[ct] = pa.Array.from_buffers(counts, count, [has_count, values[2]])
        return columns

    def _name_venues(self, venues: list[str | None], channels: Any) -> Any:
        """Most inputs have one venue, whose column serves every batch."""
        if len(set(venues)) > 1:
            return pa.array(venues, pa.string()).take(channels)
        if len(self._one_venue) < len(channels):
            self._one_venue = pa.repeat(pa.scalar(venues[0], pa.string()), len(channels))
        return self._one_venue[: len(channels)]

    def _as_batch(self, columns: dict[str, Any]) -> Any:
        if self._schema is None:
            self._schema = pa.schema({name: each.type for name, each in columns.items()})
        return pa.RecordBatch.from_arrays(list(columns.values()), schema=self._schema)

    def finish(self, count: int, names: RowBlock, units: Units) -> Any:
        """The core has written floats, if those are wanted, and otherwise the feed's integers."""
        if len(self._symbols) < len(names.symbols):
            self._symbols = pa.array(list(names.symbols), pa.string())
        channels, known = self._array(pa.uint16(), count, "channel"), list(names.channels)
        columns = {
            "ts_event": self._array(units.time_type, count, "ts_event"),
            "ts_recv": self._array(units.time_type, count, "ts_recv", "has_ts_recv"),
            "symbol": self._symbols.take(self._array(pa.uint32(), count, "symbol")),
            "venue": self._name_venues([each.venue for each in known], channels),
            "seq": self._array(pa.int64(), count, "seq", "has_seq"),
            "stale": self._array(pa.bool_(), count, "stale"),
        }
        last = {"is_unscaled": self._array(pa.bool_(), count, "is_unscaled")}
        if units.numbers == "float":
            return self._as_batch(columns | self._levels(count, pa.float64(), _same, _same) | last)
        price_decimals = pa.array([each.price_decimals for each in known]).take(channels)
        size_decimals = pa.array([each.size_decimals for each in known]).take(channels)
        factors = self._array(pa.float64(), count, "display_factor").to_numpy()
        converters = units.prices(price_decimals, factors), units.sizes(size_decimals)
        if units.numbers == "fixed":
            last |= scale_columns(
                price_decimals, size_decimals, pa.array(factors, mask=factors == 0)
            )
        return self._as_batch(columns | self._levels(count, pa.int64(), *converters) | last)


def _same(column: Any) -> Any:
    return column
