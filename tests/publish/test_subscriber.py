"""The client, against real publishers."""

import asyncio
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from decimal import Decimal
from itertools import islice

import pytest

from support.needs import ROOT
from support.publishing import (
    PATIENCE,
    Delay,
    Market,
    Seen,
    free_port,
    in_a_loop,
    make_certificate,
    rounds,
    until,
)
from tickweave import InputError, Subscriber
from tickweave._publish import websocket_link

# Its sequence number is the clock, so two of them agree as a primary and its standby do.
PROCESSOR = """
import asyncio, sys, time
from support.publishing import value
from tickweave._publish.publisher import PublishConfig, Publisher

async def main():
    config = PublishConfig(listen="127.0.0.1:0", interval_seconds=0.02, heartbeat_seconds=20)
    async with Publisher(config, lambda: [("ESU9", value("ESU9", time.monotonic_ns()))]) as running:
        print(running.address, flush=True)
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""


def url_of(publisher):
    return f"ws://{publisher.address}"


@in_a_loop
async def test_each_way_of_reading_gives_the_current_value():
    async with Market("ESU9").publisher() as publisher:
        ways = [Subscriber(url_of(publisher), "ES*") for _ in range(3)]
        with ways[0], ways[1], ways[2]:
            updates = [
                *await asyncio.to_thread(ways[0].poll, None),
                await asyncio.to_thread(next, iter(ways[1])),
                await anext(aiter(ways[2])),
            ]
            assert [(each.symbol, each.price) for each in updates] == [
                ("ESU9", Decimal("2926.33"))
            ] * 3
            assert ways[0].poll(0.01) == []


@in_a_loop
async def test_closing_ends_every_reader_and_the_thread():
    async with Market().publisher() as publisher:
        async with Subscriber(url_of(publisher), "*") as subscriber:
            readers = asyncio.gather(
                asyncio.to_thread(list, subscriber), anext(aiter(subscriber), "ended")
            )
            await until(lambda: subscriber.connected)
        assert await readers == [[], "ended"]
        assert (subscriber.poll(None), subscriber.connected) == ([], ())
        assert "tickweave-subscriber" not in [each.name for each in threading.enumerate()]
        await until(lambda: publisher.counters()["connections"] == 0)


@in_a_loop
async def test_a_user_who_stops_reading_finds_only_the_latest():
    market = Market(busy=["ESU9", "NQU9"])
    async with market.publisher() as publisher, Subscriber(url_of(publisher), "*") as subscriber:
        await until(lambda: publisher.counters()["values_sent"] > 30)
        waiting = subscriber.poll()
        assert sorted(each.symbol for each in waiting) == ["ESU9", "NQU9"]
        assert min(each.seq for each in waiting) > 3


@in_a_loop
async def test_subscriptions_change_while_it_runs():
    market = Market("ESU9", "NQU9", *(f"S{number}" for number in range(400)))
    async with (
        market.publisher(max_request_bytes=1024) as publisher,
        Subscriber(url_of(publisher), ["ESU9", "NQU9"]) as subscriber,
    ):
        seen = Seen(subscriber)
        await seen.reaches(ESU9=1, NQU9=1)
        seen.latest.clear()
        subscriber.unsubscribe(["ESU9", "NQU9"])
        subscriber.subscribe(market.values.keys() - {"NQU9"})
        market.set("NQU9", 2)
        await until(lambda: len(seen.read()) == 401)
        await rounds(publisher, 2)
        assert "NQU9" not in seen.read()


@in_a_loop
async def test_it_is_stale_with_no_server_and_returns_with_one():
    market, listen = Market("ESU9", "NQU9"), f"127.0.0.1:{free_port()}"
    async with Subscriber(f"ws://{listen}", "*") as subscriber:
        seen = Seen(subscriber)
        assert not subscriber.connected
        async with market.publisher(listen=listen):
            await seen.reaches(ESU9=1, NQU9=1)
            assert subscriber.connected == (f"ws://{listen}",)
        await seen.reaches(ESU9=(1, True), NQU9=(1, True))
        assert not subscriber.connected
        market.set("ESU9", 2)
        async with market.publisher(listen=listen):
            await seen.reaches(ESU9=2, NQU9=1)


@in_a_loop
async def test_a_server_that_falls_silent_is_stale():
    market = Market("ESU9")
    async with (
        market.publisher(heartbeat_seconds=0.1) as publisher,
        Subscriber(url_of(publisher), "*") as subscriber,
    ):
        seen = Seen(subscriber)
        await seen.reaches(ESU9=1)
        market.values = None
        await seen.reaches(ESU9=(1, True))


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_standby_carries_on_with_no_step_back_and_no_repeat(fate):
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", PROCESSOR]
        processes = [subprocess.Popen(command, cwd=ROOT / "tests", **pipes) for _ in range(2)]
        for process in processes:
            stack.enter_context(process)
            stack.callback(process.kill)
        urls = [f"ws://{process.stdout.readline().strip()}" for process in processes]
        processes[1].send_signal(signal.SIGSTOP)  # so that the first is the one that is followed
        subscriber = stack.enter_context(Subscriber(urls, "ESU9"))
        # Well before the heartbeats could be missed.
        stack.callback((alarm := threading.Timer(PATIENCE, subscriber.close)).cancel)
        alarm.start()
        subscriber.poll(None)
        processes[1].send_signal(signal.SIGCONT)
        asyncio.run(until(lambda: len(subscriber.connected) == 2))
        updates = list(islice(subscriber, 10))
        processes[0].send_signal(fate)
        updates += islice(subscriber, 10)
    assert [each.stale for each in updates] == [False] * 20
    assert [each.seq for each in updates] == sorted({each.seq for each in updates})


@in_a_loop
async def test_tls_with_a_token_and_each_refusal(tmp_path):
    files = make_certificate(tmp_path)
    async with Market("ESU9").publisher(token="hunter2", max_patterns=0, **files) as publisher:
        url, right = f"wss://{publisher.address}", {"token": "hunter2", "ca": files["ca"]}
        async with Subscriber(url, "ESU9", **right) as subscriber:
            await Seen(subscriber).reaches(ESU9=1)
        for refused, cause in [
            (Subscriber(url, ca=files["ca"]), "token is missing or wrong"),
            (Subscriber(url, token="hunter2"), "certificate is not trusted"),
            (Subscriber(url, "ES*", **right), "max_patterns is 0"),
            (Subscriber(f"{url}/other", **right), "no values are published at this path"),
        ]:
            with refused, pytest.raises(InputError, match=f"{url}.*{cause}"):
                await anext(aiter(refused))


@in_a_loop
async def test_one_servers_refusal_is_only_a_warning_while_another_serves(caplog):
    market = Market("ESU9")
    async with (
        market.publisher(token="other") as refusing,
        market.publisher() as serving,
        Subscriber([url_of(refusing), url_of(serving)], "ESU9") as subscriber,
    ):
        await until(lambda: "token is missing or wrong" in caplog.text)
        await Seen(subscriber).reaches(ESU9=1)
        assert (subscriber.poll(), subscriber.connected) == ([], (url_of(serving),))


@pytest.mark.parametrize(
    ("given", "error", "cause"),
    [
        ({"urls": []}, InputError, "at least one publisher"),
        ({"urls": "127.0.0.1:1"}, InputError, "must be ws://HOST:PORT or"),
        ({"urls": "ws://127.0.0.1:port"}, InputError, "must be ws://HOST:PORT or"),
        ({"urls": "ws://a:b@127.0.0.1:1"}, InputError, "give token instead"),
        ({"urls": "nats://127.0.0.1:1/a.*"}, InputError, "a NATS prefix must"),
        ({"symbols": ["A\\"]}, InputError, "escapes nothing"),
        ({"symbols": [1]}, TypeError, "symbols must be text"),
        ({"token": "a\r\nb: c"}, InputError, "printable ASCII"),
        ({"ca": "absent.pem"}, InputError, "absent.pem"),
    ],
)
def test_bad_arguments_are_refused_at_once(given, error, cause):
    with pytest.raises(error, match=cause):
        Subscriber(**{"urls": "ws://127.0.0.1:1"} | given)


def test_naming_the_class_loads_no_network_package():
    program = "import sys; from tickweave import Subscriber, VwapUpdate; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"aiohttp", "nats", "pyarrow"}.isdisjoint(loaded)


@in_a_loop
async def test_a_lagging_connection_is_stale_though_heartbeats_come(monkeypatch, caplog):
    monkeypatch.setattr(websocket_link, "_PING_SECONDS", 0.05)
    monkeypatch.setattr(websocket_link, "_MOST_LAG_SECONDS", 0.25)
    market = Market("ESU9")
    async with market.publisher() as publisher:
        delay = Delay(int(publisher.address.rpartition(":")[2]))
        async with await asyncio.start_server(delay.serve, "127.0.0.1") as way:
            async with Subscriber(f"ws://127.0.0.1:{way.sockets[0].getsockname()[1]}", "*") as own:
                seen = Seen(own)
                await seen.reaches(ESU9=1)
                delay.seconds = 1
                await seen.reaches(ESU9=(1, True))
                delay.seconds = 0
                market.set("ESU9", 2)
                await seen.reaches(ESU9=2)
            await until(lambda: not delay.open)
    assert "has fallen 0.25 seconds behind" in caplog.text


FORKING = """
import os, sys
from tickweave import Subscriber

started, unused = Subscriber(sys.argv[1], "*"), Subscriber(sys.argv[1], "*")
started.poll(None)
if os.fork() == 0:
    for call in started.poll, lambda: next(iter(started)), lambda: started.subscribe("A"):
        try:
            call()
        except RuntimeError as error:
            print("fork" in str(error))
    started.close()
    print(started.connected, unused.poll(None)[0].symbol, flush=True)
    os._exit(0)
os.wait()
started.poll()
print(started.poll(None)[0].stale)
"""


@in_a_loop
async def test_a_forked_child_is_told_to_make_its_own_and_the_parent_carries_on():
    async with Market(busy=["ESU9"]).publisher() as publisher:
        command = sys.executable, "-W", "ignore", "-c", FORKING, url_of(publisher)
        said = await asyncio.to_thread(subprocess.check_output, command, text=True, timeout=50)
    assert said.splitlines() == ["True", "True", "True", "() ESU9", "False"]
