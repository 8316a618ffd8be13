"""A copy of a trade on the slow path, with the regions that have brought it."""

from typing import TYPE_CHECKING, NamedTuple

from .._core import TRADE_TIME_MARGIN_NS, times_agree
from .._venues.messages import Trade

if TYPE_CHECKING:
    from .inlet import RegionInlet

MARGIN_NS: int = TRADE_TIME_MARGIN_NS
# A time that is off by more than this is never believed on the word of one copy.
WILD_TIME_NS = 60 * 10**9


def _is_later(one_ns: int, other_ns: int) -> bool:
    """A difference of precision below a millisecond does not count."""
    return one_ns > other_ns and (one_ns - other_ns >= 10**6 or not times_agree(one_ns, other_ns))


class Known(NamedTuple):
    """What is remembered of a trade, to compare later copies with."""

    ts_event: int
    digest: int
    regions: int


class TradeCopy:
    """It stands for all the equal copies that come while it waits. `regions` has a bit for each.

    The callback may change a trade that it is given, so the fields that are judged are kept here.
    """

    __slots__ = (
        "after_ns",
        "arrivals",
        "delay_ns",
        "digest",
        "follows",
        "is_history",
        "number",
        "regions",
        "tick",
        "trade",
        "ts_event",
    )

    def __init__(
        self, trade: Trade, digest: int, inlet: "RegionInlet", delay_ns: int, tick: int
    ) -> None:
        self.trade, self.digest, self.delay_ns, self.tick = trade, digest, delay_ns, tick
        self.ts_event, self.is_history = trade.ts_event, False
        self.number = trade.trade_id if isinstance(trade.trade_id, int) else -1
        self.arrivals = [(inlet, trade.ts_recv)]
        self.regions = 1 << inlet.region_id
        self.after_ns = 0  # with a text id, a time that its symbol had reached when it came
        self.follows = False  # its region's previous copy was credible, and had the id before

    @property
    def inlet(self) -> "RegionInlet":
        return self.arrivals[0][0]

    @property
    def region(self) -> int:
        return self.inlet.region_id

    @property
    def is_alone(self) -> bool:
        return self.regions.bit_count() == 1

    @property
    def is_ahead(self) -> bool:
        """True if its time is further beyond its receipt than is usual for its region."""
        return -self.delay_ns > self.inlet.most_ahead_ns

    def is_behind(self, time_ns: int) -> bool:
        """Return True if its time is well before this one, and is not that of its receipt."""
        return self.ts_event < time_ns - MARGIN_NS and abs(self.delay_ns) > MARGIN_NS

    def is_after(self, time_ns: int) -> bool:
        return _is_later(self.ts_event, time_ns)

    def is_before(self, time_ns: int) -> bool:
        return _is_later(time_ns, self.ts_event)

    def agrees(self, other: "TradeCopy | Known") -> bool:
        return self.digest == other.digest and times_agree(self.ts_event, other.ts_event)

    def join(self, other: "TradeCopy") -> None:
        """Take in an equal copy."""
        self.arrivals += [each for each in other.arrivals if not self.has(each[0].region_id)]
        self.regions |= other.regions
        self.is_history &= other.is_history

    def has(self, region: int) -> bool:
        return bool(self.regions >> region & 1)

    def trust_time(self) -> None:
        """Its time is believed, so the like of it is usual for its regions from now on."""
        for inlet, _ in self.arrivals:
            inlet.most_ahead_ns = max(inlet.most_ahead_ns, MARGIN_NS - self.delay_ns)

    def conflict_times(self, other: "TradeCopy | Known | None") -> tuple[int, int]:
        """Return the span of time in which the true trade lies, whichever of the two that is."""
        if other is None:
            return self.ts_event, self.ts_event
        return min(self.ts_event, other.ts_event), max(self.ts_event, other.ts_event)
