"""Sets up UDP sockets: the interfaces of multicast groups, and servers that answer requests."""

import socket
import struct

from .._errors import InputError

_IP_PKTINFO = 8  # Python 3.11 has no name for it


def find_interface(name: str) -> int:
    """Return the index of the interface with this name."""
    try:
        return socket.if_nametoindex(name)
    except (OSError, ValueError):
        known = ", ".join(each for _, each in socket.if_nameindex())
        raise InputError(f"there is no interface {name!r}, only {known}") from None


def set_multicast_route(sender: socket.socket, interface: str, hops: int = 1) -> None:
    """Choose where its packets to a group leave. One hop keeps them on the local network."""
    index = find_interface(interface)
    if sender.family == socket.AF_INET6:
        sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_IF, index)
        sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, hops)
    else:
        ip_mreqn = struct.pack("8xi", index)
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, ip_mreqn)
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, hops)


def bind_server(server: socket.socket, address: tuple[str, int]) -> None:
    """Bind the socket, and have each request say which address it was sent to.

    A server that is bound to every address must reply from that one, or the client drops the reply.
    """
    if server.family == socket.AF_INET6:
        server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    else:
        server.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    server.bind(address)
