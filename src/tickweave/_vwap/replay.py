"""Takes one day's trades through a VWAP, and stops at the end of each interval to be read."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._config import DAY_NS, END_OF_TIME
from .._core import TRADE_COLUMNS, VwapCore
from .._errors import InputError
from .._tables.row_fields import NAMES
from .batches import prepare
from .config import VwapConfig
from .days import Day
from .instruments import Instrument, Instruments
from .marks import EARLIEST_NS, Mark, find_marks

_ACTIONS = pa.array(NAMES["action"])
_UNKNOWN = NAMES["action"].index("unknown")
_NO_TIME = -1
_LONGEST_JUMP_NS = 2 * 10**9  # a longer one needs a later row to bear it out
_COLUMNS = [*TRADE_COLUMNS, "venue", "conditions", "action"]


def _read_actions(rows: Any) -> NDArray[np.uint8]:
    coded = rows["action"].dictionary_encode()
    codes = pc.index_in(coded.dictionary, _ACTIONS).take(coded.indices).fill_null(_UNKNOWN)
    return np.asarray(codes, np.uint8)


def _read_times(rows: Any) -> NDArray[np.int64]:
    return np.array(rows["ts_event"].fill_null(_NO_TIME), np.int64)


class Replay:
    """A recording can be read ahead, so a time is trusted if a nearby row bears it out."""

    def __init__(self, day: Day, config: VwapConfig, *, combines_venues: bool) -> None:
        self.day, self.windows = day, config.window_seconds
        self.instruments = Instruments(day, combines_venues=combines_venues)
        self.nameless, self.kept_trades = 0, config.kept_trades
        self.factors = {
            row["symbol"]: row["display_factor"] for row in day.definitions if row["display_factor"]
        }
        self._last_doubt_ns = _NO_TIME
        self._marks: list[tuple[int, int, Mark]] = []  # a heap, whose first is the earliest
        for mark in find_marks(day, self.instruments):
            self._add_mark(mark)
        self.core = VwapCore(config.for_core(), frozenset(config.excluded_conditions))
        self._session_starts = config.session_starts
        self._now_ns = _NO_TIME

    def list_instruments(self) -> list[tuple[str, Instrument]]:
        """Return the key and the instrument of each figure so far, in the core's order."""
        return [(key, self.instruments.listed[int(key)]) for key in self.core.symbols()]

    def _open_ns(self) -> int:
        opened = bisect_right(self._session_starts, self._now_ns)
        return self._session_starts[opened - 1] if opened else 0

    def has_doubt(self) -> bool:
        """Return whether a gap touches the session. It may hide a symbol that has no figure."""
        return self._last_doubt_ns >= self._open_ns()

    def _add_mark(self, mark: Mark) -> None:
        self._last_doubt_ns = max(self._last_doubt_ns, mark.end_ns)
        heapq.heappush(self._marks, (mark.start_ns, id(mark), mark))

    def _before_the_windows(self) -> int:
        """Return a time at which a mark touches the figure since the open, and no window if it can.

        An input that ends after its last trade leaves the day's total short. The windows are
        read as of that trade, so they are still exact.
        """
        return max(self._now_ns - (max(self.windows) + 1) * 10**9, self._open_ns(), EARLIEST_NS)

    def _apply_marks(self, time_ns: int) -> None:
        """Only a mark's end matters to the core, so of those with the same keys one is enough."""
        latest: dict[int, Mark] = {}
        while self._marks and self._marks[0][0] <= time_ns:
            mark = heapq.heappop(self._marks)[2]
            if mark.is_after_input and 0 <= self._now_ns < mark.start_ns and time_ns == END_OF_TIME:
                mark = mark._replace(start_ns=0, end_ns=self._before_the_windows())
            if mark.end_ns >= latest.setdefault(id(mark.keys), mark).end_ns:
                latest[id(mark.keys)] = mark
        for mark in latest.values():
            self.core.mark_gap(mark.start_ns, mark.end_ns, mark.keys)

    def _trusted_times(self, rows: Any, later: Any) -> NDArray[np.int64]:
        """How far time has come at each row. The last row of all may be up to a day ahead."""
        times = _read_times(rows)
        places = np.flatnonzero(times >= 0)
        own = times[places]
        if len(own):
            following = _read_times(later) if later else own[:0]
            before = np.concatenate([[self._now_ns], own[:-1]])
            last = own[-1] if before[-1] < 0 else min(int(before[-1]) + DAY_NS, END_OF_TIME)
            after = np.concatenate([own[1:], following[following >= 0][:2]])
            after = np.append(after, last) if len(after) < len(own) else after
            after = np.maximum(after, np.append(after[1:], _NO_TIME))[: len(own)]
            times[places[own - np.maximum(before, after) > _LONGEST_JUMP_NS]] = _NO_TIME
        return np.maximum.accumulate(np.maximum(times, self._now_ns))

    def _named(self, rows: Any) -> Any:
        """Put each row's key in place of its symbol. A trade with no symbol may be any symbol's."""
        if (is_too_early := pc.less(rows["ts_event"], EARLIEST_NS)).true_count:
            times = pc.if_else(is_too_early, None, rows["ts_event"])
            rows = rows.set_column(_COLUMNS.index("ts_event"), "ts_event", times)
        if rows["symbol"].null_count:
            for ts_event in rows.filter(rows["symbol"].is_null())["ts_event"].to_pylist():
                self._add_mark(Mark(ts_event or 0, ts_event or END_OF_TIME, None))
                self.nameless += 1
            rows = rows.filter(rows["symbol"].is_valid())
        return rows.set_column(_COLUMNS.index("symbol"), "symbol", self.instruments.keys_of(rows))

    def _settle(self, time_ns: int) -> None:
        if time_ns >= 0:
            self.core.advance(time_ns)
        self._apply_marks(time_ns)

    def _close_intervals(self, last_ns: int, next_ns: int, interval_ns: int) -> Iterator[int]:
        """Once the windows have emptied, an idle spell has nothing more to show."""
        first_end = (last_ns // interval_ns + 1) * interval_ns
        emptied = last_ns + max(self.windows) * 10**9 + interval_ns
        for end_ns in range(first_end, min(next_ns, emptied) + 1, interval_ns):
            self._settle(end_ns - 1)
            yield end_ns

    def _apply(self, rows: Any, later: Any, interval_ns: int | None) -> Iterator[int]:
        values = [rows[name] for name in TRADE_COLUMNS]
        columns, count = prepare(
            self.core, values, rows["venue"], rows["conditions"], _read_actions(rows)
        )
        times = np.concatenate([[self._now_ns], self._trusted_times(rows, later)])
        start = 0
        for stop in np.flatnonzero(np.diff(times // interval_ns)).tolist() if interval_ns else ():
            columns.apply(start, stop)
            start, (last_ns, next_ns) = stop, times[stop : stop + 2].tolist()
            if interval_ns and last_ns >= 0:
                yield from self._close_intervals(last_ns, next_ns, interval_ns)
        columns.apply(start, count)
        self._now_ns = int(times[-1])

    def run(self, interval_ns: int | None) -> Iterator[int]:
        """Yield the end of each interval; the last ends just after the day's last row."""
        batches = filter(len, map(self._named, self.day.repeats.read_without(_COLUMNS)))
        try:
            for rows, later in pairwise(chain(batches, [None])):
                yield from self._apply(rows, later, interval_ns)
            self._settle(self._now_ns)
            self._apply_marks(END_OF_TIME)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"the trades of {self.day.date}: {error}") from None
        if interval_ns and self._now_ns >= 0:
            yield min(self._now_ns + 1, END_OF_TIME)
