"""Two lines of a channel that are played again and again, with their numbers and times moved on."""

import lzma
import random
import struct
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .days import PCAP_HEADER, pcap_record
from .workload import START_NS

# Where each lies in a pcap record of an untagged IPv4 frame.
FRAME_AT, ADDRESS_AT, PORT_AT, UDP_LENGTH_AT, CHECKSUM_AT, PAYLOAD_AT = 16, 46, 52, 54, 56, 58

Bytes = NDArray[np.uint8]


class Protocol(NamedTuple):
    name: str
    number_at: int
    number_kind: str
    send_time_at: int | None


MDP3 = Protocol("mdp3", PAYLOAD_AT, "<u4", PAYLOAD_AT + 4)
MOLDUDP64 = Protocol("moldudp64", PAYLOAD_AT + 10, ">u8", None)


def at_every_byte(data: Bytes, kind: str) -> np.ndarray:
    return np.ndarray(len(data) - np.dtype(kind).itemsize + 1, kind, data, strides=(1,))


class Line:
    """The records of a pcap file with nanosecond times, which hold so many numbers in all.

    By default each packet has one number.
    """

    def __init__(self, protocol: Protocol, records: bytes, numbers: int | None = None) -> None:
        self.protocol, self._records = protocol, np.frombuffer(records, "u1")
        starts = [0]
        while starts[-1] < len(records):
            starts.append(
                starts[-1] + FRAME_AT + struct.unpack_from("<8xI", records, starts[-1])[0]
            )
        self.starts, self.lengths = np.array(starts[:-1]), np.diff(starts) - FRAME_AT
        self.numbers = numbers or len(self.starts)
        words = at_every_byte(self._records, "<u4")
        self.times_ns = words[self.starts].astype("i8") * 10**9 + words[self.starts + 4]
        self.period_ns = int(self.times_ns[-1] - self.times_ns[0]) // 10**8 * 10**8 + 10**8
        address = ".".join(map(str, records[ADDRESS_AT : ADDRESS_AT + 4]))
        self.destination = f"{address}:{int.from_bytes(records[PORT_AT : PORT_AT + 2])}"

    def play(self, playing: int) -> Bytes:
        """Return the records of that playing, counted from 0. Their UDP checksums stay right."""
        data, protocol, starts = self._records.copy(), self.protocol, self.starts
        numbers, later_ns = playing * self.numbers, playing * self.period_ns
        words = at_every_byte(data, "<u4")
        words[starts], words[starts + 4] = divmod(self.times_ns + later_ns, 10**9)
        at_every_byte(data, protocol.number_kind)[starts + protocol.number_at] += numbers
        if protocol.send_time_at:
            at_every_byte(data, "<u8")[starts + protocol.send_time_at] += later_ns
            checksums = at_every_byte(data, "<u2")
            before = checksums[starts + CHECKSUM_AT].astype("i8")
            after = (before - numbers - later_ns - 1) % 0xFFFF + 1
            checksums[starts + CHECKSUM_AT] = np.where(before, after, 0)
        return data

    def write(self, path: Path, playings: int) -> None:
        with path.open("wb") as file:
            file.write(PCAP_HEADER)
            file.writelines(self.play(playing).data for playing in range(playings))


@cache
def real_lines(capture_of_a: Path) -> list[Line]:
    """Read CME's channel 310. The capture of line B lies beside that of line A."""
    paths = capture_of_a, capture_of_a.with_name(capture_of_a.name.replace("-A.", "-B."))
    return [Line(MDP3, lzma.decompress(path.read_bytes())[len(PCAP_HEADER) :]) for path in paths]


def generated_line(protocol: Protocol, line: int, packets: int = 20_000) -> Line:
    """One packet in four holds two or three messages, and the winner is unpredictable."""
    shapes, jitter, records, number = random.Random(2), random.Random(line), [], 1
    for index in range(packets):
        count, sent_ns = shapes.choice([1] * 6 + [2, 3]), START_NS + index * 10_000
        if protocol == MOLDUDP64:
            sizes = shapes.choices([36, 19, 35, 31], [44, 43, 8, 5], k=count)  # ITCH's commonest
            payload = struct.pack(">10sQH", b"SESSION001", number, count)
            payload += b"".join(size.to_bytes(2) + shapes.randbytes(size) for size in sizes)
        else:
            message = struct.pack("<5H", 88, 11, 46, 1, 9) + shapes.randbytes(78)
            payload = struct.pack("<IQ", number, sent_ns) + message * count
        time_ns = sent_ns + jitter.randrange(3000) + 1500 * line
        records.append(struct.pack("<II", *divmod(time_ns, 10**9)) + pcap_record(payload, line)[8:])
        number += count if protocol == MOLDUDP64 else 1
    return Line(protocol, b"".join(records), number - 1)
