"""The simulated Nasdaq market: it generates ITCH 5.0 messages, and keeps their orders."""

import random
import struct
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from ..simulated import START_NS, near_100_dollars, padded_symbol

OPEN_NS = 34_200 * 10**9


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


def _message(kind: bytes, locate: int, after_ns: int, layout: str, *fields: object) -> bytes:
    header = struct.pack(">cH2x", kind, locate) + ((OPEN_NS + after_ns) % 2**48).to_bytes(6)
    return header + struct.pack(f">{layout}", *fields)


def _add(chance: random.Random, symbol_count: int, number: int, after_ns: int) -> bytes:
    index, side = chance.randrange(symbol_count), chance.choice([b"B", b"S"])
    price, shares = near_100_dollars(chance, is_ask=side == b"S"), chance.randint(1, 9) * 100
    return _message(
        b"A", index + 1, after_ns, "QcI8sI", number, side, shares, padded_symbol(index), price
    )


def _change(
    chance: random.Random, market: ItchMarket, reference: int, number: int, after_ns: int
) -> bytes:
    """Executes, cancels part of, deletes or replaces the order."""
    order = market.orders[reference]
    shares, locate = min(order.shares, 100 * chance.randint(1, 4)), int.from_bytes(order.header[:2])
    changes: list[tuple[Any, ...]] = [
        (b"E", "QIQ", shares, number),
        (b"X", "QI", shares),
        (b"D", "Q"),
        (b"U", "QQII", number, shares, order.price),
    ]
    kind, layout, *fields = chance.choice(changes)
    return _message(kind, locate, after_ns, layout, reference, *fields)


def units(
    chance: random.Random, symbol_count: int, step_ns: int = 1000, start_ns: int = START_NS
) -> Iterator[bytes]:
    """The stock directory comes first. A new order's reference is its message's number.

    ITCH's times have no date, so they begin at the open whatever `start_ns` is.
    """
    market, live = ItchMarket(), list[int]()
    for index in range(symbol_count):
        yield _message(
            b"R", index + 1, 0, "8s2sI9sIc", padded_symbol(index), b"QN", 100, b"NCZ PNN1N", 0, b"N"
        )
    for number in count(symbol_count + 1):
        if len(live) < 5 or chance.random() < (0.5 if len(live) < 500 * symbol_count else 0.2):
            message = _add(chance, symbol_count, number, number * step_ns)
        else:
            place = chance.randrange(len(live))
            live[place], live[-1] = live[-1], live[place]
            message = _change(chance, market, live.pop(), number, number * step_ns)
        market.apply(message)
        live += [each for each in {number, int.from_bytes(message[11:19])} if each in market.orders]
        yield message


def deletions(first: int, count: int) -> bytes:
    """Return a MoldUDP64 packet of order deletions. Each order's reference is its own number."""
    messages = (struct.pack(">HcHH6xQ", 19, b"D", 1, 0, n) for n in range(first, first + count))
    return b"DEMO000001" + struct.pack(">QH", first, count) + b"".join(messages)
