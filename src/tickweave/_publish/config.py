"""The [publish] table. docs/subscribing.md describes each key."""

from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from .._config import reject_unknown_keys
from .._errors import InputError
from .addresses import DEFAULT_PREFIX, check_prefix, check_token, split_listen, split_url

Seconds = Annotated[float, Meta(ge=0.001, le=3600)]
Count = Annotated[int, Meta(ge=1, le=10_000_000)]
Size = Annotated[int, Meta(ge=1024, le=1 << 30)]

_FILES = ("token_file", "certificate", "key", "ca")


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


class PublishConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`read_publish` resolves the paths, and reads `token_file` into `token`."""

    listen: str = "127.0.0.1:8765"
    interval_seconds: Seconds = 0.1
    heartbeat_seconds: Seconds = 1.0
    token: str | None = None
    token_file: str | None = None
    certificate: str | None = None
    key: str | None = None
    ca: str | None = None
    origins: tuple[str, ...] = ()
    max_connections: Count = 2048
    max_subscriptions: Count = 20_000
    max_patterns: Annotated[int, Meta(ge=0, le=1024)] = 64
    max_request_bytes: Size = 65_536
    socket_buffer_bytes: Size = 131_072
    nats: NatsConfig | None = None

    def __post_init__(self) -> None:
        split_listen(self.listen)
        if self.token is not None:
            check_token(self.token)
        if self.key is not None and self.certificate is None:
            raise ValueError("key needs a certificate")
        for origin in self.origins:
            parts = urlsplit(origin)
            if not parts.hostname or origin != f"{parts.scheme}://{parts.netloc}".lower():
                raise ValueError(f"origins must hold such as https://example.com, not {origin!r}")

    def __repr__(self) -> str:
        return f"PublishConfig(listen={self.listen!r})"  # the token stays out of logs


def _read_token(path: Path) -> str:
    try:
        return check_token(path.read_text(encoding="utf-8-sig", errors="replace").strip())
    except OSError as error:
        raise InputError(f"[publish]: token_file {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"[publish]: token_file {path}: {error}") from None


def read_publish(table: dict[str, Any], folder: Path) -> PublishConfig:
    """Check a [publish] table, whose paths count from `folder`. Raises InputError."""
    if isinstance(table, dict):
        reject_unknown_keys("[publish]", table, list(PublishConfig.__struct_fields__))
        if isinstance(nats := table.get("nats"), dict):
            reject_unknown_keys("[publish.nats]", nats, list(NatsConfig.__struct_fields__))
    try:
        config = msgspec.convert(table, PublishConfig)
    except msgspec.ValidationError as error:
        raise InputError(f"[publish]: {error}") from None
    found = {key: str(folder / path) for key in _FILES if (path := table.get(key)) is not None}
    if "token_file" in found:
        if config.token is not None:
            raise InputError("[publish]: give token or token_file, not both")
        found["token"] = _read_token(Path(found["token_file"]))
    for key in _FILES:
        if key in found and not Path(found[key]).exists():
            raise InputError(f"[publish]: {key} {found[key]}: No such file or directory")
    return msgspec.structs.replace(config, **found)
