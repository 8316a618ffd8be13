"""Finds the versions of a recorded trade whose time or id the other copies contradict."""

from typing import Any

import numpy as np

from ..._merge.copies import MARGIN_NS, WILD_TIME_NS
from .crypto_versions import Copies, Versions, by_contents

# For the place of each version, the lowest and the highest id under which its contents came.
Twins = dict[int, tuple[int, int]]


def drop_early_times(versions: Versions) -> None:
    """Drop copies that are dated after their receipt, beyond the usual skew of the clocks."""
    ahead = versions.copies.events - versions.copies.receipts
    excess = ahead - max(int(np.sort(ahead)[(len(ahead) - 1) // 2]), 0)
    if (is_ahead := versions.is_alone & (excess > MARGIN_NS)).any():
        is_wild = (excess > WILD_TIME_NS) & ~versions.is_in_run
        versions.refuse(is_ahead & (is_wild | versions.has_rival(~is_ahead)))


def _fits(copies: Copies, is_old: Any, others: Copies, margin_ns: int) -> Any:
    """Return which ids lie between those of the others that are this far before and after them."""
    low, high = (np.searchsorted(others.events, copies.events + n) for n in (-margin_ns, margin_ns))
    below, above = np.r_[-1, others.ids][low], np.r_[others.ids, 2**63 - 1][high]
    # Between two numberings, an id may carry on from the one or lead up to the other.
    steps = copies.ids - below, above - copies.ids
    is_near = np.logical_or(*((each > 0) & (each <= is_old.sum() + 1) for each in steps))
    fits = np.where(above <= below, is_near, (copies.ids > below) & (copies.ids < above))
    # Before all the others, only ids that lead up to those of their first numbering belong to it.
    is_leading = is_old & (low == 0)
    restarts = (np.diff(others.ids) < 0) & (np.diff(others.events) > MARGIN_NS)
    first_ids = others.ids[: np.r_[restarts, True].argmax() + 1]
    leads_up = others.ids[0] - copies.ids <= is_leading.sum() + 1
    leads_up &= (high > 0) | ~np.isin(copies.ids, first_ids)
    return fits & (~is_leading | leads_up)


def drop_old_times(versions: Versions) -> None:
    """Drop copies that came far later than the rest, unless their ids fit in at their times."""
    copies, kept = versions.copies, versions.is_kept
    delays = copies.receipts - copies.events
    usual_ns = max(int(np.sort(delays[kept])[(kept.sum() - 1) // 10]), 0)
    is_old = kept & versions.is_alone & (delays > usual_ns + WILD_TIME_NS)
    if not is_old.any():
        return
    others = copies.take(versions.by_time(kept & ~is_old))
    # Ids and times disagree a little, but a margin may also reach into another numbering.
    fits = _fits(copies, is_old, others, MARGIN_NS) | _fits(copies, is_old, others, 0)
    versions.refuse(is_old & ~fits)


def drop_misnumbered(versions: Versions) -> None:
    """Drop a copy if a sounder recording has the same trade under another id."""
    copies, places = versions.copies, np.flatnonzero(versions.is_kept)
    if copies.file.min() == copies.file.max() and versions.is_alone.all():
        return
    breaks = np.where(
        versions.is_alone, versions.breaks + len(copies.ids) * ~versions.is_in_turn, -1
    )
    places, is_first = by_contents(copies, places)
    fewest = np.minimum.reduceat(breaks[places], np.flatnonzero(is_first))
    is_twin = np.zeros(len(copies.ids), bool)
    is_twin[places] = breaks[places] > fewest[np.cumsum(is_first) - 1]
    # Equal trades are common, so one that fills a hole among the others is kept.
    others = versions.is_kept & ~is_twin
    sound = copies.take(versions.by_time(others))
    low, high = (np.searchsorted(sound.events, copies.events, side) for side in ("left", "right"))
    reach = int(is_twin.sum()) + 1
    fills = np.where(low, copies.ids > sound.ids[low - 1], sound.ids[0] - copies.ids < reach)
    is_last, after = high == len(sound.ids), sound.ids[np.minimum(high, len(sound.ids) - 1)]
    fills &= np.where(is_last, copies.ids - after < reach, copies.ids < after)
    is_outside = (copies.ids < sound.ids.min()) | (copies.ids > sound.ids.max())
    fills &= ~is_outside | versions.is_in_turn
    versions.is_kept &= ~is_twin | (fills & ~versions.has_rival(others))


def find_twins(versions: Versions) -> Twins:
    """Equal trades under two ids, each in its own recording, may be one with a damaged id."""
    copies, places = versions.copies, np.flatnonzero(versions.is_kept & versions.is_alone)
    # One recording may simply carry on from another, between two equal trades.
    if not len(places) or (versions.is_alone.all() and (np.diff(copies.ids) == 1).all()):
        return {}
    places, is_first = by_contents(copies, places)
    starts, groups = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    files, ids = (
        [each.reduceat(column[places], starts)[groups] for each in (np.minimum, np.maximum)]
        for column in (copies.file, copies.ids)
    )
    found = np.flatnonzero(files[0] != files[1]).tolist()
    return {int(places[at]): (int(ids[0][at]), int(ids[1][at])) for at in found}


def find_retimed(versions: Versions) -> Any:
    """Return which versions are another recording's trade, with a later time."""
    places = np.flatnonzero(versions.is_kept & versions.is_alone)
    own, is_retimed = versions.copies.take(places), np.zeros(len(versions.is_kept), bool)
    is_same = np.diff(own.file) != 0
    for column in own.ids, own.price, own.size, own.side:
        is_same &= column[1:] == column[:-1]
    is_retimed[places[1:]] = is_same
    return is_retimed
