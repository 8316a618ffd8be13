"""The tracker against a plain set of the numbers granted."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickweave import SequenceStatus as Status
from tickweave import SequenceTracker


def compare(window, origin, steps):
    """Each step is a distance from the frontier and a count; a count of 0 is a heartbeat."""
    tracker = SequenceTracker(window)
    tracker.claim("c", origin, 1)
    tracker.claim("c", origin + 1, 1)
    granted, frontier, announced = {origin, origin + 1}, origin + 2, 0
    for distance, count in steps:
        first = max(frontier + distance, origin - window, 0)
        if count == 0:
            tracker.heartbeat("c", first)
            announced = max(announced, first)
            continue
        new = [number for number in range(first, first + count) if number not in granted]
        if not new:
            status = Status.TOO_OLD if first + count + window <= frontier else Status.DUPLICATE
        elif new[0] < max(frontier, announced):
            status = Status.LATE_FILL
        else:
            status = Status.AFTER_GAP if first > frontier else Status.IN_ORDER
        claim = tracker.claim("c", first, count)
        assert [n for start, size in claim.parts for n in range(start, start + size)] == new
        assert claim.status == status
        granted.update(new)
        frontier = max(frontier, first + count)
    gaps = tracker.gaps()
    missing = [n for n in range(min(granted), max(frontier, announced)) if n not in granted]
    assert [n for gap in gaps for n in range(gap.first, gap.last + 1)] == missing
    assert tracker.stats().missing == len(missing)
    assert len(gaps) == sum(number - 1 in granted for number in missing)


@given(
    st.sampled_from([1, 32, 100, 4096]),
    st.sampled_from([0, 1, 1000, 2**32 - 50, 2**62]),
    st.lists(st.tuples(st.integers(-600, 128), st.integers(0, 300))),
)
def test_short_histories_agree_with_the_model(window, origin, steps):
    compare(window, origin, steps)


@pytest.mark.parametrize("seed", range(20))
def test_long_histories_agree_with_the_model(seed):
    chance = random.Random(seed)
    steps = [
        (chance.choice([0, 0, 0, -1, 3, chance.randint(-3000, 128)]), chance.choice([0, 1, 1, 40]))
        for _ in range(3000)
    ]
    compare(chance.choice([7, 64, 1000]), chance.randrange(2**40), steps)


@pytest.mark.parametrize("seed", range(20))
def test_real_jumps_leave_exact_gaps_and_grant_nothing_twice(seed):
    chance, tracker = random.Random(seed), SequenceTracker(128)
    sent, number = [], 1
    for _ in range(20):
        sent += range(number, number := number + chance.randint(2, 200))
        number += chance.choice([1, 100, 200, 5000])
    copies = [
        (place + lag, n) for lag in (0, chance.randrange(300)) for place, n in enumerate(sent)
    ]
    assert [n for _, n in sorted(copies) if tracker.observe("c", n) < Status.DUPLICATE] == sent
    missing = [n for gap in tracker.gaps() for n in range(gap.first, gap.last + 1)]
    assert missing == sorted(set(range(1, sent[-1])) - set(sent))
