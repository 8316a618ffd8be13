"""A few orders and trades in three stocks, whose books and bars can be worked out by hand."""

import random

from . import itch
from .stores import write_capture

SECOND = 10**9
OPEN = itch.MIDNIGHT_NS + itch.OPEN_NS
STOCKS = {"AAA": 1, "BBB": 2, "CCC": 3}


def add(second, order, stock, side, price, size=100):
    fields = order, side, size, stock.ljust(8), price * 10**4
    return itch.message("A", STOCKS[stock], second * SECOND, *fields)


def trade(second, match, stock, price, size):
    fields = 0, "B", size, stock.ljust(8), price * 10**4, match
    return itch.message("P", STOCKS[stock], int(second * SECOND), *fields)


def write_day(folder, messages, lost=()):
    """`lost` has indexes into `messages`."""
    opening = [
        itch.message("S", 0, 0, "O"),
        *(itch.directory(n, s.ljust(8)) for s, n in STOCKS.items()),
    ]
    day = [*opening, *messages, itch.message("S", 0, 20 * SECOND, "C")]
    numbers = {len(opening) + 1 + index for index in lost}
    return write_capture(folder / "day.pcap", itch.line(day, random.Random(1), lost=numbers))


def at(second):
    return OPEN + int(second * SECOND)


ORDERS = [
    add(1, 1, "AAA", "B", 10),
    add(2, 2, "BBB", "B", 20),
    add(3, 3, "AAA", "B", 9),
    add(5, 4, "AAA", "B", 11),
    add(8, 5, "AAA", "B", 12),
]


TRADES = [
    trade(1.1, 1, "AAA", 10, 100),
    trade(1.2, 2, "AAA", 14, 100),
    trade(1.3, 3, "AAA", 9, 300),
    trade(1.4, 4, "AAA", 11, 500),
    trade(3.5, 5, "BBB", 20, 100),
    trade(4.5, 6, "CCC", 30, 100),
    trade(5.5, 7, "AAA", 12, 100),
    trade(7.5, 8, "AAA", 13, 100),
    itch.message("B", 1, 9 * SECOND, 2),
    itch.message("Q", 1, 10 * SECOND, 0, "AAA     ", 0, 9, "C"),
]
