"""Tells which of the copies that wait have ids that cannot be believed.

Within one numbering, ids and times rise together, and each region brings ids in order. A damaged
id breaks one of those rules, or carries the contents of a trade that its region then lacks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, takewhile
from operator import attrgetter

from .copies import MARGIN_NS, WILD_TIME_NS, TradeCopy

FAR_JUMP = 65_536  # an id further than this beyond the others needs a second copy to bear it out

Held = dict[int, TradeCopy]


def successor(held: Held, copy: TradeCopy) -> TradeCopy | None:
    """Return the copy with the next id, if one of the same regions brought it."""
    following = held.get(copy.number + 1)
    return following if following and following.regions & copy.regions else None


def leads_to_confirmed(held: Held, copy: TradeCopy) -> bool:
    """Return True if its region has also brought the next id, and another region agrees on that."""
    following = successor(held, copy)
    return following is not None and not following.is_alone


def are_twins(one: TradeCopy, other: TradeCopy) -> bool:
    """Return True if different regions have brought what looks like one trade under two ids."""
    return not one.regions & other.regions and one.agrees(other)


def _runs(held: Held) -> list[list[TradeCopy]]:
    """Return the copies in runs of consecutive ids, rising."""
    places = groupby(enumerate(sorted(held)), lambda each: each[1] - each[0])
    return [[held[number] for _, number in run] for _, run in places]


def _twins_among(copies: Iterable[TradeCopy], run: list[TradeCopy]) -> list[TradeCopy]:
    by_contents = defaultdict(list)
    for copy in run:
        by_contents[copy.digest].append(copy)
    return [
        copy for copy in copies if any(are_twins(copy, each) for each in by_contents[copy.digest])
    ]


def twins_of_first_run(held: Held) -> list[TradeCopy]:
    """If the lowest id is in doubt, return the copies that give its run's trades other ids."""
    run = _runs(held)[0] if held else []
    if not run or not run[0].is_alone or leads_to_confirmed(held, run[0]):
        return []
    own = list(takewhile(lambda each: each.regions == run[0].regions, run))
    return _twins_among(held.values(), own) if _twins_among(held.values(), run[:1]) else []


def refuted_by_heartbeat(held: Held, number: int, region: int) -> list[TradeCopy]:
    """Return the copies of a region whose own heartbeat bears out another region's ids for them."""
    runs = _runs(held)
    for run in runs:
        if run[-1].number == number and not run[-1].has(region):
            own = (c for each in runs if each is not run for c in each if c.regions == 1 << region)
            return _twins_among(own, run)
    return []


def _support(run: list[TradeCopy]) -> int:
    return sum(copy.regions.bit_count() for copy in run)


def _is_false_run(run: list[TradeCopy], best: list[TradeCopy], twins: Held) -> bool:
    """`best` is a run with more support and higher ids. `twins` has its copies by digest."""
    if not all(copy.is_alone for copy in run):
        return False
    if len(run) == 1 and best[0].number - run[0].number > FAR_JUMP:
        return True
    is_out_of_turn = run[0].is_after(best[0].ts_event)
    return is_out_of_turn or any(are_twins(copy, twins.get(copy.digest, copy)) for copy in run)


def _false_head(held: Held, run: list[TradeCopy]) -> list[TradeCopy]:
    """Return the damaged copies that happen to lie just below the true ids of this run."""
    confirmed = next((copy for copy in run if not copy.is_alone), run[0])
    if newer := list(takewhile(lambda each: each.is_after(confirmed.ts_event), run)):
        return newer
    is_twin = len(run) > 1 and are_twins(run[0], run[1]) and successor(held, run[1])
    return run[:1] * bool(is_twin and not successor(held, run[0]))


def left_over(held: Held) -> list[TradeCopy]:
    """Return the copies of an old numbering that lie above another region's present trades."""
    latest = min(held.values(), key=attrgetter("delay_ns"))
    return [
        copy
        for copy in held.values()
        if copy.is_alone
        and latest.regions & ~copy.regions
        and copy.number > latest.number
        and copy.delay_ns > max(latest.delay_ns, 0) + WILD_TIME_NS
    ]


def false_starts(held: Held) -> list[TradeCopy]:
    """Return the copies below the first id that a new numbering should start at.

    They are damaged, or a region that is far behind the others has brought them.
    """
    runs, latest = _runs(held), min(held.values(), key=attrgetter("delay_ns"))
    best, found = max(runs, key=_support), list[TradeCopy]()
    twins = {copy.digest: copy for copy in best}
    for run, above in zip(runs, [*runs[1:], []], strict=True):
        is_old = latest.delay_ns < WILD_TIME_NS and all(
            each.is_alone and each.delay_ns > WILD_TIME_NS and latest.regions & ~each.regions
            for each in run
        )
        is_false = run[0].number < best[0].number and (
            _is_false_run(run, best, twins) or (len(above) > 1 and _is_false_run(run, above, {}))
        )
        if not (is_old or is_false):
            return found + _false_head(held, run)
        found += run
    return found[:-1]


def is_wild(
    held: Held, copy: TradeCopy, below: tuple[int, int], has_twin: Callable[[TradeCopy], bool]
) -> bool:
    """`below` is the highest credible id under this copy's, and the latest time up to that id."""
    (below_id, below_ns), following = below, successor(held, copy)
    is_far = copy.number - below_id > FAR_JUMP
    # Equal trades are common, so a twin is no sign of damage if an ordinary trade follows it.
    if has_twin(copy) and (is_far or following is None or has_twin(following)):
        return True
    if copy.number == below_id + 1:
        return copy.is_alone and copy.is_behind(below_ns - WILD_TIME_NS)
    is_overtaken = copy.is_before(below_ns)
    if following is None:
        return (is_far or is_overtaken) if copy.is_alone else (is_far and is_overtaken)
    return copy.is_alone and is_overtaken and (is_far or copy.ts_event < below_ns - MARGIN_NS)


class Opening:
    """A numbering's first trades, which no earlier id or time can vouch for.

    A whole region brings them with consecutive ids and rising times. If one region has done so and
    another has not, or not for as long, the orderly region is believed wherever the two differ.
    """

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
