"""The relay between an ingest node and an arbiter. docs/relay.md describes it."""

import struct
from collections.abc import Iterator
from typing import Any

import msgspec

from .._venues.messages import LastTrade, Trade

PATH = "/relay"
VERSION = 1
PACKET_BYTES = 60_000
HEARTBEAT_SECONDS = 1.0

HEADER = struct.Struct(">10sQH")


class Hello(msgspec.Struct, kw_only=True):
    protocol: int
    region: str
    clock_domain: str | None = None
    clock_accuracy_ns: int | None = None
    symbols: dict[str, list[str]] = {}  # for each source whose subscription is known


class Copy(msgspec.Struct, gc=False, array_like=True):
    """With no items it says that the source is connected, and with None that it is lost."""

    source: str
    ts_recv: int
    items: tuple[Trade | LastTrade, ...] | None


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Copy).decode
_decode_loosely = msgspec.msgpack.Decoder(tuple[str, int, list[dict[str, Any]]]).decode


def _to_item(fields: dict[str, Any]) -> Trade | LastTrade:
    kind = fields.pop("type", None)
    if kind not in ("trade", "last"):
        raise TypeError(f"an item has the unknown type {kind!r}")
    if type(fields.get("symbol")) is not str:
        raise TypeError("an item has no symbol")
    return (Trade if kind == "trade" else LastTrade)(**fields)


def decode(message: memoryview) -> Copy:
    """An item with a field of the wrong type is kept, for the inlet to refuse and make a gap of."""
    try:
        return _decode(message)
    except msgspec.ValidationError:
        source, ts_recv, items = _decode_loosely(message)
        return Copy(source, ts_recv, tuple(map(_to_item, items)))


def split_messages(packet: bytes) -> Iterator[memoryview]:
    view, at = memoryview(packet), HEADER.size
    while at < len(view):
        start = at + 2
        at = start + int.from_bytes(view[at:start])
        yield view[start:at]
