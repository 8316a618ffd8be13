"""Every sequence and arbitration value that is published beside the real captures."""

import json
import random
from collections import Counter

import pytest
from xopen import xopen

from support.commands import tickweave
from support.framings import IEX, MDP3
from support.pcaps import A, B, payloads, write_lines
from tickweave import InputError, arbitrate

CH310 = ["cme/ch310-20190829-A.pcap.xz", "cme/ch310-20190829-B.pcap.xz"]
CLOCKS = {"by_capture_timestamp": "capture", "by_metamako_trailer": "metamako"}
FOLDERS = {
    "cme": "mdp3",
    "iex": "iex-tp",
    "miax": "mach",
    "moldudp64": "moldudp64",
    "pitch": "pitch",
    "xdp": "xdp",
}


def published(captures, folder):
    """Each expectation in the folder, with its files."""
    paths = sorted((captures / folder).glob("*.expected.json"))
    assert paths
    for path in paths:
        expected = json.loads(path.read_text())
        name = f"{folder}/{path.name.removesuffix('.expected.json')}"
        if "rewrapped" in name:  # these all carry sequence number 0
            continue
        files = expected.get("files") or {name: expected["container"]}
        yield expected, {captures / name: facts for name, facts in files.items()}


def check_inputs(report, files):
    for source, facts in zip(report.inputs, files.values(), strict=True):
        wanted = facts["packets"], facts["first_ts_ns"], facts["last_ts_ns"]
        assert (source.records, source.first_ns, source.last_ns) == wanted
    assert report.skipped.not_udp == sum(facts["non_udp_packets"] for facts in files.values())


def check_line(channel, wanted):
    (line,) = channel.lines
    assert (line.packets, line.heartbeats) == (wanted["packets"], wanted["zero_count_packets"])
    if channel.protocol == "pitch" and wanted["first_seq"] == 0:  # 0 marks unsequenced data
        assert line.received == 0
    elif wanted["sequence_units"]:
        assert line.received == channel.unique == wanted["sequence_units"]
        assert (channel.first, channel.last) == (wanted["first_seq"], wanted["last_seq"])
    assert [[gap.first, gap.last] for gap in channel.gaps] == wanted["missing_ranges"]
    assert channel.missing == wanted["missing_count"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_each_line_on_its_own(captures, folder):
    for expected, files in published(captures, folder):
        lines = {key.split()[0]: wanted for key, wanted in expected["destinations"].items()}
        report = arbitrate(files, pairs={line: [line] for line in lines})
        check_inputs(report, files)
        assert sorted(channel.lines[0].name for channel in report.channels) == sorted(lines)
        for channel in report.channels:
            assert channel.protocol == FOLDERS[folder]
            check_line(channel, lines[channel.lines[0].name])


def check_arbitration(channel, names, wanted):
    assert (channel.unique, channel.duplicates) == (wanted["unique"], wanted["duplicates_dropped"])
    assert channel.conflicts == wanted["payload_mismatches"]
    assert [[gap.first, gap.last] for gap in channel.gaps] == wanted["missing_on_both"]
    assert [line.name for line in channel.lines] == names
    for line, side, other in zip(channel.lines, "AB", "BA", strict=True):
        leads, ties = wanted[f"{side}_first"], wanted["ties"] * (side == "A")
        assert line.wins == leads["n"] + wanted[f"only_on_{side}"] + ties
        assert line.missed == wanted[f"only_on_{other}"]
        if leads["n"]:
            assert round(line.lead_ns.mean * line.lead_ns.count) == leads["sum_ns"]
            assert line.lead_ns.max == leads["max_ns"]
        if leads["n"] > 500:
            assert line.lead_ns.p50 == pytest.approx(leads["median_ns"], rel=0.01)


def test_cme_lines_are_paired_and_arbitrated_unaided(captures):
    checked = Counter()
    for expected, files in published(captures, "cme"):
        for key, clock in CLOCKS.items():
            pairs = {p: by[key] for p, by in expected.get("arbitration", {}).items() if key in by}
            if not pairs:
                continue
            report = arbitrate(files, clock=clock)
            channels = {channel.lines[0].name: channel for channel in report.channels}
            assert (len(channels), report.warnings) == (len(pairs), [])
            for pair, wanted in pairs.items():
                names = pair.split()[::3]
                check_arbitration(channels[names[0]], names, wanted)
                checked[clock] += 1
    assert checked == {"capture": 11, "metamako": 1}


def test_the_published_figures_on_the_command_line(captures):
    paths = [captures / name for name in CH310]
    status, output, _ = tickweave("arbitrate", *paths, "--clock", "metamako")
    assert status == 0
    for figure in ("22,627 unique packets", "20,430", "2,197", "2105.07", "759.91"):
        assert figure in output


def test_cmes_own_config_names_the_channel(captures, tmp_path):
    config = captures / "cme/config-cert-20180904.xml"
    lines = {("224.0.25.1", 17901): 1, ("224.0.25.9", 18901): 2}
    paths = write_lines(tmp_path, {to: [(n, MDP3.pack(n, [b"%d" % n]))] for to, n in lines.items()})
    (channel,) = arbitrate(paths, channel_config=config).channels
    assert (channel.name, channel.unique) == ("901", 2)


def test_traffic_that_is_no_feed_is_counted_and_refused(captures):
    for expected, files in published(captures, "containers"):
        frames = expected["container"]["packets"]
        not_udp = frames - sum(expected["udp_destinations_by_tshark"].values())
        with pytest.raises(InputError, match=f"no feed among {frames} frames, {not_udp} of them"):
            arbitrate(files)


def test_real_packets_with_seeded_loss_and_reordering(captures, tmp_path):
    with xopen(captures / "iex/tops16-20170710.pcapng.gz", "rb") as source:
        (tmp_path / "tops.pcap").write_bytes(source.read())
    packets = [each for each in payloads(tmp_path / "tops.pcap") if each[14:16] != b"\0\0"]
    chance, ends = random.Random(1), (0, len(packets) - 1)
    kept = [[i for i in range(len(packets)) if i in ends or chance.random() > 0.1] for _ in "ab"]
    lines = [sorted((1000 * i + chance.randrange(9000), packets[i]) for i in each) for each in kept]
    paths = write_lines(tmp_path, {A: lines[0], B: lines[1]})
    (channel,) = arbitrate(paths, out=tmp_path / "merged.pcap").channels
    union = sorted({*kept[0], *kept[1]})
    assert payloads(tmp_path / "merged.pcap") == [packets[index] for index in union]
    lost = [packets[index] for index in set(range(len(packets))) - set(union)]
    assert channel.protocol == IEX.name
    assert channel.missing == sum(int.from_bytes(each[14:16], "little") for each in lost) > 0
