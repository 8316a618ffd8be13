"""The peer of `tickweave arbitrate`: merges CME lines by time, and counts unique packets and wins.

It is told the protocol and the pairing, and keeps no gaps, leads or conflicts.
"""

import heapq
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import dpkt


def read(line: int, path: str) -> Iterator[tuple[float, int, int]]:
    ethernet, unpack = dpkt.ethernet.Ethernet, struct.Struct("<I").unpack_from
    with Path(path).open("rb") as file:
        for stamp, frame in dpkt.pcap.Reader(file):
            yield stamp, line, unpack(ethernet(frame).data.data.data)[0]


def main(paths: list[str]) -> None:
    highest, wins = 0, [0] * len(paths)
    for _, line, number in heapq.merge(*(read(*each) for each in enumerate(paths))):
        if number > highest:
            highest = number
            wins[line] += 1
    print(sum(wins), *wins)


if __name__ == "__main__":
    main(sys.argv[1:])
