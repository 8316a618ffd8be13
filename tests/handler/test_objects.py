"""Records, books and levels are made in the extension, and behave as plain Python objects do."""

import copy
import dataclasses
import gc
import pickle
import random
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

from support import cme, itch
from support.driving import Driven
from support.framings import MOLD
from tickweave import Book, Level, Order, Record, Records

CENT = 10**7


def with_orders(count, symbol="AAA"):
    """Order N bids N cents for N shares."""
    handler, stock = Driven("moldudp64"), symbol.ljust(8)
    for n in range(1, count + 1):
        handler.both(MOLD.pack(n, [itch.message("A", 1, n, n, "B", n, stock, 100 * n)]))
    handler.wait()
    return handler


def test_a_record_has_its_own_tables_columns_and_cannot_be_changed():
    [record] = with_orders(1).records
    match record:
        case Record(table="book", symbol="AAA", side="bid", price=price):
            assert price == CENT
        case _:
            pytest.fail("the pattern did not match")
    assert getattr(record, "PRICE".lower()) == CENT and getattr(record, "TABLE".lower()) == "book"
    assert set(record.to_dict()) < set(dir(record))
    assert repr(record).startswith("<book ts_event=") and "level" not in repr(record)
    assert copy.copy(record).to_dict() == record.to_dict()
    with pytest.raises(AttributeError, match="a record of book has no column 'trade_id'"):
        _ = record.trade_id
    with pytest.raises(AttributeError):
        record.price = 1


def test_only_a_handler_makes_records():
    for make in Record, Records, lambda: Record.__new__(Record).price:
        with pytest.raises(TypeError, match="only a Handler makes records"):
            make()


def test_changing_one_trades_conditions_changes_no_other():
    handler = Driven("mdp3")
    handler.both(cme.packet(1, cme.START_NS, cme.trade(1, 1), cme.trade(1, 2)))
    handler.wait()
    batch = handler.core.queue.take(9)
    batch.trades.conditions[0].append("mine")
    assert batch.trades.conditions.tolist() == [["mine"], []]
    assert [each.conditions for each in batch if each.table == "trades"] == [[], []]


def test_a_batch_makes_each_array_once_and_an_empty_one_has_the_same_columns():
    queue = with_orders(2).core.queue
    batch, empty = queue.take(9), queue.take(9)
    assert batch.book is batch.book and isinstance(batch.book, np.recarray)
    assert (batch.book.price.tolist(), batch.book[1].side) == ([CENT, 2 * CENT], "bid")
    assert (len(empty), len(empty.book), empty.book.dtype) == (0, 0, batch.book.dtype)
    assert ([each.seq for each in batch], [each.seq for each in batch]) == ([1, 2], [1, 2])


def test_a_book_is_a_frozen_dataclass_of_lists():
    handler = with_orders(2)
    book = handler.book("AAA")
    assert book.bids is book.bids and type(book.bids) is list
    assert dataclasses.asdict(book) == {
        "symbol": "AAA",
        "channel": "0",
        "stale": False,
        "bids": [(2 * CENT, 2, 1, 1), (CENT, 1, 1, 2)],
        "asks": [],
        "implied_bids": [],
        "implied_asks": [],
        "orders": [Order(n, "bid", n * CENT, n, book.orders[2 - n].priority) for n in (2, 1)],
        "orders_stale": False,
        "mid_event": False,
        "ts_event": handler.records[-1].ts_event,
        "display_factor": None,
        "lacks_display_factor": False,
        "seq": 2,
        "seq_index": 0,
        "price_decimals": 9,
        "size_decimals": 0,
    }
    copies = copy.copy(book), copy.deepcopy(book), pickle.loads(pickle.dumps(book))
    assert all(each == book for each in (*copies, handler.book("AAA")))
    assert copies[1].bids is not book.bids
    changed = dataclasses.replace(book, stale=True, ts_event=None)
    assert (changed != book, changed.stale, changed.ts_event) == (True, True, None)
    assert eval(repr(book), {"Book": Book, "Level": Level, "Order": Order}) == book
    with pytest.raises(dataclasses.FrozenInstanceError):
        book.stale = True


def test_a_level_is_a_named_tuple():
    [level], plain = with_orders(1).book("AAA").bids, (CENT, 1, 1, 1)
    assert (type(level), level, hash(level)) == (Level, plain, hash(plain))
    assert level._asdict() == {"price": CENT, "size": 1, "order_count": 1, "level": 1}


def test_a_level_is_used_again_only_once_nothing_refers_to_it():
    handler, kept = with_orders(7), []
    expected = [(n * CENT, n, 1, 8 - n) for n in range(7, 0, -1)]
    for turn in range(200):
        bids = handler.book("AAA").bids
        assert list(map(hash, bids)) == list(map(hash, expected))
        kept.append(bids[turn % 7])
    assert kept == [expected[turn % 7] for turn in range(200)]


def test_a_levels_numbers_are_right_and_stay_so_whatever_came_before_them():
    prices = [0, 256, 257, 2**30 - 1, 2**30, 2**60 - 1, 2**60, -5, -(2**40), 10**14, None]
    chance, handler, sent, kept = random.Random(1), Driven("mdp3"), [], []
    for number in range(1, 1001):
        sent.append(price := chance.choice(prices))
        update = cme.level(1, number, cme.NO_PRICE if price is None else price, 1000 + number)
        handler.both(cme.packet(number, cme.START_NS, update))
        handler.wait()
        [level] = handler.book("1").bids
        assert level == (price, 1000 + number, 4, 1)
        if number % 3 == 0:
            kept.append(level.price)
    assert kept == sent[2::3]


def test_a_book_is_of_the_moment_it_was_asked_for_and_outlives_its_handler():
    handler = with_orders(1)
    book, core = handler.book("AAA"), weakref.ref(handler.core)
    handler.both(MOLD.pack(2, [itch.message("D", 1, 2, 1)]))
    assert handler.book("AAA").bids == []
    del handler
    assert (core(), book.bids) == (None, [(CENT, 1, 1, 1)])


@pytest.mark.parametrize("depth", [1, 256, 257, 2**31])
def test_a_deep_book_is_whole(depth):
    book = with_orders(600).book("AAA", depth, orders=False)
    assert [level.size for level in book.bids] == list(range(600, 0, -1))[:depth]
    assert (book.asks, book.orders) == ([], None)


@pytest.mark.parametrize("symbol", ["", "AAÄ", "\ud800", "A" * 1000])
def test_a_symbol_that_cannot_exist_has_no_book(symbol):
    assert with_orders(1).book(symbol) is None


def test_threads_that_share_the_queue_get_each_record_once():
    queue, found = with_orders(1000).core.queue, []

    def by_batches():
        while batch := queue.take(3):
            found.extend(each.seq for each in batch)
            queue.spill()

    def singly():
        found.extend(each.seq for each in queue)

    threads = [threading.Thread(target=work) for work in (by_batches, singly) * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(found) == list(range(1, 1001))


def test_reading_leaks_no_memory_and_no_reference():
    handler = with_orders(3100)
    queue = handler.core.queue
    symbol = next(queue).symbol

    def read(count):
        for _ in range(count):
            batch, book = queue.take(2), handler.book(symbol, 5, orders=False)
            assert batch.book.symbol[0] == next(queue).to_dict()["symbol"] == book.symbol
            assert len(book.bids) == 5
        del batch, book
        gc.collect()
        return tracemalloc.get_traced_memory()[0], sys.getrefcount(symbol)

    tracemalloc.start()
    try:
        (size, references), (later_size, later_references) = read(20), read(1000)
    finally:
        tracemalloc.stop()
    assert later_size - size < 1000 * 12  # half of the smallest object for each turn
    assert later_references == references
