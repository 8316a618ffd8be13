"""Finds which values lie within any of some ranges."""

from collections.abc import Iterable
from typing import Any

import numpy as np


class Ranges:
    """Pairs of a first and a last integer, both included. The pairs may overlap."""

    def __init__(self, pairs: Iterable[tuple[int, int]]) -> None:
        self._firsts, self._lasts = np.sort(np.array(list(pairs), np.int64).reshape(-1, 2), 0).T

    def hold(self, values: Any) -> Any:
        """A value is held if more ranges have begun by it than have ended before it."""
        return np.searchsorted(self._firsts, values, "right") > np.searchsorted(self._lasts, values)
