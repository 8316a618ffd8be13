"""read_books and read_bars on small feeds whose every row can be worked out by hand."""

import datetime as dt
import random
from decimal import Decimal

import polars as pl
import pytest

from referee import pcap
from referee.lines import make_traffic
from referee.market import MILLISECOND
from referee.schedule import Fault, Schedule
from referee.venues import Mdp3, mdp3
from support import itch
from support.small_days import OPEN, ORDERS, SECOND, STOCKS, TRADES, add, at, write_day
from support.stores import vwap_days, write_capture
from tickweave import InputError, load, read_bars, read_books
from tickweave._books import bar_doubts, depth_batches


def show(reader, *names):
    """Return each row's second after the open, its symbol, and the named values."""
    frame = pl.DataFrame(reader)
    seconds = ((frame["ts_event"].cast(pl.Int64) - OPEN) / SECOND).round(6)
    return frame.select(seconds, "symbol", *names).rows()


@pytest.fixture(params=["files", "store"])
def source(request, tmp_path):
    def make(messages, lost=()):
        path = write_day(tmp_path, messages, lost)
        if request.param == "store":
            load(path, store=(path := tmp_path / "store"), feed="feed")
        return path

    return make


def test_a_book_has_a_row_for_each_change_of_its_top_or_for_each_step_or_moment(source):
    path = source(ORDERS)
    changes = [(1, "AAA", 10), (2, "BBB", 20), (5, "AAA", 11), (8, "AAA", 12)]
    assert show(read_books(path, depth=1), "bid_px_00") == changes
    assert len(show(read_books(path, depth=2))) == 5
    assert show(read_books(path, depth=1, start=at(2), end=at(8)), "bid_px_00") == changes[1:3]
    steps = read_books(path, every=dt.timedelta(seconds=5), symbols="AAA", end=at(15))
    assert show(steps, "bid_px_00", "bid_px_01") == [(5, "AAA", 11, 10), (10, "AAA", 12, 11)]
    quiet = read_books(path, every="5s", symbols=["BBB"], start=at(11))
    assert show(quiet, "bid_px_00", "ask_px_00") == [(15, "BBB", 20, None), (20, "BBB", 20, None)]
    moment = read_books(path, at="2026-03-02T09:30:05-05:00")
    assert show(moment, "bid_px_00", "stale") == [(5, "AAA", 11, False), (5, "BBB", 20, False)]


def test_every_book_turns_stale_at_a_gap_and_no_filter_hides_it(source):
    path = source(ORDERS, lost=[3])
    before = [(1, "AAA", False), (2, "BBB", False)]
    after = [(3, "AAA", True), (3, "BBB", True), (8, "AAA", True)]
    assert show(read_books(path, depth=1), "stale") == before + after
    assert show(read_books(path, symbols="BBB"), "stale") == [before[1], after[1]]
    assert show(read_books(path, symbols="BBB", start=at(10)), "stale") == [(10, "BBB", True)]
    within = read_books(path, start=at(4), end=at(6))
    assert show(within, "stale") == [(4, "AAA", True), (4, "BBB", True)]
    assert show(read_books(path, symbols="BBB", at=at(4)), "stale") == [(4, "BBB", True)]
    assert show(read_books(path, symbols="BBB", at=at(2.5)), "stale") == [(2.5, "BBB", False)]
    steps = read_books(path, symbols="BBB", every="2s", end=at(5))
    assert show(steps, "stale") == [(2, "BBB", False), (4, "BBB", True)]


@pytest.mark.parametrize(
    "message",
    [
        itch.message("D", STOCKS["BBB"], 4 * SECOND, 1),
        itch.message("X", STOCKS["BBB"], 4 * SECOND, 1, 50),
        itch.message("U", STOCKS["BBB"], 4 * SECOND, 1, 9, 100, 19 * 10**4),
        add(4, 1, "BBB", "B", 19),
    ],
    ids=["delete", "cancel", "replace", "add"],
)
def test_both_books_turn_stale_when_a_message_names_another_symbols_order(source, message):
    rows = show(read_books(source([*ORDERS[:3], message]), depth=1), "stale")
    assert sorted(rows[2:]) == [(4, "AAA", True), (4, "BBB", True)]


def test_a_book_is_stale_after_its_input_breaks_off(tmp_path):
    path = tmp_path / "20260302.itch"
    path.write_bytes(
        itch.binary_file([itch.message("S", 0, 0, "O"), itch.directory(1, "AAA     "), ORDERS[0]])
    )
    assert show(read_books(path, at=at(1)), "stale") == [(1, "AAA", False)]
    assert show(read_books(path, at=at(2)), "stale") == [(2, "AAA", True)]


def test_books_end_with_their_session_and_stay_stale_until_the_next_begins(tmp_path):
    """The first session is cut short. The second loses a message, and never mentions BBB."""
    opening = [
        itch.message("S", 0, 0, "O"),
        *(itch.directory(n, s.ljust(8)) for s, n in STOCKS.items()),
    ]
    later = [itch.message("S", 0, 4 * SECOND, "O"), itch.message("S", 0, 4 * SECOND, "S")]
    later += [*ORDERS[3:], itch.message("S", 0, 9 * SECOND, "C")]
    packets = itch.line([*opening, *ORDERS[:2]], random.Random(1))
    packets += itch.line(later, random.Random(1), session=2, lost=[4])
    path = write_capture(tmp_path / "day.pcap", packets)
    assert show(read_books(path, symbols="BBB"), "bid_px_00", "stale") == [
        (2, "BBB", 20, False),
        (2, "BBB", 20, True),
        (4, "BBB", None, False),
        (5, "BBB", None, True),
    ]
    assert show(read_books(path, symbols="BBB", at=at(3)), "stale") == [(3, "BBB", True)]
    steps = show(read_books(path, symbols="BBB", every="1s", start=at(3), end=at(7)), "stale")
    assert [is_stale for *_, is_stale in steps] == [True, False, True, True]


def write_schedule(folder, *faults):
    traffic = make_traffic(Mdp3(), Schedule("any", 5, 60, faults))
    records = (pcap.record(each, "absent") for each in traffic.packets if each.line == 0)
    (folder / "a.pcap").write_bytes(pcap.HEADER + b"".join(records))
    return folder / "a.pcap", traffic.sessions[0].messages


def test_a_book_that_its_own_numbers_prove_whole_is_current_again(tmp_path):
    path, messages = write_schedule(tmp_path, Fault("loss", "a", 30, 1, 0))
    rows = pl.DataFrame(read_books(path))
    flags = {
        key: own["stale"].rle().struct.field("value").to_list()
        for key, own in rows.group_by("symbol")
    }
    assert sorted(flags.values()) == [[False, True], [False, True, False], [False, True, False]]
    assert rows.filter("stale")["ts_event"].cast(pl.Int64).min() == messages[29].time


def test_a_display_factor_is_applied_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(mdp3, "DISPLAY_FACTOR", 10**7)
    path, _ = write_schedule(tmp_path)
    for read, name in (read_books, "bid_px_00"), (read_bars, "close"), (read_bars, "vwap"):
        fixed, exact, floats = (
            read(path, numbers=form).read_all() for form in ("fixed", "decimal", "float")
        )
        assert set(fixed["display_factor"].to_pylist()) == {0.01}
        shown = [each and Decimal(each).scaleb(-11) for each in fixed[name].to_pylist()]
        if name == "vwap":
            assert exact[name].to_pylist() == pytest.approx(shown, abs=Decimal("1e-11"))
            assert floats[name].to_pylist() == pytest.approx(list(map(float, shown)), abs=1e-11)
        else:
            assert exact[name].to_pylist() == shown
            assert floats[name].to_pylist() == [each and float(each) for each in shown]


def test_rows_do_not_depend_on_where_batches_end(tmp_path, monkeypatch):
    path, _ = write_schedule(tmp_path, Fault("loss", "a", 30, 9, 0))

    def read():
        books, bars = read_books(path, depth=2, every="1ms"), read_bars(path, interval="10ms")
        return books.read_all(), bars.read_all()

    whole = read()
    monkeypatch.setattr(depth_batches, "BATCH_BYTES", 1)
    monkeypatch.setattr(bar_doubts, "MOST_ROWS_AT_ONCE", 30)
    pieces = read()
    assert pieces[0]["seq"].num_chunks > 3
    assert pieces == whole
    assert set(pl.DataFrame(whole[0])["ts_event"].diff().cast(pl.Int64)) == {None, 0, MILLISECOND}


def test_a_bar_has_the_trades_that_stand_and_agrees_with_vwap(source):
    path = source(TRADES)
    names = "open", "high", "low", "close", "volume", "vwap", "trades", "complete"
    bars = show(read_bars(path, interval="1s", symbols="AAA", numbers="decimal"), *names)
    assert bars[0] == (1, "AAA", 10, 11, 9, 11, 900, Decimal("10.222222222222"), 3, True)
    assert [bar[0] for bar in bars] == [1, 5, 7]
    [day] = vwap_days(path)
    figures = [(each["symbol"], each["since_open"]) for each in day["symbols"]]
    assert show(read_bars(path, interval="1d"), "volume", "vwap", "complete") == [
        (-34_200, symbol, own["volume"], pytest.approx(float(own["price"])), True)
        for symbol, own in figures
    ]


def test_only_the_bars_that_a_gap_touches_are_incomplete_and_none_vanishes(source):
    path = source(TRADES, lost=[5])
    bars = show(read_bars(path, interval="1s"), "trades", "complete")
    assert [bar for bar in bars if bar[-1]] == [(1, "AAA", 3, True), (7, "AAA", 1, True)]
    touched = [(second, stock) for second in (3, 4, 5) for stock in STOCKS]
    assert [bar[:2] for bar in bars if not bar[-1]] == touched
    lost = read_bars(path, interval="1s", symbols="CCC", start=at(4), end=at(5))
    assert show(lost, "close", "volume", "complete") == [(4, "CCC", None, 0, False)]


def test_a_bar_that_a_filter_cuts_is_incomplete(source):
    bars = read_bars(source(TRADES), interval="1s", symbols="AAA", start=at(1.25), end=at(7.75))
    expected = [(1, "AAA", 2, False), (5, "AAA", 1, True), (7, "AAA", 1, False)]
    assert show(bars, "trades", "complete") == expected


def write_csv(path, rows):
    lines = [
        f"{venue},{symbol},{at(second) // 1000},{at(second) // 1000},{n},buy,{price},{size}"
        for n, (venue, symbol, second, price, size) in enumerate(rows)
    ]
    path.write_text(
        "\n".join(["exchange,symbol,timestamp,local_timestamp,id,side,price,amount", *lines]) + "\n"
    )
    return path


def test_venues_are_not_blended_and_the_ends_of_an_input_are_incomplete(tmp_path):
    rows = [
        ("one", "X", 0.5, 1, 1),
        ("one", "X", 1.5, 2, 1),
        ("two", "X", 1.6, 3, 1),
        ("two", "X", 2.5, 4, 1),
    ]
    bars = show(
        read_bars(write_csv(tmp_path / "t.csv", rows), interval="1s"), "venue", "close", "complete"
    )
    assert [bar for bar in bars if bar[-1]] == [(1, "X", "one", 2, True), (1, "X", "two", 3, True)]
    assert {bar[0] for bar in bars if not bar[-1]} == {0, 2}


def test_each_date_has_its_own_bars_and_only_the_first_and_last_have_an_edge(tmp_path):
    rows = [("one", "X", day * 86_400 + n, day + 1, n) for day in range(3) for n in (1, 2)]
    path = write_csv(tmp_path / "t.csv", rows)
    load(path, store=tmp_path / "store", feed="feed")
    for each in path, tmp_path / "store":
        bars = show(read_bars(each, interval="1d"), "close", "volume", "complete")
        assert [bar[2:] for bar in bars] == [(1, 3, False), (2, 3, True), (3, 3, False)]


def test_sums_are_exact_beyond_64_bits(tmp_path):
    rows = [
        ("one", "X", n / 10, "9000000000.000000001", "90000000000.00000001") for n in range(1, 4)
    ]
    path = write_csv(tmp_path / "t.csv", rows)
    [(*_, volume, vwap)] = show(read_bars(path, numbers="decimal"), "volume", "vwap")
    assert (volume, vwap) == (Decimal("270000000000.00000003"), Decimal("9000000000.000000001"))
    with pytest.raises(InputError, match="lower --size-decimals"):
        read_bars(path, numbers="fixed")


@pytest.mark.parametrize("read", [read_books, read_bars])
def test_a_selection_with_nothing_in_it_says_what_there_is(source, read):
    path = source([ORDERS[0], TRADES[0]])
    with pytest.raises(InputError, match="no symbol 'AAB'; its symbols are AAA, BBB, CCC"):
        read(path, symbols=["AAA", "AAB"])
    with pytest.raises(InputError, match=r"time range is empty.*run from 2026-03-02T14:30:00Z"):
        read(path, start="2026-03-05")
    with pytest.raises(InputError, match=r"has no (trades|book updates) of BBB; .* AAA"):
        read(path, symbols="BBB")


def test_an_input_without_books_or_trades_says_so(tmp_path):
    with pytest.raises(InputError, match=r"no books or quotes; it has trades.* of X"):
        read_books(write_csv(tmp_path / "t.csv", [("one", "X", 1, 1, 1)]))
    with pytest.raises(InputError, match="no trades; its symbols are AAA, BBB, CCC"):
        read_bars(write_day(tmp_path, ORDERS))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"depth": 0}, "depth must be from 1 to 1,000"),
        ({"every": "5"}, "every must be a whole number and a unit, from 1us to 1d"),
        ({"start": OPEN // SECOND}, "start must be in nanoseconds"),
        ({"at": str(OPEN // 1000)}, "at must be in nanoseconds"),
        ({"every": 5}, "every must be text"),
        ({"at": OPEN, "every": "1s"}, "cannot go with every"),
        ({"at": "2026-03-01"}, "events run from"),
        ({"at": "2026-03-09"}, "events run from"),
        ({"numbers": "int"}, "numbers must be one of"),
        ({"dept": 3}, "did you mean 'depth'"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        read_books(write_day(tmp_path, ORDERS), **options)


@pytest.mark.parametrize("read", [read_books, read_bars])
def test_progress_is_told_and_pandas_takes_the_rows(source, read):
    calls = []
    frame = read(
        source(ORDERS[:1] + TRADES), progress=lambda *call: calls.append(call)
    ).read_pandas()
    assert calls[-1][0] == calls[-1][1] > 0
    assert frame["symbol"][0] == "AAA"
    assert str(frame["ts_event"].dt.tz) == "UTC"
