"""The loader: exchanges' feeds in, and numbered partitions out."""

import time
from contextlib import AsyncExitStack, ExitStack
from typing import Any

import numpy as np

from .._config import to_ns
from .._core import Loading
from .._live.dispatch import Callbacks
from .._live.run import LiveRun
from .loader_config import LoaderConfig
from .relay_sockets import as_ipv6, open_path, open_server
from .role import Role, check_alive
from .role_file import RoleFile


def _name_run() -> str:
    """The millisecond in base 36, so that sessions sort in order of time."""
    return np.base_repr(time.time_ns() // 10**6, 36).zfill(8)


class Loader(Role):
    name = "loader"

    def __init__(self, file: RoleFile) -> None:
        self._config = LoaderConfig(file)
        super().__init__(file)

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
        loading = Loading(self._run.core.station, settings, self._run_name.encode())
        for index, (channel, prefix) in enumerate(
            zip(config.channels, config.prefixes, strict=True)
        ):
            loading.set_source(index, channel.protocol.encode(), prefix.encode())
        for network in relay.networks:
            loading.allow(*as_ipv6(network))
        return loading

    async def start(self, stack: AsyncExitStack) -> None:
        config, sockets = self._config, stack.enter_context(ExitStack())
        places = [each.relay.places for each in config.partitions]
        paths = [
            [open_path(sockets, p, config.relay.multicast_hops).fileno() for p in own["lines"]]
            for own in places
        ]
        served = {place.address: place for own in places for place in own["retransmit"]}
        servers = [open_server(sockets, place) for place in served.values()]
        self._run_name = _name_run()
        self._run = LiveRun(config.channels, config.settings, Callbacks(None, None, None))
        self._loading = self._make_loading()
        for index, partition in enumerate(config.partitions):
            self._loading.set_partition(index, config.masks[index], partition.symbols, paths[index])
        for server in servers:
            self._loading.serve(server.fileno(), 10**9 // config.relay.replies_per_second)
        self._run.start()
        stack.callback(self._loading.end)
        stack.callback(self._run.stop)

    async def tend(self) -> None:
        check_alive(self._run)

    def status(self) -> dict[str, Any]:
        config, loading, now_ns = self._config, self._loading, self._run.now_ns()
        return {
            "channels": {
                each.name: {**loading.source_counters(i), "feed": self._run.core.health(i, now_ns)}
                for i, each in enumerate(config.channels)
            },
            "partitions": {
                each.name: {"session": f"{self._run_name}{i:02X}", **loading.partition_counters(i)}
                for i, each in enumerate(config.partitions)
            },
            "refused_requests": loading.request_counters(),
        }
