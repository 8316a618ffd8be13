"""Gives a gap row to the time that vendors' files leave out: after a cut, or between two files."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..._io.inputs import Input
from ..._tables.gaps import GapRow
from ..._venues.calendar import Calendar
from ..coverage import select_round_the_clock
from ..summary import Summary
from .vendor_trades import arrival_times, split_by_date

Span = tuple[int, int]
Covered = list[tuple[Span, set[str]]]  # the time that each file covers, and its symbols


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


def _ends(spans: list[Span], last_ns: int) -> list[int]:
    """Return the times before `last_ns` at which the spans stop covering."""
    return [from_ns for from_ns, _ in _holes([*spans, (last_ns, last_ns)], min(spans)[0])]


def _spans_by_symbol(covered: Covered) -> dict[str, list[Span]]:
    spans_of = defaultdict(list)
    for span, symbols in covered:
        for symbol in symbols:
            spans_of[symbol].append(span)
    return spans_of


def _symbols_by_end(covered: Covered, last_ns: int) -> dict[int, list[str]]:
    symbols_of = defaultdict(list)
    for symbol, spans in sorted(_spans_by_symbol(covered).items()):
        for end_ns in _ends(spans, last_ns):
            symbols_of[end_ns].append(symbol)
    return dict(sorted(symbols_of.items()))


def find_book_ends(covered: Covered, last_ns: int) -> list[tuple[int, list[str] | None]]:
    """`covered` is of the files that give books. None stands for all their symbols."""
    count = len(_spans_by_symbol(covered))
    ends = _symbols_by_end(covered, last_ns).items()
    return [(end_ns, None if len(own) == count else own) for end_ns, own in ends]


def _gaps_at_early_ends(covered: Covered, last_ns: int, calendar: Calendar) -> Iterator[GapRow]:
    """A symbol lacks the rest of a date, if its files end while those of others go on."""
    spans_of, spans = _spans_by_symbol(covered), {span for span, _ in covered}
    for end_ns, own in _symbols_by_end(covered, last_ns).items():
        close_ns = calendar.trading_hours_ns(date := calendar.date_of(end_ns))[1]
        until_ns = min(max(end for start, end in spans if start < max(close_ns, end_ns)), close_ns)
        ended = [
            symbol
            for symbol in own
            if not any(end_ns < ns < calendar.bounds_ns(date)[1] for ns, _ in spans_of[symbol])
        ]
        if ended and end_ns < until_ns:
            yield GapRow(None, None, None, "cut", ended, None, end_ns, until_ns - 1)


def gaps_between_files(covered: Covered, trades: Any, summary: Summary) -> Iterator[GapRow]:
    """Each file states the time that it covers, for its own symbols.

    A hole counts on the date on which it ends, if that date has rows. The date on which it starts
    simply ends early, as it would if its file were loaded alone, unless other symbols go on.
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
    summary.pauses_ns = _ends([span for span, _ in covered], summary.covers_ns[1])
    spans_of, symbols_of = _spans_by_symbol(covered), defaultdict(list)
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
    for gap in _gaps_at_early_ends(covered, summary.covers_ns[1], calendar):
        if calendar.date_of(gap.ts_event_start or 0) in dates:
            yield gap
    for ((hole_ns, end_ns), never_closes), own in sorted(symbols_of.items()):
        date = calendar.date_of(end_ns)
        start_ns = max(hole_ns, calendar.opening_ns(date, never_closes))
        if date in dates and start_ns < end_ns:
            yield GapRow(None, None, None, "late_join", own, None, start_ns, end_ns - 1)
