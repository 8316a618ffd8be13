"""The NATS subjects under one prefix."""

import re
from dataclasses import dataclass

PUBLISHER_HEADER = "Tickweave-Publisher"

_UNSAFE = re.compile(rb"[^A-Za-z0-9_-]")


def escape(symbol: str) -> str:
    """One token of a subject, and a different one for each symbol."""
    return _UNSAFE.sub(lambda byte: b"%%%02X" % ord(byte[0]), symbol.encode()).decode() or "%"


@dataclass(frozen=True, slots=True)
class Subjects:
    """`publisher` and `token` may be the wildcard `*`."""

    prefix: str

    def value(self, publisher: str, token: str) -> str:
        return f"{self.prefix}.value.{publisher}.{token}"

    def hello(self, publisher: str) -> str:
        return f"{self.prefix}.hello.{publisher}"

    def state(self, publisher: str | None = None) -> str:
        return f"{self.prefix}.state" + (f".{publisher}" if publisher else "")

    def echo(self, publisher: str) -> str:
        return f"{self.prefix}.echo.{publisher}"
