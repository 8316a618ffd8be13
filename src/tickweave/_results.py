"""What Arbiter, SequenceTracker and Feed report."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from ._counters import Label, gauge
from ._enums import AlarmKind, PacketStatus, RegionStatus, SequenceStatus


class Claim(NamedTuple):
    """The status of a packet's first new number, and each (first, count) that is new."""

    status: SequenceStatus
    parts: list[tuple[int, int]]


class Gap(NamedTuple):
    """Numbers still missing, both ends included, and when that came to light."""

    channel: str | int
    session: str | int | None
    first: int
    last: int
    ts_recv: int

    @property
    def reason(self) -> str:
        """Why the numbers are in doubt: "lost", or "conflict"."""
        return "lost"


class Conflict(Gap):
    """Numbers that were delivered, but that also came with other bytes and so may be wrong."""

    __slots__ = ()

    @property
    def reason(self) -> str:
        return "conflict"

    def __repr__(self) -> str:
        return f"{repr(Gap(*self))[:-1]}, reason={self.reason!r})"


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackerStats:
    """The numbers that a tracker is missing, and all that it refused, took back or gave up on."""

    missing: int
    too_old: int
    retracted_jumps: int
    abandoned_gaps: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Durations:
    """Nanoseconds. The mean and maximum are exact; percentiles are nearest-rank, within 1%."""

    count: int
    mean: float
    p50: int
    p90: int
    p99: int
    p999: int
    max: int


@dataclass(frozen=True, slots=True, kw_only=True)
class RegionHealth:
    """One region's liveness and counts."""

    status: RegionStatus
    messages: Annotated[int, "Copies received"]
    first_arrivals: Annotated[int, "Those that came first"]
    duplicates: Annotated[int, "Those that did not"]
    same_region_duplicates: int
    inverted_arrivals: Annotated[int, "Copies stamped before the copy that was emitted"]
    wild_timestamps: int
    win_percentage: float
    rolling_win_percentage: Annotated[
        float, gauge("Its share of the latest first arrivals", "rolling_win_ratio", scale=0.01)
    ]
    last_receipt_ns: int | None
    seconds_since_last_message: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class WinStatistics:
    """How often a region is first, and how far behind it comes when it is not.

    The histogram holds (upper bound in nanoseconds, count) for each bucket that is not empty.
    """

    wins: int
    win_percentage: float
    rolling_win_percentage: float
    lag_ns: Durations | None
    lag_histogram: tuple[tuple[int, int], ...] = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class CacheStats:
    """How full the signature cache is."""

    size: int
    max_signatures: int
    capacity_evictions: int
    saturated: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Health:
    """The whole arbiter at a glance. A suggestion is None while its setting is ample."""

    regions: dict[str, RegionHealth]
    gaps: int
    missing: int
    out_of_order: int
    retracted_jumps: int
    expired_repeats: int
    capacity_evictions: int
    saturated: bool
    suggested_ttl_seconds: float | None
    suggested_max_signatures: int | None
    conflicts: int = 0
    restarts: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Alarm:
    """Something that needs attention. `count` is how often it happened since the last alarm."""

    kind: AlarmKind
    message: str
    region: str | None = None
    count: int = 1


class Delivery(NamedTuple):
    """A packet that an in-order Feed has released. Its payload holds only these numbers."""

    channel: str
    session: int
    first: int
    count: int  # type: ignore[assignment]  # it hides tuple.count
    ts_recv: int
    payload: bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class LineHealth:
    """One line's liveness and counts. `received`, `wins` and `missed` count numbers."""

    status: Annotated[RegionStatus, gauge("Whether it is heard", states=tuple(RegionStatus))]
    last_receipt_ns: Annotated[
        int | None, gauge("When its last packet came", "last_receipt_timestamp_seconds", scale=1e-9)
    ]
    packets: Annotated[int, "Packets"]
    heartbeats: Annotated[int, "Heartbeats"]
    received: Annotated[int, "Numbers that it brought"]
    wins: Annotated[int, "Numbers that it brought first"]
    missed: Annotated[int, gauge("Numbers that only others have brought so far")]
    lead_ns: Annotated[Durations | None, Label("Its margin when it won", "lead_seconds", "summary")]


@dataclass(frozen=True, slots=True, kw_only=True)
class ChannelHealth:
    """One channel's counts, and its lines in the order given."""

    sessions: int
    unique: int
    missing: int
    held: int
    too_old: int
    rejected: int
    conflicts: int
    lines: tuple[LineHealth, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class FeedHealth:
    """A whole Feed at a glance. `refused` counts packets, by status."""

    channels: dict[str, ChannelHealth]
    refused: dict[PacketStatus, int]
    refused_bursts: int
