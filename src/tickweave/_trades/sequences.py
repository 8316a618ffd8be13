"""What every kind of a symbol's sequence of trades has, and where it sends what it finds."""

from typing import Protocol

from .messages import GapReason, Trade

MOST_LOST_RANGES = 1024  # of a symbol; no late trade is given out for an older one


class Sequence(Protocol):
    """One symbol's trades in one session. It has no I/O, and reads no clock."""

    source: str
    symbol: str
    is_open: bool
    """Every connection was lost, and nothing has yet shown what that cost."""

    @property
    def session(self) -> int: ...

    @property
    def newest_ns(self) -> int:
        """The latest event time that it has taken, or 0."""

    def note_connection(self, region: int) -> None:
        """Whatever is known by now is a replay if this region brings it."""

    def open(self) -> None:
        """Nothing is waiting, and no region is left to bring more."""


class Outlet(Protocol):
    def emit(self, trade: Trade) -> None: ...

    def report(
        self,
        sequence: Sequence,
        reason: GapReason,
        first: int | None = None,
        last: int | None = None,
        *,
        end_ns: int | None = None,
    ) -> None: ...
