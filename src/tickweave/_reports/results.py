"""What arbitrate returns, whose fields are those of the JSON, and what its pictures also need."""

from typing import NamedTuple

import msgspec

from .._results import Durations


class LineReport(msgspec.Struct, frozen=True, kw_only=True):
    """One line or region. Counts other than packets and heartbeats are in the channel's unit."""

    name: str
    packets: int
    heartbeats: int
    received: int
    wins: int
    missed: int
    lead_ns: Durations | None


class GapReport(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """Numbers that no line brought, both ends included. The last three are for ticks alone."""

    session: str | None
    first: int
    last: int
    ts_recv: int
    stream: str | None = None
    channel: str | None = None
    symbol: str | None = None


class ChannelReport(msgspec.Struct, frozen=True, kw_only=True):
    """One channel. What its lines received equals unique + duplicates + late + rejected."""

    name: str
    protocol: str
    unit: str
    sessions: int
    first: int | None
    last: int | None
    unique: int
    duplicates: int
    late: int
    rejected: int
    conflicts: int
    missing: int
    gap_count: int
    gaps: list[GapReport]
    lines: list[LineReport]
    # Numbers that were kept although another copy differs, and nothing shows which is true.
    conflict_ranges: list[GapReport] = []
    cut: bool = False  # its input breaks off, so its end is missing
    restarts: int = 0  # how often ticks' ids started again with no session to tell them apart

    def is_in_doubt(self) -> bool:
        """Return True if the merged stream may lack something, or hold something false."""
        return bool(self.missing or self.late or self.conflict_ranges or self.cut or self.restarts)


class InputReport(msgspec.Struct, frozen=True, kw_only=True):
    """One input: its frames or rows, and the times of the first and the last."""

    name: str
    records: int
    first_ns: int | None
    last_ns: int | None
    dropped: int = 0  # packets that the capturing host says it dropped


class Skipped(msgspec.Struct, frozen=True, kw_only=True):
    """Frames that went to no channel, by reason."""

    not_udp: int = 0
    fragment: int = 0
    cut_short: int = 0
    bad_header: int = 0
    unknown_link: int = 0
    unrecognised: int = 0
    malformed: int = 0
    unsequenced: int = 0


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """The account of one arbitration."""

    clock: str
    inputs: list[InputReport]
    definitions: InputReport | None = None
    channels: list[ChannelReport]
    skipped: Skipped
    warnings: list[str]
    # Destinations that may carry a channel, but whose packets the snap length has all cut.
    unreadable: list[str] = []

    def is_in_doubt(self) -> bool:
        """Return True if any channel is in doubt, or a whole channel may be missing."""
        return bool(self.unreadable) or any(each.is_in_doubt() for each in self.channels)

    def to_json(self) -> str:
        """Return what `tickweave arbitrate --json` prints."""
        return msgspec.json.format(msgspec.json.encode(self)).decode()


class History(NamedTuple):
    """One channel's timeline as the core gives it, and each line's leads as (upper_ns, count).

    Lines are in the report's order. One that never brought anything may have no bytes.
    """

    timeline: tuple[int, bytes, list[bytes]]
    leads: list[list[tuple[int, int]]]
    unjudged: int = 0  # ticks among which no gap can be seen
