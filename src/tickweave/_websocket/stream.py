"""The public TradeStream."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, Self

import msgspec

from .._config.tables import from_table
from .._merge.settings import StreamSettings
from .._net.addresses import check_token
from .._venues.messages import Trade, TradeGap
from .config import find_function, read_stream
from .merging import Merging

logger = logging.getLogger("tickweave")


class TradeStream:
    """Gives `callback` each trade once and in order, and each gap, from several regions' copies.

    It runs on a thread of its own, and a slow callback holds every connection up. `sources` are
    venues that it connects to itself, and `regions` are ingest nodes. docs/regions.md has the rest.
    """

    def __init__(
        self,
        callback: Callable[[Trade | TradeGap], object],
        sources: Iterable[Mapping[str, Any]] = (),
        regions: Iterable[Mapping[str, Any]] = (),
        *,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        callback = find_function("callback", callback)
        config = read_stream(
            sources,
            regions,
            from_table("TradeStream", StreamSettings, settings),
            None if token is None else check_token(token),
            None if ca is None else os.fspath(ca),
        )
        self._merging = Merging(config, callback)
        self._thread = threading.Thread(target=self._run, name="tickweave-trades", daemon=True)
        self._started, self._ended = Future[None](), Future[None]()
        self._stopping = asyncio.Event()
        self._process_id: int | None = None  # of the process that started it

    def start(self) -> None:
        """It starts once. Connections are made, and made again, in the background."""
        self._refuse_if_forked()
        self._process_id = os.getpid()
        self._thread.start()
        self._started.result()

    def stop(self) -> None:
        """Read no more, report every hole, deliver what waits behind it, and close.

        In a forked child it does nothing, so leaving a `with` block there spares the parent.
        """
        if self._process_id != os.getpid() or not self._thread.is_alive():
            return
        wait([self._started])
        self._merging.halt()
        with suppress(RuntimeError):  # the loop has just closed
            self._loop.call_soon_threadsafe(self._stopping.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()
            self._ended.result()

    def status(self) -> dict[str, Any]:
        """What an arbiter's /status gives. Any thread may ask, and so may the callback."""
        self._refuse_if_forked()
        answer = Future[Any]()
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            wait([self._started])
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(lambda: answer.set_result(self._merging.status()))
            wait([answer, self._ended], return_when=FIRST_COMPLETED)
        return dict(
            msgspec.to_builtins(answer.result() if answer.done() else self._merging.status())
        )

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _refuse_if_forked(self) -> None:
        if self._process_id not in (None, os.getpid()):
            raise RuntimeError(
                "this TradeStream was started before a fork, and runs only in the parent; "
                "make another in the child"
            )

    async def _live(self) -> None:
        self._loop = asyncio.get_running_loop()
        async with self._merging.opened():
            self._started.set_result(None)
            stopping = asyncio.create_task(self._stopping.wait())
            await asyncio.wait([stopping, *self._merging.tasks], return_when=FIRST_COMPLETED)

    def _run(self) -> None:
        try:
            asyncio.run(self._live())
        except BaseException as error:
            if self._started.done():
                logger.exception("the stream has stopped")
            (self._ended if self._started.done() else self._started).set_exception(error)
        if not self._ended.done():
            self._ended.set_result(None)
