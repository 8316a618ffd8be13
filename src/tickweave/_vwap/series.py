"""Writes every symbol's figures at the end of each interval, as Parquet."""

from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .replay import Replay

GROUP_ROWS = 131_072

# The layout of tw_vwap_figure.
_FIGURE = np.dtype([("low", "u8"), ("high", "i8"), ("volume", "i8"), ("complete", "?")], align=True)
_NOTIONAL = pa.decimal128(38, 0)
_OF_FIGURE = {
    "price": pa.float64(),
    "notional": _NOTIONAL,
    "volume": pa.int64(),
    "complete": pa.bool_(),
}


def _schema(windows: tuple[int, ...]) -> Any:
    figures = ["since_open", *(f"rolling_{seconds}s" for seconds in windows)]
    return pa.schema(
        {
            "feed": pa.string(),
            "date": pa.date32(),
            "ts_end": pa.int64(),
            "symbol": pa.string(),
            **{f"{each}_{name}": kind for each in figures for name, kind in _OF_FIGURE.items()},
            "display_factor": pa.float64(),
            "unscaled": pa.bool_(),
            "price_decimals": pa.int8(),
            "size_decimals": pa.int8(),
            "venue": pa.string(),
            "gaps_checked": pa.bool_(),
        }
    )


def _figure_columns(figures: Any, divisors: Any) -> list[Any]:
    low, high, volume = figures["low"].view("i8"), figures["high"], figures["volume"]
    notional = (high + (low < 0)) * 2.0**64 + low
    halves = pa.py_buffer(np.column_stack([low, high]))
    return [
        pa.array(notional / np.maximum(volume, 1) / divisors, mask=volume == 0),
        pa.Array.from_buffers(_NOTIONAL, len(figures), [None, halves]),
        pa.array(volume),
        pa.array(figures["complete"]),
    ]


class SeriesWriter:
    def __init__(self, file: BinaryIO, windows: tuple[int, ...]) -> None:
        self._schema = _schema(windows)
        self._writer = pq.ParquetWriter(file, self._schema, compression="zstd")

    def _write(self, replay: Replay, readings: list[tuple[Any, ...]]) -> None:
        day, instruments = replay.day, [each for _, each in replay.list_instruments()]
        names = [each.symbol for each in instruments]
        venues = [
            own[0] if len(own) == 1 else None
            for own in map(replay.instruments.venues_of, instruments)
        ]
        ends, numbers, *figures = map(np.concatenate, zip(*readings, strict=True))
        factors = pa.array([replay.factors.get(name) for name in names], pa.float64()).take(numbers)
        divisors = 10.0**day.price_decimals / factors.fill_null(1).to_numpy()

        def repeated(name: str) -> Any:
            return pa.repeat(
                pa.scalar(getattr(day, name), self._schema.field(name).type), len(ends)
            )

        columns = [
            *map(repeated, ("feed", "date")),
            pa.array(ends),
            pa.array(names, pa.string()).take(numbers),
            *(column for each in figures for column in _figure_columns(each, divisors)),
            factors,
            pa.array(np.asarray(factors.is_null()) & day.venue.defines_instruments),
            *map(repeated, ("price_decimals", "size_decimals")),
            pa.array(venues, pa.string()).take(numbers),
            repeated("gaps_checked"),
        ]
        self._writer.write_batch(pa.record_batch(columns, schema=self._schema))

    def write_day(self, replay: Replay, interval_ns: int) -> None:
        """A symbol has a row wherever one of its figures has volume."""
        readings, count = [], 0
        windows = [None, *range(len(replay.windows))]
        for end_ns in replay.run(interval_ns):
            figures = [np.frombuffer(replay.core._read_all(each), _FIGURE) for each in windows]
            numbers = np.flatnonzero(np.any([each["volume"] for each in figures], axis=0))
            if len(numbers):
                ends = np.full(len(numbers), end_ns)
                readings.append((ends, numbers, *(each[numbers] for each in figures)))
                count += len(numbers) + 64  # what a reading costs besides its rows
            if count >= GROUP_ROWS:
                self._write(replay, readings)
                readings, count = [], 0
        if readings:
            self._write(replay, readings)

    def close(self) -> None:
        self._writer.close()
