"""Finding a packet's channel and line, taking buffers, and refusing what is bad."""

import mmap
import random
import sys
import threading

import numpy as np
import pytest

from support.bursts import make
from support.framings import FRAMINGS, MDP3, MOLD, PITCH
from support.pcaps import A, B, C, ch310_frames, ethernet
from tickweave import Feed, PacketStatus

PAYLOAD = MOLD.pack(1, [b"one"])
FRAME = ethernet(A, PAYLOAD)


def statuses(verdicts):
    return [PacketStatus(status).name for status in verdicts["status"]]


def changed(at, value):
    return FRAME[:at] + bytes([value]) + FRAME[at + 1 :]


def test_the_real_lines_give_the_known_counts(captures):
    frames = sorted((t, line, f) for line in (0, 1) for t, f in ch310_frames(captures, line))
    feed = make(MDP3)
    verdicts = feed.burst([frame for _, _, frame in frames], ts_recv=[t for t, _, _ in frames])
    assert verdicts["line"].tolist() == [line for _, line, _ in frames]
    new = verdicts["first"][verdicts["count"] == 1]
    assert new.tolist() == list(range(new[0], new[0] + 22_627))
    assert feed.health().channels["0"].missing == 0


def test_tags_options_and_ipv6_move_the_payload():
    feed = Feed([{"protocol": "MoldUDP64", "lines": ["233.252.0.1:31001", "[ff3e::1]:7"]}])
    tagged = FRAME[:12] + b"\x88\xa8\0\1\x81\0\0\2" + FRAME[12:]
    with_options = changed(14, 0x46)[:34] + bytes(4) + FRAME[34:]
    frames = [FRAME, tagged, with_options, ethernet(("ff3e::1", 7), PAYLOAD)]
    verdicts = feed.burst(frames)
    assert statuses(verdicts) == ["IN_ORDER", *["DUPLICATE"] * 3]
    assert verdicts["payload_offset"].tolist() == [42, 50, 46, 62]
    assert verdicts["line"].tolist() == [0, 0, 0, 1]
    assert set(verdicts["payload_length"].tolist()) == {len(PAYLOAD)}


def test_many_channels_are_told_apart_and_a_given_line_overrides_the_address():
    places = [[(f"233.252.{line}.{n % 200}", 9000 + n) for line in (0, 1)] for n in range(300)]
    feed = Feed(
        {"protocol": "moldudp64", "lines": [f"{a}:{p}" for a, p in pair]} for pair in places
    )
    verdicts = feed.burst([ethernet(pair[0], PAYLOAD) for pair in places], line=1)
    assert verdicts[["channel", "line", "count"]].tolist() == [(n, 1, 1) for n in range(300)]


def test_pitch_units_share_a_destination():
    lines = ["233.252.0.1:31001"]
    frames = [ethernet(A, PITCH.pack(1, [b"x"], unit=unit)) for unit in (2, 1, 3, 2)]
    feed = Feed([{"protocol": "pitch", "lines": lines, "stream": unit} for unit in (1, 2)])
    verdicts = feed.burst(frames)
    assert statuses(verdicts) == ["IN_ORDER", "IN_ORDER", "NO_CHANNEL", "DUPLICATE"]
    assert verdicts["channel"][[0, 1, 3]].tolist() == [1, 0, 1]
    unnamed = make(PITCH).burst(frames)
    assert statuses(unnamed) == ["IN_ORDER", "NO_CHANNEL", "NO_CHANNEL", "DUPLICATE"]


@pytest.mark.parametrize("in_order", [False, True])
def test_bad_frames_get_a_status_and_are_counted(in_order):
    bad = {
        "NOT_UDP": [changed(13, 6), changed(23, 6)],
        "FRAGMENT": [changed(20, 0x20), changed(21, 1)],
        "CUT_SHORT": [FRAME[:size] for size in range(len(FRAME))] + [changed(39, 7)],
        "NO_CHANNEL": [ethernet(C, PAYLOAD)],
        "MALFORMED": [ethernet(B, PAYLOAD[:-1]), ethernet(B, b""), ethernet(B, PAYLOAD + b"x")],
    }
    feed = make(MOLD, in_order=in_order)
    for status, frames in bad.items():
        assert statuses(feed.burst(frames)) == [status] * len(frames)
    assert (
        statuses(feed.burst([PAYLOAD] * 2, [2, 0], channel=[0, 1], payloads=True))
        == ["INVALID"] * 2
    )
    health = feed.health()
    counted = {status.name: count for status, count in health.refused.items() if count}
    assert counted == {"INVALID": 2} | {status: len(frames) for status, frames in bad.items()}
    assert health.channels["0"].unique == 0


@pytest.mark.parametrize("framing", FRAMINGS, ids=lambda framing: framing.name)
@pytest.mark.parametrize("in_order", [False, True])
def test_verdicts_on_damaged_frames_stay_inside_them(framing, in_order):
    chance, frames = random.Random(1), []
    for number in range(1, 4000):
        frame = bytearray(ethernet(A, framing.pack(number, [b"body"], 1, number)))
        frame[chance.randrange(len(frame))] = chance.randrange(256)
        frames.append(frame)
    verdicts = make(framing, in_order=in_order).burst(frames)
    assert (verdicts["payload_offset"] + verdicts["payload_length"] <= len(frames[0])).all()
    assert (verdicts["message_offset"][verdicts["count"] > 0] < len(frames[0])).all()
    assert verdicts["count"].sum() > 500


def test_any_buffer_is_taken():
    frames = [ethernet(A, MOLD.pack(number, [b"x"])) for number in (1, 2, 3)]
    size, mapped = len(frames[0]), mmap.mmap(-1, 4096)
    for index, frame in enumerate(frames):
        mapped[1 + 1000 * index : 1 + 1000 * index + size] = frame
    for packets, options in [
        ([frames[0], bytearray(frames[1]), memoryview(frames[2])], {}),
        (np.frombuffer(b"".join(frames), "u1").reshape(3, -1), {}),
        (b"".join(frames), {"lengths": [size] * 3}),
        (mapped, {"offsets": np.arange(3, dtype="u2") * 1000 + 1, "lengths": np.full(3, size)}),
    ]:
        assert make(MOLD).burst(packets, **options)["first"].tolist() == [1, 2, 3]
    mapped.close()  # which fails if a view was kept
    assert len(make(MOLD).burst([])) == 0


def test_other_threads_run_during_a_burst():
    """With a switch interval this long, the watcher runs only if the burst lets go."""
    feed, seen, start = make(MOLD), [], threading.Event()

    def watch():
        start.wait()
        seen.append(feed.health().channels["0"].lines[0].packets)

    watcher, interval = threading.Thread(target=watch), sys.getswitchinterval()
    places = {"offsets": np.zeros(10**6, "i8"), "lengths": np.full(10**6, len(FRAME))}
    sys.setswitchinterval(100)
    try:
        watcher.start()
        start.set()
        for _ in range(200):
            if feed.burst(FRAME, **places) is not None and seen:
                break
        during = list(seen)
    finally:
        sys.setswitchinterval(interval)
    watcher.join()
    assert during


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"packets": FRAME}, "sequence of buffers"),
        ({"packets": [FRAME, "text"]}, "buffer 1: "),
        ({"packets": [np.zeros(8)[::2]]}, "buffer 0: .*contiguous"),
        ({"packets": FRAME, "lengths": [10, 99]}, "packet 1: 99 bytes at offset 10 run past"),
        ({"packets": FRAME, "lengths": [10], "offsets": [-1]}, "packet 0: offsets must be"),
        ({"packets": [FRAME], "ts_recv": 1.5}, "ts_recv must be"),
        ({"packets": [FRAME], "ts_recv": [1, 2]}, "2 values for 1 packets"),
        ({"packets": [FRAME], "line": 256}, "line must be from 0 to 255"),
        ({"packets": [PAYLOAD], "payloads": True}, "give the line"),
        ({"packets": [FRAME], "channel": "other"}, "no channel is named 'other'"),
    ],
)
def test_a_bad_call_raises_and_judges_nothing(arguments, message):
    feed = make(MOLD)
    with pytest.raises((TypeError, ValueError), match=message):
        feed.burst(**arguments)
    assert feed.health().channels["0"].lines[0].packets == 0


ONE = {"name": "x", "protocol": "mdp3", "lines": ["233.252.0.1:1"]}


@pytest.mark.parametrize(
    ("channels", "message"),
    [
        ([], "number of channels"),
        (ONE, "list of dicts"),
        ([ONE | {"protocol": "fix"}], "channel 'x': protocol must be one of"),
        ([ONE | {"line": 2}], "did you mean 'lines'"),
        ([ONE | {"lines": 9}], "from 1 to 8"),
        ([ONE | {"lines": ["host:1"]}], "'host:1' is not ADDRESS:PORT"),
        ([ONE | {"stream": 1}], "mdp3 has none"),
        ([ONE, ONE], "two channels are named"),
        ([ONE, ONE | {"name": "y"}], "channel 'y': it shares a destination"),
        ([ONE, ONE | {"name": "y", "lines": 2}], "as addresses, or none"),
    ],
)
def test_a_bad_configuration_names_the_cause(channels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Feed(channels)
