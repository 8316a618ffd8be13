"""A Subscriber's connection to one WebSocket publisher."""

import asyncio
import ssl
from urllib.parse import urlsplit

import aiohttp
from aiohttp import ClientWebSocketResponse, WSMsgType

from .._errors import InputError
from .._net.retries import CONNECT_SECONDS
from .._net.server import CLOSING, bearer
from .._net.tasks import race
from .link import Link, Listener, fail_on_lag
from .merge import Source
from .protocol import (
    MISSED_HEARTBEATS,
    PATH,
    UNREADABLE,
    Done,
    Error,
    Hello,
    Message,
    Values,
    pack_requests,
    read_message,
)

_REFUSALS = {
    401: "the token is missing or wrong",
    403: "the server does not answer to this host name",
    404: "no values are published at this path",
}
_PING_SECONDS = 2.0
_MOST_LAG_SECONDS = 3.0


async def _receive(
    websocket: ClientWebSocketResponse, timeout: float, ponged: asyncio.Event
) -> Message:
    """Pings and pongs show only that the connection exists, so they do not extend the timeout."""
    async with asyncio.timeout(timeout):
        while (message := await websocket.receive()).type in (WSMsgType.PING, WSMsgType.PONG):
            if message.type is WSMsgType.PING:
                await websocket.pong(message.data)
            else:
                ponged.set()
    if message.type is not WSMsgType.TEXT:
        raise ConnectionError(f"the connection closed, with code {websocket.close_code}")
    try:
        decoded: Message = read_message(message.data)
    except UNREADABLE as error:
        raise InputError(f"it sent what is not a publisher's message: {error}") from None
    return decoded


class WebSocketLink(Link):
    def __init__(
        self, url: str, listener: Listener, token: str | None, tls: ssl.SSLContext | None
    ) -> None:
        super().__init__(url, listener)
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise InputError(f"{self.name}: a WebSocket URL has no password; give token instead")
        self._url = parts._replace(path=parts.path.rstrip("/") or PATH).geturl()
        self._headers, self._tls = bearer(token), tls
        self._unanswered = 0
        self._ponged = asyncio.Event()
        self._kept: frozenset[str] = frozenset()  # wanted ever since the server was last told

    def subscriptions_changed(self) -> None:
        self._kept &= self._listener.subscriptions.names
        super().subscriptions_changed()

    async def _listen(self) -> None:
        try:
            async with aiohttp.ClientSession(headers=self._headers) as session:
                async with asyncio.timeout(CONNECT_SECONDS):
                    websocket = await session.ws_connect(
                        self._url, ssl=self._tls or True, timeout=CLOSING, autoping=False
                    )
                async with websocket:
                    await self._converse(websocket)
        except aiohttp.ClientConnectorCertificateError as error:
            raise InputError(f"its certificate is not trusted: {error.certificate_error}") from None
        except aiohttp.ClientResponseError as error:
            if error.status in _REFUSALS:
                raise InputError(f"{_REFUSALS[error.status]} (HTTP {error.status})") from None
            cause = "it is full" if error.status == 503 else "it did not open a WebSocket"
            raise ConnectionError(f"{cause} (HTTP {error.status})") from None
        except aiohttp.ClientError as error:
            raise ConnectionError(str(error)) from None

    async def _converse(self, websocket: ClientWebSocketResponse) -> None:
        hello = await _receive(websocket, CONNECT_SECONDS, self._ponged)
        if not isinstance(hello, Hello):
            raise InputError("it did not begin with a publisher's hello")
        source = self._greet(hello)
        self._unanswered = 0
        patience = MISSED_HEARTBEATS * hello.heartbeat_seconds
        try:
            await race(
                self._ask(websocket, hello.max_request_bytes),
                self._hear(websocket, source, patience),
                fail_on_lag(lambda: self._ping(websocket), _PING_SECONDS, _MOST_LAG_SECONDS),
            )
        finally:
            self._lose(source)

    async def _ping(self, websocket: ClientWebSocketResponse) -> None:
        self._ponged.clear()
        await websocket.ping()
        await self._ponged.wait()

    async def _hear(
        self, websocket: ClientWebSocketResponse, source: Source, patience: float
    ) -> None:
        while True:
            message = await _receive(websocket, patience, self._ponged)
            if isinstance(message, Error):
                raise InputError(message.message)
            self._unanswered -= isinstance(message, Done)
            if not self._unanswered:
                self._admit(source)
            if isinstance(message, Values):
                self._listener.offer(source, message.values)

    async def _ask(self, websocket: ClientWebSocketResponse, most_bytes: int) -> None:
        told: frozenset[str] = frozenset()
        while True:
            self._subscriptions_changed.clear()
            # A name that was unsubscribed and then subscribed again needs its current value.
            names, kept = self._listener.subscriptions.names, told & self._kept
            requests = [
                *pack_requests("unsubscribe", told - kept, most_bytes),
                *pack_requests("subscribe", names - kept, most_bytes),
            ]
            told = self._kept = names
            self._unanswered += len(requests)
            for request in requests:
                await websocket.send_frame(request, WSMsgType.TEXT)
            await self._subscriptions_changed.wait()
