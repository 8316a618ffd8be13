"""One symbol's recent numberings. A trade's own time says which of them it belongs to."""

from collections.abc import Callable
from operator import attrgetter

from .copies import TradeCopy
from .numbering import Numbering
from .source_state import END_OF_TIME, SourceState

KEPT_NUMBERINGS = 4


class Sessions:
    """It keeps its latest numbering in `latest_by_symbol`, for the short path."""

    __slots__ = ("_before_retiring", "_latest_by_symbol", "_state", "_symbol", "numberings")

    def __init__(
        self,
        state: SourceState,
        symbol: str,
        latest_by_symbol: dict[str, Numbering],
        before_retiring: Callable[[Numbering], None],
    ) -> None:
        self._state, self._symbol, self._latest_by_symbol = state, symbol, latest_by_symbol
        self._before_retiring = before_retiring
        self.numberings: list[Numbering] = []  # in order of time

    @property
    def latest(self) -> Numbering | None:
        return self.numberings[-1] if self.numberings else None

    def covering(self, ts_event: int) -> Numbering | None:
        return next((each for each in reversed(self.numberings) if each.covers(ts_event)), None)

    def open(self, copy: TradeCopy) -> Numbering | None:
        """Return None if the time is of a session before any that is remembered."""
        kept = self.numberings
        if len(kept) == KEPT_NUMBERINGS and copy.ts_event < kept[0].session:
            return None
        before = next((each for each in reversed(kept) if each.session < copy.ts_event), None)
        numbering = self.add(self._state.session_at(copy.ts_event))
        if before and before.next is None and min(before.held, default=copy.number) <= copy.number:
            # The ids go on rising, so the symbol's first copy may have had a wild time.
            if (first := before.held.get(copy.number)) and first.digest == copy.digest:
                before.refuse(first)
        elif before:
            numbering.begin_at(self._state.settings.first_id)
            before.end()
        return numbering

    def add(self, times: tuple[int, int]) -> Numbering:
        numbering = Numbering(self._state, self._symbol, times)
        self.numberings = sorted([*self.numberings, numbering], key=attrgetter("session"))
        self._latest_by_symbol[self._symbol] = self.numberings[-1]
        if len(self.numberings) > KEPT_NUMBERINGS:
            self.retire(self.numberings[0])
        return numbering

    def retire(self, numbering: Numbering) -> None:
        self._before_retiring(numbering)
        numbering.give_up(END_OF_TIME)
        numbering.release_memory()
        self.numberings.remove(numbering)
        self._latest_by_symbol[self._symbol] = self.numberings[-1]

    def close(self) -> None:
        self._latest_by_symbol.pop(self._symbol, None)
        while self.numberings:
            self._state.outlet.forget(numbering := self.numberings.pop())
            numbering.release_memory()
