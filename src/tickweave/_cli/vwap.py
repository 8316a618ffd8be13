"""tickweave vwap."""

import re
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from .._config.tables import convert
from .._errors import InputError
from .._printable import printable
from .._tables.amendments import NOT_COUNTED
from .._tables.gaps import describe_gaps
from .._vwap.config import VwapConfig
from .._vwap.days import open_days
from .._vwap.report import DayReport, FigureReport, VwapReport, compute
from .options import (
    add_decoding_options,
    add_overwrite_option,
    check_apart_from_inputs,
    decoding_options,
)
from .render import format_table, format_time
from .terminal import print_json, progress_display, say

_SECONDS = {"h": 3600, "m": 60, "s": 1}
_SHOWN_DECIMALS = 6
_FLAGS = {
    "window_seconds": "--window",
    "session_start": "--session-start",
    "timezone": "--session-zone",
    "excluded_conditions": "--exclude",
    "kept_trades": "--kept-trades",
}


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="+", help="a store's folder, or files that load reads")
    add(
        "--window",
        metavar="SPAN",
        action="append",
        help="of the rolling VWAP, as 30s, 5m (the default) or 1h; repeatable",
    )
    add("--json", action="store_true", help="print the figures as JSON")
    add("--out", metavar="FILE", type=Path, help="write a time series as Parquet")
    add_overwrite_option(parser)
    add("--every", metavar="SPAN", help="the series' interval (default 1m)")
    add("--feed", metavar="NAME", help="only this feed of a store")
    add("--date", metavar="YYYY-MM-DD", help="only this date of a store; for files, as in load")
    add("--session-start", metavar="HH:MM", help="the open; by default, where the trade date turns")
    add("--session-zone", metavar="ZONE", help="of --session-start; by default the venue's")
    add(
        "--exclude",
        metavar="CONDITION",
        action="append",
        default=[],
        help="also leave out trades with this condition; repeatable",
    )
    add(
        "--kept-trades",
        metavar="COUNT",
        type=int,
        default=10_000_000,
        help="how many of the latest can be cancelled or corrected (default %(default)s)",
    )
    add(
        "--combine-venues", action="store_true", help="give a symbol one figure over all its venues"
    )
    add("--fail-on-gap", action="store_true", help="exit with status 1 if a day is incomplete")
    add_decoding_options(parser)


def _read_span(flag: str, text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9})([hms]?)", text)
    seconds = int(match[1]) * _SECONDS[match[2] or "s"] if match else 0
    if not 1 <= seconds <= 86_400:
        raise InputError(f"{flag} must be from 1s to 24h, as 30s, 5m or 1h are, not {text!r}")
    return seconds


def _span(seconds: int) -> str:
    return next(f"{seconds // size}{unit}" for unit, size in _SECONDS.items() if not seconds % size)


def _read_config(options: Namespace) -> VwapConfig:
    if options.session_zone and not options.session_start:
        raise InputError("--session-zone needs --session-start")
    windows = [_read_span("--window", text) for text in options.window or ["5m"]]
    settings = {
        "window_seconds": tuple(dict.fromkeys(windows)),
        "session_start": options.session_start,
        "timezone": options.session_zone or "UTC",
        "excluded_conditions": (*NOT_COUNTED, *options.exclude),
        "kept_trades": options.kept_trades,
    }
    try:
        return convert(VwapConfig, settings, max_symbols=8_000_000)
    except ValueError as error:
        raise InputError(re.sub(r"^\w+", lambda name: _FLAGS[name[0]], str(error))) from None


def _check_output(options: Namespace) -> None:
    if options.every and not options.out:
        raise InputError("--every needs --out")
    if options.out and options.out.suffix != ".parquet" and not options.out.is_char_device():
        raise InputError(f"--out: {options.out} must end in .parquet")
    if options.out:
        check_apart_from_inputs("--out", options.out, options.inputs)


def _cells(figure: FigureReport, size_decimals: int) -> tuple[str, str]:
    """Return the price and the volume. A price below 1 keeps six significant digits."""
    price = "-"
    if figure.price is not None:
        exact = Decimal(figure.price)
        price = f"{exact:,.{_SHOWN_DECIMALS - min(exact.adjusted() + 1, 0)}f}"
    volume = Decimal(figure.volume).scaleb(-size_decimals).normalize()
    return price + (" " if figure.complete else "*"), f"{volume:,f}"


def _describe(day: DayReport, windows: tuple[int, ...]) -> Iterator[str]:
    title = f"feed={day.feed}/date={day.date}" if day.feed else str(day.date)
    until = "" if day.ts_event is None else f", up to {format_time(day.ts_event)}"
    yield printable(f"{title}: trades: {day.trades:,}{until}")
    spans = (name for seconds in windows for name in (f"last {_span(seconds)} ", "volume"))
    rows = [("symbol", "since open ", "volume", *spans)]
    counts = Counter(each.symbol for each in day.symbols)
    for each in day.symbols:
        figures = each.since_open, *each.rolling.values()
        cells = (cell for figure in figures for cell in _cells(figure, day.size_decimals))
        venue = f" on {''.join(each.venues) or 'no named venue'}" if counts[each.symbol] > 1 else ""
        rows.append((printable(each.symbol + venue) + " (unscaled)" * each.unscaled, *cells))
    yield from format_table(rows) if day.symbols else ()
    if not day.complete:
        causes = [describe_gaps(day.gap_reasons)] if day.gaps else []
        causes += [f"the input begins at {format_time(day.joined_ns)}"] if day.joined_ns else []
        yield f"  * incomplete: {'; '.join(causes) or 'see the warnings'}"
    if not day.gaps_checked:
        yield "  lost messages: not checked, since this source has no sequence numbers"
    if combined := sorted({v for each in day.symbols if len(each.venues) > 1 for v in each.venues}):
        yield printable(
            f"  a figure combines its symbol's trades on these venues: {', '.join(combined)}"
        )
    if any(each.unscaled for each in day.symbols):
        yield "  unscaled: the wire price, since no definition gave its factor; see --definitions"


def _print(report: VwapReport) -> None:
    blocks = ("\n".join(_describe(day, report.window_seconds)) for day in report.days)
    print("\n\n".join(blocks) or "no trades")


def run(options: Namespace) -> int:
    config, interval = _read_config(options), _read_span("--every", options.every or "1m")
    _check_output(options)
    warnings: list[str] = []
    inputs, decoding = options.inputs, decoding_options(options)
    with (
        progress_display() as progress,
        closing(open_days(inputs, decoding, options.feed, progress, warnings)) as days,
    ):
        report = compute(
            days,
            config,
            has_timezone=bool(options.session_zone),
            combines_venues=options.combine_venues,
            out=options.out,
            overwrite=options.overwrite,
            interval_seconds=interval,
        )
    report.warnings[:0] = warnings
    for warning in report.warnings:
        say("warning", warning)
    (print_json if options.json else _print)(report)
    return int(options.fail_on_gap and not all(day.complete for day in report.days))
