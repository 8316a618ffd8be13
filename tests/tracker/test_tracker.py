import pytest

from tickweave import Gap, SequenceTracker
from tickweave import SequenceStatus as Status


def observe(tracker, numbers):
    return [tracker.observe("c", number, ts_recv=0).name for number in numbers]


def open_gaps(tracker):
    return [(gap.first, gap.last) for gap in tracker.gaps()]


def test_a_number_that_comes_late_is_granted_once():
    tracker = SequenceTracker()
    assert observe(tracker, [1, 2, 2]) == ["IN_ORDER", "IN_ORDER", "DUPLICATE"]
    assert tracker.observe("c", 6, ts_recv=77) is Status.AFTER_GAP
    assert observe(tracker, [4, 4]) == ["LATE_FILL", "DUPLICATE"]
    assert tracker.gaps() == [Gap("c", None, 3, 3, 77), Gap("c", None, 5, 5, 77)]


def test_packets_may_partly_overlap():
    tracker = SequenceTracker()
    assert tracker.claim("c", 1, 5) == (Status.IN_ORDER, [(1, 5)])
    assert tracker.claim("c", 4, 4) == (Status.IN_ORDER, [(6, 2)])
    assert tracker.claim("c", 10, 2) == (Status.AFTER_GAP, [(10, 2)])
    assert tracker.claim("c", 7, 7) == (Status.LATE_FILL, [(8, 2), (12, 2)])
    assert tracker.claim("c", 2, 9) == (Status.DUPLICATE, [])


def test_channels_and_sessions_are_apart():
    tracker = SequenceTracker()
    names = [("c", None), ("c", "s"), ("c", 1), (1, None), ("1", None), ("d", "s")]
    for channel, session in names:
        assert tracker.observe(channel, 1, session) is Status.IN_ORDER
        tracker.observe(channel, 3, session)
    assert [(gap.channel, gap.session) for gap in tracker.gaps()] == names


def test_an_open_gap_is_filled_at_any_age_and_the_rest_is_too_old():
    tracker = SequenceTracker(window=64)
    observe(tracker, [1, 2, *range(4, 5000)])
    assert observe(tracker, [3, 3, 2]) == ["LATE_FILL", "TOO_OLD", "TOO_OLD"]
    assert (tracker.gaps(), tracker.stats().too_old) == ([], 2)


def test_a_number_just_below_the_first_is_a_late_fill():
    tracker = SequenceTracker()
    assert observe(tracker, [100, 101, 97, 97]) == [*["IN_ORDER"] * 2, "LATE_FILL", "DUPLICATE"]
    assert open_gaps(tracker) == [(98, 99)]


def test_a_heartbeat_exposes_a_lost_tail():
    tracker = SequenceTracker()
    observe(tracker, [1, 2])
    tracker.heartbeat("c", 3)
    assert tracker.gaps() == []
    tracker.heartbeat("c", 6, ts_recv=9)
    assert tracker.gaps() == [Gap("c", None, 3, 5, 9)]
    assert observe(tracker, [3, 6]) == ["LATE_FILL", "AFTER_GAP"]
    assert tracker.gaps() == [Gap("c", None, 4, 5, 9)]


@pytest.mark.parametrize("before", [[], [1], [1, 2, 3]])
def test_one_enormous_number_does_not_silence_the_channel(before):
    tracker = SequenceTracker(window=128)
    observe(tracker, [*before, 2**62])
    after = range(len(before) + 1, 1000)
    assert set(observe(tracker, after)) == {"IN_ORDER"}
    assert (tracker.gaps(), tracker.stats().retracted_jumps) == ([], 1)


def test_a_jump_stands_when_more_numbers_or_the_end_confirm_it():
    tracker = SequenceTracker(window=128)
    assert observe(tracker, [1, 2, 10**6, 10**6])[2:] == ["AFTER_GAP", "DUPLICATE"]
    assert open_gaps(tracker) == [(3, 10**6 - 1)]
    assert observe(tracker, [3, 10**6 + 1, 10**6, 4]) == [
        *["IN_ORDER"] * 2,
        "DUPLICATE",
        "LATE_FILL",
    ]
    assert (open_gaps(tracker), tracker.stats().retracted_jumps) == ([(5, 10**6 - 1)], 0)


def test_past_max_gaps_the_oldest_is_abandoned_and_counted():
    tracker = SequenceTracker(window=32, max_gaps=10)
    observe(tracker, range(0, 2000, 2))
    assert len(tracker.gaps()) < 100
    assert len(tracker.gaps()) + tracker.stats().abandoned_gaps == 999


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (("", 1, 1), "channel"),
        ((True, 1, 1), "channel"),
        (("c", -1, 1), "first"),
        (("c", 1.0, 1), "first"),
        (("c", 1, 0), "count"),
        (("c", 2**63 - 1, 2), "runs past"),
        (("c", 1, 1, 1.5), "session"),
        (("c", 1, 1, None, 1.5), "ts_recv"),
    ],
)
def test_bad_input_is_named(arguments, name):
    with pytest.raises((TypeError, ValueError), match=name):
        SequenceTracker().claim(*arguments)
