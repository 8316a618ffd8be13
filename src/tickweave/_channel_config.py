"""The addresses of a channel's lines."""

from ipaddress import ip_address

MOST_LINES = 8

Endpoint = tuple[bytes, int]


def format_endpoint(address: bytes, port: int) -> str:
    host = ip_address(address)
    return f"{host}:{port}" if host.version == 4 else f"[{host}]:{port}"


def parse_endpoint(host: str, port: str) -> Endpoint:
    if not (port.strip().isdecimal() and int(port) < 65_536):
        raise ValueError(f"{port!r} is not a port")
    return ip_address(host.strip().strip("[]")).packed, int(port)


def read_destination(text: object) -> str:
    try:
        return format_endpoint(*parse_endpoint(*str(text).rpartition(":")[::2]))
    except ValueError:
        raise ValueError(f"{text!r} is not ADDRESS:PORT, as in 233.252.0.1:31001") from None
