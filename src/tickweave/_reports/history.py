"""What the pictures need beyond a Report."""

from typing import NamedTuple


class History(NamedTuple):
    """One channel's timeline as the core gives it, and each line's leads as (upper_ns, count).

    Lines are in the report's order. One that never brought anything may have no bytes.
    """

    timeline: tuple[int, bytes, list[bytes]]
    leads: list[list[tuple[int, int]]]
    unjudged: int = 0  # ticks among which no gap can be seen
