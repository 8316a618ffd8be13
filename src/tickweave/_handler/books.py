"""Finds a symbol's book among a reactor's channels, and puts its orders in order."""

import struct

from .._core import BookReader, Playback, Reactor, RecordQueue
from .._tables.row_fields import NAMES
from .records import or_none
from .results import Book, Level, Order

# The layout of tw_resting_order.
_ORDER = struct.Struct("<QQqqB7x")


def _rank(order: Order) -> tuple[bool, int, int]:
    """Bids and then asks, each best first."""
    is_bid, price = order.side == "bid", order.price or 0
    return not is_bid, -price if is_bid else price, order.priority


def _read_orders(data: bytes) -> list[Order]:
    orders = (
        Order(order_id, NAMES["side"][side], or_none(price), size, priority)
        for order_id, priority, price, size, side in _ORDER.iter_unpack(data)
    )
    return sorted(orders, key=_rank)


class AnyChannelReader:
    """Reads a book from whichever of several channels has the symbol."""

    def __init__(self, readers: list[BookReader]) -> None:
        self.readers = readers

    def read(
        self, symbol: str, now_ns: int, depth: int, with_orders: bool, is_latest: bool
    ) -> Book | None:
        books: list[Book] = []
        for reader in self.readers:
            if book := reader.read(symbol, now_ns, depth, with_orders, is_latest):
                books.append(book)
        if len(books) > 1:
            channels = ", ".join([each.channel for each in books])
            raise ValueError(f"{symbol!r} is on channels {channels}; give channel=")
        return books[0] if books else None


class BookReaders(dict[str | None, BookReader | AnyChannelReader]):
    """A reader for each channel's name, and under None a reader of any channel."""

    def __init__(self) -> None:
        self._any = self[None] = AnyChannelReader([])

    def add(
        self,
        name: str,
        queue: RecordQueue | None,
        newest: Reactor | Playback,
        *,
        scales: tuple[int, int] = (9, 0),
        silence_ns: int = 0,
    ) -> None:
        """Add the next channel. See BookReader for the arguments."""
        readers, look = self._any.readers, (name, *scales, Book, Level, _read_orders)
        readers.append(reader := BookReader(queue, newest, len(readers), look, silence_ns))
        self[name], self[None] = reader, reader if len(readers) == 1 else self._any
