"""Which copy is emitted, and what the verdict says."""

import sys
import threading
import time
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest

from tickweave import Arbiter, Outcome

SECOND = 10**9


def test_twin_five_milliseconds_later_is_a_cross_region_duplicate():
    arbiter = Arbiter()
    first = arbiter.ingest("a", "BTC-USD", 1, 150.0, 2, receipt_time=0.0)
    second = arbiter.ingest("b", "BTC-USD", 1, 150.0, 2, receipt_time=0.005)
    assert (first.outcome, first.is_duplicate, first.receipt_ns) == (0, False, 0)
    assert first.latency_delta_ms is None
    assert second.outcome is Outcome.CROSS_REGION_DUPLICATE
    assert (second.latency_delta_ms, second.latency_delta_ns) == (5.0, 5_000_000)
    assert (second.first_arrived_region, second.arrival_order_inverted) == ("a", False)


def test_only_none_reads_the_wall_clock():
    arbiter = Arbiter()
    before = time.time_ns()
    assert before <= arbiter.ingest("a", "X", 1).receipt_ns <= time.time_ns()
    assert arbiter.ingest("a", "X", 2, receipt_ns=0).receipt_ns == 0


@pytest.mark.parametrize("repeater", ["a", "b"])
def test_a_regions_repeat_earns_no_win_and_no_lag(repeater):
    arbiter = Arbiter()
    arbiter.accept("a", "X", 1, receipt_ns=0)
    arbiter.accept("b", "X", 1, receipt_ns=10)
    before = arbiter.get_regional_win_statistics()
    repeat = arbiter.ingest(repeater, "X", 1, receipt_ns=SECOND)
    assert (repeat.outcome, repeat.latency_delta_ns) == (Outcome.SAME_REGION_DUPLICATE, None)
    assert arbiter.get_regional_win_statistics() == before


def test_a_copy_stamped_earlier_is_inverted_and_gives_no_latency():
    arbiter = Arbiter()
    arbiter.accept("a", "X", 1, receipt_ns=1000)
    verdict = arbiter.ingest("b", "X", 1, receipt_ns=400)
    assert verdict.is_duplicate and verdict.arrival_order_inverted
    assert verdict.latency_delta_ms is None
    assert arbiter.get_regional_win_statistics()["b"].lag_ns is None


EQUAL = [
    [150, 150.0, "150.00", Decimal("150.0"), "1.5e2", "+0150", np.int32(150), np.float32(150)],
    [0, 0.0, -0.0, "-0", "0.000", Decimal("0E-8")],
    [0.00001234, "0.00001234", "1.234e-05", Decimal("0.000012340")],
    [0.00004321],
    [0.1 + 0.2, "0.30000000000000004"],
    [0.3, ".3"],
    ["0.30000000000000000001", Decimal("0.300000000000000000010")],
    [2**53, float(2**53)],
    [2**53 + 1, str(2**53 + 1)],
    [-(2**63), float(-(2**63))],
    [2**64, "18446744073709551616.0"],
    [10**22, 1e22],
    [-2.5, "-2.50"],
    [None],
]


@pytest.mark.parametrize("field", ["price", "volume"])
def test_amounts_are_compared_by_value(field):
    arbiter = Arbiter()
    for spellings in EQUAL:
        emitted = [arbiter.accept("a", "X", 1, **{field: value}) for value in spellings]
        assert emitted == [True] + [False] * (len(spellings) - 1), spellings


def test_ids_may_be_digits_or_any_other_text():
    arbiter = Arbiter()
    uuid = "2a0da34e-61f7-4c36-88e5-c9dd15927b16"
    ids = [7, "7", "007", uuid, uuid, uuid[:-1] + "7", 10**20, str(10**20), 2**64 - 1, -7]
    assert [arbiter.accept("a", "X", each) for each in ids] == [1, 0, 0, 1, 0, 1, 1, 0, 1, 1]


def test_every_name_is_part_of_the_signature():
    arbiter = Arbiter()
    names = [{}, *({key: "s"} for key in ("stream", "channel", "session"))]
    names += [{"channel": 7}, {"channel": "7"}, {"channel": "s", "session": "s"}]
    assert all(arbiter.accept("a", "X", 1, **each) for each in names)
    assert not any(arbiter.accept("b", "X", 1, **each) for each in names)


def test_symbols_of_any_usual_length_are_told_apart():
    symbols = ["A", "a", "A ", "BTC-USD", "比特币", "Ünï", "AAPL  260116C00150000", "x" * 1024]
    symbols += ["AAPL  260116P00150000", *("y" * length for length in range(1, 40))]
    arbiter = Arbiter()
    assert all(arbiter.accept("東京", symbol, 1) for symbol in symbols)
    assert {arbiter.ingest("b", symbol, 1).first_arrived_region for symbol in symbols} == {"東京"}


def test_a_million_symbols_and_thirty_two_regions():
    arbiter = Arbiter()
    symbols = [f"SPXW  260116C{strike:08d}" for strike in range(1_000_000)]
    regions = [f"region-{index % 32}" for index in range(len(symbols))]
    assert not arbiter.ingest_batch(regions, symbols, 1, receipt_ns=0).any()
    assert (arbiter.ingest_batch(regions[::-1], symbols, 1, receipt_ns=1) == 1).all()
    with pytest.raises(ValueError, match="more than 32 regions"):
        arbiter.accept("one more", "X", 1)


BAD = [
    *({name: value} for name in ("price", "volume") for value in (np.nan, np.inf, True, "", [1])),
    *({"price": text} for text in ("1.2.3", "NaN", "ten", "1e", " 1", Decimal("Infinity"))),
    *({name: value} for name in ("region", "symbol") for value in ("", None, 5, b"X", "x" * 1025)),
    *({name: value} for name in ("stream", "channel", "session") for value in ("", 1.5, True)),
    *({"sequence_id": value} for value in (True, None, 1.0, "")),
    *({"receipt_ns": value} for value in (-1, 1.5, True, "1", 2**63)),
]


@pytest.mark.parametrize("method", ["accept", "ingest"])
@pytest.mark.parametrize("bad", BAD, ids=lambda bad: repr(bad)[:30])
def test_bad_input_is_named_and_leaves_no_trace(method, bad):
    arbiter = Arbiter(monitor=False)
    good = {"region": "a", "symbol": "X", "sequence_id": 1, "price": 1, "receipt_ns": 0}
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        getattr(arbiter, method)(**good | bad)
    assert arbiter.get_health(0) == Arbiter(monitor=False).get_health(0)
    assert arbiter.get_dedup_cache_stats(0).size == 0
    assert arbiter.accept(**good)


def test_keywords_and_positions_mean_the_same():
    arbiter = Arbiter(monitor=False)
    values = ["a", "X", 1, 1.5, 2, 0, "s", "c", 7]
    names = "region symbol sequence_id price volume receipt_ns stream channel session".split()  # noqa: SIM905
    assert arbiter.accept(*values)
    for split in range(len(values)):
        for given in (names, list(map(sys.intern, names))):
            keywords = dict(zip(given[split:][::-1], values[split:][::-1], strict=True))
            assert not arbiter.accept(*values[:split], **keywords)
            assert arbiter.ingest(*values[:split], **keywords).is_duplicate
    for surplus in ({"price": 1.5}, {"previous_id": 1}, {"colour": 1}):
        with pytest.raises(TypeError, match=next(iter(surplus))):
            arbiter.accept(*values, **surplus)
    with pytest.raises(TypeError, match="positional"):
        arbiter.ingest(*values, 1)


def test_the_wrong_unit_names_the_right_argument():
    with pytest.raises(TypeError, match="receipt_time"):
        Arbiter().ingest("a", "X", 1, receipt_ns=time.time())
    with pytest.raises(ValueError, match="receipt_ns"):
        Arbiter().ingest("a", "X", 1, receipt_time=time.time_ns())
    with pytest.raises(ValueError, match="now_ns"):
        Arbiter().get_regional_health(time.time_ns())


def test_two_threads_over_the_same_numbers_emit_each_once():
    arbiter, start, emitted = Arbiter(), threading.Barrier(2), []

    def handle(region):
        start.wait()
        emitted.extend([n for n in range(4000) if arbiter.accept(region, "X", n, 1.5, 2)])

    threads = [threading.Thread(target=handle, args=(region,)) for region in "ab"]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert sorted(emitted) == list(range(4000))


def test_calls_keep_no_memory_and_no_references():
    arbiter, symbol, price = Arbiter(max_signatures=100, monitor=False), "é" * 30, Decimal("1.5")

    def work(start):
        for number in range(start, start + 5000):
            arbiter.ingest("a", symbol, str(number), price, previous_id=number - 1)
            try:  # noqa: SIM105
                arbiter.accept("a", symbol, number, price, "bad")
            except ValueError:
                pass

    work(1)
    references = sys.getrefcount(symbol), sys.getrefcount(price)
    tracemalloc.start()
    work(5001)
    # Other tests' monitors may be allocating meanwhile, on threads of their own.
    own = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, __file__)])
    grown = sum(trace.size for trace in own.traces)
    tracemalloc.stop()
    assert grown < 5000
    assert (sys.getrefcount(symbol), sys.getrefcount(price)) == references
