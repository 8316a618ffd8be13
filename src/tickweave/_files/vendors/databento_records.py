"""Databento's records in one form, whether they came as DBN or as CSV.

A record's date and number depend on all the files of a load. So the records wait in a temporary
file, a compressed block at a time, until every input has been read.
"""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._errors import InputError
from ..._io.array_spool import ArraySpool, Spooled
from ..._io.inputs import Input
from ..._venues.datasets import consolidated_channel
from . import file_spans, trade_order
from .trade_checks import FURTHEST_FROM_RECEIPT_NS, PLAUSIBLE_NS

DECIMALS, MOST_DEPTH = 9, 10
NO_PRICE, NO_SIZE, NO_TIME, NO_SEQUENCE = 2**63 - 1, 2**32 - 1, -1, -1
F_LAST, F_TOB, F_SNAPSHOT, F_BAD_TS_RECV, F_MAYBE_BAD_BOOK = 128, 64, 32, 8, 4
ADD, CANCEL, MODIFY, CLEAR, TRADE, FILL, NONE = b"ACMRTFN"
BID, ASK = b"BA"

_FILE_SHIFT = 40


class View(IntEnum):
    """What a record shows of its book. From AT_TRADES on, each shows more than the one before."""

    NOTHING = 0
    STATUS = 1
    AT_TRADES = 2  # tbbo and tcbbo
    SAMPLED = 3  # bbo and cbbo
    TOP = 4  # mbp-1 and cmbp-1
    LEVELS = 5  # mbp-10
    ORDERS = 6  # mbo


@cache
def record_type(depth: int) -> Any:
    """`book` indexes `Records.books`. A status has its action in `size`, and its reason in `price`.

    `prices`, `sizes` and `counts` hold the bids and then the asks. The merge fills `order_ns`, by
    which files are interleaved, and `follows_on`.
    """
    return np.dtype(
        [
            *((name, "i8") for name in ("number", "ts_event", "ts_recv", "order_ns")),
            *((name, "i8") for name in ("price", "size", "sequence")),
            ("order_id", "u8"),
            ("instrument_id", "u4"),
            ("book", "i4"),
            *((name, "u1") for name in ("view", "action", "side", "flags")),
            ("follows_on", "?"),
            ("prices", "i8", (2, depth)),
            ("sizes", "u4", (2, depth)),
            ("counts", "u4", (2, depth)),
        ],
        align=True,
    )


def new_block(count: int, depth: int) -> Any:
    block = np.zeros(count, record_type(depth))
    block["prices"], block["sequence"] = NO_PRICE, NO_SEQUENCE
    return block


def with_depth(block: Any, depth: int) -> Any:
    if block.dtype == record_type(depth):
        return block
    wider, shared = new_block(len(block), depth), min(depth, block["prices"].shape[2])
    for name in block.dtype.names:
        part = (..., slice(shared)) if block[name].ndim > 1 else ...
        wider[name][part] = block[name][part]
    return wider


def file_of(numbers: Any) -> Any:
    """Return the index of the file that each record's `number` belongs to."""
    return numbers >> _FILE_SHIFT


def is_plausible(times_ns: Any) -> Any:
    return (times_ns >= PLAUSIBLE_NS[0]) & (times_ns <= PLAUSIBLE_NS[1])


def scale_prices(prices: Any, decimals: int, place: str) -> Any:
    """Return billionths as an Arrow array with so many decimals, exactly."""
    is_null, factor = prices == NO_PRICE, 10 ** abs(decimals - DECIMALS)
    if decimals != DECIMALS:
        prices, is_finer = np.where(is_null, 0, prices), decimals > DECIMALS
        misfits = np.abs(prices) > NO_PRICE // factor if is_finer else prices % factor != 0
        if misfits.any():
            value = Decimal(int(prices[misfits][0])).scaleb(-DECIMALS).normalize()
            advice = f"{'lower' if is_finer else 'raise'} --price-decimals"
            raise InputError(f"{place} {value:f} does not fit {decimals} decimals; {advice}")
        prices = prices * factor if is_finer else prices // factor
    return pa.array(prices, mask=is_null)


class Book(NamedTuple):
    channel: str
    symbol: str


class Records(ArraySpool):
    """The records of one load, and what they show of its channels."""

    def __init__(self) -> None:
        super().__init__()
        self.files: list[RecordFile] = []
        self.books: list[Book] = []
        self.venues: dict[str, str | None] = {}  # of each channel
        self.views: dict[str, set[View]] = {}
        self.with_counts: set[str] = set()  # the channels whose levels count their orders
        self.top_only: set[str] = set()  # those whose orders only stand for the top of the book
        self.definitions: list[Any] = []  # batches of `reference`
        self.skipped: Counter[str] = Counter()
        self._codes: dict[Book, int] = {}

    def fullest_views(self) -> dict[str, View]:
        """Return the view from which each channel's books are made."""
        return {channel: max(views) for channel, views in self.views.items()}

    def open(self, source: Input) -> "RecordFile":
        self.files.append(RecordFile(self, source, len(self.files)))
        return self.files[-1]

    def code_of(self, channel: str, symbol: str, venue: str | None) -> int:
        book = Book(channel, symbol)
        if book not in self._codes:
            self._codes[book] = len(self.books)
            self.books.append(book)
            self.venues.setdefault(channel, venue)
        return self._codes[book]

    def books_of(self, codes: Any) -> list[Book]:
        """Return the distinct books among these codes."""
        return [self.books[code] for code in np.unique(codes).tolist()]

    def consolidate(self, block: Any, is_consolidated: Any) -> Any:
        """Put consolidated quotes on their own channel. A trade stays on that of its venue."""
        codes, places = np.unique(block["book"], return_inverse=True)
        targets = [
            self.code_of(consolidated_channel(channel), symbol, self.venues[channel])
            for channel, symbol in self.books_of(codes)
        ]
        books = np.where(is_consolidated, np.array(targets)[places], block["book"])
        is_split = (books != block["book"]) & (block["action"] == TRADE)
        block, quotes = block.repeat(1 + is_split), np.cumsum(1 + is_split) - 1 - is_split
        block["book"][quotes] = books
        block["action"][quotes[is_split]] = NONE
        block["view"][quotes[is_split] + 1] = View.NOTHING
        return block


class RecordFile:
    """One input's records."""

    def __init__(self, records: Records, source: Input, index: int) -> None:
        self.records, self.source, self.index = records, source, index
        self.views: set[View] = set()
        self.span: file_spans.Span | None = None  # the receive times that it says it covers
        self.request: object = None  # equal for files that were asked for the same records
        self.is_limited = False  # it stops at a limit of records, and not at a time
        self.whole_price_factor = 1  # what its prices with no decimal point must be multiplied by
        self.mistimed = 0
        self._stored: list[tuple[Spooled, bool]] = []  # each block, and if its prices are whole
        self._first_ns, self._last_ns = PLAUSIBLE_NS[::-1]
        self._symbols: set[str] = set()
        self._rises = self._falls = 0

    def numbers(self, positions: Any) -> Any:
        """Return numbers that are unique in the load, given the records' places in this file."""
        return positions + (self.index << _FILE_SHIFT)

    @property
    def has_books(self) -> bool:
        return max(self.views, default=View.NOTHING) > View.STATUS

    def _settle_times(self, block: Any, unit: str) -> None:
        """Give each record an event time at which it takes effect.

        A snapshot's orders carry the times at which they were entered, and a sampled quote carries
        that of the last trade. Both take effect when they are received. If the two times of any
        other record lie far apart, its receipt is believed only if a neighbour's is near it.
        """
        events, receipts = block["ts_event"], block["ts_recv"]
        has_event, has_receipt = is_plausible(events), is_plausible(receipts)
        if (is_timeless := ~(has_event | has_receipt)).any():
            position = block["number"][is_timeless.argmax()] - self.numbers(0)
            cause = "neither of its times is from 1973 to 2100"
            raise InputError(f"{self.source.name}: {unit} {position}: {cause}")
        is_old = (block["flags"] & F_SNAPSHOT != 0) & (block["action"] != TRADE)
        is_old |= block["view"] == View.SAMPLED
        is_far = ~has_event | (np.abs(events - receipts) > FURTHEST_FROM_RECEIPT_NS)
        is_near = np.abs(np.diff(receipts)) <= FURTHEST_FROM_RECEIPT_NS
        is_borne_out = np.append(is_near, False) | np.append(False, is_near) | ~has_event
        is_borne_out |= block["view"] == View.STATUS
        takes_receipt = has_receipt & (is_old | (is_far & is_borne_out))
        is_order = (block["view"] > View.STATUS) & (block["action"] != TRADE)
        self.mistimed += int((is_far & has_receipt & is_order & ~is_old).sum())
        block["ts_event"] = np.where(takes_receipt, receipts, events)
        block["ts_recv"] = np.where(takes_receipt | (has_receipt & ~is_far), receipts, NO_TIME)
        block["order_ns"] = np.where(block["ts_recv"] == NO_TIME, events, receipts)

    def _note(self, block: Any) -> None:
        records, books = self.records, block["book"]
        for view in map(View, np.flatnonzero(np.bincount(block["view"])).tolist()):
            self.views.add(view)
            for book in records.books_of(books[block["view"] == view]):
                records.views.setdefault(book.channel, set()).add(view)
                self._symbols.add(book.symbol)
        is_top = (block["view"] == View.ORDERS) & (block["flags"] & F_TOB != 0)
        records.top_only.update(book.channel for book in records.books_of(books[is_top]))
        is_counted = block["counts"][:, :, :1].any((1, 2))
        records.with_counts.update(book.channel for book in records.books_of(books[is_counted]))
        self._first_ns = min(self._first_ns, int(block["ts_event"].min()))
        self._last_ns = max(self._last_ns, int(block["ts_event"].max()))
        steps = np.diff(block["order_ns"])
        self._rises += int((steps > 0).sum())
        self._falls += int((steps < 0).sum())

    def add(self, block: Any, unit: str, *, has_whole_prices: bool = False) -> None:
        """`unit` is what a message calls a record: a "record", a "line" or a "row"."""
        if not len(block):
            return
        self._settle_times(block, unit)
        self._note(block)
        self._stored.append((self.records.add(block), has_whole_prices))

    def _scale_whole_prices(self, prices: Any) -> None:
        is_given = prices != NO_PRICE
        if (np.abs(prices[is_given]) > NO_PRICE // self.whole_price_factor).any():
            raise InputError(f"{self.source.name}: some prices count units, and others billionths")
        prices[is_given] *= self.whole_price_factor

    def blocks(self) -> Iterator[Any]:
        """Yield the records oldest first, with an `order_ns` that never falls."""
        is_table, reached_ns = self.span is None, 0
        if is_table and self.has_books and not trade_order.is_in_order(self._rises, self._falls):
            raise InputError(
                f"{self.source.name}: its rows are in no order of time, so its books cannot be "
                "built; save it in the order in which it came"
            )
        step = -1 if is_table and self._falls > self._rises else 1
        for kept, has_whole_prices in self._stored[::step]:
            block = self.records.read(kept)[::step]
            for name in ("price", "prices") if has_whole_prices else ():
                self._scale_whole_prices(block[name])
            block["order_ns"] = np.maximum(np.maximum.accumulate(block["order_ns"]), reached_ns)
            reached_ns = int(block["order_ns"][-1])
            yield block

    def describe(self, trades: Any) -> file_spans.Content:
        """`trades` are in the file's order. A file with books lasts until its last record."""
        if len(trades) and not self.has_books:
            return file_spans.describe(self.source, trades)
        symbols, is_oldest_first = frozenset(self._symbols), self._falls <= self._rises
        return file_spans.Content(
            self.source, self._first_ns, self._last_ns, is_oldest_first, symbols
        )
