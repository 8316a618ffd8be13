"""Wrong times and gaps: what a Vwap refuses, what it flags, and when the flag ends."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

from tickweave import Vwap, VwapFigure
from tickweave._vwap.batches import prepare

RESENT_ACTION = 0x80  # TW_VWAP_RESENT, which is added to the action of a resent row

SECOND = DOLLAR = 10**9
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
OPEN = 1_772_461_800 * SECOND  # 14:30 UTC
NEW, CANCEL, CORRECT = 0, 6, 7


def completeness(vwap, symbol="A"):
    figures = vwap.get(symbol)
    return figures.since_open.complete, figures.rolling.complete


def volumes(vwap, symbol="A"):
    figures = vwap.get(symbol)
    return figures.since_open.volume, figures.rolling.volume


def opened():
    vwap = Vwap(60, session_start="14:30")
    vwap.start_session(OPEN)
    return vwap


@pytest.mark.parametrize("per_unit", [10**9, 10**6, 10**3, OPEN + 1])
def test_a_time_in_another_unit_is_refused_by_every_call(per_unit):
    vwap, wrong = Vwap(), OPEN // per_unit
    for call in (
        lambda: vwap.add("A", wrong, 1, 1),
        lambda: vwap.add_batch("A", [OPEN, wrong], 1, 1),
        lambda: vwap.add_batch("A", np.array([OPEN, wrong]), 1, 1),
        lambda: vwap.advance(wrong),
        lambda: vwap.start_session(wrong),
        lambda: vwap.mark_gap(wrong, wrong),
    ):
        with pytest.raises(ValueError, match=r"before 1971\. Times are nanoseconds"):
            call()
    assert (vwap.get_stats().trades, vwap.get_stats().ts_event) == (0, None)


@pytest.mark.parametrize("days", [1, 3, 10])
def test_the_first_trade_after_a_closure_counts_in_its_own_session_at_once(days):
    vwap = opened()
    vwap.add_batch(["A", "B"], OPEN + MINUTE, 100 * DOLLAR, 5)
    prices = vwap.add_batch("A", [OPEN + days * DAY], 200 * DOLLAR, 1, running=True)
    assert prices.tolist() == [[200, 200]]
    assert (volumes(vwap), volumes(vwap, "B")) == ((1, 1), (0, 0))
    assert completeness(vwap) == completeness(vwap, "B") == (False, False)
    vwap.add("B", OPEN + days * DAY + SECOND, DOLLAR, 2)
    assert vwap.get("A").since_open == VwapFigure(200 * DOLLAR, 1, True)
    assert vwap.get("B").rolling == VwapFigure(2 * DOLLAR, 2, True)


def test_a_wild_time_that_looks_like_tomorrow_costs_todays_session_nothing():
    vwap = opened()
    for symbol, ts_event in ("A", OPEN), ("W", OPEN + DAY), ("A", OPEN + SECOND):
        vwap.add(symbol, ts_event, DOLLAR, 1)
    assert (volumes(vwap), completeness(vwap)) == ((2, 2), (True, True))
    assert (volumes(vwap, "W"), completeness(vwap, "W")) == ((1, 1), (True, False))


def test_a_late_trade_cannot_silently_keep_the_first_trade_out_of_its_session():
    vwap = opened()
    for symbol, ts_event in ("B", OPEN + MINUTE), ("A", OPEN + DAY), ("B", OPEN):
        vwap.add(symbol, ts_event, DOLLAR, 1)
    vwap.advance(OPEN + DAY + MINUTE)
    assert (completeness(vwap), completeness(vwap, "B")) == ((False, True), (True, True))


@pytest.mark.parametrize("error", [10 * MINUTE, 400 * DAY])
def test_a_wild_trade_may_belong_after_a_late_trade_that_follows_it(error):
    vwap = opened()
    for symbol, ts_event in ("B", OPEN), ("A", OPEN + error), ("B", OPEN + SECOND):
        vwap.add(symbol, ts_event, DOLLAR, 1)
    vwap.add("B", OPEN + 70 * SECOND, DOLLAR, 1)
    assert (completeness(vwap), completeness(vwap, "B")) == ((True, False), (True, True))
    vwap.advance(OPEN + 131 * SECOND)
    assert completeness(vwap) == (True, True)


def test_an_unknown_cancel_under_a_false_time_is_doubted_only_at_the_true_time():
    vwap = opened()
    vwap.add_batch(["A", "W"], [OPEN, OPEN + 10 * MINUTE], DOLLAR, 1)
    assert vwap.cancel("A", 7) == 0
    vwap.add_batch("B", [OPEN + SECOND, OPEN + 2 * SECOND], DOLLAR, 1)
    assert completeness(vwap) == (False, False)
    vwap.advance(OPEN + 62 * SECOND)
    assert completeness(vwap) == (False, True)


@pytest.mark.parametrize("error", [10, 45, 100, 1500])
def test_a_time_that_is_a_little_wild_never_gives_a_wrong_figure_as_complete(error):
    vwap, clean = opened(), opened()
    for second in range(error + 200):
        for each in vwap, clean:
            each.add("A", OPEN + second * SECOND, DOLLAR + second, 1)
        for symbol in "AW":
            got, right = vwap.get(symbol), clean.get(symbol)
            assert got.since_open == right.since_open
            assert got.rolling == right.rolling or not got.rolling.complete
        assert completeness(vwap) == (True, second != 71)
        if second == 70:
            vwap.add("W", OPEN + (second + error) * SECOND, DOLLAR, 1)
            clean.add("W", OPEN + second * SECOND, DOLLAR, 1)
    assert completeness(vwap) == completeness(vwap, "W") == (True, True)
    assert vwap.get_stats().wild_times == 1


def test_a_time_that_is_a_little_wild_starts_no_session_in_silence():
    vwap = opened()
    vwap.advance(OPEN + DAY - MINUTE)
    vwap.add("W", OPEN + DAY + SECOND, DOLLAR, 1)
    for second in 59, 58:
        vwap.add("A", OPEN + DAY - second * SECOND, DOLLAR, 1)
        assert volumes(vwap)[0] == 60 - second or not completeness(vwap)[0]
    vwap.add("A", OPEN + DAY + SECOND, DOLLAR, 5)
    assert vwap.get("A").since_open == VwapFigure(5 * DOLLAR, 5, True)
    assert vwap.get("W").since_open != VwapFigure(DOLLAR, 1, True)


def test_the_callers_clock_undoes_a_wild_time_on_a_quiet_feed():
    vwap = opened()
    vwap.add("A", OPEN, DOLLAR, 1)
    vwap.add("W", OPEN + 10 * MINUTE, DOLLAR, 1, "wild")
    for second in 1, 2:
        vwap.advance(OPEN + second * SECOND)
    assert vwap.get_stats().ts_event == OPEN + 2 * SECOND
    assert vwap.get("A").rolling == VwapFigure(DOLLAR, 1, True)
    assert (vwap.cancel("W", "wild"), volumes(vwap, "W")) == (1, (0, 0))


def test_a_late_trade_does_not_show_where_a_wild_one_belongs():
    vwap = opened()
    for symbol, second in ("A", 1), ("W", 10**9), ("A", 0), ("A", 100):
        vwap.add(symbol, OPEN + second * SECOND, DOLLAR, 1)
    assert (completeness(vwap), completeness(vwap, "W")) == ((True, True), (True, False))


def test_a_quiet_feed_is_not_doubted():
    vwap = opened()
    for minute in range(0, 100, 7):
        vwap.add("A", OPEN + minute * MINUTE, DOLLAR, 1)
        assert vwap.get("A").rolling == VwapFigure(DOLLAR, 1, True)


def test_a_lone_time_far_in_the_past_is_flagged_and_a_run_of_them_is_not():
    vwap = opened()
    vwap.advance(OPEN + 2 * HOUR)
    vwap.add("A", OPEN - DAY, DOLLAR, 1)
    vwap.add("B", OPEN + 2 * HOUR, DOLLAR, 1)
    vwap.add_batch("B", [OPEN, OPEN + 1], DOLLAR, 1)
    assert (completeness(vwap), completeness(vwap, "B")) == ((False, False), (True, True))
    vwap.advance(OPEN + 2 * HOUR + MINUTE)
    assert completeness(vwap) == (False, True)


@pytest.mark.parametrize("symbols", [None, ["A"]])
def test_a_gap_that_lies_ahead_marks_only_what_it_touches(symbols):
    vwap = opened()
    vwap.mark_gap(OPEN + DAY + HOUR, OPEN + DAY + HOUR + SECOND, symbols)
    seen = []
    for ts_event in OPEN, OPEN + DAY, OPEN + DAY + HOUR, OPEN + DAY + 2 * HOUR, OPEN + 2 * DAY:
        vwap.advance(ts_event)
        seen.append(completeness(vwap))
    assert seen == [(True, True), (False, True), (False, False), (False, True), (True, True)]


@pytest.mark.parametrize("symbols", [None, ["A"]])
def test_a_gap_with_no_end_lasts_until_the_next_trade(symbols):
    vwap = opened()
    vwap.add("A", OPEN, DOLLAR, 1)
    vwap.mark_gap(OPEN, None, symbols)
    vwap.advance(OPEN + HOUR)
    assert (completeness(vwap)[1], completeness(vwap, "B")[1]) == (False, bool(symbols))
    vwap.add("A", OPEN + HOUR, DOLLAR, 1)
    vwap.advance(OPEN + HOUR + MINUTE - 1)
    assert not completeness(vwap)[1]
    vwap.advance(OPEN + HOUR + MINUTE)
    assert completeness(vwap) == (False, True)


def apply_rows(vwap, *rows):
    """Each row is an action, a second, a size and an id."""
    actions, seconds, sizes, ids = map(list, zip(*rows, strict=True))
    times = [OPEN + second * SECOND for second in seconds]
    values = "A", times, DOLLAR, sizes, ids
    columns, count = prepare(vwap, values, None, None, np.array(actions, np.uint8))
    columns.apply(0, count)
    return vwap.get("A").since_open.volume, vwap.get("A").since_open.complete


def test_a_resent_row_counts_only_if_it_is_new():
    vwap = opened()
    assert apply_rows(vwap, (NEW, 0, 1, 1), (NEW, 1, 4, 3), (RESENT_ACTION, 0, 1, 1)) == (5, True)
    assert apply_rows(vwap, (RESENT_ACTION, 0, 2, 2), (RESENT_ACTION, 0, 2, 2)) == (7, True)
    cancelled = (CANCEL, 1, 0, 3), (RESENT_ACTION, 1, 4, 3), (CANCEL | RESENT_ACTION, 1, 0, 3)
    assert apply_rows(vwap, *cancelled) == (3, True)
    assert vwap.get_stats().repeats == 4


@pytest.mark.parametrize("trade_id", [None, 1])
def test_a_resent_trade_that_cannot_be_looked_up_is_flagged(trade_id):
    vwap = Vwap(kept_trades=1)
    rows = (NEW, 0, 1, trade_id), (NEW, 1, 1, 2), (RESENT_ACTION, 0, 1, trade_id)
    assert apply_rows(vwap, *rows) == (2, False)


def test_many_amendments_of_a_shared_id_do_not_get_slower():
    """If each walked past the others, this would take minutes."""
    vwap, count, deadline = Vwap(), 200_000, time.process_time() + 10
    vwap.add_batch("A", np.full(count, OPEN), DOLLAR, 1, 7)
    assert not any(vwap.correct("A", 7, DOLLAR, 2) for _ in range(count))
    assert sum(vwap.cancel("A", 7) for _ in range(count)) == count
    assert time.process_time() < deadline


def test_symbols_and_kept_trades_survive_the_growth_of_their_tables():
    vwap, ids = Vwap([5, 60]), np.arange(300_000)
    names = [f"{'long name ' * (number % 12)}{number}" for number in range(20_000)]
    vwap.mark_gap(OPEN, OPEN, names[:1])
    for start in range(0, len(ids), len(names)):
        vwap.add_batch(names, OPEN, DOLLAR, 1, ids[start : start + len(names)])
    assert vwap.symbols() == names
    assert all(vwap.cancel(names[number % len(names)], number) for number in range(0, 300_000, 7))
    assert vwap.get(names[0], 60).rolling == VwapFigure(12 * DOLLAR, 12, False)
    assert vwap.get(names[-1]).since_open == VwapFigure(12 * DOLLAR, 12, True)


def test_a_few_trades_need_little_address_space():
    program = """if True:
        import resource, tickweave
        resource.setrlimit(resource.RLIMIT_AS, (300 << 20,) * 2)
        vwap = tickweave.Vwap(range(1, 9), max_symbols=16_000_000, kept_trades=10**9)
        vwap.add("A", 10**18, 1, 5, 1)
        print(vwap.get("A").rolling.volume)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "5\n"


def test_a_forked_child_has_a_vwap_of_its_own():
    vwap = opened()
    vwap.add("A", OPEN, DOLLAR, 1)
    if not (child := os.fork()):
        try:
            vwap.add("A", OPEN, DOLLAR, 2)
        finally:
            os._exit(volumes(vwap)[0])
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), volumes(vwap)) == (3, (1, 1))
