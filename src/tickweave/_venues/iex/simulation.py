"""The simulated IEX: IEX-TP segments, and gap fill by datagram."""

import random
import struct
from collections.abc import Iterator
from itertools import count

from ..simulated import (
    KEPT_UNITS,
    PACKET_SIZE,
    START_NS,
    Session,
    SimulatedVenue,
    near_100_dollars,
    padded_symbol,
    split_blocks,
)

DEEP = 0x8004
MOST_FILLED = 1000
VERSION = CHANNEL = GAP_FILL = RANGE_COUNT = 1

_HEADER, _REQUEST = struct.Struct("<BxHIIHHQQQ"), struct.Struct("<BBHIIIQQ")


class Simulation(SimulatedVenue):
    @staticmethod
    def units(
        chance: random.Random, symbol_count: int, step_ns: int = 1000, start_ns: int = START_NS
    ) -> Iterator[bytes]:
        """DEEP's levels, of which one in five is emptied, and trades."""
        bid, ask, trade = b"8", b"5", b"T"
        for number in count(1):
            kind = chance.choice([bid, bid, ask, ask, trade])
            name, is_trade = padded_symbol(chance.randrange(symbol_count)), kind == trade
            price = near_100_dollars(chance, is_ask=kind == ask)
            size, time_ns = 100 * chance.randint(is_trade, 4), start_ns + number * step_ns
            message = struct.pack("<cBq8sIq", kind, not is_trade, time_ns, name, size, price)
            yield message + struct.pack("<q", number) * is_trade

    @staticmethod
    def split(packet: bytes) -> Iterator[bytes]:
        return split_blocks(packet, _HEADER.size, "little")

    def open_session(self, session: Session) -> None:
        super().open_session(session)
        # For each number: its offset in the stream, and its message with the length in front.
        self._blocks: dict[int, tuple[int, bytes]] = {}
        self._offset = 0
        self._protocol_id = int.from_bytes(self.flow.first_packet[2:4], "little") or DEEP

    def add(self, unit: bytes, now_ns: int) -> None:
        self._blocks[self.next] = self._offset, len(unit).to_bytes(2, "little") + unit
        self._blocks.pop(self.next - KEPT_UNITS, None)
        self._offset += 2 + len(unit)
        self.next += 1

    def pack(self, first: int, count: int, now_ns: int) -> tuple[bytes, int]:
        payload, end = b"", first
        while end < min(first + count, self.next) and (
            not payload or len(payload + self._blocks[end][1]) <= PACKET_SIZE - _HEADER.size
        ):
            payload += self._blocks[end][1]
            end += 1
        offset = self._blocks[first][0] if payload else self._offset
        stream = self._protocol_id, CHANNEL, self.session_count
        header = _HEADER.pack(VERSION, *stream, len(payload), end - first, offset, first, now_ns)
        return header + payload, end - first

    def heartbeat(self, now_ns: int, *, ends_session: bool) -> bytes:
        return self.pack(self.next, 0, now_ns)[0]

    def answer(self, request: bytes, now_ns: int) -> list[bytes]:
        """It takes one range a request, and ignores one that is invalid."""
        if len(request) != _REQUEST.size:
            return []
        *fixed, first, last = _REQUEST.unpack(request)
        stream = self._protocol_id, CHANNEL, self.session_count
        if fixed != [VERSION, GAP_FILL, *stream, RANGE_COUNT] or last - first >= MOST_FILLED:
            return []
        replies = []
        while first <= last and first in self._blocks:
            reply, count = self.pack(first, last + 1 - first, now_ns)
            replies.append(reply)
            first += count
        return replies
