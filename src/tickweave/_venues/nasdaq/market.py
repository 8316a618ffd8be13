"""The simulated Nasdaq market: its orders, kept from the messages that it sends."""

import struct
from collections.abc import Iterator
from typing import NamedTuple


class RestingOrder(NamedTuple):
    header: bytes  # locate, tracking and time
    side: bytes
    shares: int
    stock: bytes
    price: int
    attribution: bytes


class ItchMarket:
    """`orders` is in order of arrival, which is priority."""

    def __init__(self) -> None:
        self.orders: dict[int, RestingOrder] = {}
        self._states: dict[bytes, bytes] = {}  # the last of each kind, for each stock

    def apply(self, message: bytes) -> None:
        """An add, a state to repeat in snapshots, or a message that takes shares off an order."""
        kind, reference = message[:1], int.from_bytes(message[11:19])
        if kind in (b"A", b"F"):
            side, shares, stock, price = struct.unpack_from(">cI8sI", message, 19)
            self.orders[reference] = RestingOrder(
                message[1:11], side, shares, stock, price, message[36:40]
            )
        elif kind in (b"S", b"R", b"H", b"Y", b"N", b"h"):
            self._states[message[:3]] = message
        elif kind in (b"E", b"C", b"X", b"D", b"U") and (order := self.orders.get(reference)):
            left = 0 if kind in b"DU" else order.shares - int.from_bytes(message[19:23])
            self.orders[reference] = order._replace(shares=left)
            if left <= 0:
                del self.orders[reference]
            if kind == b"U":
                successor, shares, price = struct.unpack_from(">QII", message, 19)
                self.orders[successor] = order._replace(
                    header=message[1:11], shares=shares, price=price
                )

    def snapshot(self, next_number: int) -> Iterator[bytes]:
        """GLIMPSE's messages."""
        yield from self._states.values()
        for reference, order in self.orders.items():
            fields = struct.pack(">QcI8sI", reference, *order[1:5])
            yield (b"F" if order.attribution else b"A") + order.header + fields + order.attribution
        yield b"G%20d" % next_number
