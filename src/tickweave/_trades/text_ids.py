"""One symbol's trades whose ids are text, which shows neither their order nor a loss."""

from .messages import Trade
from .sequences import Outlet

# A time further ahead of its receipt than this is not believed, or replays would be judged by it.
MOST_SKEW_NS = 2 * 10**9


class TextIds:
    """A Sequence. The arbiter's cache removes its duplicates, under the name `key`.

    The cache may have forgotten what a new connection replays, so a replay goes by its time.
    """

    session = 0

    def __init__(self, source: str, symbol: str, outlet: Outlet) -> None:
        self.source, self.symbol, self.key = source, symbol, f"{source} text {symbol}"
        self.newest_ns = 0
        self.is_open = False
        self._outlet = outlet
        self._has_begun = False
        self._newest_ids: set[int | str] = set()  # those at `newest_ns`
        self._known_ns: dict[int, int] = {}  # for each region, `newest_ns` when it connected

    def note_connection(self, region: int) -> None:
        self._known_ns[region] = self.newest_ns

    def is_replay(self, region: int, trade: Trade) -> bool:
        if trade.ts_event == self.newest_ns and trade.trade_id not in self._newest_ids:
            return False
        return trade.ts_event <= self._known_ns.get(region, 0)

    def add(self, trade: Trade) -> None:
        if self.is_open:
            self.is_open = False
            self._outlet.report(self, "lost", end_ns=trade.ts_event)
        if self.newest_ns < trade.ts_event < trade.ts_recv + MOST_SKEW_NS:
            self.newest_ns, self._newest_ids = trade.ts_event, set()
        if trade.ts_event == self.newest_ns:
            self._newest_ids.add(trade.trade_id)
        self._has_begun = True
        self._outlet.emit(trade)

    def open(self) -> None:
        if self._has_begun and not self.is_open:
            self.is_open = True
            self._outlet.report(self, "reconnect")

    def note_loss(self) -> None:
        self._outlet.report(self, "lost")
