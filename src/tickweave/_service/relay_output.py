"""Sends partitions and hears re-requests, for a loader or an arbiter. No socket here blocks."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import IPv4Network, IPv6Network
from typing import Any, TypeVar

import numpy as np

from .._config import to_ns
from .._core import Loading, Reactor
from .._errors import os_errors_at
from .._handler.config import Place
from .._net.addresses import split_address
from .._net.udp import bind_server, set_multicast_route
from .loader_config import RelayConfig

_BUFFER_BYTES = 16 << 20
L = TypeVar("L", bound=Loading)


def _as_ipv6(network: IPv4Network | IPv6Network) -> tuple[bytes, bytes]:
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


def _open_path(stack: ExitStack, place: Place, hops: int) -> socket.socket:
    with _opening(stack, place, "send to") as path:
        if place.interface and place.ip.is_multicast:
            set_multicast_route(path, place.interface, hops)
        if place.source:
            path.bind((place.source, 0))
        path.connect(split_address(place.address))
    return path


def _open_server(stack: ExitStack, place: Place) -> socket.socket:
    with _opening(stack, place, "serve re-requests on") as server:
        bind_server(server, split_address(place.address))
    return server


def name_run() -> str:
    """The millisecond in base 36, so that sessions sort in order of time."""
    return np.base_repr(time.time_ns() // 10**6, 36).zfill(8)


class RelayOutput:
    """Its sockets are open once it is made. `sockets` closes them, and must outlast the loading."""

    def __init__(self, config: RelayConfig, sockets: ExitStack) -> None:
        self._config, self._name = config, name_run()
        places = [each.places for each in config.partitions]
        hops = config.relay.multicast_hops
        self._paths = [
            [_open_path(sockets, p, hops).fileno() for p in own["lines"]] for own in places
        ]
        served = {place.address: place for own in places for place in own["retransmit"]}
        self.servers = [_open_server(sockets, place).fileno() for place in served.values()]

    def make_loading(self, kind: type[L], reactor: Reactor | None) -> L:
        config, relay = self._config, self._config.relay
        settings = {
            "partition_count": len(config.partitions),
            "max_symbols": relay.max_symbols,
            "packet_size": relay.packet_bytes,
            "kept_messages": relay.kept_messages,
            "sends_quotes": relay.quotes,
            "stale_after_ns": to_ns(relay.stale_after_seconds),
        }
        self._loading = loading = kind(reactor, settings, self._name.encode())
        for network in relay.networks:
            loading.allow(*_as_ipv6(network))
        for index, partition in enumerate(config.partitions):
            loading.set_partition(index, config.masks[index], partition.symbols, self._paths[index])
        for server in self.servers:
            loading.serve(server, 10**9 // relay.replies_per_second)
        return loading

    def status(self) -> dict[str, Any]:
        return {
            "partitions": {
                each.name: {
                    "session": f"{self._name}{i:02X}",
                    **self._loading.partition_counters(i),
                }
                for i, each in enumerate(self._config.partitions)
            },
            "refused_requests": self._loading.request_counters(),
        }
