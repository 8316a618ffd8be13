"""What each book holds on a lossless run, by plain Python, in the form that a Book has."""

import struct
from collections import Counter, defaultdict

from tickweave._venues.cme.market import CmeMarket
from tickweave._venues.nasdaq.market import ItchMarket

EMPTY = ([], [], [], []), []


def contents(book):
    sides = book.bids, book.asks, book.implied_bids, book.implied_asks
    return tuple([tuple(level) for level in side] for side in sides), [
        order[:4] for order in book.orders
    ]


def _ladders(sizes, counts):
    sides = [
        sorted((p for s, p in sizes if s == side and sizes[s, p]), reverse=side == "bid")
        for side in ("bid", "ask")
    ]
    return (
        *(
            [(p, sizes[s, p], counts and counts[s, p], n) for n, p in enumerate(prices, 1)]
            for s, prices in zip(("bid", "ask"), sides, strict=True)
        ),
        [],
        [],
    )


def _best_first(orders):
    """They come in order of priority."""
    return sorted(orders, key=lambda o: (o[1] != "bid", -o[2] if o[1] == "bid" else o[2]))


class CmeModel(CmeMarket):
    def books(self):
        return {str(instrument): self.book(own) for instrument, own in self.instruments.items()}

    @staticmethod
    def book(own):
        null = {2**63 - 1: None, 2**31 - 1: None}
        prices = tuple(
            [(*(null.get(v, v) for v in slot), n) for n, slot in enumerate(side, 1) if slot]
            for side in own.sides.values()
        )
        ranked = sorted(own.orders.items(), key=lambda each: each[1][0])
        return prices, _best_first(
            (order, "bid" if kind == b"0" else "ask", price, size)
            for order, (_, price, size, kind) in ranked
        )


class ItchModel(ItchMarket):
    def books(self):
        by_stock, books = defaultdict(list), {}
        for reference, order in self.orders.items():
            side = "bid" if order.side == b"B" else "ask"
            by_stock[order.stock.decode().strip()].append(
                (reference, side, order.price * 10**5, order.shares)
            )
        for stock, orders in by_stock.items():
            sizes, counts = Counter(), Counter((side, price) for _, side, price, _ in orders)
            for _, side, price, size in orders:
                sizes[side, price] += size
            books[stock] = _ladders(sizes, counts), _best_first(orders)
        return books


class IexModel:
    def __init__(self):
        self.sizes = defaultdict(dict)

    def apply(self, message):
        if message[:1] in b"85":
            symbol, size, price = struct.unpack_from("<8sIq", message, 10)
            self.sizes[symbol.decode().strip()][
                "bid" if message[:1] == b"8" else "ask", price * 10**5
            ] = size

    def books(self):
        return {symbol: (_ladders(sizes, None), []) for symbol, sizes in self.sizes.items()}


MODELS = {"mdp3": CmeModel, "moldudp64": ItchModel, "iex-tp": IexModel}
