"""An ingest node's side of the relay: numbers its copies, and serves them to any arbiter."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import aiohttp
import msgspec
from aiohttp import web

from .._core import Sender
from .._net.tasks import race
from .messages import LastTrade, Trade
from .relay_wire import HEADER, HEARTBEAT_SECONDS, PACKET_BYTES, Copy, Hello, encode

MOST_ARBITERS = 16
BYTES_A_MESSAGE = 256
LIFE_SIGNS_APART_NS = 10**8


class Forwarder:
    """An arbiter that reads slowly costs nothing but its place in the store."""

    def __init__(self, hello: Hello, session: str, kept_messages: int) -> None:
        self._hello, self._session = msgspec.json.encode(hello).decode(), session
        self._sender = Sender(
            session.encode(), PACKET_BYTES, kept_messages, kept_messages * BYTES_A_MESSAGE
        )
        self._last = 0
        self._news: dict[web.WebSocketResponse, asyncio.Event] = {}

    def status(self) -> dict[str, Any]:
        return {"session": self._session, "messages": self._last, "arbiters": len(self._news)}

    def add(self, copy: Copy) -> None:
        self._last = self._sender.add(encode(copy))
        for news in self._news.values():
            news.set()

    def _resume_at(self, request: web.Request) -> int:
        """One that knew an earlier run of this node has missed all of this one."""
        session, number = request.query.get("session"), request.query.get("next", "")
        if session is None:
            return self._last + 1
        if not (number.isascii() and number.isdecimal() and len(number) < 19):
            raise web.HTTPBadRequest(text="next must be the first number that is wanted")
        return min(int(number), self._last + 1) if session == self._session else 1

    async def _send(self, websocket: web.WebSocketResponse, first: int) -> None:
        """What the store has forgotten is skipped, which the numbers show."""
        news = self._news[websocket]
        await websocket.send_str(self._hello)
        while True:
            news.clear()
            packet = self._sender.pack(first, 2**16 - 2) or self._sender.heartbeat(False)
            first = sum(HEADER.unpack_from(packet)[1:])
            await websocket.send_bytes(packet)
            if first > self._last and not news.is_set():
                timer = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, news.set)
                await news.wait()
                timer.cancel()
            else:
                await asyncio.sleep(0)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if len(self._news) >= MOST_ARBITERS:
            raise web.HTTPServiceUnavailable(text=f"it serves at most {MOST_ARBITERS} arbiters")
        first = self._resume_at(request)
        websocket = web.WebSocketResponse(
            max_msg_size=1024, compress=False, heartbeat=30, timeout=0.25
        )

        async def listen() -> None:
            async for _ in websocket:
                pass

        self._news[websocket] = asyncio.Event()
        try:
            await websocket.prepare(request)
            with suppress(ConnectionError, aiohttp.ClientError):
                await race(self._send(websocket, first), listen())
        finally:
            del self._news[websocket]
        return websocket


class ForwardingInlet:
    def __init__(self, forwarder: Forwarder, source: str) -> None:
        self._add, self._source = forwarder.add, source
        self._sent_ns: int | None = None  # None while it is not connected

    def take(self, items: Sequence[Trade | LastTrade], ts_recv: int) -> None:
        if (
            not items
            and self._sent_ns is not None
            and abs(ts_recv - self._sent_ns) < LIFE_SIGNS_APART_NS
        ):
            return
        self._sent_ns = ts_recv
        for item in items:
            self._add(Copy(self._source, ts_recv, (item,)))
        if not items:
            self._add(Copy(self._source, ts_recv, ()))

    def lose(self, ts_recv: int) -> None:
        if self._sent_ns is not None:
            self._sent_ns = None
            self._add(Copy(self._source, ts_recv, None))
