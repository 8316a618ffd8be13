"""Sends the board through NATS, which keeps nothing and may drop a message.

So each value is whole and numbered, each is sent again in rotation, and the current ones can be
asked for. Every connection has a new publisher id, which tells subscribers that there was a break.
"""

import asyncio
import logging
import random
import secrets
from functools import lru_cache, partial

from nats.aio.client import Client
from nats.aio.msg import Msg

from .._counters import NATS_COUNTERS
from .._errors import InputError
from .._net.addresses import without_password
from .._net.retries import CONNECT_SECONDS, Retries, describe
from .._net.tls import trusting_context
from .._repeats import is_worth_saying
from .board import Board, Interest
from .config import NatsConfig, PublishConfig
from .nats_connection import PUBLISHER_HEADER, Subjects, escape, run_connected
from .protocol import VALUES_IN_A_MESSAGE, Done, Error, encode, pack_values_within, read_request

logger = logging.getLogger("tickweave")

_REPLIES_A_SECOND = 1000
_WAITING_REQUESTS, _WAITING_REQUEST_BYTES = 4096, 16 << 20
_LONGEST_REPLY_SUBJECT = 256
_HEADER_BYTES = 64  # of a reply; they count towards the server's max_payload

_token = lru_cache(maxsize=None)(escape)  # no larger than the board


class NatsOutlet:
    def __init__(self, config: PublishConfig, nats: NatsConfig, board: Board, hello: bytes) -> None:
        self._config, self._board, self._hello = config, board, hello
        self._servers, self._subjects = nats.servers, Subjects(nats.prefix)
        wants_tls = any(server.lower().startswith("tls:") for server in nats.servers)
        self._tls = trusting_context(config.ca) if wants_tls else None
        self._rounds_a_refresh = max(1, int(nats.refresh_seconds / config.interval_seconds))
        self._refresh_round = 0
        self._owed: set[str] = set()
        self._is_due, self._owes_hello = asyncio.Event(), False
        self._retries = Retries()
        self._counters = dict.fromkeys(NATS_COUNTERS, 0)

    def counters(self) -> dict[str, int]:
        return {f"nats_{name}": count for name, count in self._counters.items()}

    def begin_round(self, changed: dict[str, bytes], *, is_heartbeat: bool) -> None:
        self._owed.update(changed)
        self._owes_hello |= is_heartbeat
        self._is_due.set()

    def forget(self, symbols: set[str]) -> None:
        """The board has dropped these."""
        self._owed -= symbols
        _token.cache_clear()

    async def run(self) -> None:
        """Tries the servers in turn, from a random one, so that processors spread over them."""
        servers = random.sample(self._servers, len(self._servers))
        while True:
            causes = []
            for server in servers:
                try:
                    await run_connected(server, self._tls, self._publish, self._note_error)
                except Exception as error:  # whatever it was, NATS must not go unserved for good
                    causes.append(f"{without_password(server)}: {describe(error)}")
            await self._retries.wait("; ".join(causes))

    def _note_error(self, error: Exception) -> None:
        self._counters["errors"] += 1
        if is_worth_saying(self._counters["errors"]):
            logger.warning("NATS error %d: %s", self._counters["errors"], describe(error))

    async def _publish(self, client: Client) -> None:
        publisher, echoed = secrets.token_hex(8), asyncio.Event()

        async def hear_echo(_: Msg) -> None:
            echoed.set()

        await client.subscribe(self._subjects.echo(publisher), cb=hear_echo)
        for subject in (self._subjects.state(), self._subjects.state(publisher)):
            await client.subscribe(
                subject,
                cb=partial(self._answer, client, publisher),
                pending_msgs_limit=_WAITING_REQUESTS,
                pending_bytes_limit=_WAITING_REQUEST_BYTES,
            )
        self._owed.update(self._board.symbols)
        self._counters["connections"] += 1
        self._counters["connected"], self._owes_hello = 1, True
        try:
            while True:
                self._is_due.clear()
                await self._is_due.wait()
                await self._send_round(client, publisher)
                # The next round waits for this one to pass through NATS, so none pile up.
                echoed.clear()
                await client.publish(self._subjects.echo(publisher))
                async with asyncio.timeout(CONNECT_SECONDS):
                    await echoed.wait()
                self._retries.succeed()
        finally:
            self._counters["connected"] = 0

    async def _send_round(self, client: Client, publisher: str) -> None:
        if self._owes_hello:
            self._owes_hello = False
            await client.publish(self._subjects.hello(publisher), self._hello)
        owed, values = self._owed, self._board.values
        owed.update(self._to_refresh())
        stem = self._subjects.value(publisher, "")
        for count, symbol in enumerate(list(owed), 1):
            if symbol not in owed:  # the board has dropped it meanwhile
                continue
            owed.remove(symbol)
            await client.publish(stem + _token(symbol), values[symbol])
            self._counters["values_sent"] += 1
            if count % VALUES_IN_A_MESSAGE == 0:
                await asyncio.sleep(0)

    def _to_refresh(self) -> list[str]:
        """An even share each round, so that a refresh is never a burst."""
        self._refresh_round = (self._refresh_round + 1) % self._rounds_a_refresh
        return self._board.symbols[self._refresh_round :: self._rounds_a_refresh]

    async def _answer(self, client: Client, publisher: str, message: Msg) -> None:
        async def reply(payload: bytes) -> None:
            await client.publish(message.reply, payload, headers={PUBLISHER_HEADER: publisher})
            await asyncio.sleep(1 / _REPLIES_A_SECOND)

        self._counters["requests"] += 1
        if not 0 < len(message.reply) <= _LONGEST_REPLY_SUBJECT or message.reply.startswith(
            f"{self._subjects.prefix}."
        ):
            self._counters["bad_requests"] += 1
            return
        config, request = self._config, None
        interest = Interest(self._board, config.max_subscriptions, config.max_patterns)
        await reply(self._hello)
        try:
            if len(message.data) > config.max_request_bytes:
                raise InputError(f"max_request_bytes is {config.max_request_bytes:,}")
            request = read_request(message.data)
            if request.op != "subscribe":
                raise InputError('the op of a request for state must be "subscribe"')
            interest.subscribe(request.symbols)
        except InputError as error:
            self._counters["bad_requests"] += 1
            await reply(encode(Error(request.id if request else None, str(error))))
            return
        while interest.match_some():
            await asyncio.sleep(0)
        symbols = list(interest.owed)
        for start in range(0, len(symbols), VALUES_IN_A_MESSAGE):
            values = interest.take(symbols[start : start + VALUES_IN_A_MESSAGE])
            for packed in pack_values_within(values, client.max_payload - _HEADER_BYTES):
                await reply(packed)
        await reply(encode(Done(request.id)))
