"""The cache against a plain model of it, for ticks whose ids do not count up."""

import random
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickweave import Arbiter


class Model:
    """A list of the last `cap` first arrivals, searched from the newest."""

    def __init__(self, ttl_ns, cap):
        self.ttl_ns, self.cap = ttl_ns, cap
        self.entries, self.evictions = [], 0

    def ingest(self, region, symbol, number, price, now):
        key = (symbol, number, price)
        for entry in reversed(self.entries):
            if entry["key"] == key and now - entry["at"] < self.ttl_ns:
                repeat = region in entry["regions"]
                entry["regions"].append(region)
                lag = None if repeat or now < entry["at"] else now - entry["at"]
                return 1 + repeat, entry["regions"][0], lag
        self.entries.append({"key": key, "at": now, "regions": [region]})
        if len(self.entries) > self.cap:
            victim = self.entries.pop(0)
            is_live = -self.ttl_ns <= now - victim["at"] < self.ttl_ns
            self.evictions += bool(victim["key"]) and is_live
        return 0, region, None

    def reset(self, symbol):
        for entry in self.entries:
            if entry["key"] and symbol in (None, entry["key"][0]):
                entry["key"] = None

    def size(self, now):
        return sum(bool(e["key"]) and now - e["at"] < self.ttl_ns for e in self.entries)


def compare(ttl_ns, cap, steps, *, has_text_ids):
    arbiter, model = Arbiter(ttl_ns / 1e9, cap, monitor=False), Model(ttl_ns, cap)
    now = 0
    for step in steps:
        if not isinstance(step, tuple):
            arbiter.reset(symbol=step)
            model.reset(step)
            continue
        *tick, elapsed = step
        now = max(now + elapsed, 0)
        region, symbol, number, price = tick
        sequence_id = f"id{number}" if has_text_ids else 7
        got = arbiter.ingest(region, symbol, sequence_id, price, number, now)
        assert model.ingest(*tick, now) == (
            got.outcome,
            got.first_arrived_region,
            got.latency_delta_ns,
        )
    stats = arbiter.get_dedup_cache_stats(now_ns=now)
    assert (stats.size, stats.capacity_evictions) == (model.size(now), model.evictions)


copies = st.tuples(
    st.sampled_from("abc"),
    st.sampled_from("XY"),
    st.integers(0, 5),
    st.sampled_from([None, 1, 1.5]),
    st.integers(-8, 12),
)


@given(
    st.integers(1, 60),
    st.integers(1, 20),
    st.lists(copies | st.sampled_from([None, "X"])),
    st.booleans(),
)
def test_short_histories_agree_with_the_model(ttl_ns, cap, steps, has_text_ids):
    compare(ttl_ns, cap, steps, has_text_ids=has_text_ids)


@pytest.mark.parametrize("seed", range(24))
def test_long_churn_across_the_position_wrap_agrees_with_the_model(seed):
    """Ring positions start 100 short of 2**32."""
    chance = random.Random(seed)
    ids = chance.choice([1, 4, 30])

    def step(index):
        if chance.random() < 0.002:
            return chance.choice([None, "X"])
        number = index // 20 + chance.randrange(ids)
        names = chance.choice("abc"), chance.choice("XYZ")
        return *names, number, chance.randrange(3), chance.randint(-3, 6)

    compare(
        chance.choice([5, 40, 10**6]),
        chance.choice([2, 17, 200]),
        map(step, range(4000)),
        has_text_ids=seed % 2,
    )


@given(st.floats(allow_nan=False, allow_infinity=False).filter(lambda value: abs(value) < 2**53))
def test_a_float_equals_its_own_text(value):
    arbiter = Arbiter(max_signatures=4, max_symbols=1, monitor=False)
    assert [arbiter.accept("a", "X", 1, each) for each in (value, repr(value))] == [True, False]


def test_every_power_of_two_equals_its_own_text():
    arbiter = Arbiter(monitor=False)
    for value in (2.0**exponent for exponent in (*range(-1074, 54), *range(64, 1024))):
        assert [arbiter.accept("a", "X", 1, each) for each in (value, repr(value))] == [True, False]


@given(st.integers(-(10**24), 10**24), st.integers(-1, 1), st.integers(-30, 5))
def test_decimals_merge_only_when_equal(digits, step, exponent):
    one, other = f"{digits}e{exponent}", f"{digits + step}0e{exponent - 1}"
    arbiter = Arbiter(max_signatures=4, max_symbols=1, monitor=False)
    arbiter.accept("a", "X", 1, one)
    assert arbiter.accept("a", "X", 1, other) == (Decimal(one) != Decimal(other))
