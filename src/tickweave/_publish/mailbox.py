"""Where updates wait for a Subscriber's user: only the latest of each symbol."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress

from .._errors import InputError
from .update import VwapUpdate


class Mailbox:
    """Any thread may call it. Symbols leave in the order in which they began to wait."""

    def __init__(self) -> None:
        self.is_closed = False
        self._changed = threading.Condition()
        self._waiting: OrderedDict[str, VwapUpdate] = OrderedDict()
        self._sleepers: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}
        self._is_wanted: Callable[[str], bool] = lambda _: True
        self._refusal: str | None = None
        self._failure: BaseException | None = None

    def put(self, updates: Iterable[VwapUpdate]) -> None:
        with self._changed:
            self._waiting.update(
                (each.symbol, each) for each in updates if self._is_wanted(each.symbol)
            )
            self._wake()

    def keep_only(self, is_wanted: Callable[[str], bool]) -> None:
        with self._changed:
            self._is_wanted = is_wanted
            for symbol in [symbol for symbol in self._waiting if not is_wanted(symbol)]:
                del self._waiting[symbol]

    def refuse(self, cause: str | None) -> None:
        """Until the cause is None again, a reader with nothing to take gets InputError."""
        with self._changed:
            self._refusal = cause
            self._wake()

    def close(self, failure: BaseException | None = None) -> None:
        with self._changed:
            self.is_closed, self._failure = True, failure
            self._wake()

    def take(self, timeout: float | None, most: int | None = None) -> list[VwapUpdate]:
        with self._changed:
            self._changed.wait_for(self._is_ready, timeout)
            if not self._waiting and self._failure is not None:
                raise self._failure
            if not self._waiting and self._refusal is not None and not self.is_closed:
                raise InputError(self._refusal)
            count = min(len(self._waiting), most or len(self._waiting))
            return [self._waiting.popitem(last=False)[1] for _ in range(count)]

    async def wait(self) -> None:
        """Wait until `take` would return at once. A cancellation meanwhile loses nothing."""
        woken = asyncio.Event()
        with self._changed:
            if self._is_ready():
                return
            self._sleepers[woken] = asyncio.get_running_loop()
        try:
            await woken.wait()
        finally:
            with self._changed:
                self._sleepers.pop(woken, None)

    def _is_ready(self) -> bool:
        return bool(self._waiting) or self.is_closed or self._refusal is not None

    def _wake(self) -> None:
        self._changed.notify_all()
        while self._sleepers:
            woken, loop = self._sleepers.popitem()
            with suppress(RuntimeError):  # its loop has closed
                loop.call_soon_threadsafe(woken.set)
