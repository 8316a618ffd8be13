"""Reads an official file: each symbol's volume and last price, or DBN bars."""

from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..._config import DAY_NS, File
from ..._errors import InputError
from ..._files.vendors import databento
from ..._io import cells
from ..._io.column_files import ColumnFile
from ..._io.inputs import Input

_TITLES = {
    "symbol": ["symbol", "ticker"],
    "volume": ["volume"],
    "last": ["last", "last_price", "close"],
    "date": ["date"],
}
_BAR_NS = {
    "ohlcv-1s": 10**9,
    "ohlcv-1m": 60 * 10**9,
    "ohlcv-1h": 3600 * 10**9,
    "ohlcv-1d": DAY_NS,
}
_DATE = r"^\d{4}[-/.]?\d\d[-/.]?\d\d$"


class Figure(NamedTuple):
    """A day's or a bar's totals."""

    volume: Decimal
    last: Decimal | None


Figures = dict[tuple[Any, Any], Figure]


class Official(NamedTuple):
    """Keys are (symbol, date or None); for bars, (instrument id, start of the bar)."""

    figures: Figures
    bar_ns: int | None = None
    covers_ns: tuple[int, int] = (0, 2**63)


def _read_bars(source: Input) -> Official:
    records = [record for piece in databento.read_records(source) for record in piece]
    if source.was_cut or not records:
        raise InputError(f"{source.name}: it is cut short")
    metadata, *bars = records
    if str(metadata.schema) not in _BAR_NS:
        raise InputError(f"{source.name}: its schema is {metadata.schema}, not bars")
    figures = {
        (bar.instrument_id, bar.ts_event): Figure(
            Decimal(bar.volume), Decimal(bar.close).scaleb(-databento.DECIMALS)
        )
        for bar in bars
    }
    return Official(figures, _BAR_NS[str(metadata.schema)], (metadata.start, metadata.end or 2**63))


def _read_table(source: Input) -> Official:
    file = ColumnFile(source, _TITLES, {})
    for name in {"symbol", "volume"} - file.found.keys():
        raise InputError(f"{source.name}: no column is named {name!r}; it needs symbol and volume")

    def convert(name: str, values: Any) -> Any:
        text = values.cast(pa.string())
        if name != "last":
            cells.require(text, name)
        if name == "date":
            cells.refuse_any(
                text,
                pc.invert(pc.match_substring_regex(text, _DATE)),
                name,
                "is not a date with the year first",
            )
            return pc.replace_substring_regex(text, r"\D", "")
        if name != "symbol":
            text = cells.read_amounts(text, name, decimal_comma=file.decimal_comma)
            cells.require_numbers(text, name)
        return text

    figures = {}
    for row in (row for table in file.tables(convert) for row in table.to_pylist()):
        key = row["symbol"], row.get("date")
        if key in figures:
            raise InputError(f"{file.place(row['position'])}: {row['symbol']!r} is listed twice")
        figures[key] = Figure(Decimal(row["volume"]), row.get("last") and Decimal(row["last"]))
    if source.was_cut:
        raise InputError(f"{source.name}: it is cut short")
    if not figures:
        raise InputError(f"{source.name}: it has a header, and no figures")
    return Official(figures)


def read_official(path: File) -> Official:
    with Input(path) as source:
        return _read_bars(source) if source.head().startswith(b"DBN") else _read_table(source)
