"""The WebSocket protocol, as a client in any language meets it."""

import asyncio
import socket
import tracemalloc

import aiohttp
import pytest
from aiohttp import web

from support.publishing import INTERVAL, Market, Wire, in_a_loop, rounds, until
from tickweave._publish.config import PublishConfig
from tickweave._publish.publisher import Publisher


@in_a_loop
async def test_the_current_value_comes_first_and_then_only_the_latest_change():
    market = Market("ESU9", "ESZ9", "NQU9", "YMU9")
    async with market.publisher() as publisher, Wire(publisher) as wire:
        assert (wire.hello["protocol"], wire.hello["interval_seconds"]) == (1, INTERVAL)
        assert await wire.ask("subscribe", "ES*", "ESU9", "NQU9", "RTY", id=7) == {
            "type": "done",
            "id": 7,
        }
        assert await wire.places() == [("ESU9", 1), ("ESZ9", 1), ("NQU9", 1)]
        for symbol, seq in [("ESU9", 2), ("ESU9", 3), ("YMU9", 4), ("ESH0", 5), ("RTY", 6)]:
            market.set(symbol, seq)
        assert await wire.places() == [("ESH0", 5), ("ESU9", 3), ("RTY", 6)]
        await wire.ask("unsubscribe", "ES*", "NQU9", "never asked for")
        for symbol in market.values:
            market.set(symbol, 7)
        assert await wire.places() == [("ESU9", 7), ("RTY", 7)]


@in_a_loop
async def test_subscribing_over_and_over_brings_no_more_than_one_value_an_interval():
    market = Market(busy=["ESU9"])
    async with market.publisher(interval_seconds=0.1) as publisher, Wire(publisher) as wire:
        for op in ["subscribe", "unsubscribe"] * 15 + ["subscribe"]:
            await wire.ask(op, "ESU9", "E*")
        await wire.values()
        assert 0 < publisher.counters()["values_sent"] <= publisher.counters()["intervals"]


@in_a_loop
async def test_messages_of_every_length_class_are_framed():
    market = Market("A")
    async with market.publisher() as publisher, Wire(publisher) as wire:
        await wire.ask("subscribe", "A")
        await wire.values()
        for size in (125, 126, 65_535, 65_536):
            text = "x" * (size - len('{"type":"values","values":[""]}'))
            market.values["A"] = f'"{text}"'.encode()
            assert await wire.values() == [text]


@in_a_loop
async def test_a_quiet_connection_has_heartbeats():
    async with Market().publisher(heartbeat_seconds=0.04) as publisher, Wire(publisher) as wire:
        assert await wire.socket.receive_json() == {"type": "values", "values": []}


@in_a_loop
async def test_bad_requests_get_clear_errors_and_harm_nobody():
    bad = {
        "subscribe ESU9": "JSON is malformed",
        "[" * 1000: "Expected `object`",
        '{"op": "buy", "symbols": []}': "'buy' - at `$.op`",
        '{"op": "subscribe"}': "missing required field `symbols`",
        '{"op": "subscribe", "symbols": "A"}': "Expected `array`",
        '{"op": "subscribe", "symbols": [], "fast": 1}': "unknown field `fast`",
        '{"op": "subscribe", "symbols": ["\\ud800"]}': "a request must be such as",
        '{"op": "subscribe", "symbols": ["A\\\\"]}': "escapes nothing",
        '{"op": "subscribe", "symbols": ["A", "B", "C"]}': "max_subscriptions is 2",
    }
    limits = {"max_subscriptions": 2, "max_request_bytes": 1024}
    async with (
        Market(busy=["ESU9"]).publisher(**limits) as publisher,
        Wire(publisher) as good,
        Wire(publisher) as careless,
    ):
        await good.ask("subscribe", "ESU9")
        for text, cause in bad.items():
            await careless.socket.send_str(text)
            assert cause in (await careless.reply())["message"]
        await careless.socket.send_bytes(b'{"op": "subscribe", "symbols": ["\xff"]}')
        assert (await careless.reply())["type"] == "error"
        assert (await careless.ask("subscribe", "", id=3))["id"] == 3
        await careless.socket.send_str('{"op": "subscribe", "symbols": ["ESU9"]}'.ljust(1024))
        assert (await careless.reply())["type"] == "done"
        await careless.socket.send_str(" " * 1100)
        while (last := await careless.socket.receive()).type is aiohttp.WSMsgType.TEXT:
            pass
        assert last.data == aiohttp.WSCloseCode.MESSAGE_TOO_BIG
        await until(lambda: publisher.counters()["connections"] == 1)
        assert publisher.counters()["bad_requests"] == len(bad) + 3
        latest = publisher.counters()["intervals"]
        while (await good.values())[0]["seq"] <= latest + 1:
            pass


@in_a_loop
async def test_a_full_server_refuses_until_there_is_room():
    async with Market().publisher(max_connections=1) as publisher:
        async with Wire(publisher):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
                await Wire(publisher).__aenter__()
        await until(lambda: publisher.counters()["connections"] == 0)
        async with Wire(publisher):
            assert publisher.counters()["connections_refused"] == 1


@in_a_loop
async def test_costly_patterns_wait_their_turn():
    market = Market(*(f"{'a' * 60}{number}" for number in range(5000)), "ESU9")
    costly = [f"*{'?' * 30}b{number}*" for number in range(63)]
    async with market.publisher() as publisher, Wire(publisher) as greedy, Wire(publisher) as plain:
        await greedy.ask("subscribe", *costly, "a*4999")
        await plain.ask("subscribe", "ES*")
        assert await plain.places() == [("ESU9", 1)]
        assert await greedy.places() == [(f"{'a' * 60}4999", 1)]


def small_socket(address):
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
    return made


async def stall(publisher, wire):
    await wire.ask("subscribe", "*")
    await wire.values()
    wire.socket._conn.transport.pause_reading()
    await until(lambda: publisher.counters()["stalled_intervals"] > 10)


@pytest.mark.parametrize("count", [100, 200], ids=["one message a round", "two"])
@in_a_loop
async def test_a_stalled_subscriber_costs_no_memory_and_resumes_on_current_values(count):
    market = Market(busy=[f"S{number}" for number in range(count)])
    async with (
        market.publisher(socket_buffer_bytes=16_384) as publisher,
        Wire(publisher, connector=aiohttp.TCPConnector(socket_factory=small_socket)) as stalled,
        Wire(publisher) as other,
    ):
        await stall(publisher, stalled)
        await other.ask("subscribe", "S0")
        before = publisher.counters()["values_sent"]
        tracemalloc.start()
        try:
            heard, used = [], []
            for _ in range(2):
                heard += [(await other.values())[0]["seq"] for _ in range(20)]
                used.append(tracemalloc.get_traced_memory()[0])
        finally:
            tracemalloc.stop()
        one_round = sum(map(len, market.values.values()))
        assert used[1] - used[0] < one_round
        assert heard == list(range(heard[0], heard[0] + 40))
        assert publisher.counters()["values_sent"] - before < 200

        market.busy.clear()
        await rounds(publisher, 1)
        stalled.socket._conn.transport.resume_reading()
        current, old = set(), 0
        while len(current) < count:
            for each in await stalled.values():
                is_current = each["seq"] >= heard[-1]
                current |= {each["symbol"]} if is_current else set()
                old += not is_current
        assert old * one_round / count < 200_000  # both sockets' buffers, and a message at each end


@in_a_loop
async def test_a_stalled_subscriber_does_not_keep_the_server_from_stopping():
    market = Market(busy=[f"S{number}" for number in range(500)])
    publisher = await market.publisher(socket_buffer_bytes=16_384).__aenter__()
    connector = aiohttp.TCPConnector(socket_factory=small_socket)
    async with Wire(publisher, connector=connector) as stalled:
        await stall(publisher, stalled)
        await asyncio.wait_for(publisher.__aexit__(), 5)
        assert publisher.counters()["connections"] == 0


@in_a_loop
async def test_while_values_cannot_be_read_even_heartbeats_stop(caplog):
    config = PublishConfig(listen="127.0.0.1:0", interval_seconds=0.005, heartbeat_seconds=0.005)
    answers = []
    async with Publisher(config, answers.pop) as publisher, Wire(publisher) as wire:
        await until(lambda: publisher.counters()["read_failures"] > 5)
        assert publisher.counters()["messages_sent"] == 0
        assert caplog.text.count("the values cannot be read") == 1
        await wire.ask("subscribe", "A")
        answers.append([("A", b'{"symbol": "A", "seq": 1}')])
        assert await wire.places() == [("A", 1)]


@in_a_loop
async def test_a_symbol_that_ends_is_sent_as_stale_and_later_dropped(monkeypatch):
    monkeypatch.setattr("tickweave._publish.publisher.SECONDS_BETWEEN_DROPS", 0.01)
    config, answers = PublishConfig(listen="127.0.0.1:0", interval_seconds=0.005), []
    async with (
        Publisher(config, lambda: answers.pop() if answers else []) as publisher,
        Wire(publisher) as wire,
    ):
        await wire.ask("subscribe", "A*")
        for text, is_stale in (b'{"stale":false}', False), (b"", True), (b'{"stale":false}', False):
            answers.append([("A", text)])
            assert await wire.values() == [{"stale": is_stale}]
            await until(lambda text=text: publisher.counters()["symbols"] == bool(text))


@in_a_loop
async def test_a_client_that_leaves_early_or_sends_no_http_logs_no_traceback(caplog):
    async def answer_late(request):
        await until(lambda: request.transport is None)
        return await web.WebSocketResponse().prepare(request)

    upgrade = (
        b"GET %b HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
    )
    async with Market("ESU9").publisher([web.get("/late", answer_late)]) as publisher:
        host, port = publisher.address.split(":")
        for request in (
            upgrade % b"/vwap",
            upgrade % b"/late",
            b"GET / HTTP/1.1\r\nno colon\r\n\r\n",
        ):
            with socket.create_connection((host, int(port))) as client:
                client.sendall(request)
            await rounds(publisher, 5)
        async with Wire(publisher) as wire:
            assert wire.hello["type"] == "hello"
    assert "Traceback" not in caplog.text
