"""One symbol's ids in one session: what is due, what waits behind a hole, and what was lost.

It has no I/O. Its clock is a count of ticks, which its owner advances.
"""

from bisect import bisect_right
from operator import attrgetter
from typing import Protocol

from .._core import NumberingCore
from .messages import Trade

MOST_LOST_RANGES = 1024
# Ids and times disagree a little, so an id from before the start shows a restart only past this.
RESTART_MARGIN_NS = 10**9
# A time further ahead of its receipt than this is not believed, or replays would be judged by it.
MOST_SKEW_NS = 2 * 10**9


class Outlet(Protocol):
    def emit(self, trade: Trade) -> None: ...

    def report(
        self,
        numbering: "Numbering",
        reason: str,
        first: int | None,
        last: int | None,
        end_ns: int | None,
    ) -> None: ...


class Numbering(NumberingCore):
    """It covers event times from `session` up to `ends_ns`. `next` is None until it has started.

    `expected` is `next` while nothing else has to be done before that trade is given out.
    """

    __slots__ = (
        "held",
        "is_open",
        "lost",
        "marks",
        "newest_ids",
        "outlet",
        "source",
        "start",
        "started_ns",
        "symbol",
        "top",
    )

    def __init__(
        self, source: str, symbol: str, session: int, ends_ns: int, outlet: Outlet
    ) -> None:
        self.source, self.symbol, self.key = source, symbol, f"{source} {session} {symbol}"
        self.session, self.ends_ns, self.outlet = session, ends_ns, outlet
        self.start: int | None = None
        self.next = self.expected = None
        self.started_ns = 0  # the time of the venue's word, if that is what started it
        self.lost_end = 0  # every id from here to `next` has been given out
        self.held: dict[int, tuple[Trade, int]] = {}  # each with the tick at which it came
        self.marks: dict[int, int] = {}
        self.lost: list[range] = []
        self.top, self.newest_ns = -1, 0  # the highest id held so far; the latest time taken
        self.newest_ids: set[str] | None = None  # for text ids: those at `newest_ns`
        self.seen_by = {}  # for each region, up to where its copies are replays
        self.is_open = False  # every connection was lost, and no id has shown what that cost

    @property
    def highest(self) -> int:
        return max(self.top, (self.next or 0) - 1)

    def begin_at(self, first: int) -> None:
        self.start = self.next = self.lost_end = first
        self._release()

    def lacks(self, trade_id: int) -> bool:
        if self.next is None or trade_id >= self.next:
            return trade_id not in self.held
        index = bisect_right(self.lost, trade_id, key=attrgetter("start"))
        return index > 0 and trade_id in self.lost[index - 1]

    def shows_restart(self, trade: Trade, trade_id: int) -> bool:
        """A copy has its twin's time, so an old id with a new time is of another numbering."""
        if self.start is not None and trade_id < self.start:
            return (
                trade.ts_event > (max(self.newest_ns, self.started_ns) or 2**63) + RESTART_MARGIN_NS
            )
        return trade.ts_event > self.newest_ns > 0

    def add(self, trade: Trade, trade_id: int, tick: int) -> None:
        """One that it lacks."""
        if self.next is not None and trade_id < self.next:
            self._fill_late(trade, trade_id)
            return
        self.held[trade_id] = trade, tick
        self.top = max(self.top, trade_id)
        self._release()

    def mark(self, last_id: int, tick: int) -> None:
        if self.next is None:
            self.begin_at(min([last_id + 1, *self.held]))
        assert self.next is not None
        if last_id >= self.next:
            self.marks.setdefault(last_id, tick)
        elif last_id == self.next - 1:
            self._close()
        self._release()

    def give_up(self, tick: int) -> None:
        """Stop waiting for whatever was missed by this tick."""
        ends = [trade_id for trade_id, (_, came) in self.held.items() if came <= tick]
        ends += [last_id + 1 for last_id, came in self.marks.items() if came <= tick]
        if not ends:
            return
        if self.next is None:
            self.begin_at(min(self.held))
        limit = max(ends)
        for end in [*sorted(each for each in self.held if each < limit), limit]:
            self._lose_up_to(end)

    def open(self) -> None:
        """Nothing is waiting, and no region is left to bring more."""
        if not self.is_open and (self.next is not None or self.newest_ids is not None):
            self.is_open, self.expected = True, None
            self.outlet.report(self, "reconnect", self.next, None, None)

    def end(self) -> None:
        """A new session has begun, so no id will show what an open gap cost."""
        if self.is_open:
            self.is_open = False
            self.outlet.report(self, "lost", self.next, None, self.ends_ns)

    def add_unnumbered(self, trade: Trade, trade_id: str) -> None:
        if self.is_open:
            self.is_open = False
            self.outlet.report(self, "lost", None, None, trade.ts_event)
        self.newest_ids = self.newest_ids or set()
        if self.newest_ns < trade.ts_event < trade.ts_recv + MOST_SKEW_NS:
            self.newest_ns, self.newest_ids = trade.ts_event, set()
        if trade.ts_event == self.newest_ns:
            self.newest_ids.add(trade_id)
        self.outlet.emit(trade)

    def _close(self) -> None:
        if self.is_open and self.next is not None:
            self.is_open = False
            self.outlet.report(self, "closed", self.next, self.next - 1, None)

    def _release(self) -> None:
        while self.next is not None and self.next in self.held:
            self._close()
            trade = self.held.pop(self.next)[0]
            self.next += 1
            self.newest_ns = max(self.newest_ns, trade.ts_event)
            self.outlet.emit(trade)
        if self.marks:
            self.marks = {
                each: came for each, came in self.marks.items() if each >= (self.next or 0)
            }
        self.expected = None if self.held or self.marks or self.is_open else self.next

    def _lose_up_to(self, end: int) -> None:
        if self.next is not None and self.next < end:
            first, self.next, self.lost_end, self.is_open = self.next, end, end, False
            self.lost = [*self.lost[1 - MOST_LOST_RANGES :], range(first, end)]
            after = self.held.get(end)
            self.outlet.report(self, "lost", first, end - 1, after and after[0].ts_event)
        self._release()

    def _fill_late(self, trade: Trade, trade_id: int) -> None:
        index = bisect_right(self.lost, trade_id, key=attrgetter("start")) - 1
        parts = range(self.lost[index].start, trade_id), range(trade_id + 1, self.lost[index].stop)
        self.lost[index : index + 1] = filter(None, parts)
        del self.lost[:-MOST_LOST_RANGES]
        self.newest_ns, trade.is_late = max(self.newest_ns, trade.ts_event), True
        self.outlet.emit(trade)
