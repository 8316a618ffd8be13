"""Holes, the queue, and asking again. Packets are built without the simulator."""

import re
import struct

import pytest

from support import cme, itch
from support.driving import MILLISECOND, RETRANSMISSION, Driven, check_pairs
from support.framings import IEX, MOLD
from tickweave import Phase, RowFlag


def add(number):
    return itch.message("A", 1, number, number, "B", 100, "AAA     ", 10_000)


def mold(first, last=None):
    return MOLD.pack(first, [add(n) for n in range(first, (last or first) + 1)])


def trade(number):
    return cme.packet(number, cme.START_NS + number, cme.trade(1, number))


def framed(*packets):
    return b"".join(struct.pack("<H", len(packet)) + packet for packet in packets)


LOGIN = framed(cme.packet(1, cme.START_NS + 10**9, cme.message(15, b"\x1e")))
LOGOUT = framed(cme.packet(2, cme.START_NS + 10**9, cme.message(16, b"done".ljust(180, b"\0"))))


def started(protocol, *origins, **settings):
    handler = Driven(protocol, *origins, **settings)
    handler.both(trade(1) if protocol == "mdp3" else mold(1))
    handler.wait()
    assert (handler.phase, handler.numbers()) == (Phase.REALTIME, [1])
    return handler


def log_on(handler):
    """Return the range that it then asks for."""
    logon = b"9=21\x0135=A\x01553=CME\x01554=CME\x01"
    assert handler.sent()[-1] == logon + b"10=%03d\x01" % (sum(logon) % 256)
    handler.push(LOGIN, origin=RETRANSMISSION)
    [request] = handler.sent()
    assert int(request[-4:-1]) == sum(request[:-7]) % 256 and b"\x011180=310\x01" in request
    return tuple(map(int, re.findall(rb"\x01118[23]=(\d+)", request)))


def test_after_start_up_a_packet_in_its_turn_is_never_held():
    handler = started("moldudp64", "retransmit")
    for number in range(2, 50):
        handler.push(mold(number), number % 2)
        assert (handler.numbers()[-1], handler.health().queued) == (number, 0)
        assert handler.records[-1].ts_proc == handler.records[-1].ts_recv


def test_a_queue_that_is_exactly_full_has_not_overflowed():
    handler = started("moldudp64", queue_packets=100)
    handler.both(*map(mold, range(3, 103)))
    assert handler.health().queued == 100 and handler.book("AAA").stale
    handler.push(mold(2))
    handler.wait(0)
    assert (handler.numbers(), handler.issues()) == (list(range(1, 103)), [])
    assert not handler.book("AAA").stale


def test_one_more_overflows_and_nothing_queued_is_lost():
    handler = started("moldudp64", queue_packets=100)
    handler.both(*map(mold, range(3, 104)))
    handler.wait()
    assert handler.issues() == ["QUEUE_OVERFLOW", "SEQUENCE_ERROR"]
    assert (handler.numbers(), handler.gaps()) == ([1, *range(3, 104)], [(2, 2, "lost")])
    assert handler.records[2].flags == RowFlag.AFTER_GAP | RowFlag.STALE | RowFlag.LAST_IN_EVENT


def test_a_hole_waits_by_count_as_well_as_by_timer():
    handler = started("moldudp64", "retransmit", hole_wait_packets=5)
    handler.both(*map(mold, range(3, 8)))
    assert handler.sent() == []
    handler.push(mold(8))
    assert [each[10:] for each in handler.sent()] == [struct.pack(">QH", 2, 1)]


def test_ten_gaps_under_a_limit_of_three_are_ten_replays():
    handler = started("mdp3", "retransmit", "snapshots", attempts=3)
    for lost in range(2, 32, 3):
        handler.both(trade(lost + 1), trade(lost + 2))
        handler.wait()
        assert log_on(handler) == (lost, lost)
        handler.push(framed(trade(lost)) + LOGOUT, origin=RETRANSMISSION)
    assert (handler.results("tcp"), handler.results("market")) == (["SUCCEEDED"] * 10, [])
    assert (handler.numbers(), handler.health().sessions) == (list(range(1, 32)), 1)


def test_partial_replies_are_followed_up_at_once():
    handler = started("moldudp64", "retransmit")
    handler.both(mold(101))
    handler.wait()
    for first in range(2, 101, 10):
        assert [each[10:] for each in handler.sent()] == [struct.pack(">QH", first, 101 - first)]
        handler.push(mold(first, min(first + 9, 100)), origin=RETRANSMISSION)
    assert (handler.numbers(), handler.results("tcp")) == (list(range(1, 102)), ["SUCCEEDED"])


@pytest.mark.parametrize(
    ("sign", "last"), [(mold(3), 2), (MOLD.pack(6, []), 5)], ids=["packet", "heartbeat"]
)
def test_in_silence_the_timer_acts_and_attempts_are_bounded(sign, last):
    handler = started("moldudp64", "retransmit")
    handler.push(sign)
    handler.wait(9 * MILLISECOND)
    assert handler.sent() == []
    handler.wait(60_000 * MILLISECOND)
    assert [server for _, kind, _, server, _ in handler.requests if kind == 1] == [0, 1, 2]
    assert (handler.results("tcp"), handler.gaps()) == (["FAILED"] * 3, [(2, last, "lost")])
    assert handler.phase == Phase.REALTIME


def test_a_server_that_keeps_refusing_is_asked_less_and_less_often():
    handler = started("moldudp64", "retransmit", attempts=8)
    handler.both(mold(3))
    handler.wait()
    for rest_ms in 0, 125, 250, 500, 1000, 1000:
        assert len(handler.sent()) == 1
        handler.end(RETRANSMISSION, "Connection refused")
        if rest_ms:
            handler.wait(rest_ms * MILLISECOND - 1)
            assert handler.sent() == []
            handler.wait(1)
    handler.push(mold(2), origin=RETRANSMISSION)
    assert (handler.results("tcp"), handler.numbers()) == (
        ["FAILED"] * 6 + ["SUCCEEDED"],
        [1, 2, 3],
    )


def test_a_line_can_fill_a_hole_while_a_refusing_server_is_left_to_rest():
    handler = started("moldudp64", "retransmit", request_size=1)
    handler.both(mold(4))
    handler.wait()
    for _ in range(2):
        handler.end(RETRANSMISSION, "Connection refused")
    handler.sent()
    handler.push(mold(2))
    handler.push(mold(3))
    assert (handler.sent(), handler.numbers(), handler.phase) == ([], [1, 2, 3, 4], Phase.REALTIME)


def test_a_replay_that_sends_only_its_last_packet_leaves_the_rest_open():
    handler = started("mdp3", "retransmit")
    handler.both(*map(trade, [*range(2, 10), 16, 17]))
    handler.wait()
    assert log_on(handler) == (10, 15)
    handler.push(framed(trade(15)) + LOGOUT, origin=RETRANSMISSION)
    assert (handler.results("tcp"), handler.numbers()) == (["INCOMPLETE"], list(range(1, 10)))
    assert "the server logged out: done" in handler.named("on_end_of_tcp_recovery")[0].detail
    assert log_on(handler) == (10, 14)


def test_a_long_replay_takes_2000_packets_a_request_split_anywhere():
    handler = started("mdp3", "retransmit")
    handler.both(trade(2502), trade(2503))
    handler.wait()
    for first, last, piece in (2, 2001, 997), (2002, 2501, 1):
        assert log_on(handler) == (first, last)
        stream = framed(*map(trade, range(first, last + 1)))
        for at in range(0, len(stream), piece):
            handler.push(stream[at : at + piece], origin=RETRANSMISSION)
    assert (handler.numbers(), handler.results("tcp")) == (list(range(1, 2504)), ["SUCCEEDED"] * 2)


def test_a_login_or_a_connections_heartbeat_fills_no_hole():
    handler = Driven("mdp3", "retransmit")
    handler.both(trade(3), trade(4))
    handler.wait()
    assert log_on(handler) == (1, 2)
    handler.push(
        framed(cme.packet(1, cme.START_NS + 10**9, cme.message(12, b""))), origin=RETRANSMISSION
    )
    handler.push(framed(trade(1), trade(2)), origin=RETRANSMISSION)
    assert (handler.numbers(), handler.gaps(), handler.health().sessions) == ([1, 2, 3, 4], [], 1)


def test_iex_is_asked_for_a_thousand_messages_at_most():
    def segment(first, count=1):
        return IEX.pack(
            first, [struct.pack("<cBq8sIq", b"8", 1, 5, b"AAA     ", 7, 10_000)] * count
        )

    handler = Driven("iex-tp", "retransmit")
    handler.both(segment(1), segment(2), segment(1503), segment(1504))
    handler.wait()
    for first, last in (3, 1002), (1003, 1502):
        assert handler.sent() == [b"\1\1" + segment(1)[2:12] + struct.pack("<IQQ", 1, first, last)]
        for start in range(first, last, 20):
            handler.push(segment(start, 20), origin=RETRANSMISSION)
    assert handler.numbers() == list(range(1, 1505))
    assert (handler.book("AAA").bids, handler.book("AAA").stale) == ([(10**9, 7, None, 1)], False)


def test_stopping_ends_the_attempt_and_delivers_the_queue():
    handler = started("moldudp64", "retransmit")
    handler.both(mold(3), mold(4))
    handler.wait()
    handler.stop()
    assert (handler.results("tcp"), handler.numbers()) == (["INCOMPLETE"], [1, 3, 4])
    assert (handler.gaps(), handler.book("AAA").stale) == ([(2, 2, "lost")], True)
    check_pairs(handler.events)


def test_a_slow_consumer_is_told_what_it_missed_and_books_miss_nothing():
    handler = started("moldudp64", queue_records=2048)
    handler.both(*map(mold, range(2, 3001)))
    assert handler.numbers() == list(range(1, 2050))
    handler.push(mold(3001))
    assert (handler.gaps(), handler.numbers()[-1]) == ([(2050, 3000, "slow_consumer")], 3001)
    assert (handler.issues(), handler.book("AAA").bids[0].order_count) == (["SLOW_CONSUMER"], 3001)


@pytest.mark.parametrize("is_announced", [True, False])
def test_a_session_that_was_not_seen_to_end_may_have_lost_its_tail(is_announced):
    handler = started("moldudp64")
    handler.both(*[mold(2)[:18] + b"\xff\xff"] * is_announced)
    handler.both(*(MOLD.pack(n, [add(70 + n)], 2) for n in (1, 2)))
    handler.wait()
    assert handler.gaps() == [(2, None, "restart")] * (not is_announced)
    assert ([each.order_id for each in handler.book("AAA").orders], handler.book("AAA").stale) == (
        [71, 72],
        False,
    )


def test_books_are_stale_when_every_line_is_silent():
    handler = started("moldudp64", silence_threshold_seconds=1)
    assert handler.health().current
    handler.wait(1000 * MILLISECOND)
    assert (handler.book("AAA").stale, handler.health().lines[0].status) == (True, "SILENT")


@pytest.mark.parametrize("replies", [10, 3])
def test_joining_a_quiet_feed_on_its_heartbeat_fetches_the_session_or_reports_the_rest(replies):
    handler = Driven("moldudp64", "retransmit")
    handler.both(MOLD.pack(101, []))
    handler.wait()
    for first in range(1, 10 * replies, 10):
        assert handler.sent()[-1][10:] == struct.pack(">QH", first, 101 - first)
        handler.push(mold(first, first + 9), origin=RETRANSMISSION)
    handler.wait(4500 * MILLISECOND)
    assert handler.numbers() == list(range(1, 10 * replies + 1))
    assert (handler.gaps(), handler.phase) == ([(31, 100, "lost")] * (replies < 10), Phase.REALTIME)
