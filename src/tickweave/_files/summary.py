"""What reading the inputs found, besides the rows."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import msgspec

from .._tables.schemas import Batch
from .._venues import calendars
from .._venues.calendar import Calendar

Emit = Callable[[Batch], object]


class SessionExtent(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What one session of a channel brought on one day. Counts are of its sequence numbers."""

    channel: str
    session: str
    first: int
    last: int
    received: int
    missing: int
    without_rows: int  # received, but heartbeats or of unknown types
    first_ts_event: int | None
    last_ts_event: int | None
    # The rest is known only of a venue's own packets and files.
    first_packet_ns: int | None = None
    last_packet_ns: int | None = None
    has_ended: bool = True  # false if the session may have gone on after its last packet here
    breaks_off: bool = False  # its input ends in the middle of a record
    round_the_clock: bool = False  # its channel trades in the venue's daily break and at weekends
    is_idle: bool = False  # in this load, its channel had only heartbeats or definitions


@dataclass(frozen=True)
class Hindsight:
    """What an earlier reading of the same captures learnt too late for its first rows."""

    renames: Mapping[str, str] = field(default_factory=dict)
    stated_days: Mapping[dt.date, bool] = field(default_factory=dict)


@dataclass
class Day:
    sessions: list[SessionExtent] = field(default_factory=list)
    tables: set[str] = field(default_factory=set)  # those that a wire decoder gave rows to
    messages: Counter[str] = field(default_factory=Counter)
    unknown: Counter[str] = field(default_factory=Counter)
    malformed: Counter[str] = field(default_factory=Counter)
    book_depths: list[tuple[int, int, int]] | None = None  # as in a manifest
    fault: str | None = None  # what was wrong with the last malformed message, if that is known


@dataclass
class Summary:
    protocol: str = ""
    calendar: str = "utc"
    clock: str | None = None
    size_decimals: int = 0
    duplicates: int = 0
    covers_ns: tuple[int, int] | None = None  # where the source says what time it covers
    # These three are as in a manifest.
    pauses_ns: list[int] = field(default_factory=list)
    book_ends: list[tuple[int, list[str] | None]] = field(default_factory=list)
    has_sampled_books: bool = False
    days: dict[dt.date, Day] = field(default_factory=lambda: defaultdict(Day))
    stated_days: dict[dt.date, bool] = field(default_factory=dict)  # as in a Calendar
    warnings: list[str] = field(default_factory=list)
    lines: dict[str, list[str]] = field(default_factory=dict)  # each channel's destinations
    # Channels that turned out to have another name than the one in their rows.
    renames: dict[str, str] = field(default_factory=dict)
    # Each date that the feed stated late, and the date that its earlier packets were put under.
    misdated: set[dt.date] = field(default_factory=set)

    @property
    def trade_calendar(self) -> Calendar:
        return replace(calendars()[self.calendar], stated_days=self.stated_days)
