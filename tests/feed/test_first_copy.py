"""Each number is granted once, to the first packet that brings it, whatever the lines do."""

import random
import threading

import pytest

from support.bursts import Receiver, make, merged
from support.feeds import INTERVAL_NS, carry, make_feed, numbers_in, one_each, restart_case
from support.framings import FRAMINGS, MACH, MDP3, MOLD, PITCH
from support.pcaps import START_NS
from tickweave import PacketStatus, RegionStatus

every_framing = pytest.mark.parametrize("framing", FRAMINGS, ids=lambda framing: framing.name)


def check_exact(framing, feed, lines, chance):
    receiver, packets = Receiver(framing, len(lines)), merged([packets for packets, _ in lines])
    receiver.bring(packets, chance)
    first_copies = {}
    for _, line, payload in packets:
        for body in framing.unpack(payload)[1]:
            first_copies.setdefault(body, line)
    assert sorted(receiver.granted) == sorted(first_copies.items())

    union = set().union(*(brought for _, brought in lines))
    highest = {message.era: message for message in sorted(union)}
    lost = [m.number for m in sorted(set(feed) - union) if min(union) < m < highest[m.era]]
    health = receiver.feed.health().channels["0"]
    assert numbers_in(receiver.feed.gaps()) == lost
    assert (health.unique, health.missing) == (len(union), len(lost))
    assert (health.sessions, health.rejected) == (feed[-1].era + 1, 0)
    wins = [list(first_copies.values()).count(line) for line in range(len(lines))]
    assert [line.wins for line in health.lines] == wins
    assert [line.packets for line in health.lines] == [len(packets) for packets, _ in lines]
    return health, [len(union - brought) for _, brought in lines]


@every_framing
@pytest.mark.parametrize("seed", range(8))
def test_loss_reordering_and_different_boundaries(framing, seed):
    chance = random.Random(seed)
    feed = make_feed([3000], first=chance.choice([1, 500, 10**6]))
    lines = [
        carry(
            framing,
            feed,
            chance,
            loss=chance.choice([0, 0.02, 0.3]),
            delay_ns=chance.choice([0, 5, 1500]) * INTERVAL_NS,
            jitter_ns=chance.choice([0, 20]) * INTERVAL_NS,
        )
        for _ in range(chance.choice([2, 2, 3]))
    ]
    health, missed = check_exact(framing, feed, lines, chance)
    assert [line.missed for line in health.lines] == missed


@pytest.mark.parametrize(
    ("framing", "new_ids"),
    [(each, ids) for each in FRAMINGS for ids in (False, True) if each.has_sessions or not ids],
    ids=lambda value: getattr(value, "name", str(value)),
)
@pytest.mark.parametrize("seed", range(8))
def test_numbering_restarts_while_the_slower_line_carries_old_numbers(framing, new_ids, seed):
    check_exact(framing, *restart_case(framing, new_ids, seed), random.Random(seed))


@every_framing
@pytest.mark.parametrize(("place", "wrong"), [(0, 2**31), (1, 2**31), (900, 2**31), (900, 1)])
def test_one_corrupt_number_costs_no_true_packet(framing, place, wrong):
    feed = make_feed([3000], first=10**5)
    lines, victim = [one_each(framing, feed, delay) for delay in (0, 500)], feed[place]
    lines[0][place] = victim.sent_ns, framing.pack(wrong, [b"d?"], 1, START_NS + victim.sent_ns)
    receiver = Receiver(framing)
    receiver.bring(merged(lines), random.Random(1))
    assert [body for body, _ in receiver.granted if body != b"d?"] == [m.body for m in feed]
    assert receiver.feed.gaps() == []
    assert receiver.feed.health().channels["0"].sessions == 1


@every_framing
def test_old_packets_sent_again_are_duplicates(framing):
    feed = make_feed([6000])
    line = one_each(framing, feed)
    line[5000:5000] = [(line[5000][0], packet) for _, packet in line[:50] + line[2000:2050]]
    receiver = Receiver(framing, 1)
    receiver.bring([(time_ns, 0, packet) for time_ns, packet in line], random.Random(1))
    assert [body for body, _ in receiver.granted] == [message.body for message in feed]


@pytest.mark.parametrize(("old", "hidden"), [(3000, 2000), (100, 59)])
def test_a_restart_whose_start_an_outage_hid(old, hidden):
    feed = make_feed([old, 4000])
    kept, receiver = feed[:old] + feed[old + hidden :], Receiver(MDP3)
    receiver.bring(merged([one_each(MDP3, kept, n) for n in (0, 500)]), random.Random(1))
    assert [body for body, _ in receiver.granted] == [message.body for message in kept]
    assert [(gap.session, gap.first, gap.last) for gap in receiver.feed.gaps()] == [(1, 1, hidden)]


def test_lone_low_numbers_are_rejected_and_do_not_add_up_to_a_session():
    feed = make_feed([6000, 100])
    lines = [one_each(MDP3, feed, delay) for delay in (0, 500)]
    for place, wrong in (3000, 953), (5000, 7):
        lines[0][place] = (
            feed[place].sent_ns,
            MDP3.pack(wrong, [b"d?"], 1, START_NS + feed[place].sent_ns),
        )
    receiver = Receiver(MDP3)
    receiver.bring(merged(lines), random.Random(1))
    assert [body for body, _ in receiver.granted if body != b"d?"] == [m.body for m in feed]
    health = receiver.feed.health().channels["0"]
    assert (health.sessions, health.rejected, health.missing) == (2, 2, 0)


def test_a_new_session_with_an_outage_after_its_first_packet():
    feed = make_feed([50, 2009], new_ids=True)
    lines = [one_each(MOLD, feed[:51] + feed[-10:]), one_each(MOLD, feed, 10**9)]
    receiver = Receiver(MOLD)
    receiver.bring(merged(lines), random.Random(1))
    assert sorted(body for body, _ in receiver.granted) == [message.body for message in feed]


def test_twenty_sessions_reuse_the_same_memory():
    feed, chance = make_feed([1200] * 20, new_ids=True), random.Random(1)
    lines = [carry(MOLD, feed, chance, loss=0.1, delay_ns=delay) for delay in (0, 500_000)]
    receiver = Receiver(MOLD)
    receiver.bring(merged([packets for packets, _ in lines]), chance)
    union = lines[0][1] | lines[1][1]
    health = receiver.feed.health().channels["0"]
    assert sorted(body for body, _ in receiver.granted) == sorted(m.body for m in union)
    assert (health.sessions, {gap.session for gap in receiver.feed.gaps()}) == (
        20,
        {*range(12, 20)},
    )
    highest = {message.era: message.number for message in sorted(union)}
    assert health.missing == sum(highest.values()) - len(union) - (min(union).number - 1)


def test_pitch_numbers_wrap_to_one():
    feed = make_feed([3000, 3000], first=2**32 - 3000)
    receiver = Receiver(PITCH)
    receiver.bring(merged([one_each(PITCH, feed, n) for n in (0, 45_000)]), random.Random(1))
    assert [body for body, _ in receiver.granted] == [message.body for message in feed]
    assert receiver.feed.health().channels["0"].sessions == 1


def judge(feed, line, *packets):
    verdicts = feed.burst(packets, line, 0, payloads=True)
    return [(PacketStatus(v["status"]).name, v["first"], v["count"], v["index"]) for v in verdicts]


def mold(first, count):
    return MOLD.pack(first, [b"%d" % number for number in range(first, first + count)])


def test_statuses_and_a_packet_with_several_new_runs():
    feed = make(MOLD)
    assert judge(feed, 0, mold(5000, 2), mold(5002, 1), mold(5004, 1), mold(5007, 1)) == [
        ("IN_ORDER", 5000, 2, 0),
        ("IN_ORDER", 5002, 1, 1),
        ("AFTER_GAP", 5004, 1, 2),
        ("AFTER_GAP", 5007, 1, 3),
    ]
    assert judge(feed, 1, mold(5000, 2), mold(5002, 8), mold(5013, 0)) == [
        ("DUPLICATE", 5000, 0, 0),
        ("LATE_FILL", 5003, 1, 1),
        ("HEARTBEAT", 5013, 0, 2),
        ("LATE_FILL", 5005, 2, 1),
        ("IN_ORDER", 5008, 2, 1),
    ]
    assert [(gap.first, gap.last) for gap in feed.gaps()] == [(5010, 5012)]


def test_a_mach_datagram_with_several_packets():
    datagram = MACH.pack(1, [b"a", b"b"]) + MACH.pack(4, [b"d"]) + MACH.pack(5, []) + b"junk"
    assert judge(make(MACH), 0, datagram) == [
        ("IN_ORDER", 1, 2, 0),
        ("AFTER_GAP", 4, 1, 0),
        ("HEARTBEAT", 5, 0, 0),
        ("MALFORMED", 5, 0, 0),
    ]


def test_a_packet_that_might_overrun_the_verdicts_is_refused_whole():
    feed = make(MOLD)
    assert judge(feed, 0, mold(1, 2000)) == [("NO_ROOM", 1, 0, 0)]
    assert judge(feed, 0, mold(1, 2000), *[mold(0, 0)] * 500)[0] == ("IN_ORDER", 1, 2000, 0)
    assert feed.health().refused[PacketStatus.NO_ROOM] == 1


def test_health_follows_each_line():
    feed = make_feed([6400])
    receiver = Receiver(MDP3, 3)
    receiver.bring(
        merged([one_each(MDP3, feed, 700), one_each(MDP3, feed[:3200])]), random.Random(1)
    )
    end_ns = START_NS + feed[-1].sent_ns + 700
    a, b, c = receiver.feed.health(now_ns=end_ns + 4_990_000_000).channels["0"].lines
    assert (a.status, b.status, c.status) == tuple(RegionStatus)
    assert (a.wins, b.wins, a.received, a.missed, b.missed) == (3200, 3200, 6400, 0, 3200)
    assert (a.last_receipt_ns, c.last_receipt_ns, a.lead_ns) == (end_ns, None, None)
    assert (b.lead_ns.count, b.lead_ns.mean, b.lead_ns.max) == (50, 700, 700)


@pytest.mark.parametrize("line_ids", [(0, 1), (0, 0)])
def test_a_thread_for_each_line_or_even_two_on_one(line_ids):
    feed, chance = make_feed([30_000], first=10**6), random.Random(1)
    lines = [carry(MOLD, feed, chance, loss=0.02) for _ in line_ids]
    receiver = Receiver(MOLD, window=65_536)
    threads = [
        threading.Thread(
            target=receiver.bring, args=([(t, line, p) for t, p in packets], random.Random(line))
        )
        for line, (packets, _) in zip(line_ids, lines, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    union = sorted(message.body for message in lines[0][1] | lines[1][1])
    assert sorted(body for body, _ in receiver.granted) == union
