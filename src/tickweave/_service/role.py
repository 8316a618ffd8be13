"""What every role does, its file, its checks of the host, and the loop that runs it."""

import asyncio
import gc
import logging
import os
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar

from aiohttp import web

from .._config import File, errors_at
from .._config.tables import from_table, reject_unknown_keys
from .._config.toml import SettingsFile
from .._core import trim_heap
from .._errors import InputError
from .._handler.config import Channel, Settings
from .._monitor.endpoints import PROBE_PATHS, Endpoints
from .._net.config import read_server
from .._net.server import Server
from .._net.tls import serving_context, trusting_context
from .._net.udp import find_interface
from .._reports.live import PAGE_PATHS, page_routes

logger = logging.getLogger("tickweave")

SUPERVISION_SECONDS = 0.5
OPEN_PATHS = {*PROBE_PATHS, *PAGE_PATHS}  # these need no token


def check_folder(key: str, folder: File | None) -> None:
    """Raise InputError unless the folder can be written in, or can be made."""
    if folder is None:
        return
    path = Path(folder).absolute()
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):  # noqa: PTH112  # pathlib's raises if permission is denied
        raise InputError(f"{key}: cannot write in {folder}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{key}: cannot write in {folder}: {nearest} is not writable")


def check_interfaces(kind: str, channels: Iterable[Channel]) -> None:
    for channel in channels:
        named = {place.interface for places in channel.places.values() for place in places}
        with errors_at(f"{kind} {channel.name!r}"):
            for name in sorted(filter(None, named)):
                find_interface(name)


class RoleFile(SettingsFile):
    """The TOML file that gives a process its role."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        sys.path.append(str(path.parent.absolute()))  # for the callback or parser that it names
        self.role = self.document.get("role")

    def allow_only(self, *tables: str) -> None:
        with errors_at(f"role {self.role!r}"):
            reject_unknown_keys(self.document, ["role", *tables])

    def handler_settings(self) -> Settings:
        """A role takes its rows on the feed's own thread, so it has no queue of them."""
        table = self.with_paths(self.table("handler"))
        return from_table(
            "[handler]", Settings, table, queue_records=0, slow_consumer="drop", capture_loop=False
        )


class Role(ABC):
    """The constructor only checks the role's file. The methods run on the event loop."""

    name: ClassVar[str]

    def __init__(self, file: RoleFile) -> None:
        self.server = read_server(file.table("server"), file.folder)
        self._serves = file.has("server")

    def check_host(self) -> None:
        """Raise if the role cannot run on this host. This opens no socket and writes no file."""
        with errors_at("[server]"):
            if self.server.certificate:
                serving_context(self.server.certificate, self.server.key)
            if self.server.ca:
                trusting_context(self.server.ca)

    async def listen(self, stack: AsyncExitStack, routes: list[web.RouteDef]) -> str | None:
        """Start the HTTP server, if there is one, and return its address."""
        if not self._serves:
            return None
        return (await stack.enter_async_context(Server(self.server, routes, OPEN_PATHS))).address

    @abstractmethod
    async def start(self, stack: AsyncExitStack) -> None:
        """Begin the work, and push its clean-up on to `stack`."""

    @abstractmethod
    async def supervise(self) -> None:
        """Check on the work, twice a second. If this raises, the process ends."""

    def halt(self) -> None:  # noqa: B027
        """Called from a signal handler, before the role is stopped, to cut its work short."""

    def count_breaks(self) -> int:
        """How many of the relay's connections have ended."""
        return 0

    @abstractmethod
    def status(self) -> dict[str, Any]: ...


async def _keep_supervising(role: Role) -> None:
    """A closed connection leaves up to half a megabyte of buffers in reference cycles. A feed
    allocates too little to trigger the garbage collector, so this runs it after each such close."""
    breaks = 0
    while True:
        has_broken, breaks = role.count_breaks() > breaks, role.count_breaks()
        await asyncio.sleep(SUPERVISION_SECONDS)
        await role.supervise()
        if has_broken:
            gc.collect()
            trim_heap()


async def _live(role: Role) -> None:
    endpoints = Endpoints(role.name, role.status)
    async with AsyncExitStack() as stack:
        # The server comes first, so that a second copy of a process fails before it sends a thing.
        address = await role.listen(stack, [*endpoints.routes(), *page_routes()])
        await role.start(stack)
        endpoints.stage = "running"
        stack.callback(setattr, endpoints, "stage", "stopping")
        gc.freeze()  # so that no later collection pauses over what start-up made
        logger.info("the %s is running%s", role.name, f" on {address}" if address else "")
        await _keep_supervising(role)


async def run_until_signalled(role: Role) -> None:
    life = asyncio.create_task(_live(role))

    def stop(*_: object) -> None:
        """This is a plain signal handler, since a slow callback would delay the loop's own."""
        role.halt()
        life.get_loop().call_soon_threadsafe(lambda: life.cancelling() or life.cancel())

    with ExitStack() as handlers, suppress(asyncio.CancelledError):
        for number in signal.SIGTERM, signal.SIGINT:
            handlers.callback(signal.signal, number, signal.signal(number, stop))
        await life
    logger.info("the %s has stopped", role.name)
