"""read_bars: open, high, low, close, volume and VWAP for each interval."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._config import File, choose
from .._config.arguments import checked
from .._errors import InputError
from .._files.options import Options
from .._io.inputs import Progress, as_paths
from .._tables.numbers import NUMBERS, Units
from .._tables.selection import Selection, Time, list_symbols
from .._vwap.days import open_days
from .day_bars import DayBars, is_selected, session_times
from .readers import (
    Batches,
    NothingFoundError,
    as_reader,
    choose_units,
    describe_selection,
    scale_columns,
)
from .spans import Span, read_span

LEAST_BATCH_ROWS = 16_384

# These hold the sums of any day, and leave room in a decimal256 for the digits of their quotient.
_NOTIONAL, _VOLUME, _MEAN = pa.decimal256(48, 0), pa.decimal256(27, 0), pa.decimal256(39, 20)
_HALF_UP = "half_towards_infinity"


def _sums_in_units(bars: Any, day: DayBars, units: Units, factors: Any) -> tuple[Any, Any]:
    """Return the volume and the VWAP. The sums may not fit 64 bits, so they have their own way."""
    price_decimals, size_decimals = day.day.price_decimals, day.day.size_decimals
    volume, notional = bars["volume"].fill_null(0), bars["notional"]
    if units.numbers == "float":
        floats = volume.cast(pa.float64())
        mean = pc.divide(notional.cast(pa.float64()), floats)
        return units.sizes(size_decimals)(floats), units.prices(price_decimals, factors)(mean)
    mean = pc.divide(notional.cast(_NOTIONAL), volume.cast(_VOLUME))
    if units.numbers == "fixed":
        if (pc.max(volume).as_py() or 0) >= 2**63:
            raise InputError(
                f"{day.day.date}: a bar's volume is over 2**63 - 1; lower --size-decimals, or ask "
                "for decimal numbers"
            )
        return volume.cast(pa.int64()), pc.round(mean, 0, _HALF_UP).cast(pa.int64())
    coded = factors.fill_null(1).dictionary_encode()
    exact = [Decimal(f"{each:.9f}").scaleb(-price_decimals) for each in coded.dictionary.tolist()]
    scales = pa.array(exact, pa.decimal256(36, 27)).take(coded.indices)
    shown = pc.multiply(mean.cast(_MEAN, safe=False), scales)
    return (
        volume.view(pa.decimal128(38, size_decimals)).cast(units.size_type),
        pc.round(shown, units.price_type.scale, _HALF_UP).cast(units.price_type),
    )


def _read_day(day: DayBars, units: Units, *, with_sides: bool) -> Iterator[Any]:
    symbols, venues = (pa.array(names, pa.string()) for names in (day.symbols, day.venues))
    known = {
        row["symbol"]: row["display_factor"] for row in day.day.definitions if row["display_factor"]
    }
    own_factors = pa.array([known.get(name) for name in day.symbols], pa.float64())
    for table in filter(len, day.read()):
        (bars,) = table.combine_chunks().to_batches()
        keys, count = bars["key"], len(bars)
        factors = own_factors.take(keys)
        prices = units.prices(day.day.price_decimals, factors)
        volume, vwap = _sums_in_units(bars, day, units, factors)
        columns = {
            "ts_event": units.times(pa.array(day.start_times(bars["interval"].to_numpy()))),
            "symbol": symbols.take(keys),
            "venue": venues.take(keys),
            **{name: prices(bars[name]) for name in ("open", "high", "low", "close")},
            "volume": volume,
            "vwap": vwap,
            "trades": bars["trades"].fill_null(0),
            "complete": day.is_complete(bars),
            "is_unscaled": np.array(factors.is_null(), bool) & day.day.venue.defines_instruments,
        }
        if units.numbers == "fixed":
            columns |= scale_columns(
                pa.repeat(day.day.price_decimals, count),
                pa.repeat(day.day.size_decimals, count),
                factors,
            )
        if with_sides:
            columns["net_bought"] = pc.divide(bars["net_bought"], 10.0**day.day.size_decimals)
        yield pa.record_batch(columns)


class BarReading:
    """One reading of bars. `gaps_checked` turns false if a day has no sequence numbers.

    `with_sides` adds the column `net_bought`: what aggressors bought, less what they sold.
    """

    def __init__(
        self,
        paths: list[File],
        options: Options,
        selection: Selection,
        interval_ns: int,
        *,
        with_sides: bool = False,
    ) -> None:
        self._with_sides = with_sides
        self._paths, self._options = paths, options
        self._selection, self._interval_ns = selection, interval_ns
        self._known, self._traded, self._times = set[str](), set[str](), list[int]()
        self._ids = set[str]()
        self.gaps_checked = True

    def _read_days(self, numbers: str, progress: Progress | None) -> Iterator[Any]:
        selection, notes, units = self._selection, list[str](), None
        with closing(open_days(self._paths, self._options, None, progress, notes)) as days:
            for day in days:
                self._known |= {row["symbol"] for row in day.definitions} - {None}
                times = session_times(day)
                if is_selected(day, selection):
                    bars = DayBars(day, self._interval_ns, selection)
                    self._known |= bars.known
                    self._traded |= bars.traded
                    self.gaps_checked &= day.gaps_checked
                    times = list(bars.events_ns or ())
                    units = units or choose_units(
                        numbers, self._paths, self._options, day.size_decimals
                    )
                    yield from _read_day(bars, units, with_sides=self._with_sides)
                self._times += [min(times), max(times)] if times else []
                self._ids |= {str(row["instrument_id"]) for row in day.definitions}
        for text in notes:
            warnings.warn(text, stacklevel=2)

    def _check(self, *, has_bars: bool) -> None:
        selection, times = self._selection, self._times
        if selection.symbols is not None:
            selection._replace(symbols=selection.symbols - self._ids).check_symbols(self._known)
        if times and (max(times) < selection.start_ns or selection.end_ns <= min(times)):
            raise selection.empty_range_error(min(times), max(times))
        if has_bars:
            return
        if not self._traded and not selection.has_times:
            raise NothingFoundError(
                f"the input has no trades; its symbols are {list_symbols(self._known)}"
            )
        raise NothingFoundError(
            f"the input has no trades{describe_selection(selection, times)}; "
            f"it has trades of {list_symbols(self._traded)}"
        )

    def read(self, numbers: str, progress: Progress | None) -> Batches:
        """A short result is held back until the selection has been checked."""
        waiting, count, has_bars = [], 0, False
        for batch in self._read_days(choose("numbers", numbers, NUMBERS), progress):
            waiting.append(batch)
            count, has_bars = count + len(batch), True
            if count >= LEAST_BATCH_ROWS:
                yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
                waiting, count = [], 0
        self._check(has_bars=has_bars)
        if waiting:
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()


@checked(Options)
def read_bars(
    inputs: File | Iterable[File],
    *,
    interval: Span = "1m",
    symbols: Any = None,
    start: Time | None = None,
    end: Time | None = None,
    numbers: str = "float",
    progress: Progress | None = None,
    **options: Any,
) -> Any:
    """Return OHLCV bars with their VWAP, as a pyarrow.RecordBatchReader.

    `inputs` is whatever `load` reads, with its options, or a store. A bar that is not `complete`
    may lack trades. docs/books-and-bars.md describes each column.
    """
    selection, interval_ns = Selection.of(symbols, start, end), read_span("interval", interval)
    reading = BarReading(as_paths(inputs), Options(**options), selection, interval_ns)
    return as_reader(reading.read(numbers, progress))
