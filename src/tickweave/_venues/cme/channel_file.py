"""CME's config.xml."""

from typing import Any

from ..._channel_config import Endpoint, parse_endpoint
from ..._errors import InputError
from ..venue import ORIGINS, ListedFeed

_ORIGIN_OF_TYPE = dict(zip(("I", "H", "S", "SMBO", "N"), ORIGINS, strict=True))


def _read_connection(path: str, connection: Any) -> tuple[str, str, list[Endpoint]]:
    """A TCP replay connection, type H, names its servers; any other names its group."""
    kind = next((each.get("feed-type", "") for each in connection.iterfind("{*}type")), "")
    kind = kind.strip().upper()
    ip, port, feed = (connection.findtext("{*}" + name, "") for name in ("ip", "port", "feed"))
    hosts = [ip]
    if kind == "H":
        servers = [each.text or "" for each in connection.iterfind("{*}host-ip")]
        hosts = servers or ([ip] if ip else [])
    try:
        endpoints = [parse_endpoint(host, port) for host in hosts]
    except ValueError as error:
        raise InputError(f"{path}: connection {connection.get('id')}: {error}") from None
    return kind, feed.strip().upper(), endpoints


def read_channel_file(path: str) -> list[ListedFeed]:
    """Line A comes first. An incremental feed is named by its channel's id; others add a type."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"not XML: {error}"
        raise InputError(f"{path}: {cause}") from None
    channels: dict[str, dict[str, list[Endpoint]]] = {}
    for channel in root.iterfind(".//{*}channel"):
        connections = (
            _read_connection(path, each) for each in channel.iterfind(".//{*}connection")
        )
        for kind, _, endpoints in sorted(connections):
            kinds = channels.setdefault(channel.get("id", "").strip(), {})
            kinds.setdefault(kind, []).extend(endpoints)
    if not channels:
        raise InputError(f"{path}: it has no <channel> with a <connection>, as CME's file does")
    return [
        ListedFeed(id_, id_ if kind == "I" else f"{id_}-{kind}", _ORIGIN_OF_TYPE.get(kind), listed)
        for id_, kinds in channels.items()
        for kind, listed in kinds.items()
    ]
