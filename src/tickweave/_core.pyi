from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Final, Never, SupportsFloat, SupportsIndex, TypeAlias, final

from typing_extensions import disjoint_base

from ._enums import Outcome, SequenceStatus
from ._results import Claim, Gap, TrackerStats

_Amount: TypeAlias = SupportsFloat | Decimal | str | None
_NameOrNumber: TypeAlias = SupportsIndex | str
_Read: TypeAlias = Callable[[memoryview], int]

FIELDS: Final[tuple[str, ...]]
PROTOCOLS: Final[tuple[str, ...]]
CLOCKS: Final[tuple[str, ...]]

@final
class Verdict:
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    @property
    def outcome(self) -> Outcome: ...
    @property
    def is_duplicate(self) -> bool: ...
    @property
    def first_arrived_region(self) -> str: ...
    @property
    def receipt_ns(self) -> int: ...
    @property
    def latency_delta_ns(self) -> int | None: ...
    @property
    def latency_delta_ms(self) -> float | None: ...
    @property
    def arrival_order_inverted(self) -> bool: ...
    @property
    def emitted_sequence_gap(self) -> int: ...
    @property
    def emitted_out_of_order(self) -> bool: ...

@disjoint_base
class ArbiterCore:
    def accept(
        self,
        region: str,
        symbol: str,
        sequence_id: _NameOrNumber,
        price: _Amount = None,
        volume: _Amount = None,
        receipt_ns: SupportsIndex | None = None,
        stream: str | None = None,
        channel: _NameOrNumber | None = None,
        session: _NameOrNumber | None = None,
    ) -> bool: ...
    def ingest(
        self,
        region: str,
        symbol: str,
        sequence_id: _NameOrNumber,
        price: _Amount = None,
        volume: _Amount = None,
        receipt_ns: SupportsIndex | None = None,
        stream: str | None = None,
        channel: _NameOrNumber | None = None,
        session: _NameOrNumber | None = None,
        *,
        receipt_time: float | None = None,
        previous_id: _NameOrNumber | None = None,
    ) -> Verdict: ...
    def heartbeat(self, region: str, receipt_ns: SupportsIndex | None = None) -> None: ...
    def reset(self, *, channel: _NameOrNumber | None = None, symbol: str | None = None) -> None: ...
    @property
    def _uses_wall_clock(self) -> bool: ...
    def _start(
        self, config: Mapping[str, int], non_consecutive_streams: Iterable[str | None]
    ) -> None: ...
    def _open_region(self, region: str) -> int: ...
    def _ingest_columns(
        self, sources: Sequence[Any], receipt_in_seconds: bool, outcomes: Any, verdicts: Any
    ) -> None: ...
    def _regions(self) -> list[str]: ...
    def _region_health(self, region: int, now_ns: int) -> dict[str, Any]: ...
    def _rolling_wins(self) -> list[int]: ...
    def _counters(self) -> dict[str, Any]: ...
    def _lag(self, region: int) -> dict[str, Any] | None: ...
    def _lag_histogram(self, region: int) -> tuple[tuple[int, int], ...]: ...
    def _expired_lag(self) -> dict[str, Any] | None: ...
    def _time_to_fill(self, count: int) -> int | None: ...
    def _count_live(self, now_ns: int) -> int: ...

@disjoint_base
class SequenceTracker:
    def __init__(self, window: int = 65_536, *, max_gaps: int = 1_000_000) -> None: ...
    def observe(
        self,
        channel: _NameOrNumber,
        seq: SupportsIndex,
        session: _NameOrNumber | None = None,
        ts_recv: SupportsIndex | None = None,
    ) -> SequenceStatus: ...
    def claim(
        self,
        channel: _NameOrNumber,
        first: SupportsIndex,
        count: SupportsIndex,
        session: _NameOrNumber | None = None,
        ts_recv: SupportsIndex | None = None,
    ) -> Claim: ...
    def heartbeat(
        self,
        channel: _NameOrNumber,
        next_seq: SupportsIndex,
        session: _NameOrNumber | None = None,
        ts_recv: SupportsIndex | None = None,
    ) -> None: ...
    def gaps(self) -> list[Gap]: ...
    def stats(self) -> TrackerStats: ...

@final
class Histogram:
    def record(self, durations_ns: Any) -> None: ...
    def summary(self) -> dict[str, Any] | None: ...

def time_ns(
    ns: int | None, ns_argument: str, seconds: float | None, seconds_argument: str
) -> int: ...
def run_audit(
    inputs: list[tuple[_Read, int]],
    protocol: str | None,
    clock: str,
    hold_ns: int,
    hold_packets: int,
    declare: Callable[[bytes, int], tuple[int, int]],
    write: Callable[[memoryview], int] | None,
    as_pcapng: bool,
) -> dict[str, Any]: ...
def first_time_ns(read: _Read, clock: str) -> int: ...
