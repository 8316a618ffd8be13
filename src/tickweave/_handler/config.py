"""A Handler's settings. Arguments, TOML and a venue's config.xml all convert into them.

docs/handler.md describes each setting.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Meta

from .._channel_config import MOST_LINES, format_endpoint, read_destination
from .._config import check_count
from .._config.tables import (
    ONE_OR_MORE,
    PathText,
    Seconds,
    Table,
    convert,
    convert_value,
    from_channel_tables,
    from_table,
    matching,
    within,
)
from .._net.addresses import split_address
from .._venues import ROWS, read_channel_file, venue_of
from .._venues.venue import ORIGINS

# In the order of tw_policy.
Policy = Literal["market", "instruments", "continue"]
POLICIES = get_args(Policy)

_PROTOCOLS = tuple(name for name, row in ROWS.items() if row["folder"] or row["is_relay"])

Cpu = Annotated[int, within(0, 65_535)]
_Credential = Annotated[str, matching("[ -~]{0,64}", "up to 64 printable ASCII characters")]
# Each item is a Place once `read_channel` has read it.
_Places = Annotated[
    tuple[Any, ...],
    ONE_OR_MORE,
    Meta(max_length=MOST_LINES, description=f"a list of up to {MOST_LINES} ADDRESS:PORT"),
]


class Place(Table):
    address: Any
    interface: str | None = None
    source: Any = None

    def __post_init__(self) -> None:
        self.address = read_destination(self.address)
        if split_address(self.address)[1] == 0:
            raise ValueError(f"{self.address} has no port")
        if self.source is not None:
            self.source = str(self.source)
            if not (self.ip.is_multicast and ip_address(self.source).version == self.ip.version):
                raise ValueError("a source needs a multicast group of its own IP version")

    @property
    def ip(self) -> IPv4Address | IPv6Address:
        return ip_address(split_address(self.address)[0])


class Channel(Table):
    name: str
    protocol: Literal[_PROTOCOLS]  # type: ignore[valid-type]
    policy: Policy = "market"
    interface: str | None = None
    user: _Credential = ""
    password: _Credential = ""
    cme_channel: Annotated[int, within(1, 2**31)] = 0
    config_xml: PathText | None = None
    instrument_cache: PathText | None = None

    lines: _Places = ()
    retransmit: _Places = ()
    snapshots: _Places = ()
    order_snapshots: _Places = ()
    definitions: _Places = ()

    # Each of the rest is 0 if it is left out, and the core then takes its default for the protocol.
    hole_wait_packets: Annotated[int, within(1, 30_000_000)] = 0
    attempts: Annotated[int, within(1, 1000)] = 0
    request_size: Annotated[int, within(1, 65_534)] = 0
    longest_replay: Annotated[int, within(1, 2**62)] = 0
    queue_packets: Annotated[int, within(1, 30_000_000)] = 0
    queue_bytes: Annotated[int, within(1, 2**36)] = 0
    max_orders: Annotated[int, within(1, 200_000_000)] = 0
    max_symbols: Annotated[int, within(1, 8_000_000)] = 0
    hole_wait_seconds: Seconds = 0
    reply_timeout_seconds: Seconds = 0
    recovery_timeout_seconds: Seconds = 0
    silence_threshold_seconds: Seconds = 0
    cache_age_seconds: Seconds = 0

    @property
    def venue_channel(self) -> int:
        """The venue's own id of the channel, or 0."""
        return self.cme_channel

    @property
    def places(self) -> dict[str, tuple[Place, ...]]:
        return {origin: getattr(self, origin) for origin in ORIGINS}


TUNING_KEYS = Channel.__struct_fields__[Channel.__struct_fields__.index("hole_wait_packets") :]

C = TypeVar("C", bound=Channel)


def _read_places(origin: str, channel: Channel) -> tuple[Place, ...]:
    places: list[Place] = []
    for each in getattr(channel, origin):
        table = each if isinstance(each, dict) else {"address": each}
        place = from_table(origin, Place, {"interface": channel.interface} | table)
        if place in places:
            raise ValueError(f"{origin} names one address twice")
        places.append(place)
    return tuple(places)


def _from_channel_file(given: dict[str, Any]) -> dict[str, Any]:
    """Fill the table from the venue's file of channels. The table's own keys take priority."""
    path = convert_value("config_xml", given["config_xml"], PathText)
    wanted = str(given.get("cme_channel"))
    venue, feeds = read_channel_file(path)
    channels = list(dict.fromkeys(feed.channel for feed in feeds))
    if wanted not in channels:
        raise ValueError(f"cme_channel must be one of {path}'s: {', '.join(channels[:40])}")
    listed = {}
    for feed in feeds:
        if feed.channel == wanted and feed.origin:
            distinct = dict.fromkeys(format_endpoint(*each) for each in feed.endpoints)
            listed[feed.origin] = list(distinct)[:MOST_LINES]
    return {"protocol": venue.protocol, **listed, **given}


def _unused_keys(protocol: str) -> set[str]:
    """Return the keys of a channel that this protocol's venue has no use for."""
    row = ROWS[protocol]
    sources = (*ORIGINS, "instrument_cache")
    unused = {key for origin, key in enumerate(sources) if not row["origins"] >> origin & 1}
    if not row["replays_over_tcp"] and "instrument_cache" in unused:
        unused.add("cme_channel")
    if not venue_of(protocol).read_channel_file:
        unused.add("config_xml")
    if not row["has_books"]:
        unused |= {"user", "password", "policy", "max_orders"}
    return unused


def _check_protocol(channel: Channel, given: Mapping[str, Any]) -> None:
    protocol, row = channel.protocol, ROWS[channel.protocol]
    for key in sorted(given.keys() & _unused_keys(protocol)):
        raise ValueError(f"{protocol} has no {key}")
    for key, default in zip(("user", "password"), venue_of(protocol).default_login, strict=True):
        if key not in given:
            setattr(channel, key, default)
        elif (longest := row[f"longest_{key}"]) and len(getattr(channel, key)) > longest:
            raise ValueError(f"{key} must be up to {longest} printable ASCII characters")
    if channel.request_size and row["largest_request"]:
        check_count("request_size", channel.request_size, row["largest_request"])
    if row["replays_over_tcp"] and channel.retransmit and not channel.venue_channel:
        raise ValueError("TCP replay needs cme_channel, the channel's id")


def read_channel(kind: type[C], given: dict[str, Any], /, **fixed: Any) -> C:
    given = _from_channel_file(given) if "config_xml" in given else given
    if isinstance(text := given.get("cme_channel"), str) and text.isdecimal():
        given["cme_channel"] = int(text)
    channel = convert(kind, given, **fixed)
    _check_protocol(channel, given)
    for origin in ORIGINS:
        setattr(channel, origin, _read_places(origin, channel))
    if not channel.lines:
        raise ValueError("lines must name at least one ADDRESS:PORT")
    return channel


def read_channels(channels: Iterable[Mapping[str, Any]]) -> list[Channel]:
    return from_channel_tables(channels, partial(read_channel, Channel))


def as_table(channel: Channel) -> dict[str, Any]:
    """Return a table that reads as the same channel, with no user, password or cache's folder."""
    table = {
        "name": channel.name,
        "protocol": channel.protocol,
        "policy": channel.policy,
        "cme_channel": channel.cme_channel or None,
        "instrument_cache": channel.instrument_cache and Path(channel.instrument_cache).name,
        **{key: value for key in (*ORIGINS, *TUNING_KEYS) if (value := getattr(channel, key))},
    }
    lacked = _unused_keys(channel.protocol)
    return {key: msgspec.to_builtins(value) for key, value in table.items() if key not in lacked}


class Settings(Table):
    """The settings of the whole handler."""

    queue_records: Annotated[int, within(0, 2**27)] = 262_144
    slow_consumer: Literal["drop", "wait"] = "drop"
    receive_buffer_bytes: Annotated[int, within(1, 2**30 - 1)] = 16 << 20
    clock: Literal["kernel", "hardware"] = "kernel"
    capture_loop: bool = False
    busy_poll: bool = False
    cpu: Cpu | None = None
    archive: PathText | None = None
    archive_file_bytes: Annotated[int, within(1, 2**50)] = 1 << 30
    archive_buffer_bytes: Annotated[int, within(1 << 17, 2**36)] = 64 << 20

    def __post_init__(self) -> None:
        if 0 < self.queue_records < 2048:
            raise ValueError(
                "queue_records must be at least 2,048, or 0 for books and events alone"
            )
