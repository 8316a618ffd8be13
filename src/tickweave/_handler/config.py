"""A Handler's settings. Arguments, TOML and CME's config.xml all convert into them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple

from .._channel_config import (
    MOST_LINES,
    format_endpoint,
    read_destination,
    read_each_channel,
)
from .._cme_config import read_cme_config
from .._config import check_count, check_seconds, read_toml, reject_unknown_keys
from .._errors import InputError
from .._net.addresses import split_address

File = str | os.PathLike[str]

# In the order of tw_origin and tw_policy.
ORIGINS = ("lines", "retransmit", "snapshots", "order_snapshots", "definitions")
POLICIES = ("market", "instruments", "continue")

# Left out, each takes the core's default for its protocol.
DURATIONS = (
    "hole_wait_seconds",
    "reply_timeout_seconds",
    "recovery_timeout_seconds",
    "silence_threshold_seconds",
    "cache_age_seconds",
)
COUNTS = {
    "hole_wait_packets": 30_000_000,
    "attempts": 1000,
    "request_size": 65_534,
    "longest_replay": 2**62,
    "queue_packets": 30_000_000,
    "queue_bytes": 2**36,
    "max_orders": 200_000_000,
    "max_symbols": 8_000_000,
}

_CME_FEEDS = dict(zip(("I", "H", "S", "SMBO", "N"), ORIGINS, strict=True))
_CME_ONLY = ("cme_channel", "config_xml", "instrument_cache", *ORIGINS[3:])
_LACKS = {  # the keys that each protocol has no use for
    "mdp3": (),
    "moldudp64": _CME_ONLY,
    "iex-tp": (*_CME_ONLY, "snapshots"),
    "relay": (*_CME_ONLY, "snapshots", "user", "password", "policy", "max_orders"),
}
_LONGEST = {"user": {"moldudp64": 6}, "password": {"moldudp64": 10}}
_LARGEST_REQUEST = {"mdp3": 2000, "iex-tp": 1000, "relay": 1000}
_PATHS = ("config_xml", "instrument_cache", "archive", "ca")
_CHANNEL_KEYS = [
    *("name", "protocol", "interface", "policy", "user", "password"),
    *("cme_channel", "config_xml", "instrument_cache"),
    *ORIGINS,
    *DURATIONS,
    *COUNTS,
]


class Place(NamedTuple):
    address: str
    interface: str | None = None
    source: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Channel:
    name: str
    protocol: str
    places: dict[str, list[Place]]
    policy: str
    cme_channel: int
    instrument_cache: str | None
    tuning: dict[str, int | float]
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)


def _choose(name: str, value: object, choices: Iterable[str]) -> str:
    if str(value).lower() not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return str(value).lower()


def _read_place(origin: str, given: object, interface: str | None) -> Place:
    table: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"address": given}
    reject_unknown_keys(origin, table, list(Place._fields))
    address, source = read_destination(table.get("address")), table.get("source")
    interface = table.get("interface", interface)
    host, port = split_address(address)
    group = ip_address(host)
    if port == 0:
        raise ValueError(f"{origin}: {address} has no port")
    if source is not None and not (
        group.is_multicast and ip_address(source).version == group.version
    ):
        raise ValueError(f"{origin}: a source needs a multicast group of its own IP version")
    if not isinstance(interface, str | None):
        raise TypeError(f"interface must be a name, such as eth0, not {interface!r}")
    return Place(address, interface, source and str(source))


def _read_places(origin: str, given: object, interface: str | None) -> list[Place]:
    listed = [given] if isinstance(given, str | Mapping) else given
    if not isinstance(listed, list | tuple) or len(listed) > MOST_LINES:
        raise TypeError(
            f"{origin} must be a list of up to {MOST_LINES} ADDRESS:PORT, not {given!r}"
        )
    places = [_read_place(origin, each, interface) for each in listed]
    if len(set(places)) < len(places):
        raise ValueError(f"{origin} names one address twice")
    return places


def _from_cme_config(given: Mapping[str, Any]) -> dict[str, Any]:
    """What the table gives itself comes first."""
    path, wanted = os.fspath(given["config_xml"]), str(given.get("cme_channel"))
    channels = read_cme_config(path)
    if wanted not in channels:
        raise ValueError(f"cme_channel must be one of {path}'s: {', '.join(list(channels)[:40])}")
    listed = {}
    for kind, endpoints in channels[wanted].items():
        if kind in _CME_FEEDS:
            distinct = dict.fromkeys(format_endpoint(*each) for each in endpoints)
            listed[_CME_FEEDS[kind]] = list(distinct)[:MOST_LINES]
    return {"protocol": "mdp3", **listed, **given}


def _read_credential(name: str, given: Mapping[str, Any], protocol: str) -> str:
    text = given.get(name, "CME" if protocol == "mdp3" else "")
    longest = _LONGEST[name].get(protocol, 64)
    if not (
        isinstance(text, str) and text.isascii() and text.isprintable() and len(text) <= longest
    ):
        raise ValueError(f"{name} must be up to {longest} printable ASCII characters")
    return text


def _read_tuning(given: Mapping[str, Any], protocol: str) -> dict[str, int | float]:
    limits = COUNTS | {"request_size": _LARGEST_REQUEST.get(protocol, COUNTS["request_size"])}
    counts = {
        name: check_count(name, given[name], most) for name, most in limits.items() if name in given
    }
    return counts | {name: check_seconds(name, given[name]) for name in DURATIONS if name in given}


def _read_channel(name: str, given: Mapping[str, Any]) -> Channel:
    given = _from_cme_config(given) if "config_xml" in given else given
    protocol = _choose("protocol", given.get("protocol"), _LACKS)
    for key in sorted(given.keys() & _LACKS[protocol]):
        raise ValueError(f"{protocol} has no {key}")
    places = {
        each: _read_places(each, given.get(each, []), given.get("interface")) for each in ORIGINS
    }
    if not places["lines"]:
        raise ValueError("lines must name at least one ADDRESS:PORT")
    if protocol == "mdp3" and places["retransmit"] and "cme_channel" not in given:
        raise ValueError("TCP replay needs cme_channel, the channel's id")
    cme_channel, cache = given.get("cme_channel"), given.get("instrument_cache")
    if isinstance(cme_channel, str) and cme_channel.isdecimal():
        cme_channel = int(cme_channel)
    return Channel(
        name=name,
        protocol=protocol,
        places=places,
        policy=_choose("policy", given.get("policy", POLICIES[0]), POLICIES),
        cme_channel=0 if cme_channel is None else check_count("cme_channel", cme_channel, 2**31),
        instrument_cache=None if cache is None else os.fspath(cache),
        tuning=_read_tuning(given, protocol),
        user=_read_credential("user", given, protocol),
        password=_read_credential("password", given, protocol),
    )


def as_table(channel: Channel) -> dict[str, Any]:
    """A table that reads as the same channel, but with no user, password or folder of a cache."""
    places = {
        origin: [each._asdict() for each in listed]
        for origin, listed in channel.places.items()
        if listed
    }
    table = {
        "name": channel.name,
        "protocol": channel.protocol,
        "policy": channel.policy,
        "cme_channel": channel.cme_channel or None,
        "instrument_cache": channel.instrument_cache and Path(channel.instrument_cache).name,
        **places,
        **channel.tuning,
    }
    return {key: value for key, value in table.items() if key not in _LACKS[channel.protocol]}


def read_channels(channels: Iterable[Mapping[str, Any]]) -> list[Channel]:
    return read_each_channel(channels, _CHANNEL_KEYS, _read_channel)


@dataclass(kw_only=True)
class Settings:
    """Those of the whole handler. docs/handler.md describes each."""

    queue_records: int = 262_144
    slow_consumer: str = "drop"
    receive_buffer_bytes: int = 16 << 20
    clock: str = "kernel"
    busy_poll: bool = False
    cpu: int | None = None
    archive: File | None = None
    archive_file_bytes: int = 1 << 30
    archive_buffer_bytes: int = 64 << 20

    def __post_init__(self) -> None:
        self.slow_consumer = _choose("slow_consumer", self.slow_consumer, ("drop", "wait"))
        self.clock = _choose("clock", self.clock, ("kernel", "hardware"))
        check_count("receive_buffer_bytes", self.receive_buffer_bytes, 2**30 - 1)
        check_count("archive_file_bytes", self.archive_file_bytes, 2**50)
        if (
            self.queue_records != 0
            and check_count("queue_records", self.queue_records, 2**27) < 2048
        ):
            raise ValueError(
                "queue_records must be at least 2,048, or 0 for books and events alone"
            )
        if check_count("archive_buffer_bytes", self.archive_buffer_bytes, 2**36) < 1 << 17:
            raise ValueError("archive_buffer_bytes must be at least 131,072")
        if not isinstance(self.busy_poll, bool):
            raise TypeError(f"busy_poll must be True or False, not {self.busy_poll!r}")
        if self.cpu is not None and (type(self.cpu) is not int or not 0 <= self.cpu < 65_536):
            raise ValueError(f"cpu must be a processor's number, not {self.cpu!r}")
        self.archive = None if self.archive is None else os.fspath(self.archive)


SETTING_KEYS = [each.name for each in fields(Settings)]


def with_paths_from(folder: Path, table: Mapping[str, Any]) -> dict[str, Any]:
    return {**table, **{k: folder / table[k] for k in _PATHS if isinstance(table.get(k), str)}}


def read_handler_toml(file: File) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Its [[channel]] tables and its [handler] table. Paths count from the file's folder."""
    path = Path(file)
    document = read_toml(path)
    reject_unknown_keys(path, document, ["channel", "handler"])
    channels, settings = document.get("channel"), document.get("handler", {})
    if not (
        isinstance(channels, list) and all(isinstance(each, dict) for each in [*channels, settings])
    ):
        raise InputError(
            f"{path}: it needs a [[channel]] table for each channel, and may have one [handler]"
        )
    folder = path.parent
    return [with_paths_from(folder, each) for each in channels], with_paths_from(folder, settings)
