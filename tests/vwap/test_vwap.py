"""Each rule of docs/vwap.md, by example."""

import datetime as dt
import subprocess
import sys
import threading
import time
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tickweave import Vwap, VwapFigure
from tickweave._vwap.config import VwapConfig

SECOND = DOLLAR = 10**9
HOUR = 3600 * SECOND
START = 1_772_461_800 * SECOND
YEAR = 365 * 24 * HOUR


def volumes(vwap, symbol="A"):
    figures = vwap.get(symbol)
    return figures.since_open.volume, figures.rolling.volume


def completeness(vwap, symbol="A"):
    figures = vwap.get(symbol)
    return figures.since_open.complete, figures.rolling.complete


def new_york(*fields):
    return int(dt.datetime(*fields, tzinfo=ZoneInfo("America/New_York")).timestamp()) * SECOND


def test_the_window_is_this_second_and_those_before_it():
    vwap = Vwap(300)
    vwap.add("A", START + SECOND - 1, 10 * DOLLAR, 1)
    vwap.add("A", START + SECOND, -40 * DOLLAR, 3)
    vwap.advance(START + 300 * SECOND - 1)
    assert vwap.get("A").rolling.price == Decimal("-27.5")
    vwap.advance(START + 300 * SECOND)
    assert vwap.get("A").rolling == VwapFigure(-120 * DOLLAR, 3, True)
    vwap.add("B", START + 301 * SECOND, 1, 1)
    assert (vwap.get("A").rolling.price, vwap.get("A").since_open.volume) == (None, 4)
    assert vwap.get("never seen").since_open == VwapFigure(0, 0, True)
    assert vwap.symbols() == ["A", "B"]


@pytest.mark.parametrize("place", range(4))
def test_one_wild_time_empties_no_window(place):
    vwap, trades = Vwap(session_start="00:00"), [("A", START + n * SECOND, 1) for n in range(3)]
    trades.insert(place, ("W", START + YEAR, 7))
    for symbol, ts_event, size in [*trades, ("A", START + 3 * SECOND, 1)]:
        vwap.add(symbol, ts_event, DOLLAR, size, 1)
    stats = vwap.get_stats()
    assert (stats.ts_event, stats.wild_times, stats.trades) == (START + 3 * SECOND, 1, 5)
    assert (volumes(vwap), volumes(vwap, "W")) == ((4, 4), (7, 7))
    assert (vwap.cancel("W", 1), volumes(vwap, "W")) == (1, (0, 0))


def test_a_wild_trade_leaves_its_window_incomplete_until_it_has_left():
    vwap = Vwap(10)
    for ts_event in START, START + YEAR:
        vwap.add("A", ts_event, DOLLAR, 1)
    assert completeness(vwap) == (True, False)
    vwap.add("B", START + 9 * SECOND, DOLLAR, 1)
    assert (completeness(vwap), completeness(vwap, "B")) == ((True, False), (True, True))
    vwap.advance(START + 10 * SECOND)
    vwap.advance(START + 19 * SECOND)
    assert (completeness(vwap), volumes(vwap)) == ((True, True), (2, 0))


def test_a_first_time_that_is_wildly_early_is_left_behind():
    vwap = Vwap()
    for ts_event in START - YEAR, START, START + 1:
        vwap.add("A", ts_event, DOLLAR, 1)
    assert (volumes(vwap), completeness(vwap)) == ((3, 2), (True, True))


@pytest.mark.parametrize("witness", ["trade", "advance", "start_session"])
def test_a_jump_that_is_borne_out_moves_the_trade_to_its_own_time(witness):
    vwap, later = Vwap(), START + 20 * HOUR
    vwap.add("A", START, DOLLAR, 1)
    vwap.add("A", later, DOLLAR, 10, "first of the day")
    vwap.correct("A", "first of the day", DOLLAR, 20)
    if witness == "trade":
        vwap.add("B", later - 1, DOLLAR, 1)
    else:
        getattr(vwap, witness)(later - SECOND)
    earlier = witness != "start_session"
    assert (volumes(vwap), completeness(vwap)) == ((20 + earlier, 20), (True, True))
    assert (vwap.cancel("A", "first of the day"), volumes(vwap)) == (1, (earlier, 0))


def test_sessions_start_by_the_venues_clock_across_daylight_saving():
    vwap = Vwap(session_start=dt.time(9, 30), timezone="America/New_York")
    for day in 6, 9:  # the clocks change on the 8th
        opening = new_york(2026, 3, day, 9, 30)
        vwap.advance(opening - HOUR)
        vwap.advance(opening - 1)
        vwap.add("A", opening - 1, DOLLAR, 1)
        vwap.add("A", opening, DOLLAR, 10)
        vwap.add("A", opening - 1, DOLLAR, 100)
        assert (volumes(vwap), completeness(vwap)) == ((10, 111), (True, True))


def test_joining_after_the_open_is_incomplete_until_the_next():
    vwap = Vwap(60, session_start="09:30", timezone="America/New_York")
    vwap.add("A", new_york(2026, 3, 2, 11), DOLLAR, 1)
    assert completeness(vwap) == completeness(vwap, "B") == (False, False)
    vwap.advance(new_york(2026, 3, 2, 11, 0, 59))
    assert completeness(vwap) == (False, True)
    vwap.advance(new_york(2026, 3, 3, 9, 30))
    assert completeness(vwap) == (True, True)


def test_a_session_that_is_announced_too_late_is_incomplete_for_those_that_had_traded():
    vwap = Vwap()
    vwap.add("B", START, DOLLAR, 1)
    vwap.add("A", START + 2, DOLLAR, 1)
    vwap.start_session(START + 1)
    assert (completeness(vwap)[0], completeness(vwap, "B")[0]) == (False, True)
    vwap.add("A", START + 3, DOLLAR, 5)
    vwap.start_session(START + 1)
    assert volumes(vwap) == (5, 6)
    with pytest.raises(ValueError, match="a later session has started"):
        vwap.start_session(START)


def test_ids_are_numbers_or_text():
    vwap = Vwap()
    for trade_id in 0, "7", "007", 2**64 - 1, 2**70, "9c0b-é":
        vwap.add("A", START, DOLLAR, 1, trade_id)
    same = "0", np.int8(7), "007", str(2**64 - 1), str(2**70), "9c0b-é"
    assert [vwap.cancel("A", each) for each in same] == [1] * 6
    assert vwap.get("A").since_open == VwapFigure(0, 0, True)


def test_reusing_an_id_does_not_get_slower():
    """If each cancel walked past those before it, this would take minutes."""
    vwap, deadline = Vwap(), time.process_time() + 5
    for _ in range(200_000):
        vwap.add("A", START, DOLLAR, 1, 1)
        vwap.cancel("A", 1)
    assert time.process_time() < deadline
    assert vwap.get("A").rolling == VwapFigure(0, 0, True)


def test_a_volume_that_would_overflow_raises_and_is_marked():
    vwap = Vwap(1)
    vwap.add("A", START, -(2**63), 2**63 - 2, 1)
    vwap.add("A", START, 5, 1, 2)
    with pytest.raises(OverflowError, match="volume of 'A'"):
        vwap.add("A", START, 1, 1)
    with pytest.raises(OverflowError):
        vwap.correct("A", 2, 5, 2)
    with pytest.raises(OverflowError, match=r"row 1: .* the other rows are applied"):
        vwap.add_batch(["B", "A", "B"], START, 1, 1)
    assert vwap.get("A").rolling == VwapFigure(5 - 2**63 * (2**63 - 2), 2**63 - 1, False)
    assert (volumes(vwap, "B"), vwap.get_stats().refused) == ((2, 2), 3)
    vwap.start_session(START + SECOND)
    vwap.add("A", START + SECOND, 1, 2**63 - 1)
    assert vwap.get("A").since_open == VwapFigure(2**63 - 1, 2**63 - 1, True)


def test_memory_follows_the_trades_in_the_window():
    names, vwap = [f"S{number}" for number in range(10_000)], Vwap(86_400, kept_trades=100)
    used = []
    for day in range(3):
        for hour in range(2):
            vwap.advance(ts_event := START + (24 * day + hour) * HOUR)
            for late in 0, 1, 0, 1:
                vwap.add_batch(names, ts_event - late * SECOND, DOLLAR, 1, np.arange(10_000))
        used.append(vwap.get_stats().bucket_bytes)
    assert used[0] == used[2] < 35 * 4 * 10_000
    assert (vwap.get_stats().kept_trades, volumes(vwap, "S0")) == (100, (24, 8))


ROWS = {
    "symbol": ["A", "B", "A", "A"],
    "ts_event": [START, START + 1, START + 2, START + 3],
    "price": [3, 5, -7, 11],
    "size": [1, 2, 4, 8],
    "trade_id": ["1", None, "x", "1"],
    "venue": ["V", None, "W", "W"],
    "conditions": [[], None, ["hidden"], ["hidden", "Z"]],
}


def coded(values):
    array = pa.array([None, *values])[1:]
    return array.dictionary_encode() if array.type == pa.string() else array


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pa.array,
        coded,
        lambda values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]]),
        lambda values: pd.Series(values, dtype=pd.ArrowDtype(pa.array(values).type)),
        pd.Series,
        pl.Series,
    ],
    ids=["list", "arrow", "coded", "chunked", "pandas-arrow", "pandas", "polars"],
)
def test_kinds_of_column(convert):
    vwap = Vwap(excluded_conditions=["Z"])
    assert vwap.add_batch(**{name: convert(values) for name, values in ROWS.items()}) is None
    assert vwap.get("A").since_open == VwapFigure(-25, 5, True)
    assert [vwap.cancel("A", id, venue="W") for id in (1, "x")] == [1, 1]
    assert vwap.get("A").since_open == VwapFigure(3, 1, True)


def test_times_may_be_datetimes_and_a_batch_may_be_empty():
    vwap = Vwap()
    vwap.add_batch("A", np.array([START // SECOND], "datetime64[s]"), 1, 1)
    assert vwap.add_batch([], [], [], [], running=True).shape == (0, 2)
    assert vwap.get_stats().ts_event == START


@pytest.mark.parametrize(
    ("change", "error", "text"),
    [
        (
            {"price": [1, 2, 1.5, 4]},
            TypeError,
            "row 2: price must be an integer at 1e-9, not float",
        ),
        ({"price": np.ones(4)}, TypeError, "row 0: price must be an integer at 1e-9"),
        ({"ts_event": np.ones(4)}, TypeError, "row 0: ts_event must be integer nanoseconds"),
        ({"size": np.array([1, 1, 1, -1])}, ValueError, "row 3: size=-1 is refused"),
        ({"size": np.full(4, 2**63, "u8")}, ValueError, "row 0: size=9223372036854775808 is"),
        ({"ts_event": pa.array([START, None, 1, 1])}, TypeError, "row 1: ts_event=None .* missing"),
        ({"symbol": pa.array(["A", "A", "", "A"])}, ValueError, "row 2: symbol='' .* empty"),
        ({"symbol": np.arange(4)}, TypeError, "row 0: symbol=0 .* wrong type"),
        ({"symbol": list("ABCD")}, ValueError, "row 3: .* 'D'; raise max_symbols"),
        ({"trade_id": np.ones(4)}, TypeError, "row 0: trade_id must be an integer or text"),
        ({"venue": ["V", 5, "V", "V"]}, TypeError, "row 1: venue must be text"),
        ({"conditions": ["hidden"] * 4}, TypeError, "row 0: conditions must be a list"),
        ({"venue": ["V"]}, ValueError, "differ in length: .* venue has 1"),
    ],
)
def test_a_bad_row_is_named_and_no_row_is_applied(change, error, text):
    vwap = Vwap(max_symbols=3)
    with pytest.raises(error, match=text):
        vwap.add_batch(**ROWS | change)
    assert vwap.get_stats().trades == 0


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda v: v.add("A", START, 1.5, 1), TypeError, "price must be an integer at 1e-9"),
        (lambda v: v.add("A", START, 2**63, 1), ValueError, "price=.* out of range"),
        (lambda v: v.add("A", 1.7e9, 1, 1), TypeError, "ts_event must be integer nanoseconds"),
        (lambda v: v.advance(1.7e9), TypeError, "ts_event must be integer nanoseconds"),
        (lambda v: v.add("A", START, 1, -1), ValueError, "size must be from 0"),
        (lambda v: v.add("A", START, 1, True), TypeError, "size must be an integer"),
        (lambda v: v.add("", START, 1, 1), ValueError, "symbol='' is refused"),
        (lambda v: v.add("A", START, 1), TypeError, "positional arguments"),
        (lambda v: v.cancel("A", None), TypeError, "trade_id must be an integer or text"),
        (lambda v: v.mark_gap(START + 1, START), ValueError, "end_ns=.* is before start_ns="),
        (lambda v: v.get("A", 60), ValueError, "must be one of 300, not 60"),
        (lambda v: v.__init__(), TypeError, "initialised twice"),
        (lambda v: Vwap.__new__(Vwap).add("A", 1, 1, 1), TypeError, "has not been called"),
        (lambda v: Vwap(0), ValueError, "window_seconds .* from 1 to 86,400"),
        (lambda v: Vwap(2.5), TypeError, "window_seconds .* each an integer"),
        (lambda v: Vwap(range(1, 10)), ValueError, "window_seconds must be a list of 1 to 8"),
        (lambda v: Vwap([5, 5]), ValueError, "a window twice"),
        (lambda v: Vwap(session_start="9h"), ValueError, "session_start must be a time"),
        (lambda v: Vwap(timezone="../x"), ValueError, "timezone must be a name"),
        (lambda v: Vwap(excluded_conditions="odd_lot"), TypeError, "must be a list, each text"),
        (lambda v: Vwap(excluded_conditions=["oddlot"]), ValueError, "did you mean 'odd_lot'"),
    ],
)
def test_a_bad_call_says_why_and_changes_nothing(call, error, text):
    vwap = Vwap()
    for _ in range(2):
        vwap.add("A", START, 1, 1)
    with pytest.raises(error, match=text):
        call(vwap)
    assert vwap.get("A").rolling == VwapFigure(2, 2, True)


def test_the_settings_are_a_toml_table():
    text = 'window_seconds = [60, 300]\nsession_start = 17:00:00\ntimezone = "America/Chicago"'
    assert msgspec.toml.decode(text, type=VwapConfig).window_seconds == (60, 300)
    with pytest.raises(msgspec.ValidationError, match="unknown field `window`"):
        msgspec.toml.decode("window = 60", type=VwapConfig)


def test_threads_lose_no_trade():
    vwap, ids = Vwap(), np.arange(100)

    def work(name):
        for number in range(300):
            vwap.add("A", START + number * 10**7, 1, 1)
            vwap.add_batch("A", START + number * 10**7, 1, 1, ids + 100 * number, venue=name)
            vwap.cancel("A", 100 * number, venue=name)

    threads = [threading.Thread(target=work, args=(name,)) for name in "wxyz"]
    for method in threading.Thread.start, threading.Thread.join:
        list(map(method, threads))
    assert vwap.get("A").rolling == VwapFigure(120_000, 120_000, True)


def test_calls_keep_no_reference():
    vwap, symbol, price = Vwap(), "".join(["A", "B"]), 10**12 + len("x")
    before = sys.getrefcount(symbol), sys.getrefcount(price)
    for number in range(100):
        vwap.add(symbol, START, price, 1, number)
        vwap.add_batch([symbol], START, [price], 1)
        vwap.correct(symbol, number, price, 2)
        vwap.get(symbol)
    assert (sys.getrefcount(symbol), sys.getrefcount(price)) == before


def test_single_calls_load_no_heavy_library():
    program = "import sys, tickweave; tickweave.Vwap().add('A', 10**18, 1, 1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"numpy", "pyarrow", "aiohttp"}.isdisjoint(loaded)
