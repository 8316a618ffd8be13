"""The TTL, the cap, resets and continuity."""

import time

import pytest

from tickweave import Arbiter

SECOND = 10**9
HOUR = 3600 * SECOND


def gaps(ids, arbiter=None, **names):
    arbiter = arbiter or Arbiter(monitor=False)
    return [arbiter.ingest("a", "X", n, receipt_ns=0, **names).emitted_sequence_gap for n in ids]


def test_size_falls_with_the_wall_clock_after_a_batch_that_it_stamped():
    arbiter = Arbiter(ttl_seconds=0.001, monitor=False)
    arbiter.ingest_batch("a", "X", [1, 2])
    time.sleep(0.005)
    assert arbiter.get_dedup_cache_stats().size == 0
    arbiter.ingest_batch("a", "X", [3, 4], receipt_ns=0)
    assert arbiter.get_dedup_cache_stats().size == 4


def test_a_signature_expires_at_exactly_the_ttl():
    arbiter = Arbiter(ttl_seconds=2)
    arbiter.accept("a", "X", 1, receipt_ns=0)
    assert arbiter.get_dedup_cache_stats(now_ns=2 * SECOND - 1).size == 1
    assert arbiter.get_dedup_cache_stats(now_ns=2 * SECOND).size == 0
    assert not arbiter.accept("b", "X", 1, receipt_ns=2 * SECOND - 1)
    assert arbiter.accept("c", "X", 1, receipt_ns=2 * SECOND)


@pytest.mark.parametrize("cap", [1, 3, 100, 1000])
def test_size_is_capped_exactly(cap):
    arbiter = Arbiter(max_signatures=cap)
    for number in range(cap):
        arbiter.accept("a", "X", f"id{number}", receipt_ns=0)
    assert not arbiter.get_dedup_cache_stats().saturated
    for number in range(cap, cap + 7):
        arbiter.accept("a", "X", f"id{number}", receipt_ns=0)
    stats = arbiter.get_dedup_cache_stats()
    assert (stats.size, stats.capacity_evictions, stats.saturated) == (cap, 7, True)
    assert not arbiter.accept("b", "X", "id7", receipt_ns=0)
    assert arbiter.accept("b", "X", "id6", receipt_ns=0)
    arbiter.reset()
    stats = arbiter.get_dedup_cache_stats()
    assert (stats.size, stats.saturated) == (0, False)


def test_overwriting_what_has_expired_is_no_saturation():
    arbiter = Arbiter(ttl_seconds=10, max_signatures=10)
    for number in range(100):
        arbiter.accept("a", "X", number, receipt_ns=number * SECOND)
    stats = arbiter.get_dedup_cache_stats()
    assert (stats.size, stats.capacity_evictions, stats.saturated) == (10, 0, False)


@pytest.mark.parametrize("error", [HOUR, -HOUR])
def test_a_stamp_an_hour_wrong_does_not_flush_the_window(error):
    arbiter = Arbiter()
    for number in range(100):
        arbiter.accept("a", "X", number, receipt_ns=2 * HOUR + number)
    arbiter.accept("b", "X", 100, receipt_ns=2 * HOUR + error)
    assert not any(arbiter.accept("b", "X", n, receipt_ns=2 * HOUR + 500) for n in range(100))
    assert arbiter.get_dedup_cache_stats().size == 100 + (error > 0)


def test_resetting_a_channel_or_symbol_leaves_the_others_alone():
    arbiter = Arbiter()
    ticks = [("X", "one"), ("Y", "one"), ("X", "two"), ("Y", "two"), ("X", None), ("Y", None)]

    def emitted():
        return [arbiter.accept("a", symbol, 9, channel=channel) for symbol, channel in ticks]

    assert all(emitted())
    arbiter.reset(channel="one")
    assert emitted() == [1, 1, 0, 0, 0, 0]
    arbiter.reset(symbol="Y")
    assert emitted() == [0, 1, 0, 1, 0, 1]
    arbiter.reset(channel="two", symbol="X")
    assert emitted() == [0, 0, 1, 0, 0, 0]
    arbiter.reset(channel="one")
    assert not arbiter.ingest("a", "X", 1, channel="one").emitted_out_of_order
    assert arbiter.ingest("a", "X", 1, channel="two").emitted_out_of_order


def test_gaps_are_judged_against_the_highest_id_emitted():
    assert gaps([1, 2, 6]) == [0, 0, 3]
    assert gaps([1, 3, 2, 4]) == [0, 1, 0, 0]
    arbiter = Arbiter()
    assert [arbiter.ingest("a", "X", n).emitted_out_of_order for n in (5, 4)] == [False, True]


def test_symbols_of_a_channel_share_its_numbers():
    arbiter = Arbiter()
    ticks = [("X", 1), ("Y", 2), ("X", 3), ("Y", 6)]
    found = [arbiter.ingest("a", *tick, channel="c").emitted_sequence_gap for tick in ticks]
    assert found == [0, 0, 0, 2]


def test_a_slower_region_can_finish_the_old_session():
    arbiter = Arbiter()
    copies = [("a", 9, "old"), ("a", 1, "new"), ("b", 9, "old"), ("b", 10, "old"), ("b", 1, "new")]
    emitted = [arbiter.accept(region, "X", n, session=session) for region, n, session in copies]
    assert emitted == [1, 1, 0, 1, 0]
    assert (arbiter.get_health().gaps, arbiter.get_health().out_of_order) == (0, 0)


def test_previous_id_replaces_the_plus_one_rule():
    arbiter = Arbiter()
    chain = [(10, 5), (20, 10), (50, 35)]
    found = [arbiter.ingest("a", "X", n, previous_id=p).emitted_sequence_gap for n, p in chain]
    assert found == [0, 0, 15]


def test_ids_that_skip_by_design_are_no_gap():
    assert gaps([1, 5, 90], Arbiter(non_consecutive_streams=["t"]), stream="t") == [0, 0, 0]
    assert gaps([1, 5, 90], Arbiter(non_consecutive_streams=["t"]), stream="m") == [0, 3, 84]
    assert gaps([1, 5, 90], Arbiter(non_consecutive_streams=[None])) == [0, 0, 0]


def test_one_enormous_id_is_retracted_and_hides_no_later_gap():
    arbiter = Arbiter(monitor=False)
    assert gaps([1, 2, 2**60, 3, 4, 7], arbiter)[3:] == [0, 0, 2]
    health = arbiter.get_health(0)
    assert (health.retracted_jumps, health.missing, health.out_of_order) == (1, 2, 0)


def test_a_jump_that_the_next_id_follows_is_a_gap():
    arbiter = Arbiter(monitor=False)
    gaps([1, 2, 1_000_000, 1_000_001], arbiter)
    assert (arbiter.get_health(0).gaps, arbiter.get_health(0).missing) == (1, 999_997)


def test_a_full_name_table_refuses_and_says_what_to_raise():
    arbiter = Arbiter(max_symbols=2)
    assert arbiter.accept("a", "X", 1) and arbiter.accept("a", "Y", 1)
    with pytest.raises(ValueError, match="raise max_symbols"):
        arbiter.accept("a", "Z", 1)
    arbiter.reset()
    assert arbiter.accept("a", "Z", 1)
