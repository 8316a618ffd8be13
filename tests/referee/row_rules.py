"""Turns decoded rows into a stream that can be judged, and judges VWAP figures."""

from itertools import groupby
from typing import NamedTuple

from tickweave import RowFlag

from .market import sums
from .scenario import Rule, require
from .stream_rules import Delivered, StreamJudge

# With one of these a row says that it lacks, or may have wrong, what an earlier message told.
ADMISSIONS = RowFlag.UNKNOWN_ORDER | RowFlag.STALE


class Row(NamedTuple):
    label: object
    seq: int
    table: str
    ts_event: int
    symbol: str | None
    price: int | None
    size: int | None
    action: str | None
    flags: int


def row_agrees(row, symbol, price, size):
    """A null, or an id in place of a name, claims nothing."""
    names_agree = row.symbol in (symbol, None) or row.flags & RowFlag.UNDEFINED
    values_agree = row.price in (price, None) and row.size in (size, None)
    return names_agree and values_agree


def rows_agree(rows, message):
    trades, levels = ([row for row in rows if row.table == name] for name in ("trades", "book"))
    levels = [row for row in levels if row.action != "clear"]
    trade = message.trade
    if any(row.ts_event != message.time for row in rows if row.action != "clear"):
        return False
    if [row.action for row in trades] != [["new", "cancel"][trade.is_cancel]] if trade else trades:
        return False
    if not all(row_agrees(row, trade.symbol, trade.price, trade.size) for row in trades):
        return False
    if any(row.flags & ADMISSIONS for row in rows):
        return True
    return len(levels) == len(message.book_rows) and all(
        row_agrees(row, *true) for row, true in zip(levels, message.book_rows, strict=True)
    )


def judge_rows(venue, schedule, traffic, rows, doubts, *, has_checksums=False, **options):
    """The rows are in the order of the stream."""
    numbered = (row for row in rows if row.seq and not row.flags & RowFlag.SNAPSHOT)
    delivered = [
        Delivered(*key, tuple(group)) for key, group in groupby(numbered, lambda row: row[:2])
    ]
    revealed = ("cut", "foreign", *("flip", "wild_id", "wild_time") * has_checksums)
    judge = StreamJudge(venue, schedule, traffic, delivered, doubts, rows_agree)
    judge.check(revealed_kinds=revealed, **options)


def could_be_misled(traffic):
    """Return True if a false packet had no good twin, so that nothing could reveal it."""
    everything = sum(len(session.messages) for session in traffic.sessions)
    return bool(traffic.false_packets()) and len(traffic.good_numbers()) < everything


def judge_figure(name, figure, trades, symbol, start=0, *, must_be_complete):
    """`figure` is its notional, its volume and whether it is called complete."""
    *shown, is_complete = figure
    true = list(sums(trades, symbol, start))
    message = f"{symbol}'s {name} VWAP is called complete with sums {shown}, not {true}"
    require(shown == true or not is_complete, Rule.RIGHT_OR_FLAGGED, message)
    message = f"{symbol}'s {name} VWAP is called incomplete, with nothing left in doubt"
    require(is_complete or not must_be_complete, Rule.DOUBT_ENDS, message)
