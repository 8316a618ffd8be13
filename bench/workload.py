"""Two regions bring every tick of 1,000 symbols; the second runs 1,000 ticks behind."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

SYMBOLS = [f"S{index:03d}-USD" for index in range(1000)]
REGIONS = ["tokyo", "virginia"]
CHANNEL = "feed"
LAG = 1000
TICK_NS = 1000
START_NS = 1_772_461_800 * 10**9

PER_SYMBOL, CHANNEL_WIDE, SHUFFLED, CONSTANT = "per-symbol", "channel-wide", "shuffled", "constant"

# The layout of tw_tick.
TICK = np.dtype(
    [
        *((name, "i8") for name in ("sequence_id", "price", "volume", "receipt_ns", "previous_id")),
        ("series", "u4"),
        *((name, "u1") for name in ("form", "region", "chained", "reserved")),
    ]
)
Ticks = NDArray[np.void]


def ttl_ns(size: int) -> int:
    """The TTL at which `size` entries are live, so that each arrival expires one."""
    return size * TICK_NS


class Feed:
    """An endless feed. Shuffled is per-symbol, with the second region out of order in runs of 64
    and the winner of each tick a coin toss, so that neither order nor branching is predictable."""

    def __init__(self, numbering: str) -> None:
        self._numbering = numbering
        self._chance = np.random.default_rng(1)
        self._next_ids = np.full(len(SYMBOLS), 1_000_000)
        self._sent = 0
        self._behind = np.empty(0, TICK)

    def _number(self, symbols: NDArray[np.uint32], places: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._numbering in (CHANNEL_WIDE, CONSTANT):
            return 1_000_000 + places * (self._numbering == CHANNEL_WIDE)
        counts = np.bincount(symbols, minlength=len(SYMBOLS))
        ranks = np.empty(len(symbols), np.int64)
        ranks[np.argsort(symbols.astype(np.uint16), kind="stable")] = np.arange(len(symbols))
        ids = ranks + (self._next_ids - (np.cumsum(counts) - counts))[symbols]
        self._next_ids += counts
        return ids

    def _first_copies(self, count: int) -> Ticks:
        ticks, places = np.zeros(count, TICK), np.arange(self._sent, self._sent + count)
        self._sent += count
        ticks["series"] = self._chance.integers(len(SYMBOLS), size=count)
        ticks["sequence_id"] = self._number(ticks["series"], places)
        ticks["price"] = self._chance.integers(10_000, 99_999, size=count)
        ticks["volume"] = self._chance.integers(1, 1000, size=count)
        ticks["receipt_ns"] = START_NS + places * TICK_NS
        if self._numbering == CONSTANT:
            ticks["volume"] = places
        if self._numbering == SHUFFLED:
            ticks["region"] = self._chance.integers(2, size=count)
        return ticks

    def take(self, count: int) -> Ticks:
        """The next `count` ticks, and the second copies that arrive among them."""
        first = self._first_copies(count)
        waiting = np.concatenate([self._behind, first])
        second, self._behind = waiting[:-LAG], waiting[-LAG:].copy()
        second["region"] ^= 1
        second["receipt_ns"] += LAG * TICK_NS - 1
        if self._numbering == SHUFFLED:
            second["receipt_ns"] -= self._chance.integers(64 * TICK_NS, size=len(second))
        copies = np.concatenate([first, second])
        return copies[np.argsort(copies["receipt_ns"], kind="stable")]

    def fill(self, size: int) -> Iterator[Ticks]:
        """Enough first copies to fill a cache of this size."""
        for start in range(0, size, 500_000):
            ticks = self._first_copies(min(500_000, size - start))
            self._behind = ticks[-LAG:]
            yield ticks
