"""What the simulator plays, generated from a seed.

A unit is what the venue numbers: a CME packet's body, or one message.
"""

import random
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

from . import cme_wire
from .cme_market import CHANGE, DELETE, DELETE_FROM, DEPTHS, NEW, OVERLAY, CmeMarket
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
    own, kind = market.instruments[instrument], chance.choice([*DEPTHS, b"0", b"1"])
    filled = sum(slot is not None for slot in own.sides[kind])
    action = (
        chance.choices([NEW, CHANGE, DELETE, OVERLAY, DELETE_FROM], [30, 50, 15, 4, 1])[0]
        if filled
        else NEW
    )
    level = chance.randint(1, min(filled + (action == NEW), DEPTHS[kind]))
    price = (5000 + (level if kind in b"1F" else -level)) * 10**9 + chance.randrange(
        4
    ) * 250_000_000
    entry = (
        price,
        chance.randint(1, 500),
        instrument,
        own.rpt_seq + 1,
        chance.randint(1, 20),
        level,
        action,
        kind,
    )
    has_order = action == NEW and kind in b"01"
    return cme_wire.levels(time_ns, [entry], [(order, order, entry[1], 1, NEW)] * has_order)


def _cme_order(chance: random.Random, market: CmeMarket, instrument: int, time_ns: int) -> bytes:
    order, (priority, price, _, kind) = next(iter(market.instruments[instrument].orders.items()))
    action = chance.choice([CHANGE, DELETE, DELETE, DELETE])
    return cme_wire.order(
        time_ns, (order, priority, price, chance.randint(1, 99), instrument, action, kind)
    )


def cme_units(chance: random.Random, symbol_count: int, step_ns: int = 1000) -> Iterator[bytes]:
    market = CmeMarket()
    for number in count(1):
        instrument, draw = (
            FIRST_INSTRUMENT + int(symbol_count * chance.random() ** 2),
            chance.random(),
        )
        own, time_ns = market.instruments[instrument], START_NS + number * step_ns
        if draw < 0.15:
            fields = (
                5000 * 10**9,
                chance.randint(1, 50),
                instrument,
                own.rpt_seq + 1,
                2,
                chance.randint(1, 2),
                0,
                number,
            )
            body = cme_wire.trade(time_ns, fields)
        elif draw < 0.35 and len(own.orders) > 3:
            body = _cme_order(chance, market, instrument, time_ns)
        else:
            body = _cme_level(chance, market, instrument, time_ns, number)
        market.apply(body)
        yield body


def _itch(kind: bytes, locate: int, after_ns: int, layout: str, *fields: object) -> bytes:
    return (
        struct.pack(">cH2x", kind, locate)
        + ((OPEN_NS + after_ns) % 2**48).to_bytes(6)
        + struct.pack(f">{layout}", *fields)
    )


def itch_units(chance: random.Random, symbol_count: int, step_ns: int = 1000) -> Iterator[bytes]:
    market, live = ItchMarket(), list[int]()
    stocks = [symbol(index).ljust(8).encode() for index in range(symbol_count)]
    for locate, stock in enumerate(stocks, 1):
        yield _itch(b"R", locate, 0, "8s2sI9sIc", stock, b"QN", 100, b"NCZ PNN1N", 0, b"N")
    for number in count(symbol_count + 1):
        if len(live) < 5 or chance.random() < (0.5 if len(live) < 500 * symbol_count else 0.2):
            index, side = chance.randrange(symbol_count), chance.choice([b"B", b"S"])
            price = 1_000_000 + chance.randint(1, 12) * (100 if side == b"S" else -100)
            message = _itch(
                b"A",
                index + 1,
                number * step_ns,
                "QcI8sI",
                number,
                side,
                chance.randint(1, 9) * 100,
                stocks[index],
                price,
            )
        else:
            place = chance.randrange(len(live))
            live[place], live[-1] = live[-1], live[place]
            order = market.orders[reference := live.pop()]
            shares, locate = (
                min(order.shares, 100 * chance.randint(1, 4)),
                int.from_bytes(order.header[:2]),
            )
            kind, layout, *fields = chance.choice(
                list[Any](
                    [
                        (b"E", "IQ", shares, number),
                        (b"X", "I", shares),
                        (b"D", ""),
                        (b"U", "QII", number, shares, order.price),
                    ]
                )
            )
            message = _itch(kind, locate, number * step_ns, f"Q{layout}", reference, *fields)
        market.apply(message)
        live += [each for each in {number, int.from_bytes(message[11:19])} if each in market.orders]
        yield message


def iex_units(chance: random.Random, symbol_count: int, step_ns: int = 1000) -> Iterator[bytes]:
    for number in count(1):
        kind, name = (
            chance.choice([b"8", b"8", b"5", b"5", b"T"]),
            symbol(chance.randrange(symbol_count)).ljust(8).encode(),
        )
        price = 1_000_000 + chance.randint(1, 12) * (100 if kind == b"5" else -100)
        size = 100 * chance.randint(kind == b"T", 4)
        message = struct.pack(
            "<cBq8sIq", kind, kind != b"T", START_NS + number * step_ns, name, size, price
        )
        yield message + struct.pack("<q", number) * (kind == b"T")


UNITS: dict[str, Callable[..., Iterator[bytes]]] = {
    "mdp3": cme_units,
    "moldudp64": itch_units,
    "iex-tp": iex_units,
}


def timed(units: Iterable[bytes], interval_ns: float, burst: int) -> Iterator[tuple[int, bytes]]:
    return ((round(index // burst * burst * interval_ns), unit) for index, unit in enumerate(units))


def generate(
    protocol: str, *, seed: int, length: int, rate: float, symbol_count: int, restarts: int
) -> Flow:
    """`length` units in each session. They are made as they are played, and timed to match."""
    step_ns = round(1e9 / rate)
    sessions = [
        Session(
            timed(
                islice(
                    UNITS[protocol](random.Random(f"{seed} {index}"), symbol_count, step_ns), length
                ),
                1e9 / rate,
                1 if protocol == "mdp3" else 4,
            )
        )
        for index in range(restarts + 1)
    ]
    return Flow(
        protocol,
        sessions,
        {FIRST_INSTRUMENT + index: symbol(index) for index in range(symbol_count)},
    )
