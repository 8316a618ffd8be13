"""What every role does, and the loop that runs one."""

import asyncio
import gc
import logging
import signal
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack, suppress
from typing import Any, ClassVar

import msgspec
from aiohttp import web

from .._live.run import Run
from .._net.config import read_server
from .._net.server import Server
from .role_file import RoleFile

logger = logging.getLogger("tickweave")

TENDING_SECONDS = 0.5


def check_alive(run: Run) -> None:
    """A feed's thread ends only when it is asked to, so the process must not outlive it."""
    if run.has_ended.is_set():
        raise run.failure or RuntimeError("a feed has stopped")


class Role(ABC):
    """Making one only checks its file. Its methods run on the event loop."""

    name: ClassVar[str]

    def __init__(self, file: RoleFile) -> None:
        self.server = read_server(file.table("server"), file.folder)
        self._serves = file.has("server")

    async def listen(self, stack: AsyncExitStack, routes: list[web.RouteDef]) -> str | None:
        """Start the HTTP server, if there is one, and return its address."""
        if not self._serves:
            return None
        return (await stack.enter_async_context(Server(self.server, routes))).address

    @abstractmethod
    async def start(self, stack: AsyncExitStack) -> None:
        """Begin the work, and leave on `stack` what ends it."""

    @abstractmethod
    async def tend(self) -> None:
        """Called twice a second. If it raises, the process ends."""

    @abstractmethod
    def status(self) -> dict[str, Any]: ...


async def _live(role: Role) -> None:
    is_started = False

    async def status(_: web.Request) -> web.Response:
        if not is_started:
            raise web.HTTPServiceUnavailable(text="it is starting")
        body = msgspec.json.encode({"role": role.name, **role.status()})
        return web.Response(body=body, content_type="application/json")

    async with AsyncExitStack() as stack:
        # The server comes first, so that a second copy of a process fails before it sends a thing.
        address = await role.listen(stack, [web.get("/status", status)])
        await role.start(stack)
        is_started = True
        gc.freeze()  # so that no later collection pauses over what start-up made
        logger.info("the %s is running%s", role.name, f" on {address}" if address else "")
        while True:
            await asyncio.sleep(TENDING_SECONDS)
            await role.tend()


async def run_until_signalled(role: Role) -> None:
    life = asyncio.create_task(_live(role))
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: life.cancelling() or life.cancel()
        )
    with suppress(asyncio.CancelledError):
        await life
    logger.info("the %s has stopped", role.name)
