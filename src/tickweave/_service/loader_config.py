"""A loader's settings. docs/plant.md describes each."""

from dataclasses import dataclass, field, replace
from ipaddress import ip_address, ip_network
from typing import Any
from zlib import crc32

from .._config import check_count, check_seconds, check_texts, errors_at, from_table, to_ns
from .._errors import InputError
from .._handler.config import Channel, read_channels
from .._net.addresses import split_address
from .partitions import Partition, read_partitions
from .relay_sockets import is_group
from .role_file import RoleFile

MOST_SOURCES = 64
MOST_NETWORKS = 64
LONGEST_PREFIX = 8

_LOOPBACK = ["127.0.0.0/8", "::1"]
_RANGES = {
    "kept_messages": (4096, 500_000_000),
    "packet_bytes": (128, 65_000),
    "replies_per_second": (10, 10_000_000),
    "multicast_hops": (1, 255),
    "max_symbols": (1, 8_000_000),
}


@dataclass(kw_only=True)
class RelaySettings:
    """The [loader] table."""

    allow: list[str] = field(default_factory=_LOOPBACK.copy)
    kept_messages: int = 1_000_000
    packet_bytes: int = 1400
    replies_per_second: int = 200_000
    multicast_hops: int = 1
    max_symbols: int = 1_000_000
    quotes: bool = True
    stale_after_seconds: float = 0.5
    max_delay_seconds: float = 5.0

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if type(value := getattr(self, name)) is not int or not least <= value <= most:
                raise ValueError(f"{name} must be from {least:,} to {most:,}, not {value!r}")
        self.allow = check_texts("allow", self.allow)
        check_count("the number of allowed networks", len(self.allow), MOST_NETWORKS)
        with errors_at("allow"):
            self.networks = [ip_network(each, strict=False) for each in self.allow]
        check_seconds("stale_after_seconds", self.stale_after_seconds)
        check_seconds("max_delay_seconds", self.max_delay_seconds)
        if not isinstance(self.quotes, bool):
            raise TypeError(f"quotes must be true or false, not {self.quotes!r}")


def _check_prefix(name: str, prefix: object) -> str:
    if not (isinstance(prefix, str) and prefix.isascii() and len(prefix) <= LONGEST_PREFIX):
        raise InputError(
            f"channel {name!r}: prefix must be up to {LONGEST_PREFIX} ASCII letters, not {prefix!r}"
        )
    return prefix


def _key(text: str) -> int:
    return crc32(text.encode()) or 1


def _read_source(channel: Channel, own: dict[str, Any], relay: RelaySettings) -> dict[str, Any]:
    """What the loader's core needs to know of a channel. No exchange sends over loopback."""
    lines, replay = channel.places["lines"], own["replay"]
    if not isinstance(replay, bool | None):
        raise InputError(f"channel {channel.name!r}: replay must be true or false, not {replay!r}")
    is_local = all(ip_address(split_address(each.address)[0]).is_loopback for each in lines)
    return {
        "protocol": channel.protocol.encode(),
        "prefix": _check_prefix(channel.name, own["prefix"]).encode(),
        "name_key": _key(channel.name),
        "lines_key": _key(" ".join(sorted(f"{e.address} {e.interface} {e.source}" for e in lines))),
        "max_delay_ns": 0 if replay else to_ns(relay.max_delay_seconds),
        "may_be_replay": replay is None and is_local,
    }


def _with_max_symbols(channel: Channel, max_symbols: int) -> Channel:
    if channel.protocol == "relay":
        raise InputError(f"channel {channel.name!r}: a loader cannot take another's relay")
    if "max_symbols" in channel.tuning:
        raise InputError(f"channel {channel.name!r}: give max_symbols under [loader]")
    return replace(channel, tuning=channel.tuning | {"max_symbols": max_symbols})


def _check_places(partition: Partition, relay: RelaySettings) -> None:
    for place in partition.relay.places["lines"]:
        if is_group(place) and not place.interface:
            raise ValueError(f"{place.address} is a multicast group; give its interface")
    for place in partition.relay.places["retransmit"]:
        if relay.allow == _LOOPBACK and not ip_address(split_address(place.address)[0]).is_loopback:
            raise ValueError(
                f"{place.address} would answer no other host; list the processors' addresses "
                "in [loader] allow"
            )


def _source_mask(partition: Partition, names: list[str]) -> int:
    """A bit for each channel that feeds it."""
    for name in set(partition.channels) - set(names):
        raise ValueError(f"there is no channel {name!r}, only {', '.join(names)}")
    return sum(1 << names.index(name) for name in set(partition.channels or names))


class RelayConfig:
    """The [loader] and [[partition]] tables, for a role with channels of these names."""

    def __init__(self, file: RoleFile, names: list[str]) -> None:
        self.relay = from_table("[loader]", RelaySettings, file.table("loader"))
        self.partitions = read_partitions(file)
        self.masks: list[int] = []
        for partition in self.partitions:
            with errors_at(f"partition {partition.name!r}"):
                _check_places(partition, self.relay)
                self.masks.append(_source_mask(partition, names))
        for index, name in enumerate(names):
            if not any(mask >> index & 1 for mask in self.masks):
                raise InputError(f"channel {name!r} feeds no partition")


class LoaderConfig:
    def __init__(self, file: RoleFile) -> None:
        file.allow_only("channel", "partition", "loader", "handler", "server")
        self.settings, tables = file.handler_settings(), file.tables("channel")
        check_count("the number of channels", len(tables), MOST_SOURCES)
        own = [{"prefix": t.pop("prefix", ""), "replay": t.pop("replay", None)} for t in tables]
        channels = read_channels(tables)
        self.output = RelayConfig(file, [channel.name for channel in channels])
        self.sources = [
            _read_source(channel, keys, self.output.relay)
            for channel, keys in zip(channels, own, strict=True)
        ]
        self.channels = [_with_max_symbols(c, self.output.relay.max_symbols) for c in channels]
