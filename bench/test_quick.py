"""make quick: a few seconds of pytest-benchmark on the calls that Python makes."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from tickweave import Arbiter, Feed, SequenceTracker

from . import single_calls, workload

COUNT = 10_000


def _measure(
    benchmark: Any, call: Callable[..., object], make: Callable[[], tuple[Any, ...]]
) -> Any:
    """Each round gets fresh input, since a repeat would take another path."""
    return benchmark.pedantic(call, setup=lambda: (make(), {}), rounds=30, warmup_rounds=2)


@pytest.mark.parametrize("method", ["accept", "ingest"])
def test_single_calls(benchmark: Any, method: str) -> None:
    arbiter, feed = Arbiter(monitor=False), workload.Feed(workload.PER_SYMBOL)
    loop = single_calls.bare_loop(getattr(arbiter, method))
    _measure(benchmark, loop, lambda: (single_calls.as_rows(feed.take(COUNT // 2)),))
    assert arbiter.get_regional_health()["virginia"].duplicates > 0


def test_ingest_batch(benchmark: Any) -> None:
    arbiter, starts = Arbiter(monitor=False), iter(range(0, 10**9, COUNT))
    outcomes = _measure(
        benchmark, arbiter.ingest_batch, lambda: ("a", "X", np.arange(COUNT) + next(starts))
    )
    assert not outcomes.any()


def test_observe(benchmark: Any) -> None:
    tracker, channels = SequenceTracker(), iter(range(1000))

    def loop(channel: int) -> list[int]:
        return [tracker.observe(channel, number, None, 0) for number in range(COUNT)]

    assert not any(_measure(benchmark, loop, lambda: (next(channels),)))


def test_burst(benchmark: Any) -> None:
    feed, numbers = Feed([{"protocol": "mdp3", "lines": 1}]), iter(range(1, 10**9))

    def make() -> tuple[list[bytes]]:
        return ([struct.pack("<IQ", next(numbers), 1) for _ in range(COUNT)],)

    verdicts = _measure(benchmark, lambda packets: feed.burst(packets, 0, 0, payloads=True), make)
    assert verdicts["count"].sum() == COUNT
