"""The channels of a feed, as arguments or TOML tables give them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any, TypeVar

from ._config import check_count, reject_unknown_keys
from ._core import PROTOCOLS

MOST_CHANNELS = 1024
MOST_LINES = 8

T = TypeVar("T")
Endpoint = tuple[bytes, int]

_KEYS = ["name", "protocol", "lines", "stream"]


def format_endpoint(address: bytes, port: int) -> str:
    host = ip_address(address)
    return f"{host}:{port}" if host.version == 4 else f"[{host}]:{port}"


def parse_endpoint(host: str, port: str) -> Endpoint:
    if not (port.strip().isdecimal() and int(port) < 65_536):
        raise ValueError(f"{port!r} is not a port")
    return ip_address(host.strip().strip("[]")).packed, int(port)


@dataclass(frozen=True, slots=True, kw_only=True)
class ChannelConfig:
    name: str
    protocol: str
    line_count: int
    destinations: tuple[str, ...]  # empty if the lines are known by number alone
    stream: int


def read_destination(text: object) -> str:
    try:
        return format_endpoint(*parse_endpoint(*str(text).rpartition(":")[::2]))
    except ValueError:
        raise ValueError(f"{text!r} is not ADDRESS:PORT, as in 233.252.0.1:31001") from None


def _read_channel(name: str, given: Mapping[str, Any]) -> ChannelConfig:
    protocol, lines, stream = str(given.get("protocol")).lower(), given.get("lines"), 0
    if protocol not in PROTOCOLS:
        choices = ", ".join(PROTOCOLS)
        raise ValueError(f"protocol must be one of {choices}, not {given.get('protocol')!r}")
    if isinstance(lines, str) or not isinstance(lines, Sequence | int):
        raise TypeError(f"lines must be a list of ADDRESS:PORT, or a count, not {lines!r}")
    if given.get("stream") is not None:
        if protocol not in ("pitch", "iex-tp"):
            raise ValueError(f"stream is a PITCH unit or an IEX channel id; {protocol} has none")
        stream = check_count("stream", given["stream"], 255 if protocol == "pitch" else 2**32 - 1)
    count = lines if isinstance(lines, int) else len(lines)
    return ChannelConfig(
        name=name,
        protocol=protocol,
        line_count=check_count("the number of lines", count, MOST_LINES),
        destinations=() if isinstance(lines, int) else tuple(map(read_destination, lines)),
        stream=stream,
    )


def read_each_channel(
    channels: Iterable[Mapping[str, Any]],
    keys: list[str],
    read: Callable[[str, Mapping[str, Any]], T],
) -> list[T]:
    """Check each, or raise with its name. One with no name takes its CME id, or else its index."""
    checked: dict[str, T] = {}
    for index, table in enumerate(channels):
        if not isinstance(table, Mapping):
            raise TypeError(f"channels must be a list of dicts, but holds {table!r}")
        given = {key: value for key, value in table.items() if value is not None}
        name = str(given.get("name", given.get("cme_channel", index)))
        reject_unknown_keys(f"channel {name!r}", given, keys)
        if name in checked:
            raise ValueError(f"two channels are named {name!r}")
        try:
            checked[name] = read(name, given)
        except (TypeError, ValueError) as error:
            raise type(error)(f"channel {name!r}: {error}") from None
        if len(checked) > MOST_CHANNELS:
            break
    check_count("the number of channels", len(checked), MOST_CHANNELS)
    return list(checked.values())


def read_channels(channels: Iterable[Mapping[str, Any]]) -> list[ChannelConfig]:
    checked = read_each_channel(channels, _KEYS, _read_channel)
    if len({bool(channel.destinations) for channel in checked}) > 1:
        raise ValueError("give every channel's lines as addresses, or none's")
    return checked
