"""The live WebSocket path beside a client that only receives and parses the same frames."""

import asyncio
import json
import multiprocessing
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import aiohttp
import msgspec
from aiohttp import web

from tickweave import TradeStream
from tickweave._simulation.processes import free_ports, wait_for

from .harness import Results

SYMBOLS = [f"S{number}-USD" for number in range(100)]
SUBSCRIBE = '{"type": "subscribe"}'
PEERS = "aiohttp and a typed msgspec decoder", "aiohttp and json.loads"


class Match(msgspec.Struct, gc=False):
    type: str
    trade_id: int
    product_id: str
    price: str
    size: str
    side: str
    time: str


def _frame(number: int, kind: str) -> bytes:
    """As long as Coinbase's, and ready for the wire."""
    order = f"{number:08x}-af29-4f45-8744-56dd1ef57dc0"
    ids = {"trade_id": number // len(SYMBOLS), "maker_order_id": order, "taker_order_id": order}
    amounts = {
        "side": "sell",
        "size": f"0.{number % 997:03}",
        "price": f"{64_000 + number % 99}.25",
    }
    place = {"product_id": SYMBOLS[number % len(SYMBOLS)], "sequence": number}
    when = f"2026-03-02T14:30:{number // 10**6:02}.{number % 10**6:06}Z"
    text = json.dumps(
        {"type": kind, **ids, **amounts, **place, "time": when}, separators=(",", ":")
    ).encode()
    return b"\x81\x7e" + len(text).to_bytes(2) + text


def _serve(port: int, count: int) -> None:
    """Each connection gets every frame in one write, so the server is never what limits it."""
    greetings = len(SYMBOLS)
    frames = b"".join(
        _frame(n, "last_match" if n < greetings else "match") for n in range(greetings + count)
    )

    async def play(request: web.Request) -> web.StreamResponse:
        websocket = web.WebSocketResponse(compress=False)
        await websocket.prepare(request)
        async for _ in websocket:
            assert request.transport
            request.transport.write(frames)
        return websocket

    app = web.Application()
    app.add_routes([web.get("/", play)])
    web.run_app(app, host="127.0.0.1", port=port, print=None)


async def _only_parse(url: str, count: int, parse: Callable[[str], object]) -> float:
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as websocket:
        await websocket.send_str(SUBSCRIBE)
        receive = websocket.receive
        for _ in range(len(SYMBOLS) + 1):
            await receive()
        start = time.perf_counter()
        for _ in range(count - 1):
            parse((await receive()).data)
        return (time.perf_counter() - start) / (count - 1)


def _stream(url: str, count: int, *, archives: bool) -> float:
    """From the first trade's receipt to the last's, with a callback that keeps only the latest."""
    latest: deque[Any] = deque(maxlen=1)
    source = {"venue": "coinbase", "symbols": SYMBOLS, "regions": {"a": url}}
    with tempfile.TemporaryDirectory() as folder:
        stream = TradeStream(print, [source], archive=folder if archives else None)
        merger = stream._merging._merger

        def begin(trade: Any) -> None:
            first.append(trade)
            merger.callback = latest.append

        first, merger.callback = list[Any](), begin
        with stream:
            while merger.trades < count:
                time.sleep(0.1)
    return float(latest[0].ts_recv - first[0].ts_recv) / 1e9 / (count - 1)


def run(results: Results, count: int) -> None:
    [port] = free_ports(1)
    url = f"ws://127.0.0.1:{port}/"
    server = multiprocessing.get_context("fork").Process(
        target=_serve, args=(port, count), daemon=True
    )
    server.start()
    wait_for("the server", partial(_is_listening, port))
    typed = msgspec.json.Decoder(Match).decode
    contenders = {
        "TradeStream": lambda _: _stream(url, count, archives=False),
        "TradeStream with its archive": lambda _: _stream(url, count, archives=True),
        PEERS[0]: lambda _: asyncio.run(_only_parse(url, count, typed)),
        PEERS[1]: lambda _: asyncio.run(_only_parse(url, count, json.loads)),
    }
    samples = results.race("websocket", contenders, range(results.rounds + 1))
    server.kill()
    for ours in list(contenders)[:2]:
        for peer in PEERS:
            results.compare(
                "live WebSocket path", "Coinbase matches", samples, ours, [peer], speedup=0.7
            )


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
