"""Tells which of the copies that wait behind a hole have ids that cannot be believed.

Within one numbering, ids and times rise together, and each region brings ids in order. A damaged
id breaks one of those rules, or carries the contents of a trade that its region then lacks.
"""

from collections.abc import Callable
from itertools import pairwise

from .copies import MARGIN_NS, WILD_TIME_NS, TradeCopy

FAR_JUMP = 65_536  # an id further than this beyond the others needs a second copy to bear it out

Held = dict[int, TradeCopy]


def successor(held: Held, copy: TradeCopy) -> TradeCopy | None:
    """Return the copy with the next id, if one of the same regions brought it."""
    following = held.get(copy.number + 1)
    return following if following and following.regions & copy.regions else None


def is_borne_out(held: Held, copy: TradeCopy) -> bool:
    return not copy.is_alone or copy.number + 1 in held or copy.number - 1 in held


def are_twins(one: TradeCopy, other: TradeCopy) -> bool:
    """Return True if different regions have brought what looks like one trade under two ids."""
    return not one.regions & other.regions and one.agrees(other)


def _is_false_start(held: Held, lowest: TradeCopy, second: TradeCopy, latest: TradeCopy) -> bool:
    if not lowest.is_alone:
        return False
    if lowest.delay_ns > WILD_TIME_NS > latest.delay_ns and latest.regions & ~lowest.regions:
        return True
    if successor(held, lowest):
        return False
    is_far = second.number - lowest.number > FAR_JUMP
    is_out_of_turn = bool(lowest.regions & second.regions) and lowest.is_after(second.ts_event)
    return is_borne_out(held, second) and (is_far or is_out_of_turn)


def false_starts(held: Held) -> list[TradeCopy]:
    """Return the copies below the first id that a new numbering should start at.

    They are damaged, or a region that is far behind the others has brought them.
    """
    rising = [held[number] for number in sorted(held)]
    latest = min(rising, key=lambda copy: copy.delay_ns)
    by_digest = {each.digest: each for each in rising if not each.is_alone or each.follows}
    by_digest |= {each.digest: each for each in rising if successor(held, each)}
    for place, (lowest, second) in enumerate(pairwise(rising)):
        twin = by_digest.get(lowest.digest, lowest)
        is_twin = lowest.is_alone and are_twins(lowest, twin) and not successor(held, lowest)
        if not (is_twin or _is_false_start(held, lowest, second, latest)):
            return rising[:place]
    return rising[:-1]


def is_wild(
    held: Held, copy: TradeCopy, below: tuple[int, int], has_twin: Callable[[TradeCopy], bool]
) -> bool:
    """`below` is the highest credible id under this copy's, and the latest time up to that id."""
    (below_id, below_ns), following = below, successor(held, copy)
    is_far = copy.number - below_id > FAR_JUMP
    if has_twin(copy):
        # Equal trades are common, so an ordinary successor shows that this one is real.
        return is_far or following is None or has_twin(following)
    if copy.number == below_id + 1:
        return False
    is_overtaken = copy.is_before(below_ns)
    if following is None:
        return (is_far or is_overtaken) if copy.is_alone else (is_far and is_overtaken)
    return copy.is_alone and is_overtaken and (is_far or copy.ts_event < below_ns - MARGIN_NS)
