"""A numbering's first trades, which no earlier id or time can vouch for.

A whole region brings them with consecutive ids and rising times. If one region has done so and
another has not, or not for as long, the orderly region is believed wherever the two differ.
"""

from collections.abc import Iterator

from .copies import TradeCopy
from .wild_ids import Held, are_twins, leads_to_confirmed


class Opening:
    __slots__ = ("_by_digest", "_erratic", "_runs")

    def __init__(self) -> None:
        self._runs: dict[int, list[TradeCopy]] = {}  # by region, for as long as it is orderly
        self._erratic = 0  # a bit for each region that is not
        self._by_digest: dict[int, TradeCopy] = {}

    def note(self, copy: TradeCopy) -> None:
        if copy.regions & self._erratic:
            return
        run = self._runs.setdefault(copy.region, [])
        if run and (copy.number != run[-1].number + 1 or copy.is_before(run[-1].ts_event)):
            self._erratic |= copy.regions
            del self._runs[copy.region]
        else:
            run.append(copy)

    def has_twin(self, copy: TradeCopy) -> bool:
        """Return True if the region that `corrections` believes has this trade under another id."""
        return are_twins(copy, self._by_digest.get(copy.digest, copy))

    def corrections(self, held: Held) -> Iterator[tuple[TradeCopy | None, TradeCopy | None]]:
        """Yield each held copy that is not to be believed, and the copy to hold in its place."""
        *shorter, run = sorted(self._runs.values(), key=len) or [[]]
        if not run or (shorter and len(shorter[-1]) == len(run)):
            return
        self._by_digest = {copy.digest: copy for copy in run}
        for copy in run:
            first = held.get(copy.number)
            if not first or (first.is_alone and not first.agrees(copy)):
                yield first, copy
        for copy in [held[number] for number in sorted(held)]:
            # The caller has removed the copy before this one by now, unless that copy is sound.
            carries_on = copy.follows and copy.number - 1 in held
            is_twin = self.has_twin(copy) and not (carries_on or leads_to_confirmed(held, copy))
            if copy.number < run[0].number:
                is_false = is_twin or copy.is_after(run[0].ts_event)
            else:
                is_erratic = bool(copy.regions & self._erratic)
                is_false = is_twin and is_erratic and copy.number > run[-1].number
            if copy.is_alone and is_false:
                yield copy, None
