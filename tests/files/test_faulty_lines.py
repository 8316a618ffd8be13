"""The output is the union of the lines, and the gaps are what all of them lost."""

import random

import pytest

from support.feeds import (
    INTERVAL_NS,
    as_written,
    carry,
    make_feed,
    numbers_in,
    one_each,
    read_back,
    restart_case,
)
from support.framings import FRAMINGS, MDP3, MOLD, PITCH, XDP
from support.pcaps import START_NS, A, B, C, write_lines
from tickweave import arbitrate

every_framing = pytest.mark.parametrize("framing", FRAMINGS, ids=lambda framing: framing.name)


def merge(tmp_path, framing, lines, **options):
    paths = write_lines(tmp_path, dict(zip((A, B, C), lines, strict=False)))
    report = arbitrate(paths, out=tmp_path / "merged.pcap", **options)
    (channel,) = report.channels
    assert channel.protocol == framing.name
    assert sum(line.wins for line in channel.lines) == channel.unique
    assert sum(line.received for line in channel.lines) == (
        channel.unique + channel.duplicates + channel.late + channel.rejected
    )
    return channel, read_back(framing, tmp_path / "merged.pcap"), report.warnings


def lost_between(feed, union):
    """What was lost below the highest number of its era. Nothing shows a loss beyond that."""
    highest = {message.era: message for message in sorted(union)}
    lost = sorted(set(feed) - union)
    return [each.number for each in lost if min(union) < each < highest[each.era]]


def check_exact(tmp_path, framing, feed, lines):
    channel, written, warnings = merge(tmp_path, framing, [packets for packets, _ in lines])
    union = set().union(*(brought for _, brought in lines))
    assert written == as_written(union)
    assert numbers_in(channel.gaps) == lost_between(feed, union)
    assert (channel.sessions, channel.conflicts, warnings) == (feed[-1].era + 1, 0, [])
    assert [line.missed for line in channel.lines] == [len(union - brought) for _, brought in lines]


@every_framing
@pytest.mark.parametrize("seed", [*range(7), 22])
def test_loss_reordering_and_different_boundaries(tmp_path, framing, seed):
    chance = random.Random(seed)
    feed = make_feed([3000], first=chance.choice([1, 500, 10**6]))
    lines = [
        carry(
            framing,
            feed,
            chance,
            loss=chance.choice([0.02, 0.3]),
            delay_ns=chance.choice([0, 5, 1500]) * INTERVAL_NS,
            jitter_ns=chance.choice([0, 20]) * INTERVAL_NS,
        )
        for _ in range(chance.choice([2, 2, 3]))
    ]
    check_exact(tmp_path, framing, feed, lines)


@pytest.mark.parametrize(
    ("framing", "new_ids"),
    [(each, ids) for each in FRAMINGS for ids in (False, True) if each.has_sessions or not ids],
    ids=lambda value: getattr(value, "name", str(value)),
)
@pytest.mark.parametrize("seed", [*range(6), 27, 45])
def test_numbering_restarts_while_the_slower_line_carries_old_numbers(
    tmp_path, framing, new_ids, seed
):
    check_exact(tmp_path, framing, *restart_case(framing, new_ids, seed))


@every_framing
@pytest.mark.parametrize("place", [0, 1, 200, 398])
@pytest.mark.parametrize("line_count", [1, 2])
def test_one_enormous_number_does_not_silence_the_channel(tmp_path, framing, place, line_count):
    feed = make_feed([400], first=1000)
    lines = [one_each(framing, feed, delay_ns) for delay_ns in (0, 500)[:line_count]]
    victim = feed[place]
    corrupt = framing.pack(framing.largest, [victim.body], 1, START_NS + victim.sent_ns)
    lines[0][place] = victim.sent_ns, corrupt
    channel, written, warnings = merge(tmp_path, framing, lines)
    kept = set(feed) - ({victim} if line_count == 1 else set())
    assert written == as_written(kept)
    assert numbers_in(channel.gaps) == lost_between(feed, kept)
    assert (channel.rejected, channel.sessions) == (1, 1)
    assert f"number {framing.largest} in {tmp_path / 'line0.pcap'} at offset" in warnings[0]


@every_framing
@pytest.mark.parametrize("error", [1, 2, 5, 300, 512, -1499, 10**6])
@pytest.mark.parametrize("delay_ns", [500, 3 * INTERVAL_NS])
def test_one_wrong_number_on_one_line_changes_nothing(tmp_path, framing, error, delay_ns):
    feed = make_feed([3000])
    lines = [one_each(framing, feed, delay) for delay in (0, delay_ns)]
    victim = feed[1499]
    wrong = framing.pack(victim.number + error, [victim.body], 1, START_NS + victim.sent_ns)
    lines[0][1499] = victim.sent_ns, wrong
    channel, written, warnings = merge(tmp_path, framing, lines)
    assert (written, channel.sessions, channel.gaps) == (as_written(feed), 1, [])
    assert channel.rejected + channel.conflicts == len(warnings) == 1


def test_two_enormous_numbers_apart_do_not_vouch_for_each_other(tmp_path):
    feed = make_feed([400])
    line = one_each(MOLD, feed)
    for victim in feed[100], feed[110]:
        line[victim.number - 1] = victim.sent_ns, MOLD.pack(victim.number + 2**30, [victim.body])
    channel, written, _ = merge(tmp_path, MOLD, [line, one_each(MOLD, feed, 500)])
    assert (written, channel.rejected, channel.gaps) == (as_written(feed), 2, [])


def test_a_first_number_that_is_too_low_opens_no_gap(tmp_path):
    feed = make_feed([400], first=10**7)
    line = [(0, MDP3.pack(9000, [feed[0].body], 1, START_NS)), *one_each(MDP3, feed[1:])]
    channel, written, _ = merge(tmp_path, MDP3, [line, one_each(MDP3, feed, 500)])
    assert (written, channel.rejected, channel.gaps) == (as_written(feed), 1, [])


@every_framing
@pytest.mark.parametrize("again", [slice(0, 50), slice(99, 101)])
def test_old_packets_sent_again_are_no_new_session(tmp_path, framing, again):
    feed = make_feed([10_000])
    line = one_each(framing, feed)
    line[9000:9000] = [(line[9000][0], packet) for _, packet in line[again]]
    channel, written, _ = merge(tmp_path, framing, [line, one_each(framing, feed, 500)])
    assert (written, channel.sessions, channel.gaps) == (as_written(feed), 1, [])


@pytest.mark.parametrize("framing", [MDP3, MOLD], ids=lambda framing: framing.name)
def test_a_long_loss_at_the_start_of_a_session_is_a_gap(tmp_path, framing):
    feed = make_feed([3000, 3000], new_ids=True)
    channel, _, _ = merge(tmp_path, framing, [one_each(framing, feed[:3000] + feed[4100:])])
    assert [(gap.first, gap.last) for gap in channel.gaps] == [(1, 1100)]


@every_framing
def test_a_long_outage_is_one_gap(tmp_path, framing):
    feed = make_feed([20_000])
    kept = feed[:50] + feed[-50:]
    channel, written, _ = merge(tmp_path, framing, [one_each(framing, kept, n) for n in (0, 500)])
    assert written == as_written(kept)
    assert [(gap.first, gap.last) for gap in channel.gaps] == [(51, 19_950)]
    assert channel.gaps[0].ts_recv == START_NS + feed[-50].sent_ns


@pytest.mark.parametrize("framing", FRAMINGS[1:], ids=lambda framing: framing.name)
def test_a_heartbeat_exposes_a_lost_tail(tmp_path, framing):
    line = [*one_each(framing, make_feed([10])), (10**9, framing.pack(14, [], 1, START_NS + 10**9))]
    channel, _, _ = merge(tmp_path, framing, [line])
    assert [(g.first, g.last, g.ts_recv) for g in channel.gaps] == [(11, 13, START_NS + 10**9)]
    assert (channel.lines[0].packets, channel.lines[0].heartbeats) == (11, 1)


@pytest.mark.parametrize("limit", [{"hold_packets": 20}, {"hold_seconds": 0.0002}])
def test_a_fill_after_the_hold_limit_is_reported_as_late(tmp_path, limit):
    feed = make_feed([100])
    line = sorted(one_each(MOLD, feed[:4] + feed[5:]) + one_each(MOLD, feed[4:5], 60 * INTERVAL_NS))
    assert merge(tmp_path, MOLD, [line])[1] == as_written(feed)
    channel, written, warnings = merge(tmp_path, MOLD, [line], **limit)
    assert written == as_written(feed[:4] + feed[5:])
    assert (numbers_in(channel.gaps), channel.late) == ([5], 1)
    assert "--hold-seconds" in warnings[0]


def test_one_number_with_different_bytes_is_a_conflict(tmp_path):
    feed = make_feed([100])
    other = [each._replace(era=9) if each.number == 70 else each for each in feed]
    channel, written, warnings = merge(
        tmp_path, MDP3, [one_each(MDP3, feed), one_each(MDP3, other, 9)]
    )
    assert (written, channel.conflicts, channel.sessions) == (as_written(feed), 1, 1)
    assert "number 70" in warnings[0]


def test_a_tie_goes_to_the_first_line(tmp_path):
    channel, _, _ = merge(tmp_path, MOLD, [one_each(MOLD, make_feed([10]))] * 2)
    assert [line.wins for line in channel.lines] == [10, 0]


def test_pitch_numbers_wrap_to_one(tmp_path):
    feed = make_feed([50, 50], first=2**32 - 50)
    channel, written, _ = merge(tmp_path, PITCH, [one_each(PITCH, feed, n) for n in (0, 45_000)])
    assert (written, channel.sessions, channel.gaps) == (as_written(feed), 1, [])


def test_xdp_repeats_its_reset_on_a_failover(tmp_path):
    feed = make_feed([200, 200])
    reset = b"\1\0" + bytes(10)
    resets = [feed[200].sent_ns + n for n in (0, 100, 200)]
    line = one_each(XDP, feed[:200]) + [(n, XDP.pack(1, [reset], 1, START_NS + n)) for n in resets]
    channel, written, warnings = merge(tmp_path, XDP, [line + one_each(XDP, feed[201:])])
    assert written == [*as_written(feed[:200]), (1, reset), *as_written(feed[201:])]
    assert (channel.sessions, channel.gaps, warnings) == (2, [], [])
