"""The check that a day's trades add up to an official file's volumes and last prices, or bars."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal, localcontext
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..._config import DAY_NS, File
from ..._errors import InputError
from ..._files.vendors.databento_records import DECIMALS
from ..._files.vendors.dbn_files import DbnReader
from ..._io import cells
from ..._io.column_files import ColumnFile
from ..._io.inputs import Input
from ..._tables.amendments import read_net_trades
from ..table_files import read_table
from .findings import Findings, Partition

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
_SETS_NO_PRICE = {"odd_lot", "extended_hours"}


class Figure(NamedTuple):
    """A day's or a bar's totals."""

    volume: Decimal
    last: Decimal | None


Figures = dict[tuple[Any, Any], Figure]
_NO_TRADES = Figure(Decimal(0), None)


class Official(NamedTuple):
    """Keys are (symbol, date or None); for bars, (instrument id, start of the bar)."""

    figures: Figures
    bar_ns: int | None = None
    covers_ns: tuple[int, int] = (0, 2**63)


def _read_bars(source: Input) -> Official:
    reader = DbnReader(source)
    metadata, bars = reader.metadata, reader.read_bars()
    if source.was_cut:
        raise InputError(f"{source.name}: it is cut short")
    if str(metadata.schema) not in _BAR_NS:
        raise InputError(f"{source.name}: its schema is {metadata.schema}, not bars")
    values = bars[["instrument_id", "ts_event", "volume", "close"]].tolist()
    figures = {
        (instrument, start_ns): Figure(Decimal(volume), Decimal(close).scaleb(-DECIMALS))
        for instrument, start_ns, volume, close in values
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


def _net_trades(partition: Partition) -> Iterator[dict[str, Any]]:
    columns = ["symbol", "instrument_id", "price", "size", "conditions", "display_factor"]
    for rows in read_net_trades(partition.read_trades, [*columns, "ts_recv", "ts_event"]):
        yield from rows.to_pylist()


def _our_figures(partition: Partition, bar_ns: int | None) -> Figures:
    """Databento puts a trade in the bar of its receipt."""
    volumes: dict[tuple[Any, Any], int] = defaultdict(int)
    lasts: dict[tuple[Any, Any], dict[str, Any]] = {}
    for row in _net_trades(partition):
        time_ns = row["ts_recv"] or row["ts_event"]
        key = (
            (row["instrument_id"], time_ns - time_ns % bar_ns) if bar_ns else (row["symbol"], None)
        )
        volumes[key] += row["size"] or 0
        is_eligible = (
            row["size"]
            and row["price"] is not None
            and not _SETS_NO_PRICE.intersection(row["conditions"])
        )
        if is_eligible and (
            key not in lasts or (row["ts_event"] or 0) >= (lasts[key]["ts_event"] or 0)
        ):
            lasts[key] = row
    manifest = partition.manifest
    with localcontext(prec=60):
        prices = {
            key: Decimal(row["price"])
            / manifest.price_scale
            * Decimal(str(row["display_factor"] or 1))
            for key, row in lasts.items()
        }
        return {
            key: Figure(Decimal(volume) / manifest.size_scale, prices.get(key))
            for key, volume in volumes.items()
        }


def _comparable_bars(
    partition: Partition, official: Official, bar_ns: int, ours: Figures
) -> Figures:
    """Return the stored instruments' bars in the time that both cover. A missing bar is 0."""
    manifest, starts = partition.manifest, [start for _, start in ours]
    own = manifest.covers_ns or (min(starts, default=0), max(starts, default=0) + bar_ns)
    spans = own, official.covers_ns, manifest.trade_calendar.bounds_ns(manifest.date)
    first_ns, last_ns = max(start for start, _ in spans), min(end for _, end in spans) - bar_ns
    instruments = {instrument for instrument, _ in ours}
    return {
        (instrument, start): official.figures.get((instrument, start), _NO_TRADES)
        for instrument, start in official.figures.keys() | ours.keys()
        if instrument in instruments and first_ns <= start <= last_ns
    }


def _comparable_symbols(partition: Partition, official: Official) -> tuple[Figures, list[str]]:
    """Return the day's figures for the symbols in its directory, and a note on the others."""
    listed = set(read_table(partition.path, "reference", ["symbol"])["symbol"].to_pylist())
    dates = None, f"{partition.manifest.date:%Y%m%d}"
    of_day = {symbol: each for (symbol, date), each in official.figures.items() if date in dates}
    theirs: Figures = {(symbol, None): each for symbol, each in of_day.items() if symbol in listed}
    notes = []
    if absent := [symbol for symbol in of_day if symbol not in listed]:
        shown = ", ".join(absent[:10])
        notes.append(f"{len(absent):,} of its symbols are not in this partition: {shown}")
    return theirs, notes


def _differences(own: Figure, official: Figure) -> Iterator[str]:
    if own.volume != official.volume:
        yield f"the volume is {own.volume:f}, and officially {official.volume:f}"
    if official.last is not None and own.last != official.last:
        last = "none" if own.last is None else f"{own.last.normalize():f}"
        yield f"the last price is {last}, and officially {official.last.normalize():f}"


def check_official(partition: Partition, findings: Findings, official: Official) -> None:
    ours, notes = _our_figures(partition, official.bar_ns), list[str]()
    if official.bar_ns:
        theirs = dict(sorted(_comparable_bars(partition, official, official.bar_ns, ours).items()))
    else:
        theirs, notes = _comparable_symbols(partition, official)
    if not theirs:
        findings.add("the official file has nothing on this day's symbols")
    share = f"{len(theirs):,} of its {len(official.figures):,} figures concern this partition"
    findings.note = "; ".join([share, *notes])
    if unchecked := ours.keys() - theirs.keys():
        what = "bars" if official.bar_ns else "symbols"
        findings.skip(f"{len(unchecked):,} {what} that traded are not in the file; {findings.note}")
    for (name, start_ns), figure in theirs.items():
        own = ours.get((name, start_ns), _NO_TRADES)
        if start_ns is not None:
            start = dt.datetime.fromtimestamp(start_ns // 10**9, dt.UTC)
            name = f"instrument {name} at {start:%F %T}"
        for difference in _differences(own, figure):
            findings.add(f"{name}: {difference}")
