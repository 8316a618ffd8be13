"""Supplies the core's Playback, which rebuilds books from rows, with the rows of files."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from .._config.address_space import share_that_fits
from .._core import Playback
from .._tables.selection import Selection
from .._venues import ROWS, venue_of
from .blocks import ROW, FileChannel, RowBlock

MOST_SYMBOLS_OF_FILES = 8_000_000

# A replica's default limits, and about what each unit takes in address space.
REPLICA_LIMITS = {"max_orders": (20_000_000, 48), "max_symbols": (1_000_000, 1500)}


class RowSource(Protocol):
    """What a Playback asks for."""

    def next_rows(self) -> Any:
        """Return an array of more rows, or None if there are none now."""

    def channel_settings(self, index: int) -> dict[str, Any]:
        """Return what `Playback.add_channel` takes."""

    def symbol_name(self, channel: int, index: int) -> str: ...


def playback_arguments(selection: Selection) -> tuple[list[bytes] | None, int, int]:
    """Return the arguments of a Playback that follow its source."""
    names = selection.symbols and [each.encode(errors="replace") for each in selection.symbols]
    return names or None, selection.start_ns, selection.end_ns


def file_channel_settings(channel: FileChannel) -> dict[str, Any]:
    """Under `ulimit -v`, a replica takes a share of the address space that is left."""
    protocol = venue_of(channel.protocol).protocol
    share = share_that_fits(2 * sum(count * size for count, size in REPLICA_LIMITS.values()))
    return {
        "protocol": protocol.encode() if protocol in ROWS else None,
        "books": channel.books,
        "origins": 0,
        "most_indexes": MOST_SYMBOLS_OF_FILES,
        **{name: int(count * share) for name, (count, _) in REPLICA_LIMITS.items()},
    }


class BlockSource:
    """A RowSource of blocks. `block` is the latest, whose names serve every row so far."""

    def __init__(self, blocks: Iterator[RowBlock]) -> None:
        self.block, self._blocks = RowBlock(np.zeros(0, ROW), [], [], []), blocks

    def next_rows(self) -> Any:
        block = next(self._blocks, None)
        self.block = block or self.block
        return block and block.rows

    def channel_settings(self, index: int) -> dict[str, Any]:
        return file_channel_settings(self.block.channels[index])

    def symbol_name(self, channel: int, index: int) -> str:
        return self.block.symbols[index]


def check_selection(selection: Selection, playback: Playback, last: RowBlock) -> None:
    """Once the input has ended, raise if it lacks a selected symbol, or any event in the range."""
    selection.check_symbols(set(last.symbols))
    times, count = playback.event_times()
    if times and not count:
        raise selection.empty_range_error(*times)
