"""Fragments, checksums, interfaces and drops: what a capture says beside its payloads."""

import random
import struct

import dpkt
import pytest

from support.commands import tickweave
from support.framings import IEX, MOLD
from support.pcaps import START_NS, A, B, block, ethernet, ip_packet, payloads, pcap, pcapng
from tickweave import arbitrate

IPV6 = ("ff3e::1", 31001)


def packet(number, size=20):
    return MOLD.pack(number, [random.Random(number).randbytes(size)])


def merge(tmp_path, *files):
    """Each file is its bytes or its frames. Return the report and the merged payloads."""
    paths = [tmp_path / f"{index}.pcap" for index in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        stamped = [(START_NS + 1000 * n, frame) for n, frame in enumerate(file)]
        path.write_bytes(file if isinstance(file, bytes) else pcap(stamped))
    return arbitrate(paths, out=tmp_path / "out.pcap"), payloads(tmp_path / "out.pcap")


def fragments(destination, payload, identity):
    whole = ip_packet(destination, payload)
    header, udp = (whole[:40], whole[40:]) if destination is IPV6 else (whole[:20], whole[20:])
    for at in range(0, len(udp), 1440):
        part, more = udp[at : at + 1440], at + 1440 < len(udp)
        if destination is IPV6:
            ip = header[:4] + struct.pack(">HB", 8 + len(part), 44) + header[7:]
            ip += struct.pack(">BxHI", 17, at | more, identity)
        else:
            fields = struct.pack(">3H", 20 + len(part), identity, at // 8 | more << 13)
            ip = header[:2] + fields + header[8:]
        yield bytes(12) + (b"\x86\xdd" if destination is IPV6 else b"\x08\0") + ip + part


@pytest.mark.parametrize("destination", [A, IPV6])
def test_fragments_in_any_order_make_their_datagrams(tmp_path, destination):
    chance, frames = random.Random(1), []
    sent = [packet(n, chance.choice((1500, 9000, 60_000))) for n in range(1, 61)]
    for n in range(0, 60, 3):
        mixed = [f for k in range(n, n + 3) for f in fragments(destination, sent[k], k)]
        frames += chance.sample(mixed, len(mixed))
    report, merged = merge(tmp_path, frames)
    assert (merged, report.warnings, report.channels[0].is_in_doubt()) == (sent, [], False)


def test_unfinished_datagrams_are_given_up_and_the_last_one_is_a_cut(tmp_path):
    frames = [ethernet(A, packet(n)) for n in range(1, 6)]
    frames += [next(fragments(A, packet(n, 3000), n)) for n in range(6, 506)]
    report, merged = merge(tmp_path, frames)
    assert (len(merged), report.skipped.fragment, report.channels[0].cut) == (5, 500, True)


def test_a_fragment_never_joins_another_datagram_with_the_same_id(tmp_path):
    stale = next(fragments(A, packet(9, 2000), 7))
    frames = [ethernet(A, packet(1)), stale, *fragments(A, packet(2, 2000), 7)]
    assert merge(tmp_path, frames)[1] == [packet(1), packet(2, 2000)]


def checksummed(destination, payload):
    frame = dpkt.ethernet.Ethernet(ethernet(destination, payload))
    assert frame.data.data.sum == 0  # so dpkt works it out
    return bytes(frame)


def flipped(frame, at=-1):
    data = bytearray(frame)
    data[at] ^= 4
    return bytes(data)


@pytest.mark.parametrize("destination", [A, IPV6])
@pytest.mark.parametrize("place", [0, 7, 19])
def test_a_copy_with_a_wrong_checksum_loses_to_its_twin(tmp_path, destination, place):
    sent = [packet(n, 7 * n) for n in range(1, 21)]
    one, other = ([checksummed(to, each) for each in sent] for to in (destination, B))
    one[place] = flipped(one[place])
    report, merged = merge(tmp_path, one, other)
    assert (merged, [each.is_in_doubt() for each in report.channels]) == (sent, [False])
    assert merge(tmp_path, one)[1] == sent[:place] + sent[place + 1 :]


def test_checksums_left_to_the_card_are_no_damage(tmp_path):
    sent = [packet(n) for n in range(1, 21)]
    frames = [checksummed(A, each) for each in sent]
    pseudo_header = frames[9][26:34] + b"\0\x11" + frames[9][38:40]
    partial_sum = (int.from_bytes(pseudo_header) % 0xFFFF).to_bytes(2)
    frames[9] = frames[9][:40] + partial_sum + frames[9][42:]
    assert merge(tmp_path, frames)[1] == sent


def test_a_line_whose_checksums_are_all_wrong_is_believed(tmp_path):
    sent = [packet(n) for n in range(1, 21)]
    report, merged = merge(tmp_path, [flipped(checksummed(A, each), 41) for each in sent])
    assert (merged, report.warnings) == (sent, [])


def test_a_damaged_destination_makes_no_channel(tmp_path):
    frames = [checksummed(A, packet(n)) for n in range(1, 21)]
    frames[9] = flipped(frames[9], 37)
    (channel,) = merge(tmp_path, frames)[0].channels
    assert [(gap.first, gap.last) for gap in channel.gaps] == [(10, 10)]


def test_a_damaged_channel_id_makes_no_channel(tmp_path):
    sent = [IEX.pack(n, [b"%20d" % n]) for n in range(1, 21)]
    one, other = ([ethernet(to, each) for each in sent] for to in (A, B))
    one[9] = flipped(one[9], 42 + 5)
    report, merged = merge(tmp_path, one, other)
    assert (len(report.channels), merged) == (1, sent)


def test_a_conflict_that_nothing_settles_fails_the_command(tmp_path):
    one, other = ([ethernet(to, packet(n)) for n in range(1, 21)] for to in (A, B))
    one[9] = flipped(one[9])
    (channel,) = merge(tmp_path, one, other)[0].channels
    assert [(each.first, each.last) for each in channel.conflict_ranges] == [(10, 10)]
    status, output, _ = tickweave("arbitrate", *tmp_path.glob("?.pcap"), "--fail-on-gap")
    assert status == 1 and "conflict: 10 " in output


def test_a_last_packet_cut_by_the_snap_length_is_a_cut_unless_a_twin_is_whole(tmp_path):
    one, other = ([ethernet(to, packet(n)) for n in range(1, 11)] for to in (A, B))
    whole = pcap((START_NS + 1000 * n, frame) for n, frame in enumerate(one))
    at = len(whole) - len(one[-1]) - 8
    snapped = whole[:at] + struct.pack("<I", 60) + whole[at + 4 : at + 8 + 60]
    assert merge(tmp_path, snapped)[0].channels[0].cut
    assert merge(tmp_path, snapped, other[:-1])[0].channels[0].cut
    assert not merge(tmp_path, snapped, other)[0].channels[0].cut


def enhanced(number, interface=0, options=b""):
    frame = ethernet(A, packet(number))
    stamp = divmod(START_NS + 1000 * number + interface, 2**32)
    head = struct.pack("<5I", interface, *stamp, len(frame), len(frame))
    return block(6, head + frame + bytes(-len(frame) % 4) + options)


def test_one_group_on_two_interfaces_is_two_lines(tmp_path):
    copies = [(n, line) for n in range(1, 21) for line in (0, 1) if (n, line) != (5, 1)]
    in_pcapng = pcapng([]) + pcapng([])[28:] + b"".join(enhanced(*each) for each in copies)
    cooked = [
        (START_NS + 1000 * n + line, struct.pack(">HxxI12x", 0x800, line) + ip_packet(A, packet(n)))
        for n, line in copies
    ]
    for data in in_pcapng, pcap(cooked, link=276):
        (channel,) = merge(tmp_path, data)[0].channels
        assert [(line.name[-14:], line.missed) for line in channel.lines] == [
            ("on interface 0", 0),
            ("on interface 1", 1),
        ]


@pytest.mark.parametrize("in_statistics", [False, True])
def test_the_capturing_hosts_own_drops_are_reported(tmp_path, in_statistics):
    def count(code, value):
        return struct.pack("<HHQ4x", code, 8, value)

    data = pcapng([]) + enhanced(1) + enhanced(9, 0, b"" if in_statistics else count(4, 7))
    if in_statistics:
        data += block(5, bytes(12) + count(7, 3)) + block(5, bytes(12) + count(7, 7))
    report, _ = merge(tmp_path, data + enhanced(10))
    assert report.inputs[0].dropped == 7 and "dropped at least 7" in report.warnings[0]


@pytest.mark.parametrize("first_late", [1, 11])
def test_a_whole_line_that_lags_by_more_than_can_be_held_loses_nothing(tmp_path, first_late):
    """Of the leading line, 80 MB come before the other line fills its hole."""
    paths, count = [tmp_path / "a.pcap", tmp_path / "b.pcap"], 2000
    for path, destination in zip(paths, (A, B), strict=True):
        numbers = [n for n in range(1, count + 1) if (n, destination) != (20, A)]
        lag_ns = 3600 * 10**9 * (destination == B)
        frames = [
            (
                START_NS + n * 10**6 + lag_ns * (n >= first_late),
                ethernet(destination, packet(n, 40_000)),
            )
            for n in numbers
        ]
        path.write_bytes(pcap(frames))
    (channel,) = arbitrate(paths).channels
    assert (channel.unique, channel.missing, channel.late) == (count, 0, 0)
