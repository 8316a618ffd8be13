"""Joins ranges of ids that touch or overlap, so that the holes between them can be listed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]


class Joined(NamedTuple):
    """`order` sorts the given ranges, and each joined range begins at one of `starts` in it."""

    first: Ids
    last: Ids
    order: Ids
    starts: Ids
    overlaps: NDArray[np.bool_]  # in that order: which ranges repeat an id of an earlier one


def join_ranges(first: Ids, last: Ids, spaces: Ids | None = None) -> Joined:
    """There must be at least one range. Ranges in different sequence spaces are never joined."""
    spaces = np.zeros_like(first) if spaces is None else spaces
    order = np.lexsort((first, spaces))
    first, last, spaces = first[order], last[order], spaces[order]
    # This is a running maximum of `last` that starts afresh in each space, taken over ranks.
    by_last = np.lexsort((last, spaces))
    ranks = np.empty_like(by_last)
    ranks[by_last] = np.arange(len(last))
    reach = last[by_last[np.maximum.accumulate(ranks)]]
    same_space = spaces[1:] == spaces[:-1]
    overlaps = np.append(False, same_space & (first[1:] <= reach[:-1]))
    starts = np.flatnonzero(np.append(True, ~same_space | (first[1:] - 1 > reach[:-1])))
    return Joined(first[starts], np.maximum.reduceat(last, starts), order, starts, overlaps)
