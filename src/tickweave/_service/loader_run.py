"""A loader's sockets, handlers and core, which are all open once it is made."""

from contextlib import ExitStack
from typing import Any

from .._core import Loading
from .._handler.dispatch import Callbacks
from .._handler.run import LiveRun
from .feed_status import channel_status, loss_status
from .loader_config import LoaderConfig
from .relay_output import RelayOutput


class LoaderRun:
    """`sockets` closes the relay's sockets, and must outlast `stop`."""

    def __init__(self, config: LoaderConfig, sockets: ExitStack) -> None:
        self._config, self._output = config, RelayOutput(config.output, sockets)
        self.feeds = LiveRun(config.channels, config.settings, Callbacks())
        self.loading = self._output.make_loading(Loading, self.feeds.core.reactor)
        for index, source in enumerate(config.sources):
            self.loading.set_source(index, source)

    def stop(self) -> None:
        self.feeds.stop()
        self.loading.end()

    def _channel_status(self, index: int) -> dict[str, Any]:
        status: dict[str, Any] = self.loading.source_counters(index) | channel_status(
            self.feeds, index
        )
        return status | {"late": status["late"] or status["feed"].delayed}

    def status(self) -> dict[str, Any]:
        return {
            "channels": {
                each.name: self._channel_status(index)
                for index, each in enumerate(self._config.channels)
            },
            **self._output.status(),
            **loss_status(self.feeds),
        }
