"""VWAP in pure Python, tuned: the peer for Vwap.add."""

from collections.abc import Callable
from typing import Any

Sums = tuple[int, int]


def make_ring(
    window_seconds: int,
) -> tuple[Callable[..., None], Callable[[str], tuple[Sums, Sums]]]:
    """Return `add` and `get`. Trades must come in order, and cannot be cancelled.

    A trade touches only its symbol's running totals. A symbol's first trade of a second also notes
    them in its ring, and the window is worked out from those notes when it is read.
    """
    symbols: dict[str, list[Any]] = {}  # notional, volume, the end of its second, the ring

    def add(symbol: str, ts_event: int, price: int, size: int, _id: int | None = None) -> None:
        try:
            state = symbols[symbol]
        except KeyError:
            state = symbols[symbol] = [0, 0, 0, [None] * window_seconds]
        if ts_event >= state[2]:
            second = ts_event // 1_000_000_000
            state[2] = (second + 1) * 1_000_000_000
            state[3][second % window_seconds] = (second, state[0], state[1])
        state[0] += price * size
        state[1] += size

    def get(symbol: str) -> tuple[Sums, Sums]:
        first = max(state[2] for state in symbols.values()) // 1_000_000_000 - window_seconds
        notional, volume, _, ring = symbols[symbol]
        notes = (note for note in ring if note and note[0] >= first)
        _, old_notional, old_volume = min(notes, default=(0, notional, volume))
        return (notional, volume), (notional - old_notional, volume - old_volume)

    return add, get
