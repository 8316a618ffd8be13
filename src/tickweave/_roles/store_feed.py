"""Hands an arbiter's stream to the store: to a journal at once, and from there day by day."""

import asyncio
import logging
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from .._config import check_seconds
from .._errors import InputError
from .._net.tasks import running
from .._trades.journal import Journal
from .host_checks import check_folder

logger = logging.getLogger("tickweave")

FLUSH_SECONDS = 0.1


@dataclass(kw_only=True)
class StoreSettings:
    """The [store] table."""

    path: str = ""
    journal: str = ""
    every_seconds: float = 3600.0

    def __post_init__(self) -> None:
        for key in "path", "journal":
            if not (getattr(self, key) and isinstance(getattr(self, key), str)):
                raise ValueError(f"{key} must name a folder")
        check_seconds("every_seconds", self.every_seconds)


class StoreFeed:
    """Each load is a process of its own, so that it takes nothing from the feed."""

    def __init__(self, settings: StoreSettings, folder: Path, size_decimals: int) -> None:
        self._store, self._journal_folder = (
            (folder / settings.path).absolute(),
            (folder / settings.journal).absolute(),
        )
        self._every_seconds, self._size_decimals = settings.every_seconds, size_decimals
        self._counts = {"loads": 0, "failures": 0}
        self._owed: set[Path] = set()
        self.tasks: list[asyncio.Task[None]] = []

    def check_host(self) -> None:
        check_folder("[store]: path", self._store)
        check_folder("[store]: journal", self._journal_folder)

    def status(self) -> dict[str, int]:
        return self._counts | {"unjournalled": self.journal.scribe.unwritten}

    async def _load(self, day: Path) -> None:
        if not (files := self.journal.files_to_load(day)):
            self._owed.discard(day)
            return
        options = [f"--store={self._store}", f"--feed={day.parent.name}", f"--date={day.name}"]
        command = [
            "-m",
            "tickweave",
            "load",
            *options,
            f"--size-decimals={self._size_decimals}",
            *files,
        ]
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            *map(str, command),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            said = (await process.communicate())[1].decode(errors="replace").strip()
        finally:
            await process.wait()
        self._counts["failures" if process.returncode else "loads"] += 1
        if process.returncode:
            said = said.replace("--size-decimals", "[arbiter] size_decimals")
            logger.error("%s was not loaded: %s", day, said[-500:], extra={"alarm": "DISK_FAILURE"})
        else:
            self._owed.discard(day)

    async def _load_what_is_owed(self) -> None:
        days, closed = self.journal.turn_over()
        self._owed |= days
        await asyncio.wrap_future(closed)
        for day in sorted(self._owed):
            await self._load(day)

    async def _keep_loading(self) -> None:
        while True:
            await asyncio.sleep(self._every_seconds)
            await self._load_what_is_owed()

    async def _keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_SECONDS)
            self.journal.flush()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        try:
            self._journal_folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"[store]: journal {self._journal_folder}: {error.strerror}") from None
        self.journal = Journal(self._journal_folder)
        self._owed = self.journal.latest_days()
        try:
            async with running(self._keep_flushing(), self._keep_loading()) as self.tasks:
                yield
        finally:
            self.journal.end()
            await self._load_what_is_owed()
            self.journal.scribe.stop()
            if self._owed:
                raise InputError(f"{min(self._owed)} is in the journal, but not in the store")
