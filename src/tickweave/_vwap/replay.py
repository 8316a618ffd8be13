"""Takes one day's trades through a VWAP, and stops at the end of each interval to be read."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._config import DAY_NS
from .._core import TRADE_COLUMNS, VwapCore
from .._decode.row_fields import NAMES
from .._errors import InputError
from .._tables.gaps import END_OF_TIME
from .batches import prepare
from .config import VwapConfig
from .days import Day, Gap

_ACTIONS = pa.array(NAMES["action"])
_UNKNOWN = NAMES["action"].index("unknown")
_NO_TIME = -1


def _read_actions(rows: Any) -> NDArray[np.uint8]:
    coded = rows["action"].dictionary_encode()
    codes = pc.index_in(coded.dictionary, _ACTIONS).take(coded.indices).fill_null(_UNKNOWN)
    return np.asarray(codes, np.uint8)


def _read_times(rows: Any) -> NDArray[np.int64]:
    return np.array(rows["ts_event"].fill_null(_NO_TIME), np.int64)


class Replay:
    """A recording can be read ahead, so a time is trusted if a neighbouring row bears it out."""

    def __init__(self, day: Day, config: VwapConfig) -> None:
        self.day, self.windows = day, config.windows
        self.core = VwapCore(config.for_core(), frozenset(config.excluded_conditions))
        self.nameless = 0
        self.factors = {
            row["symbol"]: row["display_factor"] for row in day.definitions if row["display_factor"]
        }
        # CME's trades bear an instrument's id until its definition comes.
        self._names = {
            str(row["instrument_id"]): row["symbol"]
            for row in day.definitions
            if day.protocol == "mdp3" and row["display_factor"]
        }
        joins = [Gap(0, day.joined_ns - 1, None)] if day.joined_ns else []
        self._gaps = sorted(day.gaps + joins, key=lambda gap: -gap.start_ns)
        self._jump_ns = config.jump_seconds * 10**9
        self._now_ns = _NO_TIME

    def _trusted_times(self, rows: Any, later: Any) -> NDArray[np.int64]:
        """How far time has come at each row. The last row of all may be up to a day ahead."""
        times = _read_times(rows)
        places = np.flatnonzero(times >= 0)
        own = times[places]
        if len(own):
            following = _read_times(later) if later else own[:0]
            before = np.concatenate([[self._now_ns], own[:-1]])
            last = own[-1] if before[-1] < 0 else min(int(before[-1]) + DAY_NS, END_OF_TIME)
            after = np.concatenate([own[1:], following[following >= 0][:1], [last]])[: len(own)]
            times[places[own - np.maximum(before, after) > self._jump_ns]] = _NO_TIME
        return np.maximum.accumulate(np.maximum(times, self._now_ns))

    def _named(self, rows: Any) -> Any:
        """A trade with no symbol may be any symbol's."""
        if rows["symbol"].null_count:
            for ts_event in rows.filter(rows["symbol"].is_null())["ts_event"].to_pylist():
                start_ns = max(ts_event or 0, 0)
                self._gaps.append(
                    Gap(start_ns, END_OF_TIME if ts_event is None else start_ns, None)
                )
                self.nameless += 1
            self._gaps.sort(key=lambda gap: -gap.start_ns)
            rows = rows.filter(rows["symbol"].is_valid())
        if not self._names:
            return rows
        coded = rows["symbol"].dictionary_encode()
        names = [self._names.get(name, name) for name in coded.dictionary.to_pylist()]
        renamed = pa.DictionaryArray.from_arrays(coded.indices, pa.array(names, pa.string()))
        return rows.set_column(rows.schema.get_field_index("symbol"), "symbol", renamed)

    def _settle(self, time_ns: int) -> None:
        if time_ns >= 0:
            self.core.advance(time_ns)
        while self._gaps and self._gaps[-1].start_ns <= time_ns:
            self.core.mark_gap(*self._gaps.pop())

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
        batches = filter(len, map(self._named, self.day.trades))
        try:
            for rows, later in pairwise(chain(batches, [None])):
                yield from self._apply(rows, later, interval_ns)
            self._settle(self._now_ns)
            for gap in self._gaps:
                self.core.mark_gap(*gap)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"the trades of {self.day.date}: {error}") from None
        if interval_ns and self._now_ns >= 0:
            yield min(self._now_ns + 1, END_OF_TIME)
