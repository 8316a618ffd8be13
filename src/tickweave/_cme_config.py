"""CME's config.xml."""

from typing import Any

from ._channel_config import Endpoint, parse_endpoint
from ._errors import InputError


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


def read_cme_config(path: str) -> dict[str, dict[str, list[Endpoint]]]:
    """Each channel's addresses, by its id and then by feed type, line A first."""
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
    return channels
