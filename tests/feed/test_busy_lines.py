"""Long, fast feeds that are joined in the middle of a session."""

import pytest

from support.framings import MDP3, MOLD
from support.pcaps import START_NS, A, B, write_lines
from tickweave import Delivery, Feed, arbitrate

FIRST = 5_000_000


def line(framing, count, step_ns, *, lag_ns=0, lost=(), numbers=None, bodies=None, first=FIRST):
    """Return each (time, payload). `numbers` and `bodies` say which are false, by their place."""

    def packet(place):
        number = first + (numbers or {}).get(place, place)
        body = (bodies or {}).get(place, b"%d of %d" % (place, first))
        return framing.pack(number, [body], 2, START_NS + place * step_ns + FIRST - first)

    return [(n * step_ns + lag_ns, packet(n)) for n in range(count) if n not in lost]


def run(framing, *lines):
    """Return the places that were delivered, and each gap's reason and places."""
    feed = Feed([{"protocol": framing.name, "lines": len(lines)}], in_order=True)
    arrivals = [(time, index, data) for index, each in enumerate(lines) for time, data in each]
    for time_ns, index, data in sorted(arrivals):
        feed.burst([data], index, START_NS + time_ns, payloads=True)
    released = feed.finish()
    gaps = [each for each in released if not isinstance(each, Delivery)]
    return (
        [each.first - FIRST for each in released if isinstance(each, Delivery)],
        [(gap.reason, gap.first - FIRST, gap.last - FIRST) for gap in gaps],
    )


def test_a_line_that_has_just_erred_still_fills_the_others_losses():
    erring = line(MDP3, 4000, 10_000, numbers={500: 2**24})
    lossy = line(MDP3, 4000, 10_000, lag_ns=30_000, lost={505, *range(550, 4000, 100)})
    assert run(MDP3, erring, lossy) == (list(range(4000)), [])


def test_a_twin_that_comes_thousands_of_messages_late_is_still_compared():
    damaged = line(MOLD, 12_000, 1000, bodies={100: b"false"})
    whole = line(MOLD, 12_000, 1000, lag_ns=9_000_000)
    assert run(MOLD, damaged, whole) == (list(range(12_000)), [("conflict", 100, 100)])


@pytest.mark.parametrize("lost", [100, 1000])
def test_a_loss_just_after_joining_costs_nothing_before_it(lost):
    delivered, gaps = run(MDP3, line(MDP3, 8000, 1000, lost={lost}))
    assert (delivered, gaps) == ([n for n in range(8000) if n != lost], [("lost", lost, lost)])


@pytest.mark.parametrize("ahead", [8, 64])
def test_on_one_line_a_number_that_is_a_little_too_high_is_no_restart(ahead):
    delivered, gaps = run(MDP3, line(MDP3, 2000, 100_000, numbers={1000: 1000 + ahead}))
    assert delivered == [n for n in range(2000) if n != 1000]
    assert set(gaps) <= {("lost", 1000, 1000), ("conflict", 1000 + ahead, 1000 + ahead)}


def test_messages_that_are_often_alike_make_no_conflict():
    alike = {n: b"alike" for n in range(3000) if n % 5 < 2}
    one = line(MOLD, 3000, 100_000, bodies=alike, lost=set(range(20, 3000, 37)))
    other = line(MOLD, 3000, 100_000, lag_ns=300_000, bodies=alike, lost=set(range(21, 3000, 74)))
    assert run(MOLD, one, other) == (list(range(3000)), [])


def test_two_conflicts_in_a_held_capture_flag_nothing_between_them(tmp_path):
    damaged = line(MOLD, 12_000, 10_000, bodies={500: b"false", 11_000: b"false"})
    paths = write_lines(tmp_path, {A: damaged, B: line(MOLD, 12_000, 10_000, lag_ns=30_000)})
    [channel] = arbitrate(paths).channels
    assert [(each.first - FIRST, each.last - FIRST) for each in channel.conflict_ranges] == [
        (500, 500),
        (11_000, 11_000),
    ]


def test_a_restart_soon_after_a_capture_begins_keeps_the_first_session(tmp_path):
    packets = line(MDP3, 200, 1000) + line(MDP3, 500, 1000, lag_ns=10**7, lost={0}, first=1)
    [channel] = arbitrate(write_lines(tmp_path, {A: packets})).channels
    assert (channel.sessions, channel.unique, channel.missing) == (2, 699, 1)
