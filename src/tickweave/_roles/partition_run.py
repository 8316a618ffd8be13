"""One partition of a processor: its own sockets, thread, lock and VWAP."""

from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from .._core import NativeVwap, Processing
from .._live.config import Settings
from .._live.dispatch import Callbacks
from .._live.run import LiveRun
from .._vwap.config import VwapConfig
from .partitions import Partition
from .role import check_alive


class PartitionPlan(NamedTuple):
    partition: Partition
    vwap: VwapConfig
    settings: Settings
    stale_after_ns: int


class PartitionRun:
    """Its lines are open once it is made, so what comes before it starts waits in the sockets."""

    def __init__(self, plan: PartitionPlan) -> None:
        partition, most = plan.partition, plan.vwap.max_symbols
        relay = replace(partition.relay, tuning=partition.relay.tuning | {"max_symbols": most})
        cpu = plan.settings.cpu if partition.cpu is None else partition.cpu
        self._run = LiveRun([relay], replace(plan.settings, cpu=cpu), Callbacks(None, None, None))
        self.is_started = False
        self.processing = Processing(
            self._run.core.station,
            NativeVwap(plan.vwap.for_core()),
            list(plan.vwap.windows),
            most,
            plan.stale_after_ns,
            msgspec.json.encode(partition.name),
        )

    def start(self) -> None:
        self._run.start()
        self.is_started = True

    def close(self) -> None:
        self.is_started = False
        self._run.stop()

    def check_alive(self) -> None:
        check_alive(self._run)

    def changes(self) -> list[tuple[str, bytes]]:
        return self.processing.changes(self._run.now_ns()) if self.is_started else []

    def status(self) -> dict[str, Any]:
        now_ns = self._run.now_ns()
        return {**self.processing.status(now_ns), "feed": self._run.core.health(0, now_ns)}
