"""Puts the rows of several tables, channels and feeds back into one order, in bounded memory.

Here a row's `session` is the number of its extent, which is one unbroken turn of one session on its
channel. A channel's extents have consecutive numbers, so its order is by extent, seq and seq_index.
Times are compared as unsigned integers, in which a null is later than any time.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .blocks import ROW, ROW_BYTES

Rows = NDArray[Any]
Place = tuple[int, int]  # an extent, and a sequence number in it

NULL, NEVER = 1 << 63, (1 << 64) - 1
NO_ROWS = np.zeros(0, ROW)

# NumPy copies a structured row one field at a time, and plain bytes many times faster.
BYTES = np.dtype(f"V{ROW_BYTES}")

_END: Place = (1 << 32, 0)


def join(parts: Iterable[Rows]) -> Rows:
    filled = [each.view(BYTES) for each in parts if len(each)] or [NO_ROWS]
    return (np.concatenate(filled) if len(filled) > 1 else filled[0]).view(ROW)


def pick(rows: Rows, places: NDArray[Any]) -> Rows:
    return rows.view(BYTES).take(places).view(ROW)


def _split(rows: Rows, is_chosen: NDArray[np.bool_]) -> tuple[Rows, Rows]:
    """Return the chosen rows and the others. Usually the chosen come first, and none is copied."""
    if is_chosen[: (count := np.count_nonzero(is_chosen))].all():
        return rows[:count], rows[count:]
    return pick(rows, np.flatnonzero(is_chosen)), pick(rows, np.flatnonzero(~is_chosen))


def _arrival_times(rows: Rows) -> NDArray[np.uint64]:
    return np.where(rows["ts_proc"] == NULL, rows["ts_event"], rows["ts_proc"])


def _by_lane(lanes: NDArray[Any]) -> list[NDArray[np.intp]]:
    order = np.argsort(lanes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(lanes[order])) + 1)


class _TimeOrder:
    """Interleaves lanes of rows by time, and keeps each lane's own order.

    A row counts as no later than the rows behind it in its lane. So a wild time holds nothing up,
    and a row with no time goes just before the next that has one.
    """

    def __init__(self) -> None:
        self._rows, self._lanes = NO_ROWS, np.zeros(0, np.uint16)

    def exchange(self, rows: Rows, lanes: NDArray[np.uint16], until_ns: int) -> Rows:
        """Take these rows, and return in order all that are no later than `until_ns`."""
        rows, lanes = join([self._rows, rows]), np.concatenate([self._lanes, lanes])
        times = _arrival_times(rows)
        for places in _by_lane(lanes):
            times[places[::-1]] = np.minimum.accumulate(times[places[::-1]])
        order = np.argsort(times, kind="stable")
        due, later = np.split(order, [np.count_nonzero(times <= until_ns)])
        self._rows, self._lanes = pick(rows, later), lanes[later]
        return pick(rows, due)


class Preview(NamedTuple):
    """Where each channel's rows begin in a batch, in order of appearance, and its earliest time."""

    firsts: dict[int, Place]
    time_ns: int


class TableReader:
    """One table's batches, with a preview of each.

    Previews are small, so they may run far ahead to find a quiet channel's next row.
    """

    def __init__(self, batches: Iterator[Rows], previews: Iterator[Preview]) -> None:
        self.held = NO_ROWS  # read, but not yet given
        self._batches, self._previews = batches, previews
        self._ahead: deque[Preview] = deque()
        self._firsts: dict[int, deque[Place]] = defaultdict(deque)

    def _preview_more(self) -> bool:
        if (preview := next(self._previews, None)) is not None:
            self._ahead.append(preview)
            for channel, place in preview.firsts.items():
                self._firsts[channel].append(place)
        return preview is not None

    def first_unread(self, channel: int) -> Place:
        while not self._firsts[channel] and self._preview_more():
            pass
        return self._firsts[channel][0] if self._firsts[channel] else _END

    def next_preview(self) -> Preview | None:
        return self._ahead[0] if self._ahead or self._preview_more() else None

    def read(self) -> None:
        for channel in self._ahead.popleft().firsts:
            self._firsts[channel].popleft()
        self.held = join([self.held, next(self._batches)])


def merge_tables(tables: list[TableReader], channels: list[int], marks: Rows) -> Iterator[Rows]:
    """Yield one date's rows in order. `channels` gives the channel of each extent.

    A row can be given once no table has an unread row before it in its channel. Each of `marks`
    goes before the tables' rows of its extent and number.
    """
    by_time = _TimeOrder() if len(set(channels)) > 1 else None
    while True:
        bounds = {
            channel: min((table.first_unread(channel) for table in tables), default=_END)
            for channel in set(channels)
        }
        limits = np.array(
            [
                NEVER if extent < bound else seq * (extent == bound)
                for extent, (bound, seq) in enumerate(map(bounds.__getitem__, channels))
            ],
            np.uint64,
        )
        ready, marks = _split(marks, marks["seq"] < limits[marks["session"]])
        parts = [ready]
        for table in tables:
            ready, table.held = _split(
                table.held, table.held["seq"] < limits[table.held["session"]]
            )
            parts.append(ready)
        rows = join(parts)
        rows = pick(rows, np.lexsort((rows["seq_index"], rows["seq"], rows["session"])))
        # A table whose very next row is also its channel's next is read before any other.
        turns = [
            (next(iter(preview.firsts.items())) not in bounds.items(), preview.time_ns, at)
            for at, table in enumerate(tables)
            if (preview := table.next_preview())
        ]
        until_ns = min((min(time_ns, NULL - 1) for _, time_ns, _ in turns), default=NEVER)
        yield by_time.exchange(rows, rows["channel"], until_ns) if by_time else rows
        if not turns:
            return
        tables[min(turns)[-1]].read()


def merge_feeds(feeds: list[Iterator[Rows]]) -> Iterator[Rows]:
    """Yield the rows of all the feeds by time. The feed that is furthest behind is read next."""
    if len(feeds) == 1:
        yield from feeds[0]
        return
    by_time, reached_ns = _TimeOrder(), dict.fromkeys(range(len(feeds)), 0)
    while reached_ns:
        lane = min(reached_ns, key=reached_ns.__getitem__)
        if (rows := next(feeds[lane], None)) is None:
            rows = NO_ROWS
            del reached_ns[lane]
        elif (time_ns := int(_arrival_times(rows).min(initial=NULL))) < NULL:
            reached_ns[lane] = time_ns
        until_ns = min(reached_ns.values(), default=NEVER)
        yield by_time.exchange(rows, np.full(len(rows), lane, np.uint16), until_ns)


class _Waiting:
    """Marks that each wait for the first row whose field reaches the mark's threshold."""

    def __init__(self, marks: Rows, thresholds: NDArray[Any]) -> None:
        order = np.argsort(thresholds, kind="stable")
        self.marks, self._thresholds = pick(marks, order), thresholds[order].view(np.int64)

    def take_reached(self, values: NDArray[Any]) -> tuple[Rows, NDArray[np.intp]]:
        """Return the marks that these values reach, and the index of the first that does so."""
        highest = np.maximum.accumulate(values.view(np.int64))
        count = self._thresholds.searchsorted(highest[-1], "right")
        reached, self.marks = self.marks[:count], self.marks[count:]
        thresholds, self._thresholds = self._thresholds[:count], self._thresholds[count:]
        return reached, highest.searchsorted(thresholds)


def insert_marks(
    chunks: Iterable[Rows], numbered: Rows, timed: Rows, times_ns: NDArray[np.uint64]
) -> Iterator[Rows]:
    """Yield the rows in the order that they come, with marks among them.

    Each of `numbered` goes before the first row of its channel that has reached its number. Each of
    `timed` goes before the first event at or after its time in `times_ns`, or else last.
    """
    by_time = _Waiting(timed, times_ns)
    by_channel = {
        int(own["channel"][0]): _Waiting(own, own["seq"])
        for places in _by_lane(numbered["channel"])
        if len(own := pick(numbered, places))
    }
    for rows in filter(len, chunks):
        found = [by_time.take_reached(rows["ts_event"])] if len(by_time.marks) else []
        for places in _by_lane(rows["channel"]) if by_channel else ():
            if waiting := by_channel.get(int(rows["channel"][places[0]])):
                marks, indexes = waiting.take_reached(rows["seq"][places])
                found.append((marks, places[indexes]))
        if len(marks := join(marks for marks, _ in found)):
            before = np.concatenate([places for _, places in found])
            yield np.insert(rows.view(BYTES), before, marks.view(BYTES)).view(ROW)
        else:
            yield rows
    yield join(each.marks for each in (by_time, *by_channel.values()))
