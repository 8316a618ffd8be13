"""Makes one trade date's bars from the trades and the marks that its VWAP is made from."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._config import DAY_NS, END_OF_TIME
from .._tables.amendments import read_net_trades
from .._tables.repeats import is_among
from .._tables.selection import Selection
from .._venues import calendars
from .._vwap.days import Day
from .._vwap.instruments import Instruments, Keys
from .._vwap.marks import EARLIEST_NS, Mark, find_marks
from .bar_doubts import BarsInDoubt, Conflicts, Stretch, find_edges, widen_gaps
from .bar_sums import TRADE_COLUMNS, OpenBars, merge_parts, parts_of_trades

# No trade date is this long, so one whose events are further apart has a wrong time among them.
_LONGEST_DAY_NS = 7 * DAY_NS


def _read_times(rows: Any) -> NDArray[np.int64]:
    return np.asarray(rows["ts_event"].fill_null(0), np.int64)


def _is_usable(trades: Any) -> NDArray[np.bool_]:
    has_values = pc.and_(trades["symbol"].is_valid(), trades["price"].is_valid())
    has_size = np.asarray(trades["size"].fill_null(-1)) >= 0
    return np.array(np.array(has_values) & has_size & (_read_times(trades) >= EARLIEST_NS), bool)


def session_times(day: Day) -> list[int]:
    times = (ns for each in day.sessions for ns in (each.first_ts_event, each.last_ts_event))
    return [ns for ns in times if ns and ns >= EARLIEST_NS]


def is_selected(day: Day, selection: Selection) -> bool:
    times = [*session_times(day), *calendars()[day.calendar].bounds_ns(day.date)]
    return min(times) < selection.end_ns and selection.start_ns <= max(times)


class DayBars:
    """Reads the trades twice, first to find their doubts and how far out of order they are.

    Intervals are counted from the start of the trade date, so that no bar spans two dates.
    """

    def __init__(self, day: Day, interval_ns: int, selection: Selection) -> None:
        calendar = calendars()[day.calendar]
        self.day, self._interval_ns, self._selection = day, interval_ns, selection
        self._bounds_ns = calendar.bounds_ns(day.date)
        self._instruments = Instruments(
            day, combines_venues=calendar.lists_shares, lists_untraded=True
        )
        self._marks = list(find_marks(widen_gaps(day), self._instruments))
        self._earliest_ns: list[int] = []  # of each batch of trades
        times = [*session_times(day), *self._survey()]
        self.events_ns = (min(times), max(times)) if times else None
        if self.events_ns:
            self._marks += find_edges(day, *self.events_ns)
        self._list_instruments()
        self._selected_keys: dict[tuple[Keys | None, bool], NDArray[np.int64]] = {}

    def _mark_unusable(self, rows: Any, is_unusable: NDArray[np.bool_]) -> None:
        """A row with no symbol may be any symbol's, and one with no time may be of any bar."""
        rows = rows.filter(is_unusable)
        for own in rows.filter(rows["symbol"].is_valid()), rows.filter(rows["symbol"].is_null()):
            is_named = len(own) and not own["symbol"].null_count
            keys = self._instruments.keys_of(own).to_pylist() if is_named else [None] * len(own)
            for key, time_ns in zip(keys, _read_times(own).tolist(), strict=True):
                start_ns, end_ns = (time_ns,) * 2 if time_ns >= EARLIEST_NS else (0, END_OF_TIME)
                self._marks.append(Mark(start_ns, end_ns, None if key is None else (key,)))

    def _survey(self) -> Iterator[int]:
        """Mark the rows that cannot be counted, and yield each batch's first and last time."""
        conflicts, columns = Conflicts(self.day), ["ts_event", "symbol", "venue", "action"]
        for rows in self.day.read_trades([*columns, "channel", "seq"]):
            is_known = is_among(rows["action"], ["new", "cancel", "correct"])
            self._mark_unusable(rows, ~np.array(is_known, bool) | conflicts.holds(rows))
        for trades in read_net_trades(self.day.read_trades, TRADE_COLUMNS):
            is_usable = _is_usable(trades)
            self._mark_unusable(trades, ~is_usable)
            times = _read_times(trades)[is_usable]
            self._earliest_ns.append(int(times.min(initial=END_OF_TIME)))
            yield from (int(times.min()), int(times.max())) if len(times) else ()

    def _list_instruments(self) -> None:
        """Number the selected instruments in the order of their names. The others get -1."""
        listed, wanted = self._instruments.listed, self._selection.symbols
        if wanted is not None:
            rows = self.day.definitions
            wanted |= {row["symbol"] for row in rows if str(row["instrument_id"]) in wanted}
        chosen = [at for at, each in enumerate(listed) if wanted is None or each.symbol in wanted]
        chosen.sort(key=lambda at: (listed[at].symbol, listed[at].venue or ""))
        self._numbers = np.full(len(listed), -1, np.int64)
        self._numbers[chosen] = np.arange(len(chosen))
        self.symbols = [listed[at].symbol for at in chosen]
        venues = (self._instruments.venues_of(listed[at]) for at in chosen)
        self.venues = [own[0] if len(own) == 1 else None for own in venues]
        self.known = {each.symbol for each in listed}
        self.traded = self._instruments.traded

    def _interval_of(self, time_ns: Any) -> Any:
        return (time_ns - self._bounds_ns[0]) // self._interval_ns

    def start_times(self, intervals: NDArray[np.int64]) -> NDArray[np.int64]:
        return intervals * self._interval_ns + self._bounds_ns[0]

    def _keys_of(self, mark: Mark) -> NDArray[np.int64]:
        """At either end of the input, a symbol with no trade has a bar only if it is named."""
        is_edge = mark.is_after_input or mark.start_ns < EARLIEST_NS
        if (name := (mark.keys, is_edge)) not in self._selected_keys:
            own = self._numbers if mark.keys is None else self._numbers[list(map(int, mark.keys))]
            own = own[own >= 0]
            if is_edge and self._selection.symbols is None:
                own = own[np.array([self.symbols[at] in self.traded for at in own], bool)]
            self._selected_keys[name] = own
        return self._selected_keys[name]

    def _heard_ns(self) -> tuple[int, int]:
        """Return the times of the day's first and last events, unless one cannot be right."""
        first_ns, last_ns = self.events_ns or (self._bounds_ns[0],) * 2
        if last_ns - first_ns > _LONGEST_DAY_NS:
            return max(first_ns, self._bounds_ns[0]), min(last_ns, self._bounds_ns[1] - 1)
        return first_ns, last_ns

    def _stretch_of(self, mark: Mark) -> Iterator[Stretch]:
        """A mark with an open side stops where the input does, but keeps one interval at least."""
        heard_ns, selection = self._heard_ns(), self._selection
        start_ns = max(mark.start_ns, min(heard_ns[0], self._bounds_ns[0]))
        end_ns = min(mark.end_ns, max(heard_ns[1], self._bounds_ns[1] - 1))
        start_ns, end_ns = max(start_ns, selection.start_ns), min(end_ns, selection.end_ns - 1)
        if start_ns > end_ns:
            return
        if mark.start_ns < EARLIEST_NS:
            start_ns = min(max(start_ns, heard_ns[0]), end_ns)
        if mark.end_ns == END_OF_TIME:
            seen_ns = 0 if mark.is_after_input else mark.seen_ns or 0
            end_ns = max(min(end_ns, max(heard_ns[1], seen_ns)), start_ns)
        yield Stretch(self._interval_of(start_ns), self._interval_of(end_ns), self._keys_of(mark))

    def _parts_of(self, trades: Any) -> Any:
        """A trade of no shares, such as an auction that matched none, sets no price."""
        times, selection = _read_times(trades), self._selection
        is_counted = _is_usable(trades) & (np.asarray(trades["size"].fill_null(0)) > 0)
        trades = trades.filter(
            is_counted & (times >= selection.start_ns) & (times < selection.end_ns)
        )
        keys = self._instruments.keys_of(trades)
        numbers = self._numbers[keys.dictionary.cast(pa.int64()).to_numpy()][
            keys.indices.to_numpy()
        ]
        trades = trades.filter(numbers >= 0)
        intervals = self._interval_of(_read_times(trades))
        return parts_of_trades(trades, intervals, numbers[numbers >= 0])

    def is_complete(self, bars: Any) -> NDArray[np.bool_]:
        """A bar is also incomplete if the selection cuts it, or if its time cannot be right."""
        starts, selection = self.start_times(bars["interval"].to_numpy()), self._selection
        first_ns, last_ns = self._heard_ns()
        is_whole = (starts >= selection.start_ns) & (starts <= selection.end_ns - self._interval_ns)
        is_likely = (starts > first_ns - self._interval_ns) & (starts <= last_ns)
        in_doubt = np.array(bars["in_doubt"].fill_null(False), bool)
        return np.array(is_whole & is_likely & ~in_doubt, bool)

    def read(self) -> Iterator[Any]:
        """Yield tables of merged parts, in order. A bar goes once no later trade can be in it."""
        stretches = (stretch for mark in self._marks for stretch in self._stretch_of(mark))
        doubts, open_bars = BarsInDoubt(stretches, len(self.symbols)), OpenBars()

        def take_before(interval: int) -> Iterator[Any]:
            bars = open_bars.take_before(interval)
            intervals, start = bars["interval"].to_numpy(), 0
            for stop_interval, in_doubt in doubts.take_before(interval):
                stop = int(np.searchsorted(intervals, stop_interval))
                yield merge_parts([bars[start:stop], in_doubt])
                start = stop
            yield bars[start:]

        still_to_come = np.minimum.accumulate(self._earliest_ns[::-1])[::-1].tolist()
        batches = read_net_trades(self.day.read_trades, TRADE_COLUMNS)
        for trades, earliest_ns in zip(batches, still_to_come, strict=True):
            if earliest_ns >= self._selection.end_ns:
                break
            yield from take_before(self._interval_of(earliest_ns))
            open_bars.add(self._parts_of(trades))
        yield from take_before(END_OF_TIME)
