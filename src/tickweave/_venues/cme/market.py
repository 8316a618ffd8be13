"""The simulated CME market: plain books, kept from the packets that it sends."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from .wire import NO_PRICE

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
    return price * 100 if template < 46 and price != NO_PRICE else price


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
        for price, size, instrument, _, count, level, action, kind in levels:
            slot = _scaled(price, template), size, count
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
