"""Finds the copies in a file of ticks at which a region's ids go down."""

import numpy as np
from numpy.typing import NDArray


class RegionOrder:
    def __init__(self) -> None:
        self._keys = self._last_ids = np.empty(0, np.int64)

    def find_falls(self, keys: NDArray[np.int64], ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return which ids are below the one before. A key names a region and a sequence space."""
        known = len(self._keys)
        keys, ids = np.concatenate([self._keys, keys]), np.concatenate([self._last_ids, ids])
        order = np.argsort(keys, kind="stable")
        keys, ids = keys[order], ids[order]
        is_same = keys[1:] == keys[:-1]
        falls = np.zeros(len(keys), bool)
        falls[order[1:]] = is_same & (ids[1:] < ids[:-1])
        is_last = np.append(~is_same, True)[: len(keys)]
        self._keys, self._last_ids = keys[is_last], ids[is_last]
        return falls[known:]
