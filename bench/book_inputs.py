"""Packets for a handler that keeps books, laid out for bench/native/public/books.c."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from . import itch_day
from .playings import PAYLOAD_AT, UDP_LENGTH_AT, at_every_byte
from .replays import whole_lines

CME_CAPTURE = Path("../shared/captures/cme/ch310-20190829-A.pcap.xz")
PACKET = np.dtype([("ts_recv", "i8"), ("start", "u4"), ("length", "u2"), ("line", "u2")])
ITCH_OPEN_NS = 1_580_394_600 * 10**9

Arrival = tuple[int, int, bytes]  # the time, the line and the payload


def _save(path: Path, arrivals: Iterable[Arrival]) -> Path:
    times, lines, payloads = zip(*sorted(arrivals), strict=True)
    packets = np.zeros(len(times), PACKET)
    packets["ts_recv"], packets["line"] = times, lines
    packets["length"] = lengths = np.array(list(map(len, payloads)))
    packets["start"] = np.cumsum(lengths) - lengths
    np.savez(path, packets=packets, bytes=np.frombuffer(b"".join(payloads), np.uint8))
    return path


def _played_twice(capture_of_a: Path) -> Iterator[Arrival]:
    for index, line in enumerate(whole_lines(capture_of_a)):
        for playing in range(2):
            data, times = line.play(playing), line.times_ns + playing * line.period_ns
            # The frames end with a trailer, so only UDP's own length says where a payload ends.
            sizes = at_every_byte(data, ">u2")[line.starts + UDP_LENGTH_AT] - 8
            for time_ns, start, size in zip(times, line.starts + PAYLOAD_AT, sizes, strict=True):
                yield int(time_ns), index, data[start : start + size].tobytes()


def cme_lines(folder: Path, line_a: Path) -> Path:
    """Both lines of a real capture, in the order in which they were captured, twice over."""
    path = folder / f"{line_a.name}.npz"
    return path if path.exists() else _save(path, _played_twice(line_a))


def itch_lines(day: Path, lines: int = 1) -> Path:
    """The day in MoldUDP64 packets, on each line."""
    arrivals = (
        (ITCH_OPEN_NS + itch_day.STEP_NS * int.from_bytes(packet[10:18]) + line, line, packet)
        for packet in itch_day.as_packets(day.read_bytes())
        for line in range(lines)
    )
    path = day.with_name(f"{lines} lines.npz")
    return path if path.exists() else _save(path, arrivals)
