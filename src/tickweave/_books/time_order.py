"""Prepares rows for samples at fixed times, and finds the samples that they cannot vouch for.

A feed's order need not be that of its event times, and an input does not cover every time.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._config import END_OF_TIME
from .._replay.blocks import RowBlock
from .._replay.ordering import Rows, join, pick
from .._replay.wire import GAP
from .._tables.row_fields import KINDS
from .._venues import NO_VENUE, venue_of
from .ranges import Ranges

MOST_HELD_ROWS = 500_000

_QUOTE, _BOOK = KINDS.index("quotes"), KINDS.index("book")


def _times(rows: Rows) -> NDArray[np.int64]:
    times: NDArray[np.int64] = np.maximum(rows["ts_event"].astype(np.int64), 0)
    return times


def sort_by_time(rows: Rows, lateness_ns: int) -> tuple[Rows, int]:
    """Return one channel's rows in order of time, and how many of them are settled.

    A row is settled once no row that is still to come can belong before it.
    Each book's rows keep their order. No row passes a gap, a new session, or a step back in time
    that is too long to be the feed's usual disorder.
    """
    times, count = _times(rows), len(rows)
    stands_alone = (rows["kind"] >= GAP) | (times == 0)
    starts_run = stands_alone[1:] | stands_alone[:-1] | (np.diff(times) < -lateness_ns)
    runs = np.cumsum(np.append(False, starts_run | (np.diff(rows["session"]) != 0)))
    ranks = np.empty(count, np.int64)
    ranks[np.lexsort((times, runs))] = np.arange(count)
    books = rows["symbol"].astype(np.int64) * 2 + np.isin(rows["kind"], (_QUOTE, _BOOK))
    by_book = np.argsort(books, kind="stable")
    offsets = np.cumsum(np.append(False, np.diff(books[by_book]) != 0)) * count
    ranks[by_book] = np.maximum.accumulate(ranks[by_book] + offsets) - offsets
    order = np.argsort(ranks, kind="stable")
    # The next gap may start `lateness_ns` before the latest row, and puts the samples of another
    # `lateness_ns` in doubt. So rows are held back for twice that time.
    is_open = (runs == runs[-1]) & (times > times[runs == runs[-1]].max() - 2 * lateness_ns)
    return pick(rows, order), max(int(is_open[order].argmax()), count - MOST_HELD_ROWS)


class SampledRows:
    """`at_ns` is the time of the one sample, or None if there is one at each step."""

    def __init__(self, at_ns: int | None) -> None:
        self._at_ns = at_ns
        self._doubts: list[tuple[int, int]] = []  # each includes both of its times
        self._latest_ns: dict[str, int] = {}  # each protocol's last event, up to `at_ns`
        self._has_every_change = True
        self._held: dict[int, list[Rows]] = defaultdict(list)

    def _note_doubts(self, block: RowBlock) -> None:
        self._has_every_change &= block.has_every_change
        rows, times = block.rows, _times(block.rows)
        for index, channel in enumerate(block.channels):
            if (venue := venue_of(channel.protocol)) is NO_VENUE:
                continue
            is_own = rows["channel"] == index
            if venue.most_lateness_ns:
                starts_ns = times[is_own & (rows["kind"] == GAP)].tolist()
                self._doubts += [(ns - venue.most_lateness_ns, ns) for ns in starts_ns]
            if self._at_ns is not None:
                is_before = is_own & (rows["kind"] < GAP) & (times <= self._at_ns)
                latest_ns = self._latest_ns.get(channel.protocol, 0)
                self._latest_ns[channel.protocol] = int(times[is_before].max(initial=latest_ns))

    def _sort(self, block: RowBlock) -> Iterator[Rows]:
        """To keep the time linear, the held rows are sorted only when their count has doubled."""
        lateness_ns = [venue_of(each.protocol).most_lateness_ns for each in block.channels]
        if not any(lateness_ns):
            yield block.rows
            return
        for index in np.unique(block.rows["channel"]).tolist():
            rows = pick(block.rows, np.flatnonzero(block.rows["channel"] == index))
            if not lateness_ns[index]:
                yield rows
                continue
            (held := self._held[index]).append(rows)
            if sum(map(len, held)) >= 2 * len(held[0]):
                rows, settled = sort_by_time(join(held), lateness_ns[index])
                held[:] = [rows[settled:]]
                yield rows[:settled]

    def prepare(self, blocks: Iterator[RowBlock]) -> Iterator[RowBlock]:
        """One moment needs no sorting, since the playback leaves out each row that is after it."""
        for block in blocks:
            self._note_doubts(block)
            parts = list(self._sort(block)) if self._at_ns is None else [block.rows]
            yield from (block._replace(rows=rows) for rows in parts or [block.rows[:0]])
        for index, held in self._held.items():
            lateness_ns = venue_of(block.channels[index].protocol).most_lateness_ns
            yield block._replace(rows=sort_by_time(join(held), lateness_ns)[0])

    def _is_on_unheard_date(self, at_ns: int) -> bool:
        for protocol, latest_ns in self._latest_ns.items():
            calendar = venue_of(protocol).calendar
            if 0 < latest_ns < END_OF_TIME and (
                calendar.date_of(latest_ns) < (date := calendar.date_of(at_ns))
                and calendar.trading_hours_ns(date)[0] <= at_ns
            ):
                return True
        return False

    def are_in_doubt(self, times_ns: Any) -> Any:
        """Return which samples are stale, whatever their books say."""
        if not self._has_every_change or (self._at_ns and self._is_on_unheard_date(self._at_ns)):
            return np.ones(len(times_ns), bool)
        return Ranges(self._doubts).hold(times_ns)
