"""One URL of a Subscriber: kept connected, whatever its transport."""

import asyncio
import logging
import random
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Protocol

from .._errors import InputError
from .addresses import without_password
from .merge import Source
from .protocol import VERSION, Hello
from .update import VwapUpdate
from .wishes import Wishes

logger = logging.getLogger("tickweave")

CONNECT_SECONDS = 3.0
_FIRST_RETRY_SECONDS = 0.05
_LAST_RETRY_SECONDS = 2.0


def retry_seconds(failures: int) -> float:
    """Doubles with each failure in a row, and is spread so that clients do not return as one."""
    longest = min(_FIRST_RETRY_SECONDS * 2.0 ** min(failures, 16), _LAST_RETRY_SECONDS)
    return random.uniform(longest / 2, longest)


def describe(error: BaseException) -> str:
    text = "no answer in time" if isinstance(error, TimeoutError) else str(error)
    return text if text and text.isprintable() else repr(error)


class Listener(Protocol):
    wishes: Wishes

    def offer(self, source: Source, values: Iterable[VwapUpdate]) -> None: ...
    def lose(self, source: Source) -> None: ...
    def review(self) -> None: ...


class Link(ABC):
    def __init__(self, url: str, listener: Listener) -> None:
        self.name = without_password(url)
        self.sources: set[Source] = set()
        self.is_untried = True
        self.refusal: str | None = None
        self._listener = listener
        self._wishes_changed = asyncio.Event()
        self._failures = 0

    def wishes_changed(self) -> None:
        self._wishes_changed.set()

    async def run(self) -> None:
        last_cause = None
        while True:
            self._wishes_changed.clear()
            try:
                await self._listen()
            except (InputError, OSError) as error:
                cause = f"{self.name}: {describe(error)}"
                self.refusal = cause if isinstance(error, InputError) else None
            if cause != last_cause or not self._failures:
                logger.warning("%s; trying again", cause)
            last_cause, self.is_untried = cause, False
            for source in list(self.sources):
                self._lose(source)
            self._listener.review()
            self._failures += 1
            await asyncio.sleep(retry_seconds(self._failures - 1))

    @abstractmethod
    async def _listen(self) -> None:
        """Connect and listen. Ends only with InputError, for a refusal, or with OSError."""

    def _greet(self, hello: Hello) -> Source:
        if hello.protocol != VERSION:
            raise InputError(f"it speaks protocol {hello.protocol}, and this client {VERSION}")
        return Source(hello.interval_seconds)

    def _admit(self, source: Source) -> None:
        """The publisher has accepted the subscriptions."""
        if source not in self.sources:
            self.sources.add(source)
            self.is_untried, self.refusal, self._failures = False, None, 0
            self._listener.review()

    def _lose(self, source: Source) -> None:
        self.sources.discard(source)
        self._listener.review()
        self._listener.lose(source)
