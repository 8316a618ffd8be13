"""One partition of a processor: its own sockets, thread, lock and VWAP."""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from .._core import NativeVwap
from .._handler.config import Settings
from .._handler.dispatch import Callbacks
from .._handler.run import LiveRun
from .._vwap.config import VwapConfig
from .feed_status import channel_status, loss_status
from .partitions import Partition
from .processing import Processing
from .role import check_alive
from .trade_dates import trade_date_starts

# The handler needs room for the names of one packet, even while the VWAP is full.
_SPARE_NAMES, _MOST_NAMES = 2048, 8_000_000


class PartitionPlan(NamedTuple):
    partition: Partition
    vwap: VwapConfig
    settings: Settings
    stale_after_ns: int
    max_delay_ns: int = 2**63 - 1

    @property
    def cpu(self) -> int | None:
        return self.settings.cpu if self.partition.cpu is None else self.partition.cpu


class PartitionRun:
    """Its lines are open once it is made, so what comes before it starts waits in the sockets."""

    def __init__(self, plan: PartitionPlan) -> None:
        partition, most = plan.partition, plan.vwap.max_symbols
        relay = replace(partition, max_symbols=max(most, min(most + _SPARE_NAMES, _MOST_NAMES)))
        trade_dates = trade_date_starts() if plan.vwap.session_start is None else ()
        self._run = LiveRun([relay], replace(plan.settings, cpu=plan.cpu), Callbacks())
        self.is_started = False
        self.processing = Processing(
            self._run.core.reactor,
            NativeVwap(plan.vwap.for_core()),
            list(plan.vwap.windows),
            most,
            plan.stale_after_ns,
            msgspec.json.encode(partition.name),
            trade_dates,
            plan.max_delay_ns,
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

    def stale_values(self) -> list[tuple[str, bytes]]:
        """Return the changes with every value marked stale, as after an endless silence."""
        return self.processing.changes(2**63 - 1)

    def status(self) -> dict[str, Any]:
        """Return the status as of the feed's last tick."""
        status = self.processing.status(self._run.now_ns(), posted=True)
        status |= channel_status(self._run, 0) | loss_status(self._run)
        if not self.is_started:  # it waits for its peer's snapshot, so it has no thread to be stuck
            status["seconds_since_turn"] = 0.0
        return status
