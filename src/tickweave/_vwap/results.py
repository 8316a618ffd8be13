"""What Vwap returns."""

from dataclasses import dataclass

from .figure import VwapFigure


@dataclass(frozen=True, slots=True)
class VwapFigures:
    """One symbol's VWAP since the open, and over one window."""

    since_open: VwapFigure
    rolling: VwapFigure


@dataclass(frozen=True, slots=True, kw_only=True)
class VwapStats:
    """The event time, counts since it was made, and what it holds. docs/vwap.md defines each."""

    ts_event: int | None
    trades: int
    excluded: int
    late: int
    wild_times: int
    refused: int
    cancels: int
    corrections: int
    unknown_ids: int
    ambiguous_corrections: int
    kept_trades: int
    bucket_bytes: int
    repeats: int
