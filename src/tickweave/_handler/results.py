"""What a Handler reports."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, NamedTuple

from .._core import BookCopy
from .._counters import gauge
from .._enums import IssueKind, PacketStatus, Phase, RecoveryResult
from .._results import LineHealth


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """What a listener's method is given. `name` is that method's; what does not apply is None."""

    name: str
    channel: str | None
    time_ns: int
    result: RecoveryResult | None = None
    kind: IssueKind | None = None
    attempt: int | None = None
    first: int | None = None
    last: int | None = None
    detail: str = ""


class Level(NamedTuple):
    """Its price and size are at the scales that its book states. `level` counts from 1."""

    price: int | None
    size: int | None
    order_count: int | None
    level: int


class Order(NamedTuple):
    """A resting order. Of two orders at one price, the one with the lower `priority` is first."""

    order_id: int
    side: str
    price: int | None
    size: int
    priority: int


@dataclass(frozen=True, init=False, kw_only=True)
class Book(BookCopy):
    """One symbol at one moment, best first. If `stale`, its levels may have missed an update."""

    __slots__ = ()  # the base class holds every field, and makes its value when it is read

    symbol: str
    channel: str
    stale: bool
    bids: list[Level]
    asks: list[Level]
    implied_bids: list[Level]
    implied_asks: list[Level]
    orders: list[Order] | None
    orders_stale: bool
    mid_event: bool
    ts_event: int | None
    display_factor: float | None
    lacks_display_factor: bool
    seq: int | None
    seq_index: int | None
    price_decimals: int
    size_decimals: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_book, ({each.name: getattr(self, each.name) for each in fields(self)},)


def _make_book(values: dict[str, Any]) -> Book:
    return Book(**values)


@dataclass(frozen=True, slots=True, kw_only=True)
class HandlerChannelHealth:
    """One channel's phase and counts. `socket_drops` has a count for each line."""

    phase: Annotated[Phase, gauge("What the handler is doing", states=tuple(Phase))]
    current: Annotated[bool, gauge("Whether it keeps up, with every book whole")]
    delayed: Annotated[bool, gauge("Whether its packets are long out of date")]
    sessions: Annotated[int, "Sessions seen"]
    delivered: Annotated[int, "Numbers delivered in order"]
    duplicates: Annotated[int, "Later copies of a number"]
    retransmitted: Annotated[int, "Numbers that only a re-request brought"]
    gaps: Annotated[int, "Gaps given up on"]
    missing: Annotated[int, "Numbers in those gaps"]
    conflicts: Annotated[int, "Numbers that were delivered, and then came again with other bytes"]
    too_old: Annotated[int, "Numbers that came too late to be used"]
    rejected: Annotated[int, "Numbers refused as implausible"]
    queued: Annotated[int, gauge("Packets waiting behind a hole", "queued_packets")]
    malformed: Annotated[int, "Datagrams not of the protocol"]
    unknown_messages: Annotated[int, "Messages of an unknown type"]
    processing_failures: Annotated[int, "Messages that could not be decoded or applied"]
    queue_overflows: Annotated[int, "Times that the recovery queue was full"]
    socket_drops: tuple[int, ...]
    lines: tuple[LineHealth, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class HandlerHealth:
    """A whole Handler at a glance. `current` says that every book is up to date."""

    phase: Phase
    current: bool
    channels: dict[str, HandlerChannelHealth]
    dropped_records: int
    dropped_events: int
    unarchived: int
    callback_failures: int
    # The frames of a capture loop that were not taken.
    bad_checksums: int = 0
    refused_frames: dict[PacketStatus, int] = field(default_factory=dict)
