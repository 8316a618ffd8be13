"""The simulated Nasdaq: MoldUDP64 from the numbering sender, and GLIMPSE over SoupBinTCP."""

import time
from collections import deque
from collections.abc import Iterator

from ..._core import Sender
from ..calendar import US_EQUITIES
from ..simulated import (
    KEPT_UNITS,
    PACKET_SIZE,
    RETRANSMISSION,
    SNAPSHOTS,
    Conversation,
    Flow,
    Session,
    SimulatedVenue,
    split_blocks,
)
from .market import OPEN_NS, ItchMarket, units


def _soup(kind: bytes, payload: bytes = b"") -> bytes:
    return (1 + len(payload)).to_bytes(2) + kind + payload


class Simulation(SimulatedVenue):
    """It goes on answering for the session before this one."""

    servers = RETRANSMISSION, SNAPSHOTS
    stream_origin = SNAPSHOTS
    units = staticmethod(units)

    @staticmethod
    def split(packet: bytes) -> Iterator[bytes]:
        return split_blocks(packet, 20, "big")

    @staticmethod
    def first_event_ns() -> int:
        """ITCH's times have no date, so it is today's open."""
        today = US_EQUITIES.local_day(time.time_ns())
        return US_EQUITIES.midnight_ns(today) + OPEN_NS

    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self._senders: deque[Sender] = deque(maxlen=2)

    def open_session(self, session: Session) -> None:
        super().open_session(session)
        self.market, self._name = ItchMarket(), b"SIM%07d" % self.session_count
        self._senders.append(Sender(self._name, PACKET_SIZE, KEPT_UNITS, 64 * KEPT_UNITS))

    def add(self, unit: bytes, now_ns: int) -> None:
        self.market.apply(unit)
        self.next = self._senders[-1].add(unit) + 1

    def pack(self, first: int, count: int, now_ns: int) -> tuple[bytes, int]:
        packet = self._senders[-1].pack(first, count)
        return packet, int.from_bytes(packet[18:20])

    def heartbeat(self, now_ns: int, *, ends_session: bool) -> bytes:
        return self._senders[-1].heartbeat(ends_session)

    def answer(self, request: bytes, now_ns: int) -> list[bytes]:
        return [reply for sender in self._senders if (reply := sender.answer(request))]

    def converse(self) -> Conversation:
        """A login (L) gets the snapshot, or is rejected (J). A heartbeat (R) is ignored."""

        def reply(data: bytes, _: int) -> tuple[int, bytes, bool]:
            end = 2 + int.from_bytes(data[:2])
            if len(data) < max(end, 3):
                return 0, b"", False
            if data[2:3] != b"L" or end != 49:
                return end, b"", data[2:3] != b"R"
            if data[19:29].strip() not in (b"", self._name):
                return end, _soup(b"J", b"S"), True
            messages = (_soup(b"S", each) for each in self.market.snapshot(self.next))
            return end, _soup(b"A", b"%s%20d" % (self._name, 1)) + b"".join(messages), False

        return reply
