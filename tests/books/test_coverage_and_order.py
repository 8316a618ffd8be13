"""Books and bars where an input does not cover a time, or is not in order of time."""

import struct

import polars as pl
import pytest

from support import cme, dbn, itch, small_days
from support.dbn import HOUR, MIDNIGHT, SECOND, START, levels, order
from support.framings import MOLD
from support.stores import write_capture
from tickweave import load, read_bars, read_books, read_store
from tickweave._cli import _run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DAY = 24 * HOUR


def fixed(reader, inputs, **options):
    return pl.DataFrame(reader(inputs, numbers="fixed", **options))


def tops(inputs, symbol, **options):
    rows = fixed(read_books, inputs, depth=1, **options).filter(symbol=symbol)
    return rows.select("bid_sz_00", "stale").rows()


def iex_capture(folder, events, lost=()):
    """Each event is a symbol, a size, its nanoseconds after START, and whether it is a trade."""
    messages = [struct.pack("<ccq", b"S", b"O", START)]
    for number, (symbol, size, after_ns, is_trade) in enumerate(events, 1):
        fields = START + after_ns, symbol.encode().ljust(8), size, 10_000
        messages.append(
            struct.pack("<cBq8sIqq", b"T", 0, *fields, number)
            if is_trade
            else struct.pack("<cBq8sIq", b"8", 1, *fields)
        )
    messages.append(struct.pack("<ccq", b"S", b"C", START + 20 * SECOND))
    packets, offset = [], 0
    for number, message in enumerate(messages, 1):
        sent_ns, size = START + number * SECOND, 2 + len(message)
        header = struct.pack("<BxHIIHHqqq", 1, 0x8004, 1, 7, size, 1, offset, number, sent_ns)
        offset += size
        if number - 2 not in lost:
            packets.append((sent_ns, header + struct.pack("<H", len(message)) + message))
    return write_capture(folder / "deep.pcap", packets)


def disordered(*, is_trade):
    """BBB's second event comes after a later one of AAA."""
    events = ("BBB", 1, 5), ("AAA", 2, 5 * SECOND + 5), ("BBB", 500, 5 * SECOND - 5)
    return [(*each, is_trade) for each in (*events, ("AAA", 3, 6 * SECOND))]


def test_a_sample_waits_for_an_event_that_comes_after_later_ones(tmp_path):
    path = iex_capture(tmp_path, disordered(is_trade=False))
    assert tops(path, "BBB", every="1s")[3:6] == [(1, False), (500, False), (500, False)]
    assert tops(path, "AAA", every="1s")[0] == (3, False)


def test_a_lost_event_may_be_earlier_than_the_one_before_it(tmp_path):
    path = iex_capture(tmp_path, disordered(is_trade=False), lost=[2])
    assert tops(path, "BBB", at=START + 5 * SECOND) == [(1, True)]
    assert [stale for _, stale in tops(path, "BBB", every="1s")[:5]] == [0, 0, 0, 1, 1]
    bars = fixed(read_bars, iex_capture(tmp_path, disordered(is_trade=True), [2]), interval="5s")
    assert bars.filter(symbol="BBB").select("volume", "complete").row(0) == (1, False)


def test_real_samples_at_each_step_equal_those_at_one_moment(captures):
    path = captures / "iex/deep10-20260713.pcap.zst"
    events = fixed(read_books, path, depth=1).with_columns(behind=-pl.col("ts_event").diff())
    late = events.filter(pl.col("behind") > 2_000_000).row(0, named=True)
    at = late["ts_event"] + -late["ts_event"] % 10**6
    step = fixed(read_books, path, depth=1, every="1ms", start=at, end=at + 1)
    assert late["symbol"] in step["symbol"]
    assert step.sort("symbol").equals(fixed(read_books, path, depth=1, at=at).sort("symbol"))


def test_samples_before_a_step_back_in_time_are_stale(tmp_path):
    orders = [(1, 1, "AAA"), (10, 2, "AAA"), (5, 3, "BBB"), (11, 4, "BBB")]
    path = small_days.write_day(tmp_path, [small_days.add(*each, "B", 10) for each in orders])
    assert tops(path, "AAA", every="2s")[:3] == [(200, True), (200, True), (200, False)]


def test_a_book_is_stale_on_a_date_that_the_input_lacks(tmp_path):
    path, at = small_days.write_day(tmp_path, small_days.ORDERS), small_days.at(20)
    assert tops(path, "BBB", at=at + HOUR) == [(100, False)]
    assert tops(path, "BBB", at=at + 23 * HOUR) == [(100, True)]


def orders_file(path, span, instrument=1, at=0):
    added = order(at + 1, "A", instrument + at, "B", 10, 5, instrument=instrument)
    clear = [order(at, "R", instrument=instrument)] * (at == 0)
    return dbn.write(path, [*clear, added], span)


def trades_file(path, span, instrument, at=1, symbols=None):
    trade = order(at, "T", 0, "B", 10, 5, instrument=instrument)
    return dbn.write(path, [dbn.as_trade(trade)], span, symbols=symbols)


def test_a_book_is_stale_after_its_file_ends_whatever_other_files_cover(tmp_path):
    early = orders_file(tmp_path / "early.dbn", (MIDNIGHT, START + HOUR))
    late = orders_file(tmp_path / "late.dbn", (START + 3 * HOUR, MIDNIGHT + DAY), at=4 * 3600)
    trades = trades_file(tmp_path / "trades.dbn", (MIDNIGHT, MIDNIGHT + DAY), 1)
    load([early, late, trades], store=tmp_path / "store", feed="f")
    for inputs in early, [early, trades], [early, late, trades], tmp_path / "store":
        assert tops(inputs, "A", at=START + HOUR - 1) == [(5, False)]
        assert tops(inputs, "A", at=START + 2 * HOUR) == [(5, True)]
    assert not len(read_store(tmp_path / "store", "gaps"))


def test_a_bar_is_incomplete_where_its_symbols_file_ends_early(tmp_path):
    def complete(*files):
        return fixed(read_bars, files, interval="1h").filter(symbol="A")["complete"][0]

    short = trades_file(tmp_path / "a.dbn", (MIDNIGHT, START + HOUR // 2), 1, symbols=["A"])
    other = trades_file(tmp_path / "b.dbn", (MIDNIGHT, MIDNIGHT + DAY), 2, symbols=["B"])
    whole = trades_file(tmp_path / "c.dbn", (MIDNIGHT, MIDNIGHT + DAY), 1, symbols=["A"])
    span = MIDNIGHT + DAY, MIDNIGHT + 2 * DAY
    following = trades_file(tmp_path / "d.dbn", span, 1, 24 * 3600, ["A"])
    assert [complete(short, other), complete(short, following)] == [False, False]
    assert [complete(whole, other), complete(whole, following)] == [True, True]


def test_a_book_that_is_known_only_at_trades_gives_no_trusted_sample(tmp_path):
    quote = levels(1, [(10, 5, 1)], action="T")
    path = dbn.write(tmp_path / "t.dbn", [dbn.as_top(quote)], schema=dbn.dbn.Schema.TBBO)
    assert tops(path, "A") == [(5, False)]
    assert tops(path, "A", at=START + 60 * SECOND) == [(5, True)]


def test_exported_trades_end_before_a_loss_that_no_flag_could_show(tmp_path):
    messages = [*small_days.TRADES[:5], small_days.add(8, 1, "AAA", "B", 10)]
    path, out = small_days.write_day(tmp_path, messages, lost=[4]), tmp_path / "trades.dbn"
    assert _run(["export", str(path), "--schema", "trades", "--out", str(out)]) == 0
    assert dbn.decode(out)[0].end < itch.MIDNIGHT_NS + itch.OPEN_NS + 2 * SECOND


def test_a_trade_in_conflict_makes_its_own_bar_incomplete_wherever_its_time_puts_it(tmp_path):
    def packet(number, second):
        message = small_days.trade(second, number, "AAA", 10, 100)
        return small_days.at(20 + number), MOLD.pack(number, [message])

    packets = [packet(1, 1), packet(2, 10), packet(3, 3), packet(3, 11), packet(4, 12)]
    path, out = write_capture(tmp_path / "a.pcap", packets), tmp_path / "trades.dbn"
    assert _run(["export", str(path), "--schema", "trades", "--out", str(out)]) == 0
    for inputs in path, out:
        bars = fixed(read_bars, inputs, interval="1s").filter(ts_event=small_days.at(3))
        assert bars.select("volume", "complete").rows() == [(100, False)]


def test_a_sample_is_stale_if_the_input_breaks_off_in_the_event_of_its_time(tmp_path):
    def packet(number, after_ns, rpt_seq, *, ends_event):
        entry = 10**11, 5 * rpt_seq, 1, rpt_seq, 1, 1, 0 if rpt_seq == 1 else 1, b"0"
        groups = cme.group("qiiIiBBc5x", [entry]) + struct.pack("<H5xB", 24, 0)
        options = {"time_ns": cme.START_NS + after_ns, "indicator": 0x80 * ends_event}
        return cme.START_NS + 9, cme.packet(number, cme.START_NS, cme.update(46, groups, **options))

    defined = cme.START_NS + 9, cme.packet(1, cme.START_NS, cme.future(1, b"ESH6"))
    packets = [defined, packet(2, 1, 1, ends_event=True), packet(3, 2, 2, ends_event=False)]
    path = write_capture(tmp_path / "cut.pcap", packets)
    assert tops(path, "ESH6", at=cme.START_NS + 1) == [(5, False)]
    assert tops(path, "ESH6", at=cme.START_NS + 2) == [(5, True)]
