"""What a stream's symbols borrow and give back: room for recent trades, and arbiter series."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from .._arbiter.arbiter import Arbiter
from .._config import to_ns
from .settings import StreamSettings

# Each use of a series shows the arbiter ids above those of the last, so that none seems a repeat.
IDS_OF_ONE_USE = 2**40


class Series(NamedTuple):
    name: str
    id_offset: int


class Borrower(Protocol):
    def trim(self) -> None:
        """Give back the room of trades that have outlived the TTL."""


class Allowance:
    """`room` is how many more trades may be remembered. `now` is a clock that cannot step."""

    def __init__(self, settings: StreamSettings, arbiter: Arbiter, now: Callable[[], int]) -> None:
        self.arbiter, self.now = arbiter, now
        self.ttl_ns, self.room = to_ns(settings.ttl_seconds), settings.max_signatures
        self._reserved = 3 * settings.max_signatures // 4
        self.borrowers: set[Borrower] = set()
        self.series_count = 0
        self._free_series: list[Series] = []

    def has_room_for_slow_regions(self, freed: int = 0) -> bool:
        """Most of the room is kept for the trades of the TTL, since a region may never catch up."""
        return self.room + freed > self._reserved

    def take_series(self) -> Series:
        """An arbiter cannot free one series, so those of ended sessions are used again."""
        if self._free_series:
            return self._free_series.pop()
        self.series_count += 1
        return Series(f"numbering {self.series_count}", 0)

    def return_series(self, series: Series) -> None:
        self._free_series.append(Series(series.name, (series.id_offset + IDS_OF_ONE_USE) % 2**64))

    def trim(self) -> None:
        for borrower in list(self.borrowers):
            borrower.trim()
