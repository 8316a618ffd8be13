"""The Python face of a reactor: builds it from settings, and turns what it holds into results."""

import os
import select
import weakref
from contextlib import suppress
from enum import IntEnum
from typing import Any

from .._config import errors_at, to_ns
from .._core import ChannelReader, Reactor, RecordQueue
from .._enums import IssueKind, Phase, RecoveryResult, RegionStatus
from .._errors import InputError
from .._net.udp import find_interface
from .._replay.blocks import BookKind
from .._replay.playback import REPLICA_LIMITS, playback_arguments
from .._results import Durations, LineHealth
from .._tables.selection import Selection
from .._venues import ROWS
from .._venues.venue import ORIGINS
from .books import BookReaders
from .config import POLICIES, TUNING_KEYS, Channel, Place, Settings
from .names import unpack_names
from .records import ChannelTables, or_none
from .results import Event, HandlerChannelHealth

# In the order of tw_happening.
STARTED, STOPPED, BEGINS, ENDS, ISSUE = range(5)
_PLAIN_NAMES = {STARTED: "on_started", STOPPED: "on_stopped", ISSUE: "on_issue"}
_PHASE_NAMES = {
    Phase.INSTRUMENT_RECOVERY: "instrument_recovery",
    Phase.MARKET_RECOVERY: "market_recovery",
    Phase.RETRANSMISSION: "tcp_recovery",
    Phase.REALTIME: "realtime_processing",
}
_PREFIXES = {BEGINS: "on_", ENDS: "on_end_of_"}

EVENT_NAMES = {*_PLAIN_NAMES.values()} | {
    prefix + name for prefix in _PREFIXES.values() for name in _PHASE_NAMES.values()
}
EVERYTHING = Selection()
FROM_LINE, FROM_CACHE = 0, len(ORIGINS)
PHASES, _RESULTS = tuple(Phase), tuple(RecoveryResult)


def _read_line_health(line: dict[str, Any]) -> LineHealth:
    heard_ns, lead = or_none(line.pop("last_receipt_ns")), line.pop("lead")
    status = RegionStatus.SILENT if line.pop("is_silent") else RegionStatus.ACTIVE
    return LineHealth(
        status=RegionStatus.NEVER_SEEN if heard_ns is None else status,
        last_receipt_ns=heard_ns,
        lead_ns=lead and Durations(**lead),
        **line,
    )


class Entry(IntEnum):
    """The order mirrors tw_entry_kind."""

    DATAGRAM = 0
    STREAM = 1
    END = 2
    CLOCK = 3
    START = 4
    POLL = 5
    STOP = 6


class Signal:
    """A pipe that one thread makes readable to wake another."""

    def __init__(self) -> None:
        self.reader, self.writer = os.pipe()
        for end in self.reader, self.writer:
            os.set_blocking(end, False)
            weakref.finalize(self, os.close, end).atexit = False

    def set(self) -> None:
        with suppress(BlockingIOError):
            os.write(self.writer, b"\0")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.reader, 65_536)

    def wait(self, seconds: float) -> None:
        """Sleep until it is set, and then clear it; or sleep for this long."""
        poller = select.poll()
        poller.register(self.reader, select.POLLIN)
        if poller.poll(seconds * 1000):
            self.clear()


def _place_for_core(channel: Channel, place: Place, *, is_live: bool) -> tuple[bytes, bytes, int]:
    """The core parses every address with a port, so a group's source is given port 1."""
    source = place.source and (
        f"[{place.source}]:1" if ":" in place.source else f"{place.source}:1"
    )
    with errors_at(f"channel {channel.name!r}"):
        index = find_interface(place.interface) if place.interface and is_live else 0
    return place.address.encode(), (source or "").encode(), index


def _channel_for_core(channel: Channel, *, is_live: bool) -> dict[str, Any]:
    has = [*(bool(channel.places[each]) for each in ORIGINS), channel.instrument_cache is not None]
    tuning = ((key, getattr(channel, key)) for key in TUNING_KEYS)
    return {
        **{name: getattr(channel, name).encode() for name in ("protocol", "user", "password")},
        # The core takes nanoseconds under the keys that end in _seconds.
        **{key: to_ns(value) if key.endswith("_seconds") else value for key, value in tuning},
        "policy": POLICIES.index(channel.policy),
        "origins": sum(bit << origin for origin, bit in enumerate(has)),
        "venue_channel": channel.venue_channel,
        "places": [
            [_place_for_core(channel, p, is_live=is_live) for p in channel.places[o]]
            for o in ORIGINS
        ],
    }


def _replica_settings(table: dict[str, Any]) -> dict[str, Any]:
    most_indexes = table["max_symbols"] or REPLICA_LIMITS["max_symbols"][0]
    books = ROWS[table["protocol"].decode()]["books"]
    return table | {"books": books, "most_indexes": most_indexes}


class Core:
    """One run's reactor. Something else drives it: sockets, an archive or a test."""

    def __init__(
        self,
        channels: list[Channel],
        settings: Settings,
        *,
        is_live: bool,
        selection: Selection = EVERYTHING,
        source: object = None,
    ) -> None:
        """`source` is that of the RecordQueue, if the rows do not come from `channels`."""
        self.channel_names, self.selection = [each.name for each in channels], selection
        self.channels, self.row_signal, self.event_signal = channels, Signal(), Signal()
        queues = {
            "queue_rows": settings.queue_records,
            "archive_bytes": settings.archive_buffer_bytes if settings.archive else 0,
            "waits_for_room": settings.slow_consumer == "wait",
            "row_signal": self.row_signal.writer,
            "event_signal": self.event_signal.writer,
        }
        tables = [_channel_for_core(each, is_live=is_live) for each in channels]
        try:
            self.reactor = Reactor(queues, tables)
            self.readers = [ChannelReader(self.reactor, index) for index in range(len(channels))]
            source = source or ChannelTables(self.reactor, channels, self.readers)
            self.queue = RecordQueue(source, *playback_arguments(selection))
            self.queue.attach(self.reactor)
            for table in tables if settings.queue_records else ():
                self.queue.add_channel(_replica_settings(table))
        except MemoryError as error:
            raise InputError(
                f"the handler {error} of address space; raise ulimit -v, or lower queue_records, "
                "queue_packets, queue_bytes, max_orders or max_symbols"
            ) from None
        self.book_readers, self._is_live = BookReaders(), is_live
        for channel, reader in zip(channels, self.readers, strict=True):
            is_in_step = settings.queue_records and ROWS[channel.protocol]["has_books"]
            queue, silence_ns = self.queue if is_in_step else None, is_live * reader.silence_ns()
            self.book_readers.add(channel.name, queue, self.reactor, silence_ns=silence_ns)

    def phase(self) -> Phase:
        """Return the phase of the channel that is furthest from real time."""
        return PHASES[min(reader.phase() for reader in self.readers)]

    def _book_kind_of_each(self) -> list[BookKind]:
        return [BookKind(ROWS[each.protocol]["books"]) for each in self.channels]

    def book_kinds(self) -> set[BookKind]:
        return set(self._book_kind_of_each()) - {BookKind.NONE}

    def symbols(self, index: int) -> list[str]:
        return unpack_names(self.readers[index].symbols())

    def symbols_in_step(self, index: int, now_ns: int) -> list[str]:
        """Leave out the symbols that only the records still to be read will bring."""
        names, reader = self.symbols(index), self.book_readers[self.channel_names[index]]
        if self._book_kind_of_each()[index] == BookKind.NONE:
            return names
        return [name for name in names if reader.read(name, now_ns, 0, False, False)]

    def _is_behind(self, now_ns: int) -> bool:
        return self._is_live and self.reactor.is_behind(now_ns)

    def to_event(self, raw: dict[str, Any]) -> Event:
        happening, phase = raw["happening"], PHASES[raw["phase"]]
        is_recovery = happening in _PREFIXES and phase != Phase.REALTIME
        return Event(
            name=_PLAIN_NAMES.get(happening) or _PREFIXES[happening] + _PHASE_NAMES[phase],
            channel=None if happening in (STARTED, STOPPED) else self.channel_names[raw["channel"]],
            time_ns=raw["time_ns"],
            result=_RESULTS[raw["result"]] if is_recovery and happening == ENDS else None,
            kind=tuple(IssueKind)[raw["issue"]] if happening == ISSUE else None,
            attempt=raw["attempt"] if is_recovery else None,
            first=raw["first"] or None,
            last=raw["last"] or None,
            detail=raw["detail"],
        )

    def health(self, index: int, now_ns: int) -> HandlerChannelHealth:
        return self.to_health(self.readers[index].health(now_ns), now_ns)

    def to_health(self, figures: dict[str, Any], now_ns: int = 0) -> HandlerChannelHealth:
        return HandlerChannelHealth(
            phase=PHASES[figures.pop("phase")],
            current=figures.pop("is_current") and not self._is_behind(now_ns),
            delayed=figures.pop("is_delayed"),
            lines=tuple(map(_read_line_health, figures.pop("lines"))),
            socket_drops=tuple(figures.pop("socket_drops")),
            **figures,
        )
