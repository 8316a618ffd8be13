"""Generates ITCH 5.0 messages: a stock directory, and then orders and their changes."""

import random
import struct
from collections.abc import Iterator
from itertools import count
from typing import Any

from ..simulated import START_NS, near_100_dollars, padded_symbol
from .market import ItchMarket

OPEN_NS = 34_200 * 10**9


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
