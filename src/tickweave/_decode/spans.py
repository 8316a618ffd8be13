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


def _each(batches: list[Any], *columns: str) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        yield from zip(*(batch[name].to_pylist() for name in columns), strict=True)


def _signed(value: int | None) -> int | None:
    return value if value is None or value < 2**63 else value - 2**64


def _date(day: int) -> dt.date:
    return EPOCH + dt.timedelta(_signed(day) or 0)


def extents(batches: list[Any], names: Names) -> Iterator[tuple[dt.date, SessionExtent]]:
    columns = (
        "day",
        "channel",
        "session",
        "seq",
        "last",
        "size",
        "missing",
        "silent",
        "ts_event",
        "ts_event_end",
    )
    for day, channel, session, first, last, received, missing, silent, start, end in _each(
        batches, *columns
    ):
        if received + missing:
            yield (
                _date(day),
                SessionExtent(
                    channel=names.channels[channel],
                    session=names.sessions[session],
                    first=first,
                    last=last,
                    received=received,
                    missing=missing,
                    without_rows=silent,
                    first_ts_event=_signed(start),
                    last_ts_event=None if start is None else _signed(end),
                ),
            )


def _touched(gap_rows: list[tuple[Any, ...]], touches: list[Any], names: Names) -> list[list[str]]:
    """A symbol whose RptSeq skipped is named in each gap between the two packets that show it."""
    places: dict[tuple[int, int], list[int]] = defaultdict(list)
    for place, (channel, session, *_) in enumerate(gap_rows):
        places[channel, session].append(place)
    symbols: list[set[str]] = [set() for _ in gap_rows]
    for channel, session, symbol, before, after in _each(
        touches, "channel", "session", "symbol", "last", "seq"
    ):
        own = places[channel, session]
        low, high = (
            bisect_right(own, seq, key=lambda at: gap_rows[at][2]) for seq in (before, after)
        )
        for place in own[low:high]:
            symbols[place].add(names.symbols[symbol])
    return list(map(sorted, symbols))


def gaps(batches: list[Any], touches: list[Any] | None, names: Names) -> Iterator[Batch]:
    """With no `touches`, the protocol cannot tell which symbols a gap touched."""
    rows = list(
        _each(
            batches,
            "channel",
            "session",
            "seq",
            "last",
            "ts_recv",
            "ts_event",
            "ts_event_end",
            "day",
        )
    )
    symbols = [None] * len(rows) if touches is None else _touched(rows, touches, names)
    by_day = defaultdict(list)
    for (channel, session, first, last, *times, day), touched in zip(rows, symbols, strict=True):
        by_day[day].append(
            (
                names.channels[channel],
                names.sessions[session],
                first,
                last,
                *map(_signed, times),
                touched,
            )
        )
    titles = (
        "channel",
        "session",
        "gap_start",
        "gap_end",
        "ts_recv",
        "ts_event_start",
        "ts_event_end",
        "symbols",
    )
    for day, listed in by_day.items():
        columns = dict(zip(titles, map(list, zip(*listed, strict=True)), strict=True))
        yield Batch(
            "gaps", _date(day), make_rows("gaps", len(listed), columns | {"reason": "lost"})
        )
