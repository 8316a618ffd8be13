"""The gaps of recordings that the ids of their trades alone do not show."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from statistics import median_low

from ..._merge.copies import MARGIN_NS
from ..._merge.wild_ids import FAR_JUMP
from ..vendors.vendor_trades import GapRow
from .crypto_lines import File, Heartbeat
from .crypto_merge import Conflict, Numbering
from .numbered_trades import Mark


def name_of(channel: str, index: int) -> str:
    """Each numbering after a channel's first is stored as a channel of its own."""
    return f"{channel}/{index + 1}" if index else channel


def _is_credible(beat: Heartbeat, numbering: Numbering) -> bool:
    """A heartbeat names no trade that comes after it, and leaves out none that came before."""
    if beat.last_id > numbering.last_id:
        is_near = beat.last_id - numbering.last_id <= FAR_JUMP
        return is_near and beat.ts_event >= numbering.end_ns
    return beat.last_id >= numbering.first_id or beat.ts_event <= numbering.start_ns


def usual_id(beats: list[Heartbeat]) -> int | None:
    return median_low(beat.last_id for beat in beats) if beats else None


def find_marks(
    name: tuple[str, str], beats: list[Heartbeat], numberings: list[Numbering]
) -> Iterator[tuple[Mark, int]]:
    """Yield the ids that heartbeats vouch for, each with its time of receipt."""
    (channel, symbol), starts_ns = name, [each.start_ns for each in numberings]
    vouched_id = usual_id(beats) or 0
    for beat in beats:
        index = max(bisect_right(starts_ns, beat.ts_event) - 1, 0)
        is_near = abs(beat.last_id - vouched_id) <= FAR_JUMP
        if _is_credible(beat, numberings[index]) if numberings else is_near:
            yield Mark(name_of(channel, index), symbol, beat.last_id), beat.ts_recv


def _join(conflicts: list[Conflict]) -> list[Conflict]:
    """Make one conflict of those whose ids touch or overlap."""
    joined: list[Conflict] = []
    for each in sorted(conflicts):
        if joined and each.first <= joined[-1].last + 1:
            old = joined.pop()
            times = min(old.start_ns, each.start_ns), max(old.end_ns, each.end_ns)
            joined.append(Conflict(old.first, max(old.last, each.last), *times))
        else:
            joined.append(each)
    return joined


def conflicts_and_restarts(name: tuple[str, str], numberings: list[Numbering]) -> Iterator[GapRow]:
    channel, symbol = name
    for index, numbering in enumerate(numberings):
        for first, last, start_ns, end_ns in _join(numbering.conflicts):
            span = name_of(channel, index), first, last
            yield GapRow(*span, "conflict", [symbol], None, start_ns, end_ns)
    for index, (old, new) in enumerate(pairwise(numberings)):
        times = min(old.end_ns, new.start_ns), new.start_ns
        yield GapRow(
            name_of(channel, index), old.last_id + 1, None, "restart", [symbol], None, *times
        )


def _is_covered(time_ns: int, others: list[tuple[File, list[int]]]) -> bool:
    """Return True if another recording was running, with no break of its own, at this time."""
    return any(
        other.start_ns <= time_ns <= other.end_ns + MARGIN_NS
        and bisect_left(breaks, time_ns - MARGIN_NS) == bisect_right(breaks, time_ns + MARGIN_NS)
        for other, breaks in others
    )


def _cut_off(files: list[tuple[File, list[int]]], heard_ns: int) -> tuple[int, str] | None:
    for file, times_ns in files:
        others = [each for each in files if each[0] is not file]
        for time_ns, reason in file.breaks[bisect_right(times_ns, heard_ns) :]:
            if not _is_covered(time_ns, others):
                return time_ns, reason
    cut_ns = max((file.end_ns for file, _ in files if file.is_cut), default=None)
    whole_ns = max((file.end_ns for file, _ in files if not file.is_cut), default=0)
    return None if cut_ns is None or cut_ns <= whole_ns + MARGIN_NS else (cut_ns, "cut")


def find_cut_offs(files: list[File]) -> dict[str, tuple[int, str]]:
    """For each channel that may have lost trades after its last, return the time and the reason."""
    by_channel: dict[str, list[tuple[File, list[int]]]] = {}
    for file in files:
        file.breaks.sort()
        times_ns = [time_ns for time_ns, _ in file.breaks]
        for channel in file.heard_ns:
            by_channel.setdefault(channel, []).append((file, times_ns))
    return {
        channel: cut_off
        for channel, own in by_channel.items()
        if (cut_off := _cut_off(own, max(file.heard_ns[channel] for file, _ in own)))
    }
