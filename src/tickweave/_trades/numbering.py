"""One symbol's ids in one session: what is due, what waits behind a hole, and what was lost.

An id below `next` has been given out or reported lost. One above it is held, until the hole before
it is filled or given up. A mark is the venue's word that an id exists, which makes a hole at the
tail. The clock for giving up is a count of ticks, which the owner advances.
"""

from array import array
from bisect import bisect_right

from .._arbiter import Arbiter
from .._core import NumberingCore
from .messages import Trade
from .sequences import MOST_LOST_RANGES, Outlet

# Ids and times disagree a little, and regions may give times to different precisions.
RESTART_MARGIN_NS = 10**9
FURTHEST_BAD_ID = 65_536  # beyond the highest; past this, the id is taken to be bad too


class Numbering(NumberingCore):
    """A Sequence, for event times from `session` up to `ends_ns`. `next` is None at first."""

    __slots__ = (
        "_lost",
        "_marks",
        "_outlet",
        "_top",
        "earliest_ns",
        "held",
        "is_open",
        "source",
        "start",
        "started_ns",
        "symbol",
    )

    def __init__(
        self, source: str, symbol: str, times: tuple[int, int], arbiter: Arbiter, outlet: Outlet
    ) -> None:
        super().__init__(arbiter, f"{source} {times[0]} {symbol}", *times)
        self.source, self.symbol, self._outlet = source, symbol, outlet
        self.start: int | None = None
        self.started_ns = 0  # the time of the venue's word, if that is what started it
        self.earliest_ns = self.ends_ns  # the earliest time of a trade that has been seen
        self.is_open = False
        self.held: dict[int, tuple[Trade, int]] = {}  # each with the tick at which it came
        self._marks: dict[int, int] = {}  # likewise
        self._lost = array("q")  # rising: each lost run's first id, and then the id after its last
        self._top = -1  # the highest id that has been held

    @property
    def highest(self) -> int:
        return max(self._top, (self.next or 0) - 1)

    @property
    def is_waiting(self) -> bool:
        return bool(self.held or self._marks)

    def covers(self, ts_event: int) -> bool:
        return self.session <= ts_event < self.ends_ns

    def is_spoken_of(self, region: int, ts_event: int) -> bool:
        """Whether the venue's word of its last id, by this region at this time, is of these ids.

        Once ids start again, that word is of the old ones until there has been a new one.
        """
        has_traded = self.earliest_ns < ts_event and self.has_heard(region)
        return self.covers(ts_event) and (self.session == 0 or has_traded)

    def note_connection(self, region: int) -> None:
        self.note_seen(region, self.highest)

    def begin_at(self, first: int) -> None:
        self.start = first
        self.skip_to(first)
        self._release()

    def lacks(self, trade_id: int) -> bool:
        if self.next is None or trade_id >= self.next:
            return trade_id not in self.held
        return bisect_right(self._lost, trade_id) % 2 == 1

    def shows_restart(self, trade_id: int, ts_event: int) -> bool:
        """A copy has its twin's time, so an old id with a new time is of another numbering."""
        known_ns = max(self.newest_ns, self.started_ns)
        return trade_id not in self.held and 0 < known_ns < ts_event - RESTART_MARGIN_NS

    def add(self, trade: Trade, trade_id: int, tick: int) -> None:
        """Take one that it lacks."""
        if self.next is not None and trade_id < self.next:
            self._fill_late(trade, trade_id)
            return
        self.held[trade_id] = trade, tick
        self._top = max(self._top, trade_id)
        self._release()

    def mark(self, last_id: int, tick: int) -> None:
        if self.next is None:
            self.begin_at(min([last_id + 1, *self.held]))
        assert self.next is not None
        if last_id >= self.next:
            self._marks.setdefault(last_id, tick)
        elif last_id == self.next - 1:
            self._close()
        self._release()

    def expect(self, trade_id: int, tick: int) -> None:
        """This id came with a trade that could not be used."""
        if self.next is None:
            self.begin_at(min([trade_id, *self.held]))
        if trade_id <= self.highest + FURTHEST_BAD_ID:
            self.mark(trade_id, tick)

    def give_up(self, tick: int) -> None:
        """Stop waiting for whatever was missed by this tick."""
        ends = [trade_id for trade_id, (_, came) in self.held.items() if came <= tick]
        ends += [last_id + 1 for last_id, came in self._marks.items() if came <= tick]
        if not ends:
            return
        if self.next is None:
            self.begin_at(min(self.held))
        limit = max(ends)
        for end in [*sorted(each for each in self.held if each < limit), limit]:
            self._lose_up_to(end)

    def open(self) -> None:
        if not self.is_open and self.next is not None:
            self.is_open = True
            self.set_settled(False)
            self._outlet.report(self, "reconnect", self.next)

    def end(self) -> None:
        """A new session has begun, so no id will show what an open gap cost."""
        if self.is_open:
            self.is_open = False
            self._outlet.report(self, "lost", self.next, end_ns=self.ends_ns)

    def _close(self) -> None:
        if self.is_open and self.next is not None:
            self.is_open = False
            self._outlet.report(self, "closed", self.next, self.next - 1)

    def _release(self) -> None:
        while (due := self.next) is not None and due in self.held:
            self._close()
            trade = self.held.pop(due)[0]
            self.next = due + 1
            self.note_time(trade.ts_event)
            self._outlet.emit(trade)
        if self._marks:
            self._marks = {each: came for each, came in self._marks.items() if each >= (due or 0)}
        self.set_settled(not (self.is_waiting or self.is_open))

    def _lose_up_to(self, end: int) -> None:
        if (first := self.next) is not None and first < end:
            self.skip_to(end)
            self.is_open = False
            self._lost.extend((first, end))
            del self._lost[: -2 * MOST_LOST_RANGES]
            end_ns = self.held[end][0].ts_event if end in self.held else None
            self._outlet.report(self, "lost", first, end - 1, end_ns=end_ns)
        self._release()

    def _fill_late(self, trade: Trade, trade_id: int) -> None:
        index = bisect_right(self._lost, trade_id) - 1
        first, end = self._lost[index : index + 2]
        before = [first, trade_id] if first < trade_id else []
        after = [trade_id + 1, end] if trade_id + 1 < end else []
        self._lost[index : index + 2] = array("q", before + after)
        del self._lost[: -2 * MOST_LOST_RANGES]
        self.note_time(trade.ts_event)
        trade.is_late = True
        self._outlet.emit(trade)
