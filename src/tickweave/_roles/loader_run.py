"""A loader's sockets, handlers and core, which are all open once it is made."""

import time
from contextlib import ExitStack
from typing import Any

import numpy as np

from .._config import to_ns
from .._core import Loading
from .._live.dispatch import Callbacks
from .._live.run import LiveRun
from .loader_config import LoaderConfig
from .relay_sockets import as_ipv6, open_path, open_server


def _name_run() -> str:
    """The millisecond in base 36, so that sessions sort in order of time."""
    return np.base_repr(time.time_ns() // 10**6, 36).zfill(8)


class LoaderRun:
    """`sockets` closes the relay's sockets, and must outlast `stop`."""

    def __init__(self, config: LoaderConfig, sockets: ExitStack) -> None:
        self._config, self._name = config, _name_run()
        places = [each.relay.places for each in config.partitions]
        paths = [
            [open_path(sockets, p, config.relay.multicast_hops).fileno() for p in own["lines"]]
            for own in places
        ]
        served = {place.address: place for own in places for place in own["retransmit"]}
        servers = [open_server(sockets, place) for place in served.values()]
        self.feeds = LiveRun(config.channels, config.settings, Callbacks(None, None, None))
        self.loading = self._make_loading()
        for index, partition in enumerate(config.partitions):
            self.loading.set_partition(index, config.masks[index], partition.symbols, paths[index])
        for server in servers:
            self.loading.serve(server.fileno(), 10**9 // config.relay.replies_per_second)

    def _make_loading(self) -> Loading:
        config, relay = self._config, self._config.relay
        settings = {
            "partition_count": len(config.partitions),
            "max_symbols": relay.max_symbols,
            "packet_size": relay.packet_bytes,
            "kept_messages": relay.kept_messages,
            "sends_quotes": relay.quotes,
            "stale_after_ns": to_ns(relay.stale_after_seconds),
        }
        loading = Loading(self.feeds.core.station, settings, self._name.encode())
        for index, (channel, prefix) in enumerate(
            zip(config.channels, config.prefixes, strict=True)
        ):
            loading.set_source(index, channel.protocol.encode(), prefix.encode())
        for network in relay.networks:
            loading.allow(*as_ipv6(network))
        return loading

    def stop(self) -> None:
        self.feeds.stop()
        self.loading.end()

    def status(self) -> dict[str, Any]:
        config, loading, now_ns = self._config, self.loading, self.feeds.now_ns()
        return {
            "channels": {
                each.name: {**loading.source_counters(i), "feed": self.feeds.core.health(i, now_ns)}
                for i, each in enumerate(config.channels)
            },
            "partitions": {
                each.name: {"session": f"{self._name}{i:02X}", **loading.partition_counters(i)}
                for i, each in enumerate(config.partitions)
            },
            "refused_requests": loading.request_counters(),
        }
