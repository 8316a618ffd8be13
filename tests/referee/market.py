"""A plain model of a market: its orders, its trades, its books and its VWAP."""

import random
from typing import NamedTuple

MICROSECOND, MILLISECOND, SECOND = 10**3, 10**6, 10**9
DAY = 86_400 * SECOND
CENT = 10**7  # prices are integers at 1e-9
SYMBOLS = ("AAA", "BBB", "CCC")
BID, ASK = 0, 1
# Midnight in New York on Monday 2 March 2026, and ten o'clock that morning.
MIDNIGHT = 1_772_427_600 * SECOND
MORNING = MIDNIGHT + 10 * 3600 * SECOND
PAUSES = (50 * MICROSECOND, 300 * MICROSECOND, 2 * MILLISECOND, 30 * MILLISECOND, 250 * MILLISECOND)


class Order(NamedTuple):
    id: int
    symbol: str
    side: int
    price: int
    size: int


class Trade(NamedTuple):
    id: int
    symbol: str
    time: int
    price: int
    size: int
    is_cancel: bool = False


class Event(NamedTuple):
    """One of: add, execute, delete, replace, hidden (a trade off the book) and bust."""

    kind: str
    time: int
    symbol: str
    old: Order | None  # the order before the event
    new: Order | None  # the order after it
    trade: Trade | None
    orders: tuple[Order, ...]  # all that rest after it


def levels(orders, symbol, side):
    """Return (price, size) for each level, best first."""
    sizes = {}
    for order in orders:
        if order.symbol == symbol and order.side == side:
            sizes[order.price] = sizes.get(order.price, 0) + order.size
    return tuple(sorted(sizes.items(), reverse=side == BID))


def book(orders, symbol):
    return levels(orders, symbol, BID), levels(orders, symbol, ASK)


def sums(trades, symbol, start=0):
    """Return the notional and volume of a symbol's trades from `start` on, less those cancelled."""
    cancelled = {trade.id for trade in trades if trade.is_cancel}
    counted = [
        t for t in trades if t.symbol == symbol and t.time >= start and t.id not in cancelled
    ]
    return sum(t.price * t.size for t in counted), sum(t.size for t in counted)


def window_start(now, seconds):
    """A window is the present second and those before it."""
    return (now // SECOND - seconds + 1) * SECOND


def play(seed, length, start=MORNING, first_id=1):
    """Return `length` events. The books start empty."""
    rng, time = random.Random(seed), start
    orders, trades, events = {}, [], []

    def make_order(number, symbol, side):
        ticks = rng.randint(1, 4) * (-1 if side == BID else 1)
        return Order(number, symbol, side, (10_000 + ticks) * CENT, rng.randint(2, 9) * 100)

    for number in range(first_id, first_id + length):
        time += rng.choice(PAUSES) + rng.randrange(MICROSECOND)
        kinds = ["add", "add", "hidden"] + ["execute", "execute", "delete", "replace"] * bool(
            orders
        )
        kind = "bust" if trades and rng.random() < 0.03 else rng.choice(kinds)
        symbol, old, new, trade = rng.choice(SYMBOLS), None, None, None
        if kind in ("execute", "delete", "replace"):
            old = orders.pop(rng.choice(list(orders)))
            symbol = old.symbol
        if kind in ("add", "replace"):
            new = make_order(number, symbol, old.side if old else rng.choice((BID, ASK)))
        elif kind == "execute":
            trade = Trade(number, symbol, time, old.price, rng.choice((100, old.size)))
            new = old._replace(size=old.size - trade.size) if trade.size < old.size else None
        elif kind == "hidden":
            trade = Trade(number, symbol, time, 10_000 * CENT, rng.randint(1, 9) * 100)
        elif kind == "bust":
            trade = trades.pop(rng.randrange(len(trades)))._replace(time=time, is_cancel=True)
            symbol = trade.symbol
        if new:
            orders[new.id] = new
        if trade and not trade.is_cancel:
            trades.append(trade)
        events.append(Event(kind, time, symbol, old, new, trade, tuple(orders.values())))
    return events


def postpone(events, index, delay):
    """Move the events from `index` on to a later trade date, where no earlier trade is busted."""
    later = []
    for event in events[index:]:
        time = event.time + delay
        if event.kind != "bust":
            later.append(
                event._replace(time=time, trade=event.trade and event.trade._replace(time=time))
            )
    return events[:index] + later
