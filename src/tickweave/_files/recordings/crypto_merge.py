"""Merges the copies of one channel's trades from several recordings, as a live stream would.

Within one numbering, ids and times rise together, and each recording has its ids in order. A copy
that breaks those rules is damaged, or is left over from an older numbering. Copies that differ
under one id, with nothing to show which is right, are a conflict.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._merge.copies import MARGIN_NS
from ..._merge.strays import LONGEST_STEP
from ..._merge.wild_ids import FAR_JUMP
from .crypto_damage import (
    Twins,
    drop_early_times,
    drop_misnumbered,
    drop_old_times,
    find_retimed,
    find_twins,
)
from .crypto_versions import Copies, Versions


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


def _starts_again(versions: Versions, last: int, first: int) -> bool:
    """Return True if a new numbering begins between the versions at these two places."""
    copies = versions.copies
    fall = copies.ids[last] - copies.ids[first]
    pause_ns = copies.events[first] - copies.events[last]
    if fall == 0:
        # One recording has two trades under this id, and not one trade at two times.
        is_alone = versions.is_alone[last] and versions.is_alone[first]
        is_in_one = not is_alone or copies.file[last] == copies.file[first]
        differs = any(column[last] != column[first] for column in (copies.price, copies.size))
        return bool(is_in_one and differs and pause_ns > MARGIN_NS)
    is_far = pause_ns > MARGIN_NS or fall > LONGEST_STEP
    return bool(fall > 0 and (is_far or (pause_ns > 0 and copies.ids[first] <= 1)))


def _split_numberings(versions: Versions) -> tuple[list[Any], Any]:
    """Return the places of each numbering's versions, and those of the versions that fit none."""
    is_retimed = find_retimed(versions)
    order = versions.by_time(versions.is_kept & ~is_retimed)
    ids = versions.copies.ids[order]
    starts = np.flatnonzero(np.r_[True, np.diff(ids) != 1])
    ends = np.r_[starts[1:], len(ids)]
    is_borne_out = (ends - starts > 1) | ~versions.is_alone[order[starts]]
    columns = starts, ends, ids[starts], ids[ends - 1], is_borne_out
    runs = list(map(_Run, *(column.tolist() for column in columns)))
    numberings: list[list[Any]] = []
    loose, before = [np.flatnonzero(is_retimed)], None
    for run, after in zip(runs, [*runs[1:], None], strict=True):
        places = order[run.start : run.end]
        is_new = before is None or _starts_again(versions, order[before.end - 1], places[0])
        # Low ids that two recordings have are a restart, even if the next ones fit the old ids.
        is_sure = is_new and run.first <= LONGEST_STEP and not versions.is_alone[places].all()
        if not is_sure and _is_loose(before, run, after):
            loose.append(places)
            continue
        if is_new:
            numberings.append([])
        numberings[-1].append(places)
        before = run
    is_loose = np.zeros(len(is_retimed), bool)
    is_loose[np.concatenate(loose)] = True
    return list(map(np.concatenate, numberings)), versions.by_time(is_loose)


def _place_loose(versions: Versions, numberings: list[Any], loose: Any) -> list[Any]:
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


def _twins_conflict(near: Copies, ids: tuple[int, int]) -> Conflict:
    """Either id may be false, and so may the times that it gives to the holes beside it."""
    first, last = min(near.ids[0] + 1, ids[0]), max(near.ids[-1] - 1, ids[1])
    return Conflict(*map(int, (first, last, near.events.min(), near.events.max())))


def _to_numbering(versions: Versions, places: Any, twins: Twins) -> Numbering:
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
    for at in np.flatnonzero(np.isin(places[starts], list(twins))).tolist():
        near = own.take(starts[max(at - 1, 0) : at + 2])
        conflicts.append(_twins_conflict(near, twins[places[starts[at]]]))
    first_id, last_id = own.ids[starts[[0, -1]]].tolist()
    start_ns, end_ns = own.events[starts[[0, -1]]].tolist()
    return Numbering(own.row[starts], first_id, last_id, start_ns, end_ns, conflicts)


def merge_copies(copies: Copies, vouched_id: int | None = None) -> Merged:
    """There must be at least one copy. `vouched_id` is a typical id in the venue's heartbeats."""
    versions = Versions(copies, vouched_id)
    drop_early_times(versions)
    drop_misnumbered(versions)
    drop_old_times(versions)
    twins = find_twins(versions)
    numberings, loose = _split_numberings(versions)
    placed = _place_loose(versions, numberings, loose)
    return Merged(
        [_to_numbering(versions, places, twins) for places in placed],
        duplicates=len(copies.ids) - len(versions.is_kept),
        refused=int((~versions.is_kept).sum()),
        expected=versions.expected,
    )
