"""Every way of storing the same packets gives the same report; damage is located."""

import gzip
import random
import struct

import pytest
from xopen import xopen

from support.commands import tickweave
from support.feeds import make_feed, pack
from support.framings import MOLD
from support.pcaps import START_NS, A, B, block, ethernet, ip_packet, pcap, pcapng
from tickweave import InputError, arbitrate

PACKETS = [
    (START_NS + message.sent_ns + delay_ns, line, pack(MOLD, [message]))
    for message in make_feed([50])
    for line, delay_ns in ((A, 0), (B, 3000))
]
FRAMES = [(time_ns, ethernet(line, payload)) for time_ns, line, payload in PACKETS]
RECORD = 16 + len(FRAMES[0][1])


def read(tmp_path, data, **options):
    (tmp_path / "in.pcap").write_bytes(data)
    return arbitrate(tmp_path / "in.pcap", **options)


def assert_whole(report, lead_ns=3000):
    (channel,) = report.channels
    assert (channel.unique, channel.duplicates, report.warnings) == (50, 50, [])
    assert (channel.lines[0].wins, channel.lines[0].lead_ns.mean) == (50, lead_ns)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("container", "options"),
    [(pcap, {}), (pcap, {"tick_ns": 1000}), (pcapng, {}), (pcapng, {"digits": 6})],
)
def test_byte_orders_and_resolutions(tmp_path, order, container, options):
    assert_whole(read(tmp_path, container(FRAMES, order=order, **options)))


@pytest.mark.parametrize(
    ("link", "header"),
    [
        (0, b"\2\0\0\0"),
        (1, bytes(12) + b"\x81\0\0\5\x08\0"),
        (1, bytes(12) + b"\x88\xa8\0\5\x81\0\0\6\x08\0"),
        (101, b""),
        (113, bytes(14) + b"\x08\0"),
        (228, b""),
        (276, b"\x08\0" + bytes(18)),
    ],
)
def test_link_types_tags_and_padding(tmp_path, link, header):
    frames = [(at, header + ip_packet(line, data) + bytes(7)) for at, line, data in PACKETS]
    assert_whole(read(tmp_path, pcap(frames, link)))


def test_ipv6(tmp_path):
    frames = [(at, ethernet(("ff3e::1", line[1]), data)) for at, line, data in PACKETS]
    report = read(tmp_path, pcap(frames))
    assert_whole(report)
    assert report.channels[0].name == "[ff3e::1]:31001"


def test_sections_may_differ_and_unknown_blocks_are_skipped(tmp_path):
    data = pcapng(FRAMES[:40]) + block(0xBAD, bytes(700_000)) + pcapng(FRAMES[40:], order=">")
    assert_whole(read(tmp_path, data))


def metamako(time_ns):
    return struct.pack(">4xII4x", *divmod(time_ns, 10**9))


def exablaze(time_ns):
    seconds, fraction = divmod(time_ns, 10**9)
    return bytes(6) + seconds.to_bytes(4) + (-(-fraction * 2**40 // 10**9)).to_bytes(5) + b"\0"


@pytest.mark.parametrize("trailer", [metamako, exablaze])
@pytest.mark.parametrize("checksum", [b"", b"\xde\xad\xbe\xef"])
def test_hardware_trailers(tmp_path, trailer, checksum):
    frames = [
        (at, frame + trailer(at - 2993 * (index % 2)) + checksum)
        for index, (at, frame) in enumerate(FRAMES)
    ]
    assert_whole(read(tmp_path, pcap(frames), clock=trailer.__name__), lead_ns=7)
    with pytest.raises(InputError, match=r"in\.pcap: offset 24: .*no timestamp trailer"):
        read(tmp_path, pcap(FRAMES), clock=trailer.__name__)


@pytest.mark.parametrize("suffix", ["", ".gz", ".xz", ".zst"])
def test_compression_is_known_by_content_in_files_and_pipes(tmp_path, suffix):
    with xopen(tmp_path / f"packed{suffix}", "wb") as file:
        file.write(pcap(FRAMES))
    data = (tmp_path / f"packed{suffix}").read_bytes()
    assert_whole(read(tmp_path, data))
    status, output, _ = tickweave("arbitrate", "-", input=data)
    assert status == 0 and "50 unique messages, 50 duplicates" in output


def test_wins_go_by_time_and_not_by_place_in_the_file(tmp_path):
    assert_whole(read(tmp_path, pcap(random.Random(1).sample(FRAMES, len(FRAMES)))))


def test_one_wild_timestamp_loses_nothing(tmp_path):
    frames = [(at + 3600 * 10**9 * (i == 31), frame) for i, (at, frame) in enumerate(FRAMES)]
    report = read(tmp_path, pcap(frames))
    assert (report.channels[0].unique, report.channels[0].missing) == (50, 0)
    assert f"first at offset {24 + 31 * RECORD}" in report.warnings[0]


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_a_cut_last_record_is_a_warning_and_keeps_all_before_it(tmp_path, container):
    whole, last = container(FRAMES), len(container(FRAMES[:-1]))
    for size in range(last + 1, len(whole)):
        report = read(tmp_path, whole[:size])
        assert (report.channels[0].unique, report.channels[0].duplicates) == (50, 49)
        assert f"in.pcap: offset {last}: the last record is cut" in report.warnings[0]


@pytest.mark.parametrize("repeats", [1, 300])
def test_a_cut_compressed_stream_keeps_all_before_the_cut(tmp_path, repeats):
    data = gzip.compress(pcap(FRAMES * repeats), 0)[: -8 - RECORD]
    report = read(tmp_path, data)
    assert report.inputs[0].records == 100 * repeats - 1
    assert "compressed stream is cut short" in report.warnings[0]
    assert f"Read {100 * repeats - 1:,} records" in tickweave("arbitrate", "-", input=data)[1]


def patched(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]


THIRD, THIRD_BLOCK = 24 + 2 * RECORD, len(pcapng(FRAMES[:2]))


@pytest.mark.parametrize(
    ("data", "offset", "cause"),
    [
        (b"", 0, "empty"),
        (pcap([])[:10], 0, "ends inside its header"),
        (bytes(range(256)), 0, "not pcap"),
        (patched(gzip.compress(pcap(FRAMES)), 40, b"\xff" * 40), r"\d+", "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_offset_and_the_cause(
    tmp_path, data, offset, cause
):
    (tmp_path / "out.pcap").write_bytes(b"before")
    with pytest.raises(InputError, match=rf"in\.pcap: offset {offset}: .*{cause}"):
        read(tmp_path, data, out=tmp_path / "out.pcap", overwrite=True)
    assert (tmp_path / "out.pcap").read_bytes() == b"before"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("data", "offset", "cause"),
    [
        (patched(pcap(FRAMES), THIRD + 8, b"\xff" * 4), THIRD, "over 512 KiB"),
        (patched(pcap(FRAMES), THIRD + 8, b"\0\0\1\0"), THIRD, "longer than the packet"),
        (patched(pcap(FRAMES), THIRD, bytes(500)), THIRD, "zeros"),
        (patched(pcapng(FRAMES), THIRD_BLOCK + 4, b"\x0d"), THIRD_BLOCK, "length is impossible"),
        (patched(pcapng(FRAMES), THIRD_BLOCK + 6, b"\1"), THIRD_BLOCK, "lengths disagree"),
        (patched(pcapng(FRAMES), THIRD_BLOCK + 8, b"\7"), THIRD_BLOCK, "never declared"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_block_keeps_all_before_it_and_leaves_the_channel_cut(tmp_path, data, offset, cause):
    report = read(tmp_path, data)
    (channel,) = report.channels
    assert (channel.unique, channel.duplicates, channel.cut) == (1, 1, True)
    assert f"in.pcap: offset {offset}: " in report.warnings[0] and cause in report.warnings[0]


@pytest.mark.parametrize(
    ("place", "replacement", "reason"),
    [(20, b"\x20", "fragment"), (38, b"\x7f", "bad_header"), (61, b"\x09", "malformed")],
)
def test_an_unusable_frame_is_counted_and_located(tmp_path, place, replacement, reason):
    report = read(tmp_path, patched(pcap(FRAMES), THIRD + 16 + place, replacement))
    assert (getattr(report.skipped, reason), report.channels[0].lines[0].missed) == (1, 1)
    assert f"first at offset {THIRD}" in report.warnings[0]


@pytest.mark.parametrize("container", [pcap, pcapng])
def test_random_damage_is_refused_or_accounted_for(tmp_path, container):
    chance, whole, survived = random.Random(1), container(FRAMES), 0
    for _ in range(150):
        data = whole
        for _ in range(3):
            data = patched(data, chance.randrange(len(whole)), chance.randbytes(2))
        try:
            report = read(tmp_path, data)
        except InputError as error:
            assert "in.pcap" in str(error)
            continue
        survived += 1
        for each in report.channels:
            received = sum(line.received for line in each.lines)
            assert received == each.unique + each.duplicates + each.late + each.rejected
    assert survived > 20
