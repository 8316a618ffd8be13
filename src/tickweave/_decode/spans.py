"""Turns the decoder's accounting rows into session extents and the gap table."""

import datetime as dt
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._tables.calendars import EPOCH
from .._tables.schemas import Batch, make_rows
from .summary import SessionExtent


class Names(NamedTuple):
    channels: list[str]
    sessions: list[str]
    symbols: list[str]


def _rows(batches: list[Any]) -> Iterator[dict[str, Any]]:
    return (row for batch in batches for row in batch.to_pylist())


def _signed(value: int | None) -> int | None:
    return value if value is None or value < 2**63 else value - 2**64


def _date(day: int) -> dt.date:
    return EPOCH + dt.timedelta(_signed(day) or 0)


def extents(batches: list[Any], names: Names) -> Iterator[tuple[dt.date, SessionExtent]]:
    for row in _rows(batches):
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
            )
            yield _date(row["day"]), extent


def _touched(gap_rows: list[dict[str, Any]], touches: list[Any], names: Names) -> list[list[str]]:
    """A symbol whose RptSeq skipped is named in each gap between the two packets that show it."""
    places: dict[tuple[int, int], list[int]] = defaultdict(list)
    for place, gap in enumerate(gap_rows):
        places[gap["channel"], gap["session"]].append(place)
    symbols: list[set[str]] = [set() for _ in gap_rows]
    for touch in _rows(touches):
        own = places[touch["channel"], touch["session"]]
        low, high = (
            bisect_right(own, touch[end], key=lambda at: gap_rows[at]["seq"])
            for end in ("last", "seq")
        )
        for place in own[low:high]:
            symbols[place].add(names.symbols[touch["symbol"]])
    return list(map(sorted, symbols))


def gaps(batches: list[Any], touches: list[Any] | None, names: Names) -> Iterator[Batch]:
    """With no `touches`, the protocol cannot tell which symbols a gap touched."""
    rows = list(_rows(batches))
    symbols = [None] * len(rows) if touches is None else _touched(rows, touches, names)
    by_day = defaultdict(list)
    for row, touched in zip(rows, symbols, strict=True):
        gap = {name: _signed(row[name]) for name in ("ts_recv", "ts_event_end")} | {
            "channel": names.channels[row["channel"]],
            "session": names.sessions[row["session"]],
            "gap_start": row["seq"],
            "gap_end": row["last"],
            "ts_event_start": _signed(row["ts_event"]),
            "symbols": touched,
        }
        by_day[row["day"]].append(gap)
    for day, listed in by_day.items():
        columns = {name: [gap[name] for gap in listed] for name in listed[0]}
        rows = make_rows("gaps", len(listed), columns | {"reason": "lost"})
        yield Batch("gaps", _date(day), rows)
