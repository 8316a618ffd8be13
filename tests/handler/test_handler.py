"""The Handler itself, on loopback."""

import asyncio
import os
import socket
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from support import cme, itch
from support.driving import check_pairs
from support.framings import MOLD
from support.live import eventually, free_addresses, send
from support.pcaps import A, ethernet, pcap
from tickweave import NULL, Handler, InputError, Phase, read_batches


def mold(number):
    return MOLD.pack(number, [itch.message("A", 1, number, number, "B", 100, "AAA     ", 10_000)])


@pytest.fixture
def channel():
    return {"name": "itch", "protocol": "moldudp64", "lines": free_addresses(2)}


def feed(channel, numbers):
    for line in channel["lines"]:
        send(line, *map(mold, numbers))


def test_the_least_toml_and_polling(tmp_path, channel):
    (tmp_path / "feed.toml").write_text(
        f'[[channel]]\nname = "itch"\nprotocol = "MoldUDP64"\nlines = {channel["lines"]}\n'
    )
    events = []
    with Handler.from_toml(tmp_path / "feed.toml", listener=events.append) as handler:
        assert (len(handler.poll(timeout=0.01)), handler.phase) == (0, Phase.CATCHING_UP)
        feed(channel, range(1, 4))
        eventually(lambda: handler.health().channels["itch"].duplicates == 3)
        records = handler.poll(timeout=5)
        assert ([r.seq for r in records], records.book.symbol.tolist(), len(records.trades)) == (
            [1, 2, 3],
            ["AAA"] * 3,
            0,
        )
        assert (handler.book("AAA").bids, handler.symbols(), handler.health().current) == (
            [(10**9, 300, 3, 1)],
            ["AAA"],
            True,
        )
        with pytest.raises(KeyError, match="'BBB' has not been seen"):
            handler.book("BBB")
    assert (handler.phase, handler.book("AAA").stale) == (Phase.STOPPED, True)
    check_pairs(events)


@pytest.mark.parametrize("protocol", ["mdp3", "moldudp64"])
def test_records_and_arrays_hold_what_the_store_would(tmp_path, channel, protocol):
    packets = (
        [cme.packet(n, cme.START_NS + n, m) for n, m in enumerate(cme.ONE_OF_EACH[:-1], 1)]
        if protocol == "mdp3"
        else [MOLD.pack(n, [m]) for n, m in enumerate(itch.GOLDEN_DAY, 1)]
    )
    with Handler([channel | {"protocol": protocol}]) as handler:
        send(channel["lines"][0], *packets)
    records = handler.poll()
    received_ns = next(iter(records)).ts_recv
    (tmp_path / "in").write_bytes(pcap([(received_ns, ethernet(A, p)) for p in packets]))
    with pytest.warns(match="skipped") if protocol == "mdp3" else np.errstate():
        batches = list(read_batches(tmp_path / "in"))
    for table in "trades", "book", "status", "reference":
        stored = [
            row for b in batches if b.table == table for row in b.rows.to_pylist() if row["seq"]
        ]
        live, array = [r.to_dict() for r in records if r.table == table], getattr(records, table)
        assert set(stored[0]) - set(live[0]) <= {
            "price_decimals",
            "size_decimals",
            "source_seq",
            "ts_consolidator",
        }
        for name in array.dtype.names:
            column = [row[name] & ~512 if name == "flags" else row[name] for row in live]
            assert name in ("ts_recv", "ts_proc", "channel") or column == [
                row[name] for row in stored
            ], name
            null = {"O": None, "u": 0, "i": NULL, "f": -1}[array[name].dtype.kind]
            assert [-1 if v != v else v for v in array[name].tolist()] == [
                null if row[name] is None else row[name] for row in live
            ], name


def test_callbacks_come_in_order_and_their_failures_start_no_recovery(channel):
    seen, issues = [], []

    class Listener:
        def on_issue(self, event):
            issues.append(event.kind)
            seen.append(event.kind)

    def on_record(record):
        seen.append(record.gap_start if record.table == "gaps" else record.seq)
        assert handler.book("AAA").symbol == "AAA"
        if seen[-1] == 2:
            raise SystemExit

    with Handler(
        [channel], listener=Listener(), on_record=on_record, receive_buffer_bytes=9999
    ) as handler:
        feed(channel, [1, 2, 3, 5, 6])
        eventually(lambda: 6 in seen and "CALLBACK_FAILURE" in issues)
        with pytest.raises(RuntimeError, match="go to its callback"):
            handler.poll()
    in_order = [1, 2, 3, "SEQUENCE_ERROR", 4, 5, 6]  # 4 is the gap record, which event 5 ends
    assert [each for each in seen if each != "CALLBACK_FAILURE"] == in_order
    assert (
        handler.health().callback_failures,
        handler.health().channels["itch"].processing_failures,
    ) == (1, 0)


def test_a_callback_may_stop_the_handler(channel):
    events = []
    handler = Handler([channel], listener=events.append, on_records=lambda _: handler.stop())
    handler.start()
    feed(channel, [1, 2])
    assert handler.wait(30)
    handler.stop()
    check_pairs(events)


@pytest.mark.parametrize("way", ["records", "batches", "for"])
def test_iteration_ends_when_it_stops_and_leaving_loses_nothing(channel, way):
    async def first_two():
        found = []
        async for each in handler if way == "records" else handler.batches(1):
            found.append(each.seq if way == "records" else int(each.book.seq[0]))
            if len(found) == 2:
                break
        return found

    async def rest():
        return [record.seq async for record in handler]

    with Handler([channel]) as handler:
        threading.Timer(0.05, feed, [channel, range(1, 6)]).start()
        assert (
            [next(iter(handler)).seq for _ in "12"] if way == "for" else asyncio.run(first_two())
        ) == [1, 2]
        eventually(lambda: handler.health().channels["itch"].delivered == 5)
        threading.Timer(0.05, handler.stop).start()
        assert ([record.seq for record in handler] if way == "for" else asyncio.run(rest())) == [
            3,
            4,
            5,
        ]


def test_settings_change_only_while_stopped_and_a_failed_start_ends_stopped(channel):
    handler, descriptors = (
        Handler([channel], cpu=min(os.sched_getaffinity(0)), busy_poll=True),
        len(list(Path("/proc/self/fd").iterdir())),
    )
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as squatter:
        squatter.bind(("127.0.0.1", int(channel["lines"][1].split(":")[1])))
        with pytest.raises(
            InputError, match=f"'itch': cannot listen on {channel['lines'][1]}: Address already"
        ):
            handler.start()
    assert (
        handler.phase == Phase.STOPPED
        and len(list(Path("/proc/self/fd").iterdir())) <= descriptors + 6
    )
    for run in range(2):
        with handler:
            with pytest.raises(RuntimeError, match="only while the handler is stopped"):
                handler.configure(cpu=None)
            feed(channel, [1, 2])
            eventually(lambda: handler.health().channels["itch"].delivered == 2)
            thread = next(each for each in threading.enumerate() if each.name == "tickweave-feed")
            assert run or os.sched_getaffinity(thread.native_id) == {min(os.sched_getaffinity(0))}
        handler.configure(cpu=None, busy_poll=False)
    assert [record.seq for record in handler] == [1, 2, 1, 2]


def test_a_consumer_that_is_waited_for_loses_nothing_but_the_kernels_drops_are_counted(channel):
    events = []
    with Handler(
        [channel],
        listener=events.append,
        slow_consumer="wait",
        queue_records=2048,
        receive_buffer_bytes=100_000,
    ) as handler:
        for start in range(1, 2050, 50):
            send(channel["lines"][0], *map(mold, range(start, start + 50)))
            eventually(
                lambda at=start: handler.health().channels["itch"].delivered >= min(at + 49, 2049)
            )
        send(channel["lines"][0], *map(mold, range(2051, 4001)))
        records = list(handler.poll())
        eventually(lambda: any(event.kind == "SOCKET_DROPS" for event in events))
    records += handler.poll()
    health = handler.health()
    assert [record.seq for record in records] == list(
        range(1, 4001 - health.channels["itch"].socket_drops[0])
    )
    assert health.dropped_records == 0


def test_a_backlog_on_one_line_does_not_outrun_the_other(channel):
    """The feed's thread is stalled, and line A has lost what only B's backlog holds."""
    with Handler(
        [channel | {"hole_wait_packets": 5}], slow_consumer="wait", queue_records=2048
    ) as handler:
        send(
            channel["lines"][0],
            *(MOLD.pack(n, [mold(n + k)[22:] for k in range(30)]) for n in range(1, 2101, 30)),
        )
        eventually(lambda: handler.health().channels["itch"].delivered > 2048)
        for number in range(2101, 2301):
            send(channel["lines"][0], *[mold(number)] * (number % 3 == 0))
            send(channel["lines"][1], mold(number))
        records = list(handler.poll())
        eventually(lambda: handler.health().channels["itch"].delivered == 2300)
    assert [record.seq for record in [*records, *handler.poll()]] == list(range(1, 2301))


def test_one_channels_recovery_does_not_delay_another(channel):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        stuck = {
            "name": "stuck",
            "protocol": "moldudp64",
            "lines": free_addresses(1),
            "snapshots": f"127.0.0.1:{mute.getsockname()[1]}",
            "recovery_timeout_seconds": 600,
        }
        with Handler([stuck, channel]) as handler:
            feed(stuck, [500, 501])
            eventually(lambda: handler.phase == Phase.MARKET_RECOVERY)
            feed(channel, [1, 2])
            eventually(lambda: handler.health().channels["itch"].current)
            assert (handler.poll().book.channel.tolist(), handler.phase) == (
                ["stuck", "itch", "itch"],
                Phase.MARKET_RECOVERY,
            )
    with pytest.raises(ValueError, match="is on channels stuck, itch; give channel="):
        handler.book("AAA", latest=True)


def test_it_says_when_there_are_no_hardware_times(channel):
    events = []
    with Handler([channel], listener=events.append, clock="hardware") as handler:
        feed(channel, [1, 2])
    assert ["hwstamp_ctl" in e.detail for e in events if e.kind and "rmem_max" not in e.detail] == [
        True
    ]
    assert all(abs(r.ts_recv - events[0].time_ns) < 60 * 10**9 for r in handler)


CONFIG_XML = """<configuration><channel id="310"><connections>
<connection><type feed-type="I"/><ip>127.0.0.1</ip><port>{1}</port><feed>B</feed></connection>
<connection><type feed-type="I"/><ip>127.0.0.1</ip><port>{0}</port><feed>A</feed></connection>
<connection><type feed-type="H"/><host-ip>127.0.0.1</host-ip><port>{2}</port></connection>
</connections></channel></configuration>"""


def test_cmes_config_and_a_replay_server_that_refuses(tmp_path):
    addresses, events = free_addresses(3), []
    (tmp_path / "config.xml").write_text(
        CONFIG_XML.format(*(each.split(":")[1] for each in addresses))
    )
    (tmp_path / "feed.toml").write_text(
        '[[channel]]\nconfig_xml = "config.xml"\ncme_channel = 310\n'
    )
    with Handler.from_toml(tmp_path / "feed.toml", events.append) as handler:
        send(addresses[1], *(cme.packet(n, n, cme.trade(1, n)) for n in (1, 3, 4)))
        eventually(lambda: handler.health().channels["310"].delivered == 3)
    assert [line.packets for line in handler.health().channels["310"].lines] == [0, 3]
    assert [e.detail.split(";")[0] for e in events if e.result] == ["Connection refused"] * 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", r"needs a \[\[channel\]\]"),
        ("[[channel]]\nprotocol = 'pitch'", "channel '0': protocol must be one of"),
        ("[[channel]]\nprotocol = 'mdp3'", "lines must name"),
        ("[[channel]]\nprotocol = 'mdp3'\nline = []", "did you mean 'lines'"),
        ("[[channel]]\nprotocol = 'mdp3'\nlines = ['localhost:1']", "is not ADDRESS:PORT"),
        ("[[channel]]\nprotocol = 'iex-tp'\nsnapshots = []", "iex-tp has no snapshots"),
        ("{channel}retransmit = ['127.0.0.1:2']", "needs cme_channel"),
        ('{channel}password = "a\\u0001b"', "password must be up to 64 printable"),
        ("{channel}request_size = 2001", "from 1 to 2,000"),
        ("{channel}[handler]\nqueue_records = 5", "at least 2,048"),
        ("{channel}[handler]\nbusypoll = true", "did you mean 'busy_poll'"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "feed.toml").write_text(
        text.format(channel="[[channel]]\nprotocol = 'mdp3'\nlines = ['127.0.0.1:1']\n")
    )
    with pytest.raises(InputError, match=rf"feed\.toml: .*{cause}"):
        Handler.from_toml(tmp_path / "feed.toml")


def many(first, count):
    return [
        MOLD.pack(
            n, [itch.message("A", 1, 0, m, "B", 100, "AAA     ", 10_000) for m in range(n, n + 30)]
        )
        for n in range(first, first + count, 30)
    ]


@pytest.mark.parametrize("by_callback", [False, True])
def test_stopping_delivers_a_queue_that_is_larger_than_the_records(channel, by_callback):
    seen, slow = [], {"hole_wait_seconds": 60, "hole_wait_packets": 10**6}
    options = {"on_record": seen.append} if by_callback else {}
    with Handler([channel | slow], queue_records=2048, **options) as handler:
        send(channel["lines"][0], mold(1), mold(2), *many(4, 9000))
        eventually(lambda: handler.health().channels["itch"].lines[0].packets == 302)
    seen += [] if by_callback else handler
    assert [r.reason if r.table == "gaps" else r.seq for r in seen] == [
        1,
        2,
        "lost",
        *range(4, 9004),
    ]


def test_books_are_stale_while_the_consumer_holds_the_feed_up(channel):
    with Handler([channel], queue_records=2048, slow_consumer="wait") as handler:
        feed(channel, [1])
        eventually(lambda: handler.health().current)
        send(channel["lines"][0], *many(2, 3000))
        eventually(lambda: handler.book("AAA").stale and not handler.health().current)
        handler.poll()
        eventually(lambda: not handler.book("AAA").stale)


def test_waiting_for_a_replay_includes_its_callbacks_and_its_failure(tmp_path, channel):
    with Handler([channel], archive=tmp_path) as handler:
        send(channel["lines"][0], *many(1, 3000))
    seen = []
    replay = Handler.from_archive(tmp_path, on_records=lambda r: (time.sleep(0.1), seen.extend(r)))
    replay.start()
    assert (replay.wait(), len(seen)) == (True, len(handler.poll()))
    with Handler.from_archive(tmp_path, queue_records=2048) as unread:
        assert not unread.wait(0.01)
        with pytest.raises(RuntimeError, match="nothing reads it"):
            unread.wait()
    file = next(tmp_path.rglob("*.pcapng"))
    file.write_bytes(file.read_bytes()[:2000])
    replay.start()
    with pytest.raises(InputError, match=file.parent.name):
        replay.wait()


def test_two_handlers_may_stop_each_other(channel):
    both_started, stopped = threading.Barrier(2), []

    def listener(other):
        def on_event(event):
            if event.name == "on_started":
                both_started.wait()
                handlers[other].stop()
                stopped.append(other)

        return on_event

    handlers = [
        Handler([channel | {"lines": free_addresses(1)}], listener=listener(n)) for n in (1, 0)
    ]
    for handler in handlers:
        handler.start()
    assert (all(handler.wait(60) for handler in handlers), sorted(stopped)) == (True, [0, 1])


async def awaited(_):
    await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"on_record": awaited}, "cannot be async"),
        ({"listener": awaited}, "cannot be async"),
        ({"listener": SimpleNamespace(on_issue=awaited)}, "on_issue .* cannot be async"),
        ({"listener": SimpleNamespace(on_isue=print)}, "did you mean on_issue"),
        ({"listener": "print"}, "listener must be a function"),
    ],
)
def test_a_callback_that_would_never_run_is_refused(channel, options, cause):
    with pytest.raises(TypeError, match=cause):
        Handler([channel], **options)
