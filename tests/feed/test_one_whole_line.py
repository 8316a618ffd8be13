"""With one line whole and the other damaged in any way, nothing is lost or repeated."""

import os
import random
import signal
import threading

import pytest

from support.framings import FRAMINGS, MDP3, MOLD, PITCH
from tickweave import Delivery, Feed, PacketStatus, RegionStatus, SequenceTracker

MS, START_NS, COUNT = 10**6, 1_772_461_800 * 10**9, 40
every_framing = pytest.mark.parametrize("framing", FRAMINGS, ids=lambda framing: framing.name)


def body(number):
    return b"live%12d" % number


def packet(framing, number):
    return framing.pack(number, [body(number)], 2, START_NS + number * MS)


def make(framing, lines=2, **settings):
    return Feed([{"protocol": framing.name, "lines": lines}], **settings)


def damage(framing, line, chance):
    """Return the line's (time, payload) with one fault, on one or several packets."""
    at, size = chance.choice([0, 1, chance.randrange(COUNT - 5)]), chance.choice([1, 2, 5])
    before, hit, after = line[:at], line[at : at + size], line[at + size :]
    kind = chance.choice(["flip"] * 4 + ["loss", "silence", "lag", "cut", "replay", "old"])
    if kind == "flip":
        byte, bit = chance.randrange(len(hit[0][1])), 1 << chance.randrange(8)
        hit = [(t, p[:byte] + bytes([p[byte] ^ bit]) + p[byte + 1 :]) for t, p in hit]
    elif kind == "cut":
        hit = [(t, p[: chance.randrange(len(p))]) for t, p in hit]
    elif kind == "replay":
        hit += [(hit[-1][0], p) for _, p in before]
    elif kind == "old":
        sent_ns = START_NS - 86_400 * 10**9
        old = (framing.pack(500_000 + n, [b"old%d" % n], 1, sent_ns + n) for n in range(size))
        hit += [(hit[-1][0], p) for p in old]
    elif kind == "lag":
        lag_ns = chance.choice([5, 700, 60_000]) * MS
        hit, after = [], [(t + lag_ns, p) for t, p in hit + after]
    else:
        hit, after = [], after * (kind == "loss")
    return before + hit + after


@every_framing
def test_in_order_each_number_comes_once_and_is_true_or_in_a_conflict(framing):
    for seed in range(150):
        chance = random.Random(seed)
        first, step_ns = chance.choice([1, 5000]), chance.choice([20_000, 30 * MS])
        numbers = range(first, first + COUNT)
        whole = [(START_NS + (n - first) * step_ns, packet(framing, n)) for n in numbers]
        lead_ns = chance.choice([-5000, 5000])
        arrivals = [(t + lead_ns, 0, p) for t, p in whole]
        arrivals += [(t, 1, p) for t, p in damage(framing, whole, chance)]
        feed, released = make(framing, in_order=True), []
        for time_ns, line, payload in sorted(arrivals, key=lambda each: each[0]):
            released += feed.poll(time_ns)
            feed.burst([payload], line, time_ns, payloads=True)
        released += feed.finish()
        deliveries = [each for each in released if isinstance(each, Delivery)]
        gaps = [each for each in released if not isinstance(each, Delivery)]
        assert [each.first for each in deliveries] == list(numbers), seed
        assert {gap.reason for gap in gaps} <= {"conflict"}, seed
        flagged = {n for gap in gaps for n in range(gap.first, gap.last + 1)}
        wrong = {each.first for each in deliveries if not each.payload.endswith(body(each.first))}
        # A flipped digit can give a packet the very bytes of the next, which is then in doubt too.
        assert wrong <= flagged and len(flagged) <= 6, seed


def send(feed, line, time_ms, *payloads):
    verdicts = feed.burst(payloads, line, START_NS + time_ms * MS, payloads=True)
    return [PacketStatus(status).name for status in verdicts["status"]]


def test_a_wrong_session_is_left_when_the_true_one_goes_on():
    feed = make(MOLD, lines=1, in_order=True)
    send(feed, 0, 0, *(packet(MOLD, n) for n in (1, 2, 3)))
    send(feed, 0, 1, *(MOLD.pack(n, [b"old%d" % n], 1) for n in (1, 2)))
    released = feed.poll(START_NS + 100 * MS)
    send(feed, 0, 101, *(packet(MOLD, n) for n in (4, 5, 6)))
    released += feed.poll(START_NS + 900 * MS) + feed.poll(START_NS + 920 * MS)
    assert [(each.session, each.first, getattr(each, "reason", "")) for each in released] == [
        *((0, n, "") for n in (1, 2, 3)),
        *((1, n, "") for n in (1, 2)),
        (1, 1, "conflict"),
        *((2, n, "") for n in (4, 5, 6)),
    ]
    assert repr(released[5]).startswith("Gap(channel=")
    assert repr(released[5]).endswith(f"ts_recv={released[5].ts_recv}, reason='conflict')")


def test_equal_messages_on_one_line_are_all_delivered():
    feed = make(MOLD, lines=1, in_order=True)
    numbers = [*range(1, 50), *range(60, 100)]
    send(feed, 0, 0, *(MOLD.pack(n, [b"same"]) for n in numbers))
    assert [each.first for each in feed.finish() if isinstance(each, Delivery)] == numbers


@pytest.mark.parametrize("in_order", [False, True])
def test_other_bytes_are_a_conflict_and_repeats_are_not_life(in_order):
    feed = make(MOLD, in_order=in_order)
    for line in 0, 1:
        send(feed, line, 0, packet(MOLD, 1), packet(MOLD, 2))
    send(feed, 0, 1, packet(MOLD, 3))
    assert send(feed, 1, 1, MOLD.pack(3, [b"other"], 2)) == ["CONFLICT"]
    send(feed, 0, 9000, packet(MOLD, 4))
    send(feed, 1, 9000, packet(MOLD, 2))
    health = feed.health(now_ns=START_NS + 9000 * MS).channels["0"]
    assert health.conflicts == 1
    assert [line.status for line in health.lines] == [RegionStatus.ACTIVE, RegionStatus.SILENT]


def test_first_copy_takes_back_the_hole_before_a_false_number():
    feed = make(MDP3)
    for number in range(1, 12):
        wild = MDP3.pack(number + 2**20, [body(number)], 2, START_NS + number * MS)
        send(feed, 1, number, wild if number in (4, 5, 6) else packet(MDP3, number))
        send(feed, 0, number, packet(MDP3, number))
    health = feed.health().channels["0"]
    assert (health.missing, health.sessions, feed.gaps()) == (0, 1, [])


@every_framing
@pytest.mark.parametrize("old_first", [1, 500_000, 9_000_000])
@pytest.mark.parametrize("old_count", [1, 2, 5, 12])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_first_copy_misses_nothing_from_before_it_joined(framing, old_first, old_count, order):
    feed, sent_ns = make(framing), START_NS - 86_400 * 10**9
    old = range(old_first, old_first + old_count)
    send(feed, 1, 0, *(framing.pack(n, [b"old%d" % n], 1, sent_ns + n) for n in old))
    for step in range(COUNT):
        number = 5_000_000 + step
        for line in order:
            send(feed, line, step, framing.pack(number, [body(number)], 2, START_NS + step * MS))
    # With no session id and no sending time, these are the very bytes of a long loss.
    is_like_loss = framing is PITCH and old_first < 5_000_000
    missing = feed.health().channels["0"].missing
    assert (missing, len(feed.gaps())) == ((5_000_000 - old.stop, 1) if is_like_loss else (0, 0))
    for line in order:
        send(
            feed,
            line,
            COUNT,
            *(framing.pack(number + n, [body(n)], 2, START_NS + COUNT * MS) for n in (3, 4)),
        )
    assert feed.health().channels["0"].missing == missing + 2


def test_a_stray_unit_that_comes_first_does_not_keep_the_channel():
    feed = make(PITCH)
    send(feed, 0, 0, PITCH.pack(1, [b"stray"], unit=9))
    assert send(feed, 1, 1, packet(PITCH, 1), packet(PITCH, 2)) == ["IN_ORDER"] * 2
    assert send(feed, 0, 1, packet(PITCH, 1), packet(PITCH, 2)) == ["DUPLICATE"] * 2


def test_a_tracker_refuses_nothing_after_a_wild_first_number_and_frees_sessions():
    tracker = SequenceTracker(window=64)
    tracker.observe("c", 10**6)
    assert [tracker.claim("c", n, 1).parts for n in (1, 2, 3)] == [[(n, 1)] for n in (1, 2, 3)]
    for session in range(70_000):
        tracker.observe("c", 1, session)
        tracker.observe("c", 3, session)
        [gap] = tracker.forget("c", session)
    assert (gap.first, gap.last, tracker.gaps(), tracker.stats().missing) == (2, 2, [], 70_000)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_uses_the_feed_or_gets_a_clear_error():
    feed, stop = make(MOLD), threading.Event()
    payloads = [packet(MOLD, 1)] * 20_000

    def keep_busy():
        while not stop.is_set():
            feed.burst(payloads, 0, 0, payloads=True)

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for _ in range(5):
            if (child := os.fork()) == 0:
                status = 1
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(20)
                    status = int(send(feed, 0, 0, packet(MOLD, 2)) != ["IN_ORDER"])
                except RuntimeError as error:
                    status = int("forked" not in str(error))
                finally:
                    os._exit(status)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()
