"""What `read_books` and `read_bars` share: their units, and the making of their reader."""

import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from .._config import File
from .._errors import InputError
from .._files.options import Options
from .._store.manifest import read_manifest
from .._store.reading import choose_partitions
from .._tables.numbers import Units
from .._tables.selection import Selection, format_time, list_symbols

Batches = Generator[Any, None, None]


class NothingFoundError(InputError):
    """The input is sound, but has no row of the kind that is asked for."""


def choose_units(numbers: str, paths: list[File], options: Options, size_decimals: int) -> Units:
    """The partitions of a store may differ in scale, and one type must hold them all."""
    if not Path(paths[0]).is_dir():
        return Units(numbers, options.price_decimals, size_decimals)
    days = list(map(read_manifest, choose_partitions(paths[0], None, options.date)))
    return Units(
        numbers, max(day.price_decimals for day in days), max(day.size_decimals for day in days)
    )


def scale_columns(price_decimals: Any, size_decimals: Any, factors: Any) -> dict[str, Any]:
    """Return the columns that go with fixed numbers."""
    return {
        "display_factor": factors,
        "price_decimals": price_decimals.cast(pa.int8()),
        "size_decimals": size_decimals.cast(pa.int8()),
    }


def describe_selection(
    selection: Selection, times_ns: Sequence[int], *, shows_times: bool = False
) -> str:
    """Return the words that follow "the input has no trades". `times_ns` are of its events."""
    words = "" if selection.symbols is None else f" of {list_symbols(selection.symbols)}"
    if (selection.has_times or shows_times) and times_ns:
        first, last = format_time(min(times_ns)), format_time(max(times_ns))
        words += f" in this time range (its events run from {first} to {last})"
    return words


def _warn_of_unscaled(batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        if batch["is_unscaled"].true_count and "display_factor" not in batch.schema.names:
            warnings.warn(
                "rows with is_unscaled hold the wire price, since no definition gave their display "
                "factor; see --definitions",
                stacklevel=2,
            )
            yield batch
            break
        yield batch
    yield from batches


def as_reader(batches: Batches) -> Any:
    """Make the first batch at once, so that most bad inputs raise in the caller's own call."""

    def read() -> Iterator[Any]:
        with closing(batches):
            yield from _warn_of_unscaled(batches)

    every = read()
    first = next(every)
    return pa.RecordBatchReader.from_batches(first.schema, chain([first], every))
