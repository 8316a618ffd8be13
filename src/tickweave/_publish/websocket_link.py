"""A Subscriber's connection to one WebSocket publisher."""

import asyncio
import ssl

import aiohttp
import msgspec
from aiohttp import ClientWebSocketResponse, WSMsgType

from .._errors import InputError
from .link import CONNECT_SECONDS, Link, Listener
from .merge import Source
from .protocol import (
    MISSED_HEARTBEATS,
    PATH,
    Done,
    Error,
    Hello,
    Message,
    Values,
    pack_requests,
    read_message,
)
from .server import bearer
from .wishes import Wishes

_REFUSALS = {
    401: "the token is missing or wrong",
    403: "the server does not answer to this host name",
    404: "no values are published at this path",
}


async def _receive(websocket: ClientWebSocketResponse, timeout: float) -> Message:
    message = await websocket.receive(timeout)
    if message.type is not WSMsgType.TEXT:
        raise ConnectionError(f"the connection closed, with code {websocket.close_code}")
    try:
        decoded: Message = read_message(message.data)
    except msgspec.DecodeError as error:
        raise InputError(f"it sent what is not a publisher's message: {error}") from None
    return decoded


class WebSocketLink(Link):
    def __init__(
        self, url: str, listener: Listener, token: str | None, tls: ssl.SSLContext | None
    ) -> None:
        super().__init__(url, listener)
        self._url = url if url.rstrip("/").count("/") > 2 else url.rstrip("/") + PATH
        self._headers, self._tls = bearer(token), tls
        self._unanswered = 0

    async def _listen(self) -> None:
        try:
            async with aiohttp.ClientSession(headers=self._headers) as session:
                async with asyncio.timeout(CONNECT_SECONDS):
                    websocket = await session.ws_connect(self._url, ssl=self._tls or True)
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
        hello = await _receive(websocket, CONNECT_SECONDS)
        if not isinstance(hello, Hello):
            raise InputError("it did not begin with a publisher's hello")
        source = self._greet(hello)
        self._unanswered = 0
        asking = asyncio.create_task(self._ask(websocket, hello.max_request_bytes))
        try:
            await self._hear(websocket, source, MISSED_HEARTBEATS * hello.heartbeat_seconds)
        finally:
            asking.cancel()
            self._lose(source)

    async def _hear(
        self, websocket: ClientWebSocketResponse, source: Source, patience: float
    ) -> None:
        while True:
            message = await _receive(websocket, patience)
            if isinstance(message, Error):
                raise InputError(message.message)
            self._unanswered -= isinstance(message, Done)
            if not self._unanswered:
                self._admit(source)
            if isinstance(message, Values):
                self._listener.offer(source, message.values)

    async def _ask(self, websocket: ClientWebSocketResponse, most_bytes: int) -> None:
        told = Wishes(())
        while True:
            wishes = self._listener.wishes
            requests = [
                *pack_requests("unsubscribe", told.names - wishes.names, most_bytes),
                *pack_requests("subscribe", wishes.names - told.names, most_bytes),
            ]
            told = wishes
            self._unanswered += len(requests)
            try:
                for request in requests:
                    await websocket.send_frame(request, WSMsgType.TEXT)
            except OSError:
                return  # the reader meets the same end, and reports it
            await self._wishes_changed.wait()
            self._wishes_changed.clear()
