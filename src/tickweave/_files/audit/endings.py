"""Decides whether a channel's input breaks off, so that more was sent than the captures show."""

from typing import NamedTuple

from ..._io.inputs import Input
from .capture_warnings import Findings


class _End(NamedTuple):
    """How one line ends."""

    last_ns: int  # of its last sound packet
    is_level: bool  # with the channel's last number
    is_heartbeat: bool
    damaged_ns: int  # when a damaged datagram followed, or 0
    is_in_cut_file: bool


def _end_of(line: Findings, following: int, flows: list[Findings], sources: list[Input]) -> _End:
    last_ns, flow, last_next, highest_next, is_heartbeat = max(line["ends"])
    is_cut = sources[flows[flow]["input"]].was_cut
    is_level = following in (last_next, highest_next)
    return _End(last_ns, is_level, is_heartbeat, flows[flow]["damaged_ns"], is_cut)


def is_cut(channel: Findings, flows: list[Findings], sources: list[Input]) -> bool:
    """Return True if a line ends in a cut or in damage, and no sound line covers for it."""
    ends = [_end_of(line, channel["last"] + 1, flows, sources) for line in channel["lines"]]
    broken = [end for end in ends if end.damaged_ns or end.is_in_cut_file]
    sound = [end for end in ends if end.is_level and end not in broken]
    return any(
        not any(
            not end.is_level or other.is_heartbeat or other.last_ns >= end.damaged_ns
            for other in sound
        )
        for end in broken
    )
