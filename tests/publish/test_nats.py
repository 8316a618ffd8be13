"""Publishing and subscribing through a real NATS server."""

import asyncio
import json
import re
import signal
import sys
from contextlib import asynccontextmanager
from urllib.parse import unquote

import nats
import pytest

from support.publishing import (
    PATIENCE,
    Delay,
    Market,
    NatsServer,
    Seen,
    free_port,
    in_a_loop,
    make_certificate,
    rounds,
    until,
    value,
)
from tickweave import InputError, Subscriber
from tickweave._publish import nats_link
from tickweave._publish.nats_connection import escape

STATE = "tickweave.vwap.state"


@pytest.fixture(scope="module")
def url():
    with NatsServer() as server:
        yield server.url


@asynccontextmanager
async def publishing(market, url, refresh_seconds=3600, prefix="tickweave.vwap", **table):
    through = {"servers": [url], "refresh_seconds": refresh_seconds, "prefix": prefix}
    async with market.publisher(nats=through, **table) as publisher:
        await until(lambda: publisher.counters()["nats_values_sent"] >= len(market.values))
        await rounds(publisher, 2)
        yield publisher


async def ask(client, request):
    replies = await client.subscribe(inbox := client.new_inbox())
    await client.publish(STATE, request, inbox)
    found = []
    while not found or found[-1]["type"] not in ("done", "error"):
        message = await replies.next_msg(PATIENCE)
        assert message.headers["Tickweave-Publisher"].isalnum()
        found.append(json.loads(message.data))
    return found


def test_any_symbol_becomes_one_plain_token_and_comes_back():
    for symbol in [*map(chr, range(0x900)), "\U0001f4c8", "%2E", "A.B C"]:
        assert re.fullmatch(r"[A-Za-z0-9_%-]+", escape(symbol))
        assert unquote(escape(symbol)) == symbol


@in_a_loop
async def test_a_late_subscriber_asks_for_current_values_and_then_hears_changes(url):
    market = Market("ESU9", "ESZ9", "NQU9", "YMU9")
    async with publishing(market, url), Subscriber(url, ["NQU9"]) as subscriber:
        seen = Seen(subscriber)
        await seen.reaches(NQU9=1)
        subscriber.subscribe("ES*")
        await seen.reaches(ESU9=1, ESZ9=1)
        subscriber.unsubscribe("NQU9")
        for symbol in ("NQU9", "YMU9", "ESH0"):
            market.set(symbol, 2)
        await seen.reaches(ESH0=2)
        market.set("ESU9", 3)
        await seen.reaches(ESU9=3)
        assert (len(seen.updates), subscriber.connected) == (5, (url,))


@in_a_loop
async def test_symbols_that_look_like_subjects_stay_symbols(url):
    market = Market("BRK.B", "BRK", ">", "A B", "*", "é%41", "X\r\nPUB evil 0")
    names = ["BRK.B", ">", "A B", r"\*", "é%41"]
    wanted = [name.strip("\\") for name in names]
    async with (
        publishing(market, url, prefix="desk.one") as publisher,
        Subscriber(f"{url}/desk.one", names) as subscriber,
    ):
        seen = Seen(subscriber)
        await seen.reaches(**dict.fromkeys(wanted, 1))
        for symbol in market.values:
            market.set(symbol, 2)
        await seen.reaches(**dict.fromkeys(wanted, 2))
        assert sorted(seen.latest) == sorted(wanted)
        assert publisher.counters()["nats_connections"] == 1


@in_a_loop
async def test_the_refresh_sends_every_value_again_and_a_subscriber_shows_it_once(url):
    market = Market(*(f"S{number}" for number in range(10)))
    async with (
        publishing(market, url, refresh_seconds=0.06),
        Subscriber(url, "*") as subscriber,
        await nats.connect(url) as client,
    ):
        seen = Seen(subscriber)
        await seen.reaches(**dict.fromkeys(market.values, 1))
        values = await client.subscribe("tickweave.vwap.value.*.*")
        heard = [await values.next_msg(PATIENCE) for _ in range(20)]
        assert {each.subject.split(".")[-1]: each.data for each in heard} == market.values
        seen.read()
        assert len(seen.updates) == 10


@in_a_loop
async def test_bad_requests_get_errors_and_the_next_is_served(url):
    market = Market(*(f"S{number}" for number in range(300)))
    bad = {
        b"\xff": "a request must be such as",
        b'{"op": "unsubscribe", "symbols": []}': 'must be "subscribe"',
        b'{"op": "subscribe", "symbols": ["A*", "B*"]}': "max_patterns is 1",
        b" " * 1025: "max_request_bytes is 1,024",
    }
    async with (
        publishing(market, url, max_patterns=1, max_request_bytes=1024) as publisher,
        await nats.connect(url) as client,
    ):
        for request, cause in bad.items():
            assert cause in (await ask(client, request))[-1]["message"]
        good = b'{"op": "subscribe", "symbols": ["S*"], "id": 7}'
        for reply in ("", "x" * 300, "tickweave.vwap.value.a.S1"):
            await client.publish(STATE, good, reply)
        hello, *parts, done = await ask(client, good)
        assert (hello["type"], done) == ("hello", {"type": "done", "id": 7})
        assert {each["symbol"] for part in parts for each in part["values"]} == {*market.values}
        assert publisher.counters()["nats_bad_requests"] == 7


@in_a_loop
async def test_a_subscriber_ignores_what_is_not_a_publishers(url, caplog):
    market = Market("ESU9")
    async with (
        publishing(market, url),
        Subscriber(url, "ESU9") as subscriber,
        await nats.connect(url) as client,
    ):
        seen = Seen(subscriber)
        await seen.reaches(ESU9=1)
        await client.publish("tickweave.vwap.value.nobody.ESU9", value("ESU9", 99))
        await client.publish("tickweave.vwap.hello.nobody", b"{")
        await until(lambda: "unreadable message 1" in caplog.text)
        market.set("ESU9", 2)
        await seen.reaches(ESU9=2)
        assert len(seen.updates) == 2


@in_a_loop
async def test_a_publishers_limit_is_the_subscribers_error(url):
    async with publishing(Market("A"), url, max_patterns=0), Subscriber(url, "*") as subscriber:
        with pytest.raises(InputError, match="max_patterns is 0"):
            await asyncio.to_thread(subscriber.poll, PATIENCE)


@in_a_loop
async def test_the_standby_carries_on_and_silence_from_both_is_stale(url):
    market = Market(busy=["ESU9"])
    async with Subscriber(url, "ESU9") as subscriber:
        seen = Seen(subscriber)
        async with publishing(market, url, heartbeat_seconds=0.2):
            async with publishing(market, url, heartbeat_seconds=0.2):
                await until(lambda: seen.read() and len(seen.updates) > 10)
            await until(lambda: seen.read() and len(seen.updates) > 20)
        await until(lambda: seen.read()["ESU9"][1])
        numbers = [update.seq for update in seen.updates if not update.stale]
        assert numbers == sorted(set(numbers))
        assert not subscriber.connected


@in_a_loop
async def test_both_ends_outlive_a_restart_of_nats():
    server, market = NatsServer(), Market("ESU9", "NQU9")
    async with (
        market.publisher(nats={"servers": [server.url]}) as publisher,
        Subscriber(server.url, ["ESU9", "NQU9"]) as subscriber,
    ):
        seen = Seen(subscriber)
        with server:
            await seen.reaches(ESU9=1, NQU9=1)
        await seen.reaches(ESU9=(1, True), NQU9=(1, True))
        market.set("ESU9", 2)
        with server:
            await seen.reaches(ESU9=2, NQU9=1)
            assert publisher.counters()["nats_connections"] == 2


@in_a_loop
async def test_a_frozen_nats_is_sent_no_backlog_and_delays_no_websocket():
    market = Market(busy=["ESU9"])
    with NatsServer() as server:
        async with (
            publishing(market, server.url) as publisher,
            Subscriber(f"ws://{publisher.address}", "ESU9") as subscriber,
        ):
            server.process.send_signal(signal.SIGSTOP)
            sent, seen = publisher.counters()["nats_values_sent"], Seen(subscriber)
            await until(lambda: seen.read() and len(seen.updates) > 15)
            assert publisher.counters()["nats_values_sent"] <= sent + 3


@in_a_loop
async def test_a_subscriber_that_lags_is_stale_though_it_hears_heartbeats(url, monkeypatch, caplog):
    monkeypatch.setattr(nats_link, "_MOST_LAG_SECONDS", 0.25)
    market, delay = Market("ESU9"), Delay(int(url.rpartition(":")[2]))
    async with publishing(market, url), await asyncio.start_server(delay.serve, "127.0.0.1") as way:
        async with Subscriber(f"nats://127.0.0.1:{way.sockets[0].getsockname()[1]}", "*") as own:
            seen = Seen(own)
            await seen.reaches(ESU9=1)
            delay.seconds = 1
            await seen.reaches(ESU9=(1, True))
            delay.seconds = 0
            market.set("ESU9", 2)
            await seen.reaches(ESU9=2)
        await until(lambda: not delay.open)
    assert "has fallen 0.25 seconds behind" in caplog.text


@in_a_loop
async def test_tls_and_a_password(tmp_path, caplog):
    files = make_certificate(tmp_path)
    options = ["--tls", "--tlscert", files["certificate"], "--tlskey", files["key"]]
    with NatsServer(*options, "--user", "desk", "--pass", "hunter2") as server:
        url = f"tls://desk:hunter2@127.0.0.1:{server.port}"
        async with publishing(Market("ESU9"), url, ca=files["ca"]):
            async with Subscriber(url, "ESU9", ca=files["ca"]) as subscriber:
                await Seen(subscriber).reaches(ESU9=1)
                assert subscriber.connected == (f"tls://127.0.0.1:{server.port}",)
            for refused, cause in [
                (Subscriber(url.replace("r2", "r3"), ca=files["ca"]), "Authorization Violation"),
                (Subscriber(url), "certificate is not trusted"),
            ]:
                with refused, pytest.raises(InputError, match=cause):
                    await asyncio.to_thread(refused.poll, PATIENCE)
    assert "hunter" not in caplog.text


@in_a_loop
async def test_a_small_max_payload_and_an_encoded_password(tmp_path):
    (tmp_path / "conf").write_text(
        'max_payload: 4096\nauthorization {user: "a@b", password: "c/d"}'
    )
    names = [f"SYMBOL{number}" for number in range(600)]
    with NatsServer("--config", str(tmp_path / "conf")) as server:
        url = f"nats://a%40b:c%2Fd@127.0.0.1:{server.port}"
        async with publishing(Market(*names), url), Subscriber(url, names) as subscriber:
            await Seen(subscriber).reaches(**dict.fromkeys(names, 1))


@in_a_loop
async def test_a_frozen_nats_makes_values_stale_until_it_thaws(monkeypatch):
    monkeypatch.setattr(nats_link, "_MOST_LAG_SECONDS", 0.25)
    market = Market("ESU9")
    with NatsServer() as server:
        async with publishing(market, server.url), Subscriber(server.url, "*") as subscriber:
            seen = Seen(subscriber)
            await seen.reaches(ESU9=1)
            server.process.send_signal(signal.SIGSTOP)
            market.set("ESU9", 2)
            await seen.reaches(ESU9=(1, True))
            server.process.send_signal(signal.SIGCONT)
            await seen.reaches(ESU9=2)


@in_a_loop
async def test_a_publisher_passes_over_a_server_that_is_down(url):
    through = {"servers": [f"nats://127.0.0.1:{free_port()}", url]}
    async with Market("ESU9").publisher(nats=through), Subscriber(url, "ESU9") as subscriber:
        await Seen(subscriber).reaches(ESU9=1)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "nats", None)
    with pytest.raises(InputError, match=r"\[nats\] extra"):
        Subscriber("nats://127.0.0.1:1")
    with pytest.raises(InputError, match=r"\[nats\] extra"):
        Market().publisher(nats={"servers": ["nats://127.0.0.1:1"]})
