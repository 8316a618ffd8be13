"""What a parser makes of a frame, and what a stream's callback is given."""

from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

# These are the gap row's reasons, and "closed", which says that nothing is missing after all.
GapReason = Literal["lost", "reconnect", "restart", "conflict", "unreadable", "closed"]
# One of these follows each reconnect, and says what it cost.
ENDS_OF_A_RECONNECT = frozenset({"lost", "restart", "closed"})

# Trades with these conditions are printed away from the book, so their prices are not the market's.
OFF_BOOK_CONDITIONS = frozenset({"insurance_fund", "adl"})
# With a size of 0, this condition marks an id that the venue used for no trade.
NO_TRADE_CONDITION = "na"


class Trade(msgspec.Struct, gc=False, omit_defaults=True, tag="trade"):
    """`price` and `size` are decimal text, as the venue sent them. `side` is the aggressor's.

    An integer id must rise by one in each symbol. Give any other as text, and no loss can be seen.
    A parser sets `is_history` on an old trade that the venue repeats to each new connection. The
    stream fills the fields from `source` to `is_late`. `condition` is None for an ordinary trade.
    """

    symbol: str
    trade_id: int | str
    ts_event: int
    price: str
    size: str
    side: str | None = None
    is_history: bool = False
    source: str = ""
    region: str = ""
    ts_recv: int = 0
    session: int = 0
    is_late: bool = False
    condition: str | None = None


class LastTrade(msgspec.Struct, gc=False, omit_defaults=True, tag="last"):
    """A venue's heartbeat. It names a symbol's latest id, which exposes loss at the tail.

    With no id, it shows only that the feed is alive.
    """

    symbol: str
    trade_id: int | None
    ts_event: int | None = None


class TradeGap(msgspec.Struct, frozen=True, kw_only=True, tag="gap"):
    """Ids `first` to `last` of a symbol. None is unknown. docs/regions.md gives the reasons."""

    source: str
    symbol: str
    session: int
    first: int | None
    last: int | None
    reason: GapReason
    ts_recv: int
    ts_event_start: int | None
    ts_event_end: int | None


class VenueError(Exception):
    """The venue has refused the connection's request, or says that it is about to close."""


Parser = Callable[[str | bytes], Sequence[Trade | LastTrade]]
