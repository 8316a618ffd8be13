"""The sending of partitions, which a loader and an arbiter share."""

import time
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from .._config import to_ns
from .._core import Loading, Reactor
from .loader_config import RelayConfig
from .relay_sockets import as_ipv6, open_path, open_server

L = TypeVar("L", bound=Loading)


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
            [open_path(sockets, p, hops).fileno() for p in own["lines"]] for own in places
        ]
        served = {place.address: place for own in places for place in own["retransmit"]}
        self.servers = [open_server(sockets, place).fileno() for place in served.values()]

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
            loading.allow(*as_ipv6(network))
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
