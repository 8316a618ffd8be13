"""Generates the bodies of MDP 3.0 packets: levels, orders and trades."""

import random
from collections.abc import Iterator
from itertools import count

from ..simulated import FIRST_INSTRUMENT, START_NS
from . import wire
from .market import (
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


def _level(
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
    return wire.levels(time_ns, [entry], [(order, order, size, 1, NEW)] if has_order else [])


def _order(chance: random.Random, market: CmeMarket, instrument: int, time_ns: int) -> bytes:
    """Changes or deletes the instrument's oldest order."""
    order, (priority, price, _, kind) = next(iter(market.instruments[instrument].orders.items()))
    action, size = chance.choice([CHANGE, DELETE, DELETE, DELETE]), chance.randint(1, 99)
    return wire.order(time_ns, (order, priority, price, size, instrument, action, kind))


def units(
    chance: random.Random, symbol_count: int, step_ns: int = 1000, start_ns: int = START_NS
) -> Iterator[bytes]:
    market = CmeMarket()
    for number in count(1):
        instrument = FIRST_INSTRUMENT + int(symbol_count * chance.random() ** 2)
        own, time_ns = market.instruments[instrument], start_ns + number * step_ns
        if (draw := chance.random()) < 0.15:
            size, aggressor = chance.randint(1, 50), chance.randint(1, 2)
            entry = 5000 * 10**9, size, instrument, own.rpt_seq + 1, 2, aggressor, NEW, number
            body = wire.trade(time_ns, entry)
        elif draw < 0.35 and len(own.orders) > 3:
            body = _order(chance, market, instrument, time_ns)
        else:
            body = _level(chance, market, instrument, time_ns, number)
        market.apply(body)
        yield body
