"""A numbering's memory of recent trades, which grows to hold those of the last `ttl_seconds`."""

from .._core import NumberingCore
from .allowance import Allowance
from .copies import Known, TradeCopy

LEAST_ROOM = 32  # each symbol has this much of its own, however quiet it is


class Remembering(NumberingCore):
    __slots__ = ("_allowance", "_lap_began_ns", "_series")

    def __init__(self, allowance: Allowance, session: int, ends_ns: int) -> None:
        self._allowance, self._series = allowance, allowance.take_series()
        super().__init__(allowance.arbiter, *self._series, session, ends_ns)
        self._lap_began_ns = allowance.now()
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
        allowance, now_ns = self._allowance, self._allowance.now()
        lap_ns, self._lap_began_ns = now_ns - self._lap_began_ns, now_ns
        if lap_ns < allowance.ttl_ns and self.room <= allowance.room:
            self._set_room(2 * self.room)

    def trim(self) -> None:
        if self._allowance.now() - self._lap_began_ns > 4 * self._allowance.ttl_ns:
            self._set_room(self.room // 2)

    def release_memory(self) -> None:
        self._set_room(LEAST_ROOM)
        self._allowance.return_series(self._series)

    def _set_room(self, room: int) -> None:
        self._allowance.room -= room - self.room
        self.resize(room)
        borrowers = self._allowance.borrowers
        (borrowers.add if room > LEAST_ROOM else borrowers.discard)(self)
