"""What every kind of a symbol's sequence of trades has, and what it needs from its source."""

from typing import Protocol

from .._config import DAY_NS
from .._venues.messages import GapReason, Trade
from .copies import TradeCopy

MOST_LOST_RANGES = 1024  # of a symbol; no late trade is delivered for an older one
# A symbol that has been quiet for this long is taken to be delisted, and is forgotten.
LONGEST_QUIET_NS = 7 * DAY_NS

Times = tuple[int | None, int | None]


class Sequence(Protocol):
    """One symbol's trades in one session."""

    source: str
    symbol: str
    is_open: bool
    """Every connection was lost, and nothing has yet shown what that cost."""

    @property
    def session(self) -> int: ...


class SymbolIds(Protocol):
    """All that is known of one symbol's ids. It has no I/O.

    Its clock for waiting is a count of ticks, which the merger advances.
    """

    source: str

    @property
    def held_count(self) -> int:
        """How many copies wait for a hole to be filled, or for a second opinion."""

    @property
    def is_waiting(self) -> bool: ...

    @property
    def position(self) -> object:
        """A value that changes whenever a trade is delivered."""

    def take(self, copy: TradeCopy) -> None: ...

    def give_up(self, tick: int) -> None:
        """Stop waiting for whatever was missed or doubted by this tick."""

    def note_connection(self, region: int) -> None:
        """Whatever is known by now is a replay if this region brings it."""

    def open(self) -> None:
        """Nothing is waiting, and no region is left to bring more."""

    def close(self) -> None:
        """The symbol is forgotten, so give back what it has borrowed."""


class Outlet(Protocol):
    def emit(self, trade: Trade) -> None: ...

    def count(self, name: str) -> None: ...

    def forget(self, sequence: Sequence) -> None:
        """The sequence will not be heard of again."""

    def report(
        self,
        sequence: Sequence,
        reason: GapReason,
        first: int | None = None,
        last: int | None = None,
        times_ns: Times = (None, None),
    ) -> None: ...
