"""A Subscriber's connection to one NATS server, behind which may be any number of publishers."""

import asyncio
import logging
import re
import ssl
import time
from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from .._errors import InputError
from .._net.addresses import DEFAULT_PREFIX, check_prefix
from .._net.retries import CONNECT_SECONDS, describe
from .._net.tasks import race
from .._repeats import is_worth_saying
from .link import Link, Listener, fail_on_lag
from .merge import Source
from .nats_connection import PUBLISHER_HEADER, Subjects, escape, run_connected
from .protocol import (
    MISSED_HEARTBEATS,
    UNREADABLE,
    Error,
    Hello,
    Message,
    Request,
    Values,
    encode,
    pack_requests,
    read_message,
    read_value,
)
from .update import VwapUpdate

logger = logging.getLogger("tickweave")

_ASKING = 1  # the id of a request for values, as against one that only finds publishers
_WAITING_VALUES_BYTES = 16 << 20
_MOST_SUBJECTS = 1000
_MOST_PUBLISHERS = 1024
_CHECK_SECONDS = 0.05
_MOST_LAG_SECONDS = 2.0
_PROBE_SECONDS = 0.1
_PUBLISHER_ID = re.compile(r"[0-9A-Za-z]{1,64}")


@dataclass(slots=True)
class _Publisher:
    source: Source
    hello: Hello
    heard_at: float
    ask_at: float = 0.0  # if it has not answered by then
    unanswered: int = 1


class NatsLink(Link):
    def __init__(self, url: str, listener: Listener, tls: ssl.SSLContext | None) -> None:
        super().__init__(url, listener)
        parts = urlsplit(url)
        self._server = f"{parts.scheme}://{parts.netloc}"
        self._subjects = Subjects(check_prefix(parts.path.strip("/") or DEFAULT_PREFIX))
        self._tls = tls if parts.scheme == "tls" else None
        self._publishers: dict[str, _Publisher] = {}
        self._refused: InputError | None = None
        self._ignored = 0
        self._unread: dict[str, Msg] = {}
        self._has_unread = asyncio.Event()

    async def _listen(self) -> None:
        self._refused = None
        try:
            await race(run_connected(self._server, self._tls, self._converse), self._read_values())
        finally:
            while self._publishers:
                self._lose(self._publishers.popitem()[1].source)

    async def _converse(self, client: Client) -> None:
        await race(
            self._follow(client), fail_on_lag(client.flush, _PROBE_SECONDS, _MOST_LAG_SECONDS)
        )

    async def _follow(self, client: Client) -> None:
        inbox, subscriptions = client.new_inbox(), dict[str, Subscription]()
        await client.subscribe(inbox, cb=self._hear_message)
        await client.subscribe(self._subjects.hello("*"), cb=self._hear_message)
        await client.publish(self._subjects.state(), encode(Request("subscribe", [])), inbox)
        started = time.monotonic()
        self._subscriptions_changed.set()
        while self._refused is None:
            if self._subscriptions_changed.is_set():
                self._subscriptions_changed.clear()
                await self._resubscribe(client, subscriptions)
            now = time.monotonic()
            await self._tend_publishers(client, inbox, now)
            if self.is_untried and now > started + CONNECT_SECONDS:
                logger.warning("%s: no publisher is under %s", self.name, self._subjects.prefix)
                self.is_untried = False
                self._listener.review()
            await asyncio.sleep(_CHECK_SECONDS)
        raise self._refused

    async def _resubscribe(self, client: Client, subscriptions: dict[str, Subscription]) -> None:
        """NATS matches only whole tokens, so a pattern takes everything and is filtered here."""
        wanted = self._listener.subscriptions
        is_wide = wanted.patterns or len(wanted.symbols) > _MOST_SUBJECTS
        tokens = {"*"} if is_wide else {escape(symbol) for symbol in wanted.symbols}
        for token in tokens - subscriptions.keys():
            subject = self._subjects.value("*", token)
            subscriptions[token] = await client.subscribe(
                subject, cb=self._hear_value, pending_bytes_limit=_WAITING_VALUES_BYTES
            )
        for token in subscriptions.keys() - tokens:
            await subscriptions.pop(token).unsubscribe()
        for publisher in self._publishers.values():
            publisher.ask_at, publisher.unanswered = 0.0, 1

    async def _tend_publishers(self, client: Client, inbox: str, now: float) -> None:
        for name, publisher in list(self._publishers.items()):
            if now > publisher.heard_at + MISSED_HEARTBEATS * publisher.hello.heartbeat_seconds:
                self._lose(self._publishers.pop(name).source)
            elif publisher.unanswered > 0 and now >= publisher.ask_at:
                names = self._listener.subscriptions.names
                most_bytes = min(publisher.hello.max_request_bytes, client.max_payload)
                requests = pack_requests("subscribe", names, most_bytes, _ASKING)
                publisher.ask_at, publisher.unanswered = now + CONNECT_SECONDS, len(requests)
                for request in requests:
                    await client.publish(self._subjects.state(name), request, inbox)
                if not requests:
                    self._admit(publisher.source)

    async def _hear_value(self, message: Msg) -> None:
        self._unread[message.subject] = message
        self._has_unread.set()

    async def _read_values(self) -> None:
        """Rests for as long as it has worked, so that under load more is conflated unread."""
        while await self._has_unread.wait():
            self._has_unread.clear()
            start, unread, self._unread = time.monotonic(), self._unread, {}
            values = defaultdict[Source, list[VwapUpdate]](list)
            for subject, message in unread.items():
                _, name, token = subject.rsplit(".", 2)
                if name in self._publishers and self._listener.subscriptions.covers(unquote(token)):
                    try:
                        values[self._publishers[name].source].append(read_value(message.data))
                    except UNREADABLE as error:
                        self._ignore(message, error)
            for source, offered in values.items():
                self._listener.offer(source, offered)
            await asyncio.sleep(time.monotonic() - start)

    async def _hear_message(self, message: Msg) -> None:
        if not message.data:  # NATS sends an empty reply if no publisher is there yet
            return
        name = (message.headers or {}).get(PUBLISHER_HEADER) or message.subject.rpartition(".")[2]
        try:
            self._take(name, read_message(message.data))
        except InputError as error:
            self._refused = error
        except UNREADABLE as error:
            self._ignore(message, error)

    def _take(self, name: str, message: Message) -> None:
        publisher = self._publishers.get(name)
        if publisher is None:
            has_room = len(self._publishers) < _MOST_PUBLISHERS
            if isinstance(message, Hello) and has_room and _PUBLISHER_ID.fullmatch(name):
                self._publishers[name] = _Publisher(self._greet(message), message, time.monotonic())
        elif isinstance(message, Hello):
            publisher.heard_at = time.monotonic()
        elif isinstance(message, Error):
            raise InputError(message.message)
        elif isinstance(message, Values):
            self._admit(publisher.source)
            self._listener.offer(publisher.source, message.values)
        elif message.id == _ASKING:
            self._admit(publisher.source)
            publisher.unanswered -= 1

    def _ignore(self, message: Msg, error: Exception) -> None:
        """Others share the subjects, so what they send there must not end the connection."""
        self._ignored += 1
        if is_worth_saying(self._ignored):
            logger.warning(
                "%s: unreadable message %d, on %r: %s",
                *(self.name, self._ignored, message.subject, describe(error)),
            )
