"""A conflict travels through a merged capture."""

import pytest

from support.commands import run
from support.feeds import make_feed, one_each
from support.framings import FRAMINGS, MDP3, MOLD
from support.needs import need_program
from support.pcaps import A, B, payloads, write_lines
from tickweave import arbitrate


def lines(folder, framing, feed, false, lag_ns=9, lost=()):
    """Line A is first, and its messages at the places in `false` have other bytes."""
    first = [each._replace(era=7) if at in false else each for at, each in enumerate(feed)]
    first, second = ([m for at, m in enumerate(own) if at not in lost] for own in (first, feed))
    return write_lines(folder, {A: one_each(framing, first), B: one_each(framing, second, lag_ns)})


def conflicts(report):
    (channel,) = report.channels
    return [(each.session, each.first, each.last) for each in channel.conflict_ranges]


@pytest.mark.parametrize("framing", FRAMINGS, ids=lambda each: each.name)
@pytest.mark.parametrize("lag_ns", [9, 500_000, 5 * 10**9])
@pytest.mark.parametrize("lost", [(), (20,)])
def test_reading_the_merged_file_finds_the_conflicts_again(tmp_path, framing, lag_ns, lost):
    paths = lines(tmp_path, framing, make_feed([200]), {50, 51, 120, 199}, lag_ns, lost)
    report = arbitrate(paths, out=tmp_path / "once.pcap")
    again = arbitrate(tmp_path / "once.pcap", out=tmp_path / "twice.pcapng")
    assert [each[1:] for each in conflicts(report)] == [(51, 52), (121, 121), (200, 200)]
    assert conflicts(report) == conflicts(again) == conflicts(arbitrate(tmp_path / "twice.pcapng"))
    assert (again.channels[0].conflicts, again.channels[0].duplicates) == (4, 0)
    assert len(payloads(tmp_path / "once.pcap")) == 200 - len(lost)


@pytest.mark.parametrize(("framing", "new_ids"), [(MDP3, False), (MOLD, True)])
@pytest.mark.parametrize("lag_ns", [9, 500_000])
def test_a_conflict_stays_with_its_session(tmp_path, framing, new_ids, lag_ns):
    paths = lines(tmp_path, framing, make_feed([200, 200], new_ids=new_ids), {190, 230}, lag_ns)
    found = conflicts(arbitrate(paths, out=tmp_path / "merged.pcap"))
    assert [each[1] for each in found] == [191, 31] and found[0][0] != found[1][0]
    assert conflicts(arbitrate(tmp_path / "merged.pcap")) == found


def test_a_conflict_is_kept_beside_the_line_that_won(tmp_path):
    paths = lines(tmp_path, MOLD, make_feed([200]), {50})
    found = conflicts(arbitrate(paths, out=tmp_path / "merged.pcap"))
    for path in paths:
        assert conflicts(arbitrate([path, tmp_path / "merged.pcap"])) == found


@pytest.mark.parametrize("name", ["merged.pcap", "merged.pcapng"])
def test_tshark_sees_the_feed_and_one_frame_of_plain_data(tmp_path, name):
    arbitrate(lines(tmp_path, MOLD, make_feed([200]), {50}), out=tmp_path / name)
    fields = "-T", "fields", "-e", "frame.protocols", "-e", "_ws.expert"
    rule = f"udp.port=={A[1]},moldudp64"
    output = run(need_program("tshark"), "-r", tmp_path / name, "-d", rule, *fields)
    rows = [row.split("\t") for row in output.splitlines() if "\t" in row]
    assert [kind for kind, _ in rows if "moldudp64" not in kind] == ["eth:ethertype:data"]
    assert len(rows) == 201 and not any(complaint for _, complaint in rows)
