"""The distinct versions of one channel's trades, among the copies in several recordings."""

from typing import Any, NamedTuple

import numpy as np

from ..._merge.copies import WILD_TIME_NS


class Copies(NamedTuple):
    """NumPy columns, in the order of the files and their lines. `row` is the place in the table."""

    row: Any
    file: Any
    ids: Any
    events: Any
    receipts: Any
    price: Any
    size: Any
    side: Any

    def take(self, places: Any) -> "Copies":
        return Copies(*(column[places] for column in self))


def _times_agree(one: Any, other: Any) -> Any:
    """Return where the times are equal, or one is the other at a coarser precision."""
    apart, agree = np.abs(one - other), one == other
    for unit in 10**3, 10**6, 10**9:
        agree |= (apart < unit) & ((one % unit == 0) | (other % unit == 0))
    return agree


def _equal_neighbours(copies: Copies) -> Any:
    """Return whether each copy but the first has the contents of the one before it."""
    is_equal = _times_agree(copies.events[1:], copies.events[:-1])
    for column in copies.price, copies.size, copies.side:
        is_equal &= column[1:] == column[:-1]
    return is_equal


def by_contents(copies: Copies, places: Any) -> tuple[Any, Any]:
    """Return these places with equal contents together, and which is the first of its kind."""
    columns = copies.events, copies.side, copies.size, copies.price
    places = places[np.lexsort([column[places] for column in columns])]
    return places, np.r_[True, ~_equal_neighbours(copies.take(places))]


class Versions:
    """The distinct trades among the copies, each as its earliest copy, by id and then contents."""

    def __init__(self, copies: Copies, vouched_id: int | None) -> None:
        steps = (np.diff(copies.ids) == 1) & (np.diff(copies.file) == 0)
        is_in_turn = np.r_[steps, False] | np.r_[False, steps]
        follows = np.r_[False, steps & (np.abs(np.diff(copies.events)) < WILD_TIME_NS)]
        breaks = np.bincount(copies.file, ~np.r_[False, steps])

        order = np.lexsort((copies.events, copies.side, copies.size, copies.price, copies.ids))
        listed = copies.take(order)
        is_first = np.r_[True, ~(_equal_neighbours(listed) & (np.diff(listed.ids) == 0))]
        starts = np.flatnonzero(is_first)
        earliest = np.lexsort((listed.receipts, np.cumsum(is_first)))[starts]
        self.copies = listed.take(earliest)
        files = (np.minimum.reduceat(listed.file, starts), np.maximum.reduceat(listed.file, starts))
        self.is_alone = files[0] == files[1]
        self.is_in_turn = np.logical_or.reduceat(is_in_turn[order], starts)
        self.is_in_run = np.logical_or.reduceat(
            (follows | np.r_[follows[1:], False])[order], starts
        )
        if vouched_id is not None and self.is_alone.all():
            # The recordings agree on nothing, so only the heartbeats can show which is sound.
            nearest = np.abs(copies.ids - vouched_id).argmin()
            breaks += np.arange(len(breaks)) != copies.file[nearest]
        self.breaks = breaks[self.copies.file]  # how often its file's ids fail to rise by one
        self.is_kept = np.ones(len(starts), bool)
        self.expected: list[tuple[int, int]] = []

    def has_rival(self, among: Any) -> Any:
        """Return which versions have the id of one of these others."""
        ids = self.copies.ids
        counts = np.diff(np.searchsorted(ids[among], [ids, ids + 1]), axis=0)[0]
        return counts > among

    def refuse(self, is_refused: Any) -> None:
        """An id that came in its turn is sound, so a gap remains if no other copy has it."""
        self.is_kept &= ~is_refused
        noted = self.copies.take(is_refused & self.is_in_turn & ~self.is_in_run)
        self.expected += zip(noted.ids.tolist(), noted.receipts.tolist(), strict=True)

    def by_time(self, among: Any) -> Any:
        places = np.flatnonzero(among)
        return places[np.argsort(self.copies.events[places], kind="stable")]
