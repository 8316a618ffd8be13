"""The simulated CME market: it generates levels, orders and trades, and keeps books from them."""

import random
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from ..simulated import FIRST_INSTRUMENT, START_NS
from . import wire

BID, ASK, IMPLIED_BID, IMPLIED_ASK, BOOK_RESET = b"0", b"1", b"E", b"F", b"J"
DEPTHS = {BID: 10, ASK: 10, IMPLIED_BID: 2, IMPLIED_ASK: 2}
NEW, CHANGE, DELETE, DELETE_THROUGH, DELETE_FROM, OVERLAY = range(6)

# Templates, across the versions of the schema.
_CHANNEL_RESET, _LEVEL_UPDATES, _ORDER_UPDATES = 4, (32, 46, 64), (43, 47)

# Where the SecurityID lies in each numbered template's entries. The RptSeq follows it.
_ID_AT = {
    37: 4,
    **dict.fromkeys((35, 51, 66), 8),
    **dict.fromkeys((32, 33, 36, 42, 46, 48, 49), 12),
    **dict.fromkeys((64, 65, 67), 16),
    **dict.fromkeys((34, 50), 24),
}

Slot = tuple[int, int, int] | None  # price, size, orders
Order = tuple[int, int, int, bytes]  # priority, price, size, side


@dataclass
class Instrument:
    rpt_seq: int = 0
    sides: dict[bytes, list[Slot]] = field(
        default_factory=lambda: {k: [None] * n for k, n in DEPTHS.items()}
    )
    orders: dict[int, Order] = field(default_factory=dict)


def messages(body: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(body):
        size, _, template = struct.unpack_from("<3H", body, at)
        yield template, body[at : at + size]
        at += size


def _groups(message: bytes) -> tuple[list[bytes], list[bytes]]:
    """The first group's entries, and those of a second in the long form."""
    at, found = 10 + struct.unpack_from("<H", message, 2)[0], []
    for layout in "<HB", "<H5xB":
        size, count = (
            struct.unpack_from(layout, message, at)
            if at + struct.calcsize(layout) <= len(message)
            else (0, 0)
        )
        at += struct.calcsize(layout)
        found.append([message[at + size * n : at + size * (n + 1)] for n in range(count)])
        at += size * count
    return found[0], found[1]


def numbered_updates(body: bytes) -> Iterator[tuple[int, int]]:
    """Each (SecurityID, RptSeq)."""
    for template, message in messages(body):
        for entry in _groups(message)[0] if template in _ID_AT else ():
            yield struct.unpack_from("<iI", entry, _ID_AT[template])


def _scaled(price: int, template: int) -> int:
    """Templates before 46 have prices at 1e-7."""
    return price * 100 if template < 46 and price != wire.NO_PRICE else price


def _move(side: list[Slot], action: int, level: int, slot: Slot) -> None:
    depth = len(side)
    if action in (DELETE_THROUGH, DELETE_FROM):
        del side[: depth if action == DELETE_THROUGH else level]
    elif 1 <= level <= depth and action <= OVERLAY:
        side[level - 1 : level - (action == NEW)] = [] if action == DELETE else [slot]
    side[:] = (side + [None] * depth)[:depth]


class CmeMarket:
    def __init__(self) -> None:
        self.instruments: dict[int, Instrument] = defaultdict(Instrument)
        self.resets = 0

    def _order(self, instrument: int, action: int, order: int, fields: Order) -> None:
        orders = self.instruments[instrument].orders
        if fields[3] == BOOK_RESET:
            orders.clear()
        elif action == DELETE:
            orders.pop(order, None)
        else:
            orders[order] = fields

    def _levels(self, template: int, message: bytes) -> None:
        entries, orders = _groups(message)
        layout = "<qQiIiBBc" if template == 64 else "<qiiIiBBc"
        levels = [struct.unpack_from(layout, entry) for entry in entries]
        for price, size, instrument, _, order_count, level, action, kind in levels:
            slot = _scaled(price, template), size, order_count
            for own, side in self.instruments[instrument].sides.items():
                if kind in (own, BOOK_RESET):
                    _move(side, DELETE_THROUGH if kind == BOOK_RESET else action, level, slot)
        for entry in orders:
            order, priority, size, place, action = struct.unpack_from("<QQiBB", entry)
            if 1 <= place <= len(levels):
                price, _, instrument, *_, kind = levels[place - 1]
                self._order(
                    instrument, action, order, (priority, _scaled(price, template), size, kind)
                )

    def apply(self, body: bytes) -> None:
        for template, message in messages(body):
            if template == _CHANNEL_RESET:
                self.instruments.clear()
                self.resets += 1
            elif template in _LEVEL_UPDATES:
                self._levels(template, message)
            elif template in _ORDER_UPDATES:
                for entry in _groups(message)[0]:
                    order, priority, price, size, instrument, action, kind = struct.unpack_from(
                        "<QQqiiBc", entry
                    )
                    self._order(
                        instrument, action, order, (priority, _scaled(price, template), size, kind)
                    )
            for instrument, rpt_seq in numbered_updates(message):
                self.instruments[instrument].rpt_seq = rpt_seq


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
