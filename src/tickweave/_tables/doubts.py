"""The gap rows that only a date's finished trades can show."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .amendments import COLUMNS, Row, has_amendments, ids_of, read_amendments, to_rows
from .gaps import GapRow
from .repeats import ReadTrades, Repeats, is_among


class Doubts(NamedTuple):
    gaps: list[GapRow]
    unmatched: list[Row]  # the cancels and corrections that concern no earlier trade of the date


def _gap(row: Row, reason: str, start_ns: int | None, end_ns: int | None) -> GapRow:
    symbols = None if row.symbol is None else [row.symbol]
    return GapRow(row.name[0], None, None, reason, symbols, None, start_ns, end_ns, row.venue)


def conflict_among(rows: list[Row]) -> GapRow:
    times = [row.place[0] for row in rows]
    return _gap(rows[0], "conflict", min(times), max(times))


def _follow_id(rows: list[Row], *, is_amended_later: bool) -> tuple[list[Row], list[Row]]:
    """Take one id's rows in order. Return the rows in doubt, and the amendments with no trade."""
    standing: list[Row] = []
    doubtful: list[Row] = []
    unmatched: list[Row] = []
    has_traded = False
    for row in rows:
        if row.action == "new":
            standing.append(row)
            doubtful += [row] if unmatched else []
            has_traded = True
        elif not has_traded:
            unmatched.append(row)
        elif not standing:
            doubtful.append(row)
        elif row.action == "cancel":
            standing.clear()
        elif len(standing) > 1:
            doubtful += standing[0], standing[-1]
    doubtful += [] if has_traded else unmatched
    return doubtful + (standing if is_amended_later else []), unmatched


def _about_amendments(read: ReadTrades, of_later_dates: list[Row]) -> tuple[Doubts, list[Row]]:
    """Also return the amendments that may concern a trade of an earlier date."""
    amendments = read_amendments(read)
    ids, by_name = ids_of(amendments + of_later_dates), defaultdict(list)
    for rows in read(COLUMNS):
        for row in to_rows(rows.filter(pc.is_in(rows["trade_id"], ids))):
            by_name[row.name].append(row)
    without_id = [row for row in amendments if row.name[2] is None]
    gaps = [_gap(row, "unreadable", None, row.place[0] or None) for row in without_id]
    later_names, unmatched = {row.name for row in of_later_dates}, []
    for name, own in by_name.items():
        own.sort(key=lambda row: row.place)
        doubtful, own_unmatched = _follow_id(own, is_amended_later=name in later_names)
        unmatched += own_unmatched
        if doubtful:
            gaps.append(conflict_among(doubtful))
    traded = {name for name, own in by_name.items() if any(row.action == "new" for row in own)}
    left_over = [row for row in of_later_dates if row.name not in traded] + unmatched
    return Doubts(gaps, unmatched + without_id), left_over


def _about_aggregates(read: ReadTrades, symbols: list[str]) -> Iterator[GapRow]:
    """Only the `trade` stream counts, so it must span all the time that `aggTrade` does."""
    names = ["symbol", "message_type", "channel", "venue"]
    rows = pa.concat_tables(
        pa.table({n: each[n].cast(pa.string()) for n in names} | {"ts": each["ts_event"]}).filter(
            is_among(each["symbol"], symbols)
        )
        for each in read([*names, "ts_event"])
    )
    spans = rows.group_by(names, use_threads=False).aggregate([("ts", "min"), ("ts", "max")])
    streams = {(row["symbol"], row["message_type"]): row for row in spans.to_pylist()}
    for symbol in symbols:
        own, other = streams[symbol, "trade"], streams[symbol, "aggTrade"]
        for reason, start_ns, end_ns in (
            ("late_join", other["ts_min"], own["ts_min"]),
            ("cut", own["ts_max"], other["ts_max"]),
        ):
            if start_ns < end_ns:
                times = None, start_ns, end_ns
                yield GapRow(own["channel"], None, None, reason, [symbol], *times, own["venue"])


def find_doubts(dates: Mapping[dt.date, ReadTrades]) -> dict[dt.date, Doubts]:
    """Give a gap row to each trade that a cancel or correction may concern, but is not applied to.

    The amendment may have no id, come before its trade, come on a later date, or be a correction
    that matches several trades. One that finds no standing trade on its date has a row of its own.
    """
    found, of_later_dates = {}, list[Row]()
    for date in sorted(dates, reverse=True):
        repeats, doubts = Repeats(dates[date]), Doubts([], [])
        if of_later_dates or has_amendments(dates[date]):
            doubts, of_later_dates = _about_amendments(repeats.read_without, of_later_dates)
        if repeats.with_both_streams:
            doubts.gaps.extend(_about_aggregates(dates[date], repeats.with_both_streams))
        found[date] = doubts
    return found
