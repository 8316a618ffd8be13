"""The sockets on which a loader sends its partitions and hears re-requests. None of them blocks."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import IPv4Network, IPv6Network, ip_address

from .._errors import os_errors_at
from .._handler.config import Place
from .._net.addresses import split_address
from .._net.multicast import set_multicast_route

_BUFFER_BYTES = 16 << 20
_IP_PKTINFO = 8  # Python 3.11 has no name for it


def as_ipv6(network: IPv4Network | IPv6Network) -> tuple[bytes, bytes]:
    """Its address and mask in 16 bytes each, with IPv4 mapped into IPv6."""
    address, mask = network.network_address.packed, network.netmask.packed
    return (bytes(10) + b"\xff\xff" + address)[-16:], mask.rjust(16, b"\xff")


@contextmanager
def _opening(stack: ExitStack, place: Place, doing: str) -> Iterator[socket.socket]:
    family = socket.AF_INET6 if place.address.startswith("[") else socket.AF_INET
    with os_errors_at(f"cannot {doing} {place.address}"):
        opened = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        opened.setblocking(False)
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        yield opened


def is_group(place: Place) -> bool:
    return ip_address(split_address(place.address)[0]).is_multicast


def open_path(stack: ExitStack, place: Place, hops: int) -> socket.socket:
    with _opening(stack, place, "send to") as path:
        if place.interface and is_group(place):
            set_multicast_route(path, place.interface, hops)
        if place.source:
            path.bind((place.source, 0))
        path.connect(split_address(place.address))
    return path


def open_server(stack: ExitStack, place: Place) -> socket.socket:
    with _opening(stack, place, "serve re-requests on") as server:
        # So that a reply can leave from the address that was asked, even if it serves them all.
        if server.family == socket.AF_INET6:
            server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        else:
            server.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        server.bind(split_address(place.address))
    return server
