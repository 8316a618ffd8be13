"""The NATS subjects, and one connection to NATS from its opening to its failure.

The library's own reconnection is off: it would keep old values to send later, and hide the break
after which current ones must be asked for.
"""

import asyncio
import re
import ssl
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import nats.errors
from nats.aio.client import Client

from .._errors import InputError
from .._net.retries import CONNECT_SECONDS, describe
from .._net.tasks import race

PUBLISHER_HEADER = "Tickweave-Publisher"

_UNSAFE = re.compile(rb"[^A-Za-z0-9_-]")
_CLOSE_SECONDS = 0.25
_PING_SECONDS = 2


def escape(symbol: str) -> str:
    """One token of a subject, and a different one for each symbol."""
    return _UNSAFE.sub(lambda byte: b"%%%02X" % ord(byte[0]), symbol.encode()).decode() or "%"


@dataclass(frozen=True, slots=True)
class Subjects:
    """The subjects under one prefix. `publisher` and `token` may be the wildcard `*`."""

    prefix: str

    def value(self, publisher: str, token: str) -> str:
        return f"{self.prefix}.value.{publisher}.{token}"

    def hello(self, publisher: str) -> str:
        return f"{self.prefix}.hello.{publisher}"

    def state(self, publisher: str | None = None) -> str:
        return f"{self.prefix}.state" + (f".{publisher}" if publisher else "")

    def echo(self, publisher: str) -> str:
        return f"{self.prefix}.echo.{publisher}"


def _translate(error: BaseException) -> Exception:
    if isinstance(error, ssl.SSLCertVerificationError):
        return InputError(f"its certificate is not trusted: {error}")
    if isinstance(error, nats.errors.SecureConnWantedError) or "violation" in str(error).lower():
        return InputError(f"it refuses this client: {describe(error)}")
    return ConnectionError(describe(error))


def _login(url: str) -> dict[str, Any]:
    """The library would send a URL's credentials without percent-decoding them."""
    parts = urlsplit(url)
    server: dict[str, Any] = {"servers": [f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"]}
    if parts.password is not None:
        return server | {"user": unquote(parts.username or ""), "password": unquote(parts.password)}
    return server | {"token": parts.username and unquote(parts.username)}


async def run_connected(
    url: str,
    tls: ssl.SSLContext | None,
    work: Callable[[Client], Coroutine[None, None, None]],
    on_error: Callable[[Exception], None] | None = None,
) -> None:
    """Ends with InputError if NATS refuses the client, and otherwise with OSError.

    An error that the connection survives, such as dropped messages, goes to `on_error`. With
    none, it ends the connection too.
    """
    client, errors, has_ended = Client(), list[Exception](), asyncio.Event()

    async def note(error: Exception) -> None:
        errors[:] = [error]
        if client.is_connected and on_error:
            on_error(error)
        elif client.is_connected:
            has_ended.set()

    async def end() -> None:
        has_ended.set()

    async def watch() -> None:
        await has_ended.wait()
        raise _translate(client.last_error or (errors or [nats.errors.UnexpectedEOF()])[0])

    try:
        await client.connect(
            **_login(url),
            error_cb=note,
            closed_cb=end,
            name="tickweave",
            tls=tls,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=int(CONNECT_SECONDS),
            ping_interval=_PING_SECONDS,
            pending_size=0,
        )
        await race(watch(), work(client))
    except nats.errors.NoServersError as error:
        raise _translate((errors or [error])[0]) from None
    except (nats.errors.Error, ssl.SSLError) as error:
        raise _translate(error) from None
    finally:
        with suppress(OSError, nats.errors.Error):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await client.close()
