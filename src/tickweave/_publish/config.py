"""The [publish] table. docs/subscribing.md describes each key."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from .._config.tables import Table, from_table, within
from .._errors import InputError
from .._net.addresses import DEFAULT_PREFIX, check_prefix, split_url
from .._net.config import ServerConfig, Size

Seconds = Annotated[float, within(0.001, 3600)]
Count = Annotated[int, within(1, 10_000_000)]


class NatsConfig(Table):
    servers: Annotated[tuple[str, ...], Meta(min_length=1)]
    prefix: str = DEFAULT_PREFIX
    refresh_seconds: Seconds = 5.0

    def __post_init__(self) -> None:
        check_prefix(self.prefix)
        for server in self.servers:
            if split_url(server, ("nats", "tls")).path.strip("/"):
                raise ValueError("a URL in servers has no path; set prefix instead")


class PublishConfig(ServerConfig):
    """The [publish] table, together with the [server] table that it is published through."""

    interval_seconds: Seconds = 0.1
    heartbeat_seconds: Seconds = 1.0
    max_connections: Count = 2048
    max_subscriptions: Count = 20_000
    max_patterns: Annotated[int, within(0, 1024)] = 64
    socket_buffer_bytes: Size = 131_072
    nats: NatsConfig | None = None


def read_publish(table: dict[str, Any], server: ServerConfig) -> PublishConfig:
    shared = msgspec.structs.asdict(server)
    for key in table.keys() & shared.keys():
        raise InputError(f"[publish]: {key} belongs in [server]")
    if isinstance(nats := table.get("nats"), dict):
        table = table | {"nats": from_table("[publish.nats]", NatsConfig, nats)}
    return from_table("[publish]", PublishConfig, table, **shared)
