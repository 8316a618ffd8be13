"""The Python face of a station: builds it from settings, and turns what it holds into results."""

import os
import socket
import struct
import threading
import weakref
from contextlib import suppress
from enum import IntEnum
from typing import Any

from .._config import to_ns
from .._core import ChannelReader, Station
from .._decode.row_fields import NAMES
from .._enums import IssueKind, Phase, RecoveryResult, RegionStatus
from .._errors import InputError
from .._results import Durations, LineHealth
from .config import COUNTS, DURATIONS, ORIGINS, POLICIES, Channel, Place, Settings
from .records import NULL, ROW_SIZE, ChannelNames, Records
from .results import Book, Event, HandlerChannelHealth, Level, Order

FROM_CACHE = len(ORIGINS)
PHASES = tuple(Phase)

_STARTED, _STOPPED, _BEGINS, _ENDS, _ISSUE = range(5)
_PHASE_EVENTS = {
    Phase.INSTRUMENT_RECOVERY: "instrument_recovery",
    Phase.MARKET_RECOVERY: "market_recovery",
    Phase.RETRANSMISSION: "tcp_recovery",
    Phase.REALTIME: "realtime_processing",
}
EVENT_NAMES = {"on_started", "on_stopped", "on_issue"} | {
    f"on_{end}{name}" for name in _PHASE_EVENTS.values() for end in ("", "end_of_")
}

_LEVEL, _ORDER = struct.Struct("<qqiI"), struct.Struct("<QQqqB7x")
_NULL_COUNT = -(2**31)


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


def _place_for_core(channel: Channel, place: Place, *, is_live: bool) -> tuple[bytes, bytes, int]:
    source = place.source and (
        f"[{place.source}]:1" if ":" in place.source else f"{place.source}:1"
    )
    try:
        index = socket.if_nametoindex(place.interface) if place.interface and is_live else 0
    except (OSError, ValueError):
        known = ", ".join(name for _, name in socket.if_nameindex())
        raise InputError(
            f"channel {channel.name!r}: there is no interface {place.interface!r}, only {known}"
        ) from None
    return place.address.encode(), (source or "").encode(), index


def _channel_for_core(channel: Channel, *, is_live: bool) -> dict[str, Any]:
    has = [*(bool(channel.places[each]) for each in ORIGINS), channel.instrument_cache is not None]
    return {
        **{name: getattr(channel, name).encode() for name in ("protocol", "user", "password")},
        **{name: to_ns(channel.tuning.get(name, 0)) for name in DURATIONS},
        **{name: channel.tuning.get(name, 0) for name in COUNTS},
        "policy": POLICIES.index(channel.policy),
        "origins": sum(bit << origin for origin, bit in enumerate(has)),
        "cme_channel": channel.cme_channel,
        "places": [
            [_place_for_core(channel, p, is_live=is_live) for p in channel.places[o]]
            for o in ORIGINS
        ],
    }


def _or_none(value: int, null: int = NULL) -> int | None:
    return None if value == null else value


def _line_health(line: dict[str, Any]) -> LineHealth:
    heard_ns = _or_none(line["last_receipt_ns"])
    status = RegionStatus.SILENT if line["is_silent"] else RegionStatus.ACTIVE
    return LineHealth(
        status=RegionStatus.NEVER_SEEN if heard_ns is None else status,
        last_receipt_ns=heard_ns,
        lead_ns=line["lead"] and Durations(**line["lead"]),
        **{name: line[name] for name in ("packets", "heartbeats", "received", "wins", "missed")},
    )


def _read_orders(data: bytes) -> list[Order]:
    orders = [
        Order(order_id, NAMES["side"][side], _or_none(price), size, priority)
        for order_id, priority, price, size, side in _ORDER.iter_unpack(data)
    ]
    return sorted(
        orders,
        key=lambda o: (
            o.side != "bid",
            (o.price or 0) * (-1 if o.side == "bid" else 1),
            o.priority,
        ),
    )


class Core:
    """One run's station. Something else drives it: sockets, an archive or a test."""

    def __init__(self, channels: list[Channel], settings: Settings, *, is_live: bool) -> None:
        self.channels, self.row_signal, self.event_signal = channels, Signal(), Signal()
        queues = {
            "queue_rows": settings.queue_records,
            "archive_bytes": settings.archive_buffer_bytes if settings.archive else 0,
            "waits_for_room": settings.slow_consumer == "wait",
            "row_signal": self.row_signal.writer,
            "event_signal": self.event_signal.writer,
        }
        self.station = Station(
            queues, [_channel_for_core(each, is_live=is_live) for each in channels]
        )
        self.readers = [ChannelReader(self.station, index) for index in range(len(channels))]
        self.names = [
            ChannelNames(c.name, c.protocol, r) for c, r in zip(channels, self.readers, strict=True)
        ]
        self._is_live, self._take_lock = is_live, threading.Lock()
        self._spilled, self.rows_taken = bytearray(), 0

    def take(self, most: int, until: int = 2**63) -> Records:
        """At most `most`, and none from place `until` on."""
        with self._take_lock:
            size = max(min(most, until - self.rows_taken), 0) * ROW_SIZE
            rows = bytes(self._spilled[:size])
            del self._spilled[:size]
            if not self._spilled:
                rows += self.station.take_rows(most - len(rows) // ROW_SIZE, until)
            self.rows_taken += len(rows) // ROW_SIZE
        return Records(rows, self.names)

    def spill(self) -> None:
        """Make room in the queue, keeping its rows for `take`."""
        with self._take_lock:
            self._spilled += self.station.take_rows(2**40, 2**63)

    def may_sleep(self) -> bool:
        return self.station.may_sleep() and not self._spilled

    def _is_behind(self) -> bool:
        return self._is_live and self.station.is_held_up()

    def to_event(self, raw: dict[str, Any]) -> Event:
        happening, phase = raw["happening"], PHASES[raw["phase"]]
        is_recovery = happening in (_BEGINS, _ENDS) and phase != Phase.REALTIME
        name = {_STARTED: "started", _STOPPED: "stopped", _ISSUE: "issue"}.get(happening)
        return Event(
            name=f"on_{name or 'end_of_' * (happening == _ENDS) + _PHASE_EVENTS[phase]}",
            channel=self.channels[raw["channel"]].name,
            time_ns=raw["time_ns"],
            result=tuple(RecoveryResult)[raw["result"]]
            if is_recovery and happening == _ENDS
            else None,
            kind=tuple(IssueKind)[raw["issue"]] if happening == _ISSUE else None,
            attempt=raw["attempt"] if is_recovery else None,
            first=raw["first"] or None,
            last=raw["last"] or None,
            detail=raw["detail"],
        )

    def health(self, index: int, now_ns: int) -> HandlerChannelHealth:
        return self.to_health(self.readers[index].health(now_ns))

    def to_health(self, figures: dict[str, Any]) -> HandlerChannelHealth:
        return HandlerChannelHealth(
            phase=PHASES[figures.pop("phase")],
            current=figures.pop("is_current") and not self._is_behind(),
            lines=tuple(map(_line_health, figures.pop("lines"))),
            socket_drops=tuple(figures.pop("socket_drops")),
            **figures,
        )

    def book(
        self, index: int, symbol: str, now_ns: int, depth: int, *, orders: bool
    ) -> Book | None:
        found = self.readers[index].book(symbol.encode(errors="replace"), now_ns, depth, orders)
        if found is None:
            return None
        state, sides, listed = found
        bids, asks, implied_bids, implied_asks = (
            [
                Level(_or_none(p), _or_none(s), _or_none(n, _NULL_COUNT), at)
                for p, s, n, at in _LEVEL.iter_unpack(side)
            ]
            for side in sides
        )
        return Book(
            symbol=symbol,
            channel=self.channels[index].name,
            stale=state["is_stale"] or self._is_behind(),
            bids=bids,
            asks=asks,
            implied_bids=implied_bids,
            implied_asks=implied_asks,
            orders=None if listed is None else _read_orders(listed),
            orders_stale=state["orders_are_stale"] or self._is_behind(),
            mid_event=state["is_mid_event"],
            ts_event=_or_none(state["ts_event"]),
            display_factor=state["display_factor"] or None,
        )
