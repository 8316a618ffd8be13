"""The MDP 3.0 messages that the simulator sends."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

NO_PRICE, END_OF_EVENT = 2**63 - 1, 0x80

# Each is an id and a version. The replay server's own messages have a schema of their own.
_CORE_SCHEMA, _REPLAY_SCHEMA = (1, 9), (9, 0)

Entry = tuple[Any, ...]


def packet(number: int, sent_ns: int, body: bytes) -> bytes:
    return struct.pack("<IQ", number, sent_ns) + body


def message(
    template: int, root: bytes, *groups: bytes, schema: tuple[int, int] = _CORE_SCHEMA
) -> bytes:
    body = root + b"".join(groups)
    return struct.pack("<5H", 10 + len(body), len(root), template, *schema) + body


def group(layout: str, entries: Sequence[Entry], *, is_long: bool = False) -> bytes:
    header = struct.pack("<H5xB" if is_long else "<HB", struct.calcsize(f"<{layout}"), len(entries))
    return header + b"".join(struct.pack(f"<{layout}", *entry) for entry in entries)


def _update(template: int, time_ns: int, *groups: bytes) -> bytes:
    return message(template, struct.pack("<QB2x", time_ns, END_OF_EVENT), *groups)


def levels(time_ns: int, entries: Sequence[Entry], orders: Sequence[Entry] = ()) -> bytes:
    """Entries are (price, size, id, RptSeq, orders, level, action, type)."""
    return _update(
        46, time_ns, group("qiiIiBBc5x", entries), group("QQiBB2x", orders, is_long=True)
    )


def order(time_ns: int, entry: Entry) -> bytes:
    """The entry is (order, priority, price, size, id, action, type)."""
    return _update(47, time_ns, group("QQqiiBc6x", [entry]))


def trade(time_ns: int, entry: Entry) -> bytes:
    """The entry is (price, size, id, RptSeq, orders, aggressor, action, trade id)."""
    return _update(48, time_ns, group("qiiIiBBI2x", [entry]), group("Qi4x", [], is_long=True))


def reset(time_ns: int) -> bytes:
    return message(4, struct.pack("<QB", time_ns, END_OF_EVENT), group("h", [(0,)]))


def heartbeat() -> bytes:
    return message(12, b"")


def login() -> bytes:
    return message(408, b"\x1e", schema=_REPLAY_SCHEMA)


def logout(text: str) -> bytes:
    return message(409, struct.pack("180s", text.encode()), schema=_REPLAY_SCHEMA)


def future(instrument: int, symbol: str, total: int, time_ns: int, depths: Iterable[int]) -> bytes:
    root = bytearray(216)
    struct.pack_into("<IcQ", root, 1, total, b"A", time_ns)
    struct.pack_into("<6s6s20si6s", root, 23, b"SIM", b"SIM", symbol.encode(), instrument, b"FUT")
    struct.pack_into("<HBBB3s", root, 71, 2**16 - 1, 255, 255, 255, b"USD")
    struct.pack_into("<qq", root, 91, NO_PRICE, 10**9)
    feeds = group("3sb", list(zip((b"GBX", b"GBI"), depths, strict=True)))
    return message(54, bytes(root), group("BQ", []), feeds, group("I", []), group("bi", []))


def price_snapshot(
    header: tuple[int, int, int, int], time_ns: int, entries: Sequence[Entry]
) -> bytes:
    """(last packet, total, id, RptSeq), and each (price, size, orders, level, type)."""
    root = struct.pack("<IIiIQQHB3q", *header, time_ns, time_ns, 2**16 - 1, 17, *[NO_PRICE] * 3)
    filled = [(*entry[:4], 2**16 - 1, 255, 0, entry[4]) for entry in entries]
    return message(52, root, group("qiibHBBc", filled))


def order_snapshot(
    header: tuple[int, int, int, int, int], time_ns: int, entries: Sequence[Entry]
) -> bytes:
    """(last packet, total, id, chunks, chunk), and each (order, priority, price, size, type)."""
    return message(53, struct.pack("<IIiIIQ", *header, time_ns), group("QQqic", entries))
