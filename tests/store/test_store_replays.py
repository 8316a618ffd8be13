"""A handler gives the same records, books and staleness over a store as over its captures."""

import json
import random
import warnings

import numpy as np
import pytest

from support import cme, dbn, itch
from support.stores import write_capture
from tickweave import Handler, RowFlag, load
from tickweave._files.vendors import dbn_files

DAY_NS = 86_400 * 10**9


def watch(inputs, every=1, **options):
    """Return each record, with the book that it leaves if it is one of every so many."""
    seen = []
    with warnings.catch_warnings(action="ignore"), Handler.from_files(inputs, **options) as handler:
        for at, record in enumerate(handler):
            book = None
            if record.table in ("book", "quotes") and record.symbol and at % every == 0:
                book = handler.book(record.symbol)
            state = book and (book.bids, book.asks, book.stale, book.orders_stale, book.mid_event)
            seen.append((record.table, record.to_dict(), state))
    return seen


def assert_same(captures, store, every=1, *, choice=None, **options):
    """A store knows more of a gap's times, and it has no flag AFTER_GAP after a late start."""
    load(captures, store=store, feed="f", **options)
    choice = choice or {}
    expected, found = watch(captures, every, **choice, **options), watch(store, every, **choice)
    for table, values, _ in expected + found:
        for name in ("ts_recv", "ts_event_start", "ts_event_end") * (table == "gaps"):
            del values[name]
    if expected[0][1].get("reason") == "late_join":
        for _, values, _ in expected:
            if values.get("seq") == expected[1][1]["seq"]:
                values["flags"] &= ~RowFlag.AFTER_GAP
    for at, pair in enumerate(zip(expected, found, strict=False)):
        assert pair[0] == pair[1], at
    assert len(found) == len(expected) > 0
    return [state for *_, state in found if state]


def itch_capture(path, day=0, lost=(), *, closes=True):
    messages = [*itch.busy_day(300), *[itch.message("S", 0, 10**9, "C")] * closes]
    midnight_ns = itch.MIDNIGHT_NS + day * DAY_NS
    line = itch.line(
        messages, random.Random(1), lost=lost, session=day + 1, midnight_ns=midnight_ns
    )
    return write_capture(path / f"{day}.pcap", line)


@pytest.mark.parametrize("lost", [(), {100, 101}, {1, 2}])
@pytest.mark.parametrize("closes", [True, False])
def test_books_by_order_over_two_days(tmp_path, lost, closes):
    captures = [
        itch_capture(tmp_path, 0, lost, closes=closes),
        itch_capture(tmp_path, 1, closes=closes),
    ]
    stale = [state[2] for state in assert_same(captures, tmp_path / "store")]
    assert any(stale) == bool(lost) and not stale[-1]


def test_a_selection_of_symbols_and_times(tmp_path):
    open_ns = itch.MIDNIGHT_NS + itch.OPEN_NS
    choice = {"symbols": ["BBB"], "start": open_ns + 150_000, "end": open_ns + 250_000}
    states = assert_same([itch_capture(tmp_path, lost={100})], tmp_path / "store", choice=choice)
    assert all(state[2] for state in states)


def test_a_capture_that_breaks_off_ends_with_a_gap(tmp_path):
    path = itch_capture(tmp_path)
    path.write_bytes(path.read_bytes()[:-5])
    assert_same([path], tmp_path / "store")
    assert watch(tmp_path / "store")[-1][1]["reason"] == "cut"


def test_a_conflict_makes_books_stale_before_its_rows_are_given(tmp_path):
    line = itch.line(itch.busy_day(60), random.Random(1))
    other = [(ns + 1, payload) for ns, payload in line]
    other[10] = other[10][0], other[10][1][:-1] + b"\xff"
    load(write_capture(tmp_path / "a.pcap", line, other), store=tmp_path / "store", feed="f")
    seen = watch(tmp_path / "store")
    first = next(values["gap_start"] for table, values, _ in seen if table == "gaps")
    assert 10 < first < 60
    assert all(state[2] == (values["seq"] >= first) for _, values, state in seen if state)


def new_level(rpt_seq, day=0):
    entry = rpt_seq * 10**9, 3, 1, rpt_seq, 4, 1, 0, b"0"
    groups = cme.group("qiiIiBBc5x", [entry]), cme.group("QQiBB2x", [], long=True)
    return cme.update(46, *groups, time_ns=cme.START_NS + day * DAY_NS)


def cme_capture(path, messages, lost=(), first=1, day=0):
    times = [cme.START_NS + day * DAY_NS + 1000 * at for at in range(len(messages))]
    numbered = enumerate(zip(times, messages, strict=True), first)
    line = [(ns, cme.packet(n, ns, message)) for n, (ns, message) in numbered if n not in lost]
    return write_capture(path, line)


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("lost", [(), {6}])
def test_a_book_by_level_keeps_its_depth(tmp_path, is_given, lost):
    feeds = cme.group("", []), cme.group("3sB", [(b"GBX", 3)])
    definition = cme.message(54, cme.future(1, b"ESH6")[10:], *feeds)
    messages = [cme.reset(), *[definition] * (not is_given), *map(new_level, range(1, 9))]
    options = {"definitions": cme_capture(tmp_path / "d.pcap", [definition])} if is_given else {}
    capture = cme_capture(tmp_path / "a.pcap", messages, lost)
    bids, _, stale, *_ = assert_same([capture], tmp_path / "store", **options)[-1]
    assert (len(bids), stale) == (3, bool(lost))


def test_a_book_of_unrecorded_depth_is_stale_once_it_may_be_too_deep(tmp_path):
    messages = [cme.reset(), cme.future(1, b"ESH6"), new_level(1), new_level(2)]
    load(cme_capture(tmp_path / "a.pcap", messages), store=tmp_path / "store", feed="f")
    [path] = (tmp_path / "store").rglob("*manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"book_depths": None}))
    assert [state[2] for *_, state in watch(tmp_path / "store") if state] == [False, True]


@pytest.mark.parametrize("missing", [0, 1])
def test_a_book_carries_on_into_a_later_load_only_if_nothing_is_missing(tmp_path, missing):
    messages = [cme.reset(), cme.future(1, b"ESH6"), new_level(1)]
    later = [new_level(2 + missing, day=1)]
    for path in (
        cme_capture(tmp_path / "b.pcap", later, first=4 + missing, day=1),
        cme_capture(tmp_path / "a.pcap", messages),
    ):
        load(path, store=tmp_path / "store", feed="f")
    seen = watch(tmp_path / "store", symbols=[1], start=cme.START_NS + DAY_NS)
    bids, _, stale, orders_stale, _ = seen[-1][2]
    assert (len(bids), stale, orders_stale) == (2, bool(missing), bool(missing))
    assert watch(tmp_path / "store/feed=f/date=2026-03-03")[-1][2][2]


def test_orders_are_stale_on_a_date_whose_restated_orders_were_skipped(tmp_path):
    messages = [cme.reset(), cme.future(1, b"ESH6"), cme.message(59, bytes(9)), new_level(1)]
    ((*_, stale, orders_stale, _),) = assert_same(
        [cme_capture(tmp_path / "a.pcap", messages)], tmp_path / "store"
    )
    assert orders_stale and not stale


def test_a_vendor_s_book_needs_the_earlier_dates_of_its_load(tmp_path):
    definition = np.zeros(1, dbn_files.layout("InstrumentDefMsg"))
    values = {"length": 130, "rtype": 19, "publisher_id": 2, "instrument_id": 1}
    for name, value in (values | {"ts_recv": dbn.START}).items():
        definition[name] = value
    orders = [dbn.order(at, "A", at, "B", 10, 5) for at in (1, 36_000)]
    span = dbn.START, dbn.START + DAY_NS
    paths = [
        dbn.write(tmp_path / "a", [definition.tobytes()], span, "GLBX.MDP3"),
        dbn.write(tmp_path / "b", [dbn.order(0, "R"), *orders], span, "GLBX.MDP3"),
    ]
    load(paths, store=tmp_path / "store", feed="f")
    for choice, size, is_stale in ({}, 10, False), ({"date": "2026-03-03"}, 5, True):
        bids, _, stale, *_ = [s for *_, s in watch(tmp_path / "store", **choice) if s][-1]
        assert (bids[0].size, stale) == (size, is_stale)


@pytest.mark.parametrize("pattern", ["cme/ch310-*.xz", "itch/aapl*.itch50", "iex/tops16*.gz"])
def test_real_captures(captures, tmp_path, pattern):
    assert assert_same(sorted(captures.glob(pattern)), tmp_path / "store", every=7)
