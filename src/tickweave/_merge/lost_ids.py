"""The ids that have been reported missing, and that a late trade may still fill."""

from array import array
from bisect import bisect_right

from .sequences import MOST_LOST_RANGES


class LostIds:
    __slots__ = ("_bounds",)

    def __init__(self) -> None:
        self._bounds = array("q")  # rising: each run's first id, and then the id after its last

    def __contains__(self, number: int) -> bool:
        return bisect_right(self._bounds, number) % 2 == 1

    def start_of_range_before(self, number: int) -> int:
        """Return the first of the lost ids just below this one, or this one if there are none."""
        index = bisect_right(self._bounds, number - 1)
        return self._bounds[index - 1] if index % 2 else number

    def add(self, first: int, end: int) -> None:
        self._bounds.extend((first, end))
        del self._bounds[: -2 * MOST_LOST_RANGES]

    def remove(self, number: int) -> None:
        index = bisect_right(self._bounds, number) - 1
        first, end = self._bounds[index : index + 2]
        before = [first, number] if first < number else []
        after = [number + 1, end] if number + 1 < end else []
        self._bounds[index : index + 2] = array("q", before + after)
        del self._bounds[: -2 * MOST_LOST_RANGES]

    def drop_from(self, number: int) -> None:
        """The number is one of the lost ids."""
        self.remove(number)
        del self._bounds[bisect_right(self._bounds, number) :]
