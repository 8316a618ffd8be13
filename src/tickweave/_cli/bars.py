"""tickweave bars."""

from argparse import ArgumentParser, Namespace
from typing import Any

from .._books.bars import BarReading
from .._books.readers import as_reader
from .._books.spans import read_span
from .._reports.wording import count
from . import tables
from .options import decoding_options
from .terminal import progress_display

_PRICES = ("open", "high", "low", "close")
_MORE_DECIMALS_IN_VWAP = 2


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--interval", metavar="SPAN", default="1m", help="as 100ms, 1s, 1m (the default), 1h or 1d"
    )
    tables.add_table_options(parser, "a bar is incomplete")


def _cells(rows: Any) -> list[tuple[str, ...]]:
    prices, volumes = [rows[name].to_pylist() for name in _PRICES], rows["volume"].to_pylist()
    decimals = tables.count_decimals(prices)
    columns = (
        tables.time_cells(rows["ts_event"]),
        *zip(*tables.name_cells(rows), strict=True),
        *(tables.number_cells(each, decimals) for each in prices),
        tables.number_cells(volumes, tables.count_decimals([volumes])),
        tables.number_cells(rows["vwap"].to_pylist(), decimals + _MORE_DECIMALS_IN_VWAP),
        tables.number_cells(rows["trades"].to_pylist()),
        ["" if each else "incomplete" for each in rows["complete"].to_pylist()],
    )
    headings = "start, UTC", "symbol", "venue", *_PRICES, "volume", "vwap", "trades", ""
    return [headings, *zip(*columns, strict=True)]


def run(options: Namespace) -> int:
    interval_ns, numbers = read_span("--interval", options.interval), tables.choose_numbers(options)
    selection = tables.read_selection(options)
    reading = BarReading(options.inputs, decoding_options(options), selection, interval_ns)
    with tables.saying_warnings(), progress_display() as progress:
        reader = as_reader(reading.read(numbers, progress))
        total, complete = tables.output_rows(reader, options, _cells, "complete")
    print(f"{count(total, 'bar')}, {total - complete:,} incomplete")
    if not reading.gaps_checked:
        print("lost messages: not checked, since this source has no sequence numbers")
    return int(options.fail_on_gap and complete < total)
