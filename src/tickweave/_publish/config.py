"""The [publish] table. docs/subscribing.md describes each key."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from .._config import from_table, reject_unknown_keys
from .._errors import InputError
from .._net.addresses import DEFAULT_PREFIX, check_prefix, split_url
from .._net.config import ServerConfig, Size

Seconds = Annotated[float, Meta(ge=0.001, le=3600)]
Count = Annotated[int, Meta(ge=1, le=10_000_000)]


class NatsConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    servers: Annotated[tuple[str, ...], Meta(min_length=1)]
    prefix: str = DEFAULT_PREFIX
    refresh_seconds: Seconds = 5.0

    def __post_init__(self) -> None:
        check_prefix(self.prefix)
        for server in self.servers:
            if split_url(server, ("nats", "tls")).path.strip("/"):
                raise ValueError("a URL in servers has no path; set prefix instead")

    def __repr__(self) -> str:
        return f"NatsConfig(prefix={self.prefix!r})"  # a URL may hold a password


class PublishConfig(ServerConfig, frozen=True, kw_only=True):
    """The [publish] table, together with the [server] table that it is published through."""

    interval_seconds: Seconds = 0.1
    heartbeat_seconds: Seconds = 1.0
    max_connections: Count = 2048
    max_subscriptions: Count = 20_000
    max_patterns: Annotated[int, Meta(ge=0, le=1024)] = 64
    socket_buffer_bytes: Size = 131_072
    nats: NatsConfig | None = None


def read_publish(table: dict[str, Any], server: ServerConfig) -> PublishConfig:
    shared = msgspec.structs.asdict(server)
    own = [key for key in PublishConfig.__struct_fields__ if key not in shared]
    for key in table.keys() & shared.keys():
        raise InputError(f"[publish]: {key} belongs in [server]")
    reject_unknown_keys("[publish]", table, own)
    if isinstance(nats := table.get("nats"), dict):
        reject_unknown_keys("[publish.nats]", nats, list(NatsConfig.__struct_fields__))
    return from_table("[publish]", PublishConfig, table | shared)
