"""A real CME channel, played again and again, in which no instrument ever misses an update."""

import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .playings import (
    CHECKSUM_AT,
    FRAME_AT,
    MDP3,
    PAYLOAD_AT,
    Bytes,
    Line,
    at_every_byte,
    real_lines,
)

# By CME's template: where each entry has its SecurityID, which its RptSeq follows.
NUMBERED_AT = {37: 4, 46: 12, 48: 12, 49: 12, 50: 24, 51: 8}


def _messages(line: Line, data: bytes) -> Iterator[int]:
    for start, length in zip(line.starts.tolist(), line.lengths.tolist(), strict=True):
        at = start + PAYLOAD_AT + 12
        while at < start + FRAME_AT + length:
            yield at
            at += struct.unpack_from("<H", data, at)[0]


def _numbered_entries(data: bytes, messages: list[int]) -> Iterator[int]:
    """Yield the place of each SecurityID that an RptSeq follows."""
    for at in messages:
        root, template = struct.unpack_from("<2H", data, at + 2)
        if template in NUMBERED_AT:
            length, count = struct.unpack_from("<HB", data, at + 10 + root)
            first = at + 13 + root + NUMBERED_AT[template]
            yield from range(first, first + count * length, length)


class WholeLine(Line):
    """Packets and each instrument's updates are numbered from 1, so the books are whole.

    Its datagrams have no UDP checksum.
    """

    def __init__(self, line: Line) -> None:
        data = line.play(0)
        messages = list(_messages(line, original := data.tobytes()))
        entries = np.array(list(_numbered_entries(original, messages)))
        words, updates = at_every_byte(data, "<u4"), Counter[int]()
        instruments = words[entries].tolist()
        for at, instrument in zip(entries.tolist(), instruments, strict=True):
            updates[instrument] += 1
            words[at + 4] = updates[instrument]
        words[line.starts + PAYLOAD_AT] = np.arange(len(line.starts)) + 1
        at_every_byte(data, "<u2")[line.starts + CHECKSUM_AT] = 0
        super().__init__(MDP3, data.tobytes())
        self.message_count, self._rpt_seqs = len(messages), entries + 4
        self._updates = np.array([updates[each] for each in instruments], "u4")

    def play(self, playing: int) -> Bytes:
        data = super().play(playing)
        at_every_byte(data, "<u4")[self._rpt_seqs] += playing * self._updates
        return data


def whole_lines(capture_of_a: Path) -> list[WholeLine]:
    return [WholeLine(line) for line in real_lines(capture_of_a)]


def write_lines(folder: Path, capture_of_a: Path, playings: int) -> tuple[list[Path], int]:
    """Return the files of both lines, and the number of messages that each holds."""
    paths, lines = [folder / f"{playings}-{line}.pcap" for line in "AB"], whole_lines(capture_of_a)
    for path, line in zip(paths, lines, strict=True):
        line.write(path, playings)
    return paths, playings * lines[0].message_count
