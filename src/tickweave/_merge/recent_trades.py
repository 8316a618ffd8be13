"""A numbering's memory of recent trades, with which later copies are compared.

It grows to hold those of the last `ttl_seconds`, and those that a slow region has yet to bring.
"""

from .._core import NumberingCore
from .copies import Known, TradeCopy
from .source_state import SourceState

LEAST_ROOM = 32  # each symbol has this much of its own, however quiet it is


class RecentTrades(NumberingCore):
    __slots__ = ("_reviewed_ns", "_series", "_state")

    def __init__(self, state: SourceState, session: int, ends_ns: int) -> None:
        self._state, self._series = state, state.budget.take_series()
        super().__init__(state.budget.arbiter, *self._series, session, ends_ns)
        self._reviewed_ns = state.budget.now()
        self.resize(LEAST_ROOM)

    def known(self, number: int) -> Known | None:
        found = self.recall(number)
        return found and Known(*found)

    def show(self, copy: TradeCopy) -> None:
        """Count a copy that is neither a replay nor damaged, in its regions' wins and health."""
        trade = copy.trade
        for inlet, ts_recv in copy.arrivals:
            self.show_arbiter(inlet.region_id, copy.number, trade.price, trade.size, ts_recv)
            inlet.note_progress(copy.delay_ns)

    def review_room(self) -> None:
        """The older half of the memory will be overwritten before the next call."""
        budget, now_ns = self._state.budget, self._state.budget.now()
        lap_ns, self._reviewed_ns = 2 * (now_ns - self._reviewed_ns), now_ns
        is_needed = lap_ns < budget.ttl_ns or self._awaits_copies_before(self.room // 2)
        if is_needed and self.room <= budget.room:
            self._set_room(2 * self.room)

    def trim(self) -> None:
        budget = self._state.budget
        is_slow = budget.now() - self._reviewed_ns > 2 * budget.ttl_ns
        if is_slow and not self._awaits_copies_before(self.room // 4, freed=self.room // 2):
            self._set_room(self.room // 2)

    def release_memory(self) -> None:
        self._set_room(LEAST_ROOM)
        self._state.budget.return_series(self._series)

    def _awaits_copies_before(self, latest: int, freed: int = 0) -> bool:
        """Return True if a slow region needs more than this many of the latest trades."""
        state = self._state
        return state.budget.has_room_for_slow_regions(freed) and self.awaits_copies(
            (self.next or 0) - latest, state.regions
        )

    def _set_room(self, room: int) -> None:
        budget = self._state.budget
        budget.room -= room - self.room
        self.resize(room)
        (budget.borrowers.add if room > LEAST_ROOM else budget.borrowers.discard)(self)
