"""Turns the decoder's accounting rows into session extents and the gap table."""

import datetime as dt
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from .._config import END_OF_TIME
from .._tables.gaps import copy_to_other_dates
from .._tables.row_fields import NAMES
from .._tables.schemas import Batch, make_rows
from .._venues import venue_of
from .._venues.calendar import EPOCH
from .coverage import Unheard, marks_days, with_next
from .summary import SessionExtent, Summary

# A symbol that was silent through more gaps than this is not named in each of them, since the lists
# would grow with the gaps times the symbols. Those gaps say that any symbol may be touched.
MOST_GAPS_OF_ONE_SKIP = 16

_NO_DAY = -(2**63)

Row = dict[str, Any]


class Names(NamedTuple):
    channels: list[str]
    sessions: list[str]
    symbols: list[str]


def _rows(batches: list[Any]) -> Iterator[Row]:
    return (row for batch in batches for row in batch.to_pylist())


def _signed(value: int | None) -> int | None:
    return value if value is None or value < 2**63 else value - 2**64


def _date(day: int) -> dt.date:
    return EPOCH + dt.timedelta(_signed(day) or 0)


def _find_markets(spans: dict[str, list[Any]], summary: Summary) -> set[int]:
    """Return the channels that carry a market.

    On a venue with a daily break, the decoder reports a cut for each of these, and for no other.
    """
    if summary.trade_calendar.daily_break:
        cut = NAMES["gap_reason"].index("cut")
        return {row["channel"] for row in _rows(spans["gap"]) if row["event"] == cut}
    return {row["channel"] for row in _rows(spans["extent"]) if row["ts_event"] is not None}


def extents(
    spans: dict[str, list[Any]], names: Names, summary: Summary, round_the_clock: set[str]
) -> Iterator[tuple[dt.date, SessionExtent]]:
    markets = _find_markets(spans, summary)
    broken = {(g["channel"], g["session"], g["seq"]) for g in _rows(spans["gap"]) if g["missing"]}
    for row in _rows(spans["extent"]):
        if row["size"] + row["missing"]:
            extent = SessionExtent(
                channel=names.channels[row["channel"]],
                session=names.sessions[row["session"]],
                first=row["seq"],
                last=row["last"],
                received=row["size"],
                missing=row["missing"],
                without_rows=row["silent"],
                first_ts_event=_signed(row["ts_event"]),
                last_ts_event=None if row["ts_event"] is None else _signed(row["ts_event_end"]),
                first_packet_ns=row["ts_recv"],
                last_packet_ns=row["ts_proc"] or None,
                has_ended=bool(row["event"]),
                breaks_off=(row["channel"], row["session"], row["last"] + 1) in broken,
                round_the_clock=names.channels[row["channel"]] in round_the_clock,
                is_idle=row["channel"] not in markets,
            )
            yield _date(row["day"]), extent


def _read_gaps(batches: list[Any]) -> list[Row]:
    """A gap with no event between it and the channel's next takes its end, and its day, from it."""
    rows = list(_rows(batches))
    later: dict[tuple[int, bool], Row] = {}
    for row in reversed(rows):
        row["reason"], row["symbols"] = NAMES["gap_reason"][row["event"]], None
        row |= {name: _signed(row[name]) for name in ("ts_event", "ts_event_end", "ts_recv", "day")}
        is_conflict = row["reason"] == "conflict"
        following = later.get((row["channel"], is_conflict))
        if following and row["ts_event_end"] is None and row["reason"] != "cut":
            row["ts_event_end"] = following["ts_event_end"]
        if following and row["day"] == _NO_DAY and not is_conflict:
            row["day"] = following["day"]
        later[row["channel"], is_conflict] = row
    return rows


def _name_symbols(lost: list[Row], touches: list[Any], names: Names) -> None:
    """A symbol whose RptSeq skipped is named in each gap between the two packets that show it."""
    by_session: dict[tuple[int, int], list[Row]] = defaultdict(list)
    for gap in lost:
        gap["symbols"] = set()
        by_session[gap["channel"], gap["session"]].append(gap)
    unnamed = {key: [0] * (len(own) + 1) for key, own in by_session.items()}
    for touch in _rows(touches):
        own = by_session.get(key := (touch["channel"], touch["session"]), [])
        low, high = (
            bisect_right(own, touch[end], key=lambda gap: gap["seq"]) for end in ("last", "seq")
        )
        if high - low > MOST_GAPS_OF_ONE_SKIP:
            unnamed[key][low] += 1
            unnamed[key][high] -= 1
        else:
            for gap in own[low:high]:
                gap["symbols"].add(names.symbols[touch["symbol"]])
    for key, own in by_session.items():
        for gap, skips in zip(own, accumulate(unnamed[key]), strict=False):
            gap["symbols"] = None if skips else sorted(gap["symbols"])


def _cuts_of_idle_input(rows: list[Row], batches: list[Any], summary: Summary) -> Iterator[Row]:
    """Yield a cut for each channel that has only heartbeats, if no channel carries a market.

    The decoder reports none, since it cannot tell whether such a channel carries trades. On a
    venue with a daily break, it reports one for every channel that does.
    """
    if summary.trade_calendar.daily_break is None or any(row["reason"] == "cut" for row in rows):
        return
    spans = list(_rows(batches))
    with_events = {span["channel"] for span in spans if span["ts_event"] is not None}
    for channel, span in {span["channel"]: span for span in spans}.items():
        if channel not in with_events:
            unknown = dict.fromkeys(("ts_event_end", "ts_recv", "symbols"))
            yield span | unknown | {"reason": "cut", "seq": span["last"] + 1, "missing": 1}


def _make_dates_of(
    rows: list[Row], summary: Summary, names: Names, extents: list[SessionExtent]
) -> Callable[[Row], list[dt.date]]:
    """Return a function that gives the dates under which a gap row is stored.

    The decoder reports each session that it did not see end. Not all of those lack anything.
    A conflict belongs to the dates that hold its numbers, however late it came to light.
    """
    joined_late = {row["channel"] for row in rows if row["reason"] == "late_join"}
    calendar, protocol = summary.trade_calendar, summary.protocol
    shows_ends = any(
        marks_days(protocol, "status" in day.tables, day.messages) for day in summary.days.values()
    )
    unheard = {
        (old.channel, old.session, old.last + 1): Unheard.between(old, new)
        for old, new in with_next(extents)
    }
    starts = {(each.channel, each.session, each.first) for each in extents}

    by_session = defaultdict(list)
    for date, day in summary.days.items():
        for each in day.sessions:
            by_session[each.channel, each.session].append((date, each))

    def dates_of(row: Row) -> list[dt.date]:
        own = list(summary.days) if row["day"] == _NO_DAY else [_date(row["day"])]
        session = names.channels[row["channel"]], names.sessions[row["session"]]
        if row["reason"] == "conflict":
            first, last = row["seq"], row["last"]
            held = {date for date, e in by_session[session] if first <= e.last and last >= e.first}
            return sorted(held) or own
        if row["reason"] not in ("cut", "restart"):
            return own
        is_broken = bool(row["missing"])
        must_end = row["reason"] == "restart" or shows_ends or row["channel"] in joined_late
        key = *session, row["seq"]
        if not is_broken and (key in starts or not must_end):
            return []  # the session was taken up again where it had stopped, or is a test feed's
        if key not in unheard:
            return own
        lacking = unheard[key].dates(own, summary.days, calendar, protocol)
        return sorted(lacking.union(own * is_broken))

    return dates_of


def _to_batch(date: dt.date, rows: list[Row], names: Names, venue: str) -> Batch:
    columns = {
        "venue": venue,
        "channel": [names.channels[row["channel"]] for row in rows],
        "session": [names.sessions[row["session"]] for row in rows],
        "gap_start": [row["seq"] for row in rows],
        "gap_end": [None if row["reason"] in ("cut", "restart") else row["last"] for row in rows],
        "ts_event_start": [row["ts_event"] for row in rows],
        "ts_event_end": [
            None if row["ts_event_end"] == END_OF_TIME else row["ts_event_end"] for row in rows
        ],
        **{name: [row[name] for row in rows] for name in ("ts_recv", "symbols", "reason")},
    }
    return Batch("gaps", date, make_rows("gaps", len(rows), columns))


def gaps(
    spans: dict[str, list[Any]],
    names: Names,
    summary: Summary,
    venue: str,
    in_order: list[SessionExtent],
) -> Iterator[Batch]:
    """Yield each date's gap rows. The summary must hold the extents, which `in_order` lists."""
    rows = _read_gaps(spans["gap"])
    rows += list(_cuts_of_idle_input(rows, spans["extent"], summary))
    if venue_of(summary.protocol).is_file(summary.protocol):  # it has no receive times
        rows = [row | {"ts_recv": None} for row in rows]
    if venue_of(summary.protocol).numbers_updates:
        _name_symbols([row for row in rows if row["reason"] == "lost"], spans["touch"], names)
    calendar = summary.trade_calendar
    by_date, lost = defaultdict(list), defaultdict(list)
    dates_of = _make_dates_of(rows, summary, names, in_order)
    for row in rows:
        for date in dates_of(row):
            by_date[date].append(row)
            if row["reason"] == "lost":
                lost[date].append(row)
    for date, own in by_date.items():
        yield _to_batch(date, own, names, venue)
    for date, own in lost.items():
        if later := [each for each in summary.days if each > date]:
            yield from copy_to_other_dates(_to_batch(date, own, names, venue), later, calendar)
