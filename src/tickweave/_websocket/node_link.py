"""An arbiter's side of the relay: one ingest node's copies, taken up again after any break."""

import asyncio
import logging
import ssl
import time
from urllib.parse import urlsplit

import aiohttp
import msgspec
from aiohttp import ClientWebSocketResponse, WSMsgType

from .._config.tables import Name, convert_value
from .._merge.inlet import RegionInlet
from .._merge.merger import Merger
from .._net.retries import CONNECT_SECONDS, Retries, describe
from .._net.server import CLOSING, bearer
from .._net.tasks import race, stays_the_same
from .._repeats import is_worth_saying
from .config import Region
from .relay_wire import HEADER, HEARTBEAT_SECONDS, PATH, VERSION, Hello, decode, split_messages

logger = logging.getLogger("tickweave")

MISSED_HEARTBEATS = 3


class NodeLink:
    def __init__(self, region: Region, merger: Merger, token: str | None) -> None:
        self._region, self._merger, self._headers = region.name, merger, bearer(token)
        parts = urlsplit(region.url)
        self._url = parts._replace(path=parts.path.rstrip("/") or PATH).geturl()
        self._takes_stamps = merger.settings.stamped_on == "nodes"
        self._inlets: dict[str, RegionInlet] = {}
        self._session, self._next, self._packets = b"", 0, 0
        self._retries = Retries()
        self.hello: Hello | None = None
        self.unreadable = self.breaks = 0
        self.is_halted = False

    async def run(self, tls: ssl.SSLContext) -> None:
        while True:
            try:
                await self._connect(tls)
            except aiohttp.ClientResponseError as error:
                cause = (
                    "the token is missing or wrong"
                    if error.status == 401
                    else "it is no ingest node"
                )
                cause += f" (HTTP {error.status})"
            except (aiohttp.ClientError, OSError, ValueError, msgspec.DecodeError) as error:
                cause = describe(error)
            self._lose_sources()
            await self._retries.wait(f"region {self._region}: {cause}")

    def _lose_sources(self) -> None:
        for inlet in self._inlets.values():
            inlet.lose(time.time_ns())

    async def _connect(self, tls: ssl.SSLContext) -> None:
        """It ends only by raising."""
        place = {"session": self._session.decode("latin-1"), "next": str(self._next)}
        async with aiohttp.ClientSession(headers=self._headers) as session:
            async with asyncio.timeout(CONNECT_SECONDS):
                websocket = await session.ws_connect(
                    self._url, params=place if self._session else None, ssl=tls, timeout=CLOSING
                )
            async with websocket:
                try:
                    self._greet(await websocket.receive(CONNECT_SECONDS))
                    await race(self._read(websocket), self._watch())
                finally:
                    self.breaks += 1

    def _greet(self, message: aiohttp.WSMessage) -> None:
        if message.type is not WSMsgType.TEXT:
            raise ConnectionError("it did not begin with an ingest node's hello")
        hello = msgspec.json.decode(message.data, type=Hello)
        if hello.protocol != VERSION:
            raise ValueError(f"it speaks version {hello.protocol} of the relay, not {VERSION}")
        if hello.region != self._region:
            raise ValueError(f"the node at its URL is of region {hello.region!r}")
        if self._takes_stamps and (hello.clock_domain is None or hello.clock_accuracy_ns is None):
            raise ValueError(
                "to stamp copies, it must state clock_domain and clock_accuracy_seconds"
            )
        self.hello = hello
        for source, inlet in self._inlets.items():
            inlet.expect_only(hello.symbols.get(source))

    async def _watch(self) -> None:
        await stays_the_same(lambda: self._packets, MISSED_HEARTBEATS * HEARTBEAT_SECONDS)
        raise ConnectionError(f"it missed {MISSED_HEARTBEATS} heartbeats")

    async def _read(self, websocket: ClientWebSocketResponse) -> None:
        while (message := await websocket.receive()).type is WSMsgType.BINARY:
            self._take_packet(message.data, time.time_ns())
            self._retries.succeed()
            await asyncio.sleep(0)  # a backlog here must not starve the other regions
        raise ConnectionError(f"the connection closed, with code {websocket.close_code}")

    def _take_packet(self, packet: bytes, now_ns: int) -> None:
        if len(packet) < HEADER.size:
            raise ValueError("it sent what is no packet")
        session, first, count = HEADER.unpack_from(packet)
        messages = list(split_messages(packet))
        if session == self._session and first != self._next:
            text = "region %s: its node no longer had messages %d to %d; raise its kept_messages"
            logger.warning(
                text, self._region, self._next, first - 1, extra={"region": self._region}
            )
            self._lose_sources()
        self._session, self._next = session, first + count
        self._packets += 1
        for message in messages:
            if self.is_halted:
                return
            try:
                self._take_message(message, now_ns)
            except (ValueError, TypeError, ArithmeticError, msgspec.DecodeError) as error:
                self.unreadable += 1
                if is_worth_saying(self.unreadable):
                    extra = {"alarm": "UNREADABLE", "region": self._region}
                    logger.warning(
                        "region %s: a copy cannot be read: %r", self._region, error, extra=extra
                    )
        if len(messages) < count:
            raise ValueError(f"it sent a packet with {len(messages)} of its {count} messages")

    def _add_inlet(self, source: str) -> RegionInlet:
        convert_value("a source's name", source, Name)
        inlet = self._inlets[source] = RegionInlet(self._merger, source, self._region)
        inlet.expect_only(self.hello.symbols.get(source) if self.hello else None)
        return inlet

    def _take_message(self, message: memoryview, now_ns: int) -> None:
        try:
            copy = decode(message)
            inlet = self._inlets.get(copy.source) or self._add_inlet(copy.source)
        except (ValueError, TypeError, msgspec.DecodeError):
            self._lose_sources()  # it may have been any trade
            raise
        if copy.items is None:
            inlet.lose(now_ns)
        else:
            ts_recv = copy.ts_recv if self._takes_stamps else now_ns
            inlet.link_delay_ns = now_ns - ts_recv
            inlet.take(copy.items, ts_recv)
