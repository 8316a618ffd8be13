"""Sending to a multicast group."""

import socket
import struct


def set_multicast_route(sender: socket.socket, interface: str, hops: int = 1) -> None:
    """Choose where its packets to a group leave. One hop keeps them on the local network."""
    index = socket.if_nametoindex(interface)
    if sender.family == socket.AF_INET6:
        sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_IF, index)
        sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, hops)
    else:
        ip_mreqn = struct.pack("8xi", index)
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, ip_mreqn)
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, hops)
