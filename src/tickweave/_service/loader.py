"""The loader: exchanges' feeds in, and numbered partitions out."""

from contextlib import AsyncExitStack, ExitStack
from typing import Any

from .._handler.run import check_cpu
from .host_checks import check_folder, check_interfaces
from .loader_config import LoaderConfig
from .loader_run import LoaderRun
from .role import Role, check_alive
from .role_file import RoleFile


class Loader(Role):
    name = "loader"

    def __init__(self, file: RoleFile) -> None:
        self._config = LoaderConfig(file)
        super().__init__(file)

    def check_host(self) -> None:
        super().check_host()
        check_cpu(self._config.settings.cpu)
        check_folder("archive", self._config.settings.archive)
        check_interfaces("channel", self._config.channels)
        check_interfaces("partition", self._config.output.partitions)

    async def start(self, stack: AsyncExitStack) -> None:
        self._run = LoaderRun(self._config, stack.enter_context(ExitStack()))
        self._run.feeds.start()
        stack.callback(self._run.stop)

    async def tend(self) -> None:
        check_alive(self._run.feeds)

    def status(self) -> dict[str, Any]:
        return self._run.status()
