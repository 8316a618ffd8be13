"""A handler whose lines come from a capture loop, which these tests play through ctypes."""

import ctypes
import gc
import select
import struct
import sysconfig
import threading
import weakref
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import dpkt
import pytest

import tickweave
from support import cme, itch
from support.commands import run
from support.framings import MOLD
from support.live import eventually, free_addresses, send
from support.needs import need_program
from support.orders import Orders
from support.pcaps import A, B, C, ethernet
from tickweave import NULL, Handler, InputError, IssueKind, PacketStatus

ETHERNET, PAYLOAD, BY_ADDRESS = 0, 1, 255
INVALID_ARGUMENT, STOPPED = -1, -15
TAKE_TOP = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, ctypes.POINTER(c_int64))
CHANNEL = {"name": "itch", "protocol": "moldudp64", "lines": [f"{a}:{port}" for a, port in (A, B)]}
ORDERS = Orders(1000)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built, source = (
        tmp_path_factory.mktemp("loop") / "loop.so",
        Path(__file__).with_name("capture_loop.c"),
    )
    includes = "-I", tickweave.get_include(), "-I", sysconfig.get_path("include")
    run(
        need_program("cc", "gcc"),
        "-shared",
        "-fPIC",
        *includes,
        source,
        tickweave.get_library(),
        "-o",
        built,
    )
    found = ctypes.CDLL(built)
    found.loop_open = ctypes.PyDLL(built).loop_open
    found.loop_open.restype, found.loop_open.argtypes = c_void_p, [ctypes.py_object]
    found.loop_burst.argtypes = c_void_p, c_int, c_char_p, c_size_t, TAKE_TOP
    found.loop_close.argtypes = [c_void_p]
    return found


class Loop:
    def __init__(self, library, handler):
        self._library, self._handle = library, library.loop_open(handler)
        self.tops, self.threads = [], set()
        weakref.finalize(self, library.loop_close, self._handle)

    def _take(self, symbol, length, fields):
        self.tops.append((ctypes.string_at(symbol, length).decode(), *fields[:6]))
        self.threads.add(threading.current_thread())

    def burst(self, *frames, layer=ETHERNET, line=BY_ADDRESS, channel=0, ts_recv=0, has_sink=True):
        packets = b"".join(
            struct.pack(
                "PqIHBx", ctypes.cast(each, c_void_p).value, ts_recv, len(each), channel, line
            )
            for each in frames
        )
        take = TAKE_TOP(self._take) if has_sink else TAKE_TOP()
        return self._library.loop_burst(self._handle, layer, packets, len(frames), take)

    def news(self, *frames):
        count = len(self.tops)
        assert self.burst(*frames) == len(frames)
        return self.tops[count:]

    def spin_until(self, condition):
        eventually(lambda: self.burst() == 0 and condition())


def as_dicts(records):
    return [record.to_dict() for record in records]


def test_two_threads_bring_lossy_lines_that_are_recovered_archived_and_replayed(library, tmp_path):
    events, replayed_events, turn = [], [], threading.Barrier(2)

    def bring(line):
        for start in range(0, 1000, 50):
            turn.wait()
            loop.burst(*(frame for _, frame in line[start : start + 50]))

    with (
        ORDERS.served() as channel,
        Handler([channel], listener=events.append, capture_loop=True, archive=tmp_path) as handler,
    ):
        loop, lines = Loop(library, handler), ORDERS.lossy_lines()
        (other := threading.Thread(target=bring, args=(lines[1],))).start()
        bring(lines[0])
        other.join()
        loop.spin_until(lambda: ORDERS.is_final(loop.tops) and handler.health().current)
    ORDERS.check(loop.tops)
    assert loop.threads <= {other, threading.current_thread()}
    records, health = as_dicts(handler), handler.health().channels["itch"]
    assert [each["seq"] for each in records] == list(ORDERS.packets)
    assert health.retransmitted >= 3
    with Handler.from_archive(tmp_path, replayed_events.append) as replay:
        assert as_dicts(replay) == records
    assert replayed_events == events


def test_each_change_of_a_top_is_given_once_and_no_line_has_a_socket(library):
    address = free_addresses(1)[0]
    with Handler([CHANNEL | {"lines": [address]}], capture_loop=True, queue_records=0) as handler:
        with Handler([CHANNEL | {"lines": [address]}]):
            send(address, ORDERS.packets[7])
        loop = Loop(library, handler)
        assert loop.burst(*ORDERS.packets.values(), layer=PAYLOAD, line=0) == 1000
    last, changes = {}, []
    for number, top in ORDERS.tops.items():
        changes += [(*top, False, number)] * (last.get(top[0]) != top)
        last[top[0]] = top
    assert loop.tops == changes


def test_a_hole_and_silence_make_every_top_stale_until_they_end(library):
    settings = {"hole_wait_seconds": 60, "silence_threshold_seconds": 0.3}
    with Handler([CHANNEL | settings], capture_loop=True) as handler:
        loop = Loop(library, handler)
        loop.burst(*map(ORDERS.frame, range(1, 100)), ORDERS.frame(1, 1), has_sink=False)
        assert [top[5] for top in loop.news()] == [False] * 3
        assert [top[5] for top in loop.news(*map(ORDERS.frame, (101, 102)))] == [True] * 3
        assert loop.news(ORDERS.frame(103)) == []
        assert {top[0] for top in loop.news(ORDERS.frame(100, 1)) if not top[5]} == {
            "AAA",
            "BBB",
            "CCC",
        }
        loop.tops.clear()
        loop.spin_until(lambda: loop.tops)
        assert [top[5] for top in loop.tops] == [True] * 3


def test_no_top_is_given_in_the_middle_of_an_event(library):
    def frame(number, *messages, line=A):
        return ethernet(line, cme.packet(number, cme.START_NS + number, *messages))

    def bid(rpt_seq, size, indicator):
        return cme.level(1, rpt_seq, size=size, indicator=indicator)

    with Handler(
        [CHANNEL | {"protocol": "mdp3", "hole_wait_seconds": 60}], capture_loop=True
    ) as handler:
        loop = Loop(library, handler)
        first = "ESH6", 10**9, 3, NULL, 0
        opening = cme.future(1, b"ESH6"), bid(1, 3, 0x80)
        assert loop.news(frame(1, *opening), frame(1, *opening, line=B)) == [(*first, False, 1)]
        assert loop.news(frame(2, bid(2, 4, 0))) == []
        assert [top[:6] for top in loop.news(frame(4), frame(5))] == [(*first, True)]
        assert loop.news(frame(3, bid(3, 5, 0x80)))[-1][:5] == ("ESH6", 10**9, 5, NULL, 0)


def test_a_symbol_that_is_freed_with_its_session_ends_empty(library):
    def add(number, symbol, session):
        message = itch.message("A", number, number, number, "B", 1, f"{symbol:8}", 10_000)
        return ethernet(A, MOLD.pack(number, [message], session))

    with Handler([CHANNEL | {"max_symbols": 8}], capture_loop=True) as handler:
        loop = Loop(library, handler)
        loop.burst(*(add(number, f"OLD{number}", 1) for number in range(1, 6)))
        loop.spin_until(lambda: len(loop.tops) == 5)
        loop.burst(*(add(number, f"NEW{number}", 2) for number in range(1, 4)))
        loop.spin_until(lambda: any(top[0] == "NEW3" and not top[5] for top in loop.tops))
    assert "OLD1" not in handler.symbols()
    assert {top[0]: top[2] for top in loop.tops} == {
        **{f"OLD{number}": 0 for number in range(1, 6)},
        **{f"NEW{number}": 1 for number in range(1, 4)},
    }


def test_frames_that_no_kernel_would_pass_are_counted_and_not_taken(library):
    def with_checksum(frame):
        parsed = dpkt.ethernet.Ethernet(frame)
        parsed.data.sum = 0
        return bytes(parsed)

    good, issues = with_checksum(ORDERS.frame(1)), []
    tagged = (second := with_checksum(ORDERS.frame(2)))[:12] + b"\x81\0\0\1" + second[12:]
    damaged = good[:-1] + bytes([good[-1] ^ 1])
    with Handler([CHANNEL], listener=issues.append, capture_loop=True) as handler:
        loop = Loop(library, handler)
        others = good[:50], bytes(60), ethernet(C, ORDERS.packets[1])
        assert loop.burst(damaged, *others, good, tagged) == 2
        assert loop.burst(good, line=2) == loop.burst(good, ts_recv=-1) == 0
        assert loop.burst(good, layer=PAYLOAD, line=0, channel=1) == 0
        assert loop.burst(good, layer=2) == INVALID_ARGUMENT
    assert [each.seq for each in handler] == [1, 2] and handler.health().channels[
        "itch"
    ].conflicts == 0
    assert (handler.health().bad_checksums, handler.health().refused_frames) == (
        1,
        {
            PacketStatus.CUT_SHORT: 1,
            PacketStatus.NOT_UDP: 1,
            PacketStatus.NO_CHANNEL: 1,
            PacketStatus.INVALID: 3,
        },
    )
    assert [each.kind for each in issues if each.kind] == [IssueKind.SOCKET_DROPS]


def test_run_calls_back_on_its_thread_while_another_brings_the_bursts(library):
    def on_record(record):
        seen.append((record.seq, threading.current_thread()))
        if record.seq == 1000:
            handler.stop()

    seen = []
    handler = Handler([CHANNEL], on_record=on_record, capture_loop=True)
    with handler:
        frames = map(ORDERS.frame, ORDERS.packets)
        loop = threading.Thread(
            target=lambda: (
                eventually(lambda: handler._run.caller) and Loop(library, handler).burst(*frames)
            )
        )
        loop.start()
        handler.run()
    loop.join()
    assert seen == [(number, threading.current_thread()) for number in ORDERS.packets]


def test_a_reader_that_sleeps_is_woken_for_a_burst(library):
    with Handler([CHANNEL], capture_loop=True) as handler:
        queue, signal = handler._run.core.queue, handler._run.core.row_signal
        assert queue.may_sleep()
        Loop(library, handler).burst(ORDERS.frame(1))
        eventually(lambda: select.select([signal.reader], [], [], 0)[0])


def test_a_burst_is_refused_once_its_run_has_stopped_or_its_handler_is_gone(library):
    with Handler([CHANNEL], capture_loop=True) as handler:
        loop = Loop(library, handler)
        assert loop.burst(ORDERS.frame(1)) == 1
    with handler:
        assert loop.burst(ORDERS.frame(2)) == loop.burst() == STOPPED
        assert Loop(library, handler).burst(ORDERS.frame(1)) == 1
    gone = weakref.ref(handler._run)
    del handler
    gc.collect()
    assert (gone(), loop.burst(ORDERS.frame(2))) == (None, STOPPED)


def test_a_handler_that_cannot_take_frames_says_why(library):
    with pytest.raises(RuntimeError, match="has not been started"):
        Loop(library, Handler([CHANNEL], capture_loop=True))
    with (
        Handler([CHANNEL | {"lines": free_addresses(1)}]) as handler,
        pytest.raises(InputError, match="capture_loop=True"),
    ):
        Loop(library, handler)
    with pytest.raises(InputError, match="cannot be told apart"):
        Handler([CHANNEL, CHANNEL | {"name": "other"}], capture_loop=True).start()
