"""An ITCH session of orders, with a plain model of its tops and a retransmission server."""

import random
import socket
import struct
import threading
from contextlib import contextmanager

from tickweave import NULL

from . import itch
from .framings import MOLD
from .pcaps import START_NS, A, B, ethernet

SYMBOLS = "AAA", "BBB", "CCC"


def _best(orders, side, choose):
    levels = [(price, size) for each, price, size in orders if each == side]
    best = choose((price for price, _ in levels), default=None)
    return (best * 10**5, sum(n for price, n in levels if price == best)) if best else (NULL, 0)


class Orders:
    """`packets` has one message for each number, and `tops` the top of the symbol that it changed.

    A top that a callback gave is (symbol, bid, bid size, ask, ask size, is stale, seq).
    """

    def __init__(self, count):
        chance, books = random.Random(count), {symbol: {} for symbol in SYMBOLS}
        self.packets, self.tops = {}, {}
        for number in range(1, count + 1):
            symbol = chance.choice(SYMBOLS)
            book, locate = books[symbol], SYMBOLS.index(symbol) + 1
            if len(book) > chance.randrange(12):
                del book[order := chance.choice(list(book))]
                message = itch.message("D", locate, number, order)
            else:
                side, size = chance.choice("BS"), chance.randint(1, 9)
                price = 10_000 + chance.randint(1, 5) * (-1 if side == "B" else 1)
                book[number] = side, price, size
                message = itch.message(
                    "A", locate, number, number, side, size, f"{symbol:8}", price
                )
            self.packets[number] = MOLD.pack(number, [message])
            self.tops[number] = (
                symbol,
                *_best(book.values(), "B", max),
                *_best(book.values(), "S", min),
            )

    def frame(self, number, line=0):
        return ethernet((A, B)[line], self.packets[number])

    def lossy_lines(self):
        """Each line's (time, frame). Both lose every 300th packet, and each loses some others."""
        return [
            [
                (START_NS + n * 1000, self.frame(n, line))
                for n in self.packets
                if n % 300 and n % 37 != 20 + line
            ]
            for line in (0, 1)
        ]

    def is_final(self, given):
        final = {top[0]: (*top, False) for top in self.tops.values()}
        return {top[0]: top[:6] for top in given[:]} == final

    def check(self, given):
        """Each top is the model's at its number, and the last of each symbol is current."""
        assert [top[:5] for top in given] == [self.tops[top[6]] for top in given]
        assert self.is_final(given)

    def _serve(self, server):
        while (asked := server.recvfrom(100))[0]:
            first, count = struct.unpack_from(">QH", asked[0], 10)
            for number in range(first, first + count):
                server.sendto(self.packets[number], asked[1])

    @contextmanager
    def served(self):
        """Yield the table of a channel whose retransmissions come from a server on loopback."""
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
            server.bind(("127.0.0.1", 0))
            (thread := threading.Thread(target=self._serve, args=(server,))).start()
            try:
                yield {
                    "name": "itch",
                    "protocol": "moldudp64",
                    "lines": ["{}:{}".format(*line) for line in (A, B)],
                    "retransmit": ["{}:{}".format(*server.getsockname())],
                    "silence_threshold_seconds": 600,
                }
            finally:
                server.sendto(b"", server.getsockname())
                thread.join()
