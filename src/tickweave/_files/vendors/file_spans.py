"""Gives a gap row to the time that vendors' files leave out: after a cut, or between two files."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..._io.inputs import Input
from ..._tables.gaps import GapRow
from ..coverage import select_round_the_clock
from ..summary import Summary
from .vendor_trades import arrival_times, split_by_date

Span = tuple[int, int]


class Content(NamedTuple):
    """What one file holds."""

    source: Input
    first_ns: int
    last_ns: int
    is_oldest_first: bool
    symbols: frozenset[str]


def describe(source: Input, table: Any) -> Content:
    """`table` has the file's trades, in the file's order."""
    times = table["ts_event"].to_numpy()
    symbols = frozenset(pc.unique(table["symbol"]).to_pylist())
    is_oldest_first = bool((np.diff(arrival_times(table).to_numpy()) >= 0).all())
    return Content(source, int(times.min()), int(times.max()), is_oldest_first, symbols)


def _holds(whole: Content, cut: Content) -> bool:
    spans_it = whole.first_ns <= cut.first_ns and whole.last_ns >= cut.last_ns
    return spans_it and whole.symbols >= cut.symbols and not whole.source.was_cut


def gaps_at_cuts(files: list[Content], summary: Summary) -> Iterator[GapRow]:
    """A cut file lacks the rest of its last date or, if it is in no order of time, any time.

    Nothing is missing if a whole copy of it is among the files.
    """
    calendar = summary.trade_calendar
    for file in (each for each in files if each.source.was_cut):
        summary.warnings.append(f"{file.source.name}: it is cut short; all before the cut is kept")
        if not any(_holds(other, file) for other in files):
            day_start_ns = calendar.bounds_ns(calendar.date_of(file.first_ns))[0]
            start_ns = file.last_ns if file.is_oldest_first else day_start_ns
            end_ns = calendar.bounds_ns(calendar.date_of(file.last_ns))[1] - 1
            yield GapRow(None, None, None, "cut", None, None, start_ns, end_ns)


def _holes(spans: list[Span], from_ns: int) -> Iterator[Span]:
    for start_ns, end_ns in sorted(spans):
        if start_ns > from_ns:
            yield from_ns, start_ns
        from_ns = max(from_ns, end_ns)


def gaps_between_files(
    covered: list[tuple[Span, set[str]]], trades: Any, summary: Summary
) -> Iterator[GapRow]:
    """Each file states the time that it covers, for its own symbols.

    A hole counts on the date on which it ends, if that date has rows. The date on which it starts
    simply ends early, as it would if its file were loaded alone.
    """
    calendar = summary.trade_calendar
    places = dict(split_by_date(trades["ts_event"].to_numpy(), calendar, None))
    round_the_clock: set[str] = set()
    for date, own_places in places.items() if calendar.daily_break else ():
        rows = trades.select(["channel", "symbol", "ts_event"]).take(own_places)
        found = select_round_the_clock(rows, date, calendar, True)
        round_the_clock.update(found["symbol"].unique().to_pylist())
    first_ns = min(span[0] for span, _ in covered)
    summary.covers_ns = first_ns, max(span[1] for span, _ in covered)
    spans_of, symbols_of = defaultdict(list), defaultdict(list)
    for span, symbols in covered:
        for symbol in symbols:
            spans_of[symbol].append(span)
    # Files that begin after the opening are late for every symbol, which has a row of its own.
    is_late = first_ns > calendar.opening_ns(calendar.date_of(first_ns))
    dates = places.keys() | summary.days.keys()
    pause, last_date = calendar.daily_break, max(dates, default=calendar.date_of(first_ns))
    for symbol in sorted(spans_of):
        never_closes = symbol in round_the_clock or bool(
            pause and pause.trades_through(symbol, last_date)
        )
        for hole in _holes(spans_of[symbol], first_ns if is_late else 0):
            symbols_of[hole, never_closes].append(symbol)
    for ((hole_ns, end_ns), never_closes), own in sorted(symbols_of.items()):
        date = calendar.date_of(end_ns)
        start_ns = max(hole_ns, calendar.opening_ns(date, never_closes))
        if date in dates and start_ns < end_ns:
            yield GapRow(None, None, None, "late_join", own, None, start_ns, end_ns - 1)
