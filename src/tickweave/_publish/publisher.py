"""Reads what has changed once an interval, and has every outlet send it."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import AsyncExitStack
from typing import Self

from aiohttp import web

from .._counters import PUBLISHER_COUNTERS
from .._errors import need_extra
from .._net.server import Server
from .._net.tasks import running
from .board import Board
from .config import PublishConfig
from .lookup import Lookup
from .protocol import PATH, VERSION, Hello, encode
from .websocket_outlet import WebSocketOutlet

logger = logging.getLogger("tickweave")

# A symbol that has ended is published as stale for between one and two of these periods.
SECONDS_BETWEEN_DROPS = 3600.0


class Publisher:
    """Publishes while it is entered, and serves `routes` beside the subscribers' own.

    `read_changes` gives each symbol that has changed since its last call, with its value as JSON,
    or with an empty value if it has ended. It runs on the event loop. While it raises, nothing is
    sent, so subscribers fail over.
    """

    def __init__(
        self,
        config: PublishConfig,
        read_changes: Callable[[], Iterable[tuple[str, bytes]]],
        routes: Iterable[web.AbstractRouteDef] = (),
        open_paths: Collection[str] = (),
    ) -> None:
        self._interval, self._read_changes = config.interval_seconds, read_changes
        self._rounds_a_heartbeat = max(1, round(config.heartbeat_seconds / self._interval))
        heartbeat = self._rounds_a_heartbeat * self._interval
        hello = encode(Hello(VERSION, self._interval, heartbeat, config.max_request_bytes))
        self._board = Board()
        self._websockets = WebSocketOutlet(config, self._board, hello)
        own = web.get(PATH, self._websockets.serve), web.get("/values", Lookup(self._board).serve)
        self._server = Server(config, [*own, *routes], open_paths)
        self._nats = None
        if config.nats is not None:
            need_extra("nats", "nats")
            from .nats_outlet import NatsOutlet

            self._nats = NatsOutlet(config, config.nats, self._board, hello)
        self._counters = dict.fromkeys(PUBLISHER_COUNTERS, 0)
        self._is_failing = False

    @property
    def address(self) -> str:
        """HOST:PORT, as bound."""
        return self._server.address

    def counters(self) -> dict[str, int]:
        return {
            "symbols": len(self._board.symbols),
            **self._counters,
            **self._server.counters(),
            **self._websockets.counters(),
            **(self._nats.counters() if self._nats else {}),
        }

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._server)
            stack.push_async_callback(self._websockets.close)
            await stack.enter_async_context(
                running(self._websockets.matcher.run(), self._keep_time())
            )
            if self._nats:
                await stack.enter_async_context(running(self._nats.run()))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _keep_time(self) -> None:
        next_drop = time.monotonic() + SECONDS_BETWEEN_DROPS
        while True:
            # From this round's start, so that a late round is not followed by an early one.
            next_round = time.monotonic() + self._interval
            if next_round > next_drop:
                next_drop = next_round + SECONDS_BETWEEN_DROPS
                if (dropped := self._board.drop_ended()) and self._nats:
                    self._nats.forget(dropped)
            known = len(self._board.symbols)
            if (changed := self._read()) is not None:
                if len(self._board.symbols) > known:
                    self._websockets.match_new_symbols()
                is_heartbeat = self._counters["intervals"] % self._rounds_a_heartbeat == 0
                self._counters["intervals"] += 1
                self._counters["changes"] += len(changed)
                self._websockets.begin_round(changed, is_heartbeat=is_heartbeat)
                if self._nats:
                    self._nats.begin_round(changed, is_heartbeat=is_heartbeat)
            await asyncio.sleep(next_round - time.monotonic())

    def _read(self) -> dict[str, bytes] | None:
        try:
            changed = self._board.post(self._read_changes())
        except Exception:
            if not self._is_failing:
                logger.exception("nothing is published, because the values cannot be read")
            self._counters["read_failures"] += 1
            self._is_failing = True
            return None
        self._is_failing = False
        return changed
