"""The JSON messages of both transports. docs/subscribing.md describes them."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from .._errors import InputError
from .update import VwapUpdate

VERSION = 1
PATH = "/vwap"
VALUES_IN_A_MESSAGE = 128
MISSED_HEARTBEATS = 3
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

_Seconds = Annotated[float, Meta(gt=0, le=3600)]


class Request(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    op: Literal["subscribe", "unsubscribe"]
    symbols: list[str]
    id: int | None = None


class Hello(msgspec.Struct, tag="hello"):
    protocol: int
    interval_seconds: _Seconds
    heartbeat_seconds: _Seconds
    max_request_bytes: Annotated[int, Meta(ge=1024)]


class Values(msgspec.Struct, tag="values"):
    values: list[VwapUpdate]


class Done(msgspec.Struct, tag="done"):
    id: int | None


class Error(msgspec.Struct, tag="error"):
    id: int | None
    message: str


Message = Hello | Values | Done | Error

encode = msgspec.json.encode
# Lax, because that reads a notional's text as an integer.
read_message = msgspec.json.Decoder(Message, strict=False).decode
read_value = msgspec.json.Decoder(VwapUpdate, strict=False).decode
_read_request = msgspec.json.Decoder(Request).decode


def read_request(text: str | bytes) -> Request:
    try:
        return _read_request(text)
    except UNREADABLE as error:
        raise InputError(
            f'a request must be such as {{"op": "subscribe", "symbols": ["ES*"]}}: {error!s:.200}'
        ) from None


def pack_values(values: Iterable[bytes]) -> bytes:
    """A Values message, from values that are JSON already."""
    return b'{"type":"values","values":[%b]}' % b",".join(values)


def pack_values_within(values: list[bytes], most_bytes: int) -> list[bytes]:
    """Values messages of at most that size, unless one value alone is larger."""
    packed, half = pack_values(values), len(values) // 2
    if len(packed) <= most_bytes or not half:
        return [packed]
    halves = values[:half], values[half:]
    return [each for part in halves for each in pack_values_within(part, most_bytes)]


def pack_requests(
    op: Literal["subscribe", "unsubscribe"],
    names: Iterable[str],
    most_bytes: int,
    id: int | None = None,
) -> list[bytes]:
    """As few requests as hold the names."""
    groups: list[list[str]] = []
    room = 0
    for name in names:
        size = len(encode(name)) + 1
        if size > room:
            groups.append([])
            room = most_bytes - len(encode(Request(op, [], id)))
        groups[-1].append(name)
        room -= size
    return [encode(Request(op, group, id)) for group in groups]
