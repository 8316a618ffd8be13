"""An ingest node's side of the relay: numbers its copies, and serves them to any arbiter."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import aiohttp
import msgspec
from aiohttp import web

from .._core import ForwardingCore, Sender
from .._net.tasks import race
from .._venues.messages import LastTrade, Trade
from .relay_wire import HEADER, HEARTBEAT_SECONDS, PACKET_BYTES, Copy, Hello, encode

MOST_ARBITERS = 16
BYTES_A_MESSAGE = 256
LIFE_SIGNS_APART_NS = 10**8


class Forwarder:
    """An arbiter that reads slowly costs nothing but its place in the store."""

    def __init__(self, hello: Hello, session: str, kept_messages: int) -> None:
        self._hello, self._session = msgspec.json.encode(hello).decode(), session
        self.sender = Sender(
            session.encode(), PACKET_BYTES, kept_messages, kept_messages * BYTES_A_MESSAGE
        )
        self.sleepers: set[asyncio.Event] = set()  # one for each arbiter that has had everything
        self._arbiters = self.breaks = 0

    def status(self) -> dict[str, Any]:
        return {"session": self._session, "messages": self.sender.last, "arbiters": self._arbiters}

    def add(self, copy: Copy) -> None:
        self.sender.add(encode(copy))
        self.wake()

    def wake(self) -> None:
        while self.sleepers:
            self.sleepers.pop().set()

    async def _sleep(self) -> None:
        """Wait until there is a new message, or a heartbeat is due."""
        self.sleepers.add(news := asyncio.Event())
        timer = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, news.set)
        try:
            await news.wait()
        finally:
            timer.cancel()
            self.sleepers.discard(news)

    def _resume_at(self, request: web.Request) -> int:
        """An arbiter that last heard an earlier run of this node has missed all of this run."""
        session, number = request.query.get("session"), request.query.get("next", "")
        if session is None:
            return self.sender.last + 1
        if not (number.isascii() and number.isdecimal() and len(number) < 19):
            raise web.HTTPBadRequest(text="next must be the first number that is wanted")
        return min(int(number), self.sender.last + 1) if session == self._session else 1

    async def _send(self, websocket: web.WebSocketResponse, first: int) -> None:
        """What the store has forgotten is skipped, which the numbers show."""
        await websocket.send_str(self._hello)
        while True:
            packet = self.sender.pack(first, 2**16 - 2) or self.sender.heartbeat(False)
            first = sum(HEADER.unpack_from(packet)[1:])
            await websocket.send_bytes(packet)
            await (self._sleep() if first > self.sender.last else asyncio.sleep(0))

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if self._arbiters >= MOST_ARBITERS:
            raise web.HTTPServiceUnavailable(text=f"it serves at most {MOST_ARBITERS} arbiters")
        first = self._resume_at(request)
        websocket = web.WebSocketResponse(
            max_msg_size=1024, compress=False, heartbeat=30, timeout=0.25
        )

        async def listen() -> None:
            async for _ in websocket:
                pass

        self._arbiters += 1
        try:
            await websocket.prepare(request)
            with suppress(ConnectionError, aiohttp.ClientError):
                await race(self._send(websocket, first), listen())
        finally:
            self._arbiters -= 1
            self.breaks += 1
        return websocket


class ForwardingInlet(ForwardingCore):
    """The base class takes scanned trades. `sent_ns` is None while the source is not connected."""

    def __init__(self, forwarder: Forwarder, source: str) -> None:
        super().__init__(forwarder.sender, source, forwarder.sleepers, forwarder.wake)
        self._add, self._source = forwarder.add, source

    def take(self, items: Sequence[Trade | LastTrade], ts_recv: int) -> None:
        """An item that cannot be sent is reported as a break, so that the arbiters show a gap."""
        if not items and abs(ts_recv - (self.sent_ns or 0)) >= LIFE_SIGNS_APART_NS:
            self._send((), ts_recv)
        failure = None
        for item in items:
            try:
                self._send((item,), ts_recv)
            except (ValueError, TypeError, OverflowError) as error:
                failure = error
                self.lose(ts_recv)
        if failure is not None:
            raise failure

    def _send(self, items: tuple[Trade | LastTrade, ...], ts_recv: int) -> None:
        self._add(Copy(self._source, ts_recv, items))
        self.sent_ns = ts_recv

    def lose(self, ts_recv: int) -> None:
        if self.sent_ns is not None:
            self.sent_ns = None
            self._add(Copy(self._source, ts_recv, None))
