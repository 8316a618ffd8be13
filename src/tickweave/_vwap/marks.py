"""Turns a day's gap rows into the figures and the times that they put in doubt."""

from collections.abc import Iterator
from typing import NamedTuple

from .._config import END_OF_TIME
from .._tables.gaps import GapRow
from .days import Day
from .instruments import Instruments, Keys

# TW_VWAP_EARLIEST_NS: a time before 1971 is in some other unit.
EARLIEST_NS = 31_536_000 * 10**9


class Mark(NamedTuple):
    """Trades of these keys, or with None of any, may be missing or wrong between the two times."""

    start_ns: int
    end_ns: int
    keys: Keys | None
    is_after_input: bool = False  # the input ends at `start_ns`, before its day does
    seen_ns: int | None = None  # when the gap came to light


def _to_mark(gap: GapRow, instruments: Instruments) -> Mark:
    """A time that cannot be right says no more than a missing one."""
    start_ns, end_ns = max(gap.ts_event_start or 0, 0), gap.ts_event_end or 0
    end_ns = END_OF_TIME if end_ns < EARLIEST_NS else end_ns
    if start_ns > end_ns:
        start_ns, end_ns = end_ns, start_ns
    is_after_input = gap.reason == "cut" and gap.ts_event_end is None
    return Mark(start_ns, end_ns, instruments.touched_by(gap), is_after_input, gap.ts_recv)


def find_marks(day: Day, instruments: Instruments) -> Iterator[Mark]:
    """A symbol's `aggTrade` rows do not count beside its `trade` rows, so nor do their gaps."""
    unused = {f"aggTrade:{symbol}" for symbol in day.repeats.with_both_streams}
    for gap in day.record.gaps:
        if gap.channel not in unused:
            yield _to_mark(gap, instruments)
    for channel, time_ns in day.record.late_joins.items():
        if channel not in unused and time_ns > EARLIEST_NS:
            yield Mark(0, time_ns - 1, None if channel is None else instruments.of_channel(channel))
