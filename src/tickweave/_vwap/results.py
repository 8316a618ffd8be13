"""What Vwap returns."""

from dataclasses import dataclass
from decimal import Context, Decimal

PRICE_CONTEXT = Context(prec=28)  # so that no price depends on the caller's own context


@dataclass(frozen=True, slots=True)
class VwapFigure:
    """One VWAP. `notional` is the exact sum of price x size, with prices at 1e-9.

    Unless it is `complete`, trades may be missing from it.
    """

    notional: int
    volume: int
    complete: bool

    @property
    def price(self) -> Decimal | None:
        """In currency units, to 28 digits; None with no volume."""
        return PRICE_CONTEXT.divide(self.notional, self.volume * 10**9) if self.volume else None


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
