"""The [server] table."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec

from .._config import errors_at
from .._config.tables import PathText, Table, from_table, within
from .._errors import InputError, os_errors_at
from .addresses import check_token, split_listen

Size = Annotated[int, within(1024, 1 << 30)]

_FILES = ("token_file", "certificate", "key", "ca")


class ServerConfig(Table):
    """`read_server` resolves the paths, and reads `token_file` into `token`."""

    listen: str = "127.0.0.1:8765"
    token: str | None = None
    token_file: PathText | None = None
    allow_anonymous: bool = False
    certificate: PathText | None = None
    key: PathText | None = None
    ca: PathText | None = None
    origins: tuple[str, ...] = ()
    max_request_bytes: Size = 65_536

    def __post_init__(self) -> None:
        has_token = self.token is not None or self.token_file is not None
        if not (self.is_local or has_token or self.allow_anonymous):
            raise ValueError(
                f"{self.listen} is not loopback, so it needs token or token_file; to let in "
                "anyone who can reach it, set allow_anonymous = true"
            )
        if has_token and self.allow_anonymous:
            raise ValueError("give a token or allow_anonymous, not both")
        if self.token is not None:
            check_token(self.token)
        if self.key is not None and self.certificate is None:
            raise ValueError("key needs a certificate")
        for origin in self.origins:
            parts = urlsplit(origin)
            if not parts.hostname or origin != f"{parts.scheme}://{parts.netloc}".lower():
                raise ValueError(f"origins must hold such as https://example.com, not {origin!r}")

    @property
    def is_local(self) -> bool:
        return ip_address(split_listen(self.listen)[0]).is_loopback


def _read_token(path: Path) -> str:
    with os_errors_at(place := f"[server]: token_file {path}"):
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    with errors_at(place):
        return check_token(text.strip())


def read_server(table: dict[str, Any], folder: Path) -> ServerConfig:
    config = from_table("[server]", ServerConfig, table)
    found = {key: str(folder / path) for key in _FILES if (path := table.get(key)) is not None}
    if "token_file" in found:
        if config.token is not None:
            raise InputError("[server]: give token or token_file, not both")
        found["token"] = _read_token(Path(found["token_file"]))
    for key in _FILES:
        if key in found and not Path(found[key]).exists():
            raise InputError(f"[server]: {key} {found[key]}: No such file or directory")
    return msgspec.structs.replace(config, **found)
