"""What the simulator plays, generated from a seed.

A unit is what the venue numbers: a CME packet's body, or one message.
"""

import random
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import Any

from . import cme_wire
from .cme_market import (
    ASK,
    BID,
    CHANGE,
    DELETE,
    DELETE_FROM,
    DEPTHS,
    IMPLIED_ASK,
    NEW,
    OVERLAY,
    CmeMarket,
)
from .itch_market import ItchMarket

OPEN_NS = 34_200 * 10**9
START_NS = 1_772_461_800 * 10**9
FIRST_INSTRUMENT = 1001


@dataclass(frozen=True, slots=True)
class Session:
    """Each unit follows its time from the start. Units of one time may share a packet."""

    units: Iterable[tuple[int, bytes]]
    first: int = 1
    rpt_seqs: dict[int, int] = field(default_factory=dict)  # CME's, as they stood before it
    # Makes the units afresh, with events that begin at a given time. A recording has none.
    dated: Callable[[int], Iterable[tuple[int, bytes]]] | None = None

    def units_from(self, opened_ns: int) -> Iterable[tuple[int, bytes]]:
        """Generated events begin with the second in which the session opens."""
        return self.dated(opened_ns - opened_ns % 10**9) if self.dated else self.units


@dataclass(frozen=True, slots=True)
class Flow:
    protocol: str
    sessions: list[Session]
    symbols: dict[int, str] = field(default_factory=dict)  # for CME's definition loop
    iex_protocol: int = 0x8004


def symbol(index: int) -> str:
    return f"SIM{index + 1}"


def _cme_level(
    chance: random.Random, market: CmeMarket, instrument: int, time_ns: int, order: int
) -> bytes:
    """Only a new level of the outright book, not of the implied one, brings an order with it."""
    own, kind = market.instruments[instrument], chance.choice([*DEPTHS, BID, ASK])
    filled, action = sum(slot is not None for slot in own.sides[kind]), NEW
    if filled:
        [action] = chance.choices([NEW, CHANGE, DELETE, OVERLAY, DELETE_FROM], [30, 50, 15, 4, 1])
    level = chance.randint(1, min(filled + (action == NEW), DEPTHS[kind]))
    points = 5000 + (level if kind in (ASK, IMPLIED_ASK) else -level)
    price = points * 10**9 + chance.randrange(4) * 250_000_000
    size, order_count = chance.randint(1, 500), chance.randint(1, 20)
    entry = price, size, instrument, own.rpt_seq + 1, order_count, level, action, kind
    has_order = action == NEW and kind in (BID, ASK)
    return cme_wire.levels(time_ns, [entry], [(order, order, size, 1, NEW)] if has_order else [])


def _cme_order(chance: random.Random, market: CmeMarket, instrument: int, time_ns: int) -> bytes:
    """Changes or deletes the instrument's oldest order."""
    order, (priority, price, _, kind) = next(iter(market.instruments[instrument].orders.items()))
    action, size = chance.choice([CHANGE, DELETE, DELETE, DELETE]), chance.randint(1, 99)
    return cme_wire.order(time_ns, (order, priority, price, size, instrument, action, kind))


def cme_units(
    chance: random.Random, symbol_count: int, step_ns: int = 1000, start_ns: int = START_NS
) -> Iterator[bytes]:
    market = CmeMarket()
    for number in count(1):
        instrument = FIRST_INSTRUMENT + int(symbol_count * chance.random() ** 2)
        own, time_ns = market.instruments[instrument], start_ns + number * step_ns
        if (draw := chance.random()) < 0.15:
            size, aggressor = chance.randint(1, 50), chance.randint(1, 2)
            entry = 5000 * 10**9, size, instrument, own.rpt_seq + 1, 2, aggressor, NEW, number
            body = cme_wire.trade(time_ns, entry)
        elif draw < 0.35 and len(own.orders) > 3:
            body = _cme_order(chance, market, instrument, time_ns)
        else:
            body = _cme_level(chance, market, instrument, time_ns, number)
        market.apply(body)
        yield body


def _itch(kind: bytes, locate: int, after_ns: int, layout: str, *fields: object) -> bytes:
    header = struct.pack(">cH2x", kind, locate) + ((OPEN_NS + after_ns) % 2**48).to_bytes(6)
    return header + struct.pack(f">{layout}", *fields)


def _stock(index: int) -> bytes:
    return symbol(index).ljust(8).encode()


def _near_100_dollars(chance: random.Random, *, is_ask: bool) -> int:
    """In the ten-thousandths that Nasdaq and IEX count in."""
    return 1_000_000 + chance.randint(1, 12) * (100 if is_ask else -100)


def _itch_add(chance: random.Random, symbol_count: int, number: int, after_ns: int) -> bytes:
    index, side = chance.randrange(symbol_count), chance.choice([b"B", b"S"])
    price, shares = _near_100_dollars(chance, is_ask=side == b"S"), chance.randint(1, 9) * 100
    return _itch(b"A", index + 1, after_ns, "QcI8sI", number, side, shares, _stock(index), price)


def _itch_change(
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
    return _itch(kind, locate, after_ns, layout, reference, *fields)


def itch_units(
    chance: random.Random, symbol_count: int, step_ns: int = 1000, start_ns: int = START_NS
) -> Iterator[bytes]:
    """The stock directory comes first. A new order's reference is its message's number.

    ITCH's times have no date, so they begin at the open whatever `start_ns` is.
    """
    market, live = ItchMarket(), list[int]()
    for index in range(symbol_count):
        yield _itch(
            b"R", index + 1, 0, "8s2sI9sIc", _stock(index), b"QN", 100, b"NCZ PNN1N", 0, b"N"
        )
    for number in count(symbol_count + 1):
        if len(live) < 5 or chance.random() < (0.5 if len(live) < 500 * symbol_count else 0.2):
            message = _itch_add(chance, symbol_count, number, number * step_ns)
        else:
            place = chance.randrange(len(live))
            live[place], live[-1] = live[-1], live[place]
            message = _itch_change(chance, market, live.pop(), number, number * step_ns)
        market.apply(message)
        live += [each for each in {number, int.from_bytes(message[11:19])} if each in market.orders]
        yield message


def iex_units(
    chance: random.Random, symbol_count: int, step_ns: int = 1000, start_ns: int = START_NS
) -> Iterator[bytes]:
    """DEEP's levels, of which one in five is emptied, and trades."""
    bid, ask, trade = b"8", b"5", b"T"
    for number in count(1):
        kind = chance.choice([bid, bid, ask, ask, trade])
        name, is_trade = _stock(chance.randrange(symbol_count)), kind == trade
        price = _near_100_dollars(chance, is_ask=kind == ask)
        size, time_ns = 100 * chance.randint(is_trade, 4), start_ns + number * step_ns
        message = struct.pack("<cBq8sIq", kind, not is_trade, time_ns, name, size, price)
        yield message + struct.pack("<q", number) * is_trade


UNITS: dict[str, Callable[..., Iterator[bytes]]] = {
    "mdp3": cme_units,
    "moldudp64": itch_units,
    "iex-tp": iex_units,
}


def timed(units: Iterable[bytes], interval_ns: float, burst: int) -> Iterator[tuple[int, bytes]]:
    return ((round(index // burst * burst * interval_ns), unit) for index, unit in enumerate(units))


def paced(protocol: str, units: Iterable[bytes], rate: float) -> Iterator[tuple[int, bytes]]:
    """Messages come four at a time, so that each line can pack them in its own way."""
    return timed(units, 1e9 / rate, 1 if protocol == "mdp3" else 4)


def generate(
    protocol: str, *, seed: int, length: int, rate: float, symbol_count: int, restarts: int
) -> Flow:
    """`length` units in each session. They are made as they are played, and timed to match."""

    def units(index: int, start_ns: int) -> Iterator[tuple[int, bytes]]:
        chance = random.Random(f"{seed} {index}")
        made = UNITS[protocol](chance, symbol_count, round(1e9 / rate), start_ns)
        return paced(protocol, islice(made, length), rate)

    def session(index: int) -> Session:
        return Session(units(index, START_NS), dated=partial(units, index))

    symbols = {FIRST_INSTRUMENT + index: symbol(index) for index in range(symbol_count)}
    return Flow(protocol, list(map(session, range(restarts + 1))), symbols)
