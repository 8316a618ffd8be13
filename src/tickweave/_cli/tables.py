"""What `tickweave books` and `tickweave bars` share: their options and their output."""

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import InputError
from .._io.output import format_suffix, refuse_to_replace, replacing
from .._io.table_output import table_writer
from .._printable import printable
from .._tables.numbers import NUMBERS
from .._tables.selection import Selection
from .options import add_decoding_options, add_overwrite_option, check_apart_from_inputs
from .render import format_table
from .terminal import say

PAGE_ROWS = 1000  # the headings are printed again after so many
GROUP_ROWS = 131_072

# Takes some rows, and returns the headings and then the lines, as cells.
Cells = Callable[[Any], list[tuple[str, ...]]]


def add_table_options(parser: ArgumentParser, fails_if: str) -> None:
    add = parser.add_argument
    add("--out", metavar="FILE", type=Path, help="write FILE.parquet or FILE.csv")
    add("--numbers", metavar="FORM", help=f"in that file: {', '.join(NUMBERS)} (default float)")
    add_reading_options(parser, fails_if)


def add_reading_options(parser: ArgumentParser, fails_if: str) -> None:
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="+", help="a store's folder, or files that load reads")
    add("--symbols", metavar="A,B", action="append", help="only these symbols; repeatable")
    add("--start", metavar="TIME", help="from this event time, as 2024-05-08T13:30:00Z")
    add("--end", metavar="TIME", help="before this event time")
    add_overwrite_option(parser)
    add("--date", metavar="YYYY-MM-DD", help="only this date of a store; for files, as in load")
    add("--fail-on-gap", action="store_true", help=f"exit with status 1 if {fails_if}")
    add_decoding_options(parser)


def read_selection(options: Namespace) -> Selection:
    lists = options.symbols
    symbols = lists and [name.strip() for text in lists for name in text.split(",") if name.strip()]
    return Selection.of(symbols, options.start, options.end)


def check_output(flag: str, path: Path, options: Namespace) -> None:
    """Refuse before the input is read, since that may take long."""
    check_apart_from_inputs(flag, path, options.inputs)
    if not options.overwrite:
        refuse_to_replace(path)


def choose_numbers(options: Namespace) -> str:
    """Also check --out. A printed table has exact numbers."""
    if not options.out:
        if options.numbers:
            raise InputError("--numbers needs --out")
        return "decimal"
    if format_suffix(options.out) != ".csv" and options.out.suffix != ".parquet":
        raise InputError(f"--out: {options.out} must end in .parquet or .csv")
    check_output("--out", options.out, options)
    return str(options.numbers or "float")


@contextmanager
def saying_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for text in dict.fromkeys(str(each.message) for each in caught):
        say("warning", text)


def time_cells(times: Any) -> list[str]:
    """Show as many digits of a second as any of these times needs."""
    values = times.to_numpy()
    unit = next(
        each for each in ("s", "ms", "us", "ns") if (values.astype(f"M8[{each}]") == values).all()
    )
    return [text.replace("T", " ") for text in np.datetime_as_string(values, unit)]  # type: ignore[call-overload]


def name_cells(rows: Any) -> list[tuple[str, str]]:
    names = zip(rows["symbol"].to_pylist(), rows["venue"].to_pylist(), strict=True)
    return [(printable(symbol), printable(venue or "-")) for symbol, venue in names]


def count_decimals(columns: Iterable[list[Decimal | None]]) -> int:
    """Return how many decimals show every one of these values exactly."""
    values = {value for column in columns for value in column if value is not None}
    return max((len(f"{each:f}".partition(".")[2].rstrip("0")) for each in values), default=0)


def number_cells(values: list[Any], decimals: int = 0) -> list[str]:
    return ["-" if value is None else f"{value:,.{decimals}f}" for value in values]


def _write(reader: Iterator[Any], schema: Any, options: Namespace) -> None:
    with (
        replacing(options.out, overwrite=options.overwrite) as file,
        table_writer(file, schema, options.out.suffix == ".parquet") as write,
    ):
        waiting: list[Any] = []
        for batch in reader:
            waiting.append(batch)
            if sum(map(len, waiting)) >= GROUP_ROWS or len(waiting) >= 8:
                write(pa.Table.from_batches(waiting))
                waiting = []
        if waiting:
            write(pa.Table.from_batches(waiting))


def output_rows(reader: Any, options: Namespace, cells: Cells, flag: str) -> tuple[int, int]:
    """Print the rows, or write them to --out. Count them all, and those that have `flag`."""
    total = flagged = 0

    def count() -> Iterator[Any]:
        nonlocal total, flagged
        for batch in reader:
            total, flagged = total + len(batch), flagged + batch[flag].true_count
            yield batch

    with reader:
        if options.out:
            _write(count(), reader.schema, options)
            return total, flagged
        for batch in count():
            for start in range(0, len(batch), PAGE_ROWS):
                print(
                    "\n".join(
                        map(str.rstrip, format_table(cells(batch[start : start + PAGE_ROWS])))
                    )
                )
    return total, flagged
