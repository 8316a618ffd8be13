"""One WebSocket connection to a venue, kept up for as long as it runs."""

import asyncio
import logging
import time
from operator import attrgetter
from typing import Any

import aiohttp
from aiohttp import ClientWebSocketResponse, WSMsgType

from .._core import FrameCore
from .._net.retries import Retries, describe
from .._net.server import CLOSING
from .._net.tasks import race, stays_the_same
from .._net.tls import trusting_context
from .._repeats import is_worth_saying
from .frame_archive import FrameArchive
from .messages import Inlet, LastTrade, Trade, VenueError
from .venues import Venue

logger = logging.getLogger("tickweave")

MOST_FRAME_BYTES = 16 << 20
VENUE_CONNECT_SECONDS = 10.0
BREAKS_APART_SECONDS = 1.0  # since each costs a visit to every symbol
# Venues allow about one new connection a second, so only one that has lasted ends the backing off.
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS, STEADY_SECONDS = 0.25, 15.0, 30.0


def in_rising_order(items: Any) -> list[Trade | LastTrade]:
    """A frame may list its trades newest first. Text ids have only their times to go by."""
    trades = [each for each in items if type(each) is Trade]
    if all(type(each.trade_id) is int for each in trades):
        trades.sort(key=attrgetter("trade_id"))
    elif trades[0].ts_event > trades[-1].ts_event:
        trades.reverse()
    return [*trades, *(each for each in items if type(each) is not Trade)]


class Connection(FrameCore):
    in_order = staticmethod(in_rising_order)

    def __init__(
        self, name: str, url: str, venue: Venue, inlet: Inlet, archive: FrameArchive | None
    ) -> None:
        self._name, self._url, self._venue = name, url, venue
        self._inlet, self._archive = inlet, archive
        self._tls = trusting_context(venue.ca) if url.startswith("wss") else None
        self.parse, self.inlet_take, self.now = venue.parse, inlet.take, time.time_ns
        self.trade_type, self.text_type, self.binary_type = Trade, WSMsgType.TEXT, WSMsgType.BINARY
        self.pending = archive.pending if archive else None
        self._unreadable = self._reconnects = self._signs = 0
        self._next_break = 0.0
        self._opened_ns = 2**63  # of the connection that is up

    def status(self) -> dict[str, Any]:
        return {
            "connected": (self.last_frame_ns or 0) >= self._opened_ns,
            "frames": self.frames,
            "trades": self.trades,
            "unreadable": self._unreadable,
            "reconnects": self._reconnects,
            "last_frame_ns": self.last_frame_ns,
        }

    async def run(self) -> None:
        retries = Retries(FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        while True:
            began = time.monotonic()
            try:
                await self._connect()
            except (aiohttp.ClientError, OSError, VenueError) as error:
                cause = describe(error)
            self._opened_ns = 2**63
            self._inlet.lose(time.time_ns())
            if time.monotonic() - began > STEADY_SECONDS:
                retries.succeed()
            await retries.wait(f"{self._name}: {cause}")
            self._reconnects += 1

    async def _connect(self) -> None:
        """It ends only by raising."""
        async with aiohttp.ClientSession() as session:
            try:
                async with asyncio.timeout(VENUE_CONNECT_SECONDS):
                    websocket = await session.ws_connect(
                        self._url,
                        ssl=self._tls or True,
                        autoping=False,
                        max_msg_size=MOST_FRAME_BYTES,
                        timeout=CLOSING,
                    )
            except (
                aiohttp.ClientResponseError
            ) as error:  # whose text has the URL, and any key in it
                raise ConnectionError(f"it opened no WebSocket (HTTP {error.status})") from None
            async with websocket:
                self._opened_ns = time.time_ns()
                if self._archive:
                    self._archive.note_connection(self._url, self._opened_ns)
                for request in self._venue.requests:
                    await websocket.send_str(request)
                await race(self._read(websocket), self._watch(), self._keep_alive(websocket))

    async def _read(self, websocket: ClientWebSocketResponse) -> None:
        receive, take = websocket.receive, self.take
        while True:
            if not take(message := await receive()):
                await self._take_control(websocket, message, self.last_frame_ns or 0)

    async def _take_control(
        self, websocket: ClientWebSocketResponse, message: Any, ts_recv: int
    ) -> None:
        if message.type is WSMsgType.PING:
            await websocket.pong(message.data)
        elif message.type is WSMsgType.ERROR:
            raise ConnectionError(describe(message.data))
        elif message.type is not WSMsgType.PONG:
            raise ConnectionError(f"the connection closed, with code {websocket.close_code}")
        self._signs += 1
        self._inlet.take((), ts_recv)

    def note_failure(self, frame: str | bytes, error: Exception, was_parsed: bool) -> None:
        """A frame that was not parsed may have held any trade, so it is as bad as a break."""
        if isinstance(error, VenueError):
            raise VenueError(f"the venue says {str(error)[:200]!r}") from None
        if not was_parsed and time.monotonic() >= self._next_break:
            self._next_break = time.monotonic() + BREAKS_APART_SECONDS
            self._inlet.lose(self.last_frame_ns or 0)
        self._unreadable += 1
        if is_worth_saying(self._unreadable):
            text = "%s: frame %d cannot be read: %r, in %.200r"
            logger.warning(
                text, self._name, self.frames, error, frame, extra={"alarm": "UNREADABLE"}
            )

    async def _idle_for(self, seconds: float) -> None:
        await stays_the_same(lambda: self.frames + self._signs, seconds)

    async def _watch(self) -> None:
        await self._idle_for(self._venue.idle_seconds)
        raise ConnectionError(f"nothing came for {self._venue.idle_seconds:g} seconds")

    async def _keep_alive(self, websocket: ClientWebSocketResponse) -> None:
        seconds, frame = self._venue.keep_alive_seconds, self._venue.keep_alive
        while seconds:
            if frame is None:
                await self._idle_for(seconds)
                await websocket.ping()
            else:
                await asyncio.sleep(seconds)
                await websocket.send_str(frame)
        await asyncio.Event().wait()
