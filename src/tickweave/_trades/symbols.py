"""One source's symbols, each with its sequences, and the regions that are connected to it."""

from bisect import bisect_right
from operator import attrgetter

from .._arbiter import Arbiter
from .config import StreamSettings
from .numbering import Numbering
from .sequences import Outlet, Sequence
from .text_ids import TextIds

LONGEST_SYMBOL_BYTES = 128
KEPT_NUMBERINGS = 4
END_OF_TIME = 2**63 - 1


class Symbols:
    """A trade's own time gives its session, so a slow region's tail stays in the old one."""

    def __init__(
        self, source: str, settings: StreamSettings, arbiter: Arbiter, outlet: Outlet
    ) -> None:
        self.numberings: dict[str, Numbering] = {}  # each symbol's latest
        self.text_ids: dict[str, TextIds] = {}
        self.regions: dict[str, int] = {}  # each with the time at which it connected
        self._source, self._settings, self._arbiter, self._outlet = (
            source,
            settings,
            arbiter,
            outlet,
        )
        self._earlier: dict[str, list[Numbering]] = {}

    def latest(self) -> list[Sequence]:
        return [*self.numberings.values(), *self.text_ids.values()]

    def note_connection(self, region: int) -> None:
        for sequence in [*self.latest(), *(n for each in self._earlier.values() for n in each)]:
            sequence.note_connection(region)

    def find_text_ids(self, symbol: str) -> TextIds:
        if symbol not in self.text_ids:
            self._check_new(symbol)
            self.text_ids[symbol] = TextIds(self._source, symbol, self._outlet)
        return self.text_ids[symbol]

    def find_numbering(self, symbol: str, ts_event: int) -> Numbering | None:
        """None if the time is of a session before any that is remembered."""
        latest = self.numberings.get(symbol)
        if latest is None:
            self._check_new(symbol)
            return self._add_numbering(symbol, self._session_at(ts_event))
        kept = [latest, *self._earlier.get(symbol, ())]
        for numbering in kept:
            if numbering.covers(ts_event):
                return numbering
        if len(kept) == KEPT_NUMBERINGS and ts_event < kept[1].session:
            return None
        numbering = self._add_numbering(symbol, self._session_at(ts_event))
        if numbering.session > latest.session:
            numbering.begin_at(self._settings.first_id)
            latest.end()
        return numbering

    def restart(self, old: Numbering, ts_event: int) -> Numbering:
        """The venue has started its ids again, off schedule."""
        new = self._add_numbering(old.symbol, (ts_event, old.ends_ns))
        old.ends_ns, old.is_open = ts_event, False
        self._outlet.report(old, "restart", old.highest + 1, end_ns=ts_event)
        return new

    def _check_new(self, symbol: object) -> None:
        if type(symbol) is not str or not 0 < len(symbol.encode()) <= LONGEST_SYMBOL_BYTES:
            raise ValueError(f"a symbol must be text of 1 to {LONGEST_SYMBOL_BYTES} bytes")
        if len(self.numberings) + len(self.text_ids) >= self._settings.max_symbols:
            raise ValueError("there are more symbols than max_symbols")

    def _session_at(self, ts_event: int) -> tuple[int, int]:
        starts = self._settings.session_starts
        index = bisect_right(starts, ts_event)
        start_ns = starts[index - 1] if index else 0
        return start_ns, starts[index] if index < len(starts) else END_OF_TIME

    def _add_numbering(self, symbol: str, times: tuple[int, int]) -> Numbering:
        numbering = Numbering(self._source, symbol, times, self._arbiter, self._outlet)
        if symbol in self.numberings:
            own = [*self._earlier.get(symbol, ()), self.numberings[symbol], numbering]
            kept = sorted(own, key=attrgetter("session"))[-KEPT_NUMBERINGS:]
            self._earlier[symbol], self.numberings[symbol] = kept[:-1], kept[-1]
        else:
            self.numberings[symbol] = numbering
        return numbering
