"""One symbol's trades whose ids are text, which shows neither their order nor a loss."""

from collections import OrderedDict

from .messages import Trade
from .sequences import Outlet

RECENT_IDS = 256
MOST_IDS_OF_ONE_TIME = 16_384
# A time further ahead of its receipt than this is not believed, or replays would be judged by it.
MOST_SKEW_NS = 2 * 10**9


class TextIds:
    """A Sequence. The arbiter's cache removes its duplicates, under the name `key`.

    That cache may have forgotten what a new connection replays. So a trade from before a region
    connected is a replay, unless the recent ids reach back to its time and do not have it.
    """

    session = 0

    def __init__(self, source: str, symbol: str, outlet: Outlet) -> None:
        self.source, self.symbol, self.key = source, symbol, f"{source} text {symbol}"
        self.newest_ns = 0
        self.is_open = False
        self._outlet = outlet
        self._recent = OrderedDict[int | str, int]()  # each with its time
        self._recent_from_ns = 0  # every trade given out with this time or a later one is in them
        self._known_ns: dict[int, int] = {}  # for each region, `newest_ns` when it connected

    def note_connection(self, region: int) -> None:
        self._known_ns[region] = self.newest_ns

    def is_replay(self, region: int, trade: Trade) -> bool:
        if trade.ts_event > self._known_ns.get(region, 0):
            return False
        return trade.ts_event < self._recent_from_ns or trade.trade_id in self._recent

    def add(self, trade: Trade) -> None:
        if self.is_open and trade.ts_event >= self.newest_ns:
            self.is_open = False
            self._outlet.report(self, "lost", end_ns=trade.ts_event)
        time_ns = trade.ts_event if trade.ts_event < trade.ts_recv + MOST_SKEW_NS else -1
        self.newest_ns = max(self.newest_ns, time_ns)
        self._remember(trade.trade_id, time_ns)
        self._outlet.emit(trade)

    def _remember(self, trade_id: int | str, time_ns: int) -> None:
        """Far more are kept of the newest time, since a replay cannot be told from them by it."""
        if not self._recent:
            self._recent_from_ns = time_ns
        self._recent[trade_id] = time_ns
        while len(self._recent) > RECENT_IDS and (
            next(iter(self._recent.values())) < self.newest_ns
            or len(self._recent) > MOST_IDS_OF_ONE_TIME
        ):
            self._recent_from_ns = max(
                self._recent_from_ns, self._recent.popitem(last=False)[1] + 1
            )

    def open(self) -> None:
        if self._recent and not self.is_open:
            self.is_open = True
            self._outlet.report(self, "reconnect")

    def note_loss(self, trade_id: str | None = None) -> None:
        if trade_id not in self._recent:
            self._outlet.report(self, "lost")
