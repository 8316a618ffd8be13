"""What a venue's folder says of it. Other code asks these fields, and not which venue it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .calendar import UTC, Calendar

# The lines and the sources of recovery, as a channel's settings name them, in tw_origin's order.
ORIGINS = ("lines", "retransmit", "snapshots", "order_snapshots", "definitions")

# The columns of a venue that numbers each instrument's updates, and keeps its books by level.
LEVEL_COLUMNS = frozenset(
    {"rpt_seq", "display_factor", "level", "order_count", "priority", "tick_size"}
)


class FileFormat(NamedTuple):
    """A file of one day's messages. It has no packets, receive times or date."""

    protocol: str
    title: str
    recognises: Callable[[bytes], bool]  # is given the file's first bytes


class ListedFeed(NamedTuple):
    """One feed in a venue's own file of channels. `origin` is None if no handler listens to it."""

    channel: str
    name: str
    origin: str | None
    endpoints: list[tuple[bytes, int]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Venue:
    # The registry takes these from the core's row.
    protocol: str = ""
    mic: str | None = None

    calendar: Calendar = UTC
    file: FileFormat | None = None
    # Reads the venue's own file of channels, as given to --channel-config or config_xml.
    read_channel_file: Callable[[str], list[ListedFeed]] | None = None
    # The user and password of a channel whose settings give none.
    default_login: tuple[str, str] = ("", "")

    # Other feeds share its transport. This is the error for one with no message of the venue's.
    foreign_feed_error: str | None = None
    # Its message types are numbers, where others are letters.
    has_templates: bool = False
    # These columns are null whatever its rows hold. The default two share one field of a row.
    unfilled_columns: frozenset[str] = frozenset({"tick_size", "previous_close"})

    # An instrument goes by its id until a definition gives its symbol and its display factor. The
    # definition holds on later dates too.
    defines_instruments: bool = False
    # Each instrument belongs to one channel and numbers its updates, so its own losses show.
    numbers_updates: bool = False
    # The symbol of a status row may be that of a group of instruments.
    has_group_statuses: bool = False
    # It lists every symbol as the day starts.
    has_directory: bool = False

    # A feed that sends one of these message types is expected to show how its day ends.
    day_markers: frozenset[str] = frozenset()
    # The `code` of the system event that is the last message of its day.
    closing_status: str | None = None
    # One numbering may carry the evening's trades of a date, and another the rest.
    has_night_session: bool = False
    # The `code` of a status row that opens trading, on a venue with a daily break.
    opening_status: str | None = None
    # Event times never fall within a session and these columns. None promises no order.
    ordered_within: tuple[str, ...] | None = None
    # How long before the latest event so far the next message's event may be.
    most_lateness_ns: int = 0

    def is_file(self, protocol: str) -> bool:
        """Return whether the protocol names this venue's files, and not its packets."""
        return self.file is not None and self.file.protocol == protocol
