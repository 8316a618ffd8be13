"""One WebSocket connection to a venue, kept up for as long as it runs."""

import asyncio
import logging
import time
import traceback
from http import HTTPStatus
from typing import Any

from picows import (
    WSCloseCode,
    WSHandshakeError,
    WSListener,
    WSMsgType,
    WSTransport,
    ws_connect,
)

from .._net.retries import Retries, describe
from .._net.tasks import race, stays_the_same
from .._net.tls import trusting_context
from .frame_archive import FrameArchive
from .frames import MOST_MESSAGE_BYTES, FrameReader, Inlet, Subscription

VENUE_CONNECT_SECONDS = 10.0
# Venues allow about one new connection a second, so only one that has lasted ends the backing off.
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS, STEADY_SECONDS = 0.25, 15.0, 30.0
NOT_OPEN = 2**63

# The library's own lines would repeat each cause that is logged here.
_SILENT = logging.Logger("picows", logging.CRITICAL + 1)


def _explain(error: Exception) -> str:
    if not isinstance(error, WSHandshakeError):
        return describe(error)
    status = error.response.status if error.response else HTTPStatus.SWITCHING_PROTOCOLS
    answer = describe(error) if status == HTTPStatus.SWITCHING_PROTOCOLS else f"HTTP {status:d}"
    return f"it opened no WebSocket ({answer})"


class Connection:
    def __init__(
        self,
        name: str,
        url: str,
        subscription: Subscription,
        inlet: Inlet,
        archive: FrameArchive | None,
    ) -> None:
        self._name, self._url, self._subscription, self._inlet = name, url, subscription, inlet
        self._tls = trusting_context(subscription.ca) if url.lower().startswith("wss") else None
        self._reader = FrameReader(name, subscription, inlet, archive)
        self._reconnects = 0
        self._opened_ns = NOT_OPEN

    def status(self) -> dict[str, Any]:
        reader = self._reader
        return {
            "connected": (reader.last_frame_ns or 0) >= self._opened_ns,
            "frames": reader.frames,
            "trades": reader.trades,
            "unreadable": reader.unreadable,
            "reconnects": self._reconnects,
            "last_frame_ns": reader.last_frame_ns,
        }

    def halt(self) -> None:
        self._reader.is_halted = True

    async def run(self) -> None:
        retries = Retries(FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        while True:
            began = time.monotonic()
            try:
                await self._connect()
            except Exception as error:  # whatever ends one connection must spare the others
                cause = _explain(error)
                # Or the connection's buffers would be left in a reference cycle.
                traceback.clear_frames(error.__traceback__)
                error.__traceback__ = None
            self._opened_ns = NOT_OPEN
            self._inlet.lose(time.time_ns())
            if time.monotonic() - began > STEADY_SECONDS:
                retries.succeed()
            await retries.wait(f"{self._name}: {cause}")
            self._reconnects += 1

    async def _open(self) -> WSTransport:
        def make_listener(*_: object) -> WSListener:
            """A handshake goes on after its caller has given up, and must not then bring frames."""
            if timeout.expired():
                raise TimeoutError
            self._opened_ns = time.time_ns()
            self._reader.begin(self._url, self._opened_ns)
            return _Listener(self._reader)

        async with asyncio.timeout(VENUE_CONNECT_SECONDS) as timeout:
            transport, _ = await ws_connect(
                make_listener,
                self._url,
                ssl_context=self._tls,
                logger_name=_SILENT,
                enable_auto_pong=False,
                max_frame_size=MOST_MESSAGE_BYTES,
                max_redirects=0,
                websocket_handshake_timeout=VENUE_CONNECT_SECONDS,
            )
        return transport

    async def _connect(self) -> None:
        """It ends only by raising."""
        transport = await self._open()
        try:
            for request in self._subscription.requests:
                transport.send(WSMsgType.TEXT, request.encode())
            await race(transport.wait_disconnected(), self._watch(), self._keep_alive(transport))
        finally:
            transport.send_close(WSCloseCode.OK)
            transport.disconnect(graceful=False)
        raise ConnectionError("the connection was cut")

    async def _idle_for(self, seconds: float) -> None:
        await stays_the_same(lambda: self._reader.frames + self._reader.control_frames, seconds)

    async def _watch(self) -> None:
        await self._idle_for(self._subscription.idle_seconds)
        raise ConnectionError(f"nothing came for {self._subscription.idle_seconds:g} seconds")

    async def _keep_alive(self, transport: WSTransport) -> None:
        seconds, frame = self._subscription.keep_alive_seconds, self._subscription.keep_alive
        while seconds:
            if frame is None:
                await self._idle_for(seconds)
                transport.send_ping()
            else:
                await asyncio.sleep(seconds)
                transport.send(WSMsgType.TEXT, frame.encode())
        await asyncio.Event().wait()


class _Listener(WSListener):
    def __init__(self, reader: FrameReader) -> None:
        # A method here would put the interpreter between the two compiled halves.
        self.on_ws_frame = reader.on_ws_frame  # type: ignore[method-assign]
