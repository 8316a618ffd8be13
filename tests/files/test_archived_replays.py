"""The packets of CME's TCP replay are read out of a handler's archive."""

import struct

import pytest

from support import cme
from support.pcaps import A, block, ethernet, payloads, pcapng
from tickweave import arbitrate

STREAM, CLOCK, LOSS, RETRANSMISSION = 1, 3, 8, 1
LATER_NS = cme.START_NS + 10**9


def packet(number):
    return cme.packet(number, cme.START_NS + 1000 * number, cme.trade(1, number))


def framed(*packets):
    return b"".join(len(each).to_bytes(2, "little") + each for each in packets)


LOGIN = framed(cme.packet(1, LATER_NS, cme.message(15, b"\x1e")))
BEAT = framed(cme.packet(2, LATER_NS + 1, cme.message(12, b"")))
LOGOUT = framed(cme.packet(3, LATER_NS + 2, cme.message(16, bytes(180))))


def merge(folder, count, lost, pieces):
    """The replay's pieces come after the last packet. None stands for a hole in the archive."""

    def entry(kind, data=b""):
        time_ns = cme.START_NS + 1000 * count + 10**7
        head = struct.pack("<qHHBBBB", time_ns, len(data), 0, kind, RETRANSMISSION, 0, 1)
        return block(0x80007477, head + data)

    frames = [
        (cme.START_NS + 1000 * n, bytes(6) + b"\2\1\0\0\0\0" + ethernet(A, packet(n))[12:])
        for n in range(1, count + 1)
        if n not in lost
    ]
    header = pcapng([])
    replay = b"".join(entry(LOSS) if each is None else entry(STREAM, each) for each in pieces)
    (folder / "in").write_bytes(header + entry(CLOCK) + pcapng(frames)[len(header) :] + replay)
    (channel,) = arbitrate(folder / "in", out=folder / "merged.pcap").channels
    assert (channel.conflicts, channel.rejected, channel.duplicates) == (0, 0, 0)
    assert channel.lines[0].name == "233.252.0.1:31001"
    return payloads(folder / "merged.pcap")


@pytest.mark.parametrize("size", [1, 100, 65_535])
@pytest.mark.parametrize("lost", [range(50, 51), range(100, 2100)])
def test_a_replay_fills_its_hole_however_it_was_split(tmp_path, lost, size):
    stream = BEAT + framed(*map(packet, lost)) + LOGOUT
    pieces = [LOGIN, *(stream[at : at + size] for at in range(0, len(stream), size))]
    assert merge(tmp_path, 4000, lost, pieces) == [packet(n) for n in range(1, 4001)]


def test_a_new_connection_does_not_complete_the_last_ones_packet(tmp_path):
    whole = framed(packet(50))
    pieces = [LOGIN, whole[: -len(LOGIN)], LOGIN, whole]
    assert merge(tmp_path, 100, [50], pieces) == [packet(n) for n in range(1, 101)]


def test_a_replay_whose_login_is_in_an_earlier_file_is_taken_up(tmp_path):
    pieces = [BEAT + framed(packet(50)) + LOGOUT]
    assert merge(tmp_path, 100, [50], pieces) == [packet(n) for n in range(1, 101)]


def test_nothing_is_taken_from_a_replay_after_a_hole_in_the_archive(tmp_path):
    pieces = [LOGIN, framed(packet(50))[:40], None, framed(packet(51))[40:]]
    expected = [packet(n) for n in range(1, 101) if n not in (50, 51)]
    assert merge(tmp_path, 100, [50, 51], pieces) == expected
