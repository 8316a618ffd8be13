"""The simulated CME market: plain books, kept from the packets that it sends."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from .cme_wire import NO_PRICE

DEPTHS = {b"0": 10, b"1": 10, b"E": 2, b"F": 2}
NEW, CHANGE, DELETE, DELETE_THROUGH, DELETE_FROM, OVERLAY = range(6)

# Where the SecurityID lies in each numbered template's entries. The RptSeq follows it.
_ID_AT = {
    32: 12,
    46: 12,
    36: 12,
    42: 12,
    48: 12,
    33: 12,
    49: 12,
    34: 24,
    50: 24,
    35: 8,
    51: 8,
    37: 4,
}
_ID_AT |= {64: 16, 65: 16, 66: 8, 67: 16}

Slot = tuple[int, int, int] | None  # price, size, orders


@dataclass
class Instrument:
    rpt_seq: int = 0
    sides: dict[bytes, list[Slot]] = field(
        default_factory=lambda: {k: [None] * n for k, n in DEPTHS.items()}
    )
    orders: dict[int, tuple[int, int, int, bytes]] = field(
        default_factory=dict
    )  # priority, price, size, type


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

    def _order(
        self, instrument: int, action: int, order: int, fields: tuple[int, int, int, bytes]
    ) -> None:
        orders = self.instruments[instrument].orders
        if fields[3] == b"J":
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
            for own, side in self.instruments[instrument].sides.items():
                if kind in (own, b"J"):
                    _move(
                        side,
                        DELETE_THROUGH if kind == b"J" else action,
                        level,
                        (_scaled(price, template), size, count),
                    )
        for entry in orders:
            order, priority, size, place, action = struct.unpack_from("<QQiBB", entry)
            if 1 <= place <= len(levels):
                price, _, instrument, *_, kind = levels[place - 1]
                self._order(
                    instrument, action, order, (priority, _scaled(price, template), size, kind)
                )

    def apply(self, body: bytes) -> None:
        for template, message in messages(body):
            if template == 4:
                self.instruments.clear()
                self.resets += 1
            elif template in (32, 46, 64):
                self._levels(template, message)
            elif template in (43, 47):
                for entry in _groups(message)[0]:
                    order, priority, price, size, instrument, action, kind = struct.unpack_from(
                        "<QQqiiBc", entry
                    )
                    self._order(
                        instrument, action, order, (priority, _scaled(price, template), size, kind)
                    )
            for instrument, rpt_seq in numbered_updates(message):
                self.instruments[instrument].rpt_seq = rpt_seq
