"""Every kind of call at once. These are run with the GIL off too."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.bursts import make
from support.framings import MOLD
from tickweave import Arbiter, Delivery, SequenceStatus, SequenceTracker

COUNT = 60_000


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


def together(workers, meddlers):
    """Run each worker once and each meddler until they are done. Return the workers' results."""
    done, start = threading.Event(), threading.Barrier(len(workers) + len(meddlers))

    def work(worker):
        start.wait()
        return worker()

    def meddle(meddler):
        start.wait()
        while not done.wait(0.001):
            meddler()

    with ThreadPoolExecutor(start.parties) as pool:
        meddling = [pool.submit(meddle, meddler) for meddler in meddlers]
        try:
            results = list(pool.map(work, workers))
        finally:
            done.set()
    assert [future.result() for future in meddling] == [None] * len(meddlers)
    return results


def arbiter_workers(arbiter):
    ids = np.arange(COUNT)
    symbols = [f"S{number % 500}" for number in range(COUNT)]

    def accept():
        return [n for n in range(COUNT) if arbiter.accept("a", symbols[n], n, 1.5, 2, n, None, "c")]

    def ingest():
        verdicts = [
            arbiter.ingest("é", symbols[n], n, "1.5", 2, n, channel="c") for n in range(COUNT)
        ]
        assert {verdict.first_arrived_region for verdict in verdicts} <= {"a", "é", "batch"}
        return [n for n, verdict in enumerate(verdicts) if not verdict.is_duplicate]

    def batch():
        outcomes = [
            arbiter.ingest_batch(
                "batch", symbols[part[0] : part[-1] + 1], part, 1.5, 2, part, channel="c"
            )
            for part in np.split(ids, 60)
        ]
        return ids[np.concatenate(outcomes) == 0].tolist()

    return [accept, ingest, batch]


def readers(arbiter):
    return [arbiter.get_health, arbiter.get_regional_win_statistics, arbiter.get_dedup_cache_stats]


def test_single_calls_batches_health_and_a_reset_elsewhere():
    arbiter = Arbiter(monitor=False)
    meddlers = [*readers(arbiter), lambda: arbiter.reset(channel="other")]
    emitted = together(arbiter_workers(arbiter), meddlers)
    assert sorted(number for numbers in emitted for number in numbers) == list(range(COUNT))
    health = arbiter.get_regional_health()
    assert [health[name].first_arrivals for name in ("a", "é", "batch")] == list(map(len, emitted))


def test_full_resets_may_repeat_ticks_but_lose_none():
    arbiter = Arbiter(monitor=False)
    emitted = together(arbiter_workers(arbiter), [*readers(arbiter), arbiter.reset])
    assert set().union(*emitted) == set(range(COUNT))
    assert [region.messages for region in arbiter.get_regional_health().values()] == [COUNT] * 3


def test_a_tracker_whose_channels_open_as_the_threads_race():
    tracker = SequenceTracker(1024)

    def observe():
        statuses = (tracker.observe(n // 200, n % 200, "s", 0) for n in range(COUNT))
        return [n for n, status in enumerate(statuses) if status < SequenceStatus.DUPLICATE]

    def claim():
        claims = ((n, tracker.claim(n // 200, n % 200, 8, "s", 0)) for n in range(0, COUNT, 8))
        return [
            n - n % 200 + f + i for n, c in claims for f, count in c.parts for i in range(count)
        ]

    granted = together([observe, observe, claim], [tracker.gaps, tracker.stats])
    assert sorted(number for numbers in granted for number in numbers) == list(range(COUNT))


def test_an_in_order_feed_polled_from_a_third_thread():
    feed, released = make(MOLD, in_order=True, hold_packets=COUNT), []

    def bring(line):
        numbers = [n for n in range(1, 20_001) if n % 10 != 3 + line]
        for at in range(0, len(numbers), 20):
            feed.burst(
                [MOLD.pack(n, [b"x"]) for n in numbers[at : at + 20]], line, 0, payloads=True
            )

    together(
        [lambda: bring(0), lambda: bring(1)], [feed.health, lambda: released.extend(feed.poll(0))]
    )
    released += feed.finish()
    assert all(isinstance(each, Delivery) for each in released)
    assert [each.first for each in released] == list(range(1, 20_001))
