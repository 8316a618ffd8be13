"""The interfaces on which multicast groups are joined and sent to."""

import socket
import struct

from .._errors import InputError


def find_interface(name: str) -> int:
    """Its index."""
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
