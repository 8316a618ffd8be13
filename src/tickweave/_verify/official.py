"""Reconciles trades with an official file: each symbol's volume and last price, or DBN bars."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal, localcontext
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .._audit.arbitrate import File
from .._decode import databento
from .._errors import InputError
from .._sources import cells
from .._sources.column_files import ColumnFile
from .._sources.inputs import Input
from .._store.amendments import Amendments
from .._tables.calendars import CALENDARS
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
    "ohlcv-1d": 86_400 * 10**9,
}
_SETS_NO_PRICE = {"odd_lot", "extended_hours"}
_DATE = r"^\d{4}[-/.]?\d\d[-/.]?\d\d$"


class Figure(NamedTuple):
    """A day's or a bar's totals."""

    volume: Decimal
    last: Decimal | None


class Official(NamedTuple):
    """Keys are (symbol, date or None); for bars, (instrument id, start of the bar)."""

    figures: dict[tuple[Any, Any], Figure]
    bar_ns: int | None = None
    covers_ns: tuple[int, int] = (0, 2**63)


def _read_bars(source: Input) -> Official:
    metadata, *bars = (record for records in databento.read_records(source) for record in records)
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
    return Official(figures)


def read_official(path: File) -> Official:
    with Input(path, lambda _: None) as source:
        return _read_bars(source) if source.head().startswith(b"DBN") else _read_table(source)


def _net_trades(partition: Partition) -> Iterator[dict[str, Any]]:
    """As the view of that name gives them."""
    amendments = Amendments(partition.path)
    columns = "symbol", "trade_id", "action", "price", "size", "conditions", "instrument_id"
    for rows in partition.batches("trades", *columns, "ts_recv", "ts_event", "display_factor"):
        for row in rows.filter(pc.equal(rows["action"], "new")).to_pylist():
            changes = amendments.of(row)
            if changes:
                row |= {n: changes[-1][n] for n in ("price", "size") if changes[-1][n] is not None}
            is_cancelled = any(each["action"] == "cancel" for each in changes)
            if not is_cancelled and "non_printable" not in row["conditions"]:
                yield row


def _our_figures(partition: Partition, bar_ns: int | None) -> dict[tuple[Any, Any], Figure]:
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
    partition: Partition, official: Official, ours: dict[tuple[Any, Any], Figure]
) -> dict[tuple[Any, Any], Figure]:
    """Those of the store's instruments, in the time that both cover. A lacking bar is 0."""
    manifest, starts = partition.manifest, [start for _, start in ours]
    own = manifest.covers_ns or (
        min(starts, default=0),
        max(starts, default=0) + (official.bar_ns or 0),
    )
    spans = own, official.covers_ns, CALENDARS[manifest.calendar].bounds_ns(manifest.date)
    low, high = (
        max(span[0] for span in spans),
        min(span[1] for span in spans) - (official.bar_ns or 0),
    )
    instruments = {instrument for instrument, _ in ours}
    keys = (
        key
        for key in official.figures.keys() | ours.keys()
        if key[0] in instruments and low <= key[1] <= high
    )
    return {key: official.figures.get(key, Figure(Decimal(0), None)) for key in sorted(keys)}


def _comparable_symbols(partition: Partition, official: Official) -> dict[tuple[Any, Any], Figure]:
    listed, day = (
        set(partition.read("reference", ["symbol"])["symbol"].to_pylist()),
        f"{partition.manifest.date:%Y%m%d}",
    )
    return {
        (symbol, None): figure
        for (symbol, date), figure in official.figures.items()
        if date in (None, day) and symbol in listed
    }


def _absent_symbols(
    partition: Partition, official: Official, compared: dict[tuple[Any, Any], Figure]
) -> list[str]:
    days = None, f"{partition.manifest.date:%Y%m%d}"
    return [s for s, date in official.figures if date in days and (s, None) not in compared]


def check_official(partition: Partition, findings: Findings, official: Official) -> None:
    ours = _our_figures(partition, official.bar_ns)
    theirs = (
        _comparable_bars(partition, official, ours)
        if official.bar_ns
        else _comparable_symbols(partition, official)
    )
    if not theirs:
        findings.add("the official file has nothing on this day's symbols")
    findings.note = (
        f"{len(theirs):,} of its {len(official.figures):,} figures concern this partition"
    )
    if not official.bar_ns and (unlisted := len(ours.keys() - theirs.keys())):
        findings.note += f"; {unlisted:,} symbols that traded are not in it"
    if not official.bar_ns and (absent := _absent_symbols(partition, official, theirs)):
        shown = ", ".join(absent[:10])
        findings.note += f"; {len(absent):,} of its symbols are not in this partition: {shown}"
    for (name, start_ns), figure in theirs.items():
        own = ours.get((name, start_ns), Figure(Decimal(0), None))
        if start_ns is not None:
            name = (
                f"instrument {name} at {dt.datetime.fromtimestamp(start_ns // 10**9, dt.UTC):%F %T}"
            )
        if own.volume != figure.volume:
            findings.add(f"{name}: the volume is {own.volume:f}, and officially {figure.volume:f}")
        if figure.last is not None and own.last != figure.last:
            last = "none" if own.last is None else f"{own.last.normalize():f}"
            findings.add(
                f"{name}: the last price is {last}, and officially {figure.last.normalize():f}"
            )
