"""What each book holds on a lossless run, by plain Python, in the form that a Book has.

Each model also lists its `trades`, as (symbol or instrument, price, size). They are written from
the protocols' documents, and share no code with the simulator.
"""

import struct
from collections import Counter, defaultdict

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


def _entries(message, at, header):
    """Return the entries of the SBE group that starts at this place, and where it ends."""
    size, count = struct.unpack_from(header, message, at)
    at += struct.calcsize(header)
    return [message[at + n * size :][:size] for n in range(count)], at + count * size


class CmeModel:
    """It reads the templates of schema 9. `levels` maps (instrument, side) to {place: level}."""

    DEPTHS = {b"0": 10, b"1": 10, b"E": 2, b"F": 2}
    NULLS = {2**63 - 1: None, 2**31 - 1: None}

    def __init__(self, instruments=()):
        self.levels, self.orders = defaultdict(dict), defaultdict(dict)
        self.instruments, self.trades = set(instruments), []

    def apply(self, body):
        while body:
            size, root, template = struct.unpack_from("<3H", body)
            message, body = body[:size], body[size:]
            if template == 4:
                for each in self.instruments, self.levels, self.orders:
                    each.clear()
            elif template == 46:
                self._book_update(message, 10 + root)
            elif template == 47:
                for entry in _entries(message, 10 + root, "<HB")[0]:
                    self._order(*struct.unpack_from("<QQqiiBc", entry))
            elif template == 48:
                for entry in _entries(message, 10 + root, "<HB")[0]:
                    price, size, instrument = struct.unpack_from("<qii", entry)
                    self.trades.append((instrument, price, size))

    def _book_update(self, message, at):
        entries, at = _entries(message, at, "<HB")
        levels = [struct.unpack_from("<qiiIiBBc", entry) for entry in entries]
        for price, size, instrument, _, count, place, action, side in levels:
            level = tuple(self.NULLS.get(each, each) for each in (price, size, count))
            self._level(instrument, side, place, action, level)
        for entry in _entries(message, at, "<H5xB")[0]:
            order, priority, size, reference, action = struct.unpack_from("<QQiBB", entry)
            price, _, instrument, *_, side = levels[reference - 1]
            self._order(order, priority, price, size, instrument, action, side)

    def _level(self, instrument, side, place, action, level):
        self.instruments.add(instrument)
        old = self.levels[instrument, side].items()
        new = [
            {n + (n >= place): each for n, each in old} | {place: level},  # new
            {**dict(old), place: level},  # change
            {n - (n > place): each for n, each in old if n != place},  # delete
            {},  # delete through
            {n - place: each for n, each in old if n > place},  # delete from
            {**dict(old), place: level},  # overlay
        ][action]
        self.levels[instrument, side] = {n: new[n] for n in sorted(new) if n <= self.DEPTHS[side]}

    def _order(self, order, priority, price, size, instrument, action, side):
        self.instruments.add(instrument)
        self.orders[instrument].pop(order, None)
        if action != 2:
            self.orders[instrument][order] = priority, {b"0": "bid", b"1": "ask"}[side], price, size

    def books(self):
        return {str(instrument): self._book(instrument) for instrument in self.instruments}

    def _book(self, instrument):
        sides = (self.levels[instrument, side].items() for side in self.DEPTHS)
        ranked = sorted(self.orders[instrument].items(), key=lambda each: each[1][0])
        return (
            tuple([(*level, place) for place, level in side] for side in sides),
            _best_first((order, *fields[1:]) for order, fields in ranked),
        )


class ItchModel:
    """`orders` maps each reference to its stock, side, price and shares, in order of arrival."""

    def __init__(self):
        self.orders, self.trades = {}, []

    def apply(self, message):
        kind, reference = chr(message[0]), int.from_bytes(message[11:19])
        if kind in "AF":
            side, shares, stock, price = struct.unpack_from(">cI8sI", message, 19)
            side = {b"B": "bid", b"S": "ask"}[side]
            self.orders[reference] = [stock.decode().strip(), side, price * 10**5, shares]
        elif kind in "EX":
            (stock, _, price, _), shares = self.orders[reference], int.from_bytes(message[19:23])
            self.trades += [(stock, price, shares)] * (kind == "E")
            self.orders[reference][3] -= shares
            if self.orders[reference][3] <= 0:
                del self.orders[reference]
        elif kind == "D":
            del self.orders[reference]
        elif kind == "U":
            successor, shares, price = struct.unpack_from(">QII", message, 19)
            self.orders[successor] = [*self.orders.pop(reference)[:2], price * 10**5, shares]

    def books(self):
        by_stock, books = defaultdict(list), {}
        for reference, (stock, *fields) in self.orders.items():
            by_stock[stock].append((reference, *fields))
        for stock, orders in by_stock.items():
            sizes, counts = Counter(), Counter((side, price) for _, side, price, _ in orders)
            for _, side, price, size in orders:
                sizes[side, price] += size
            books[stock] = _ladders(sizes, counts), _best_first(orders)
        return books


class IexModel:
    def __init__(self):
        self.sizes, self.trades = defaultdict(dict), []

    def apply(self, message):
        name, size, price = struct.unpack_from("<8sIq", message, 10)
        symbol, kind = name.decode().strip(), chr(message[0])
        if kind == "T":
            self.trades.append((symbol, price * 10**5, size))
        else:
            self.sizes[symbol][{"8": "bid", "5": "ask"}[kind], price * 10**5] = size

    def books(self):
        return {symbol: (_ladders(sizes, None), []) for symbol, sizes in self.sizes.items()}


MODELS = {"mdp3": CmeModel, "moldudp64": ItchModel, "iex-tp": IexModel}
