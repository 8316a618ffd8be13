"""One source's symbols, each with its numberings, and the regions that are connected to it."""

from bisect import bisect_right

from .config import StreamSettings
from .numbering import Numbering, Outlet

LONGEST_SYMBOL_BYTES = 128
KEPT_NUMBERINGS = 4
END_OF_TIME = 2**63


class Symbols:
    """A trade's own time gives its session, so a slow region's tail stays in the old one."""

    def __init__(self, source: str, settings: StreamSettings, outlet: Outlet) -> None:
        self.source, self._settings, self._outlet = source, settings, outlet
        self.current: dict[str, Numbering] = {}
        self.regions: dict[str, int] = {}  # each with the time at which it connected
        self._earlier: dict[str, list[Numbering]] = {}

    def every_numbering(self) -> list[Numbering]:
        return [*self.current.values(), *(n for each in self._earlier.values() for n in each)]

    def _make(self, symbol: str, session: int, ends_ns: int) -> Numbering:
        numbering = Numbering(self.source, symbol, session, ends_ns, self._outlet)
        if symbol in self.current:
            own = [*self._earlier.get(symbol, ()), self.current[symbol], numbering]
            kept = sorted(own, key=lambda each: each.session)[-KEPT_NUMBERINGS:]
            self._earlier[symbol], self.current[symbol] = kept[:-1], kept[-1]
        else:
            self.current[symbol] = numbering
        return numbering

    def _session_at(self, ts_event: int) -> tuple[int, int]:
        starts = self._settings.session_starts
        index = bisect_right(starts, ts_event)
        return starts[index - 1] if index else 0, starts[index] if index < len(
            starts
        ) else END_OF_TIME

    def _check_new(self, symbol: object) -> None:
        if type(symbol) is not str or not 0 < len(symbol.encode()) <= LONGEST_SYMBOL_BYTES:
            raise ValueError(f"a symbol must be text of 1 to {LONGEST_SYMBOL_BYTES} bytes")
        if len(self.current) >= self._settings.max_symbols:
            raise ValueError("there are more symbols than max_symbols")

    def find(self, symbol: str, ts_event: int, *, is_numbered: bool) -> Numbering | None:
        """None if it is of a session before any that is remembered."""
        current = self.current.get(symbol)
        if current is None:
            self._check_new(symbol)
            return self._make(
                symbol, *(self._session_at(ts_event) if is_numbered else (0, END_OF_TIME))
            )
        own = [current, *self._earlier.get(symbol, ())]
        for numbering in own:
            if numbering.session <= ts_event < numbering.ends_ns:
                return numbering
        if len(own) == KEPT_NUMBERINGS and ts_event < own[1].session:
            return None
        numbering = self._make(symbol, *self._session_at(ts_event))
        if numbering.session > current.session:
            numbering.begin_at(self._settings.first_id)
            current.end()
        return numbering

    def restart(self, old: Numbering, ts_event: int) -> Numbering:
        """The venue has started its ids again, off schedule."""
        new = self._make(old.symbol, ts_event, old.ends_ns)
        old.ends_ns, old.is_open = ts_event, False
        self._outlet.report(old, "restart", old.highest + 1, None, ts_event)
        return new
