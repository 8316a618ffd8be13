"""Merges the copies of one channel's trades from several recordings, as a live stream would.

Within one numbering, ids and times rise together, and each recording has its ids in order. A copy
that breaks those rules is damaged, or is left over from an older numbering. Copies that differ
under one id, with nothing to show which is right, are a conflict.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._trades.copies import MARGIN_NS, WILD_TIME_NS
from .._trades.strays import LONGEST_STEP
from .._trades.wild_ids import FAR_JUMP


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


class Conflict(NamedTuple):
    """Ids whose copies disagree, and the span of time in which their true trades lie."""

    first: int
    last: int
    start_ns: int
    end_ns: int


@dataclass
class Numbering:
    """`rows` has one copy for each id."""

    rows: Any
    first_id: int
    last_id: int
    start_ns: int
    end_ns: int
    conflicts: list[Conflict] = field(default_factory=list)


@dataclass
class Merged:
    numberings: list[Numbering]
    duplicates: int
    refused: int
    expected: list[tuple[int, int]]  # the ids and receipts of trades that were refused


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


def _by_contents(copies: Copies, places: Any) -> tuple[Any, Any]:
    """Return these places with equal contents together, and which is the first of its kind."""
    columns = copies.events, copies.side, copies.size, copies.price
    places = places[np.lexsort([column[places] for column in columns])]
    return places, np.r_[True, ~_equal_neighbours(copies.take(places))]


class _Versions:
    """The distinct trades among the copies, each as its earliest copy."""

    def __init__(self, copies: Copies) -> None:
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
        self.breaks = breaks[self.copies.file]  # how often its file's ids fail to rise by one
        self.is_kept = np.ones(len(starts), bool)
        self.is_disputed = np.zeros(len(starts), bool)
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


def _drop_early_times(versions: _Versions) -> None:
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
    is_leading = is_old & (high == 0)
    restarts = (np.diff(others.ids) < 0) & (np.diff(others.events) > MARGIN_NS)
    first_ids = others.ids[: np.r_[restarts, True].argmax() + 1]
    leads_up = (others.ids[0] - copies.ids <= is_leading.sum() + 1) & ~np.isin(
        copies.ids, first_ids
    )
    return fits & (~is_leading | leads_up)


def _drop_old_times(versions: _Versions) -> None:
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


def _drop_misnumbered(versions: _Versions) -> None:
    """Drop a copy if a sounder recording has the same trade under another id."""
    copies, places = versions.copies, np.flatnonzero(versions.is_kept)
    if copies.file.min() == copies.file.max() and versions.is_alone.all():
        return
    breaks = np.where(
        versions.is_alone, versions.breaks + len(copies.ids) * ~versions.is_in_turn, -1
    )
    places, is_first = _by_contents(copies, places)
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


class _Run(NamedTuple):
    """Consecutive ids, from place `start` up to `end` in order of time."""

    start: int
    end: int
    first: int
    last: int
    is_borne_out: bool


def _is_loose(before: _Run | None, run: _Run, after: _Run | None) -> bool:
    """Return True if the run has no place between its neighbours."""
    if before and after:
        if before.last < run.first and run.last < after.first:
            return False
        if 0 <= after.first - before.last - 1 <= run.end - run.start:
            return True  # the ids go on as if it had not been there
        is_next = 0 < run.first - before.last <= LONGEST_STEP
        leads_on = 0 < after.first - run.last <= LONGEST_STEP and after.first <= before.last
        return not (run.is_borne_out or is_next or leads_on)
    if run.is_borne_out:
        return False
    if before:
        return not (0 < run.first - before.last <= FAR_JUMP or run.first <= 1 < before.last)
    return after is not None and not -1 < after.first - run.last <= FAR_JUMP


def _starts_again(versions: _Versions, last: int, first: int) -> bool:
    """Return True if a new numbering begins between the versions at these two places."""
    copies = versions.copies
    fall, pause_ns = (
        copies.ids[last] - copies.ids[first],
        copies.events[first] - copies.events[last],
    )
    if fall == 0:
        # One recording has two trades under this id, and not one trade at two times.
        is_alone = versions.is_alone[last] and versions.is_alone[first]
        is_in_one = not is_alone or copies.file[last] == copies.file[first]
        differs = any(column[last] != column[first] for column in (copies.price, copies.size))
        return bool(is_in_one and differs and pause_ns > MARGIN_NS)
    is_far = pause_ns > MARGIN_NS or fall > LONGEST_STEP
    return bool(fall > 0 and (is_far or (pause_ns > 0 and copies.ids[first] <= 1)))


def _split_numberings(versions: _Versions) -> tuple[list[Any], Any]:
    """Return the places of each numbering's versions, and those of the versions that fit none."""
    order = versions.by_time(versions.is_kept)
    ids = versions.copies.ids[order]
    starts = np.flatnonzero(np.r_[True, np.diff(ids) != 1])
    ends = np.r_[starts[1:], len(ids)]
    is_borne_out = (ends - starts > 1) | ~versions.is_alone[order[starts]]
    columns = starts, ends, ids[starts], ids[ends - 1], is_borne_out
    runs = list(map(_Run, *(column.tolist() for column in columns)))
    numberings: list[list[Any]] = []
    loose, before = [order[:0]], None
    for run, after in zip(runs, [*runs[1:], None], strict=True):
        if _is_loose(before, run, after):
            loose.append(order[run.start : run.end])
            continue
        if before is None or _starts_again(versions, order[before.end - 1], order[run.start]):
            numberings.append([])
        numberings[-1].append(order[run.start : run.end])
        before = run
    return list(map(np.concatenate, numberings)), np.concatenate(loose)


def _place_loose(versions: _Versions, numberings: list[Any], loose: Any) -> list[Any]:
    """Keep a loose version if its id came in its turn, or if another version disputes that id."""
    copies = versions.copies
    starts_ns = copies.events[[each[0] for each in numberings]]
    homes = np.maximum(np.searchsorted(starts_ns, copies.events[loose], "right") - 1, 0)
    bounds = np.searchsorted(homes, np.arange(len(numberings) + 1))
    placed = []
    for index, places in enumerate(numberings):
        own, sound = loose[bounds[index] : bounds[index + 1]], copies.ids[places]
        ids = copies.ids[own]
        is_near = (ids >= sound.min() - len(own)) & (ids - len(own) <= sound.max())
        is_kept = np.isin(ids, sound) | (is_near & versions.is_in_turn[own])
        versions.is_kept[own[~is_kept]] = False
        if len(tail := own[~is_kept & (copies.events[own] > copies.events[places[-1]])]):
            versions.expected.append((int(sound[-1]) + 1, int(copies.receipts[tail[0]])))
        placed.append(np.r_[places, own[is_kept]])
    return placed


def _dispute_twins(versions: _Versions) -> None:
    """Equal trades under two ids, each in its own recording, may be one with a damaged id."""
    places = np.flatnonzero(versions.is_kept & versions.is_alone)
    if not len(places) or versions.is_alone.all():  # recordings that never overlap are no copies
        return
    places, is_first = _by_contents(versions.copies, places)
    files, starts = versions.copies.file[places], np.flatnonzero(is_first)
    is_split = np.minimum.reduceat(files, starts) != np.maximum.reduceat(files, starts)
    versions.is_disputed[places] = is_split[np.cumsum(is_first) - 1]


def _up_to_neighbours(near: Copies, number: int) -> Conflict:
    """If this id is false, so are the times that it gives to the holes on either side of it."""
    first, last = min(near.ids[0] + 1, number), max(near.ids[-1] - 1, number)
    return Conflict(*map(int, (first, last, near.events.min(), near.events.max())))


def _to_numbering(versions: _Versions, places: Any) -> Numbering:
    """Of the versions under one id, keep the one with the most to be said for it."""
    copies = versions.copies
    columns = copies.receipts, ~versions.is_in_turn, versions.is_alone, copies.ids
    places = places[np.lexsort([column[places] for column in columns])]
    own = copies.take(places)
    starts = np.flatnonzero(np.r_[True, np.diff(own.ids) != 0])
    has_rival = np.diff(np.r_[starts, len(own.ids)]) > 1
    spans = (each.reduceat(own.events, starts)[has_rival] for each in (np.minimum, np.maximum))
    disputed = own.ids[starts][has_rival].tolist()
    conflicts = list(map(Conflict, disputed, disputed, *(each.tolist() for each in spans)))
    twins = np.flatnonzero(versions.is_disputed[places[starts]]).tolist()
    conflicts += (
        _up_to_neighbours(own.take(starts[max(at - 1, 0) : at + 2]), own.ids[starts[at]])
        for at in twins
    )
    first_id, last_id = own.ids[starts[[0, -1]]].tolist()
    start_ns, end_ns = own.events[starts[[0, -1]]].tolist()
    return Numbering(own.row[starts], first_id, last_id, start_ns, end_ns, conflicts)


def merge_copies(copies: Copies) -> Merged:
    """There must be at least one copy."""
    versions = _Versions(copies)
    _drop_early_times(versions)
    _drop_old_times(versions)
    _drop_misnumbered(versions)
    numberings, loose = _split_numberings(versions)
    placed = _place_loose(versions, numberings, loose)
    _dispute_twins(versions)
    return Merged(
        [_to_numbering(versions, places) for places in placed],
        duplicates=len(copies.ids) - len(versions.is_kept),
        refused=int((~versions.is_kept).sum()),
        expected=versions.expected,
    )
