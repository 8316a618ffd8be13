"""One URL of a Subscriber: kept connected, whatever its transport."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol

from .._errors import InputError
from .._net.addresses import without_password
from .._net.retries import Retries, describe
from .._net.tasks import race, stays_the_same
from .merge import Source
from .patterns import Subscriptions
from .protocol import VERSION, Hello
from .update import VwapUpdate


async def fail_on_lag(
    ping: Callable[[], Awaitable[object]], pause_seconds: float, most_seconds: float
) -> None:
    """Heartbeats that have queued on the way still come at their usual pace, and so hide a backlog.

    The answer to a ping waits behind the backlog too, which measures it on this host's clock alone.
    """
    answers = 0

    async def probe() -> None:
        nonlocal answers
        while True:
            await ping()
            answers += 1
            await asyncio.sleep(pause_seconds)

    await race(probe(), stays_the_same(lambda: answers, pause_seconds + most_seconds))
    raise ConnectionError(f"this subscriber has fallen {most_seconds:g} seconds behind")


class Listener(Protocol):
    subscriptions: Subscriptions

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
        self._subscriptions_changed = asyncio.Event()
        self._retries = Retries()

    def subscriptions_changed(self) -> None:
        self._subscriptions_changed.set()

    async def run(self) -> None:
        while True:
            try:
                await self._listen()
            except (InputError, OSError) as error:
                cause = f"{self.name}: {describe(error)}"
                self.refusal = cause if isinstance(error, InputError) else None
                self.is_untried = False
                self._listener.review()
                await self._retries.wait(cause)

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
            self.is_untried, self.refusal = False, None
            self._retries.succeed()
            self._listener.review()

    def _lose(self, source: Source) -> None:
        self.sources.discard(source)
        self._listener.review()
        self._listener.lose(source)
