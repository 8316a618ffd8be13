"""Serves the board to WebSocket subscribers, each at the pace that it reads."""

import asyncio
import socket
import struct
import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSCloseCode, WSMsgType, web

from .._counters import WEBSOCKET_COUNTERS
from .._errors import InputError
from .board import Board, Interest
from .config import PublishConfig
from .protocol import VALUES_IN_A_MESSAGE, Done, Error, encode, pack_values, read_request

_TURN_SECONDS = 0.001
_REQUESTS_A_SECOND = 100
_WRITE_BUFFER_BYTES = 16_384
_CLOSE_SECONDS = 0.25


class Matcher:
    """Matches patterns in the background, so that one subscriber cannot hold up another's values.

    It gives each waiting reader a step in rotation, and lets the loop run each millisecond.
    """

    def __init__(self) -> None:
        self._waiting: OrderedDict[Interest, None] = OrderedDict()
        self._has_work = asyncio.Event()

    def add(self, interests: Iterable[Interest]) -> None:
        """The first turn is taken at once, and is usually enough."""
        self._waiting.update(dict.fromkeys(each for each in interests if each.has_patterns))
        self._take_turn()
        if self._waiting:
            self._has_work.set()

    def discard(self, interest: Interest) -> None:
        self._waiting.pop(interest, None)

    async def run(self) -> None:
        while await self._has_work.wait():
            self._take_turn()
            if not self._waiting:
                self._has_work.clear()
            await asyncio.sleep(0)

    def _take_turn(self) -> None:
        end = time.monotonic() + _TURN_SECONDS
        while self._waiting and time.monotonic() < end:
            interest, _ = self._waiting.popitem(last=False)
            if interest.match_some():
                self._waiting[interest] = None


def _frame(text: bytes) -> bytes:
    """RFC 6455's one final, unmasked text frame."""
    if len(text) < 126:
        return struct.pack("!BB", 0x81, len(text)) + text
    if len(text) < 65_536:
        return struct.pack("!BBH", 0x81, 126, len(text)) + text
    return struct.pack("!BBQ", 0x81, 127, len(text)) + text


@dataclass(eq=False, slots=True)
class _Connection:
    websocket: web.WebSocketResponse
    transport: asyncio.Transport
    interest: Interest
    is_due: asyncio.Event = field(default_factory=asyncio.Event)  # set until its round is over

    def is_keeping_up(self) -> bool:
        """Whether one message will do for this round, with nothing in its way."""
        return 0 < len(self.interest.covered) <= VALUES_IN_A_MESSAGE and not (
            self.interest.owed
            or self.is_due.is_set()
            or self.websocket.closed
            or self.transport.is_closing()
            or self.transport.get_write_buffer_size()
        )


class WebSocketOutlet:
    def __init__(self, config: PublishConfig, board: Board, hello: bytes) -> None:
        self._config, self._board, self._hello = config, board, hello
        self.matcher = Matcher()
        self._connections: set[_Connection] = set()
        self._counters = dict.fromkeys(WEBSOCKET_COUNTERS, 0)

    def counters(self) -> dict[str, int]:
        return {"connections": len(self._connections), **self._counters}

    def match_new_symbols(self) -> None:
        self.matcher.add(connection.interest for connection in self._connections)

    def begin_round(self, changed: dict[str, bytes], *, is_heartbeat: bool) -> None:
        """Called once an interval. A connection that is still sending the last round skips it."""
        for connection in self._connections:
            # The usual case is written here, since waking a task costs as much as the writing.
            if connection.is_keeping_up():
                if (values := connection.interest.pick()) or is_heartbeat:
                    connection.transport.write(_frame(self._pack(values)))
                continue
            connection.interest.owe(changed)
            if connection.is_due.is_set():
                self._counters["stalled_intervals"] += 1
            elif is_heartbeat or connection.interest.owed:
                connection.is_due.set()

    async def close(self) -> None:
        closing = [
            each.websocket.close(code=WSCloseCode.GOING_AWAY, drain=False)
            for each in self._connections
            if each.websocket.prepared
        ]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*closing), _CLOSE_SECONDS)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        config, transport = self._config, request.transport
        websocket = web.WebSocketResponse(
            timeout=_CLOSE_SECONDS,
            compress=False,
            max_msg_size=config.max_request_bytes + 1,
            writer_limit=0,
        )
        if transport is None or not websocket.can_prepare(request):
            raise web.HTTPBadRequest(text="this path is a WebSocket")
        if len(self._connections) >= config.max_connections:
            self._counters["connections_refused"] += 1
            raise web.HTTPServiceUnavailable(text=f"max_connections is {config.max_connections:,}")
        interest = Interest(self._board, config.max_subscriptions, config.max_patterns)
        connection = _Connection(websocket, transport, interest)
        self._counters["connections_accepted"] += 1
        self._connections.add(connection)
        try:
            # Left to itself the kernel would hold megabytes of old values for a stalled reader.
            transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_SNDBUF, config.socket_buffer_bytes
            )
            transport.set_write_buffer_limits(_WRITE_BUFFER_BYTES)
            await websocket.prepare(request)
            await websocket.send_frame(self._hello, WSMsgType.TEXT)
            await self._converse(connection)
        except OSError:
            pass  # the subscriber has gone
        finally:
            self._connections.remove(connection)
            self.matcher.discard(interest)
            # A close waits for what is buffered, which a stalled reader never takes. TLS has a
            # time limit of its own for that.
            if not request.secure and transport.get_write_buffer_size():
                transport.abort()
        return websocket if websocket.prepared else web.Response(status=400)

    async def _converse(self, connection: _Connection) -> None:
        sending = asyncio.create_task(self._send_rounds(connection))
        try:
            async for message in connection.websocket:
                self._counters["requests"] += 1
                if message.type is WSMsgType.ERROR:  # aiohttp has closed it, with the cause's code
                    self._counters["bad_requests"] += 1
                    return
                reply = self._answer(connection.interest, message.data)
                await connection.websocket.send_frame(encode(reply), WSMsgType.TEXT)
                await asyncio.sleep(1 / _REQUESTS_A_SECOND)
        finally:
            sending.cancel()

    def _answer(self, interest: Interest, text: str | bytes) -> Done | Error:
        request = None
        try:
            request = read_request(text)
            if request.op == "subscribe":
                interest.subscribe(request.symbols)
                self.matcher.add([interest])
            else:
                interest.unsubscribe(request.symbols)
        except InputError as error:
            self._counters["bad_requests"] += 1
            return Error(request.id if request else None, str(error))
        return Done(request.id)

    async def _send_rounds(self, connection: _Connection) -> None:
        interest, send = connection.interest, connection.websocket.send_frame
        with suppress(OSError):
            while await connection.is_due.wait():
                symbols = list(interest.owed)
                for start in range(0, len(symbols) or 1, VALUES_IN_A_MESSAGE):
                    if start:
                        await asyncio.sleep(0)
                    values = interest.take(symbols[start : start + VALUES_IN_A_MESSAGE])
                    await send(self._pack(values), WSMsgType.TEXT)
                connection.is_due.clear()

    def _pack(self, values: list[bytes]) -> bytes:
        self._counters["values_sent"] += len(values)
        self._counters["messages_sent"] += 1
        return pack_values(values)
