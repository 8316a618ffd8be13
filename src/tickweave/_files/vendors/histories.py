"""Follows each of many keys through a stream of blocks, with no loop over the rows."""

from typing import Any

import numpy as np


class Histories:
    """One block's rows, grouped by their keys, which are small numbers.

    Each method takes `carried`, which holds every key's value from the earlier blocks, and brings
    it up to date for the next.
    """

    def __init__(self, keys: Any) -> None:
        is_small = len(keys) and keys.max() <= np.iinfo(np.uint16).max  # these sort much faster
        self._order = np.argsort(keys.astype(np.uint16) if is_small else keys, kind="stable")
        ordered = keys[self._order].astype(np.int64)
        self._firsts = np.flatnonzero(np.diff(ordered, prepend=-1))
        self._lasts = np.flatnonzero(np.diff(ordered, append=-1))
        self._keys = ordered[self._firsts]
        self._before = np.empty_like(self._order)
        self._before[self._order] = np.roll(self._order, 1)

    def previous(self, values: Any, carried: Any) -> Any:
        """Return, for each row, the value in the previous row of its key."""
        result = values.take(self._before, axis=0)
        result[self._order[self._firsts]] = carried[self._keys]
        carried[self._keys] = values[self._order[self._lasts]]
        return result

    def latest(self, is_set: Any, values: Any, carried: Any) -> Any:
        """Return, for each row, the value in its key's latest row in which `is_set` is true."""
        is_set, values = is_set[self._order], values[self._order]
        firsts = self._firsts
        values[firsts] = np.where(is_set[firsts], values[firsts], carried[self._keys])
        is_set[firsts] = True
        values = values[np.maximum.accumulate(np.where(is_set, np.arange(len(values)), 0))]
        carried[self._keys] = values[self._lasts]
        result = np.empty_like(values)
        result[self._order] = values
        return result
