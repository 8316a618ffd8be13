"""A live handler's books are those of the last record that the reader was given."""

import asyncio
import threading
import time

import pytest

from support import cme, itch
from support.driving import Driven
from support.framings import MOLD
from support.live import eventually, free_addresses, send
from tickweave import Handler, InputError, RowFlag


def add(number, stock="AAA", locate=1):
    return itch.message("A", locate, number, number, "B", 100, stock.ljust(8), 10_000)


def adds(first, count=1, **options):
    return MOLD.pack(first, [add(first + at, **options) for at in range(count)])


def shares(book):
    return book.bids[0].size


@pytest.fixture
def channel():
    return {"protocol": "moldudp64", "lines": free_addresses(1)}


def deliver(handler, channel, last, *packets):
    send(channel["lines"][0], *packets)
    eventually(lambda: handler.health().channels["0"].delivered == last)


def test_the_symbols_are_those_whose_books_can_be_read(channel):
    with Handler([channel]) as handler:
        deliver(handler, channel, 2, adds(1), adds(2, stock="BBB", locate=2))
        for record, symbols in zip(handler, (["AAA"], ["AAA", "BBB"]), strict=False):
            assert handler.symbols() == symbols
            assert [shares(handler.book(each)) for each in symbols] == [100] * record.seq
            if record.seq == 2:
                break


def test_a_selected_symbol_that_never_came_is_named_at_the_stop(channel, caplog):
    with Handler([channel], symbols=["aaa"]) as handler:
        deliver(handler, channel, 1, adds(1))
    assert "no symbol 'aaa'; its symbols are AAA" in caplog.text


def test_each_way_of_reading_has_its_own_moment(channel):
    with Handler([channel]) as handler:
        deliver(handler, channel, 9, adds(1, 9))
        assert shares(handler.book("AAA")) == 900  # nothing has been asked for yet
        assert len(handler.poll(max_records=2)) == 2
        book, latest = handler.book("AAA"), handler.book("AAA", latest=True)
        assert (shares(book), book.seq, book.stale) == (200, 2, False)
        assert (shares(latest), latest.seq) == (900, 9)
        for record in handler:
            assert shares(handler.book("AAA")) == 100 * record.seq
            if record.seq == 5:
                break

        async def read_two():
            async for record in handler:
                assert len(handler.book("AAA", orders=True).orders) == record.seq
                if record.seq == 7:
                    return

        asyncio.run(read_two())
        assert [record.seq for record in handler.poll()] == [8, 9]
        assert handler.book("AAA") == latest


@pytest.mark.parametrize("names", [["on_record"], ["on_records"], ["on_record", "on_records"]])
def test_callbacks_see_the_book_of_their_last_record(channel, names):
    seen = []

    def note(given):
        last = given if hasattr(given, "seq") else list(given)[-1]
        seen.append((100 * last.seq, shares(handler.book("AAA"))))

    with Handler([channel], **dict.fromkeys(names, note)) as handler:
        deliver(handler, channel, 60, adds(1, 30), adds(31, 30))
    assert seen[-1] == (6000, 6000) and all(wanted == found for wanted, found in seen)


def test_an_open_hole_shows_once_the_reader_has_no_record_in_hand(channel):
    with Handler([channel | {"hole_wait_seconds": 600}]) as handler:
        deliver(handler, channel, 1, adds(1), adds(3))
        eventually(lambda: handler.book("AAA", latest=True).stale)
        for _ in handler:
            assert not handler.book("AAA").stale
            break
        assert handler.book("AAA").stale


def test_a_reader_that_is_far_behind_a_live_feed_is_told_so(channel):
    with Handler([channel | {"silence_threshold_seconds": 0.05}]) as handler:
        deliver(handler, channel, 2, adds(1, 2))
        handler.poll(max_records=1)
        time.sleep(0.06)
        assert (shares(handler.book("AAA")), handler.book("AAA").stale) == (100, True)


def test_books_are_stale_after_dropped_records_until_the_reader_has_caught_up():
    handler, count = Driven("moldudp64", queue_records=2048), 6000
    for first in range(1, count, 30):
        handler.wait()
        handler.push(adds(first, 30, stock=f"S{first % 7}", locate=1 + first % 7))
    kept = len(handler.records)
    handler.push(adds(count + 1, 2, stock="S1", locate=2))
    stale = [
        (record.table, handler.book("S1", latest=False).stale)
        for record in handler.each_new_record()
    ]
    assert kept < count and stale == [("gaps", True), ("book", True), ("book", False)]
    handler.push(adds(count + 3, 2, stock="S1", locate=2))
    assert next(handler.each_new_record()).seq == count + 3
    assert len(handler.book("S1", latest=False).orders) == len(handler.book("S1").orders) - 1
    for symbol in "S0", "S6":
        book, latest = handler.book(symbol, latest=False), handler.book(symbol)
        assert (book.stale, book.bids) == (False, latest.bids)
        assert [order.order_id for order in book.orders] == [
            each.order_id for each in latest.orders
        ]


def test_a_book_that_queued_packets_have_carried_ahead_is_not_shown(channel):
    packets = [
        cme.packet(number, cme.START_NS, cme.level(7, rpt_seq, size=rpt_seq))
        for rpt_seq, number in enumerate([1, 2, 4, 5, 6], 1)
    ]
    with Handler([channel | {"protocol": "mdp3", "hole_wait_seconds": 600}]) as handler:
        deliver(handler, channel, 2, *packets)
        eventually(lambda: shares(handler.book("7", latest=True)) > 2)
        handler.poll()
        assert (shares(handler.book("7")), handler.book("7").stale) == (2, True)


def test_the_last_row_of_each_instrument_in_an_event_is_flagged():
    handler = Driven("mdp3")
    opening = [cme.level(security, rpt, indicator=0) for security, rpt in [(7, 1), (8, 1), (7, 2)]]
    handler.push(cme.packet(1, cme.START_NS, *opening, cme.trade(9, 1)))
    handler.push(cme.packet(2, cme.START_NS, cme.level(7, 3, indicator=0)))
    handler.wait()
    seen = [
        (bool(record.flags & RowFlag.LAST_IN_EVENT), handler.book(record.symbol, latest=False))
        for record in handler.each_new_record()
        if record.table == "book"
    ]
    assert [(is_last, book.mid_event) for is_last, book in seen] == [
        (False, True),
        (True, False),
        (True, False),
        (False, True),
    ]


def test_a_live_handler_gives_only_its_symbols_and_every_gap(channel):
    packets = adds(1), adds(2, stock="BBB", locate=2), adds(4, stock="BBB", locate=2), adds(5)
    with Handler([channel], symbols=["AAA"]) as handler:
        deliver(handler, channel, 4, *packets)
        assert [(r.table, r.symbol) for r in handler.poll()] == [
            ("book", "AAA"),
            ("gaps", None),
            ("book", "AAA"),
        ]
        assert (handler.symbols(), handler.book("AAA").stale) == (["AAA"], True)
        with pytest.raises(
            KeyError, match="'BBB' is not among this handler's symbols, which are AAA"
        ):
            handler.book("BBB")


def test_another_thread_may_read_books_while_records_are_taken(channel):
    def read_books():
        while not is_done.is_set():
            book = handler.book("AAA")
            found.append(shares(book) == 100 * book.seq)

    found, is_done = [], threading.Event()
    with Handler([channel]) as handler:
        deliver(handler, channel, 3000, *(adds(first, 30) for first in range(1, 3000, 30)))
        handler.poll(max_records=1)
        (reader := threading.Thread(target=read_books)).start()
        while handler.poll(max_records=7):
            time.sleep(0)
        eventually(lambda: found)
        is_done.set()
        reader.join()
    assert all(found)


def test_settings_that_cannot_work_are_refused(channel):
    with pytest.raises(InputError, match="queue_records=0 makes no records"):
        Handler([channel], queue_records=0, on_record=print)
    with pytest.raises(InputError, match="symbols is empty"):
        Handler([channel], symbols=[])
    with Handler([channel]) as handler, pytest.raises(TypeError, match="timeout must be a number"):
        handler.poll("0.3")
