"""A Subscriber's own thread: its links feed the merge, and the merge feeds the mailbox."""

import asyncio
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from .._errors import need_extra
from .._net.addresses import split_url
from .._net.tasks import race
from .._net.tls import trusting_context
from .link import Link
from .mailbox import Mailbox
from .merge import Merge, Source
from .patterns import Subscriptions
from .update import VwapUpdate
from .websocket_link import WebSocketLink

_SCHEMES = ("ws", "wss", "nats", "tls")
_SWEEP_SECONDS = 0.002
_LONGEST_TIMER_SECONDS = 0.025  # an earlier deadline may arise while the timer runs
_TLS_FAREWELL_SECONDS = 0.05  # a TLS socket closes after its owner has returned


class Receiver:
    """Other threads may call `start`, `stop` and `resubscribe`, and read `connected`."""

    def __init__(
        self,
        urls: list[str],
        subscriptions: Subscriptions,
        token: str | None,
        ca: str | None,
        mailbox: Mailbox,
    ) -> None:
        self.subscriptions = subscriptions
        self.connected: tuple[str, ...] = ()
        self._mailbox = mailbox
        self._shown: list[VwapUpdate] = []
        self._merge = Merge(self._shown.append)
        self._timer: asyncio.TimerHandle | None = None
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="tickweave-subscriber", daemon=True)
        schemes = {url: split_url(url, _SCHEMES).scheme for url in urls}
        tls = trusting_context(ca) if ca or {"wss", "tls"} & {*schemes.values()} else None
        self._has_tls = tls is not None
        self._links: list[Link] = []
        for url, scheme in schemes.items():
            if scheme.startswith("ws"):
                self._links.append(WebSocketLink(url, self, token, tls))
            else:
                need_extra("nats", "nats")
                from .nats_link import NatsLink

                self._links.append(NatsLink(url, self, tls))

    def start(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive():
            with suppress(RuntimeError):  # the loop has just closed
                self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    def resubscribe(self, subscriptions: Subscriptions) -> None:
        if self._thread.is_alive():
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._change_subscriptions, subscriptions)
        else:
            self.subscriptions = subscriptions

    def offer(self, source: Source, values: Iterable[VwapUpdate]) -> None:
        now, covers = time.monotonic(), self.subscriptions.covers
        for value in values:
            if covers(value.symbol):
                self._merge.offer(source, value, now)
        self._deliver()

    def lose(self, source: Source) -> None:
        if not self._stopping.is_set():
            self._merge.lose(source, time.monotonic())
            self._deliver()

    def review(self) -> None:
        """A refusal is the user's error only when no other link can serve."""
        self.connected = tuple(link.name for link in self._links if link.sources)
        has_hope = self.connected or any(link.is_untried for link in self._links)
        refusals = [link.refusal for link in self._links if link.refusal and not has_hope]
        self._mailbox.refuse("; ".join(refusals) or None)

    def _change_subscriptions(self, subscriptions: Subscriptions) -> None:
        self.subscriptions = subscriptions
        self._merge.keep_only(subscriptions.covers)
        for link in self._links:
            link.subscriptions_changed()

    def _deliver(self) -> None:
        if self._shown:
            self._mailbox.put(self._shown)
            self._shown.clear()
        if self._timer is None and (deadline := self._merge.deadline) is not None:
            delay = min(max(deadline - time.monotonic(), _SWEEP_SECONDS), _LONGEST_TIMER_SECONDS)
            self._timer = self._loop.call_later(delay, self._release)

    def _release(self) -> None:
        self._timer = None
        self._merge.release(time.monotonic())
        self._deliver()

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._keep_links())
        except Exception as error:
            self._mailbox.close(error)
        finally:
            self.connected = ()

    async def _keep_links(self) -> None:
        async def wait_for_stop() -> None:
            await self._stopping.wait()

        await race(wait_for_stop(), *(link.run() for link in self._links))
        if self._has_tls:
            await asyncio.sleep(_TLS_FAREWELL_SECONDS)
