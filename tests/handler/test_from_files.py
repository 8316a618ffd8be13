"""A handler over files: its filters, its pace, its events and its errors.

It reads captures/itch/aapl-20200130-first10k.itch50 and both captures of CME's channel 310.
"""

import datetime as dt
import time
from collections import Counter

import numpy as np
import pytest

from support import cme, itch
from support.driving import check_pairs
from support.framings import MOLD
from support.pcaps import A, B, ethernet, pcap
from tickweave import Handler, InputError, Phase, RowFlag, read_batches
from tickweave._handler.file_run import Pacer
from tickweave._replay.blocks import ROW
from tickweave._tables.selection import Selection, read_time

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SECOND = 10**9


def add(number, second=None):
    """Odd numbers are of AAA, and even ones of BBB. Each comes that many seconds after the open."""
    stock = ["BBB     ", "AAA     "][number % 2]
    time_ns = (number if second is None else second) * SECOND
    return itch.message("A", 1 + number % 2, time_ns, number, "B", 100, stock, 10_000)


def capture(path, messages, *, lost=(), destination=A):
    frames = [
        (at(number), ethernet(destination, MOLD.pack(number, [message])))
        for number, message in enumerate(messages, 1)
        if number not in lost
    ]
    path.write_bytes(pcap(frames))
    return path


@pytest.fixture
def ten(tmp_path):
    return capture(tmp_path / "ten.pcap", map(add, range(1, 11)))


def at(second):
    return itch.MIDNIGHT_NS + itch.OPEN_NS + second * SECOND


def outline(inputs, **options):
    with Handler.from_files(inputs, **options) as handler:
        return [
            record.reason
            if record.table == "gaps"
            else (record.seq, (book := handler.book(record.symbol)).bids[0].size, book.stale)
            for record in handler
        ]


@pytest.mark.parametrize(
    "names",
    [
        ["itch/aapl-20200130-first10k.itch50"],
        [f"cme/ch310-20190829-{line}.pcap.xz" for line in "AB"],
    ],
)
def test_real_records_are_the_rows_of_a_load(captures, names):
    paths, ignored = [captures / name for name in names], RowFlag.STALE | RowFlag.AFTER_GAP
    with Handler.from_files(paths) as handler:
        batches = list(all_batches(handler))
    loaded = list(read_batches(paths))
    for table in "trades", "book":
        for column in "ts_event", "seq", "seq_index", "price", "size", "flags":
            given = np.concatenate([getattr(batch, table)[column] for batch in batches])
            parts = [b.rows[column].to_numpy(False) for b in loaded if b.table == table]
            mask = ~int(ignored) if column == "flags" else -1
            assert np.array_equal(given & mask, np.concatenate(parts) & mask), (table, column)


def all_batches(handler):
    while batch := handler.poll(None):
        yield batch


def test_starting_late_builds_the_books_from_all_that_came_before(ten):
    start = dt.datetime.fromtimestamp(at(5) // SECOND, dt.UTC)
    expected = [(5, 300, False), (7, 400, False)]
    assert outline(ten, symbols="AAA", start=start, end=at(9)) == expected
    assert outline(ten, symbols=["AAA"], start=start.isoformat(), end=at(9)) == expected


def test_the_final_book_is_that_of_the_end(ten):
    with Handler.from_files(ten, end=at(4), queue_records=0) as handler:
        handler.wait()
        book = handler.book("AAA")
    assert (book.bids[0].size, book.stale, book.seq) == (200, False, 3)


def test_a_filter_never_hides_a_gap(tmp_path):
    path = capture(tmp_path / "a.pcap", map(add, range(1, 11)), lost=[2])
    assert outline(path, symbols="AAA", start=at(8)) == ["lost", (9, 500, True)]
    assert outline(path, end=at(1) + 1) == [(1, 100, False), "lost"]


def test_a_row_with_a_wild_time_past_the_end_makes_its_book_stale(tmp_path):
    path = capture(tmp_path / "a.pcap", [add(1), add(2), add(3, second=900), add(4), add(5)])
    assert outline(path, end=at(9))[2:] == [(4, 200, False), (5, 200, True)]


def test_events_come_in_order_with_the_records(tmp_path):
    path, log = capture(tmp_path / "a.pcap", map(add, range(1, 11)), lost=[3, 4]), []
    with Handler.from_files(path, log.append, on_record=log.append) as handler:
        handler.wait()
        [health] = handler.health().channels.values()
    check_pairs([each for each in log if hasattr(each, "name")])
    issue, gap = log[4:6]
    assert (issue.kind, issue.first, issue.last, gap.gap_start) == ("SEQUENCE_ERROR", 3, 4, 3)
    assert (health.delivered, health.gaps, health.missing, health.sessions) == (8, 1, 2, 1)
    assert handler.phase == Phase.STOPPED


def test_a_conflict_and_a_cut_file_are_gaps(tmp_path):
    messages = [add(number) for number in range(1, 31)]
    a = capture(tmp_path / "a.pcap", messages)
    messages[19] = add(20, second=21)
    found = outline([a, capture(tmp_path / "b.pcap", messages, destination=B)])
    assert found[19:22] == [(20, 1000, False), "conflict", (21, 1100, True)]
    a.write_bytes(a.read_bytes()[:-5])
    assert outline(a)[-2:] == [(29, 1500, False), "cut"]


def test_a_book_has_the_depth_of_a_definition_from_another_file(tmp_path):
    feeds = cme.group("3sb", [(b"GBX", 2)])
    definition = cme.message(54, cme.future(7, b"ESZ9")[10 : 10 + 216], cme.group("B", []), feeds)
    new_best = [(rpt * 10**9, 1, 7, rpt, 1, 1, 0, b"0") for rpt in range(1, 5)]
    no_orders = cme.group("QQiBB2x", [], long=True)
    levels = [cme.update(46, cme.group("qiiIiBBc5x", [each]), no_orders) for each in new_best]
    for name, messages in ("defined", [definition]), ("a", levels):
        packets = [cme.packet(n, cme.START_NS, each) for n, each in enumerate(messages, 1)]
        (tmp_path / name).write_bytes(pcap((cme.START_NS, ethernet(A, each)) for each in packets))
    for symbol in "ESZ9", "7":
        options = {"definitions": tmp_path / "defined", "symbols": symbol, "protocol": "mdp3"}
        with Handler.from_files(tmp_path / "a", **options) as handler:
            assert Counter(record.table for record in handler) == {"book": 4}
            assert [level.price // 10**9 for level in handler.book(symbol).bids] == [4, 3]


def test_a_vendors_trades_have_their_own_ids_and_scales_and_no_book(tmp_path):
    path = tmp_path / "trades.csv"
    path.write_text("ts_event,symbol,price,size,trade_id\n2026-03-02T15:00:00Z,BTC,1.5,0.25,a-b\n")
    with Handler.from_files(path, size_decimals=8) as handler:
        [trade] = [record for record in handler if record.table == "trades"]
        assert (trade.trade_id, trade.size, trade.size_decimals) == ("a-b", 25_000_000, 8)
        with pytest.raises(KeyError, match="has no book, since the input has no orders"):
            handler.book("BTC")


def test_rows_are_due_at_the_pace_of_their_receipt():
    rows = np.zeros(5, ROW)
    rows["ts_event"], rows["ts_recv"] = [1, 10, 11, 12, 99], np.array([0, 5, 9, 7, 50]) * SECOND
    due = Pacer(2, Selection(None, 10, 20)).due_times(rows)
    assert due[0] == 0 and (due[1:] - due[1]).round(6).tolist() == [0, 2, 2, 2]


def test_a_paced_replay_is_never_early_and_can_be_stopped(ten):
    started = time.monotonic()
    assert len(outline(ten, speed=100)) == 10 and time.monotonic() - started >= 0.09
    with Handler.from_files(ten, speed=1e-6) as handler:
        assert len(handler.poll(None)) == 1
    assert len(handler.poll(None)) == 0


def test_a_callback_that_stops_it_is_given_no_more(ten):
    seen = []
    handler = Handler.from_files(ten, on_record=lambda r: (seen.append(r.seq), handler.stop()))
    handler.start()
    handler.wait()
    assert seen == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"symbols": ["AAA", "aab"]}, "has no symbol 'aab'; its symbols are AAA, BBB"),
        ({"start": at(20)}, "time range is empty.* run from .*:01Z to .*:10Z"),
        ({"start": at(3), "end": at(3)}, "time range is empty"),
        ({"start": "2026-03-02 09:30"}, "start needs a time zone"),
        ({"end": "yesterday"}, "end must be a time such as"),
        ({"speed": 0}, "speed must be a number above 0"),
        ({"symbol": "AAA"}, "symbols"),
        ({"only_date": "2026-03-02"}, "give start and end"),
    ],
)
def test_a_selection_that_finds_nothing_says_what_is_there(ten, options, message):
    with pytest.raises(InputError, match=message):
        outline(ten, **options)


def test_a_file_that_cannot_be_read_is_an_error_of_start(tmp_path):
    with pytest.raises(InputError, match="missing"):
        Handler.from_files(tmp_path / "missing").start()


def test_times_keep_their_nanoseconds():
    assert read_time("start", "1970-01-01T01:00:00.000000007+01:00") == 7
    assert read_time("start", "1970-01-02") == 86_400 * SECOND


def test_a_symbol_is_not_listed_before_its_first_record(ten):
    with Handler.from_files(ten) as handler:
        assert [handler.symbols() for _ in handler][:2] == [["AAA"], ["AAA", "BBB"]]
